"""Work that is more than a plain success: limits, failures, retries, batches and shared state."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.databases import Postgres, Redis
from harness.peers import REDIS_TERMS, BullMQ
from harness.process import expect
from harness.project import Project, ServerProject, payloads
from harness.session import Sample, Session

HIGH_RATE = 1_000_000
CONNECTIONS = 50
INSERT = "INSERT INTO events (job) VALUES ('0198c3c4-5b7e-7c61-8d2e-3f4a5b6c7d8e')"

Server = Postgres | Redis | None


@dataclass(frozen=True)
class Kind:
    count: int
    plugin: str = "drill"
    payload: str = "{}"
    settings: dict[str, object] = field(default_factory=dict)
    tables: str = ""
    send_options: tuple[str, ...] = ()
    fails: bool = False
    peer_jobs: str = ""
    """The kind in bullmq.ts, if BullMQ has such work."""
    peer_slots: int = 100
    peer_rate: int | None = None


KINDS = {
    "Plain jobs": Kind(100_000, peer_jobs="plain"),
    "`concurrency = 10`": Kind(
        60_000, settings={"concurrency": 10}, peer_jobs="plain", peer_slots=10
    ),
    "Jobs that fail for good": Kind(
        50_000, payload='{"do": "permanent"}', fails=True, peer_jobs="failing"
    ),
    "Jobs that retry once": Kind(
        30_000, "probe", settings={"handler": "flaky", "backoff": "1ms"}, peer_jobs="flaky"
    ),
    "Under a high `rate`": Kind(
        80_000, settings={"rate": f"{HIGH_RATE}/s"}, peer_jobs="plain", peer_rate=HIGH_RATE
    ),
    "Batch members": Kind(80_000, send_options=("--batch", "all"), peer_jobs="member"),
    "`cache.increment` on one key": Kind(
        20_000, "probe", settings={"handler": "tally", "cache": ["counts"]}
    ),
    "One FIFO group": Kind(
        10_000,
        settings={"queue": "ledger"},
        tables="[queues.ledger]\nfifo = true",
        send_options=("--group", "one"),
    ),
}


def jobs_of(session: Session, kind: Kind, count: int) -> Path:
    if "--batch" in kind.send_options:
        # Equal payloads would be one member.
        return session.file("jobs.jsonl", (json.dumps({"n": n}) for n in range(count)))
    return payloads(session, count, kind.payload)


def by_jobwick(session: Session, kind: Kind, count: int, server: Server) -> Sample:
    if server is None:
        project = Project(session, kind.plugin, None, kind.tables, **kind.settings)
    else:
        fresh = server.fresh()
        project = ServerProject(session, fresh, "", kind.plugin, kind.tables, **kind.settings)
    project.send(jobs_of(session, kind, count), count, *kind.send_options)
    if server is not None:
        server.settle()
    worker = project.drain()
    if "--batch" in kind.send_options:
        project.check_batch("all", count)
    else:
        project.check(0 if kind.fails else count, count if kind.fails else 0)
    if "cache" in kind.settings:
        last = project.ask("send", project.job, "{}")[0]["id"]
        project.drain()
        expect("the count", project.ask("jobs", "show", last)[0]["result"], count + 1)
    return {"rate": count / worker.seconds}


def by_bullmq(session: Session, kind: Kind, count: int, server: Redis | None) -> Sample:
    peer = BullMQ(session, server and server.fresh())
    peer.fill_with(kind.peer_jobs, count)
    seconds = peer.finish([peer.worker(kind.peer_slots, kind.peer_rate)], count)
    ending = "failed" if kind.fails else "completed"
    expect(f"{ending} jobs", peer.counts()[ending], count)
    return {"rate": count / seconds}


def compare(session: Session, server: Server, share: float) -> None:
    """`share` scales the number of jobs."""
    for name, kind in KINDS.items():
        count = session.size(int(kind.count * share), 100)
        contenders: dict[str, Callable[[], Sample]] = {
            name: partial(by_jobwick, session, kind, count, server)
        }
        if session.peers and kind.peer_jobs and not isinstance(server, Postgres):
            contenders["BullMQ"] = partial(by_bullmq, session, kind, count, server)
        target = "at least 2" if len(contenders) > 1 else ""
        samples = session.rounds(contenders)
        session.report.compare(f"{name}, {count:,}", "jobs/s", samples, "rate", target)
    session.report.note("One Jobwick worker, with history, is timed from its start to its exit.")
    if session.peers and not isinstance(server, Postgres):
        session.report.note(
            "BullMQ is one process, keeps the jobs that have ended, and is timed only from its "
            "first job to its last. It has 100 slots, or 10 beside `concurrency = 10`. Its batch "
            "is a flow with one parent."
        )


def embedded(session: Session) -> None:
    compare(session, None, 1)
    if session.peers:
        session.report.note(REDIS_TERMS)


def on_redis(session: Session) -> None:
    compare(session, Redis(session, synced=True), 0.3)
    session.report.note(Redis.terms)


def on_postgres(session: Session) -> None:
    compare(session, Postgres(session), 0.3)
    session.report.note(Postgres.terms)


def inserts(session: Session) -> None:
    server, count = Postgres(session), session.size(50_000, 100)

    def with_table(insert: Callable[[], float]) -> Sample:
        server.fresh().sql("CREATE TABLE events (id bigserial PRIMARY KEY, job text NOT NULL)")
        rate = insert()
        expect("rows", server.sql("SELECT count(*) FROM events"), str(count))
        return {"rate": rate}

    def by_jobs() -> float:
        database = f'[databases.shop]\nurl = "{server.url}"'
        project = Project(session, "probe", None, database, handler="insert", sql=["shop"])
        project.send(payloads(session, count), count)
        worker = project.drain()
        project.check(count)
        return count / worker.seconds

    by_pgbench = partial(server.singly, INSERT, count, CONNECTIONS)
    samples = session.rounds(
        {"Jobwick": partial(with_table, by_jobs), "pgbench": partial(with_table, by_pgbench)}
    )
    session.report.compare("One `INSERT` a job", "rows/s", samples, "rate", "at least 0.5")
    session.report.note(
        f"The jobs are on the embedded backend. Both sides have {CONNECTIONS} connections, and "
        f"pgbench prepares its statement. {Postgres.terms}"
    )
