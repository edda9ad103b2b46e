# The CloudWatch dashboard must name the metrics as the runner, SQS and Lambda publish them.

mock_provider "aws" {
  source = "./tests/mocks"
}

variables {
  bundle      = "tests/manifests/shop.zip"
  environment = { ALERT_URL = "https://alerts.example.com" }
}

run "charts_every_job_type_queue_and_function" {
  command = plan

  assert {
    condition = length(setsubtract(
      concat(
        [
          for pair in setproduct(["Succeeded", "FailedAttempts", "Duration"], ["check-url", "ship-order"]) :
          "Jobwick ${pair[0]} Deployment shop Job ${pair[1]}"
        ],
        [
          for pair in setproduct(
            ["ApproximateNumberOfMessagesVisible", "ApproximateAgeOfOldestMessage"],
            ["shop-default", "shop-orders.fifo", "shop-dlq", "shop-dlq.fifo"],
          ) : "AWS/SQS ${pair[0]} QueueName ${pair[1]}"
        ],
        ["AWS/Lambda Errors FunctionName shop-jobs", "AWS/Lambda Errors FunctionName shop-control"],
      ),
      flatten([
        for widget in jsondecode(aws_cloudwatch_dashboard.overview[0].dashboard_body).widgets :
        [for line in widget.properties.metrics : join(" ", slice(line, 0, length(line) - 1))]
      ]),
    )) == 0
    error_message = "A metric is missing, or has other dimensions than it is published with."
  }

  assert {
    condition = alltrue([
      for widget in jsondecode(aws_cloudwatch_dashboard.overview[0].dashboard_body).widgets :
      widget.properties.region == "eu-west-1" && widget.x + widget.width <= 24
    ])
    error_message = "Every chart must be in the deployment's region, and fit the 24 columns."
  }
}

run "can_be_left_out" {
  command = plan

  variables {
    cloudwatch_dashboard = false
  }

  assert {
    condition     = length(aws_cloudwatch_dashboard.overview) == 0
    error_message = "The dashboard is billed, so it must be optional."
  }
}
