"""Checks a batch of URLs on a slow server, and finds what recording costs on a fast one."""

from functools import partial
from pathlib import Path

from harness.peers import REDIS_TERMS, Laravel
from harness.process import expect
from harness.project import Project
from harness.servers import Origin
from harness.session import Sample, Session

DELAY_MS = 20
SLOTS = 100
LARAVEL_WORKERS = 10
LARAVEL_SHARE = 10


def links(session: Session, origin: Origin, count: int) -> Path:
    rows = (f"{n},{origin.url}/{n}" for n in range(count))
    return session.file("urls.csv", iter(["id,url", *rows]))


def slow_server(session: Session) -> None:
    count = session.size(40_000, 300)

    def jobwick() -> Sample:
        origin = Origin(session, "--delay-ms", DELAY_MS)
        project = Project(session, "url-check", http=[origin.url])
        project.send(links(session, origin, count), count, "--batch", "urls")
        worker = project.drain("--concurrency", SLOTS)
        origin.check(range(count))
        project.check_batch("urls", count)
        return {"seconds": worker.seconds}

    def bare() -> Sample:
        origin = Origin(session, "--delay-ms", DELAY_MS)
        urls = session.file("urls.txt", (f"{origin.url}/{n}" for n in range(count)))
        client = session.run(session.bench, "get", urls, SLOTS)
        expect("URLs fetched", client.lines()[-1]["done"], count)
        origin.check(range(count))
        return {"seconds": client.seconds}

    def laravel() -> Sample:
        origin, peer = Origin(session, "--delay-ms", DELAY_MS), Laravel(session)
        part = count // LARAVEL_SHARE
        peer.fill(part, origin.url)
        seconds = peer.finish([peer.worker() for _ in range(LARAVEL_WORKERS)], part)
        origin.check(range(part))
        return {"seconds": seconds * LARAVEL_SHARE}

    contenders = {"Jobwick": jobwick, "a bare HTTP client": bare}
    if session.peers:
        contenders[f"Laravel, {LARAVEL_WORKERS} workers"] = laravel
    samples = session.rounds(contenders)
    ideal = count * DELAY_MS / 1000 / SLOTS
    samples["the ideal"] = {"seconds": [ideal for _ in samples["Jobwick"]["seconds"]]}

    report = session.report
    targets = {"a bare HTTP client": "at most 1.1", "the ideal": "at most 1.25"}
    measure = f"{count:,} URLs as a batch, {DELAY_MS} ms each, {SLOTS} slots"
    report.compare(measure, "s", samples, "seconds", targets)
    report.note(
        "Times run from process start to exit, and each answer is 1 KiB. "
        "The bare client has no queue and keeps no result."
    )
    if session.peers:
        report.note(
            f"Laravel runs 1/{LARAVEL_SHARE} of the URLs and keeps no result; its time from first "
            f"job to last is multiplied by {LARAVEL_SHARE}."
        )
        report.notes += [Laravel.terms(), REDIS_TERMS]


def recording(session: Session) -> None:
    count = session.size(20_000, 200)

    def jobwick(record: bool) -> Sample:
        origin = Origin(session)
        project = Project(session, "url-check", http=[origin.url], record=record)
        project.send(links(session, origin, count), count)
        worker = project.drain()
        origin.check(range(count))
        project.check(count)
        return {"cpu": worker.cpu_seconds() / count * 1e6}

    contenders = {"recording": partial(jobwick, True), "`record = false`": partial(jobwick, False)}
    measure = "CPU time of an HTTP job with no delay, recorded"
    session.report.compare(measure, "µs", session.rounds(contenders, 6), "cpu", "under 1.05")


def run(session: Session) -> None:
    slow_server(session)
    recording(session)
