"""Three workers share one limit: how much of it they use, and whether they ever pass it."""

import bisect
from functools import partial

from harness.process import Failure
from harness.project import Project, pings
from harness.servers import Origin
from harness.session import Sample, Session

WORKERS = 3


def starts(session: Session, count: int, job_ms: int, **limit: object) -> list[int]:
    """When the jobs' requests reach the server, in nanoseconds."""
    origin = Origin(session, "--delay-ms", job_ms)
    project = Project(session, "drill", None, "", http=[origin.url], **limit)
    project.send(pings(session, count, origin.url), count)
    for worker in [project.start("work", "--until-empty") for _ in range(WORKERS)]:
        worker.finish(300)
    times = sorted(origin.check(range(count)).values())
    project.check(count)
    return times


def busiest(times: list[int], window_ms: float) -> int:
    return max(
        bisect.bisect_left(times, when + window_ms * 1e6) - n for n, when in enumerate(times)
    )


def under_a_rate(session: Session, rate: int, count: int) -> Sample:
    times = starts(session, count, 0, rate=f"{rate}/s")
    return {
        "used": 100 * (count - 1) / rate / ((times[-1] - times[0]) / 1e9),
        "most": busiest(times, 1000),
    }


def under_concurrency(session: Session, slots: int, job_ms: int, count: int) -> Sample:
    times = starts(session, count, job_ms, concurrency=slots)
    # Requests that come within one job's length of each other are in flight together.
    most = busiest(times, job_ms * 0.99)
    if most > slots:
        raise Failure(f"{most} jobs ran at once, under a limit of {slots}")
    ideal_ms = (count - slots) / slots * job_ms
    return {"used": 100 * ideal_ms / ((times[-1] - times[0]) / 1e6), "most": most}


def run(session: Session) -> None:
    report = session.report
    for rate in (50, 2000):
        work = partial(under_a_rate, session, rate, session.size(10 * rate, 60))
        ours = session.rounds({"Jobwick": work})["Jobwick"]
        report.figure(f"A rate of {rate}/s: used", "%", ours["used"], "at least 90%")
        limit = [rate] * len(ours["most"])
        report.ratio("Its busiest second", "jobs", ours["most"], "the limit", limit, "about 1")
    for slots, job_ms in ((2, 30), (2, 500), (20, 50)):
        count = session.size(8000 * slots // job_ms, 2 * slots)
        work = partial(under_concurrency, session, slots, job_ms, count)
        ours = session.rounds({"Jobwick": work})["Jobwick"]
        measure = f"A concurrency of {slots}, with jobs of {job_ms} ms: used"
        report.figure(measure, "%", ours["used"], "at least 90%")
    report.note(
        f"{WORKERS} workers. All go by when the jobs' requests reach the server, so the time of a "
        "request counts as unused. A run fails if the concurrency limit is passed."
    )
