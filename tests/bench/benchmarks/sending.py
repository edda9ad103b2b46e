"""Sends jobs one by one, through each way in, with small and large payloads."""

import json
import re
import secrets
from collections.abc import Callable
from functools import partial

from harness.databases import Postgres, Redis
from harness.peers import BullMQ
from harness.process import Process, expect
from harness.project import Project, ServerProject
from harness.session import Sample, Session

SENDERS = 50
TOKEN = {"JOBWICK_TOKEN": secrets.token_hex(32)}


def fresh_project(session: Session, server: Postgres | Redis | None) -> Project:
    return Project(session) if server is None else ServerProject(session, server.fresh())


def rate_of(sender: Process, count: int) -> Sample:
    return {"rate": count / sender.lines()[0]["seconds"]}


def on(session: Session, name: str, server: Postgres | Redis | None) -> None:
    def by_library(count: int, size: int) -> Sample:
        project = fresh_project(session, server)
        sender = session.run(session.bench, "flood", project.config, count, SENDERS, size)
        expect("jobs on the queue", project.queued(), count)
        return rate_of(sender, count)

    def by_http(count: int, size: int) -> Sample:
        project = fresh_project(session, server)
        # This worker serves another queue, and so leaves the jobs where they are.
        project.config.write_text(project.config.read_text() + "[queues.other]\n")
        work = ["-c", project.config, "work", "--queue", "other", "--listen", "127.0.0.1:0"]
        worker = session.start(session.jobwick, *work, env=TOKEN).ready()
        origin = re.findall(r"http://127\.0\.0\.1:\d+", worker.stderr.read_text())[0]
        sender = session.run(session.bench, "flood", origin, count, SENDERS, size, env=TOKEN)
        expect("jobs on the queue", project.queued(), count)
        return rate_of(sender, count)

    def by_bullmq(redis: Redis, count: int, size: int) -> Sample:
        peer = BullMQ(session, redis.fresh())
        sender = session.run(*peer.command("flood", count, SENDERS, size))
        expect("waiting jobs", peer.counts()["waiting"], count)
        return rate_of(sender, count)

    def by_command() -> Sample:
        project = fresh_project(session, server)
        seconds = [project.run("send", "drill", json.dumps({"n": n})).seconds for n in range(5)]
        expect("jobs on the queue", project.queued(), 5)
        return {"ms": sorted(seconds)[2] * 1000}

    for size, count in [(100, session.size(30_000, 100)), (100_000, session.size(1000, 50))]:
        ours = {"the library": by_library, "HTTP": by_http}
        contenders: dict[str, Callable[[], Sample]] = {
            way: partial(send, count, size) for way, send in ours.items()
        }
        if session.peers and isinstance(server, Redis):
            contenders["BullMQ"] = partial(by_bullmq, server, count, size)
        samples = session.rounds(contenders)
        for way in ours:
            beside = {who: samples[who] for who in (way, "BullMQ") if who in samples}
            session.report.compare(f"{name}, {size:,} bytes, {way}", "jobs/s", beside, "rate")
    command = session.rounds({"command": by_command})
    session.report.compare(f"{name}, `jobwick send`", "ms", command, "ms")


def run(session: Session) -> None:
    on(session, "Embedded", None)
    with session.scope():
        on(session, "PostgreSQL", Postgres(session))
    with session.scope():
        on(session, "Redis", Redis(session, synced=True))
    session.report.note(
        f"{SENDERS} senders in one process each wait for one job before they send the next. "
        f"{Postgres.terms} {Redis.terms}"
    )
