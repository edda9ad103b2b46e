"""Drains a backlog of jobs that do nothing."""

from collections.abc import Callable
from functools import partial

from harness.peers import (
    CORES,
    REDIS_TERMS,
    BullMQ,
    BullMQKeeping,
    Laravel,
    Peer,
    RedisPeer,
    Sidekiq,
)
from harness.process import expect
from harness.project import Project, payloads
from harness.session import Sample, Session

# Redis needs a core. A Laravel worker waits for each of its answers, and so leaves room for more.
PROCESSES: dict[type[RedisPeer], int] = {
    BullMQ: max(1, CORES - 1),
    Sidekiq: max(1, CORES - 1),
    Laravel: CORES,
}
NO_HISTORY = "Jobwick with `history = false`"
KEEPING = "BullMQ, keeping completed jobs"


def by_jobwick(project: Project, count: int, history: bool) -> Sample:
    worker = project.drain()
    project.check(count)
    kept = project.ask("jobs", "list", "--state", "succeeded", "--limit", 100)
    expect("jobs listed", len(kept), 100 if history else 0)
    return {"rate": count / worker.seconds}


def by_peer(peer: Peer, count: int, processes: int) -> Sample:
    workers = [peer.worker() for _ in range(processes)]
    return {"rate": count / peer.finish(workers, count)}


def run(session: Session) -> None:
    count = session.size(200_000, 300)
    jobs = payloads(session, count)

    def jobwick(**settings: bool) -> Sample:
        project = Project(session, "drill", None, "", **settings)
        project.send(jobs, count)
        return by_jobwick(project, count, settings.get("history", True))

    def other(kind: type[RedisPeer], processes: int) -> Sample:
        peer = kind(session)
        peer.fill(count)
        return by_peer(peer, count, processes)

    contenders: dict[str, Callable[[], Sample]] = {
        "Jobwick": jobwick,
        NO_HISTORY: partial(jobwick, history=False),
    }
    if session.peers:
        contenders[KEEPING] = partial(other, BullMQKeeping, PROCESSES[BullMQ])
        contenders |= {kind.__name__: partial(other, kind, n) for kind, n in PROCESSES.items()}
    samples = session.rounds(contenders)

    report, what = session.report, f"{count:,} no-op jobs"
    targets = {kind.__name__: "at least 2 times the best" for kind in PROCESSES}
    report.compare(what, "jobs/s", samples, "rate", targets | {KEEPING: "at least 3"})
    forgetful = {name: samples[name] for name in (NO_HISTORY, KEEPING, "BullMQ") if name in samples}
    report.compare(f"{what}, `history = false`", "jobs/s", forgetful, "rate")
    report.note(
        "One Jobwick worker is timed from its start to its exit. By default it keeps history."
    )
    if session.peers:
        report.note(
            "A peer is timed only from its first job to its last. Worker processes: BullMQ "
            f"{PROCESSES[BullMQ]} with 100 slots, Sidekiq {PROCESSES[Sidekiq]} with 10 threads, "
            f"Laravel {PROCESSES[Laravel]}."
        )
        report.notes += [REDIS_TERMS, BullMQ.terms(), Sidekiq.terms(), Laravel.terms()]
