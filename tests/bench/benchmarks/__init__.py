"""The benchmarks, a file for each."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.session import Session

from benchmarks import (
    cold_start,
    compute,
    drain,
    enqueue,
    fairness,
    files,
    finding,
    kinds,
    languages,
    latency,
    memory,
    postgres,
    rate,
    redis,
    releases,
    sandbox,
    scale,
    sending,
    site,
    snapshot,
    sqs,
    start,
    steps,
    urls,
    waiting,
)


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Session], None]
    peers: tuple[str, ...] = ()
    """What `install` must provide for the peers."""
    servers: tuple[str, ...] = ()
    """What it must provide even with no peers."""
    localstack: bool = False
    """It runs under `with-localstack`, and a quick run leaves it out unless it is named."""
    long: bool = False
    """A full run leaves it out unless it is named."""


BENCHMARKS = {
    "drain": Benchmark(drain.run, peers=("redis", "node", "sidekiq", "laravel")),
    "kinds": Benchmark(kinds.embedded, peers=("redis", "node")),
    "kinds-redis": Benchmark(kinds.on_redis, peers=("node",), servers=("redis",)),
    "kinds-postgres": Benchmark(kinds.on_postgres),
    "inserts": Benchmark(kinds.inserts),
    "sandbox": Benchmark(sandbox.run, peers=("extism",)),
    "compute": Benchmark(compute.run),
    "languages": Benchmark(languages.run, peers=("redis", "node", "celery")),
    "latency": Benchmark(latency.run, peers=("redis", "node")),
    "urls": Benchmark(urls.run, peers=("redis", "laravel")),
    "site": Benchmark(site.embedded),
    "site-localstack": Benchmark(site.on_localstack, localstack=True, long=True),
    "enqueue": Benchmark(enqueue.run),
    "sending": Benchmark(sending.run, peers=("node",), servers=("redis",)),
    "rate": Benchmark(rate.run),
    "fairness": Benchmark(fairness.run),
    "waiting": Benchmark(waiting.run, long=True),
    "finding": Benchmark(finding.run, peers=("redis", "node"), long=True),
    "postgres": Benchmark(postgres.run, peers=("node",)),
    "snapshot": Benchmark(snapshot.run, long=True),
    "redis": Benchmark(redis.run, peers=("node",), servers=("redis",)),
    "steps": Benchmark(steps.run, peers=("node",), servers=("redis",), long=True),
    "files": Benchmark(files.run, servers=("s5cmd",), long=True),
    "releases": Benchmark(releases.run),
    "sqs": Benchmark(sqs.run, servers=("node",), localstack=True),
    "start": Benchmark(start.run),
    "lambda": Benchmark(cold_start.run, peers=("node",)),
    "memory": Benchmark(memory.run, peers=("redis", "node")),
    "scale": Benchmark(scale.run, long=True),
}
