"""How long a worker with many plugins takes to start, run one job and stop."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import scripted
from harness.project import Project
from harness.session import PLUGINS, Sample, Session


def variant(session: Session, plugin: Path) -> Path:
    """A copy that no cache has seen, since it ends in a custom section with a random name."""
    name = os.urandom(8).hex().encode()
    copy = session.path("plugin.wasm")
    copy.write_bytes(plugin.read_bytes() + bytes([0, len(name) + 1, len(name)]) + name)
    return copy


def project_of(session: Session, plugin: Path, handler: str, count: int) -> Project:
    tables = (
        f"[jobs.job-{n}]\nplugin = {json.dumps(str(variant(session, plugin)))}\n"
        f'handler = "{handler}"'
        for n in range(count)
    )
    return Project(session, "drill", None, "\n".join(tables))


def one_job(project: Project) -> Sample:
    before = project.succeeded() if (project.folder / ".jobwick").exists() else 0
    project.run("send", "job-0", "{}")
    worker = project.drain()
    project.check(before + 1)
    return {"seconds": worker.seconds, "peak": worker.peak_mb()}


def run(session: Session) -> None:
    count = session.size(50, 2)
    plugins = {"Rust": (PLUGINS / "drill.wasm", "drill")}
    for language in scripted.languages(session):
        plugins[language] = Path(f"{scripted.build(session, language).plugin}.wasm"), "idle"

    for language, (plugin, handler) in plugins.items():
        many = project_of(session, plugin, handler, count)
        one = project_of(session, plugin, handler, 1)
        what = f"{count} plugins in {language}"
        session.report.figure(f"{what}, never compiled", "s", [one_job(many)["seconds"]])
        one_job(one)
        contenders: dict[str, Callable[[], Sample]] = {
            what: partial(one_job, many),
            "one plugin": partial(one_job, one),
        }
        samples = session.rounds(contenders)
        session.report.compare(what, "s", samples, "seconds")
        session.report.compare(f"{what}, peak memory", "MB", samples, "peak")
    session.report.note("One worker is timed from its start to its exit, and runs one job.")
