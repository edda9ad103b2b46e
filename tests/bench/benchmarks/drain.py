"""Drains a backlog of jobs that do nothing."""

from functools import partial

from harness.peers import CORES, REDIS_TERMS, BullMQ, Laravel, Peer, Sidekiq
from harness.project import Project, payloads
from harness.session import Sample, Session

# Redis needs a core. A Laravel worker waits for each of its answers, and so leaves room for more.
PROCESSES: dict[type[Peer], int] = {
    BullMQ: max(1, CORES - 1),
    Sidekiq: max(1, CORES - 1),
    Laravel: CORES,
}


def run(session: Session) -> None:
    count = session.size(200_000, 300)
    jobs = payloads(session, count)

    def jobwick() -> Sample:
        project = Project(session)
        project.send(jobs, count)
        worker = project.drain()
        project.check(count)
        return {"rate": count / worker.seconds}

    def other(kind: type[Peer]) -> Sample:
        peer = kind(session)
        peer.fill(count)
        workers = [peer.worker() for _ in range(PROCESSES[kind])]
        return {"rate": count / peer.finish(workers, count)}

    kinds = list(PROCESSES) if session.peers else []
    samples = session.rounds({"Jobwick": jobwick} | {k.__name__: partial(other, k) for k in kinds})

    report = session.report
    report.compare(f"{count:,} no-op jobs", "jobs/s", samples, "rate", "at least 2 times the best")
    report.note("One Jobwick worker is timed from its start to its exit.")
    if session.peers:
        report.note(
            "A peer is timed only from its first job to its last. Worker processes: BullMQ "
            f"{PROCESSES[BullMQ]} with 100 slots, Sidekiq {PROCESSES[Sidekiq]} with 10 threads, "
            f"Laravel {PROCESSES[Laravel]}."
        )
        report.notes += [REDIS_TERMS, BullMQ.terms(), Sidekiq.terms(), Laravel.terms()]
