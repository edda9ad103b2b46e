# What a deployment must look like for the runner's promises to hold.

mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  bundle      = "tests/manifests/shop.zip"
  environment = { ALERT_URL = "https://alerts.example.com" }
}

override_resource {
  target = aws_sqs_queue.dlq["standard"]
  values = { arn = "arn:aws:sqs:eu-west-1:123456789012:shop-dlq" }
}

override_resource {
  target = aws_sqs_queue.dlq["fifo"]
  values = { arn = "arn:aws:sqs:eu-west-1:123456789012:shop-dlq.fifo" }
}

override_resource {
  target = aws_lambda_function.function["control"]
  values = { arn = "arn:aws:lambda:eu-west-1:123456789012:function:shop-control" }
}

run "queues_and_table_lose_nothing" {
  assert {
    condition = alltrue([
      for queue in concat(values(aws_sqs_queue.jobs), values(aws_sqs_queue.dlq)) :
      queue.sqs_managed_sse_enabled && queue.max_message_size == 1048576
    ])
    error_message = "Every queue must be encrypted and take 1 MiB."
  }

  assert {
    condition = alltrue(concat(
      [for queue in aws_sqs_queue.jobs : queue.message_retention_seconds == 1123200],
      [for queue in aws_sqs_queue.dlq : queue.message_retention_seconds == 1209600],
    ))
    error_message = "Job queues must keep 13 days, and DLQs 14."
  }

  assert {
    condition = { for key, queue in aws_sqs_queue.jobs : key => jsondecode(queue.redrive_policy) } == {
      default = { deadLetterTargetArn = "arn:aws:sqs:eu-west-1:123456789012:shop-dlq", maxReceiveCount = 30 }
      orders  = { deadLetterTargetArn = "arn:aws:sqs:eu-west-1:123456789012:shop-dlq.fifo", maxReceiveCount = 1000 }
    }
    error_message = "Each queue must redrive to the DLQ of its type, after the manifest's count."
  }

  assert {
    condition = { for key, queue in aws_sqs_queue.dlq : key => jsondecode(queue.redrive_allow_policy) } == {
      standard = { redrivePermission = "byQueue", sourceQueueArns = ["arn:aws:sqs:eu-west-1:123456789012:shop-default"] }
      fifo     = { redrivePermission = "byQueue", sourceQueueArns = ["arn:aws:sqs:eu-west-1:123456789012:shop-orders.fifo"] }
    }
    error_message = "A DLQ must accept only its own sources."
  }

  assert {
    condition = alltrue([
      aws_dynamodb_table.store.deletion_protection_enabled,
      aws_dynamodb_table.store.point_in_time_recovery[0].enabled,
      aws_dynamodb_table.store.ttl[0].enabled,
      aws_dynamodb_table.store.ttl[0].attribute_name == "ttl",
    ])
    error_message = "The table must have deletion protection, point-in-time recovery and TTL."
  }
}

run "functions_are_wired_for_the_runner" {
  assert {
    condition = [
      for mapping in concat(values(aws_lambda_event_source_mapping.jobs), values(aws_lambda_event_source_mapping.dlq)) :
      contains(mapping.function_response_types, "ReportBatchItemFailures")
    ] == [true, true, true, true]
    error_message = "Every queue must have a mapping that reads partial batch failures."
  }

  assert {
    condition     = [for config in aws_lambda_function_recursion_config.function : config.recursive_loop] == ["Allow", "Allow"]
    error_message = "Both functions must allow recursion."
  }

  assert {
    condition     = { for key, mapping in aws_lambda_event_source_mapping.jobs : key => mapping.batch_size } == { default = 10, orders = 1 }
    error_message = "Batches must be 10 on standard queues and 1 on FIFO."
  }

  assert {
    condition     = aws_cloudwatch_event_target.tick.input == "{\"jobwick\":\"tick\"}"
    error_message = "The tick's input must be exactly what the runner expects."
  }

  assert {
    condition = alltrue([
      for arn in concat([aws_cloudwatch_event_target.tick.arn], values(aws_lambda_event_source_mapping.dlq)[*].function_name) :
      endswith(arn, ":shop-control")
    ])
    error_message = "The tick and the DLQs must go to the control function."
  }

  assert {
    condition = aws_lambda_function.function["control"].reserved_concurrent_executions > sum([
      for mapping in aws_lambda_event_source_mapping.dlq : mapping.scaling_config[0].maximum_concurrency
    ])
    error_message = "The control function must have concurrency of its own, with some left for the tick."
  }

  assert {
    condition     = [output.functions.jobs.memory_mib, output.functions.jobs.timeout_seconds, aws_sqs_queue.jobs["default"].visibility_timeout_seconds] == [1769, 35, 210]
    error_message = "By default a whole batch must run at once."
  }
}

run "roles_reach_only_what_the_bundle_names" {
  assert {
    condition = alltrue(flatten([
      for policy in [output.functions.jobs.policy, output.functions.control.policy, output.producer_policy] : [
        for statement in jsondecode(policy).Statement :
        !contains(statement.Resource, "*") && !strcontains(join(" ", statement.Action), "*")
      ]
    ]))
    error_message = "Functions and producers must have no wildcard action or resource."
  }

  assert {
    condition = {
      for key, function in output.functions : key => flatten([
        for statement in jsondecode(function.policy).Statement :
        [for arn in statement.Resource : split(":", arn)[5]] if contains(statement.Action, "sqs:ReceiveMessage")
      ])
    } == { jobs = ["shop-default", "shop-orders.fifo"], control = ["shop-dlq.fifo", "shop-dlq"] }
    error_message = "A function must consume only its own queues."
  }

  assert {
    condition = alltrue([
      for action in ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage"] : {
        for who, policy in {
          jobs     = output.functions.jobs.policy
          control  = output.functions.control.policy
          operator = output.operator_policy
          producer = output.producer_policy
          } : who => join(" ", sort(flatten([
            for statement in jsondecode(policy).Statement :
            [for arn in statement.Resource : split(":", arn)[5]] if contains(statement.Action, action)
        ])))
        } == {
        jobs     = "shop-default shop-orders.fifo"
        control  = "shop-default shop-dlq shop-dlq.fifo shop-orders.fifo"
        operator = "shop-default shop-orders.fifo"
        producer = ""
      }
    ])
    error_message = "Operators and the tick must be able to delete or reveal a retrying job's message, and producers must not."
  }

  assert {
    condition     = !strcontains("${output.operator_policy}${output.producer_policy}", "sqs:ReceiveMessage")
    error_message = "Only the functions may receive messages."
  }

  assert {
    condition = flatten([
      for statement in jsondecode(output.functions.jobs.policy).Statement :
      statement.Resource if contains(["ReadParameters", "ReadSecrets"], statement.Sid)
      ]) == [
      "arn:aws:ssm:eu-west-1:123456789012:parameter/shop/key",
      "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop/db-??????",
      "arn:aws:secretsmanager:eu-west-1:210987654321:secret:shared-AbCdEf",
    ]
    error_message = "Parameters and secrets must be granted one by one."
  }

  assert {
    condition = flatten([
      for statement in jsondecode(output.functions.control.policy).Statement :
      statement.Condition.StringLike["ses:FromAddress"] if statement.Sid == "SendMail"
    ]) == ["*@example.com"]
    error_message = "Mail must be limited to the domains of the manifest's senders."
  }
}

run "roles_cover_the_runners_own_calls" {
  assert {
    condition = alltrue([
      for function in output.functions : [
        for statement in jsondecode(function.policy).Statement :
        statement.Resource if contains(statement.Action, "ssm:GetParameters")
      ] == [["arn:aws:ssm:eu-west-1:123456789012:parameter/shop/key"]]
    ])
    error_message = "Both functions must be able to call GetParameters, which ssm:GetParameter does not cover."
  }

  assert {
    condition = alltrue([
      for pair in setproduct(["sqs:GetQueueAttributes", "sqs:SendMessage", "sqs:DeleteMessage"], ["shop-default", "shop-orders.fifo"]) : anytrue([
        for statement in jsondecode(output.functions.jobs.policy).Statement :
        contains(statement.Action, pair[0]) && contains(statement.Resource, "arn:aws:sqs:eu-west-1:123456789012:${pair[1]}")
      ])
    ])
    error_message = "The jobs function must be able to count a queue's hidden messages, and to replace a retry with a copy."
  }
}

run "options_reach_their_resources" {
  variables {
    function_environment = { jobs = { ALERT_URL = "https://other.example.com" } }
    vpc                  = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
    secret_kms_key_arns  = ["arn:aws:kms:eu-west-1:123456789012:key/1"]
    alarm_subscriptions  = { on_call = { protocol = "email", endpoint = "ops@example.com" } }
    queues               = { orders = { enabled = false, maximum_concurrency = 2 } }
  }

  assert {
    condition = { for key, function in aws_lambda_function.function : key => function.environment[0].variables } == {
      jobs    = tomap({ ALERT_URL = "https://other.example.com", JOBWICK_LOG_FORMAT = "json" })
      control = tomap({ ALERT_URL = "https://alerts.example.com", JOBWICK_LOG_FORMAT = "json" })
    }
    error_message = "One function's variables must win there, and not reach the other."
  }

  assert {
    condition = alltrue([
      for key, function in aws_lambda_function.function :
      length(function.vpc_config) == 1 && strcontains(output.functions[key].policy, "ec2:CreateNetworkInterface") && strcontains(output.functions[key].policy, "kms:Decrypt")
    ])
    error_message = "A VPC and a KMS key must bring their permissions."
  }

  assert {
    condition = {
      for key, mapping in aws_lambda_event_source_mapping.jobs : key => [mapping.enabled, mapping.scaling_config[0].maximum_concurrency]
    } == { default = [true, 50], orders = [false, 2] }
    error_message = "A queue's settings must apply to that queue alone."
  }
}

run "small_memory_runs_a_batch_in_rounds" {
  command = plan

  variables {
    memory_mib = 256
  }

  assert {
    condition     = output.functions.jobs.timeout_seconds == 305
    error_message = "With room for one job, the timeout must cover ten in turn."
  }
}

run "an_exact_fit_is_allowed" {
  command = plan

  variables {
    memory_mib      = 224
    timeout_seconds = 35
    queues          = { default = { visibility_seconds = 35 } }
  }
}

run "defaults_stretch_to_a_heavy_job" {
  command = plan

  variables {
    bundle = "tests/manifests/heavy.zip"
  }

  assert {
    condition     = [output.functions.jobs.memory_mib, output.functions.jobs.timeout_seconds] == [4192, 900]
    error_message = "Memory must fit one job, and the timeout must stop at 900 s."
  }
}

run "what_is_not_used_is_not_granted" {
  command = plan

  variables {
    bundle              = "tests/manifests/bare.zip"
    environment         = {}
    producers_use_table = false
  }

  assert {
    condition     = !can(regex("ses:|ssm:|secretsmanager:|kms:|ec2:", "${output.functions.jobs.policy}${output.functions.control.policy}"))
    error_message = "A bundle with no secrets or senders must get no access to them."
  }

  assert {
    condition     = !strcontains(output.producer_policy, "dynamodb")
    error_message = "Producers must be able to do without the table."
  }

  assert {
    condition     = keys(aws_sqs_queue.dlq) == ["standard"]
    error_message = "With no FIFO queue there must be no FIFO DLQ."
  }
}
