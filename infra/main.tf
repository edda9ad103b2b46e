# Turns the bundle's manifest and the caller's overrides into the settings that the other files use.

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  manifest = jsondecode(file("${trimsuffix(var.bundle, ".zip")}.json"))
  name     = local.manifest.name
  jobs     = local.manifest.jobs
  overhead = local.manifest.overhead

  arn_prefix = {
    for service in ["dynamodb", "lambda", "logs", "secretsmanager", "ses", "sqs", "ssm"] :
    service => "arn:${data.aws_partition.current.partition}:${service}:${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}"
  }

  queues = {
    for key, queue in local.manifest.queues : key => {
      name              = queue.name
      arn               = "${local.arn_prefix.sqs}:${queue.name}"
      fifo              = queue.fifo
      dlq               = queue.fifo ? "fifo" : "standard"
      max_receive_count = queue.max_receive_count

      # On FIFO, the messages behind a failing one in a batch use up receives without running.
      batch_size           = coalesce(try(var.queues[key].batch_size, null), queue.fifo ? 1 : 10)
      batch_window_seconds = try(var.queues[key].batch_window_seconds, 0)
      maximum_concurrency  = coalesce(try(var.queues[key].maximum_concurrency, null), var.maximum_concurrency)
      enabled              = try(var.queues[key].enabled, true)

      largest_job_mib     = max(1, [for job in local.jobs : job.memory_mib if job.queue == key]...)
      longest_job_seconds = max(1, [for job in local.jobs : job.timeout_seconds if job.queue == key]...)
    }
  }

  dlqs = {
    for key, name in { standard = local.manifest.dlq, fifo = local.manifest.fifo_dlq } : key => {
      name                      = name
      arn                       = "${local.arn_prefix.sqs}:${name}"
      sources                   = [for queue in local.queues : queue.arn if queue.dlq == key]
    } if name != null
  }

  # Room for a full batch of the largest job. New accounts may not go above 3,008 MiB, so only a
  # single job that needs more takes the default there. Memory also buys CPU, and 1,769 MiB is one core.
  batch_mib   = local.overhead.memory_mib + max([for queue in local.queues : queue.batch_size * queue.largest_job_mib]...)
  one_job_mib = local.overhead.memory_mib + max([for queue in local.queues : queue.largest_job_mib]...)
  memory_mib  = coalesce(var.memory_mib, min(10240, max(1769, local.one_job_mib, min(3008, local.batch_mib))))

  # Time for a full batch of the longest job, in as many rounds as the memory forces. A FIFO batch
  # may be one group, which runs in order. Jobs that find no time left go back at no cost.
  jobs_at_once = {
    for key, queue in local.queues :
    key => queue.fifo ? 1 : max(1, floor((local.memory_mib - local.overhead.memory_mib) / queue.largest_job_mib))
  }
  batch_seconds = local.overhead.seconds + max([
    for key, queue in local.queues : ceil(queue.batch_size / local.jobs_at_once[key]) * queue.longest_job_seconds
  ]...)
  timeout_seconds = coalesce(var.timeout_seconds, min(900, ceil(local.batch_seconds)))

  # Six timeouts is AWS's advice: it leaves room to retry a throttled invocation. It only decides
  # when a crashed batch returns, since the runner sets each retry's backoff itself.
  visibility_seconds = {
    for key, queue in local.queues : key => coalesce(
      try(var.queues[key].visibility_seconds, null),
      min(43200, 6 * local.timeout_seconds + queue.batch_window_seconds),
    )
  }

  dlq_concurrency = 5
  # Two more than the mappings can take, so that a flood of dead letters cannot starve the tick.
  control_concurrency = local.dlq_concurrency * length(local.dlqs) + 2

  functions = {
    jobs = {
      name                 = "${local.name}-jobs"
      description          = "Jobwick: runs jobs"
      memory_mib           = local.memory_mib
      timeout_seconds      = local.timeout_seconds
      reserved_concurrency = -1
    }
    control = {
      name                 = "${local.name}-control"
      description          = "Jobwick: stores failures, sends alerts, fires timers and schedules"
      memory_mib           = 256
      timeout_seconds      = 60
      reserved_concurrency = var.reserve_control_concurrency ? local.control_concurrency : -1
    }
  }

  given_environments = {
    for key in keys(local.functions) : key => merge(var.environment, var.function_environment[key])
  }

  environments = {
    for key, given in local.given_environments : key => merge(
      { JOBWICK_LOG_FORMAT = "json" },
      given,
      key == "jobs" && length(local.granted_files) > 0 ? { JOBWICK_FILES = jsonencode(local.granted_files) } : {},
    )
  }
}
