# Combinations that would deploy and then misbehave, or fail halfway through an apply.
# The plan lists all of them at once.

locals {
  # Lambda sets these itself and refuses a function that names one.
  lambda_variables = [
    "AWS_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "AWS_DEFAULT_REGION", "AWS_EXECUTION_ENV",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "AWS_LAMBDA_FUNCTION_NAME", "AWS_LAMBDA_FUNCTION_VERSION",
    "AWS_LAMBDA_INITIALIZATION_TYPE", "AWS_LAMBDA_LOG_GROUP_NAME", "AWS_LAMBDA_LOG_STREAM_NAME",
    "AWS_LAMBDA_RUNTIME_API", "AWS_REGION", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
    "LAMBDA_RUNTIME_DIR", "LAMBDA_TASK_ROOT",
  ]

  # Names and sizes are no secret, and Terraform hides a message that is built from one.
  shared_variables = nonsensitive(sensitive([for name, value in var.environment : name if value != null]))
  given_variables  = nonsensitive(sensitive(distinct(flatten([for variables in local.given_environments : keys(variables)]))))
  # `length` counts characters, and the limit is in bytes. Base64 gives four characters for three.
  environment_bytes = nonsensitive(sensitive(max([
    for variables in local.environments : length(base64encode(jsonencode(variables))) * 3 / 4
  ]...)))

  job_problems = concat(
    [
      for name, job in local.jobs :
      "Job ${name} needs ${job.timeout_seconds} s plus ${local.overhead.seconds} s for the runner, but the function has ${local.timeout_seconds} s. Lower the job's timeout or raise timeout_seconds."
      if job.timeout_seconds + local.overhead.seconds > local.timeout_seconds
    ],
    [
      for name, job in local.jobs :
      "Job ${name} needs ${job.memory_mib} MiB plus ${local.overhead.memory_mib} MiB for the runner, but the function has ${local.memory_mib} MiB. Lower the job's memory or raise memory_mib."
      if job.memory_mib + local.overhead.memory_mib > local.memory_mib
    ],
  )

  environment_problems = concat(
    [
      for name in setsubtract(local.manifest.environment, concat(local.shared_variables, local.lambda_variables)) :
      "The config reads ${name}. Give it a value in environment."
    ],
    [
      for name in setintersection(local.given_variables, local.lambda_variables) :
      "Lambda sets ${name} itself. Take it out of the environment."
    ],
    !contains(local.given_variables, "JOBWICK_FILES") ? [] : [
      "The module sets JOBWICK_FILES itself, from the config's [files] and [payloads]. Take it out of the environment."
    ],
    local.environment_bytes <= 4096 ? [] : [
      join(" ", compact([
        "The environment takes about ${local.environment_bytes} bytes, and Lambda allows 4,096. Move large values to SSM or Secrets Manager.",
        length(local.granted_files) == 0 ? "" :
        "JOBWICK_FILES, which lists the config's S3 locations, takes about ${length(jsonencode(local.granted_files))}. Fewer or shorter locations make it smaller.",
      ]))
    ],
  )

  location_problems = concat(
    [
      for address in distinct([for at in local.own_locations : "s3://${at.bucket}/${at.prefix}"]) :
      "An IAM policy cannot name ${address}, because it takes no character above U+00FF. Use a prefix without one."
      if can(regex("[^\\x{20}-\\x{FF}]", address))
    ],
    [
      for bucket in setintersection(local.data_locations[*].bucket, [local.bucket_names.payloads]) :
      "The config names ${bucket}, which the module makes and removes itself. To keep payloads there, leave [payloads] out."
    ],
    [
      for bucket in setintersection(local.own.releases[*].bucket, [local.bucket_names.releases]) :
      "The config names ${bucket}, which the module makes and removes itself. To keep releases there, leave [releases] out."
    ],
  )

  # Whoever can write where the releases are can make a worker run new code. The buckets of other
  # deployments count too, so these go by the start of a name.
  release_problems = distinct(concat(
    [
      for at in local.data_locations :
      "The config's [files] or [payloads] names ${at.bucket}. That bucket holds releases, which no job or producer may reach. Use another bucket."
      if startswith(at.bucket, "jobwick-releases-")
    ],
    flatten([
      for releases in local.own.releases : [
        for at in local.data_locations :
        "The config's [files] or [payloads] names s3://${at.bucket}/${at.prefix}, which overlaps [releases] at s3://${releases.bucket}/${releases.prefix}. No job or producer may reach the releases. Give them a prefix or a bucket of their own."
        if at.bucket == releases.bucket && (startswith(at.prefix, releases.prefix) || startswith(releases.prefix, at.prefix))
      ]
    ]),
    [
      for at in local.own.releases :
      "The config's [releases] names ${at.bucket}. That bucket holds payloads, which jobs and producers may write. Use another bucket."
      if startswith(at.bucket, "jobwick-payloads-")
    ],
  ))

  queue_problems = concat(
    [
      for key in setsubtract(keys(var.queues), keys(local.queues)) :
      "The bundle has no queue ${key}. It has: ${join(", ", keys(local.queues))}."
    ],
    [
      for key in setsubtract(keys(var.allowed_sources), keys(local.queues)) :
      "allowed_sources names ${key}, and the bundle has no such queue. Use a name from the config: ${join(", ", keys(local.queues))}."
    ],
    compact(flatten([
      for key, queue in local.queues : [
        local.visibility_seconds[key] >= local.timeout_seconds + queue.batch_window_seconds ? "" :
        "Queue ${key}: a running job would be delivered again. Raise visibility_seconds to at least ${local.timeout_seconds + queue.batch_window_seconds}.",

        queue.batch_size >= 1 && queue.batch_size <= (queue.fifo ? 10 : 10000) ? "" :
        "Queue ${key}: batch_size must be 1 to ${queue.fifo ? 10 : 10000}.",

        queue.fifo || queue.batch_size <= 10 || queue.batch_window_seconds >= 1 ? "" :
        "Queue ${key}: a batch_size above 10 needs a batch_window_seconds of at least 1.",

        queue.batch_window_seconds >= 0 && queue.batch_window_seconds <= (queue.fifo ? 0 : 300) ? "" :
        "Queue ${key}: batch_window_seconds must be ${queue.fifo ? "0 on a FIFO queue" : "0 to 300"}.",

        queue.maximum_concurrency >= 2 && queue.maximum_concurrency <= 1000 ? "" :
        "Queue ${key}: maximum_concurrency must be 2 to 1000. To stop the queue, set enabled = false.",

        queue.max_receive_count >= 1 && queue.max_receive_count <= 1000 ? "" :
        "Queue ${key}: its jobs' attempts need ${queue.max_receive_count} receives, and SQS allows 1 to 1000.",
      ]
    ])),
  )

  problems = concat(
    local.manifest.v == 1 ? [] : ["The manifest has version ${local.manifest.v}, and this module reads version 1. Use the module from the release that made the bundle."],
    local.job_problems,
    local.environment_problems,
    local.location_problems,
    local.release_problems,
    local.queue_problems,
  )
}

resource "terraform_data" "checks" {
  lifecycle {
    precondition {
      condition     = length(local.problems) == 0
      error_message = join("\n", local.problems)
    }
  }
}
