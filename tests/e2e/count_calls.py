"""Counts the AWS calls that jobs take, from send to delete, and prints them per job.

tests/rig/with-localstack sh -c '"$RIG_PYTHON" tests/e2e/count_calls.py'

Capacity units follow DynamoDB's published rules, from the size of each item: a write unit per KB,
twice that in a transaction, and a read unit per 4 KB of a consistent read.
"""

from __future__ import annotations

import base64
import json
import math
import signal
import subprocess
import sys
import time
from collections import Counter
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_support import JOBWICK, Call, Function, Json, Project, Queue, Recorder

JOBS = 1000
IDLE_SECONDS = 60
CONFIG = """
[backend]
kind = "aws"
name = "${public:NAME}"

[jobs.drill]
plugin = "PLUGINS/drill.wasm"
"""


def size(item: Json) -> int:
    total = 0
    for name, typed in item.items():
        ((kind, value),) = typed.items()
        total += len(name) + len(base64.b64decode(value) if kind == "B" else str(value).encode())
    return total


def usage(calls: list[Call]) -> Counter[str]:
    used: Counter[str] = Counter()
    for call in calls:
        used[call.operation] += 1
        if call.service == "sqs":
            used["SQS requests"] += 1
        elif writes := call.writes():
            units = sum(max(1, math.ceil(size(w.get("Item", {})) / 1024)) for _, w in writes)
            used["write units"] += units * (2 if call.operation == "TransactWriteItems" else 1)
        else:
            answer = json.loads(call.answer)
            items = answer.get("Items", [answer.get("Item", {})])
            used["read units"] += max(1, math.ceil(sum(map(size, items)) / 4096))
    return used


def report(case: str, used: Counter[str], divisor: float) -> None:
    print(case, json.dumps({name: round(n / divisor, 3) for name, n in sorted(used.items())}))


def serve(project: Project, root: Path, queue: Queue, batch_size: int) -> Counter[str]:
    """Plays a mapping that fills each batch, and returns the mapping's own usage."""
    used: Counter[str] = Counter()
    with Function(root, project.folder / "log", 1769, project.environment) as function:
        while messages := queue.receive(batch_size):
            function.deliver(queue, messages)
            used.update({"invocations": 1, "SQS requests": 2})
    return used


def main(scratch: Path, recorder: Recorder) -> None:
    def fresh(name: str) -> Project:
        project = Project(scratch / name, CONFIG, NAME=name, AWS_ENDPOINT_URL=recorder.url)
        project.run("provision")
        recorder.calls.clear()
        return project

    rows = scratch / "rows.jsonl"
    rows.write_text("".join(json.dumps({"id": n, "pad": "x" * 80}) + "\n" for n in range(JOBS)))
    root = fresh("bundled").unpacked_bundle()
    for kind, options in (("plain", []), ("member", ["--batch", "all"])):
        for batch_size in (None, 10, 1):
            name = f"{kind}-lambda-{batch_size}" if batch_size else f"{kind}-worker"
            project, mapping = fresh(name), Counter[str]()
            project.run("send", "drill", "--from", str(rows), *options)
            if batch_size:
                mapping = serve(project, root, Queue(f"{name}-default"), batch_size)
            else:
                project.run("work", "--until-empty")
            report(f"{name}, per job:", usage(recorder.calls) + mapping, JOBS)
            if options and project.json("batch", "show", "all")[0]["succeeded"] != JOBS:
                sys.exit(f"{name}: not every job succeeded")

    project = fresh("tick")
    with Function(root, project.folder / "log", 256, project.environment) as function:
        function.tick()
    report("an idle tick:", usage(recorder.calls), 1)

    project = fresh("idle")
    with subprocess.Popen(
        [JOBWICK, "work", "--log-level", "warn"],
        cwd=project.folder,
        env={**environ, **project.environment},
    ) as worker:
        time.sleep(5)
        recorder.calls.clear()
        time.sleep(IDLE_SECONDS)
        report("an idle worker, per minute:", usage(list(recorder.calls)), IDLE_SECONDS / 60)
        worker.send_signal(signal.SIGTERM)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Recorder() as proxy:
        main(Path(folder), proxy)
