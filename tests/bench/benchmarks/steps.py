"""Durable steps: their rate beside DBOS, the cost of a long job, and the cost of sleeping ones."""

import json
import statistics
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from harness.databases import Postgres, Redis
from harness.peers import CORES, Dbos
from harness.process import Process, expect
from harness.project import Project, ServerProject, payloads
from harness.session import Sample, Session

from benchmarks import drain, latency

STEPS = 10
# `work --until-empty` waits for a sleep that ends soon, and not for one this long.
MONTH_MS = 30 * 24 * 3600 * 1000
SHORT_SLEEP_MS = 500

Job = dict[str, Any]


def probe(session: Session, server: Postgres | Redis | None, handler: str = "stepper") -> Project:
    if server is None:
        return Project(session, "probe", None, handler=handler, once=True)
    return ServerProject(session, server.fresh(), "", "probe", handler=handler, once=True)


def send(project: Project, count: int, payload: object) -> None:
    project.send(payloads(project.session, count, json.dumps(payload)), count)


def millis(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() * 1000


def latest_successes(project: Project, count: int) -> list[Job]:
    return project.ask("jobs", "list", "--state", "succeeded", "--limit", count)


def check_results(project: Project, count: int, result: object) -> list[Job]:
    """Checks that the `count` newest jobs have succeeded with this result, and returns them."""
    jobs = latest_successes(project, count)
    expect(f"jobs with the result {result}", sum(job["result"] == result for job in jobs), count)
    return jobs


def check_steps(project: Project, job: Job, count: int) -> list[Job]:
    """Checks that the job has stored `count` steps, and returns the last 1,000."""
    detail = project.ask("jobs", "show", job["id"])[0]
    expect("steps stored", detail["step_count"], count)
    expect("states of steps", {step["state"] for step in detail["steps"]}, {"done"})
    return list(detail["steps"])


def throughput(session: Session) -> None:
    count = session.size(10_000, 50)
    postgres, redis = Postgres(session), Redis(session, synced=True)

    def jobwick(server: Postgres | Redis | None, *options: object) -> Sample:
        project = probe(session, server)
        send(project, count, {"steps": STEPS})
        if server:
            server.settle()
        worker = project.drain(*options)
        project.check(count)
        jobs = check_results(project, count, sum(range(STEPS)))
        for job in jobs[:: count // session.size(20, 2)]:
            check_steps(project, job, STEPS)
        return {"rate": count * STEPS / worker.seconds}

    def dbos(processes: int) -> Sample:
        peer = Dbos(session, postgres.fresh(), STEPS)
        peer.fill(count)
        postgres.settle()
        return {"rate": STEPS * drain.by_peer(peer, count, processes)["rate"]}

    on_postgres: dict[str, Callable[[], Sample]] = {
        "PostgreSQL": partial(jobwick, postgres),
        f"PostgreSQL, `--concurrency {Dbos.SLOTS}`": partial(
            jobwick, postgres, "--concurrency", Dbos.SLOTS
        ),
    }
    elsewhere = {"embedded": partial(jobwick, None), "Redis": partial(jobwick, redis)}
    # Whether PostgreSQL needs a core to itself depends on the machine.
    counts = sorted({max(1, CORES - 1), CORES}) if session.peers else []
    theirs = {f"DBOS, {n} process{'es' * (n > 1)}": partial(dbos, n) for n in counts}
    samples = session.rounds(on_postgres | elsewhere | theirs)

    report, what = session.report, f"{count:,} jobs of {STEPS} steps"
    for name in on_postgres:
        beside = {contender: samples[contender] for contender in (name, *theirs)}
        report.compare(f"{what}, {name}", "steps/s", beside, "rate", "at least 10")
    for name in elsewhere:
        report.figure(f"{what}, {name}", "steps/s", samples[name]["rate"])
    report.note(
        "For steps a second, one Jobwick worker is timed from its start to its exit. It keeps "
        "history, and by default has 50 slots."
    )
    report.notes += [postgres.terms, redis.terms]
    if session.peers:
        report.note(Dbos.terms())


def whole_job(session: Session, kind: str, length: int) -> Sample:
    """`kind` is the field of the payload that holds the length: `steps` or `sleeps`."""
    project, count, times = probe(session, None), session.size(5, 1), []
    for _ in range(count):
        send(project, 1, {kind: length})
        project.drain()
        (job,) = check_results(project, 1, sum(range(length)) if kind == "steps" else 0)
        times.append(millis(check_steps(project, job, length)[0]["started"], job["ended"]))
    project.check(count)
    return {"ms": statistics.median(times)}


def one_resume(session: Session, length: int) -> Sample:
    project, count = probe(session, None), session.size(100, 10)
    send(project, count, {"steps": length, "rest": MONTH_MS})
    project.drain()
    expect("sleeping jobs", project.sleeping(), count)
    project.run("jobs", "run-now", "--state", "sleeping", "--yes")
    # With one slot, the time from one job's end to the next one's is a whole resume.
    project.drain("--concurrency", 1)
    project.check(count)
    jobs = check_results(project, count, sum(range(length)))
    check_steps(project, jobs[0], length + 1)
    ends = sorted((job["ended"] for job in jobs), key=datetime.fromisoformat)
    return {"ms": millis(ends[0], ends[-1]) / (count - 1)}


def long_jobs(session: Session) -> None:
    long = session.size(1000, 50)
    cases: list[tuple[str, Callable[[int], Sample], str]] = [
        (f"A job of {long:,} `once` steps", partial(whole_job, session, "steps"), "at most 15"),
        (f"One resume after {long:,} steps", partial(one_resume, session), "at most 15"),
        (f"A job of {long:,} sleeps of 1 ms", partial(whole_job, session, "sleeps"), ""),
    ]
    for what, measure, target in cases:
        samples = session.rounds({f"{n:,} steps": partial(measure, n) for n in (long, long // 10)})
        session.report.compare(what, "ms", samples, "ms", target)
    session.report.note(
        "Long and sleeping jobs run on the embedded backend. A long job runs alone, and is timed "
        "from the start of its first step to its end. A resume is timed in a new worker with one "
        "slot, and includes receiving the job, reading and replaying its steps, and ending it."
    )


def idle_percent(session: Session, worker: Process) -> float:
    time.sleep(session.size(5, 1))
    # Long enough for the tick's upkeep, which comes every ten seconds.
    seconds, before = session.size(20, 1), worker.cpu_seconds()
    time.sleep(seconds)
    return 100 * (worker.cpu_seconds() - before) / seconds


def beside_sleepers(session: Session, project: Project, asleep: int) -> Sample:
    """Starts a worker, lets it idle, and then gives it short sleeps that end one at a time."""
    worker = project.start("work").ready()
    count, earlier = session.size(100, 5), project.succeeded()
    idle = idle_percent(session, worker)

    rests = [SHORT_SLEEP_MS + n * latency.GAP_MS for n in range(count)]
    project.send(session.file("jobs.jsonl", (json.dumps({"rest": ms}) for ms in rests)), count)
    # Looking any sooner would take CPU from the worker.
    time.sleep(rests[-1] / 1000 + 0.5)
    total = earlier + count
    worker.until("ending every job", lambda: len(latest_successes(project, total)) == total)
    worker.stop()
    project.check(total)
    expect("sleeping jobs", project.sleeping(), asleep)

    jobs = check_results(project, count, 0)
    delays = [millis(check_steps(project, job, 1)[0]["until"], job["ended"]) for job in jobs]
    # Job times are whole milliseconds, so a median would be too coarse for a ratio.
    return {"idle": idle, "delay": statistics.mean(delays)}


def sleeping_jobs(session: Session) -> None:
    count = session.size(1_000_000, 10_000)
    crowded, empty = probe(session, None), probe(session, None)
    send(crowded, count, {"rest": MONTH_MS})
    suspending = crowded.drain()
    expect("sleeping jobs", crowded.sleeping(), count)

    samples = session.rounds(
        {
            f"{count:,} asleep": partial(beside_sleepers, session, crowded, count),
            "none asleep": partial(beside_sleepers, session, empty, 0),
        }
    )
    report, what = session.report, f"{count:,} jobs asleep"
    report.compare(f"{what}: an idle worker", "% of a core", samples, "idle", "about 1")
    report.compare(f"{what}: a sleep's end to its job's end", "ms", samples, "delay", "about 1")
    report.figure(f"Suspend {count:,} jobs in a sleep", "jobs/s", [count / suspending.seconds])
    report.note(
        "The sleeping jobs are suspended once, for a month. The time from a short sleep's end to "
        f"its job's end is the mean of jobs that wake {latency.GAP_MS} ms apart."
    )


def waking(session: Session) -> None:
    count = session.size(100_000, 200)

    def jobwick() -> Sample:
        project = probe(session, None, "flow")
        send(project, count, [{"wait": {"event": "go", "key": "1"}}])
        suspending = project.drain()
        expect("sleeping jobs", project.sleeping(), count)
        sender = project.run("event", "go", "7", "--key", "1")
        worker = project.drain()
        project.check(count)
        check_results(project, count, [7])
        return {
            "suspended": count / suspending.seconds,
            "woken": count / (sender.seconds + worker.seconds),
        }

    report, samples = session.report, session.rounds({"one event": jobwick})["one event"]
    report.figure(f"Suspend {count:,} jobs that wait for an event", "jobs/s", samples["suspended"])
    report.figure(f"Wake {count:,} jobs with one event, and end them", "jobs/s", samples["woken"])


def run(session: Session) -> None:
    for part in (throughput, long_jobs, sleeping_jobs, waking):
        # One part's servers and files must not burden the next.
        with session.scope():
            part(session)
