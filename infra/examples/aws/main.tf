# Deploys a bundle to the account and region of your usual AWS settings.

provider "aws" {}

module "jobwick" {
  source = "../.."

  bundle                      = var.bundle
  environment                 = var.environment
  reserve_control_concurrency = var.reserve_control_concurrency
  deletion_protection         = var.deletion_protection
  tags                        = { app = "jobwick" }

  alarm_subscriptions = {
    on_call = { protocol = "email", endpoint = var.alarm_email }
  }
}

# Attach this to the role of each application that sends jobs.
resource "aws_iam_policy" "producer" {
  name_prefix = "jobwick-producer-"
  policy      = module.jobwick.producer_policy
}

resource "aws_iam_policy" "operator" {
  name_prefix = "jobwick-operator-"
  policy      = module.jobwick.operator_policy
}

# Whoever has this chooses the code that jobs run.
resource "aws_iam_policy" "deployer" {
  name_prefix = "jobwick-deployer-"
  policy      = module.jobwick.deployer_policy
}
