output "queues" {
  description = "Name, URL and ARN of each job queue."
  value       = module.jobwick.queues
}

output "producer_policy_arn" {
  description = "The policy for applications that send jobs."
  value       = aws_iam_policy.producer.arn
}

output "operator_policy_arn" {
  description = "The policy for people who run `jobwick status`, `failed` and `doctor`."
  value       = aws_iam_policy.operator.arn
}

output "deployer_policy_arn" {
  description = "The policy for whatever runs `jobwick release push`."
  value       = aws_iam_policy.deployer.arn
}
