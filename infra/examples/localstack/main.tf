# Deploys a bundle to LocalStack. The credentials are dummies and every service has an endpoint,
# so nothing here can reach a real account.

provider "aws" {
  region     = "us-east-1"
  access_key = "test"
  secret_key = "test"

  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true

  endpoints {
    cloudwatch = var.endpoint
    dynamodb   = var.endpoint
    events     = var.endpoint
    iam        = var.endpoint
    lambda     = var.endpoint
    logs       = var.endpoint
    s3         = var.endpoint
    s3control  = var.endpoint
    sns        = var.endpoint
    sqs        = var.endpoint
    sts        = var.endpoint
  }
}

module "jobwick" {
  source = "../.."

  bundle               = var.bundle
  environment          = var.environment
  function_environment = var.function_environment
  memory_mib           = var.memory_mib
  timeout_seconds      = var.timeout_seconds
  queues               = var.queues
  allowed_sources      = var.allowed_sources
  maximum_concurrency  = 4
  deletion_protection  = false
}
