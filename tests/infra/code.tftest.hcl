# Neither a producer's credentials nor a plugin's grants can make a worker run new code. A plugin
# acts with the jobs function's role, so that is judged whole. audit/main.tf evaluates the policies.

mock_provider "aws" {
  source = "./tests/mocks"
}

override_resource {
  target          = module.jobwick.aws_s3_bucket.bundles
  override_during = plan
  values          = { bucket = "bundles" }
}

variables {
  only_the_deployer = {
    deployer = "s3:abortmultipartupload on releases, s3:deleteobject on releases, s3:putobject on releases"
  }

  what_each_needs = {
    jobs     = "s3:GetObject s3:ListBucket"
    operator = "s3:GetObject s3:ListBucket"
    deployer = "s3:AbortMultipartUpload s3:DeleteObject s3:GetObject s3:ListBucket s3:PutObject"
  }
}

run "the_modules_bucket_with_secrets_and_mail" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle   = "tests/manifests/shop.zip"
    releases = { bucket = "jobwick-releases-123456789012-aadc2cc983e0", prefix = "" }
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "the_modules_bucket_beside_files" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle   = "tests/manifests/files.zip"
    releases = { bucket = "jobwick-releases-123456789012-2f574f474ce4", prefix = "" }
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "the_modules_bucket_and_producers_without_the_table" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle              = "tests/manifests/files.zip"
    releases            = { bucket = "jobwick-releases-123456789012-2f574f474ce4", prefix = "" }
    producers_use_table = false
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "a_bucket_of_the_users" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle   = "tests/manifests/own-releases.zip"
    releases = { bucket = "code", prefix = "" }
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "a_prefix_beside_files_and_payloads" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle   = "tests/manifests/shared-releases.zip"
    releases = { bucket = "media", prefix = "code/live/" }
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "a_prefix_and_producers_without_the_table" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle              = "tests/manifests/shared-releases.zip"
    releases            = { bucket = "media", prefix = "code/live/" }
    producers_use_table = false
  }

  assert {
    condition     = output.may_change_code == var.only_the_deployer
    error_message = "Only the deployer may change the code, and only by a release: ${jsonencode(output.may_change_code)}"
  }

  assert {
    condition     = output.can_on_releases == var.what_each_needs && output.may_reach_release_objects == "deployer jobs operator"
    error_message = "Jobs and operators must read the releases, a deployer write them, and no one else reach them: ${jsonencode(output.can_on_releases)}"
  }
}

run "the_audit_finds_what_is_planted" {
  command = plan

  module {
    source = "./tests/audit"
  }

  variables {
    bundle   = "tests/manifests/shared-releases.zip"
    releases = { bucket = "media", prefix = "code/live/" }

    planted = {
      one_key      = { Action = "s3:PutObject", Resource = "arn:aws:s3:::media/code/live/any" }
      wider_prefix = { Action = "S3:Put*", Resource = "arn:aws:s3:::media/code/li*" }
      any_bucket   = { Action = "s3:DeleteObject", Resource = "arn:aws:s3:::*/index.json" }
      one_letter   = { Action = "s3:PutObject", Resource = "arn:aws:s3:::med?a/*" }
      the_bucket   = { Action = "s3:PutBucketPolicy", Resource = "arn:aws:s3:::media" }
      the_bundle   = { Action = "s3:PutObject", Resource = "arn:aws:s3:::bundles/*.zip" }
      the_function = { Action = "lambda:Update*", Resource = "*" }
      a_role       = { Action = "iam:PassRole", Resource = "*" }
      all_but      = { NotAction = "sqs:*", NotResource = "arn:aws:s3:::other" }

      harmless_sibling = { Action = "s3:*", Resource = "arn:aws:s3:::media/code/lively/*" }
      harmless_read    = { Action = ["s3:GetObject", "lambda:GetFunction"], Resource = "arn:aws:s3:::media/*" }
    }
  }

  assert {
    condition = output.may_change_code == merge(var.only_the_deployer, {
      one_key      = "s3:putobject on releases"
      wider_prefix = "s3:put* on releases"
      any_bucket   = "s3:deleteobject on bundles, s3:deleteobject on releases"
      one_letter   = "s3:putobject on releases"
      the_bucket   = "s3:putbucketpolicy on releases"
      the_bundle   = "s3:putobject on bundles"
      the_function = "lambda:update*"
      a_role       = "iam:passrole"
      all_but      = "*, * on bundles, * on releases"
    })
    error_message = "The audit must find each harmful statement, and no other: ${jsonencode(output.may_change_code)}"
  }
}
