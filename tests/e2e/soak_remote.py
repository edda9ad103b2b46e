"""The soak of PostgreSQL and Redis. soak.py runs it, as the first process of its namespaces."""

import itertools
import json
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from soak_ledger import Ledger, Trap
from soak_network import Host, make_bridges
from soak_servers import SERVERS, Envelope, Postgres
from soak_support import DRILL, JOBWICK, Project, wait_for

VISIBILITY = 3
ATTEMPTS = 3
LIMIT = 2
MEMBERS_A_SECOND = 10
# What becomes of a job: a flaky one fails once, and the last two end among the failed jobs.
FATES = {"ok": 16, "flaky": 2, "fail": 1, "permanent": 1}


@dataclass
class Job:
    kind: str
    key: str
    fate: str
    made: float
    group: str | None
    delay: int
    # A job is unsure if its sender got no answer. It may run, but need not.
    state: Literal["unsure", "accepted", "rolled back"] = "unsure"

    @property
    def is_doomed(self) -> bool:
        return self.fate in ("fail", "permanent")


class Worker:
    def __init__(self, number: int, folder: Path) -> None:
        self.host, self.folder, self.name = Host(number), folder, f"worker-{number}"
        self.address = self.host.address("ledger")
        self.start()

    def start(self) -> None:
        # The `then` job is left on its queue, for a last worker whose record of it no fault loses.
        work = [str(JOBWICK), "work", "--concurrency=8", "--queue=default,ordered"]
        with (self.folder / f"{self.name}.log").open("a") as log:
            self.process = subprocess.Popen([*self.host.enter, *work], cwd=self.folder, stderr=log)

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()


class RemoteSoak(Project):
    maxDiff = None

    def __init__(self, backend: str, folder: Path, seconds: int, seed: int) -> None:
        super().__init__("test_no_job_is_lost")
        self.server = SERVERS[backend](folder)
        self.folder, self.seconds, self.seed = folder, seconds, seed
        self.dice = random.Random(seed)
        self.jobs: list[Job] = []
        self.numbers = itertools.count()
        self.enough = threading.Event()
        self.interrupted: list[str] = []
        self.rollbacks = 0

    def setUp(self) -> None:
        make_bridges()
        self.ledger = Ledger()
        self.addCleanup(self.ledger.server_close)
        self.addCleanup(self.ledger.shutdown)
        self.server.start()
        self.addCleanup(self.server.stop)
        drill = (
            f'plugin = "{DRILL}", http = ["{self.ledger.url}"], '
            f'attempts = {ATTEMPTS}, backoff = "200ms"'
        )
        (self.folder / "jobwick.toml").write_text(f"""
            [backend]
            kind = "{self.server.kind}"
            url = "{self.server.url}"
            tls = false
            visibility = "{VISIBILITY}s"
            [queues]
            ordered = {{ fifo = true }}
            [jobs]
            plain = {{ {drill} }}
            ordered = {{ {drill}, queue = "ordered" }}
            limited = {{ {drill}, concurrency = {LIMIT} }}
            member = {{ {drill}, rate = "{MEMBERS_A_SECOND}/s" }}
            report = {{ {drill}, queue = "reports" }}
        """)
        self.lines("provision")
        self.workers = [Worker(number, self.folder) for number in range(3)]
        for worker in self.workers:
            self.addCleanup(worker.host.close)
            self.addCleanup(worker.kill)

    # The load

    def job(self, dice: random.Random, kind: str, group: str | None = None, delay: int = 0) -> Job:
        [fate] = dice.choices(list(FATES), list(FATES.values()))
        job = Job(kind, f"{kind}/{next(self.numbers)}", fate, time.monotonic(), group, delay)
        self.jobs.append(job)
        return job

    def payload(self, job: Job) -> dict[str, str]:
        ping = f"{self.ledger.url}/{job.key}{'?flaky' if job.fate == 'flaky' else ''}"
        return {"key": job.key, "ping": ping, "do": job.fate if job.is_doomed else "ok"}

    def envelope(self, job: Job) -> Envelope:
        fields = {"job": job.kind, "payload": self.payload(job)}
        options = {"group": job.group, "delay": job.delay}
        return fields | {name: value for name, value in options.items() if value}

    def send(self, jobs: list[Job], *options: str) -> None:
        sent = subprocess.run(
            [JOBWICK, "send", jobs[0].kind, "--from=-", "--format=jsonl", *options],
            input="".join(f"{json.dumps(self.payload(job))}\n" for job in jobs).encode(),
            cwd=self.folder,
            capture_output=True,
            timeout=120,
        )
        for job in jobs if sent.returncode == 0 else []:
            job.state = "accepted"

    def send_by_command(self, dice: random.Random) -> None:
        group, delay = f"sent-{dice.randrange(3)}", dice.randint(1, 4)
        self.send([self.job(dice, "plain") for _ in range(15)])
        self.send([self.job(dice, "ordered", group) for _ in range(4)], f"--group={group}")
        self.send([self.job(dice, "limited") for _ in range(4)])
        self.send([self.job(dice, "plain", delay=delay) for _ in range(3)], f"--delay={delay}s")
        self.enough.wait(1.2)

    def send_to_inbox(self, dice: random.Random) -> None:
        [kind] = dice.choices(["plain", "ordered", "limited"], [5, 4, 1])
        group = f"inbox-{dice.randrange(4)}" if kind == "ordered" else None
        job = self.job(dice, kind, group, dice.choice([0, 0, 0, 2]) if kind == "plain" else 0)
        if self.server.enqueue(self.envelope(job)):
            job.state = "accepted"
        self.enough.wait(0.08)

    def send_in_transaction(self, dice: random.Random) -> None:
        assert isinstance(self.server, Postgres)
        for ending in ("ROLLBACK", "COMMIT"):
            jobs = [self.job(dice, "plain") for _ in range(3)]
            envelopes = [self.envelope(job) for job in jobs]
            is_done = self.server.transact(envelopes, dice.uniform(0, 1), ending)
            self.rollbacks += is_done and ending == "ROLLBACK"
            for job in jobs:
                if ending == "ROLLBACK":
                    job.state = "rolled back"
                elif is_done:
                    job.state = "accepted"
        self.enough.wait(0.2)

    def produce(self, send: Callable[[random.Random], None]) -> None:
        dice = random.Random(f"{self.seed} {send.__name__}")
        while not self.enough.is_set():
            send(dice)

    # The faults. Each checks that it has happened, and says what it did.

    def catch(self, worker: Worker, *kinds: str) -> Trap:
        trap = self.ledger.trap = Trap(worker.address, kinds)
        self.addCleanup(trap.release.set)
        self.interrupted.append(wait_for(f"{worker.name} to start a job", lambda: trap.key))
        return trap

    def kill(self) -> str:
        worker = self.dice.choice(self.workers)
        trap = self.catch(worker, "plain", "ordered")
        self.assertEqual(worker.kill(), -signal.SIGKILL)
        trap.release.set()
        worker.start()
        return f"{worker.name}, while it ran {trap.key}"

    def cut(self) -> str:
        def cut_all() -> int:
            return sum(self.server.cut(worker.host.address("server")) for worker in self.workers)

        return f"{wait_for('a connection to cut', cut_all)} connections"

    def partition(self) -> str:
        worker = self.dice.choice(self.workers)
        trap = self.catch(worker, self.dice.choice(["plain", "ordered"]))
        worker.host.partition()
        start = time.monotonic()
        self.assertFalse(worker.host.reaches_server(self.server.port))
        wait_for(
            f"another worker to take over {trap.key}",
            lambda: any(visit.address != worker.address for visit in self.ledger.visits[trap.key]),
        )
        # The job ends on the lost worker too, which reports it late.
        trap.release.set()
        time.sleep(max(0, start + VISIBILITY + self.dice.uniform(1, 2) - time.monotonic()))
        worker.host.heal()
        seconds = time.monotonic() - start
        wait_for("the partition to heal", lambda: worker.host.reaches_server(self.server.port))
        return f"{worker.name} for {seconds:.1f} s, and another took over {trap.key}"

    def crash(self) -> str:
        recoveries, start = self.server.recoveries(), time.monotonic()
        self.server.crash()
        self.assertFalse(self.server.answers())
        time.sleep(self.dice.uniform(0, 2))
        self.server.start()
        self.assertEqual(self.server.recoveries(), recoveries + 1)
        return f"{self.server.kind} recovered after {time.monotonic() - start:.1f} s"

    def cause_faults(self) -> Counter[str]:
        faults, start = [self.kill, self.cut, self.partition, self.crash], time.monotonic()
        counts: Counter[str] = Counter()
        while counts.total() < 2 * len(faults) or time.monotonic() < start + self.seconds:
            if counts.total() % len(faults) == 0:
                self.dice.shuffle(faults)
            fault = faults[counts.total() % len(faults)]
            time.sleep(self.dice.uniform(0.5, 2))
            did = fault()
            print(f"{time.monotonic() - start:6.1f} s  {fault.__name__}: {did}", flush=True)
            counts[fault.__name__] += 1
            self.assert_workers_are_alive()
        return counts

    # The checks

    def assert_workers_are_alive(self) -> None:
        for worker in self.workers:
            self.assertIsNone(worker.process.poll(), f"{worker.name} has ended by itself")

    def wait_for_every_worker(self) -> None:
        now, seen = time.monotonic(), self.ledger.last_seen
        wait_for(
            "every worker to run a job",
            lambda: all(seen[worker.address] > now for worker in self.workers),
        )

    def backlog(self) -> dict[str, Any]:
        status = self.jobwick("status")
        found = {
            f"{queue['name']} {count}": queue[count]
            for queue in status["queues"]
            for count in ("ready", "hidden", "delayed", "waiting")
        }
        found |= {"lines": status["waiting"], "inbox": self.server.inbox()}
        return {name: value for name, value in found.items() if value}

    def drain(self) -> None:
        """The workers that met the faults must finish all but the `then` job."""
        # A job that a fault has caught between two steps may wait for a minute.
        give_up = time.monotonic() + 180
        while set(backlog := self.backlog()) != {"reports ready"}:
            self.assertLess(time.monotonic(), give_up, f"the queues hold {backlog}")
            self.assert_workers_are_alive()
            time.sleep(1)
        for worker in self.workers:
            worker.process.terminate()
        self.assertEqual([worker.process.wait(60) for worker in self.workers], [0, 0, 0])
        self.work_until_empty(60)
        self.assertEqual(self.backlog(), {})

    def needs(self, job: Job) -> int:
        """How often it runs if no fault meets it."""
        return {"flaky": 2, "fail": ATTEMPTS}.get(job.fate, 1)

    def check_runs(self) -> None:
        visits, wrong = self.ledger.visits, defaultdict(list)
        for job in self.jobs:
            runs = visits[job.key]
            if job.state == "rolled back" and runs:
                wrong["ran though rolled back"].append(job.key)
            elif job.state == "accepted" and not runs:
                wrong["never ran"].append(job.key)
            elif 0 < len(runs) < self.needs(job):
                wrong["was not retried"].append(job.key)
            elif runs and runs[0].time < job.made + job.delay - 0.05:
                wrong["ran early"].append(job.key)
        for key in self.interrupted:
            if len(visits[key]) < 2:
                wrong["was interrupted and did not run again"].append(key)
        self.assertEqual(dict(wrong), {})
        if isinstance(self.server, Postgres):
            self.assertGreater(self.rollbacks, 0)

    def check_order(self) -> None:
        """Repeats aside, a job starts only when the one before it has had all its attempts."""
        last: dict[str, Job] = {}
        visits, overtaken = self.ledger.visits, []
        for job in self.jobs:
            if job.group and job.state == "accepted":
                before, last[job.group] = last.get(job.group), job
                if before and visits[job.key] and len(visits[before.key]) >= self.needs(before):
                    ended = visits[before.key][self.needs(before) - 1]
                    if visits[job.key][0].time < ended.time:
                        overtaken.append(f"{job.key} overtook {before.key} in {job.group}")
        self.assertEqual(overtaken, [])
        self.assertEqual({group.partition("-")[0] for group in last}, {"sent", "inbox"})

    def check_failures(self) -> None:
        doomed = [job.key for job in self.jobs if job.is_doomed and self.ledger.visits[job.key]]
        failed = self.lines("failed", "list", f"--limit={2 * len(self.jobs)}")
        self.assertCountEqual([job["payload"]["key"] for job in failed], doomed)
        self.assertEqual(self.jobwick("status")["failed"], len(doomed))

    def check_batch(self) -> None:
        members = [job for job in self.jobs if job.kind == "member"]
        failing = sum(job.is_doomed for job in members)
        batch = self.jobwick("batch", "show", "soak")
        self.assertEqual(batch["state"], "complete")
        self.assert_counts(batch, len(members), failing)
        # Like any job it may arrive twice, but then with the same id.
        reports = self.lines("jobs", "list", "--job=report")
        self.assertEqual(len({report["id"] for report in reports}), 1)
        for report in reports:
            self.assertEqual(report["state"], "succeeded")
            self.assert_counts(report["result"], len(members), failing)

    def tell(self, faults: Counter[str]) -> None:
        visits = self.ledger.visits
        (self.folder / "visits.txt").write_text(
            "".join(f"{job} {visits[job.key]}\n" for job in self.jobs)
        )
        states = Counter(job.state for job in self.jobs)
        twice = sum(len(visits[job.key]) > self.needs(job) for job in self.jobs)
        for counts in (faults, states):
            print(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
        print(f"{twice} ran twice or more, retries aside")
        print(f"at most {self.ledger.most_limited} ran at once under a limit of {LIMIT}")

    def test_no_job_is_lost(self) -> None:
        # Its rate spreads the batch over most of the faults.
        size = max(self.seconds, 30) * MEMBERS_A_SECOND * 2 // 3
        members = [self.job(self.dice, "member") for _ in range(size)]
        self.send(members, "--batch=soak", "--then=report")
        self.assertEqual(members[0].state, "accepted")

        senders = [self.send_by_command, self.send_to_inbox]
        if isinstance(self.server, Postgres):
            senders.append(self.send_in_transaction)
        with ThreadPoolExecutor(len(senders)) as threads:
            producers = [threads.submit(self.produce, send) for send in senders]
            try:
                self.wait_for_every_worker()
                wait_for("the limit to be reached", lambda: self.ledger.most_limited >= LIMIT)
                time.sleep(1)
                # Later, a slot may be given away while its first holder still runs.
                self.assertEqual(self.ledger.most_limited, LIMIT)
                faults = self.cause_faults()
                self.wait_for_every_worker()
            finally:
                self.enough.set()
                for producer in producers:
                    producer.result()
        try:
            self.drain()
        finally:
            self.tell(faults)
        for check in (self.check_runs, self.check_order, self.check_failures, self.check_batch):
            with self.subTest(check.__name__):
                check()
