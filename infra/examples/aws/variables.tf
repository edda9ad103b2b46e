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

variable "alarm_email" {
  description = "Where CloudWatch alarms go. AWS first sends a mail to confirm."
  type        = string
}

variable "reserve_control_concurrency" {
  description = "Turn off in an account whose Lambda quota is too low to reserve any."
  type        = bool
  default     = true
}

variable "deletion_protection" {
  description = "Turn off for a trial that you will destroy."
  type        = bool
  default     = true
}
