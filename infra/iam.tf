# Who may do what. IAM has no action for a batch call or a transaction: each needs the actions of
# its parts. ARNs are built from names, so that a plan shows every policy in full.

locals {
  queue_arns    = [for queue in local.queues : queue.arn]
  dlq_arns      = [for dlq in local.dlqs : dlq.arn]
  table_arn     = "${local.arn_prefix.dynamodb}:table/${local.manifest.table}"
  function_arns = [for function in local.functions : "${local.arn_prefix.lambda}:function:${function.name}"]

  inspect_actions = ["sqs:GetQueueAttributes", "sqs:GetQueueUrl"]
  consume_actions = ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:ReceiveMessage"]

  inspect_queues = {
    Sid      = "InspectQueues"
    Action   = local.inspect_actions
    Resource = concat(local.queue_arns, local.dlq_arns)
  }

  send_jobs = {
    Sid      = "SendJobs"
    Action   = ["sqs:SendMessage"]
    Resource = local.queue_arns
  }

  # A job that is retrying waits as a hidden message. Cancelling it deletes that message, and on a
  # FIFO queue running it now reveals it. The receipt comes from the table, so nothing is received.
  steer_retries = {
    Sid      = "SteerRetries"
    Action   = ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage"]
    Resource = local.queue_arns
  }

  use_table = {
    Sid = "UseTable"
    Action = [
      "dynamodb:DeleteItem",
      "dynamodb:GetItem",
      "dynamodb:PutItem",
      "dynamodb:Query",
      "dynamodb:UpdateItem",
    ]
    Resource = [local.table_arn]
  }

  network_actions = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
  ]

  both_functions = [
    local.inspect_queues,
    local.send_jobs,
    local.use_table,
    {
      Sid    = "ReadParameters"
      Action = ["ssm:GetParameters"]
      Resource = [
        for name in local.manifest.ssm_parameters :
        startswith(name, "arn:") ? name : "${local.arn_prefix.ssm}:parameter/${trimprefix(name, "/")}"
      ]
    },
    {
      Sid    = "ReadSecrets"
      Action = ["secretsmanager:GetSecretValue"]
      # Secrets Manager ends an ARN with six random characters.
      Resource = [
        for id in local.manifest.secrets :
        startswith(id, "arn:") ? id : "${local.arn_prefix.secretsmanager}:secret:${id}-??????"
      ]
    },
    {
      Sid       = "DecryptSecrets"
      Action    = ["kms:Decrypt"]
      Resource  = var.secret_kms_key_arns
      Condition = { StringLike = { "kms:ViaService" = ["secretsmanager.*.amazonaws.com", "ssm.*.amazonaws.com"] } }
    },
    {
      Sid    = "SendMail"
      Action = ["ses:SendRawEmail"]
      # The verified identity may be the address or any domain above it, so the condition is the limit.
      # A plugin may choose any sender in the domain.
      Resource = [
        for kind in ["identity", "configuration-set"] :
        "${local.arn_prefix.ses}:${kind}/*" if length(local.manifest.ses_senders) > 0
      ]
      Condition = { StringLike = { "ses:FromAddress" = [for sender in local.manifest.ses_senders : replace(sender, "/^.*@/", "*@")] } }
    },
    {
      Sid      = "JoinVpc"
      Action   = local.network_actions
      Resource = var.vpc == null ? [] : ["*"]
    },
    {
      # Only calls from the function's own code carry this key. Lambda's set-up calls do not.
      Sid       = "KeepCodeOffTheVpcApi"
      Effect    = "Deny"
      Action    = local.network_actions
      Resource  = var.vpc == null ? [] : ["*"]
      Condition = { ArnEquals = { "lambda:SourceFunctionArn" = local.function_arns } }
    },
  ]

  write_logs = {
    for key, function in local.functions : key => {
      Sid      = "WriteLogs"
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = ["${local.arn_prefix.logs}:log-group:/aws/lambda/${function.name}:*"]
    }
  }

  operate = [
    local.inspect_queues,
    local.send_jobs,
    local.steer_retries,
    local.use_table,
    { Sid = "InspectTable", Action = ["dynamodb:DescribeTable", "dynamodb:DescribeTimeToLive"], Resource = [local.table_arn] },
    { Sid = "InspectFunctions", Action = ["lambda:GetFunctionConfiguration", "lambda:GetFunctionRecursionConfig"], Resource = local.function_arns },
    # This action cannot be limited to a resource.
    { Sid = "ListMappings", Action = ["lambda:ListEventSourceMappings"], Resource = ["*"] },
  ]

  statements = {
    jobs = concat(local.both_functions, [
      local.write_logs.jobs,
      { Sid = "ConsumeJobs", Action = local.consume_actions, Resource = local.queue_arns },
      { Sid = "SendDeadLetters", Action = ["sqs:SendMessage"], Resource = [local.dlqs.standard.arn] },
    ])

    control = concat(local.both_functions, [
      local.write_logs.control,
      { Sid = "ConsumeDeadLetters", Action = local.consume_actions, Resource = local.dlq_arns },
      # The tick finishes the bulk actions that operators have begun.
      local.steer_retries,
    ])

    producer = [
      merge(local.inspect_queues, { Resource = local.queue_arns }),
      local.send_jobs,
      merge(local.use_table, { Resource = var.producers_use_table ? [local.table_arn] : [] }),
    ]

    operator = local.operate
    deployer = local.operate
  }

  # A statement with no resource or no action is one that this deployment does not need.
  policies = {
    for who, statements in local.statements : who => jsonencode({
      Version = "2012-10-17"
      Statement = [
        for statement in concat(statements, local.s3_statements[who]) :
        merge({ Effect = "Allow" }, statement) if length(statement.Resource) > 0 && length(statement.Action) > 0
      ]
    })
  }
}

resource "aws_iam_role" "function" {
  for_each = local.functions

  # Roles are global, and the same bundle may be deployed to two regions.
  name_prefix = "${substr(local.name, 0, 29)}-${each.key}-"
  tags        = var.tags

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "lambda.amazonaws.com" }
    }]
  })
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions

  name   = "jobwick"
  role   = aws_iam_role.function[each.key].id
  policy = local.policies[each.key]

  # Apart from the other checks, so that a value which is unknown until the apply does not put those off.
  lifecycle {
    precondition {
      condition     = !contains(local.own_locations[*].bucket, aws_s3_bucket.bundles.bucket)
      error_message = "The config's [files], [payloads] or [releases] names ${aws_s3_bucket.bundles.bucket}. That bucket holds the functions' code, which no job, producer or deployer may reach. Use another bucket."
    }

    precondition {
      condition     = length(local.policies[each.key]) <= 10240
      error_message = "The ${each.key} function's policy has ${length(local.policies[each.key])} characters, and IAM allows a role 10,240. Use fewer [files] locations, queues or secrets: one prefix can cover several folders."
    }
  }
}
