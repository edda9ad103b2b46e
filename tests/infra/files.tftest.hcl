# The payload bucket, and exactly what each role may do in S3.

mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  bundle              = "tests/manifests/files.zip"
  bucket_kms_key_arns = ["key"]
}

run "a_manifest_from_an_earlier_release_gets_the_payload_bucket" {
  command = plan

  variables {
    bundle = "tests/manifests/bare.zip"
  }

  assert {
    # printf eu-west-1/bare | sha256sum
    condition     = output.payload_bucket.name == "jobwick-payloads-123456789012-2f574f474ce4"
    error_message = "The bucket must have the name that the runner works out."
  }

  assert {
    condition = alltrue([
      aws_s3_bucket_public_access_block.store["payloads"].block_public_acls,
      aws_s3_bucket_public_access_block.store["payloads"].block_public_policy,
      aws_s3_bucket_public_access_block.store["payloads"].ignore_public_acls,
      aws_s3_bucket_public_access_block.store["payloads"].restrict_public_buckets,
      one(aws_s3_bucket_server_side_encryption_configuration.store["payloads"].rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256",
      !aws_s3_bucket.store["payloads"].force_destroy,
    ])
    error_message = "The bucket must be private and encrypted, and a destroy must not empty it."
  }

  assert {
    condition = jsondecode(aws_s3_bucket_policy.store["payloads"].policy).Statement == [{
      Sid       = "RequireTls"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = ["arn:aws:s3:::${output.payload_bucket.name}", "arn:aws:s3:::${output.payload_bucket.name}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
    error_message = "The bucket must refuse plain HTTP."
  }

  assert {
    condition = {
      for who, policy in local.policies : who => flatten([
        for statement in jsondecode(policy).Statement : [
          for pair in setproduct(statement.Action, statement.Resource) :
          "${pair[0]} ${replace(pair[1], "arn:aws:s3:::${output.payload_bucket.name}", "BUCKET")}"
          if can(regex("^(s3|kms):", pair[0])) && !strcontains(pair[1], output.release_bucket.name)
        ]
      ])
      } == {
      jobs     = ["s3:ListBucket BUCKET", "s3:GetObject BUCKET/*", "s3:PutObject BUCKET/*"]
      control  = ["s3:DeleteObject BUCKET/*"]
      producer = ["s3:PutObject BUCKET/*"]
      operator = ["s3:ListBucket BUCKET", "s3:GetObject BUCKET/*", "s3:PutObject BUCKET/*"]
      deployer = ["s3:ListBucket BUCKET", "s3:GetObject BUCKET/*", "s3:PutObject BUCKET/*"]
    }
    error_message = "Each role must have its own actions on the payloads, and the bucket needs no KMS key."
  }

  assert {
    condition     = keys(aws_lambda_function.function["jobs"].environment[0].variables) == tolist(["JOBWICK_LOG_FORMAT"])
    error_message = "With no location of the user's, there must be no JOBWICK_FILES."
  }
}

run "files_are_granted_by_prefix" {
  command = plan

  assert {
    condition = {
      for statement in jsondecode(output.functions.jobs.policy).Statement :
      join(" ", statement.Action) => statement.Resource if contains(["ReadFiles", "WriteFiles", "UseBucketKeys"], statement.Sid)
      } == {
      "s3:GetObject" = ["arn:aws:s3:::media/in/*", "arn:aws:s3:::media/out/*", format("arn:aws:s3:::partner/%s{%s}{aws:userid}/*", "$", "$")]

      "s3:AbortMultipartUpload s3:DeleteObject s3:GetObject s3:PutObject" = ["arn:aws:s3:::media/out/*", "arn:aws:s3:::reports/*"]
      "kms:Decrypt kms:GenerateDataKey"                                   = ["key"]
    }
    error_message = "Jobs must write only where the config lets them, and a prefix must not become a policy variable."
  }

  assert {
    condition = {
      for statement in jsondecode(output.functions.jobs.policy).Statement :
      join(" ", statement.Resource) => try(statement.Condition.StringLike["s3:prefix"], "all") if contains(statement.Action, "s3:ListBucket")
      } == {
      "arn:aws:s3:::media"   = ["in/*", "out/*"]
      "arn:aws:s3:::partner" = [format("%s{%s}{aws:userid}/*", "$", "$")]

      "arn:aws:s3:::${output.payload_bucket.name} arn:aws:s3:::${output.release_bucket.name} arn:aws:s3:::reports" = "all"
    }
    error_message = "In each bucket, jobs must list only its own prefixes."
  }

  assert {
    condition = {
      for statement in jsondecode(output.functions.control.policy).Statement :
      join(" ", statement.Action) => statement.Resource if can(regex("^(s3|kms):", statement.Action[0]))
      } == {
      "s3:AbortMultipartUpload"       = ["arn:aws:s3:::media/out/*", "arn:aws:s3:::reports/*"]
      "s3:DeleteObject"               = ["arn:aws:s3:::${output.payload_bucket.name}/*"]
      "s3:ListBucketMultipartUploads" = ["arn:aws:s3:::reports"]
    }
    error_message = "The tick must only sweep, and list uploads only in a bucket that is granted whole."
  }

  assert {
    condition     = !can(regex("media|reports|partner|kms:", "${output.producer_policy}${output.operator_policy}${output.deployer_policy}"))
    error_message = "Producers, operators and deployers must have no access to the files."
  }

  assert {
    condition = aws_lambda_function.function["jobs"].environment[0].variables.JOBWICK_FILES == jsonencode({
      "s3://media/in/"               = "read"
      "s3://media/out/"              = "write"
      "s3://partner/$${aws:userid}/" = "read"
      "s3://reports/"                = "write"
    })
    error_message = "JOBWICK_FILES must list each location as it is written, and write must win."
  }

  assert {
    condition     = !contains(keys(aws_lambda_function.function["control"].environment[0].variables), "JOBWICK_FILES")
    error_message = "Only the jobs function has the files."
  }
}

run "own_payloads_take_the_place_of_the_bucket" {
  command = plan

  variables {
    bundle = "tests/manifests/own-payloads.zip"
  }

  assert {
    condition     = output.payload_bucket == null
    error_message = "The module must make no bucket."
  }

  assert {
    condition = {
      for who, policy in local.policies : who => flatten([
        for statement in jsondecode(policy).Statement : [
          for pair in setproduct(statement.Action, statement.Resource) :
          join(" ", concat([pair[0], trimprefix(pair[1], "arn:aws:s3:::")], try(statement.Condition.StringLike["s3:prefix"], [])))
          if can(regex("^(s3|kms):", pair[0])) && !strcontains(pair[1], output.release_bucket.name)
        ]
      ])
      } == {
      jobs     = ["s3:ListBucket blobs jobs/*", "s3:GetObject blobs/jobs/*", "s3:PutObject blobs/jobs/*", "kms:Decrypt key", "kms:GenerateDataKey key"]
      control  = ["s3:DeleteObject blobs/jobs/*"]
      producer = ["s3:PutObject blobs/jobs/*", "kms:GenerateDataKey key"]
      operator = ["s3:ListBucket blobs jobs/*", "s3:GetObject blobs/jobs/*", "s3:PutObject blobs/jobs/*", "kms:Decrypt key", "kms:GenerateDataKey key"]
      deployer = ["s3:ListBucket blobs jobs/*", "s3:GetObject blobs/jobs/*", "s3:PutObject blobs/jobs/*", "kms:Decrypt key", "kms:GenerateDataKey key"]
    }
    error_message = "Each role must have its own actions, on the prefix and its key."
  }

  assert {
    condition     = aws_lambda_function.function["jobs"].environment[0].variables.JOBWICK_FILES == "{\"s3://blobs/jobs/\":\"write\"}"
    error_message = "JOBWICK_FILES must list the payloads."
  }
}

run "a_reader_with_payloads_elsewhere_writes_nothing" {
  command = plan

  variables {
    bundle = "tests/manifests/reader.zip"
  }

  assert {
    condition = output.payload_bucket == null && toset(regexall(
      "s3:[A-Z]\\w+|kms:[DG]\\w+", join("", values(local.policies))
    )) == toset(["s3:GetObject", "s3:ListBucket", "kms:Decrypt"])
    error_message = "There must be no bucket, and no action but those of reading."
  }
}

run "options_reach_the_bucket_and_the_producers" {
  command = plan

  variables {
    deletion_protection = false
    producers_use_table = false
  }

  assert {
    condition     = aws_s3_bucket.store["payloads"].force_destroy
    error_message = "Without protection, a destroy must empty the bucket."
  }

  assert {
    condition     = !strcontains(output.producer_policy, "s3:")
    error_message = "A producer without the table cannot send a large payload, so it must not reach the bucket."
  }
}

run "files_name_the_bundles_bucket" {
  command         = plan
  expect_failures = [aws_iam_role_policy.function]

  override_resource {
    target          = aws_s3_bucket.bundles
    override_during = plan
    values          = { bucket = "partner" }
  }
}

run "payloads_name_the_bundles_bucket" {
  command         = plan
  expect_failures = [aws_iam_role_policy.function]

  variables {
    bundle = "tests/manifests/own-payloads.zip"
  }

  override_resource {
    target          = aws_s3_bucket.bundles
    override_during = plan
    values          = { bucket = "blobs" }
  }
}

run "locations_cannot_be_granted" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    bundle = "tests/manifests/unnameable.zip"
  }

  assert {
    condition     = can(regex("cannot name s3://media/写真/.*which the module makes and removes itself", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}

run "locations_outgrow_the_environment_and_the_policy" {
  command         = plan
  expect_failures = [terraform_data.checks, aws_iam_role_policy.function]

  variables {
    bundle = "tests/manifests/crowded.zip"
  }

  assert {
    condition     = can(regex("Lambda allows 4,096.*JOBWICK_FILES", join(" ", local.problems))) && length(local.policies.jobs) > 10240
    error_message = "The plan failed for another reason."
  }
}

run "a_variable_belongs_to_the_module" {
  command         = plan
  expect_failures = [terraform_data.checks]

  variables {
    function_environment = { jobs = { JOBWICK_FILES = "{}" } }
  }

  assert {
    condition     = can(regex("The module sets JOBWICK_FILES itself", join(" ", local.problems)))
    error_message = "The plan failed for another reason."
  }
}
