# A CloudWatch dashboard: the runner's embedded metrics, beside those of SQS and Lambda.

variable "cloudwatch_dashboard" {
  description = "Create a CloudWatch dashboard, named after the deployment."
  type        = bool
  default     = true
  nullable    = false
}

locals {
  # What each row of charts is about: a namespace, and for each line its label and dimensions.
  charted = {
    jobs = {
      namespace = "Jobwick"
      lines     = { for job in keys(local.jobs) : job => ["Deployment", local.name, "Job", job] }
    }
    queues = {
      namespace = "AWS/SQS"
      lines     = { for queue in concat(values(local.queues), values(local.dlqs)) : queue.name => ["QueueName", queue.name] }
    }
    functions = {
      namespace = "AWS/Lambda"
      lines     = { for function in local.functions : function.name => ["FunctionName", function.name] }
    }
  }

  charts = [
    for chart in [
      { of = "jobs", title = "Jobs succeeded", metric = "Succeeded", stat = "Sum" },
      { of = "jobs", title = "Failed attempts", metric = "FailedAttempts", stat = "Sum" },
      { of = "jobs", title = "Duration, p95", metric = "Duration", stat = "p95" },
      { of = "queues", title = "Ready", metric = "ApproximateNumberOfMessagesVisible", stat = "Maximum" },
      { of = "queues", title = "Running or retrying", metric = "ApproximateNumberOfMessagesNotVisible", stat = "Maximum" },
      { of = "queues", title = "Age of the oldest message", metric = "ApproximateAgeOfOldestMessage", stat = "Maximum" },
      { of = "functions", title = "Function errors", metric = "Errors", stat = "Sum" },
      { of = "functions", title = "Function throttles", metric = "Throttles", stat = "Sum" },
      { of = "functions", title = "Concurrent invocations", metric = "ConcurrentExecutions", stat = "Maximum" },
    ] : merge(chart, local.charted[chart.of]) if length(local.charted[chart.of].lines) > 0
  ]
}

resource "aws_cloudwatch_dashboard" "overview" {
  count = var.cloudwatch_dashboard ? 1 : 0

  dashboard_name = local.name
  dashboard_body = jsonencode({
    widgets = [
      for index, chart in local.charts : {
        type   = "metric"
        x      = 8 * (index % 3)
        y      = 6 * floor(index / 3)
        width  = 8
        height = 6
        properties = {
          title  = chart.title
          region = data.aws_region.current.region
          view   = "timeSeries"
          stat   = chart.stat
          period = 60
          yAxis  = { left = { min = 0 } }
          metrics = [
            for label, dimensions in chart.lines :
            flatten([chart.namespace, chart.metric, dimensions, { label = label }])
          ]
        }
      }
    ]
  })
}
