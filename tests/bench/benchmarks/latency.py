"""Sends jobs one at a time to an idle worker in another process."""

import math
import time

from harness.peers import REDIS_TERMS, BullMQ
from harness.process import Process, expect
from harness.project import Project
from harness.servers import Origin
from harness.session import Sample, Session

# A prime, so that the sends do not fall in step with a worker that polls.
GAP_MS = 17


def sizes(session: Session) -> tuple[int, int]:
    """The sends that warm up, and all the sends."""
    warm_up = session.size(50, 2)
    return warm_up, warm_up + session.size(500, 20)


def waits(session: Session, origin: Origin, worker: Process, sends: list[dict[str, int]]) -> Sample:
    warm_up, count = sizes(session)
    worker.until("running every job", lambda: origin.count() >= count)
    expect("jobs sent", len(sends), count)
    arrivals = origin.check(send["n"] for send in sends)
    ms = sorted((arrivals[str(s["n"])] - s["sent_ns"]) / 1e6 for s in sends[warm_up:])
    return {f"p{rank}": ms[math.ceil(len(ms) * rank / 100) - 1] for rank in (50, 99)}


def by_jobwick(session: Session, origin: Origin, project: Project, worker: Process) -> Sample:
    _, count = sizes(session)
    send = ["send", project.config, project.job, count, GAP_MS, origin.url]
    sample = waits(session, origin, worker, session.run(session.bench, *send).lines())
    worker.stop()
    project.check(count)
    return sample


def by_bullmq(session: Session, origin: Origin, peer: BullMQ, worker: Process) -> Sample:
    _, count = sizes(session)
    sender = session.run(*peer.command("send", count, origin.url, GAP_MS))
    sample = waits(session, origin, worker, sender.lines())
    peer.finish([worker], count)
    return sample


def terms(session: Session) -> str:
    warm_up, count = sizes(session)
    return (
        f"A round has {count - warm_up} sends, {GAP_MS} ms apart, after {warm_up} to warm up. The "
        "time runs from just before the library's send to the arrival of the job's first act, a "
        "GET."
    )


def run(session: Session) -> None:
    idle_seconds = session.size(5, 1)

    def idle(*processes: Process) -> Sample:
        time.sleep(idle_seconds / 5)
        before = sum(process.cpu_seconds() for process in processes)
        time.sleep(idle_seconds)
        used = sum(process.cpu_seconds() for process in processes) - before
        return {"idle": used / idle_seconds * 100}

    def jobwick() -> Sample:
        origin = Origin(session)
        project = Project(session, http=[origin.url])
        worker = project.start("work").ready()
        return idle(worker) | by_jobwick(session, origin, project, worker)

    def bullmq() -> Sample:
        origin, peer = Origin(session), BullMQ(session)
        worker = peer.worker().ready()
        return idle(worker, peer.redis) | by_bullmq(session, origin, peer, worker)

    samples = session.rounds({"Jobwick": jobwick} | ({"BullMQ": bullmq} if session.peers else {}))

    report = session.report
    report.compare("Send to start, p50", "ms", samples, "p50")
    report.compare("Send to start, p99", "ms", samples, "p99", "at most 2")
    report.compare("Idle use of a core", "%", samples, "idle", "under 1%")
    report.note(f"{terms(session)} Jobwick's includes syncing the send to disk.")
    if session.peers:
        report.notes += ["BullMQ's idle CPU includes that of Redis.", BullMQ.terms(), REDIS_TERMS]
