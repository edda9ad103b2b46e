"""A file copied through a plugin beside native clients, and rows streamed to a file beside psql."""

import hashlib
import json
import os
import random
import shlex
from functools import partial
from pathlib import Path

from harness.databases import Minio, Postgres
from harness.process import Process, expect
from harness.project import Project
from harness.session import TOOLS, Sample, Session

MB = 10**6
S5CMD = TOOLS / "bench-s5cmd/bin/s5cmd"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    name, client = "a folder", "`cp` and `sync`"

    def __init__(self, session: Session) -> None:
        self.session, self.path = session, session.path("files")
        self.path.mkdir()
        self.table = f'url = "{self.path}"'

    def put(self, file: Path) -> None:
        (self.path / "source").unlink(missing_ok=True)
        os.link(file, self.path / "source")

    def copy(self) -> Process:
        # A filesystem that shares blocks would not copy at all.
        script = 'cd "$0" && cp --reflink=never source copy && sync copy'
        return self.session.run("sh", "-c", script, self.path)

    def take_copy(self) -> str:
        """Removes the copy, and returns its digest."""
        found = digest(self.path / "copy")
        (self.path / "copy").unlink()
        return found


class Bucket:
    name, client = "MinIO", "`s5cmd cat` into `s5cmd pipe`"

    def __init__(self, session: Session) -> None:
        self.session, server = session, Minio(session)
        self.env = {"AWS_ACCESS_KEY_ID": server.KEY, "AWS_SECRET_ACCESS_KEY": server.SECRET}
        self.s5cmd = shlex.join([str(S5CMD), "--endpoint-url", server.url])
        self.table = (
            f'url = "s3://test"\nendpoint = "{server.url}"\n'
            f'access_key = "{server.KEY}"\nsecret_key = "{server.SECRET}"'
        )

    def _run(self, script: str) -> Process:
        command = script.replace("s5cmd", self.s5cmd)
        return self.session.run("bash", "-o", "pipefail", "-c", command, env=self.env)

    def put(self, file: Path) -> None:
        self._run(f"s5cmd cp {shlex.quote(str(file))} s3://test/source")

    def copy(self) -> Process:
        return self._run("s5cmd cat s3://test/source | s5cmd pipe s3://test/copy")

    def take_copy(self) -> str:
        taken = self._run("s5cmd cat s3://test/copy | sha256sum && s5cmd rm s3://test/copy")
        return taken.stdout.read_text().split()[0]


def settle(megabytes: int) -> None:
    """Syncs, and touches free memory: a hypervisor may have taken back what has lain unused."""
    os.sync()
    touched = b"x" * (2 * megabytes * MB)
    del touched


def one_job(project: Project, payload: object, megabytes: int) -> Sample:
    project.run("send", project.job, json.dumps(payload))
    settle(megabytes)
    worker = project.drain()
    project.check(1)
    return {"seconds": worker.seconds, "memory": worker.peak_mb()}


def noise(session: Session, megabytes: int) -> Path:
    path, generator = session.path("noise"), random.Random(megabytes)
    with path.open("wb") as file:
        file.writelines(generator.randbytes(MB) for _ in range(megabytes))
    return path


def copy(session: Session, place: Folder | Bucket, megabytes: int) -> list[float]:
    """Reports the time, and returns the worker's peaks of memory."""
    source = noise(session, megabytes)
    place.put(source)
    wanted = digest(source)

    def jobwick() -> Sample:
        tables = f"[files.all]\n{place.table}"
        settings = {"handler": "files", "files": ["all"], "timeout": "10m"}
        project = Project(session, "probe", None, tables, **settings)
        sample = one_job(project, [{"copy": ["all", "source", "all", "copy"]}], megabytes)
        expect("the copy's digest", place.take_copy(), wanted)
        return sample

    def native() -> Sample:
        settle(megabytes)
        seconds = place.copy().seconds
        expect("the copy's digest", place.take_copy(), wanted)
        return {"seconds": seconds}

    samples = session.rounds({"Jobwick": jobwick, place.client: native})
    target = "at most 1.5" if megabytes >= 1000 else ""
    what = f"Copy {megabytes:,} MB in {place.name}"
    session.report.compare(what, "s", samples, "seconds", target)
    return samples["Jobwick"]["memory"]


def copies(session: Session, kind: type[Folder | Bucket]) -> None:
    place, large = kind(session), session.size(1000, 20)
    small_peaks, large_peaks = (copy(session, place, size) for size in (large // 10, large))
    what = f"Peak memory to copy {large:,} MB in {place.name}"
    session.report.ratio(what, "MB", large_peaks, "a tenth of it", small_peaks, "about 1")


def export(session: Session) -> None:
    rows, postgres = session.size(1_000_000, 1000), Postgres(session).fresh()
    postgres.sql(
        "CREATE TABLE orders (id bigint PRIMARY KEY, customer text, total numeric, placed date)",
        "INSERT INTO orders SELECT n, 'Customer, no. ' || n, round(n / 100.0, 2), "
        f"date '2030-01-01' + n % 365 FROM generate_series(1, {rows}) n",
        "VACUUM ANALYZE orders",
    )
    reference = session.path("orders.csv")
    query = "SELECT id, customer, total, placed FROM orders ORDER BY id"

    def psql() -> Sample:
        client = postgres.start(f"\\copy ({query}) TO '{reference}' CSV HEADER").finish()
        return {"seconds": client.seconds}

    def jobwick() -> Sample:
        folder = Folder(session)
        tables = (
            f'[files.exports]\n{folder.table}\n[databases.shop]\nurl = "{postgres.url}"\n'
            '[mail]\nfrom = "shop@example.test"'
        )
        grants = {"files": ["exports"], "sql": ["shop"], "mail": True, "once": True}
        project = Project(session, "export-orders", None, tables, timeout="10m", **grants)
        sample = one_job(project, {"to": "a@example.test"}, 50)
        (written,) = folder.path.glob("*.csv")
        expect("the export's digest", digest(written), digest(reference))
        return sample

    psql()
    samples = session.rounds({"Jobwick": jobwick, "psql's `\\copy`": psql})
    what = f"Export {rows:,} rows from PostgreSQL to CSV"
    session.report.compare(what, "s", samples, "seconds")
    session.report.compare(f"{what}: peak memory", "MB", samples, "memory")


def run(session: Session) -> None:
    for part in (partial(copies, kind=Folder), partial(copies, kind=Bucket), export):
        with session.scope():
            part(session)
    session.report.note(
        "One job in a Rust plugin does the work, and its worker is timed from its start to its "
        "exit. Every copy and export is checked by its digest."
    )
