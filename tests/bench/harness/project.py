"""A Jobwick project with one job type, driven through the command line."""

import itertools
import json
import os
import shutil
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.databases import Postgres, Redis
from harness.process import Process, expect
from harness.session import PLUGINS, Session

_compiled: set[str] = set()


def payloads(session: Session, count: int, payload: str = "{}") -> Path:
    return session.file("jobs.jsonl", itertools.repeat(payload, count))


def pings(session: Session, count: int, origin: str) -> Path:
    return session.file("jobs.jsonl", (json.dumps({"ping": f"{origin}/{n}"}) for n in range(count)))


def localstack() -> str:
    """Its address, in a benchmark that runs under `with-localstack`."""
    return os.environ["JOBWICK_TEST_AWS"]


class Project:
    """`aws` holds the endpoints of the AWS backend. Without it, the backend is the embedded one.

    `plugin` is an example's name, or the path of a plugin without its suffix. `tables` is more
    TOML, and the other settings are the job type's.
    """

    def __init__(
        self,
        session: Session,
        plugin: str = "drill",
        aws: dict[str, str] | None = None,
        tables: str = "",
        **settings: object,
    ) -> None:
        self.session, self.job, self.aws = session, Path(plugin).name, aws
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.folder = session.path("project")
        self.folder.mkdir()
        session.cleanup.callback(shutil.rmtree, self.folder)
        self.config = self.folder / "jobwick.toml"
        lines = [*self._backend(), tables]
        settings["plugin"] = str(PLUGINS / f"{plugin}.wasm")
        lines += [f"[jobs.{self.job}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
        self.config.write_text("\n".join(lines) + "\n")
        if plugin not in _compiled:
            # Fills the cache of compiled code, so that the first round is like the others.
            _compiled.add(plugin)
            handler = {key: settings[key] for key in settings.keys() & {"handler"}}
            Project(session, plugin, None, "", **handler).drain()

    def _backend(self) -> list[str]:
        return ["[backend]", 'kind = "aws"', f'name = "{self.name}"'] if self.aws else []

    def start(self, *arguments: object) -> Process:
        return self.session.start(self.session.jobwick, "-c", self.config, *arguments, env=self.aws)

    def run(self, *arguments: object) -> Process:
        return self.session.run(self.session.jobwick, "-c", self.config, *arguments, env=self.aws)

    def ask(self, *arguments: object) -> list[Any]:
        return self.run(*arguments, "--json").lines()

    def send(self, file: Path, jobs: int, *options: object) -> Process:
        sender = self.run("send", self.job, "--from", file, "--json", *options)
        expect("jobs sent", sender.lines()[0]["jobs"], jobs)
        return sender

    def drain(self, *options: object) -> Process:
        return self.start("work", "--until-empty", *options).finish(silence=90)

    def queued(self) -> int:
        queues = self.ask("status")[0]["queues"]
        return sum(queue[n] for queue in queues for n in ("ready", "hidden", "delayed", "waiting"))

    def _number(self, query: str) -> int:
        """Reads the embedded database itself, since `status` takes CPU from a measurement."""
        with closing(sqlite3.connect(self.folder / ".jobwick/jobwick.db")) as database:
            return int(database.execute(query).fetchone()[0] or 0)

    def in_line(self) -> int:
        jobs = "json_extract(CAST(value AS TEXT), '$.jobs')"
        return self._number(f"SELECT sum({jobs}) FROM records WHERE part = 'line-counts'")

    def sleeping(self) -> int:
        return self._number("SELECT count(*) FROM records WHERE part GLOB 'sleeping/*'")

    def messages_sent(self) -> int:
        return self._number("SELECT seq FROM sqlite_sequence WHERE name = 'messages'")

    def succeeded(self) -> int:
        """The workers' own count of successful attempts, which they write when they stop."""
        with closing(sqlite3.connect(self.folder / ".jobwick/jobwick.db")) as database:
            hours = database.execute("SELECT value FROM records WHERE part = 'stats/hours'")
            return sum(json.loads(counts).get("ok", 0) for (counts,) in hours)

    def check(self, succeeded: int, failed: int = 0) -> None:
        expect("jobs left", self.queued(), 0)
        expect("failed jobs", self.ask("status")[0]["failed"], failed)
        if not self.aws:
            expect("successful attempts", self.succeeded(), succeeded)

    def check_batch(self, name: str, members: int) -> None:
        self.check(members)
        batch = self.ask("batch", "show", name)[0]
        counts = [batch[count] for count in ("total", "succeeded", "failed", "pending")]
        expect("the batch's total, succeeded, failed and pending", counts, [members, members, 0, 0])


class ServerProject(Project):
    """A project on PostgreSQL or Redis, provisioned. `url` is another way to the server."""

    def __init__(
        self,
        session: Session,
        server: Postgres | Redis,
        url: str = "",
        plugin: str = "drill",
        tables: str = "",
        **settings: object,
    ) -> None:
        self.server, self.url = server, url or server.url
        super().__init__(session, plugin, None, tables, **settings)
        self.run("provision")

    def _backend(self) -> list[str]:
        return ["[backend]", f'kind = "{self.server.kind}"', f'url = "{self.url}"']

    def succeeded(self) -> int:
        return sum(counts.get("ok", 0) for counts in self.server.records("stats/hours"))
