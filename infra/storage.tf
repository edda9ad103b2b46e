# The queues and the table, which hold the jobs. The buckets for large payloads and releases are in buckets.tf.

locals {
  day = 24 * 60 * 60
  # The provider's default is a quarter of what SQS allows.
  max_message_bytes = 1024 * 1024
}

resource "aws_sqs_queue" "jobs" {
  for_each = local.queues

  name                       = each.value.name
  fifo_queue                 = each.value.fifo
  deduplication_scope        = each.value.fifo ? "messageGroup" : null
  fifo_throughput_limit      = each.value.fifo ? "perMessageGroupId" : null
  visibility_timeout_seconds = local.visibility_seconds[each.key]
  max_message_size           = local.max_message_bytes
  sqs_managed_sse_enabled    = true
  tags                       = var.tags

  # EventBridge sends no deduplication id. A message that has one, as the runner's do, keeps it.
  content_based_deduplication = each.value.fifo ? contains([for source in lookup(local.sources, each.key, []) : source.service], "events") : false

  # A redriven message keeps its age, so it needs a day to spare in the DLQ.
  message_retention_seconds = 13 * local.day

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dlq[each.value.dlq].arn
    maxReceiveCount     = each.value.max_receive_count
  })
}

resource "aws_sqs_queue" "dlq" {
  for_each = local.dlqs

  name                       = each.value.name
  fifo_queue                 = each.key == "fifo"
  visibility_timeout_seconds = 6 * local.functions.control.timeout_seconds
  max_message_size           = local.max_message_bytes
  message_retention_seconds  = 14 * local.day
  sqs_managed_sse_enabled    = true
  tags                       = var.tags

  # The sources' ARNs are built from their names, so that a new queue is allowed before it is
  # created. SQS can list ten at most.
  redrive_allow_policy = (
    length(each.value.sources) > 10
    ? jsonencode({ redrivePermission = "allowAll" })
    : jsonencode({ redrivePermission = "byQueue", sourceQueueArns = each.value.sources })
  )
}

resource "aws_dynamodb_table" "store" {
  name                        = local.manifest.table
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  range_key                   = "sk"
  deletion_protection_enabled = var.deletion_protection
  tags                        = var.tags

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  ttl {
    enabled        = true
    attribute_name = "ttl"
  }

  point_in_time_recovery {
    enabled = true
  }
}
