"""Jobwick beside itself, with ten times the backlog, the timers or the failures."""

from collections.abc import Callable
from functools import partial

from harness.process import Process, expect
from harness.project import Project, payloads
from harness.session import Sample, Session


def pace(process: Process, count: int) -> Sample:
    return {"rate": count / process.seconds, "peak": process.peak_mb()}


def backlog(session: Session, count: int) -> Sample:
    project = Project(session)
    project.send(payloads(session, count), count)
    worker = project.drain()
    project.check(count)
    return pace(worker, count)


def timers(session: Session, count: int) -> Sample:
    project, jobs = Project(session), session.size(200_000, 50)
    sender = project.send(payloads(session, count), count, "--delay", "5d")
    project.send(payloads(session, jobs), jobs)
    worker = project.drain()
    project.check(jobs)
    with project.run("scheduled", "list", "--json").stdout.open() as listed:
        expect("jobs still scheduled", sum(1 for _ in listed), count)
    return pace(worker, jobs) | {"set": count / sender.seconds}


def failures(session: Session, count: int) -> Sample:
    project = Project(session)
    project.send(payloads(session, count, '{"do": "permanent"}'), count)
    worker = project.drain()
    project.check(0, failed=count)
    return pace(worker, count)


def tenfold(session: Session, work: Callable[[Session, int], Sample], count: int, of: str) -> None:
    sizes = {f"{size:,} {of}": partial(work, session, size) for size in (10 * count, count)}
    samples, many, report = session.rounds(sizes), next(iter(sizes)), session.report
    report.compare(f"With {many}", "jobs/s", samples, "rate", "0.8 to 1.2")
    report.compare(f"With {many}, peak memory", "MB", samples, "peak", "about 1")
    if "set" in samples[many]:
        report.compare(f"Setting {many}", "jobs/s", samples, "set", "0.8 to 1.2")


def run(session: Session) -> None:
    tenfold(session, backlog, session.size(400_000, 50), "queued jobs")
    tenfold(session, timers, session.size(100_000, 100), "timers")
    tenfold(session, failures, session.size(20_000, 10), "failures")
    session.report.note(
        "The backlog is drained to its end. The timers are jobs due in five days, which wait "
        "while a fixed number of no-op jobs is drained; none fires. The failures are jobs that "
        "fail for good, timed until the last is in the failed-job store."
    )
