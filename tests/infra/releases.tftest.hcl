# The release bucket, the deployer's policy, and the locations that the plan refuses.
# Who can write a release is judged in code.tftest.hcl.

mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  bundle              = "tests/manifests/bare.zip"
  bucket_kms_key_arns = ["key"]
}

run "a_manifest_without_the_key_gets_the_release_bucket" {
  command = plan

  assert {
    # printf eu-west-1/bare | sha256sum
    condition     = output.release_bucket.name == "jobwick-releases-123456789012-2f574f474ce4"
    error_message = "The bucket must have the name that the runner works out."
  }

  assert {
    condition = alltrue([
      aws_s3_bucket_public_access_block.store["releases"].block_public_acls,
      aws_s3_bucket_public_access_block.store["releases"].block_public_policy,
      aws_s3_bucket_public_access_block.store["releases"].ignore_public_acls,
      aws_s3_bucket_public_access_block.store["releases"].restrict_public_buckets,
      one(aws_s3_bucket_server_side_encryption_configuration.store["releases"].rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256",
      !aws_s3_bucket.store["releases"].force_destroy,
    ])
    error_message = "The bucket must be private and encrypted, and a destroy must not empty it."
  }

  assert {
    condition = jsondecode(aws_s3_bucket_policy.store["releases"].policy).Statement == [{
      Sid       = "RequireTls"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = ["arn:aws:s3:::${output.release_bucket.name}", "arn:aws:s3:::${output.release_bucket.name}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
    error_message = "The bucket must refuse plain HTTP, and its policy must allow nothing."
  }

  assert {
    condition = aws_s3_bucket_lifecycle_configuration.releases[0].bucket == output.release_bucket.name && [
      for rule in aws_s3_bucket_lifecycle_configuration.releases[0].rule :
      [rule.status, one(rule.abort_incomplete_multipart_upload).days_after_initiation, length(rule.expiration)]
    ] == [["Enabled", 1, 0]]
    error_message = "An unfinished upload must go after a day, and nothing else may expire."
  }

  assert {
    condition = [
      for statement in jsondecode(output.deployer_policy).Statement : statement if statement.Sid != "WriteReleases"
    ] == jsondecode(output.operator_policy).Statement
    error_message = "Apart from the writes, the deployer must have exactly what the operator has."
  }
}

run "without_protection_a_destroy_empties_the_bucket" {
  command = plan

  variables {
    deletion_protection = false
  }

  assert {
    condition     = aws_s3_bucket.store["releases"].force_destroy
    error_message = "Without protection, a destroy must empty the bucket."
  }
}

run "own_releases_take_the_place_of_the_bucket" {
  command = plan

  variables {
    bundle = "tests/manifests/own-releases.zip"
  }

  assert {
    condition     = output.release_bucket == null && length(aws_s3_bucket_lifecycle_configuration.releases) == 0
    error_message = "The module must make no bucket."
  }

  assert {
    condition = { for who, policy in local.policies : who => join(" ", regexall("kms:[DG]\\w+", policy)) } == {
      jobs     = "kms:Decrypt"
      control  = ""
      producer = ""
      operator = "kms:Decrypt"
      deployer = "kms:Decrypt kms:GenerateDataKey"
    }
    error_message = "Readers must be able to decrypt, and only the deployer to encrypt."
  }

  assert {
    condition     = keys(aws_lambda_function.function["jobs"].environment[0].variables) == tolist(["JOBWICK_LOG_FORMAT"])
    error_message = "JOBWICK_FILES must not list the releases."
  }
}

run "releases_elsewhere_need_no_bucket_and_no_grant" {
  command = plan

  variables {
    bundle = "tests/manifests/reader.zip"
  }

  assert {
    condition     = output.release_bucket == null && output.deployer_policy == output.operator_policy
    error_message = "There must be no bucket, and nothing for a deployer to write."
  }
}

run "files_and_payloads_overlap_the_releases" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/overlapping-releases.zip"
  }

  assert {
    condition = [for problem in local.problems : regex("names (\\S+)[.,] (?:which overlaps|That bucket holds releases)", problem)[0]] == [
      "jobwick-releases-210987654321-0123456789ab",
      "s3://media/",
      "s3://media/code/",
      "s3://media/code/live/",
      "s3://media/code/live/payloads/",
    ]
    error_message = "The plan must refuse another deployment's releases, and each location above, at or below its own, but none beside."
  }
}

run "releases_and_payloads_name_each_others_bucket" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/releases-among-payloads.zip"
  }

  assert {
    condition     = can(regex("That bucket holds releases.*That bucket holds payloads", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "releases_name_the_bundles_bucket" {
  command         = plan
  expect_failures = [aws_iam_role_policy.function]

  variables {
    bundle = "tests/manifests/own-releases.zip"
  }

  override_resource {
    target          = aws_s3_bucket.bundles
    override_during = plan
    values          = { bucket = "code" }
  }
}

run "releases_cannot_be_granted" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/unnameable-releases.zip"
  }

  assert {
    condition     = can(regex("cannot name s3://\\S+/写真/.*leave \\[releases\\] out", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}
