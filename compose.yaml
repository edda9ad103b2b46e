# LocalStack for rehearsing a deployment; see docs/localstack.md.
# Untested: the project's build machines have no Docker engine.
services:
  localstack:
    # Later images are reported to need a LocalStack account.
    image: localstack/localstack:4.14.0
    ports:
      - "127.0.0.1:4566:4566"
    environment:
      # Queue URLs that work both on the host and inside a function's container.
      SQS_ENDPOINT_STRATEGY: dynamic
    volumes:
      # LocalStack starts a container for each function.
      - /var/run/docker.sock:/var/run/docker.sock
