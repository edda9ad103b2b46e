# A root module that evaluates the policies which the module renders, to learn who can change the
# code that runs. It reads only the module's outputs.
#
# Each answer errs on the side that fails a test. `may` ignores conditions and denials, and takes
# a pattern to match anything from its first wildcard or variable on. `can` needs a full match.

# Without this, the test's mock would not take the provider's place.
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "bundle" {
  type = string
}

variable "producers_use_table" {
  type    = bool
  default = true
}

variable "releases" {
  description = "Where the test expects the releases."
  type        = object({ bucket = string, prefix = string })
}

variable "planted" {
  description = "Statements to judge as further policies, by label. They test the audit itself."
  type        = any
  default     = {}
}

# Every option that adds a statement is on.
module "jobwick" {
  source = "../.."

  bundle              = var.bundle
  producers_use_table = var.producers_use_table
  environment         = { ALERT_URL = "https://alerts.example.com" }
  bucket_kms_key_arns = ["key"]
  secret_kms_key_arns = ["secret-key"]
  vpc                 = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
}

locals {
  policies = merge(
    {
      for who, policy in {
        jobs     = module.jobwick.functions.jobs.policy
        control  = module.jobwick.functions.control.policy
        producer = module.jobwick.producer_policy
        operator = module.jobwick.operator_policy
        deployer = module.jobwick.deployer_policy
      } : who => jsondecode(policy).Statement
    },
    { for label, statement in var.planted : label => [merge({ Effect = "Allow" }, statement)] },
  )

  # One for each action on each resource. NotAction and NotResource count as everything.
  grants = {
    for who, statements in local.policies : who => flatten([
      for statement in statements : [
        for pair in setproduct(flatten([try(statement.Action, "*")]), flatten([try(statement.Resource, "*")])) : {
          allows    = statement.Effect == "Allow"
          action    = lower(pair[0])
          resource  = pair[1]
          condition = try(statement.Condition, null)
        }
      ]
    ])
  }

  patterns = {
    for pattern in distinct(flatten([
      for grants in local.grants : [
        for grant in grants : [grant.action, grant.resource, try(grant.condition.StringLike["s3:prefix"], [])]
      ]
      ])) : pattern => {
      head  = regex("^[^*?$]*", pattern)
      open  = can(regex("[*?$]", pattern))
      regex = "^${replace(replace(replace(pattern, "/[^\\w*?]/", "\\$0"), "*", ".*"), "?", ".")}$"
    }
  }

  places = {
    releases = { arn = "arn:aws:s3:::${var.releases.bucket}", prefix = var.releases.prefix }
    # The test gives the bucket this name.
    bundles = { arn = "arn:aws:s3:::bundles", prefix = "" }
  }

  # The patterns that may match some text with this start.
  reaching = {
    for start in concat(["s3:", "lambda:", "iam:", "sts:"], [for at in local.places : "${at.arn}/${at.prefix}"]) : start => [
      for text, pattern in local.patterns :
      text if startswith(pattern.head, start) || (pattern.open && startswith(start, pattern.head))
    ]
  }

  # An action on the bucket counts, since one could change its policy or expire its objects.
  may = {
    for place, at in local.places : place => {
      for who, grants in local.grants : who => distinct([
        for grant in grants : grant.action
        if grant.allows && contains(local.reaching["s3:"], grant.action) &&
        (grant.resource == at.arn || contains(local.reaching["${at.arn}/${at.prefix}"], grant.resource) || can(regex(local.patterns[grant.resource].regex, at.arn)))
      ])
    }
  }

  # Any action that is not known to be a read counts as a write.
  ways = {
    for who, grants in local.grants : who => sort(concat(
      [for action in local.may.releases[who] : "${action} on releases" if !contains(["s3:getobject", "s3:listbucket"], action)],
      [for action in local.may.bundles[who] : "${action} on bundles"],
      distinct([
        for grant in grants : grant.action
        if grant.allows && !can(regex("^lambda:(get|list)", grant.action)) &&
        anytrue([for service in ["lambda:", "iam:", "sts:"] : contains(local.reaching[service], grant.action)])
      ]),
    ))
  }

  keys = [for key in ["index.json", "plugins/0123abcd.wasm"] : "${var.releases.prefix}${key}"]

  # For each action, and each key: the grants that match the call.
  matching = {
    for who, grants in local.grants : who => {
      for action in ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:ListBucket", "s3:PutObject"] : action => [
        for key in local.keys : [
          for grant in grants : {
            allows = grant.allows
            applies = grant.condition == null || (action == "s3:ListBucket" && anytrue([
              for prefix in try(grant.condition.StringLike["s3:prefix"], []) : can(regex(local.patterns[prefix].regex, key))
            ]))
          }
          if can(regex(local.patterns[grant.action].regex, lower(action))) &&
          can(regex(local.patterns[grant.resource].regex, action == "s3:ListBucket" ? local.places.releases.arn : "${local.places.releases.arn}/${key}"))
        ]
      ]
    }
  }
}

output "may_change_code" {
  description = "By policy, what it may do that could change the code. A policy with nothing is left out."
  value       = { for who, ways in local.ways : who => join(", ", ways) if length(ways) > 0 }
}

output "may_reach_release_objects" {
  description = "The policies that may do anything in the releases, other than list their bucket."
  value       = join(" ", [for who, actions in local.may.releases : who if length(setsubtract(actions, ["s3:listbucket"])) > 0])
}

output "can_on_releases" {
  description = "By policy, what it can certainly do with the index and a plugin. A policy with nothing is left out."
  value = {
    for who, actions in {
      for who, calls in local.matching : who => [
        for action, keys in calls : action
        if alltrue([for grants in keys : alltrue(grants[*].allows) && anytrue(grants[*].applies)])
      ]
    } : who => join(" ", actions) if length(actions) > 0
  }
}
