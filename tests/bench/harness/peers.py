"""The job runners that keep their queues in Redis. Their scripts are in ../peers."""

import json
import os
import signal
import socket
import subprocess
from abc import ABC, abstractmethod

from harness.process import PATIENCE, Process, expect
from harness.session import HERE, TOOLS, Session

NODE = TOOLS / "bench-node/bin/node"
SCRIPTS = TOOLS / "bench-scripts"
REDIS = TOOLS / "bench-redis/bin/redis-server"
CORES = len(os.sched_getaffinity(0))


def npm_version(package: str) -> str:
    return str(json.loads((HERE / "peers/package.json").read_text())["dependencies"][package])


def debian_version(package: str) -> str:
    query = ["dpkg-query", "--show", "--showformat", "${source:Upstream-Version}", package]
    return subprocess.check_output(query, text=True).partition("+")[0]


class Peer(ABC):
    """Each has a fresh Redis."""

    keys: str
    """The keys that exist while a job is waiting or running."""

    def __init__(self, session: Session) -> None:
        self.session = session
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port: int = spare.getsockname()[1]
        self.redis = session.start(REDIS, "--bind", "127.0.0.1", "--port", self.port, "--save", "")
        self.redis.until("listening", lambda: "Ready to accept" in self.redis.stdout.read_text())

    @abstractmethod
    def fill(self, count: int) -> None: ...

    @abstractmethod
    def worker(self) -> Process: ...

    def is_empty(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)) as redis:
            redis.sendall(f"EXISTS {self.keys}\r\n".encode())
            return redis.recv(64) == b":0\r\n"

    def finish(self, workers: list[Process], count: int) -> float:
        """Checks that all jobs ran. Returns the seconds from the first to the last."""
        workers[0].until("emptying the queue", self.is_empty, PATIENCE)
        for worker in workers:
            # One that found the queue empty may still be starting.
            worker.ready().send(signal.SIGTERM)
        tallies = [worker.finish(60).lines()[-1] for worker in workers]
        expect(f"jobs that {type(self).__name__} ran", sum(t["ran"] for t in tallies), count)
        busy = [tally for tally in tallies if tally["ran"]]
        return float(max(t["last_ns"] for t in busy) - min(t["first_ns"] for t in busy)) / 1e9


class BullMQ(Peer):
    keys = "bull:bench:wait bull:bench:active"

    @staticmethod
    def terms() -> str:
        return (
            f"BullMQ {npm_version('bullmq')} removes completed jobs, unless its row says that it "
            "keeps them. It returns a dead worker's jobs, but has no sandbox and no limit on a "
            "job's time or memory."
        )

    def command(self, *arguments: object) -> list[object]:
        return [NODE, SCRIPTS / "bullmq.js", self.port, *arguments]

    def fill(self, count: int, origin: str = "") -> None:
        self.session.run(*self.command("fill", count, origin))

    def worker(self, slots: int = 100) -> Process:
        return self.session.start(*self.command("work", slots))


class BullMQKeeping(BullMQ):
    """It keeps completed jobs, which is BullMQ's default."""

    def fill(self, count: int, origin: str = "") -> None:
        self.session.run(*self.command("keep", count))


class Sidekiq(Peer):
    keys = "queue:default"
    script = HERE / "peers/sidekiq.rb"

    @staticmethod
    def terms() -> str:
        return (
            f"Sidekiq {debian_version('ruby-sidekiq')} runs without Rails and logs no job. It "
            "loses a killed worker's jobs, and has no sandbox and no limit on time or memory."
        )

    def env(self) -> dict[str, str]:
        return {"REDIS_URL": f"redis://127.0.0.1:{self.port}"}

    def fill(self, count: int) -> None:
        self.session.run("ruby", self.script, count, env=self.env())

    def worker(self) -> Process:
        options = ["--environment", "production", "--concurrency", "10", "--require", self.script]
        return self.session.start("sidekiq", *options, env=self.env())


class Laravel(Peer):
    keys = "queues:default queues:default:reserved"

    @staticmethod
    def terms() -> str:
        return (
            f"Laravel {debian_version('php-laravel-framework')} runs with phpredis and OPcache, "
            "and no application around its worker. It returns a dead worker's jobs and kills a "
            "worker whose job times out, but has no sandbox."
        )

    def command(self, *arguments: object) -> list[object]:
        script = HERE / "peers/laravel.php"
        return ["php", "-d", "opcache.enable_cli=1", script, self.port, *arguments]

    def fill(self, count: int, *origin: str) -> None:
        self.session.run(*self.command("fill", count, *origin))

    def worker(self) -> Process:
        return self.session.start(*self.command("work"))


REDIS_TERMS = "Redis saves nothing to disk, so a crash of Redis loses every job in it."
