"""Three workers share one rate limit."""

import bisect

from harness.project import Project, pings
from harness.servers import Origin
from harness.session import Sample, Session

RATE = 50
WORKERS = 3


def run(session: Session) -> None:
    count = session.size(500, 60)

    def jobwick() -> Sample:
        origin = Origin(session)
        project = Project(session, http=[origin.url], rate=f"{RATE}/s")
        project.send(pings(session, count, origin.url), count)
        for worker in [project.start("work", "--until-empty") for _ in range(WORKERS)]:
            worker.finish(120)
        times = sorted(origin.check(range(count)).values())
        project.check(count)
        busiest = max(bisect.bisect_left(times, when + 10**9) - n for n, when in enumerate(times))
        return {"seconds": (times[-1] - times[0]) / 1e9, "busiest": busiest}

    samples = session.rounds({"Jobwick": jobwick})
    rounds = len(samples["Jobwick"]["seconds"])
    samples["the limit"] = {"seconds": [count / RATE] * rounds, "busiest": [RATE] * rounds}

    report = session.report
    measure = f"{count} jobs on {WORKERS} workers at {RATE}/s"
    report.compare(measure, "s", samples, "seconds", "about 1")
    report.compare("The busiest second", "jobs", samples, "busiest", "not far above 1")
    report.note("Both go by when the jobs' requests reach the server. The second is a sliding one.")
