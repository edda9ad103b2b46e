"""The servers of Jobwick and its peers. They last as long as the current scope."""

import json
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from harness.process import PATIENCE, Failure, Process, expect
from harness.session import ROOT, TOOLS, Session


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return int(spare.getsockname()[1])


class Redis:
    kind = "redis"
    terms = "Redis has `appendonly yes` and `appendfsync always`, and is emptied for each turn."

    def __init__(self, session: Session, synced: bool = False) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        if synced:
            options += ["--appendonly", "yes", "--appendfsync", "always"]
        self.process = session.start(TOOLS / "bench-redis/bin/redis-server", *options)
        self.process.until(
            "listening", lambda: "Ready to accept" in self.process.stdout.read_text()
        )

    def _call(self, *words: object) -> bytes:
        command = [TOOLS / "bench-redis/bin/redis-cli", "-p", self.port, "-e", "--raw", *words]
        return subprocess.check_output(list(map(str, command)), env={}).removesuffix(b"\n")

    def fresh(self) -> "Redis":
        self._call("FLUSHALL", "SYNC")
        self.settle()
        return self

    def settle(self) -> None:
        """Rewrites the log now, so that what came before does not bring that on later."""

        def is_quiet() -> bool:
            state = self._call("INFO", "persistence")
            return b"aof_rewrite_in_progress:0" in state and b"aof_rewrite_scheduled:0" in state

        self.process.until("ending a rewrite", is_quiet)
        self._call("BGREWRITEAOF")
        self.process.until("ending a rewrite", is_quiet)

    def records(self, partition: str) -> list[dict[str, int]]:
        """Jobwick's counters. Each value follows 16 bytes of version and expiry."""
        script = (
            "local values = redis.call('HVALS', KEYS[1]) "
            "for n, value in ipairs(values) do values[n] = value:sub(17) end return values"
        )
        lines = self._call("EVAL", script, 1, f"{{jobwick}}:records:{partition}").splitlines()
        return [json.loads(line) for line in lines]


def _serve(session: Session, kind: str, folder: Path, port: int, *options: str) -> None:
    command = [ROOT / "tests/rig/server", kind, folder, port, *options]
    server = session.start(*command, env={"JOBWICK_TOOLS": str(TOOLS)})

    def stop() -> None:
        # SIGKILL would leave PostgreSQL's children and its shared memory behind.
        server.send(signal.SIGQUIT if kind == "postgres" else signal.SIGTERM)
        server.running(120)

    def is_up() -> bool:
        log = server.stderr.read_text()
        return "ready to accept connections" in log or "process up" in log

    session.cleanup.callback(stop)
    # The first use installs it.
    server.until("listening", is_up, 600)


class Minio:
    """Its one bucket is named `test`."""

    KEY, SECRET = "jobwick", "minio-secret-key"

    def __init__(self, session: Session) -> None:
        folder, port = session.path("minio"), free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [ROOT / "tests/rig/server", "minio", folder, port]
        server = session.start(*command, env={"JOBWICK_TOOLS": str(TOOLS)})
        server.until("listening", self._is_up, 600)

    def _is_up(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"{self.url}/minio/health/cluster", timeout=5).close()
        except OSError:
            return False
        return True


class Postgres:
    """`settings` go to the server. Its one database is made by `fresh`."""

    kind = "postgres"
    terms = (
        "PostgreSQL 17 has `fsync` and `synchronous_commit` on, 512 MB of shared buffers, no TLS, "
        "and a new database for each turn."
    )

    def __init__(self, session: Session, *settings: str) -> None:
        self.session, self.port = session, free_port()
        self.url = self._url(self.port)
        folder = session.path("postgres")
        folder.mkdir()
        settings += ("fsync=on", "synchronous_commit=on", "shared_buffers=512MB", "ssl=off")
        _serve(session, "postgres", folder, self.port, *(f"--{s}" for s in settings))

    @staticmethod
    def _url(port: int, database: str = "bench") -> str:
        return f"postgres://postgres@127.0.0.1:{port}/{database}"

    def pooled(self) -> str:
        """Starts PgBouncer in transaction mode, and returns the database's URL through it."""
        folder, port = self.session.path("pgbouncer"), free_port()
        folder.mkdir()
        (folder / "upstream").write_text(str(self.port))
        _serve(self.session, "pgbouncer", folder, port)
        return self._url(port)

    def start(self, *statements: str, url: str = "") -> Process:
        options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        commands = (f"--command={statement}" for statement in statements)
        return self.session.start(TOOLS / "postgres/bin/psql", *options, *commands, url or self.url)

    def sql(self, *statements: str, url: str = "") -> str:
        client = self.start(*statements, url=url).finish(120 if self.session.quick else PATIENCE)
        return client.stdout.read_text().strip()

    def fresh(self) -> "Postgres":
        anew = ["DROP DATABASE IF EXISTS bench WITH (FORCE)", "CREATE DATABASE bench"]
        self.sql(*anew, url=self._url(self.port, "postgres"))
        return self

    def settle(self) -> None:
        """Leaves current statistics, and nothing that is still to be written."""
        if not self.session.quick:
            self.sql("VACUUM ANALYZE", "CHECKPOINT")

    def records(self, partition: str) -> list[dict[str, int]]:
        """Jobwick's counters."""
        query = (
            f"SELECT convert_from(value, 'UTF8') FROM jobwick.records WHERE part = '{partition}'"
        )
        return [json.loads(line) for line in self.sql(query).splitlines()]

    def at_once(self, call: str, count: int) -> None:
        """Makes the call `count` times in one statement."""
        made = self.sql(f"SELECT count({call}) FROM generate_series(1, {count})")
        expect("calls made", made, str(count))

    def _pgbench(self, script: list[str], *options: object, url: str = "") -> str:
        file = self.session.file("script.sql", iter(script))
        command = [TOOLS / "postgres/bin/pgbench", "--no-vacuum", "--file", file, *options]
        return self.session.run(*command, url or self.url).stdout.read_text()

    def singly(self, statement: str, count: int, connections: int) -> float:
        """Runs it `count` times, each in its own transaction. Returns the runs a second."""
        options = ["--client", connections, "--transactions", count // connections]
        summary = self._pgbench([f"{statement};"], "--protocol=prepared", *options)
        if f"processed: {count}/{count}\n" not in summary:
            raise Failure(f"pgbench did not make {count} calls\n{summary}")
        return float(summary.partition("tps = ")[2].split()[0])

    def paced(self, call: str, count: int, gap_ms: int, url: str = "") -> list[dict[str, int]]:
        """Makes one call at a time, in which `:n` is its number. Returns when each began."""
        script = ["\\set n :n + 1", f"SELECT {call};", f"\\sleep {gap_ms} ms"]
        log = self.session.path("log")
        options = ["--define=n=-1", "--transactions", count, "--log", "--log-prefix", log]
        self._pgbench(script, *options, url=url)
        (file,) = log.parent.glob(f"{log.name}.*")
        rows = (map(int, line.split()) for line in file.read_text().splitlines())
        return [
            {"n": n, "sent_ns": (seconds * 10**6 + micros - took) * 1000}
            for n, (_, _, took, _, seconds, micros) in enumerate(rows)
        ]

    def until(self, what: str, condition: str, patience: float = 60) -> None:
        deadline = time.monotonic() + patience
        while self.sql(f"SELECT {condition}") != "t":
            if time.monotonic() > deadline:
                raise Failure(f"{patience:.0f} s passed without {what}")
            time.sleep(0.1 if self.session.quick else 1)
