"""Runs the documentation of the PostgreSQL and Redis backends on real servers. Start `servers`."""

from __future__ import annotations

import functools
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
import unittest
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from producers_support import PATIENCE, REPO, Sink, examples

from docs import JOBWICK, TOOLS, blocks, end_group, free_port

Json = dict[str, Any]
Job = tuple[str, Any]
Done = subprocess.CompletedProcess[str]

# A page that gains an example fails here, or in `Pages`, until a test takes it.
(PG_CONFIG,) = examples("postgres.md", "toml")
(PG_SET_UP,) = examples("postgres.md", "sh")
TRANSACTION, TRIGGER, EVENT, *GRANTS = examples("postgres.md", "sql")
PRODUCER_GRANTS, WORKER_GRANTS, RELEASE_GRANTS = GRANTS
(PSYCOPG,) = examples("postgres.md", "python")
(NODE,) = examples("postgres.md", "js")
(DB_FACADE,) = examples("postgres.md", "php")
REDIS_CONFIG, LARAVEL_CONFIG = examples("redis.md", "toml")
REDIS_SET_UP, XADD = examples("redis.md", "sh")
(DISPATCH,) = examples("redis.md", "php")
(ACL,) = examples("redis.md", "text")
(MIGRATE,) = examples("backends.md", "sh")
LANGUAGES = {
    "postgres.md": {"toml", "sh", "sql", "python", "js", "php"},
    "redis.md": {"toml", "sh", "php", "text"},
    "backends.md": {"sh"},
}

PROBE = REPO / "target/plugins/probe.wasm"
TRIAL = REPO / "target/plugins/trial.wasm"
LARAVEL = ("php", str(Path(__file__).with_name("servers_laravel.php")))
PSQL = (str(TOOLS / "postgres/bin/psql"), "-XqAt", "-v", "ON_ERROR_STOP=1")
HOUR, DAY = 3600, 86400
SERVERS = ExitStack()


def tearDownModule() -> None:
    SERVERS.close()


def wait_for(what: str, condition: Callable[[], object], seconds: float = PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)


def changed(example: str, old: str, new: str) -> str:
    assert example.count(old) == 1, f"{old!r} is not once in:\n{example}"
    return example.replace(old, new)


def mentioned(page: str, start: str) -> str:
    """The only piece of code in the page's prose that starts so."""
    (code,) = re.findall(f"`({re.escape(start)}[^`]*)`", (REPO / "docs" / page).read_text())
    return str(code)


def welcomed(user: int) -> Job:
    return "welcome", {"user": user}


def succeeded(done: Done) -> str:
    assert done.returncode == 0, f"{shlex.join(done.args)}:\n{done.stdout}{done.stderr}"
    return done.stdout


@dataclass
class Server:
    port: int
    folder: Path
    process: subprocess.Popen[bytes]


@contextmanager
def server(kind: str, ready: str, *arguments: str, upstream: int = 0) -> Iterator[Server]:
    """One of the rig's servers, once it has logged `ready`."""
    with tempfile.TemporaryDirectory(prefix="jobwick-servers-") as name:
        folder, port = Path(name), free_port()
        (folder / "upstream").write_text(str(upstream))
        log = folder / "log"
        command = [str(REPO / "tests/rig/server"), kind, name, str(port), *arguments]
        with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
            try:
                # A first run installs the server.
                wait_for(kind, lambda: ready in log.read_text() or process.poll() is not None, 600)
                assert process.poll() is None, log.read_text()
                yield Server(port, folder, process)
            finally:
                process.send_signal(signal.SIGQUIT if kind == "postgres" else signal.SIGKILL)


def administer(port: int, *statements: str, database: str = "postgres") -> None:
    url = f"postgres://postgres@127.0.0.1:{port}/{database}"
    subprocess.run([*PSQL, url], input=";".join(statements), text=True, check=True)


@functools.cache
def postgres() -> int:
    """The port of a server with four plain roles: `deployer` makes the schema."""
    ready = "ready to accept connections"
    port = SERVERS.enter_context(server("postgres", ready, "-c", "fsync=on")).port
    roles = ("deployer", "shop", "jobs", "deploy")
    administer(port, *(f"CREATE ROLE {role} LOGIN" for role in roles))
    return port


@functools.cache
def pgbouncer() -> int:
    pooler = SERVERS.enter_context(server("pgbouncer", "process up", upstream=postgres()))
    (pooler.folder / "users").write_text('"deployer" ""\n"shop" ""\n"jobs" ""\n')
    pooler.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: "SIGHUP" in (pooler.folder / "log").read_text())
    return pooler.port


class Shop(unittest.TestCase):
    """A project's folder, and a shell in it."""

    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.sink = self.enterContext(Sink())
        (self.folder / "jobwick").symlink_to(JOBWICK)
        # The caller's own settings could name a real database.
        kept = os.environ.keys() & {"HOME", "XDG_CACHE_HOME", "PYTHONPATH"}
        self.environment = {name: os.environ[name] for name in kept}
        self.environment["PATH"] = f"{self.folder}:{TOOLS}/redis/bin:{os.environ['PATH']}"

    def configure(self, config: str) -> None:
        jobs = (
            f"[jobs.{job}]\nplugin = '{PROBE}'\n{self.sink.settings(job)}"
            for job in ("welcome", "remind")
        )
        (self.folder / "jobwick.toml").write_text("\n".join([config, *jobs]))

    def attempt(self, *command: str, stdin: str = "", **environment: str) -> Done:
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def output(self, *command: str, stdin: str = "", **environment: str) -> str:
        return succeeded(self.attempt(*command, stdin=stdin, **environment))

    def json(self, *arguments: str) -> list[Json]:
        return list(map(json.loads, self.output("jobwick", "--json", *arguments).splitlines()))

    def doctor(self) -> str:
        """Its notes. It must find no problem."""
        done = self.attempt("jobwick", "doctor")
        succeeded(done)
        return done.stderr

    def states(self) -> dict[str, str]:
        return {job["id"]: job["state"] for job in self.json("jobs", "list")}

    def assert_fails(self, done: Done, reason: str) -> None:
        self.assertIn(reason, done.stdout + done.stderr)
        self.assertNotEqual(done.returncode, 0)

    @contextmanager
    def worker(self, script: str = "jobwick work", **environment: str) -> Iterator[None]:
        """Runs a script whose last line is a worker, which must have nothing to warn of."""
        *first, last = script.splitlines()
        log = self.folder / "worker.log"
        with (
            log.open("w") as file,
            subprocess.Popen(
                ["sh", "-ec", "\n".join([*first, f"exec {last}"])],
                cwd=self.folder,
                env=self.environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                text=True,
                start_new_session=True,
            ) as shell,
        ):
            try:
                wait_for(last, lambda: "ready for" in log.read_text() or shell.poll() is not None)
                self.assertIsNone(shell.poll(), log.read_text())
                yield
                shell.terminate()
                self.assertEqual(shell.wait(PATIENCE), 0, log.read_text())
                self.assertNotRegex(log.read_text(), r"WARN|ERROR")
            except AssertionError as error:
                error.add_note(f"The worker's log:\n{log.read_text()}")
                raise
            finally:
                end_group(shell)

    def assert_ran(self, *jobs: Job) -> None:
        """Waits for a running worker to have run these, and no others."""
        wait_for(f"{jobs}", lambda: len(self.sink.jobs) >= len(jobs), 30)
        self.assertCountEqual(self.sink.jobs, jobs)

    def assert_runs(self, *jobs: Job) -> None:
        """Drains the queues, in which these must be all that is due."""
        self.sink.jobs.clear()
        self.output("jobwick", "work", "--until-empty")
        self.assertCountEqual(self.sink.jobs, jobs)

    def assert_scheduled(self, job: str, seconds: float) -> Json:
        """The only delayed job is of this type, and was recently sent with this delay."""
        (found,) = self.json("scheduled", "list")
        self.assertEqual(found["job"], job)
        left = datetime.fromisoformat(found["due"]).timestamp() - time.time()
        self.assertTrue(seconds - PATIENCE < left <= seconds, found)
        return found

    def start_trial(self, config: str) -> str:
        """Gives the id of a job that sleeps until user 7 has subscribed."""
        mail = "[mail]\ntransport = 'folder'\nfrom = 'shop@example.com'"
        trial = f"[jobs.trial]\nplugin = '{TRIAL}'\nonce = true\nmail = true"
        self.configure("\n".join([config, mail, trial]))
        (sent,) = self.json("send", "trial", '{"user": 7, "email": "ada@example.com"}')
        self.assert_runs()
        self.assertEqual(self.states()[sent["id"]], "sleeping")
        return str(sent["id"])

    def assert_subscribes(self, trial: str) -> None:
        """Drains the queues, after which the trial must have got its event."""
        self.assert_runs()
        (shown,) = self.json("jobs", "show", trial)
        self.assertEqual((shown["state"], shown["result"]), ("succeeded", "subscribed to pro"))
        self.assertEqual(self.json("failed", "list"), [])

    def check_only_one_can_release(self, **environment: str) -> None:
        """`environment` has the login that may, and the workers' own may not."""
        push = ("jobwick", "release", "push", "welcome")
        self.assertNotEqual(self.attempt(*push).returncode, 0)
        self.assertEqual(self.json("release", "list"), [])
        self.output(*push, **environment)
        (release,) = self.json("release", "list")
        self.assertEqual(release["state"], "current")

    def check_migration(self, config: str, **environment: str) -> None:
        """Follows the steps, with `environment` for the commands of the third."""

        def send(user: int, *options: str) -> Json:
            return self.json("send", "welcome", json.dumps({"user": user}), *options)[0]

        def migrate() -> Done:
            return self.attempt("sh", "-ec", MIGRATE, **environment)

        self.configure("")
        send(1)
        send(2, "--expire", "1ms")
        self.assert_runs(welcomed(1))
        self.output("jobwick", "pause", "remind")
        send(3, "--unique", "three")
        send(4, "--delay", "1h")
        self.output("jobwick", "send", "remind", '{"user": 5}')
        before = self.states()
        self.assertCountEqual(
            before.values(), ["succeeded", "failed", "waiting", "scheduled", "waiting"]
        )

        self.configure(config)
        succeeded(migrate())
        self.after_provision()
        self.assertEqual(self.states(), before)
        succeeded(migrate())
        self.assertEqual(self.states(), before)
        self.assertTrue(send(3, "--unique", "three")["duplicate"])
        self.assert_scheduled("welcome", HOUR)

        self.sink.jobs.clear()
        with self.worker():
            self.assert_ran(welcomed(3))
            self.assert_fails(migrate(), "stop the workers")
            self.assert_ran(welcomed(3))
            self.output("jobwick", "resume", "remind")
            self.assert_ran(welcomed(3), ("remind", {"user": 5}))
        self.configure("")
        self.assertEqual(self.states(), {})

    def after_provision(self) -> None:
        """Whatever the backend's page asks for before a worker may connect."""


class Pages(unittest.TestCase):
    def test_no_example_is_left_out(self) -> None:
        for page, languages in LANGUAGES.items():
            found = blocks((REPO / "docs" / page).read_text())
            self.assertEqual({block.language for block in found}, languages, page)


class Database(Shop):
    """A new database, in which `shop` owns `users`. The runner connects as `jobs`."""

    def port(self) -> int:
        return postgres()

    def setUp(self) -> None:
        super().setUp()
        self.database = f"shop_{uuid.uuid4().hex}"
        administer(postgres(), f"CREATE DATABASE {self.database}")
        self.administer(
            f"GRANT CREATE ON DATABASE {self.database} TO deployer",
            "GRANT CREATE ON SCHEMA public TO shop",
        )
        self.sql("shop", "CREATE TABLE users (id integer PRIMARY KEY, email text)")
        self.environment["DATABASE_URL"] = self.url("jobs")
        self.configure(PG_CONFIG)

    def url(self, role: str) -> str:
        return f"postgres://{role}@127.0.0.1:{self.port()}/{self.database}"

    def administer(self, *statements: str) -> None:
        administer(postgres(), *statements, database=self.database)

    def sql(self, role: str, script: str, *options: str) -> str:
        return self.output(*PSQL, *options, self.url(role), stdin=script)

    def provision(self) -> None:
        self.output("jobwick", "provision", DATABASE_URL=self.url("deployer"))
        self.after_provision()

    def after_provision(self) -> None:
        self.sql("deployer", PRODUCER_GRANTS + WORKER_GRANTS)


class PostgresSetUp(Database):
    def check_set_up(self) -> None:
        self.environment["DATABASE_URL"] = self.url("deployer")
        self.assert_fails(self.attempt("jobwick", "work", "--until-empty"), "jobwick provision")
        with self.worker(PG_SET_UP):
            self.output("jobwick", "send", "welcome", '{"user": 7}')
            self.assert_ran(welcomed(7))

    def test_a_role_that_may_create(self) -> None:
        self.check_set_up()

    def test_a_role_that_owns_an_empty_schema(self) -> None:
        self.administer(
            f"REVOKE CREATE ON DATABASE {self.database} FROM deployer",
            "CREATE SCHEMA jobwick AUTHORIZATION deployer",
        )
        self.check_set_up()

    def test_the_printed_sql(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            url = f"postgres://deployer@127.0.0.1:{unused.getsockname()[1]}/shop"
            script = self.output("jobwick", "provision", "--sql", DATABASE_URL=url)
            self.assertEqual(select.select([unused], [], [], 0)[0], [], "it connected")
        self.sql("deployer", script, "--single-transaction", "--file=-")
        self.after_provision()
        self.doctor()
        self.sql("shop", TRANSACTION)
        self.assert_runs(welcomed(7))

    def test_a_producer_can_only_send(self) -> None:
        self.provision()
        self.sql("shop", TRANSACTION)
        tables = self.sql("jobs", "SELECT tablename FROM pg_tables WHERE schemaname = 'jobwick'")
        self.assertIn("inbox", tables.split())
        for table in tables.split():
            for statement in ("TABLE {}", "DELETE FROM {}", "INSERT INTO {} DEFAULT VALUES"):
                script = statement.format(f"jobwick.{table}")
                done = self.attempt(*PSQL, self.url("shop"), stdin=script)
                self.assert_fails(done, "permission denied")
        # Any other function runs with its caller's rights, and so gets no further.
        elevated = "SELECT proname FROM pg_proc WHERE pronamespace = 'jobwick'::regnamespace"
        elevated += " AND prosecdef AND has_function_privilege(oid, 'EXECUTE')"
        self.assertCountEqual(self.sql("shop", elevated).split(), ["enqueue", "event"])
        self.assert_runs(welcomed(7))

    def test_each_grant_is_needed(self) -> None:
        self.provision()
        for grant in (PRODUCER_GRANTS + WORKER_GRANTS).splitlines():
            with self.subTest(grant):
                self.sql("deployer", changed(changed(grant, "GRANT", "REVOKE"), " TO ", " FROM "))
                if grant in PRODUCER_GRANTS:
                    done = self.attempt(*PSQL, self.url("shop"), stdin=TRANSACTION)
                else:
                    done = self.attempt("jobwick", "doctor")
                self.sql("deployer", grant)
                self.assertNotEqual(done.returncode, 0)
                self.assertRegex(done.stdout + done.stderr, "permission denied|GRANT")

    def test_one_more_grant_lets_a_role_release(self) -> None:
        self.provision()
        self.administer(RELEASE_GRANTS)
        self.check_only_one_can_release(DATABASE_URL=self.url("deploy"))

    def test_doctor_finds_that_every_role_may_send_events(self) -> None:
        self.provision()
        self.sql("deployer", "GRANT EXECUTE ON FUNCTION jobwick.event TO PUBLIC")
        done = self.attempt("jobwick", "doctor")
        self.assert_fails(done, "REVOKE")
        (mend,) = re.findall("REVOKE .* FROM PUBLIC", done.stdout + done.stderr)
        self.sql("deployer", mend)
        self.doctor()

    def test_provision_upgrades_format_1_and_keeps_its_jobs_and_grants(self) -> None:
        script = self.output("jobwick", "provision", "--sql")
        format_1, _ = script.split("-- Format 2:")
        self.sql("deployer", format_1, "--single-transaction", "--file=-")
        self.sql("deployer", changed(PRODUCER_GRANTS, ", jobwick.event", "") + WORKER_GRANTS)
        self.sql("shop", TRANSACTION)
        refusal = "is from an older Jobwick; run `jobwick provision`"
        self.assert_fails(self.attempt("jobwick", "work", "--until-empty"), refusal)

        for _ in range(2):
            self.output("jobwick", "provision", DATABASE_URL=self.url("deployer"))
            self.assertEqual(self.sql("jobs", "TABLE jobwick.format"), "3\n")
        self.doctor()
        self.sql("shop", "SELECT jobwick.enqueue('welcome', '{\"user\": 8}')")
        self.assert_runs(welcomed(7), welcomed(8))
        self.assert_scheduled("remind", 5 * DAY)

        trial = self.start_trial(PG_CONFIG)
        done = self.attempt(*PSQL, self.url("shop"), stdin=EVENT)
        self.assert_fails(done, "permission denied for function event")
        self.sql("deployer", PRODUCER_GRANTS)
        self.sql("shop", EVENT)
        self.assert_subscribes(trial)

    def test_migrate(self) -> None:
        self.check_migration(PG_CONFIG, DATABASE_URL=self.url("deployer"))


class PostgresClients(Database):
    laravel_settings = ""

    def setUp(self) -> None:
        super().setUp()
        self.provision()

    def check(self, client: Callable[[str], str], example: str, undone: str, user: int) -> None:
        """`undone` is the example, rolled back after its calls of `enqueue`."""
        with self.worker():
            client(undone)
            self.assertEqual((self.sql("shop", "TABLE users"), self.states()), ("", {}))
            client(example)
            self.assert_ran(welcomed(user))
        self.assertEqual(self.sql("shop", "SELECT id FROM users"), f"{user}\n")
        ran = [job["state"] for job in self.json("jobs", "list", "--job", "welcome")]
        self.assertEqual(ran, ["succeeded"])

    def client(self, *command: str) -> Callable[[str], str]:
        return lambda code: self.output(*command, code, DATABASE_URL=self.url("shop"))

    def test_doctor(self) -> None:
        is_pooled = self.port() != postgres()
        self.assertEqual("pooler" in self.doctor(), is_pooled)

    def test_sql(self) -> None:
        psql = functools.partial(self.sql, "shop")
        self.check(psql, TRANSACTION, changed(TRANSACTION, "COMMIT", "ROLLBACK"), 7)
        reminder = self.assert_scheduled("remind", 5 * DAY)["id"]

        _, duplicate = psql(changed(TRANSACTION, "VALUES (7", "VALUES (70")).split()
        self.assert_runs(welcomed(7))
        states = self.states()
        self.assertEqual((states[reminder], states[duplicate]), ("scheduled", "cancelled"))
        self.output("jobwick", "jobs", "run-now", reminder)
        self.assert_runs(("remind", {"user": 7}))

    def test_psycopg(self) -> None:
        undone = f"{PSYCOPG}    raise psycopg.Rollback\n"
        self.check(self.client(sys.executable, "-c"), PSYCOPG, undone, 8)

    def test_node(self) -> None:
        (self.folder / "node_modules").symlink_to(Path(os.environ["NODE_PROJECT"], "node_modules"))
        node = self.client("node", "--input-type=module", "--eval")
        self.check(node, NODE, changed(NODE, "COMMIT", "ROLLBACK"), 9)

    def test_laravel(self) -> None:
        throwing = changed(DB_FACADE, "});", "throw new DomainException(); });")
        undone = f"try {{ {throwing} }} catch (DomainException) {{}}"
        merge = f"[{self.laravel_settings}] + config('database.connections.pgsql')"
        settings = f"config(['database.connections.pgsql' => {merge}]);"
        self.check(self.client(*LARAVEL), settings + DB_FACADE, settings + undone, 10)

    def test_event(self) -> None:
        trial = self.start_trial(PG_CONFIG)
        # The job takes the first event that exists, so its result tells if one of these does.
        other = changed(EVENT, "pro", "basic")
        self.sql("shop", f"BEGIN; {other} ROLLBACK;")
        self.sql("shop", changed(other, "7::text", "'8'") + "SELECT jobwick.event('subscribed');")
        done = self.attempt(*PSQL, self.url("shop"), stdin=changed(other, "7::text", "NULL"))
        self.assert_fails(done, "the key is NULL")
        self.sql("shop", EVENT)
        self.assert_subscribes(trial)

    def test_trigger(self) -> None:
        psql = functools.partial(self.sql, "shop")
        psql(TRIGGER)
        insert = "INSERT INTO users VALUES (11, 'barbara@example.com');"
        self.check(psql, insert, f"BEGIN; {insert} ROLLBACK;", 11)


class PgBouncerClients(PostgresClients):
    """The runner and the producers all connect through the pooler."""

    laravel_settings = mentioned("postgres.md", "'options' => ")

    def port(self) -> int:
        return pgbouncer()

    def setUp(self) -> None:
        super().setUp()
        # With only one session in its pool, a client that relies on keeping it would pass.
        for role in ("shop", "jobs"):
            with subprocess.Popen(
                [*PSQL, self.url(role)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
            ) as holder:
                assert holder.stdin and holder.stdout
                holder.stdin.write(b"BEGIN; SELECT pg_backend_pid();\n")
                held = int(holder.stdout.readline())
                self.assertNotEqual(int(self.sql(role, "SELECT pg_backend_pid()")), held)
                holder.communicate(b"COMMIT;")


class Keyspace(Shop):
    """A new server with the page's users. The runner connects as `jobs`."""

    kind = "redis"

    def setUp(self) -> None:
        super().setUp()
        settings = ("--appendonly", "yes", "--requirepass", "secret")
        self.port = self.enterContext(server(self.kind, "Ready to accept", *settings)).port
        self.passwords = dict(re.findall(r"SETUSER (\w+) on >(\S+)", ACL), default="secret")
        self.assertEqual(self.redis(ACL), ["OK"] * 3)
        self.environment["REDIS_URL"] = self.url("jobs")
        self.configure(REDIS_CONFIG)

    def url(self, user: str) -> str:
        return f"redis://{user}:{self.passwords[user]}@127.0.0.1:{self.port}"

    def redis(self, commands: str, user: str = "default") -> list[str]:
        answer = self.output("redis-cli", "-u", self.url(user), stdin=commands)
        return list(filter(None, answer.splitlines()))


class Redis(Keyspace):
    def xadd(self, command: str = XADD) -> str:
        return self.output("sh", "-ec", command, REDIS_URL=self.url("shop")).strip()

    def test_set_up_and_xadd(self) -> None:
        with self.worker(REDIS_SET_UP):
            job = self.xadd()
            self.assert_ran(welcomed(7))
            (sent,) = self.json("send", "remind", '{"user": 8}')
            self.assert_ran(welcomed(7), ("remind", {"user": 8}))
        self.assertEqual(self.states(), {job: "succeeded", sent["id"]: "succeeded"})
        self.assertEqual({key.partition(":")[0] for key in self.redis("KEYS *")}, {"{jobwick}"})
        self.assertEqual(self.redis("SCRIPT FLUSH"), ["OK"])
        self.xadd()
        self.assert_runs(welcomed(7))

    def test_an_event_in_the_inbox_wakes_its_job(self) -> None:
        trial = self.start_trial(REDIS_CONFIG)
        event = '{"event": "subscribed", "key": 7, "payload": {"plan": "pro"}}'
        self.xadd(changed(XADD, '{"job": "welcome", "payload": {"user": 7}}', event))
        self.assert_subscribes(trial)

    def test_a_mistake_is_a_failed_job(self) -> None:
        job = self.xadd(changed(XADD, "welcome", "welcomed"))
        self.assert_runs()
        self.assertEqual([failure["id"] for failure in self.json("failed", "list")], [job])

    def test_doctor_reads_appendfsync_with_one_more_right(self) -> None:
        self.assertNotIn("everysec", self.doctor())
        self.redis("ACL SETUSER jobs +config|get")
        self.assertIn("everysec", self.doctor())

    def test_the_third_user_can_release(self) -> None:
        self.check_only_one_can_release(REDIS_URL=self.url("deploy"))

    def test_a_producer_can_only_add(self) -> None:
        job = self.xadd()
        for command in [
            "XRANGE {jobwick}:inbox - +",
            "XREAD STREAMS {jobwick}:inbox 0",
            f"XDEL {{jobwick}}:inbox {job}",
            "XTRIM {jobwick}:inbox MAXLEN 0",
            "DEL {jobwick}:inbox",
            "XADD {jobwick}:other * body 1",
            "HGETALL {jobwick}:refused",
            "SCAN 0",
            "EVAL 'return 1' 0",
            "FLUSHALL",
        ]:
            self.assertRegex(self.redis(command, "shop")[0], "^NOPERM", command)
        self.assert_runs(welcomed(7))

    def test_migrate(self) -> None:
        self.check_migration(REDIS_CONFIG)


class RedisLaravel(Keyspace):
    def setUp(self) -> None:
        super().setUp()
        keys = mentioned("redis.md", "~")
        self.assertEqual(self.redis(f"ACL SETUSER jobs {keys}"), ["OK"])
        config = tomllib.loads(LARAVEL_CONFIG)
        self.prefix = config["backend"]["laravel"]["prefix"]
        self.queue = f"{self.prefix}queues:jobwick"
        plugin = self.folder / config["jobs"]["send-invoice"]["plugin"]
        plugin.parent.mkdir(parents=True)
        shutil.copy(PROBE, plugin)
        header = "[jobs.send-invoice]\n"
        self.config = changed(LARAVEL_CONFIG, header, header + self.sink.settings("send-invoice"))
        self.configure(self.config)

    def laravel(self, code: str, prefix: str | None = None) -> str:
        url = self.url("default")
        return self.output(*LARAVEL, code, REDIS_URL=url, REDIS_PREFIX=prefix or self.prefix)

    def uuid(self, command: str) -> str:
        """Of the only job that `command` reads from Laravel's keys."""
        (payload,) = self.redis(command)
        return str(json.loads(payload)["uuid"])

    def assert_invoiced(self) -> None:
        """Waits for the invoice, which must be the only job that ran."""
        wait_for("the invoice", lambda: self.sink.jobs, 30)
        ((job, payload),) = self.sink.jobs
        model = {"class": r"App\Models\Customer", "id": 7, "relations": [], "connection": None}
        self.assertEqual((job, payload["customer"]), ("send-invoice", model))
        self.assertEqual(payload["details"]["address"], {"city": "Zürich", "floor": None})

    def assert_nothing_is_left(self) -> None:
        self.assertEqual(self.redis(f"KEYS {self.queue}*"), [])

    def test_the_example(self) -> None:
        self.laravel(DISPATCH)
        at_once = self.uuid(f"LRANGE {self.queue} 0 -1")
        delayed = self.uuid(f"ZRANGE {self.queue}:delayed 0 -1")
        self.assertEqual(self.redis(f"LLEN {self.queue}:notify"), ["1"])
        with self.worker(REDIS_SET_UP):
            self.assert_invoiced()
            self.assertEqual(self.assert_scheduled("send-invoice", HOUR)["id"], delayed)
        self.assert_invoiced()
        self.assertEqual(self.states(), {at_once: "succeeded", delayed: "scheduled"})
        self.assert_nothing_is_left()

    def test_a_delayed_job_runs_when_it_is_due(self) -> None:
        with self.worker():
            due = int(time.time()) + 4
            at = f"new DateTime('@{due}')"
            self.laravel(changed(DISPATCH.splitlines()[1], "now()->addHour()", at))
            self.assert_invoiced()
            self.assertTrue(due <= time.time() < due + 10, f"{time.time() - due} s after its time")
        self.assertEqual(list(self.states().values()), ["succeeded"])
        self.assert_nothing_is_left()

    def test_a_dead_workers_job_is_taken_when_its_reservation_ends(self) -> None:
        self.laravel(DISPATCH.splitlines()[0] + "Queue::pop('jobwick');")
        job = self.uuid(f"ZRANGE {self.queue}:reserved 0 -1")
        _, ends = self.redis(f"ZRANGE {self.queue}:reserved 0 -1 WITHSCORES")
        with self.worker():
            self.assert_invoiced()
            self.assertGreaterEqual(time.time(), int(ends))
        self.assertEqual(self.states(), {job: "succeeded"})
        self.assert_nothing_is_left()

    def test_a_job_with_no_route_is_retried_once_it_has_one(self) -> None:
        self.laravel("Carry::dispatch(1)->onQueue('jobwick');")
        job = self.uuid(f"LRANGE {self.queue} 0 -1")
        self.assert_runs()
        self.assert_nothing_is_left()
        (failure,) = self.json("failed", "list")
        self.assertEqual((failure["id"], failure["error"]["kind"]), (job, "bad-message"))
        self.assertIn(r"match = 'App\Jobs\Carry'", failure["error"]["message"])

        route = "[[routes]]\nfrom = 'laravel'\nmatch = 'App\\Jobs\\Carry'\njob = 'remind'\n"
        self.configure(self.config + route)
        self.output("jobwick", "failed", "retry", "--kind", "bad-message")
        self.assert_runs(("remind", {"value": 1, "queue": "jobwick"}))
        self.assertEqual(self.states(), {job: "succeeded"})

    def test_other_queues_are_left_alone(self) -> None:
        # No ACL may be what keeps the worker out.
        self.environment["REDIS_URL"] = self.url("default")
        for queue in ("default", "jobwick-mail"):
            self.laravel(DISPATCH.replace("'jobwick'", f"'{queue}'"))

        def contents() -> dict[str, list[str]]:
            return {
                key: self.redis(f"{'ZRANGE' if key.endswith(':delayed') else 'LRANGE'} {key} 0 -1")
                for key in self.redis(f"KEYS {self.prefix}*")
            }

        before = contents()
        self.assertEqual(len(before), 6)
        self.laravel(DISPATCH.splitlines()[0])
        with self.worker(REDIS_SET_UP):
            self.assert_invoiced()
        self.assertEqual(list(self.states().values()), ["succeeded"])
        self.assertEqual(contents(), before)

    def test_doctor_points_out_a_wrong_prefix(self) -> None:
        self.doctor()
        for dispatch in DISPATCH.splitlines():
            with self.subTest(dispatch):
                self.redis("FLUSHALL")
                self.laravel(dispatch, prefix="laravel_database_")
                done = self.attempt("jobwick", "doctor")
                self.assert_fails(done, "another prefix, in laravel_database_queues:jobwick")


class Valkey(Redis):
    kind = "valkey"


class ValkeyLaravel(RedisLaravel):
    kind = "valkey"


if __name__ == "__main__":
    unittest.main()
