"""The servers of the soak, set to lose nothing that they have confirmed."""

import json
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from soak_network import SERVER, SUBNETS
from soak_support import ROOT, wait_for

RIG = ROOT / "tests/rig/server"
TOOLS = Path(os.environ.get("JOBWICK_TOOLS") or Path.home() / ".cache/jobwick-tools").resolve()

Envelope = dict[str, Any]


def children(parent: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def output(*command: str | Path) -> str | None:
    """What the command prints, or None if it fails."""
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return ended.stdout.strip() if ended.returncode == 0 else None


class Server(ABC):
    kind: ClassVar[str]
    client: ClassVar[Path]
    # The network is the soak's own, so every port is free.
    port: ClassVar[int]
    url: ClassVar[str]
    # What it logs when it has read its data back.
    recovery: ClassVar[str]
    process: subprocess.Popen[bytes]

    def __init__(self, folder: Path) -> None:
        self.folder, self.log = folder / "server", folder / "server.log"
        self.folder.mkdir()

    @classmethod
    def install(cls) -> None:
        if not cls.client.exists():
            subprocess.run([RIG, "install"], check=True)

    def start(self) -> None:
        with self.log.open("a") as log:
            command = [str(RIG), self.kind, str(self.folder), str(self.port), *self.arguments()]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(self.kind, lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, f"{self.kind} has ended:\n{self.log.read_text()}"

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def crash(self) -> None:
        """Kills all its processes, before any can tidy up."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        orphans = children(self.process.pid)
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        # The soak is its namespace's first process, so they have become its own.
        for orphan in orphans:
            os.waitpid(orphan, 0)

    def recoveries(self) -> int:
        return self.log.read_text().count(self.recovery)

    @abstractmethod
    def arguments(self) -> list[str]: ...

    @abstractmethod
    def answers(self) -> bool: ...

    @abstractmethod
    def enqueue(self, job: Envelope) -> bool:
        """Sends it as an application would. If that is not confirmed, it may still have worked."""

    @abstractmethod
    def cut(self, address: str) -> int:
        """Ends the connections from `address`, and counts them."""

    @abstractmethod
    def inbox(self) -> int: ...


class Postgres(Server):
    kind = "postgres"
    client = TOOLS / "postgres/bin/psql"
    port = 5432
    url = f"postgres://postgres@{SERVER}:{port}/postgres"
    recovery = "automatic recovery in progress"

    def arguments(self) -> list[str]:
        access = self.folder / "hba.conf"
        access.write_text(f"host all all {SUBNETS['server']}.0/24 trust\n")
        return ["-h", SERVER, "--fsync=on", "--lc_messages=C", f"--hba_file={access}"]

    def sql(self, *statements: str) -> str | None:
        commands = (f"--command={statement}" for statement in statements)
        url = f"{self.url}?sslmode=disable"
        return output(self.client, "-XAtq", "--set=ON_ERROR_STOP=1", *commands, url)

    def answers(self) -> bool:
        return self.sql("SELECT 1") == "1"

    @staticmethod
    def call(job: Envelope) -> str:
        options = {name: job[name] for name in job.keys() - {"job", "payload"}}
        words = (job["job"], json.dumps(job["payload"]), json.dumps(options))
        return "SELECT jobwick.enqueue('{}', '{}', '{}')".format(*words)

    def enqueue(self, job: Envelope) -> bool:
        return self.sql(self.call(job)) is not None

    def transact(self, jobs: list[Envelope], seconds: float, ending: str) -> bool:
        """Keeps the transaction open for a while, so that later ones overtake it."""
        pause = f"SELECT pg_sleep({seconds})"
        return self.sql("BEGIN", *map(self.call, jobs), pause, ending) is not None

    def cut(self, address: str) -> int:
        ended = self.sql(
            "SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) "
            f"FROM pg_stat_activity WHERE client_addr = '{address}'"
        )
        return int(ended or 0)

    def inbox(self) -> int:
        return int(self.sql("SELECT count(*) FROM jobwick.inbox") or -1)


class Redis(Server):
    kind = "redis"
    client = TOOLS / "redis/bin/redis-cli"
    port = 6379
    url = f"redis://{SERVER}:{port}"
    recovery = "DB loaded from append only file"

    def arguments(self) -> list[str]:
        return f"--bind {SERVER} --protected-mode no --appendonly yes --appendfsync always".split()

    def command(self, *words: str) -> str | None:
        return output(self.client, "-e", "-h", SERVER, "-p", str(self.port), *words)

    def answers(self) -> bool:
        return self.command("PING") == "PONG"

    def enqueue(self, job: Envelope) -> bool:
        return self.command("XADD", "{jobwick}:inbox", "*", "body", json.dumps(job)) is not None

    def cut(self, address: str) -> int:
        fields = (self.command("CLIENT", "LIST") or "").split()
        peers = [field[5:] for field in fields if field.startswith(f"addr={address}:")]
        return sum(int(self.command("CLIENT", "KILL", "ADDR", peer) or 0) for peer in peers)

    def inbox(self) -> int:
        return int(self.command("XLEN", "{jobwick}:inbox") or -1)


SERVERS: dict[str, type[Server]] = {"postgres": Postgres, "redis": Redis}
