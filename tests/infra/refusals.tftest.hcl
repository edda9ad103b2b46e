# Each unsafe combination must fail at plan, and for its own reason.

mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  bundle      = "tests/manifests/shop.zip"
  environment = { ALERT_URL = "https://alerts.example.com" }
}

run "a_job_outlasts_the_function" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    timeout_seconds = 34
  }

  assert {
    condition     = can(regex("Job check-url needs 30 s", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_job_outgrows_the_function" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    memory_mib = 223
  }

  assert {
    condition     = can(regex("Job check-url needs 128 MiB", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_job_exceeds_what_aws_offers" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/oversized.zip"
  }

  assert {
    condition     = can(regex("Job render needs 900 s.*Job render needs 10240 MiB.*need 1020 receives", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_variable_has_no_value" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    environment = {}
  }

  assert {
    condition     = can(regex("The config reads ALERT_URL", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_variable_is_null" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    environment = { ALERT_URL = null }
  }

  assert {
    condition     = can(regex("The config reads ALERT_URL", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_variable_belongs_to_lambda" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    function_environment = { control = { AWS_REGION = "eu-west-2" } }
  }

  assert {
    condition     = can(regex("Lambda sets AWS_REGION", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "the_environment_is_too_large" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    environment = { ALERT_URL = format("%04100d", 0) }
  }

  assert {
    condition     = can(regex("Lambda allows 4,096", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "visibility_is_shorter_than_the_function" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    queues = { default = { visibility_seconds = 34 } }
  }

  assert {
    condition     = can(regex("Queue default: .* at least 35", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_queue_is_misspelt" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    queues = { order = { batch_size = 2 } }
  }

  assert {
    condition     = can(regex("no queue order. It has: default, orders", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_large_batch_has_no_window" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    queues = { default = { batch_size = 11 } }
  }

  assert {
    condition     = can(regex("Queue default: a batch_size above 10", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "a_fifo_queue_has_standard_settings" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    queues = { orders = { batch_size = 11, batch_window_seconds = 1 } }
  }

  assert {
    condition     = can(regex("batch_size must be 1 to 10.*0 on a FIFO queue", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "concurrency_is_out_of_range" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    maximum_concurrency = 1001
  }

  assert {
    condition     = can(regex("maximum_concurrency must be 2 to 1000", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "the_manifest_is_too_new" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/future.zip"
  }

  assert {
    condition     = can(regex("The manifest has version 2", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "the_bundle_is_missing" {
  command         = plan
  expect_failures = [var.bundle]

  variables {
    bundle = "tests/manifests/absent.zip"
  }
}
