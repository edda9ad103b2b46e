"""Finds one job, or a page of them, among a million in every state."""

import itertools
import json
import random
import re
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from harness.peers import BullMQ
from harness.process import PATIENCE, Failure, expect
from harness.project import Project
from harness.session import PLUGINS, Session

# Hundredths of all the jobs.
MIX = {
    "succeeded": 75,
    "failed": 3,
    "retrying": 2,
    "cancelled": 1,
    "scheduled": 5,
    "paused": 4,
    "queued": 10,
}
ACTIONS = {"failed": "permanent", "retrying": "fail"}
RUNNING = 10
PAGE = 50
WAVES = 5
"""The jobs that run are sent in this many turns, so that their states are mixed in time."""

Job = dict[str, Any]


class Orders:
    """Payloads of about 130 bytes. Each has its own number, and compresses no better than life."""

    def __init__(self, session: Session) -> None:
        self.session, self.numbers, self.chance = session, itertools.count(1), random.Random(1)
        self.files: list[tuple[str, Path, int]] = []
        self.first: dict[str, int] = {}
        self.last: dict[str, int] = {}

    def one(self, kind: str) -> str:
        number = self.last[kind] = next(self.numbers)
        self.first.setdefault(kind, number)
        order = {
            "order": number,
            "email": f"{self.chance.randbytes(5).hex()}@example.com",
            "items": [self.chance.randrange(10_000) for _ in range(3)],
            "token": self.chance.randbytes(12).hex(),
            "do": ACTIONS.get(kind, "ok"),
        }
        return json.dumps(order)

    def file(self, kind: str, count: int) -> Path:
        path = self.session.file("orders.jsonl", (self.one(kind) for _ in range(count)))
        self.files.append((kind, path, count))
        return path


def fill(session: Session, orders: Orders, counts: dict[str, int]) -> Project:
    """It leaves a worker running, whose slots are all taken by jobs that do not end."""
    # Connections wait in its backlog, and are never answered.
    silent = session.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    origin = f"http://127.0.0.1:{silent.getsockname()[1]}"
    project = Project(session, "drill", None, backoff="10h", timeout="10m", http=[origin])
    plugin = json.dumps(str(PLUGINS / "drill.wasm"))
    with project.config.open("a") as config:
        config.write("[queues.unserved]\n")
        config.write(f'[jobs.queued]\nplugin = {plugin}\nqueue = "unserved"\n')
        config.writelines(f"[jobs.{job}]\nplugin = {plugin}\n" for job in ("paused", "cancelled"))

    def send(kind: str, job: str, count: int, *options: str) -> None:
        project.run("send", job, "--from", orders.file(kind, count), *options)

    def has_run_all() -> bool:
        # Asking more often would take a core from the worker.
        time.sleep(session.size(1, 0))
        status = project.ask("status")[0]
        (queue,) = (queue for queue in status["queues"] if queue["name"] == "default")
        return not queue["ready"] and not status["states"]["running"]

    project.run("pause", "paused")
    worker = project.start("work", "--queue", "default", "--log-level", "error")
    for _ in range(WAVES):
        for kind in ("succeeded", "failed", "retrying"):
            send(kind, "drill", counts[kind] // WAVES)
        send("paused", "paused", counts["paused"] // WAVES)
        send("scheduled", "drill", counts["scheduled"] // WAVES, "--delay", "5d")
        worker.until("an empty queue", has_run_all, PATIENCE)
    send("cancelled", "cancelled", counts["cancelled"], "--delay", "5d")
    project.run("jobs", "cancel", "--job", "cancelled", "--yes")
    send("queued", "queued", counts["queued"])
    worker.until("the failures", lambda: project.ask("status")[0]["failed"] == counts["failed"])
    worker.stop()
    expect("successful attempts", project.succeeded(), counts["succeeded"])

    worker = project.start("work", "--queue", "default", "--concurrency", RUNNING)
    for _ in range(RUNNING):
        project.run("send", "drill", json.dumps({"ping": origin}))
    worker.until("running jobs", lambda: project.ask("status")[0]["states"]["running"] == RUNNING)
    return project


@dataclass(frozen=True)
class Question:
    measure: str
    target: str
    found: int
    id: str = ""
    filters: tuple[tuple[str, str], ...] = ()
    bullmq: str = ""
    """The id or the state by which BullMQ answers the same question, if it can."""


def ask_command(project: Project, question: Question) -> list[Job]:
    if not question.id:
        flags = [f"--{name}={value}" for name, value in question.filters]
        return project.ask("jobs", "list", "--limit", PAGE, *flags)
    shown = project.start("jobs", "show", question.id, "--json")
    shown.running(PATIENCE)
    return [] if "no job is known" in shown.stderr.read_text() else shown.finish().lines()


def ask_api(connection: HTTPConnection, question: Question) -> list[Job]:
    def get(path: str) -> Job | None:
        connection.request("GET", path)
        response = connection.getresponse()
        answer = dict(json.load(response))
        if response.status not in (200, 404):
            raise Failure(f"{path} gave {response.status}: {answer}")
        return answer if response.status == 200 else None

    if question.id:
        return list(filter(None, [get(f"/api/jobs/{quote(question.id)}")]))
    jobs: list[Job] = []
    query = dict(question.filters)
    # A search that takes long answers in parts.
    while page := get(f"/api/jobs?{urlencode(query)}"):
        jobs += page["items"]
        if len(jobs) >= PAGE or page["next"] is None:
            break
        query["cursor"] = page["next"]
    return jobs[:PAGE]


def milliseconds(ask: Callable[[Question], list[Job]], question: Question) -> float:
    began = time.monotonic()
    jobs = ask(question)
    took = time.monotonic() - began
    expect(f"jobs found: {question.measure}", len(jobs), question.found)
    return took * 1000


def questions(project: Project, orders: Orders, counts: dict[str, int]) -> list[Question]:
    def by_id(what: str, number: int, bullmq: bool = False) -> Question:
        (job,) = project.ask("jobs", "list", "--where", f"order={number}")
        # BullMQ numbers its jobs from 1, and is given them in the same order.
        return Question(f"By id, {what}", "20 ms", 1, job["id"], bullmq=str(number) * bullmq)

    def by_field(what: str, number: int, found: int) -> Question:
        filters = (("where", f"order={number}"),)
        return Question(f"By a payload's field, {what}", "1 s", found, filters=filters)

    def page(what: str, count: int, bullmq: str = "", **filters: str) -> Question:
        found = min(PAGE, count)
        return Question(f"A page of {what}", "100 ms", found, "", tuple(filters.items()), bullmq)

    return [
        by_id("the oldest that has succeeded", orders.first["succeeded"], bullmq=True),
        by_id("the latest that has succeeded", orders.last["succeeded"], bullmq=True),
        *(by_id(kind, orders.first[kind]) for kind in MIX if kind != "succeeded"),
        Question("By id, none", "20 ms", 0, "019b76da3e0a7c1e8f3b5a0c9d2e4f61", bullmq="none"),
        by_field("the oldest", orders.first["succeeded"], 1),
        by_field("none", 0, 0),
        page("all jobs", sum(counts.values())),
        page("succeeded jobs", counts["succeeded"], "completed", state="succeeded"),
        page("failed jobs", counts["failed"], "failed", state="failed"),
        page("cancelled jobs", counts["cancelled"], state="cancelled"),
        page("scheduled jobs", counts["scheduled"], "delayed", state="scheduled"),
        page("retrying jobs", counts["retrying"], state="retrying"),
        page("waiting jobs", counts["queued"] + counts["paused"], "waiting", state="waiting"),
        page("paused jobs", counts["paused"], state="waiting", job="paused"),
        page("running jobs", RUNNING, state="running"),
    ]


def in_bullmq(
    session: Session, orders: Orders, asked: list[Question], times: int
) -> tuple[dict[str, list[float]], float]:
    """Returns the milliseconds for each of its questions, and the bytes that Redis holds."""
    peer = BullMQ(session)
    worker = peer.worker().ready()
    for kind, file, _ in orders.files:
        if kind == "queued":
            worker.until("emptying the queue", peer.is_empty, PATIENCE)
            worker.stop()
        # It cannot pause one job type, or keep a cancelled job, so those are delayed too.
        is_delayed = kind in ("scheduled", "paused", "cancelled")
        session.run(*peer.command("load", file, 5 * 86_400_000 * is_delayed))
    ids = [question.bullmq for question in asked if question.id and question.bullmq]
    lines = session.run(*peer.command("find", times, *ids)).lines()
    timings = {}
    for question in filter(lambda question: question.bullmq, asked):
        answers = [line for line in lines if line["what"] == question.bullmq]
        expect(f"BullMQ found: {question.measure}", bool(answers[0]["found"]), question.found > 0)
        timings[question.bullmq] = [answer["ms"] for answer in answers]
    return timings, peer.redis.resident_mb() * 1e6


def run(session: Session) -> None:
    total, times = session.size(1_000_000, 500), session.size(5, 1)
    counts = {kind: total * share // 100 for kind, share in MIX.items()}
    orders, began = Orders(session), time.monotonic()
    with session.scope():
        project = fill(session, orders, counts)
        print(f"finding: filled in {time.monotonic() - began:.0f} s", file=sys.stderr)
        on_disk = sum(file.stat().st_size for file in project.folder.glob(".jobwick/jobwick.db*"))
        server = project.start("dashboard", "--listen", "127.0.0.1:0")
        server.until("listening", lambda: "is at http://" in server.stderr.read_text())
        (address,) = re.findall(r"is at http://([\d.]+:\d+)", server.stderr.read_text())

        asked = questions(project, orders, counts)
        by_api, by_command = {}, {}
        for question in asked:
            with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
                ask = partial(ask_api, connection)
                by_api[question] = [milliseconds(ask, question) for _ in range(times)]
            ask = partial(ask_command, project)
            by_command[question] = [milliseconds(ask, question) for _ in range(times)]
        peak = server.peak_mb()
    theirs, in_redis = in_bullmq(session, orders, asked, times) if session.peers else ({}, 0)

    report = session.report
    for question in asked:
        measure, target = f"{question.measure}: API", f"under {question.target}"
        if question.bullmq in theirs:
            report.ratio(measure, "ms", by_api[question], "BullMQ", theirs[question.bullmq], target)
        else:
            report.figure(measure, "ms", by_api[question], target)
        report.figure(f"{question.measure}: command", "ms", by_command[question], target)
    if session.peers:
        report.ratio(
            "On disk", "bytes a job", [on_disk / total], "Redis's memory", [in_redis / total]
        )
    else:
        report.figure("On disk", "bytes a job", [on_disk / total])
    report.figure("The API server's peak memory", "MB", [peak])

    mix = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    report.note(
        f"There are {mix} and {RUNNING} running. A payload has about 130 bytes, and the result "
        f"repeats it. Each question is asked {times} times in a row, with the database in the "
        f"page cache. A page has {PAGE} jobs. A command is timed from its start to its exit."
    )
    if session.peers:
        report.note(
            "BullMQ is called as a library, with no HTTP in between. It "
            "cannot search by a field, and lists retrying jobs among the delayed ones."
        )
