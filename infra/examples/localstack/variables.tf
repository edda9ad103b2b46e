variable "bundle" {
  description = "Path of the zip from `jobwick bundle`."
  type        = string
}

variable "environment" {
  description = "Values for the environment variables that the config reads."
  type        = map(string)
  default     = {}
  sensitive   = true
}

variable "endpoint" {
  description = "Where LocalStack listens."
  type        = string
  default     = "http://127.0.0.1:4566"
}

variable "function_environment" {
  description = "Further variables for the `jobs` or the `control` function."
  type        = map(map(string))
  default     = {}
  sensitive   = true
}

variable "memory_mib" {
  description = "Memory of the jobs function. By default it follows from the bundle."
  type        = number
  default     = null
}

variable "timeout_seconds" {
  description = "Timeout of the jobs function. By default it follows from the bundle."
  type        = number
  default     = null
}

variable "queues" {
  description = "Settings by queue, as the module takes them."
  type        = any
  default     = {}
}

variable "allowed_sources" {
  description = "ARNs of the topics, buckets and rules that may send to a queue, by queue."
  type        = map(list(string))
  default     = {}
}
