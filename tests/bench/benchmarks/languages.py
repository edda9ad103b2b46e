"""What a small job costs in each language, beside the fastest runner for that language."""

import json
from collections.abc import Callable
from functools import partial

from harness import scripted
from harness.peers import CORES, REDIS_TERMS, BullMQ, Celery
from harness.process import expect
from harness.project import Project, payloads
from harness.servers import Origin
from harness.session import Sample, Session

from benchmarks.drain import by_peer

Contenders = dict[str, Callable[[], Sample]]


def drain(
    session: Session, plugin: str, count: int, payload: str = "{}", **settings: object
) -> Sample:
    project = Project(session, plugin, None, "", **settings)
    project.send(payloads(session, count, payload), count)
    worker = project.drain()
    project.check(count)
    return {"rate": count / worker.seconds}


def rust(session: Session) -> None:
    count = session.size(200_000, 300)
    contenders: Contenders = {
        "Rust": partial(drain, session, "standard", count, handler="idle"),
        "Rust with no WASI": partial(drain, session, "drill", count),
    }
    session.report.compare("Rust, no-op", "jobs/s", session.rounds(contenders), "rate")


def javascript(session: Session, plugin: str) -> None:
    count, fetches = 100_000, 20_000

    def idle_on_bullmq() -> Sample:
        peer = BullMQ(session)
        peer.fill_with("plain", count)
        return by_peer(peer, count, 1)

    def fetching(work: Callable[[Origin], Sample]) -> Sample:
        origin = Origin(session)
        sample = work(origin)
        expect("requests", origin.count(), fetches)
        return sample

    def by_jobwick(origin: Origin) -> Sample:
        payload = json.dumps({"url": f"{origin.url}/page"})
        return drain(session, plugin, fetches, payload, handler="get", http=[origin.url])

    def by_bullmq(origin: Origin) -> Sample:
        peer = BullMQ(session)
        peer.fill_with("fetching", fetches, f"{origin.url}/page")
        return by_peer(peer, fetches, 1)

    idle: Contenders = {"JavaScript": partial(drain, session, plugin, count, handler="idle")}
    get: Contenders = {"JavaScript": partial(fetching, by_jobwick)}
    if session.peers:
        idle["BullMQ"] = idle_on_bullmq
        get["BullMQ"] = partial(fetching, by_bullmq)
    compare = session.report.compare
    compare("JavaScript, no-op", "jobs/s", session.rounds(idle), "rate", "at least 0.2")
    compare("JavaScript, one `fetch`", "jobs/s", session.rounds(get), "rate", "at least 0.5")


def python(session: Session, plugin: str) -> None:
    count = 20_000

    def by_celery(processes: int) -> Sample:
        peer = Celery(session)
        peer.fill(count)
        return by_peer(peer, count, processes)

    contenders: Contenders = {"Python": partial(drain, session, plugin, count, handler="idle")}
    if session.peers:
        contenders[f"Celery, {CORES} processes"] = partial(by_celery, CORES)
    samples = session.rounds(contenders)
    session.report.compare("Python, no-op", "jobs/s", samples, "rate", "at least 2")


def run(session: Session) -> None:
    rust(session)
    session.report.note("One worker, with history, is timed from its start to its exit.")
    measures = {"JavaScript": javascript, "Python": python}
    for language in scripted.languages(session):
        built = scripted.build(session, language)
        edit = f"{language}, from a save to the next job's end"
        session.report.figure(edit, "s", [built.edit_seconds])
        measures[language](session, built.plugin)
    if session.peers:
        session.report.notes += [
            "A peer is timed only from its first job to its last. BullMQ keeps completed jobs.",
            REDIS_TERMS,
            Celery.terms(),
        ]
