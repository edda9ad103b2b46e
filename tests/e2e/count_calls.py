"""Counts the AWS calls that jobs take, from send to delete, and prints them per job.

tests/rig/with-localstack sh -c '"$RIG_PYTHON" tests/e2e/count_calls.py [WORD...]'

With words, it runs only the cases whose names hold one of them.

Capacity units follow DynamoDB's published rules, from the size of each item: a write unit per KB,
twice that in a transaction, and a read unit per 4 KB of a consistent read.
"""

from __future__ import annotations

import base64
import functools
import json
import math
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory

from aws_support import JOBWICK, PATIENCE, Call, Function, Json, Project, Queue, Recorder

JOBS = 1000
# A worker waits half a second for more to delete, so a quiet one is given fewer.
QUIET_JOBS = 300
IDLE_SECONDS = 60
# History is archived once it is a minute old and has 1,000 records or 256 writes. The other cases
# end before that, so its cost is counted apart. This is how many jobs it takes, by batch size.
JOBS_TO_ARCHIVE = {10: 1000, 1: 256}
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
    figures = {name: round(n / divisor, 3) for name, n in sorted(used.items())}
    print(case, json.dumps(figures), flush=True)


def serve(project: Project, root: Path, queue: Queue, batch_size: int) -> Counter[str]:
    """Plays a mapping that fills each batch, and returns the mapping's own usage."""
    used: Counter[str] = Counter()
    with Function(root, project.folder / "log", 1769, project.environment) as function:
        while messages := queue.receive(batch_size):
            function.deliver(queue, messages)
            used.update({"invocations": 1, "SQS requests": 2})
    return used


@contextmanager
def working(project: Project) -> Iterator[None]:
    with subprocess.Popen(
        [JOBWICK, "work", "--log-level", "warn"],
        cwd=project.folder,
        env={**environ, **project.environment},
    ) as worker:
        try:
            yield
        finally:
            worker.send_signal(signal.SIGTERM)


def trickle(project: Project, queue: Queue, rows: Path, recorder: Recorder) -> Counter[str]:
    """Sends a worker each job once it has deleted the last, and returns the sender's usage."""
    with working(project):
        for row in rows.read_text().splitlines()[:QUIET_JOBS]:
            seen, deadline = len(recorder.calls), time.monotonic() + PATIENCE
            queue.send("drill", json.loads(row))
            while not any("DeleteMessage" in call.operation for call in recorder.calls[seen:]):
                if time.monotonic() > deadline:
                    sys.exit("the worker did not finish a job")
                time.sleep(0.005)
    return Counter({"SQS requests": QUIET_JOBS})


def archive(project: Project, root: Path, queue: Queue, recorder: Recorder) -> Counter[str]:
    """Runs jobs until an invocation archives the history so far, and returns that one's usage."""
    time.sleep(61)
    with Function(root, project.folder / "log", 1769, project.environment) as function:
        for _ in range(200):
            queue.send("drill", {})
            recorder.calls.clear()
            function.deliver(queue, queue.receive())
            # Archiving writes to 16 partitions of ids. A job alone makes a write or two.
            if sum(len(call.writes()) for call in recorder.calls) > 16:
                return usage(recorder.calls)
    sys.exit("the history was not archived")


def is_wanted(case: str) -> bool:
    return not sys.argv[1:] or any(word in case for word in sys.argv[1:])


def main(scratch: Path, recorder: Recorder) -> None:
    def fresh(name: str, settings: str = "") -> Project:
        config = settings + CONFIG
        project = Project(scratch / name, config, NAME=name, AWS_ENDPOINT_URL=recorder.url)
        project.run("provision")
        recorder.calls.clear()
        return project

    @functools.cache
    def bundle(settings: str) -> Path:
        return fresh(f"bundle-{bundle.cache_info().currsize}", settings).unpacked_bundle()

    # History is compressed, so padding that repeats would understate its cost.
    rows, chance = scratch / "rows.jsonl", random.Random(1)
    pads = (chance.randbytes(40).hex() for _ in range(JOBS))
    rows.write_text("".join(json.dumps({"id": n, "pad": pad}) + "\n" for n, pad in enumerate(pads)))

    for kind, settings, options in (
        ("plain", "", []),
        ("no-history", "history = false\n", []),
        ("member", "", ["--batch", "all"]),
    ):
        for mode in ("worker-busy", "worker-quiet", "lambda-10", "lambda-1"):
            name = f"{kind}-{mode}"
            # A batch's members are sent together.
            if not is_wanted(name) or name == "member-worker-quiet":
                continue
            root = bundle(settings)
            project, beside = fresh(name, settings), Counter[str]()
            queue = Queue(f"{name}-default")
            if mode != "worker-quiet":
                project.run("send", "drill", "--from", str(rows), *options)
            match mode.split("-"):
                case "lambda", batch_size:
                    beside = serve(project, root, queue, int(batch_size))
                case "worker", "quiet":
                    beside = trickle(project, queue, rows, recorder)
                case _:
                    project.run("work", "--until-empty")
            jobs = QUIET_JOBS if mode == "worker-quiet" else JOBS
            report(f"{name}, per job:", usage(recorder.calls) + beside, jobs)
            if options and project.json("batch", "show", "all")[0]["succeeded"] != JOBS:
                sys.exit(f"{name}: not every job succeeded")

    for in_batch, jobs in JOBS_TO_ARCHIVE.items():
        if is_wanted(name := f"archiving-{in_batch}"):
            root, project, queue = bundle(""), fresh(name), Queue(f"{name}-default")
            some = scratch / "some.jsonl"
            some.write_text("".join(rows.read_text().splitlines(keepends=True)[:jobs]))
            project.run("send", "drill", "--from", str(some))
            serve(project, root, queue, in_batch)
            report(f"{name}, more per job:", archive(project, root, queue, recorder), jobs)

    if is_wanted("idle-tick"):
        root = bundle("")
        project = fresh("tick")
        with Function(root, project.folder / "log", 256, project.environment) as function:
            function.tick()
        report("an idle tick:", usage(recorder.calls), 1)

    if is_wanted("idle-worker"):
        with working(fresh("idle")):
            time.sleep(5)
            recorder.calls.clear()
            time.sleep(IDLE_SECONDS)
            report("an idle worker, per minute:", usage(list(recorder.calls)), IDLE_SECONDS / 60)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Recorder() as proxy:
        main(Path(folder), proxy)
