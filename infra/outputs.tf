output "queues" {
  description = "Name, URL and ARN of each job queue, by its name in the config."
  value       = { for key, queue in aws_sqs_queue.jobs : key => { name = queue.name, url = queue.url, arn = queue.arn } }

  # S3 refuses a notification to a queue that does not yet let it send.
  depends_on = [aws_sqs_queue_policy.sources]
}

output "dlqs" {
  description = "Name, URL and ARN of the `standard` DLQ, and of the `fifo` one if there is one."
  value       = { for key, queue in aws_sqs_queue.dlq : key => { name = queue.name, url = queue.url, arn = queue.arn } }
}

output "table" {
  description = "Name and ARN of the table."
  value       = { name = aws_dynamodb_table.store.name, arn = aws_dynamodb_table.store.arn }
}

output "payload_bucket" {
  description = "Name and ARN of the bucket for large payloads and results. Null if the config has its own [payloads]."
  value       = one([for use, bucket in aws_s3_bucket.store : { name = bucket.bucket, arn = bucket.arn } if use == "payloads"])
}

output "release_bucket" {
  description = "Name and ARN of the bucket for releases. Null if the config has its own [releases]."
  value       = one([for use, bucket in aws_s3_bucket.store : { name = bucket.bucket, arn = bucket.arn } if use == "releases"])
}

output "functions" {
  description = "The `jobs` and `control` functions: name, ARN, role, its policy as JSON, log group, memory and timeout."
  value = {
    for key, function in aws_lambda_function.function : key => {
      name            = function.function_name
      arn             = function.arn
      role            = aws_iam_role.function[key].name
      policy          = local.policies[key]
      log_group       = aws_cloudwatch_log_group.function[key].name
      memory_mib      = function.memory_size
      timeout_seconds = function.timeout
    }
  }
}

output "alarm_topic_arn" {
  description = "The SNS topic that the CloudWatch alarms go to."
  value       = aws_sns_topic.alarms.arn
}

output "producer_policy" {
  description = "IAM policy, as JSON, for whatever sends jobs."
  value       = local.policies.producer
}

output "operator_policy" {
  description = "IAM policy, as JSON, for `jobwick status`, `jobs`, `workers`, `failed`, `batch`, `scheduled`, `pause`, `resume`, `dashboard` and `doctor`. It can read the functions' environment variables."
  value       = local.policies.operator
}

output "deployer_policy" {
  description = "IAM policy, as JSON, for `jobwick release`: the operator's, and writes to the releases. Its holder chooses the code that jobs run."
  value       = local.policies.deployer
}
