"""How soon a pushed plugin runs everywhere, and what a release or a canary costs each job."""

import uuid
from functools import partial
from pathlib import Path

from harness.databases import Postgres
from harness.process import expect
from harness.project import Project, ServerProject, payloads
from harness.session import PLUGINS, Sample, Session

WORKERS = 3
PAYLOAD = '{"serial_number": 1}'


def new_edition(session: Session) -> tuple[str, Path]:
    """A plugin that no cache has seen, and the result that its jobs give."""
    name, file = uuid.uuid4().hex[:8], session.path("edition.wasm")
    wasm = (PLUGINS / "edition.wasm").read_bytes()
    file.write_bytes(wasm.replace(b"edition=file....", f"edition={name}".encode()))
    return name, file


def results(project: Project, count: int) -> list[str]:
    jobs = project.ask("jobs", "list", "--state", "succeeded", "--limit", count)
    return [job["result"] for job in jobs]


def rollout(session: Session, server: Postgres) -> Sample:
    project = ServerProject(session, server.fresh(), "", "edition")
    for _ in range(WORKERS):
        # As on machines of their own, each compiles for itself.
        cache = {"XDG_CACHE_HOME": str(session.path("cache"))}
        worker = session.start(session.jobwick, "-c", project.config, "work", env=cache).ready()
    worker.until("being listed", lambda: len(project.ask("workers")) == WORKERS)

    def seconds_until(source: str, *command: object) -> float:
        seconds = project.run("release", *command).seconds
        (code,) = project.ask("status")[0]["code"]
        expect("the code in use", (code["source"], len(code["workers"])), (source, WORKERS))
        return seconds

    return {
        "push": seconds_until("release", "push", project.job, new_edition(session)[1]),
        "rollback": seconds_until("file", "rollback", project.job),
    }


def drain(session: Session, count: int, push: list[str] | None) -> Sample:
    project, (name, file) = Project(session, "edition"), new_edition(session)
    if push is not None:
        project.run("release", "push", project.job, file, *push)
    project.send(payloads(session, count, PAYLOAD), count)
    worker = project.drain()
    project.check(count)
    expected = {"file"} if push is None else {"file", name} if push else {name}
    expect("the editions that ran", set(results(project, min(count, 1000))), expected)
    return {"rate": count / worker.seconds}


def run(session: Session) -> None:
    report = session.report
    with session.scope():
        server = Postgres(session)
        times = session.rounds({"rollout": partial(rollout, session, server)}, 5)["rollout"]
    for command in ("push", "rollback"):
        report.figure(f"`release {command}`, until {WORKERS} workers follow", "s", times[command])

    count = session.size(200_000, 300)
    pushes = {"a release": [], "a canary": ["--canary", "10%"], "the file": None}
    samples = session.rounds(
        {name: partial(drain, session, count, push) for name, push in pushes.items()}, 5
    )
    for name in ("a release", "a canary"):
        beside = {name: samples[name], "the file": samples["the file"]}
        report.compare(f"{count:,} jobs on {name}", "jobs/s", beside, "rate", "about 1")
    report.note("The rollout is on PostgreSQL, and the jobs run on the embedded backend.")
