# S3: the bucket for large payloads, and who may reach it and the locations of the config's files.
# The statements here become part of the policies in iam.tf.

locals {
  # A manifest from an earlier release has neither key.
  files = try(local.manifest.files, [])
  # `payloads` is the user's own location, or "module", or "elsewhere" if it has keys of its own.
  own_payloads         = try([{ bucket = local.manifest.payloads.bucket, prefix = local.manifest.payloads.prefix }], [])
  makes_payload_bucket = try(local.manifest.payloads == "module", true)

  # The runner works out the same name, so that producers need no setting to find the bucket.
  payload_bucket = "jobwick-payloads-${local.account}-${substr(sha256("${local.region}/${local.name}"), 0, 12)}"

  own_locations = concat(
    [for at in local.files : { bucket = at.bucket, prefix = at.prefix, use = at.read_only ? "read" : "write" }],
    [for at in local.own_payloads : merge(at, { use = "payloads" })],
  )
  module_locations = local.makes_payload_bucket ? [{ bucket = local.payload_bucket, prefix = "", use = "payloads" }] : []

  locations = [
    for at in concat(local.own_locations, local.module_locations) : merge(at, {
      bucket_arn = "arn:${local.partition}:s3:::${at.bucket}"
      # To IAM, these three characters start a variable or are wildcards. It takes each as itself
      # when it is written as the name of a variable.
      pattern = format("%s*", join("", [
        for character in split("", at.prefix) :
        contains(["$", "*", "?"], character) ? format("%s{%s}", "$", character) : character
      ]))
    })
  ]
  writable_files    = [for at in local.locations : at if at.use == "write"]
  payload_locations = [for at in local.locations : at if at.use == "payloads"]

  object_arns = {
    for use in ["read", "write", "payloads"] :
    use => distinct([for at in local.locations : "${at.bucket_arn}/${at.pattern}" if at.use == use])
  }

  # What `jobwick doctor` compares with the config, since an operator cannot read the role's policy.
  granted_files = {
    for address, uses in { for at in local.own_locations : "s3://${at.bucket}/${at.prefix}" => at.use... } :
    address => alltrue([for use in uses : use == "read"]) ? "read" : "write"
  }

  listed_patterns = {
    for who, locations in { jobs = local.locations, operator = local.payload_locations } :
    who => { for at in locations : at.bucket_arn => at.pattern... }
  }

  # A statement for each bucket, or one bucket's prefixes could be listed in another. A whole bucket
  # gets no condition: only then does S3 answer 404 for a missing object, which saves a call.
  list_objects = {
    for who, buckets in local.listed_patterns : who => concat(
      [{
        Sid      = "ListBuckets"
        Action   = ["s3:ListBucket"]
        Resource = [for arn, patterns in buckets : arn if contains(patterns, "*")]
      }],
      [
        for index, arn in keys(buckets) : {
          Sid       = "ListPrefixes${index}"
          Action    = ["s3:ListBucket"]
          Resource  = [arn]
          Condition = { StringLike = { "s3:prefix" = distinct(buckets[arn]) } }
        } if !contains(buckets[arn], "*")
      ],
    )
  }

  use_payloads = {
    Sid      = "UsePayloads"
    Action   = ["s3:GetObject", "s3:PutObject"]
    Resource = local.object_arns.payloads
  }

  use_bucket_keys = {
    Sid       = "UseBucketKeys"
    Action    = ["kms:Decrypt", "kms:GenerateDataKey"]
    Resource  = length(local.own_payloads) > 0 ? var.bucket_kms_key_arns : []
    Condition = { StringLike = { "kms:ViaService" = ["s3.*.amazonaws.com"] } }
  }

  s3_statements = {
    jobs = concat(local.list_objects.jobs, [
      local.use_payloads,
      { Sid = "ReadFiles", Action = ["s3:GetObject"], Resource = local.object_arns.read },
      {
        Sid      = "WriteFiles"
        Action   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
        Resource = local.object_arns.write
      },
      merge(local.use_bucket_keys, {
        Action   = contains(values(local.granted_files), "write") ? local.use_bucket_keys.Action : ["kms:Decrypt"]
        Resource = length(local.own_locations) > 0 ? var.bucket_kms_key_arns : []
      }),
    ])

    # The tick removes the payloads that nothing refers to, and the uploads of attempts that died.
    control = [
      { Sid = "SweepPayloads", Action = ["s3:DeleteObject"], Resource = local.object_arns.payloads },
      { Sid = "SweepUploads", Action = ["s3:AbortMultipartUpload"], Resource = local.object_arns.write },
      {
        # For an attempt that died before it could note its upload's id. This action cannot be
        # limited to a prefix, so under one that upload stays open, with no part in it.
        Sid      = "FindUploads"
        Action   = ["s3:ListBucketMultipartUploads"]
        Resource = distinct([for at in local.writable_files : at.bucket_arn if at.prefix == ""])
      },
    ]

    # A large payload is noted in the table before it is stored, so without the table these are of no use.
    producer = [
      for statement in [
        { Sid = "StorePayloads", Action = ["s3:PutObject"], Resource = local.object_arns.payloads },
        merge(local.use_bucket_keys, { Action = ["kms:GenerateDataKey"] }),
      ] : statement if var.producers_use_table
    ]

    operator = concat(local.list_objects.operator, [local.use_payloads, local.use_bucket_keys])
  }
}

# It has no expiry, since a failed or scheduled job may need its payload at any later time, and no
# versions, which would outlast the runner's deletes.
resource "aws_s3_bucket" "payloads" {
  count = local.makes_payload_bucket ? 1 : 0

  bucket = local.payload_bucket
  # S3 refuses to delete a bucket that holds anything.
  force_destroy = !var.deletion_protection
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "payloads" {
  count = length(aws_s3_bucket.payloads)

  bucket                  = aws_s3_bucket.payloads[0].bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# S3 may refuse a change to a bucket while another is under way, so each of these waits for the last.
resource "aws_s3_bucket_server_side_encryption_configuration" "payloads" {
  count = length(aws_s3_bucket.payloads)

  bucket = aws_s3_bucket_public_access_block.payloads[0].bucket

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_policy" "payloads" {
  count = length(aws_s3_bucket.payloads)

  bucket = aws_s3_bucket_server_side_encryption_configuration.payloads[0].bucket

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "RequireTls"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [for suffix in ["", "/*"] : "arn:${local.partition}:s3:::${local.payload_bucket}${suffix}"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}
