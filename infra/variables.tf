variable "bundle" {
  description = "Path of the zip from `jobwick bundle`. Its manifest must lie beside it, with the extension .json."
  type        = string
  nullable    = false

  validation {
    condition     = endswith(var.bundle, ".zip") && fileexists(var.bundle) && fileexists("${trimsuffix(var.bundle, ".zip")}.json")
    error_message = "Expected a .zip file with a .json manifest beside it. `jobwick bundle` writes both."
  }
}

variable "environment" {
  description = "Values for the environment variables that the config reads. Both functions get them."
  type        = map(string)
  default     = {}
  nullable    = false
  sensitive   = true
}

variable "function_environment" {
  description = "Further variables for one function. They win over `environment`."
  type = object({
    jobs    = optional(map(string), {})
    control = optional(map(string), {})
  })
  default   = {}
  nullable  = false
  sensitive = true
}

variable "memory_mib" {
  description = "Memory of the jobs function. By default enough to run a whole batch at once, from 1,769 to 3,008 MiB unless one job needs more."
  type        = number
  default     = null

  validation {
    condition     = var.memory_mib == null ? true : var.memory_mib >= 128 && var.memory_mib <= 10240
    error_message = "Lambda allows 128 to 10,240 MiB."
  }
}

variable "timeout_seconds" {
  description = "Timeout of the jobs function. By default enough for a whole batch, up to 900 seconds."
  type        = number
  default     = null
}

variable "queues" {
  description = "Settings by the queue's name in the config. Defaults: batches of 10 (1 on FIFO), and a visibility of six function timeouts plus the window."
  type = map(object({
    batch_size           = optional(number)
    batch_window_seconds = optional(number, 0)
    maximum_concurrency  = optional(number)
    visibility_seconds   = optional(number)
    enabled              = optional(bool, true)
  }))
  default  = {}
  nullable = false
}

variable "allowed_sources" {
  description = "ARNs of the SNS topics, S3 buckets and EventBridge rules that may send to a queue, by the queue's name in the config."
  type        = map(list(string))
  default     = {}
  nullable    = false

  validation {
    condition     = try(alltrue([for arn in concat([], values(var.allowed_sources)...) : arn != null]), false)
    error_message = "Give each queue a list of ARNs, with no null. An empty list allows nothing."
  }
}

variable "source_bucket_accounts" {
  description = "The owner's account id, by bucket name, for each bucket in `allowed_sources` that belongs to another account."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for account in var.source_bucket_accounts : can(regex("^[0-9]{12}$", account))])
    error_message = "Give each bucket its owner's account id: 12 digits, in quotes."
  }
}

variable "maximum_concurrency" {
  description = "How many invocations each job queue may have at once, unless `queues` says otherwise."
  type        = number
  default     = 50
  nullable    = false
}

variable "reserve_control_concurrency" {
  description = "Reserve concurrency for the control function, so that nothing can starve it. An account with a very low Lambda quota cannot reserve any."
  type        = bool
  default     = true
  nullable    = false
}

variable "vpc" {
  description = "Puts both functions in a VPC. The subnets need a route to the AWS services and to the alert channels."
  type = object({
    subnet_ids         = list(string)
    security_group_ids = list(string)
  })
  default = null
}

variable "secret_kms_key_arns" {
  description = "Customer managed KMS keys that encrypt the config's parameters and secrets."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "bucket_kms_key_arns" {
  description = "Customer managed KMS keys that encrypt the buckets of the config's [files], [payloads] and [releases]."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "producers_use_table" {
  description = "Whether the producer policy covers the table, which long delays, batches, unique jobs, large payloads and `jobwick event` need."
  type        = bool
  default     = true
  nullable    = false
}

variable "alarm_subscriptions" {
  description = "Subscribers to the alarm topic, by a label of your choice. Use a route that does not depend on Jobwick."
  type = map(object({
    protocol = string
    endpoint = string
  }))
  default  = {}
  nullable = false
}

variable "alarm_queue_age_seconds" {
  description = "Age of a job queue's oldest message that raises an alarm. Keep it above the time that a job's retries take."
  type        = number
  default     = 7200
  nullable    = false
}

variable "log_retention_days" {
  description = "How long CloudWatch keeps the functions' logs."
  type        = number
  default     = 30
  nullable    = false
}

variable "deletion_protection" {
  description = "Refuse to delete the table, which holds failed and scheduled jobs, and the payload and release buckets unless they are empty."
  type        = bool
  default     = true
  nullable    = false
}

variable "tags" {
  description = "Tags for every resource that takes them."
  type        = map(string)
  default     = {}
  nullable    = false
}
