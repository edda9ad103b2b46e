output "jobwick" {
  description = "All of the module's outputs."
  value       = module.jobwick
}
