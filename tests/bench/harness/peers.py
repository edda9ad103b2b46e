"""The job runners that Jobwick is measured beside. Their scripts are in ../peers."""

import json
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod

from harness.databases import Postgres, Redis
from harness.process import PATIENCE, Process, expect
from harness.session import HERE, TOOLS, Session

NODE = TOOLS / "bench-node/bin/node"
SCRIPTS = TOOLS / "bench-scripts"
CORES = len(os.sched_getaffinity(0))


def npm_version(package: str) -> str:
    return str(json.loads((HERE / "peers/package.json").read_text())["dependencies"][package])


def debian_version(package: str) -> str:
    query = ["dpkg-query", "--show", "--showformat", "${source:Upstream-Version}", package]
    return subprocess.check_output(query, text=True).partition("+")[0]


class Peer(ABC):
    @abstractmethod
    def fill(self, count: int) -> None: ...

    @abstractmethod
    def worker(self) -> Process: ...

    @abstractmethod
    def is_empty(self) -> bool: ...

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


class RedisPeer(Peer):
    """Unless it is given a server, it has a fresh one that saves nothing."""

    keys: str
    """The keys that exist while a job is waiting or running."""

    def __init__(self, session: Session, server: Redis | None = None) -> None:
        server = server or Redis(session)
        self.session, self.port, self.redis = session, server.port, server.process

    def is_empty(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)) as redis:
            redis.sendall(f"EXISTS {self.keys}\r\n".encode())
            return redis.recv(64) == b":0\r\n"


class BullMQ(RedisPeer):
    keys = "bull:bench:wait bull:bench:active bull:bench:delayed"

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

    def fill_with(self, kind: str, count: int, url: str = "") -> None:
        self.session.run(*self.command("kind", count, kind, url))

    def counts(self) -> dict[str, int]:
        """The jobs in each state."""
        return dict(self.session.run(*self.command("count", 0)).lines()[0])

    def worker(self, slots: int = 100, rate: int | None = None) -> Process:
        return self.session.start(*self.command("work", slots, rate or ""))


class BullMQKeeping(BullMQ):
    """It keeps completed jobs, which is BullMQ's default."""

    def fill(self, count: int, origin: str = "") -> None:
        self.session.run(*self.command("keep", count))


class Sidekiq(RedisPeer):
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


class Celery(RedisPeer):
    keys = "celery unacked"
    python = TOOLS / "bench-celery/bin/python"
    script = HERE / "peers/celery_app.py"

    @classmethod
    def terms(cls) -> str:
        query = [str(cls.python), "-c", "import celery; print(celery.__version__)"]
        version = subprocess.check_output(query, text=True).strip()
        return (
            f"Celery {version} has the solo pool, which is its fastest for such jobs, and hiredis. "
            "It keeps no result, logs no job, and has no sandbox."
        )

    def fill(self, count: int) -> None:
        self.session.run(self.python, self.script, self.port, "fill", count)

    def worker(self) -> Process:
        return self.session.start(self.python, self.script, self.port, "work")


class Laravel(RedisPeer):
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


class Graphile(Peer):
    @staticmethod
    def terms() -> str:
        return (
            f"graphile-worker {npm_version('graphile-worker')} has the settings of its performance "
            "page: 24 slots, a local queue of 500, and batched completions and failures. It logs "
            "no job, and is timed only from its first job to its last. It keeps no history, has "
            "no sandbox, and returns a dead worker's jobs after four hours."
        )

    @staticmethod
    def enqueue(payload: str = "'{}'") -> str:
        return f"graphile_worker.add_job('drill', {payload}::json)"

    def __init__(self, session: Session, server: Postgres) -> None:
        self.session, self.server = session, server
        self.command = [NODE, SCRIPTS / "graphile.js", server.url]
        session.run(*self.command, "migrate")

    def fill(self, count: int) -> None:
        spec = """json_populate_record(NULL::graphile_worker.job_spec, '{"identifier": "drill"}')"""
        jobs = f"graphile_worker.add_jobs(array_fill({spec}, ARRAY[{count}]))"
        expect("jobs added", self.server.sql(f"SELECT count(*) FROM {jobs}"), str(count))

    def worker(self) -> Process:
        return self.session.start(*self.command, "work")

    def is_empty(self) -> bool:
        # Each look starts a client and a server process, which take CPU from the workers.
        time.sleep(0.1 if self.session.quick else 2)
        return self.server.sql("SELECT EXISTS (SELECT FROM graphile_worker._private_jobs)") == "f"


class Dbos(Peer):
    """Its jobs are workflows of `steps` steps, which return their numbers and are summed."""

    SLOTS = 200
    POOL = 20
    POLL_MS = 20

    @classmethod
    def terms(cls) -> str:
        return (
            f"DBOS {npm_version('@dbos-inc/dbos-sdk')} is the TypeScript library, which is faster "
            f"than the Python one. Each process has {cls.SLOTS} slots and {cls.POOL} connections, "
            f"and polls its queue every {cls.POLL_MS} ms. It logs no job, is timed only from its "
            "first job to its last, and has no sandbox."
        )

    def __init__(self, session: Session, server: Postgres, steps: int) -> None:
        self.session, self.server, self.steps = session, server, steps
        self.command = [NODE, SCRIPTS / "dbos.js", server.url]
        session.run(*self.command, "migrate", self.SLOTS, self.POLL_MS)

    def fill(self, count: int) -> None:
        self.session.run(*self.command, "fill", count, self.steps)

    def worker(self) -> Process:
        return self.session.start(*self.command, "work", self.POOL)

    def is_empty(self) -> bool:
        # Each look starts a client and a server process, which take CPU from the workers.
        time.sleep(0.1 if self.session.quick else 2)
        unfinished = "SELECT FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
        return self.server.sql(f"SELECT EXISTS ({unfinished})") == "f"

    def finish(self, workers: list[Process], count: int) -> float:
        seconds = super().finish(workers, count)
        total = sum(range(self.steps))
        right = f"SELECT count(*) FROM dbos.workflow_output WHERE output::json->>'json' = '{total}'"
        expect("workflows with the right result", self.server.sql(right), str(count))
        stored = self.server.sql("SELECT count(*) FROM dbos.operation_outputs")
        expect("steps that DBOS stored", stored, str(count * self.steps))
        return seconds


REDIS_TERMS = "Redis saves nothing to disk, so a crash of Redis loses every job in it."
