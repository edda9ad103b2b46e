# The buckets for large payloads and for releases. Who may reach them is in files.tf.

locals {
  # The runner works out the same names, so that it needs no setting to find the buckets.
  bucket_names = {
    for use in ["payloads", "releases"] :
    use => "jobwick-${use}-${local.account}-${substr(sha256("${local.region}/${local.name}"), 0, 12)}"
  }

  module_buckets = { for use, name in local.bucket_names : use => name if try(local.manifest[use] == "module", true) }
}

# They have no expiry, since a failed or scheduled job may need its payload at any later time and a
# release may run for years. They have no versions, which would outlast the runner's deletes.
resource "aws_s3_bucket" "store" {
  for_each = local.module_buckets

  bucket = each.value
  # S3 refuses to delete a bucket that holds anything.
  force_destroy = !var.deletion_protection
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "store" {
  for_each = local.module_buckets

  bucket                  = aws_s3_bucket.store[each.key].bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# S3 may refuse a change to a bucket while another is under way, so each of these waits for the last.
resource "aws_s3_bucket_server_side_encryption_configuration" "store" {
  for_each = local.module_buckets

  bucket = aws_s3_bucket_public_access_block.store[each.key].bucket

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_policy" "store" {
  for_each = local.module_buckets

  bucket = aws_s3_bucket_server_side_encryption_configuration.store[each.key].bucket

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "RequireTls"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [for suffix in ["", "/*"] : "arn:${local.partition}:s3:::${each.value}${suffix}"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

# The tick may not touch the releases, so S3 clears what an interrupted push leaves.
resource "aws_s3_bucket_lifecycle_configuration" "releases" {
  count = contains(keys(local.module_buckets), "releases") ? 1 : 0

  bucket = aws_s3_bucket_policy.store["releases"].bucket

  rule {
    id     = "abort-incomplete-uploads"
    status = "Enabled"

    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }
  }
}
