"""A worker's memory when it is idle, and when many jobs wait for a server."""

import time

from harness.peers import BullMQ
from harness.process import Process
from harness.project import Project, pings
from harness.servers import Origin
from harness.session import Sample, Session


def run(session: Session) -> None:
    count = session.size(1000, 20)

    def settled(worker: Process) -> float:
        time.sleep(0.2 if session.quick else 2)
        return worker.resident_mb()

    def waiting(origin: Origin, worker: Process, idle: Sample) -> Sample:
        worker.until(f"{count} jobs waiting at once", lambda: origin.count() >= count, 25)
        busy = settled(worker)
        origin.release()
        return idle | {"busy": busy, "each": (busy - idle["idle"]) / count}

    def jobwick() -> Sample:
        origin = Origin(session, "--hold")
        project = Project(session, http=[origin.url])
        worker = project.start("work").ready()
        idle = {"idle": settled(worker), "private": worker.private_mb()}
        worker.stop()
        project.send(pings(session, count, origin.url), count)
        worker = project.start("work", "--until-empty", "--concurrency", count)
        sample = waiting(origin, worker, idle)
        worker.finish(120)
        origin.check(range(count))
        project.check(count)
        return sample

    def bullmq() -> Sample:
        origin, peer = Origin(session, "--hold"), BullMQ(session)
        worker = peer.worker().ready()
        idle = {"idle": settled(worker), "private": worker.private_mb()}
        worker.stop()
        peer.fill(count, origin.url)
        worker = peer.worker(count)
        sample = waiting(origin, worker, idle)
        peer.finish([worker], count)
        origin.check(range(count))
        return sample

    samples = session.rounds({"Jobwick": jobwick} | ({"BullMQ": bullmq} if session.peers else {}))

    report = session.report
    report.compare("Idle", "MB", samples, "idle", "under 30 MB")
    report.compare("Idle, without mapped files", "MB", samples, "private")
    report.compare(f"With {count:,} jobs waiting on HTTP", "MB", samples, "busy")
    report.compare("For each waiting job", "MB", samples, "each", "under 0.5 MB")
    report.note(
        "The server answers no job until all are waiting. A job's share is the growth over an "
        "idle worker with the usual number of slots. The plugin comes from the compile cache."
    )
    if session.peers:
        report.notes += ["BullMQ's figures leave out Redis.", BullMQ.terms()]
