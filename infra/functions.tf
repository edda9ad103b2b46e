# Two functions from one bundle, and what invokes them.

# Every bundle goes through S3: Lambda takes only 50 MB directly, and one path serves all sizes.
resource "aws_s3_bucket" "bundles" {
  bucket_prefix = "jobwick-${substr(replace(lower(local.name), "/[^a-z0-9]/", "-"), 0, 28)}-"
  force_destroy = true
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "bundles" {
  bucket                  = aws_s3_bucket.bundles.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_object" "bundle" {
  bucket = aws_s3_bucket_public_access_block.bundles.bucket
  # The key changes with the content, and that is what updates the functions.
  key    = "${filesha256(var.bundle)}.zip"
  source = var.bundle

  lifecycle {
    # The same bundle at another path is no change.
    ignore_changes = [source]
  }
}

resource "aws_cloudwatch_log_group" "function" {
  for_each = local.functions

  name              = "/aws/lambda/${each.value.name}"
  retention_in_days = var.log_retention_days
  tags              = var.tags
}

resource "aws_lambda_function" "function" {
  for_each = local.functions

  function_name                  = each.value.name
  description                    = each.value.description
  role                           = aws_iam_role.function[each.key].arn
  runtime                        = "provided.al2023"
  handler                        = "bootstrap"
  architectures                  = [local.manifest.architecture]
  s3_bucket                      = aws_s3_object.bundle.bucket
  s3_key                         = aws_s3_object.bundle.key
  memory_size                    = each.value.memory_mib
  timeout                        = each.value.timeout_seconds
  reserved_concurrent_executions = each.value.reserved_concurrency
  tags                           = var.tags

  environment {
    variables = local.environments[each.key]
  }

  dynamic "vpc_config" {
    for_each = var.vpc[*]

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  # New code may use a new queue, bucket or secret from its first invocation.
  depends_on = [
    aws_cloudwatch_log_group.function,
    aws_dynamodb_table.store,
    aws_iam_role_policy.function,
    aws_s3_bucket_policy.store,
    aws_sqs_queue.jobs,
    terraform_data.checks,
  ]
}

# Lambda would stop a chain of jobs after about 16 hops. The runner has its own limit on depth.
resource "aws_lambda_function_recursion_config" "function" {
  for_each = local.functions

  function_name  = aws_lambda_function.function[each.key].function_name
  recursive_loop = "Allow"
}

resource "aws_lambda_event_source_mapping" "jobs" {
  for_each = local.queues

  event_source_arn                   = aws_sqs_queue.jobs[each.key].arn
  function_name                      = aws_lambda_function.function["jobs"].arn
  enabled                            = each.value.enabled
  batch_size                         = each.value.batch_size
  maximum_batching_window_in_seconds = each.value.fifo ? null : each.value.batch_window_seconds
  tags                               = var.tags

  # Without this, Lambda deletes the jobs that the function reports as failed.
  function_response_types = ["ReportBatchItemFailures"]

  # A limit here holds messages back. A limit on the function would throttle, which uses up receives.
  scaling_config {
    maximum_concurrency = each.value.maximum_concurrency
  }

  depends_on = [aws_lambda_function_recursion_config.function]
}

resource "aws_lambda_event_source_mapping" "dlq" {
  for_each = local.dlqs

  event_source_arn        = aws_sqs_queue.dlq[each.key].arn
  function_name           = aws_lambda_function.function["control"].arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = var.tags

  scaling_config {
    maximum_concurrency = local.dlq_concurrency
  }

  depends_on = [aws_lambda_function_recursion_config.function]
}

resource "aws_cloudwatch_event_rule" "tick" {
  name                = "${local.name}-tick"
  description         = "Jobwick: fires timers and schedules, and sends pending alerts"
  schedule_expression = "rate(1 minute)"
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "tick" {
  rule      = aws_cloudwatch_event_rule.tick.name
  target_id = "control"
  arn       = aws_lambda_function.function["control"].arn
  input     = jsonencode({ jobwick = "tick" })

  depends_on = [aws_lambda_permission.tick]
}

resource "aws_lambda_permission" "tick" {
  statement_id  = "tick"
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.function["control"].function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.tick.arn

  # Lambda refuses a change to a function while another is under way.
  depends_on = [aws_lambda_function_event_invoke_config.tick]
}

# The next tick does whatever a failed one left, so old ticks must not pile up.
resource "aws_lambda_function_event_invoke_config" "tick" {
  function_name                = aws_lambda_function.function["control"].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60

  # Lambda refuses a change to a function while another is under way.
  depends_on = [aws_lambda_function_recursion_config.function]
}
