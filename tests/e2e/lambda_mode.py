"""The bundle's `bootstrap`, against a stand-in Runtime API and LocalStack's SQS and DynamoDB.

tests/rig/with-localstack sh -c '"$RIG_PYTHON" tests/e2e/lambda_mode.py'
"""

from __future__ import annotations

import email
import hashlib
import json
import os
import re
import shutil
import struct
import threading
import time
import unittest
import uuid
from collections import Counter
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from aws_support import PLUGINS, Function, Json, Project, Queue, Recorder, Site, aws, peek, wait_for

# One bundle serves every test: the environment gives each its own queues, table and site.
CONFIG = """
max_depth = 45

[backend]
kind = "aws"
name = "${public:NAME}"

[queues.orders]
fifo = true

[jobs.drill]
plugin = "PLUGINS/drill.wasm"
attempts = 3
backoff = "2s"
http = ["${public:SITE}"]
breaker = false

[jobs.one-try]
plugin = "PLUGINS/drill.wasm"
attempts = 1
http = ["${public:SITE}"]
breaker = false

[jobs.patient]
plugin = "PLUGINS/drill.wasm"
backoff = "1h"

[jobs.frequent]
plugin = "PLUGINS/drill.wasm"
throttle = "10s"

[jobs.order]
plugin = "PLUGINS/drill.wasm"
queue = "orders"
attempts = 3
backoff = "2s"
http = ["${public:SITE}"]
breaker = false

[jobs.one-try-order]
plugin = "PLUGINS/drill.wasm"
queue = "orders"
attempts = 1
http = ["${public:SITE}"]
breaker = false

[jobs.hop]
plugin = "PLUGINS/probe.wasm"
http = ["${public:SITE}"]

[jobs.bloat]
plugin = "PLUGINS/probe.wasm"
attempts = 1

[jobs.fetch]
plugin = "PLUGINS/probe.wasm"
http = ["${public:SITE}"]
vars = { key = "${ssm:/shop/key}/${secretsmanager:shop/api#token}/${TOKEN}" }

[jobs.trial]
plugin = "PLUGINS/trial.wasm"
once = true
mail = true

[jobs.checkout]
plugin = "PLUGINS/checkout.wasm"
once = true
http = ["${public:SITE}"]
vars = { api = "${public:SITE}/api" }

[jobs.ship]
plugin = "PLUGINS/checkout.wasm"
attempts = 1
http = ["${public:SITE}"]
vars = { api = "${public:SITE}/api" }

[jobs.flow]
plugin = "PLUGINS/probe.wasm"
once = true
http = ["${public:SITE}"]

[jobs.reindex]
plugin = "PLUGINS/drill.wasm"
debounce = "3s"
debounce_key = "document"
http = ["${public:SITE}"]

[jobs.work]
plugin = "PLUGINS/edition.wasm"
attempts = 1

[jobs.poll]
plugin = "PLUGINS/drill.wasm"
http = ["${public:SITE}"]

[mail]
transport = "ses"
from = "jobs@example.com"

[[notify.channels]]
kind = "webhook"
url = "${public:SITE}/alerts"

[[schedules]]
job = "drill"
cron = "* * * * *"
overlap = true
payload = { ping = "${public:SITE}/cron" }

[[schedules]]
job = "poll"
every = "5s"
payload = { ping = "${public:SITE}/poll" }
"""
LOOKAHEAD = 90
"""A function sends as a delayed message whatever is due within this many seconds."""
PARAMETER, SECRET, TOKEN = "parameter-7f3a91c2", "managed-b04e66d8", "variable-5d21ce47"

scratch: Path
bundled: Project
task: Path
with_timer: Stack
long_sleep: LongSleep


class Stack:
    """Provisioned queues and a table of its own, and a site."""

    def __init__(self, site: Site) -> None:
        name = f"shop-{uuid.uuid4().hex[:8]}"
        self.project = Project(scratch / name, CONFIG, NAME=name, SITE=site.url, TOKEN=TOKEN)
        self.project.run("provision")
        self.site = site
        self.queue, self.dlq = Queue(f"{name}-default"), Queue(f"{name}-dlq")
        self.fifo = Queue(f"{name}-orders.fifo")


class LongSleep:
    """A job that has slept beyond the lookahead, until one tick found its end within it."""

    seconds = LOOKAHEAD + 4

    def __init__(self, site: Site) -> None:
        self.stack = stack = Stack(site)
        actions = [{"sleep": ["rest", self.seconds * 1000]}, {"ask": f"{site.url}/woken"}]
        self.job = stack.queue.send("flow", actions)
        log = Path(os.environ["RIG_LOGS"], "long-sleep.log")
        with Function(task, log, 2048, stack.project.environment) as function:
            function.deliver(stack.queue, stack.queue.receive())
            self.messages_before_the_tick = stack.queue.bodies()
            (shown,) = stack.project.json("jobs", "show", self.job)
            self.until = seconds_of(shown["steps"][0]["until"])
            wait_for("the lookahead", lambda: time.time() + LOOKAHEAD > self.until)
            function.tick()


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def setUpModule() -> None:
    global scratch, bundled, task, with_timer, long_sleep
    scratch = Path(unittest.enterModuleContext(TemporaryDirectory()))
    aws("ssm").put_parameter(Name="/shop/key", Value=PARAMETER, Type="SecureString")
    aws("secretsmanager").create_secret(Name="shop/api", SecretString=json.dumps({"token": SECRET}))
    aws("ses").verify_email_identity(EmailAddress="jobs@example.com")
    # No timer comes due in under a minute, so this one runs down during the other tests.
    with_timer = Stack(unittest.enterModuleContext(Site()))
    with_timer.project.run("send", "patient", '{"late": true}', "--delay", "905s")
    bundled = with_timer.project
    task = bundled.unpacked_bundle()
    # So does this sleep.
    long_sleep = LongSleep(unittest.enterModuleContext(Site()))


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.use(Stack(self.enterContext(Site())))

    def use(self, stack: Stack) -> None:
        self.project, self.site = stack.project, stack.site
        self.queue, self.fifo, self.dlq = stack.queue, stack.fifo, stack.dlq

    def start(self, memory: int = 2048, root: Path | None = None, **environment: str) -> Function:
        log = Path(os.environ["RIG_LOGS"], f"{self.id().rpartition('.')[2]}.log")
        environment = {**self.project.environment, **environment}
        return self.enterContext(Function(root or task, log, memory, environment))

    def warm(self, memory: int) -> Function:
        """For a short deadline, of which the start-up must take no part."""
        function = self.start(memory)
        self.queue.send("drill", {})
        function.drain(self.queue)
        return function

    def hang_on_visit(self, number: int) -> None:
        over = threading.Event()
        self.addCleanup(over.set)

        def status(_: str) -> int:
            if len(self.site.visits) == number:
                over.wait()
            return 200

        self.site.status = status

    def failures(self) -> list[tuple[str, int]]:
        """The kind and the attempts of each failure, once a control function has read the DLQ."""
        self.start(256).drain(self.dlq)
        stored = self.project.json("failed", "list")
        return sorted((failure["error"]["kind"], failure["attempts"]) for failure in stored)

    def alerts(self) -> list[tuple[str, str, int]]:
        return [(alert["event"], alert["job"], alert["count"]) for alert in self.site.alerts]


class Batches(Case):
    def test_receives_that_a_throttle_used_up_cost_no_attempt(self) -> None:
        self.queue.send("drill", {**self.site.ping("job"), "do": "fail"})
        for _ in range(5):
            wait_for("a receive", lambda: self.queue.receive(visibility=0))
        messages = wait_for("the sixth receive", self.queue.receive)
        self.assertEqual(messages[0]["Attributes"]["ApproximateReceiveCount"], "6")
        function = self.start()
        function.deliver(self.queue, messages)
        function.drain(self.queue)
        self.assertEqual(self.site.visits, ["job"] * 3)
        self.assertEqual(self.failures(), [("error", 3)])

    def test_a_chain_of_forty_completes(self) -> None:
        self.queue.send("hop", {"left": 40, **self.site.ping("end")})
        self.start().drain(self.queue)
        self.assertEqual(self.site.visits, ["end"])
        self.assertEqual(self.dlq.bodies(), [])

    def test_an_endless_chain_stops_with_one_alert(self) -> None:
        self.queue.send("hop", {})
        self.start().drain(self.queue)
        self.assertEqual(self.failures(), [("depth", 0)])
        self.assertEqual(self.alerts(), [("failed", "hop", 1)])

    def test_bad_records_fail_alone(self) -> None:
        good = [f"good-{n}" for n in range(7)]
        trap = self.queue.send("drill", {"do": "recurse"})
        self.queue.send_text("not JSON")
        self.queue.send("no-such-job", {})
        for name in good:
            self.queue.send("drill", self.site.ping(name))
        messages, function = self.queue.receive(), self.start()
        self.assertEqual(len(messages), 10)
        self.assertEqual(function.deliver(self.queue, messages), [trap])
        function.drain(self.queue)
        self.assertCountEqual(self.site.visits, good)
        self.assertEqual(self.failures(), [("bad-message", 0), ("stack", 3), ("unknown-job", 0)])

    def test_the_jobs_of_a_batch_run_at_once(self) -> None:
        everyone = threading.Barrier(10, timeout=25)

        def status(_: str) -> int:
            everyone.wait()
            return 200

        self.site.status = status
        for n in range(10):
            self.queue.send("one-try", self.site.ping(str(n)))
        self.assertEqual(self.start().deliver(self.queue, self.queue.receive()), [])
        self.assertEqual(len(self.site.visits), 10)
        self.assertEqual(self.queue.bodies() + self.dlq.bodies(), [])

    def test_a_warm_instance_runs_a_job_that_it_has_failed(self) -> None:
        self.site.status = lambda _: 500 if len(self.site.visits) == 1 else 200
        job, function = self.queue.send("drill", self.site.ping("job")), self.start()
        self.assertEqual(function.deliver(self.queue, self.queue.receive()), [job])
        # Only the function's own backoff can bring it back this soon.
        again = wait_for("the retry", self.queue.receive)
        self.assertEqual([message["MessageId"] for message in again], [job])
        self.assertEqual(function.deliver(self.queue, again), [])
        self.assertEqual(self.site.visits, ["job", "job"])
        self.assertEqual(self.queue.bodies() + self.dlq.bodies(), [])

    def test_each_retry_gets_its_own_backoff_as_visibility(self) -> None:
        recorder = self.enterContext(Recorder())
        short, long = (self.queue.send(job, {"do": "fail"}) for job in ("drill", "patient"))
        messages = self.queue.receive()
        failed = self.start(AWS_ENDPOINT_URL=recorder.url).deliver(self.queue, messages)
        self.assertCountEqual(failed, [short, long])
        ids = {message["ReceiptHandle"]: message["MessageId"] for message in messages}
        hidden = {
            ids[entry["ReceiptHandle"]]: entry["VisibilityTimeout"]
            for call in recorder.calls
            if call.operation == "ChangeMessageVisibilityBatch"
            for entry in call.input["Entries"]
        }
        self.assertIn(hidden[short], (2, 3))
        self.assertIn(hidden[long], range(3600, 4501))


class Deadlines(Case):
    def test_a_batch_that_does_not_fit_repeats_no_finished_job(self) -> None:
        def slowly(_: str) -> int:
            time.sleep(2)
            return 200

        function, names = self.warm(256), [str(n) for n in range(10)]
        self.site.status = slowly
        for name in names:
            self.queue.send("one-try", self.site.ping(name))
        # What is left goes back as copies, which use up none of the queue's receives.
        self.assertEqual(function.deliver(self.queue, self.queue.receive(), seconds=7), [])
        left = [job["payload"]["ping"].rpartition("/")[2] for job in self.queue.jobs()]
        finished = set(names) - set(left)
        self.assertIn(len(finished), (1, 2, 3))
        self.assertLessEqual(finished, set(self.site.visits))

        self.site.visits.clear()
        self.site.status = lambda _: 200
        function.drain(self.queue)
        self.assertCountEqual(self.site.visits, left)
        self.assertEqual(self.dlq.bodies(), [])

    def test_a_cut_off_is_an_attempt_if_the_job_started_with_the_invocation(self) -> None:
        function = self.warm(256)
        self.queue.send("one-try", {"do": "spin"})
        function.deliver(self.queue, self.queue.receive(), seconds=5)
        function.drain(self.queue)
        self.assertEqual(self.failures(), [("timeout", 1)])

    def test_a_cut_off_is_free_after_a_late_start(self) -> None:
        function = self.warm(256)
        self.hang_on_visit(2)
        for name in "ab":
            self.queue.send("one-try", self.site.ping(name))
        function.deliver(self.queue, self.queue.receive(), seconds=5)
        self.assertEqual(self.dlq.bodies(), [])
        self.assertEqual([job.get("first") for job in self.queue.jobs()], [True])
        function.drain(self.queue)
        _, cut_off, again = self.site.visits
        self.assertEqual(again, cut_off)
        self.assertEqual(self.dlq.bodies(), [])

    def test_a_job_that_was_cut_off_goes_first_every_time(self) -> None:
        function, firsts = self.start(256), []
        for n in range(10):
            self.site.visits.clear()
            for _ in range(9):
                self.queue.send("one-try", self.site.ping("other"))
            copy = {"v": 1, "id": f"job-{n}", "job": "one-try", "first": True}
            self.queue.send_text(json.dumps({**copy, "payload": self.site.ping("cut-off")}))
            if n % 2:
                # A second receive makes each job ask the store before it starts.
                self.queue.receive(visibility=0)
            function.deliver(self.queue, self.queue.receive())
            firsts.append(self.site.visits[0])
        self.assertEqual(firsts, ["cut-off"] * 10)

    def test_a_cut_off_is_free_behind_another_job_of_a_fifo_group(self) -> None:
        function = self.warm(2048)
        self.hang_on_visit(2)
        _, second = (self.fifo.send("one-try-order", self.site.ping(n), "group") for n in "ab")
        failed = function.deliver(self.fifo, self.fifo.receive(), seconds=5)
        self.assertEqual(self.dlq.bodies(), [])
        self.assertEqual(failed, [second])
        function.drain(self.fifo)
        self.assertEqual(self.site.visits, ["a", "b", "b"])


class Groups(Case):
    def send_with_a_failing_head(self, queue: Queue, job: str, failures: int) -> dict[str, str]:
        def status(name: str) -> int:
            return 500 if name == "A1" and self.site.visits.count(name) <= failures else 200

        self.site.status = status
        names = ("A1", "B1", "A2", "B2")
        return {name: queue.send(job, self.site.ping(name), name[0]) for name in names}

    def test_a_failure_holds_up_its_own_group_only_and_order_survives_retries(self) -> None:
        ids, function = self.send_with_a_failing_head(self.fifo, "order", 2), self.start()
        messages = self.fifo.receive()
        self.assertEqual(len(messages), 4)
        self.assertCountEqual(function.deliver(self.fifo, messages), [ids["A1"], ids["A2"]])
        self.assertEqual([name for name in self.site.visits if name != "A1"], ["B1", "B2"])
        function.drain(self.fifo)
        self.assertEqual([name for name in self.site.visits if "A" in name], ["A1"] * 3 + ["A2"])
        self.assertEqual(self.dlq.bodies(), [])

    def test_a_dead_letter_lets_its_group_go_on(self) -> None:
        self.send_with_a_failing_head(self.fifo, "one-try-order", 1)
        self.start().drain(self.fifo)
        self.assertEqual([name for name in self.site.visits if "A" in name], ["A1", "A2"])
        self.assertEqual(self.failures(), [("error", 1)])

    def test_group_ids_hold_up_nothing_on_a_standard_queue(self) -> None:
        ids = self.send_with_a_failing_head(self.queue, "drill", 1)
        self.assertEqual(self.start().deliver(self.queue, self.queue.receive()), [ids["A1"]])
        self.assertCountEqual(self.site.visits, ids)


class DeadLetters(Case):
    def test_one_delivered_twice_is_stored_once_with_one_alert(self) -> None:
        job = self.queue.send("drill", {"do": "permanent", "message": "no such order"})
        self.start().drain(self.queue)
        (letter,) = self.dlq.bodies()
        self.assertEqual(self.failures(), [("permanent", 1)])
        self.dlq.send_text(letter)
        self.assertEqual(self.failures(), [("permanent", 1)])
        self.assertEqual(self.project.json("failed", "list")[0]["id"], job)
        self.assertEqual(self.alerts(), [("failed", "drill", 1)])
        self.assertIn("no such order", self.site.alerts[0]["text"])

    def test_one_that_the_queue_moved_says_that_no_error_was_recorded(self) -> None:
        self.queue.send("drill", {})
        for _ in range(50):
            self.queue.receive(visibility=0)
        self.assertEqual(self.failures(), [("redriven", 0)])
        self.assertEqual(self.alerts(), [("failed", "drill", 1)])
        self.assertIn("no error was recorded", self.site.alerts[0]["text"])

    def test_one_stays_on_the_dlq_while_the_table_is_missing(self) -> None:
        self.queue.send("drill", {"do": "permanent"})
        self.start().drain(self.queue)
        aws("dynamodb").delete_table(TableName=self.project.environment["NAME"])
        messages = self.dlq.receive()
        self.assertEqual(self.start(256).deliver(self.dlq, messages), [messages[0]["MessageId"]])
        self.project.run("provision")
        self.assertEqual(self.failures(), [("permanent", 1)])


class Secrets(Case):
    def test_they_reach_the_job_and_no_log_alert_or_record(self) -> None:
        # The job logs the URL, and puts it and the site's echo of it into its error.
        self.site.status = lambda _: 403
        job = self.queue.send("fetch", {"url": f"{self.site.url}/KEY"})
        function = self.start(JOBWICK_LOG="debug")
        function.drain(self.queue)
        self.assertEqual(self.site.visits, [f"{PARAMETER}/{SECRET}/{TOKEN}"])
        (letter,) = self.dlq.bodies()
        self.assertEqual(self.failures(), [("permanent", 1)])
        places = {
            "log": function.log.read_text(),
            "alert": json.dumps(self.site.alerts),
            "dead letter": letter,
            "stored failure": self.project.run("--json", "failed", "show", job),
        }
        for place, text in places.items():
            with self.subTest(place):
                self.assertIn("ssm:/shop/key", text)
                self.assertEqual(re.findall(f"{PARAMETER}|{SECRET}|{TOKEN}", text), [])

    def test_a_missing_one_stops_the_function_and_is_named(self) -> None:
        del self.project.environment["TOKEN"]
        with self.assertRaisesRegex(AssertionError, "set the environment variable TOKEN"):
            self.start().tick()


class StartUp(Case):
    def copy_of_the_bundle(self) -> Path:
        root = self.project.folder / "task"
        shutil.copytree(task, root, ignore=shutil.ignore_patterns("bootstrap"))
        (root / "bootstrap").hardlink_to(task / "bootstrap")
        return root

    def log_of_one_job(self, root: Path) -> str:
        function = self.start(256, root)
        self.queue.send("one-try", self.site.ping("job"))
        function.drain(self.queue)
        self.assertEqual(self.site.visits, ["job"])
        return function.log.read_text()

    def test_nothing_is_compiled(self) -> None:
        root = self.copy_of_the_bundle()
        sources = list(root.glob("plugins/*.wasm"))
        self.assertEqual(len(sources), 5)
        for source in sources:
            source.unlink()
        self.assertNotIn("compiling", self.log_of_one_job(root))

    def test_the_wasm_stands_in_for_damaged_precompiled_code(self) -> None:
        root = self.copy_of_the_bundle()
        drill = hashlib.sha256((PLUGINS / "drill.wasm").read_bytes()).hexdigest()
        code = root / f"plugins/{drill}.cwasm"
        os.truncate(code, code.stat().st_size // 2)
        self.assertEqual(self.log_of_one_job(root).count("compiling a plugin"), 1)

    def test_a_batch_of_greedy_jobs_stays_within_256_mib(self) -> None:
        for _ in range(5):
            self.queue.send("bloat", 100 << 20)
            self.queue.send("one-try", self.site.ping("modest"))
        function = self.start(256)
        function.drain(self.queue)
        status = Path(f"/proc/{function.process.pid}/status").read_text()
        peak_mib = int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) >> 10
        self.assertIn(peak_mib, range(100, 256))
        self.assertEqual(self.site.visits, ["modest"] * 5)
        self.assertEqual(self.failures(), [("memory", 1)] * 5)


class Releases(Case):
    def push(self, edition: str, *options: str) -> None:
        wasm = (PLUGINS / "edition.wasm").read_bytes()
        file = self.project.folder / f"{edition}.wasm"
        file.write_bytes(wasm.replace(b"edition=file....", f"edition={edition:.<8}".encode()))
        self.project.run("release", "push", "work", str(file), *options)

    def edition_on(self, function: Function) -> str:
        job = self.queue.send("work", {"serial_number": 1})
        function.drain(self.queue)
        (shown,) = self.project.json("jobs", "show", job)
        return str(shown["result"])

    def test_a_bad_canary_is_rolled_back_at_no_cost_and_a_good_one_reaches_every_job(self) -> None:
        control, instances = self.start(256), [self.start(), self.start()]
        control.tick()

        def state_after_more_jobs() -> str:
            for function in instances:
                for number in range(50):
                    self.queue.send("work", {"serial_number": number})
                function.drain(self.queue)
            return str(self.project.json("release", "list")[0]["state"])

        self.push("flaky", "--canary", "25%")
        wait_for("the rollback", lambda: state_after_more_jobs() == "rolled-back")
        self.push("good", "--canary", "60%")
        wait_for("the promotion", lambda: state_after_more_jobs() == "current")
        for function in instances:
            wait_for("the release", lambda: self.edition_on(function) == "good")  # noqa: B023
        self.assertEqual(self.edition_on(self.start()), "good")
        control.tick()
        self.assertEqual([event for event, _, _ in self.alerts()], ["rolled-back"])
        self.assertEqual(self.failures(), [])
        self.assertNotIn("compiling", control.log.read_text())
        stored = aws("s3").list_objects_v2(Bucket=self.release_bucket())["Contents"]
        self.assertEqual(sum(".x86_64." in file["Key"] for file in stored), 2)

    def release_bucket(self) -> str:
        made = self.project.json("provision")[-1]["ready"]
        return str(made.removeprefix("bucket s3://").rstrip("/"))

    def test_an_instance_that_cannot_fetch_a_release_keeps_its_code_and_says_so(self) -> None:
        function = self.start()
        function.tick()
        self.push("lost")
        bucket = self.release_bucket()
        for file in aws("s3").list_objects_v2(Bucket=bucket, Prefix="plugins/")["Contents"]:
            aws("s3").delete_object(Bucket=bucket, Key=file["Key"])
        self.assertEqual(self.edition_on(function), "file")
        self.assertIn("its plugin is missing", self.project.run("status"))


class Bundles(unittest.TestCase):
    def refusal(self, settings: str, *arguments: str) -> str:
        config = '[backend]\nkind = "aws"\nname = "shop"\n[jobs.a]\nplugin = "PLUGINS/drill.wasm"\n'
        project = Project(scratch / self.id(), config + settings)
        done = project.attempt("bundle", *arguments)
        self.assertNotEqual(done.returncode, 0)
        self.assertFalse(project.zip.exists())
        return done.stderr

    def test_the_same_inputs_give_the_same_bytes(self) -> None:
        environment = {**bundled.environment, "TOKEN": "another-value", "TZ": "Asia/Tokyo"}
        again = Project(scratch / "elsewhere", CONFIG, **environment)
        again.run("bundle")
        for suffix in (".zip", ".json"):
            first, second = (p.zip.with_suffix(suffix).read_bytes() for p in (bundled, again))
            self.assertTrue(first == second, f"the {suffix} files differ")

    def test_it_holds_references_and_no_values(self) -> None:
        manifest = bundled.zip.with_suffix(".json").read_bytes()
        with ZipFile(bundled.zip) as bundle:
            files = {name: bundle.read(name) for name in bundle.namelist()}
        for name, content in {**files, "manifest": manifest}.items():
            for value in (PARAMETER, SECRET, TOKEN):
                self.assertFalse(value.encode() in content, f"{name} holds {value}")
        self.assertIn(b"${TOKEN}", files["jobwick.toml"])
        named = [json.loads(manifest)[key] for key in ("environment", "ssm_parameters", "secrets")]
        self.assertEqual(named, [["NAME", "SITE", "TOKEN"], ["/shop/key"], ["shop/api"]])

    def test_a_binary_for_another_architecture_is_refused_with_the_way_to_build_one(self) -> None:
        header = b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HHI", 2, 183, 1)
        arm64 = scratch / "arm64"
        arm64.write_bytes(header.ljust(64, b"\0"))
        said = self.refusal("", "--arch", "x86_64", "--binary", str(arm64))
        self.assertIn("built for Aarch64", said)
        self.assertIn("cargo lambda build --release --target x86_64-unknown-linux-gnu.2.34", said)
        self.assertIn("--target aarch64-unknown-linux-gnu", self.refusal("", "--arch", "arm64"))

    def test_a_file_that_is_no_linux_executable_is_refused(self) -> None:
        said = self.refusal("", "--binary", str(PLUGINS / "drill.wasm"))
        self.assertIn("not a 64-bit Linux executable", said)

    def test_the_manifest_overwrites_no_other_file(self) -> None:
        other = scratch / "package.json"
        other.write_text("{}")
        self.assertIn("would overwrite", self.refusal("", "--out", str(other.with_suffix(".zip"))))
        self.assertEqual(other.read_text(), "{}")

    def test_a_typed_in_secret_is_refused(self) -> None:
        for settings in (
            'secrets = { key = "typed" }',
            '[databases.app]\nurl = "postgres://app:typed@db.example.com/app"',
            '[[notify.channels]]\nkind = "slack"\nurl = "https://chat.example.com/typed"',
            '[mail]\nfrom = "a@example.com"\ntransport = "smtps://app:typed@mail.example.com"',
        ):
            with self.subTest(settings):
                self.assertIn("this secret would go into the bundle", self.refusal(settings))

    def test_a_timeout_that_cannot_fit_is_refused(self) -> None:
        said = self.refusal('timeout = "15m"')
        self.assertIn("on Lambda a job may run for at most", said)
        self.assertIn('timeout = "15m"', said)


class Ticks(Case):
    def test_a_digest_counts_the_failures_since_the_alert(self) -> None:
        jobs, control = self.start(), self.start(256)
        for _ in range(4):
            self.queue.send("frequent", {"do": "permanent"})
        jobs.drain(self.queue)
        control.deliver(self.dlq, self.dlq.receive(1))
        control.drain(self.dlq)
        self.assertEqual(self.alerts(), [("failed", "frequent", 1)])

        def has_digest() -> bool:
            control.tick()
            return len(self.site.alerts) > 1

        wait_for("the digest", has_digest)
        control.tick()
        self.assertEqual(self.alerts(), [("failed", "frequent", 1), ("digest", "frequent", 3)])

    def test_each_cron_firing_is_sent_once_and_delayed_to_its_minute(self) -> None:
        recorder, before = self.enterContext(Recorder()), time.time()
        for _ in range(3):
            self.start(256, AWS_ENDPOINT_URL=recorder.url).tick()
        firings = [job for job in self.queue.jobs() if job["job"] == "drill"]
        self.assertEqual({job["payload"]["ping"] for job in firings}, {f"{self.site.url}/cron"})
        times = Counter(seconds_of(job["not_before"]) for job in firings)
        for due, count in times.items():
            self.assertEqual((due % 60, count), (0, 1))
            self.assertGreater(due, before)
        delays = [delay for job, delay in recorder.sent() if job["job"] == "drill"]
        self.assertIn(max(delays), range(1, 91))

    def test_an_interval_is_sent_ahead_once_and_fires_between_ticks(self) -> None:
        function, visits = self.start(), []

        def status(name: str) -> int:
            if name == "poll":
                visits.append(time.time())
            return 200

        self.site.status = status
        for _ in range(2):
            function.tick()
        firings = [job for job in self.queue.jobs() if job["job"] == "poll"]
        times = sorted(seconds_of(job["not_before"]) for job in firings)
        self.assertGreaterEqual(len(times), LOOKAHEAD // 5)
        self.assertEqual(times[0] % 5, 0)
        self.assertEqual({later - earlier for earlier, later in pairwise(times)}, {5})

        function.work_until(self.queue, "two firings", lambda: len(visits) >= 2)
        for visit, due in zip(visits, times, strict=False):
            self.assertGreaterEqual(visit, due)

    def test_timers_reach_the_queue_once_it_can_delay_them(self) -> None:
        self.project.run("send", "patient", "--delay", "5d")
        self.start(256).tick()
        self.assertNotIn("patient", [job["job"] for job in self.queue.jobs()])

        self.use(with_timer)
        recorder = self.enterContext(Recorder())
        control = self.start(256, AWS_ENDPOINT_URL=recorder.url)

        def delays() -> list[int]:
            control.tick()
            return [delay for job, delay in recorder.sent() if job["job"] == "patient"]

        wait_for("the timer to be handed over", delays, seconds=200)
        (delay,) = delays()
        self.assertIn(delay, range(1, 901))
        (job,) = [job for job in self.queue.jobs() if job["job"] == "patient"]
        self.assertEqual(job["payload"], {"late": True})


class Waits(Case):
    """No tick comes unless a test says so."""

    def show(self, job: str) -> Json:
        return self.project.json("jobs", "show", job)[0]

    def steps(self, job: str) -> list[tuple[str, str]]:
        return [(step["name"], step["state"]) for step in self.show(job)["steps"]]

    def result(self, job: str) -> object:
        shown = self.show(job)
        self.assertEqual(shown["state"], "succeeded", shown)
        return shown["result"]

    def start_trial(self) -> tuple[str, str]:
        """The job's id and the user's address, once it sleeps with no message left."""
        address = f"{uuid.uuid4().hex}@example.com"
        job = self.queue.send("trial", {"user": 7, "email": address})
        self.start().drain(self.queue)
        self.assertEqual(self.show(job)["state"], "sleeping")
        self.assertEqual(self.steps(job), [("welcome", "done"), ("subscribed", "waiting")])
        return job, address

    def subjects(self, address: str) -> list[str]:
        mails = (email.message_from_string(sent["RawData"]) for sent in peek("ses")["messages"])
        return [mail["Subject"] for mail in mails if address in mail["To"]]

    def test_an_event_ends_a_trial_early_in_another_instance(self) -> None:
        job, address = self.start_trial()
        (sent,) = self.project.json("event", "subscribed", '{"plan": "pro"}', "--key", "7")
        self.assertEqual(sent["woken"], 1)
        self.start().drain(self.queue)
        self.assertEqual(self.result(job), "subscribed to pro")
        self.assertEqual(self.subjects(address), ["Welcome"])

    def test_a_trial_whose_wait_is_ended_sends_its_reminder(self) -> None:
        job, address = self.start_trial()
        self.project.run("jobs", "run-now", job)
        self.start().drain(self.queue)
        self.assertEqual(self.result(job), "reminded")
        self.assertEqual(self.subjects(address), ["Welcome", "Still thinking it over?"])

    def test_an_event_on_the_queue_wakes_only_a_job_with_its_key(self) -> None:
        (job, _), function = self.start_trial(), self.start()

        def subscribe(user: int, plan: str) -> None:
            event = {"event": "subscribed", "key": user, "payload": {"plan": plan}}
            self.queue.send_text(json.dumps(event))
            function.drain(self.queue)

        subscribe(8, "basic")
        self.assertEqual(self.show(job)["state"], "sleeping")
        subscribe(7, "pro")
        self.assertEqual(self.result(job), "subscribed to pro")
        self.assertEqual(self.dlq.bodies(), [])

    def test_a_checkout_gets_the_result_of_its_child(self) -> None:
        job = self.queue.send("checkout", {"order": 7, "cents": 1999})
        self.start().drain(self.queue)
        self.assertEqual(self.result(job), {"parcel": "api/parcels/1"})
        self.assertEqual(self.site.visits, ["api/charges", "api/parcels"])

    def test_a_checkout_whose_child_fails_refunds_its_charge(self) -> None:
        self.site.status = lambda name: 422 if name == "api/parcels" else 200
        job, function = self.queue.send("checkout", {"order": 7, "cents": 1999}), self.start()
        function.drain(self.queue)
        self.assertEqual(self.failures(), [("error", 1)])
        function.drain(self.queue)
        self.assertEqual(self.site.visits, ["api/charges", "api/parcels", "api/refunds"])
        self.assertEqual(self.site.posts[-1], {"charge": "api/charges/1"})
        self.assertEqual(self.show(job)["result"]["refund"], "api/refunds/1")
        steps = [("charge", "done"), ("ship", "failed"), ("refund", "done")]
        self.assertEqual(self.steps(job), steps)
        self.assertEqual(self.alerts(), [("failed", "ship", 1)])

    def test_a_short_sleep_and_a_short_timeout_end_with_no_tick(self) -> None:
        actions = [
            {"once": ["before", [{"ask": f"{self.site.url}/before"}]]},
            {"sleep": ["nap", 2000]},
            {"wait": {"event": "never", "timeout": 1000}},
            {"ask": f"{self.site.url}/after"},
        ]
        job = self.queue.send("flow", actions)
        self.start().drain(self.queue)
        self.assertEqual(self.result(job), ["timed out"])
        self.assertEqual(self.site.visits, ["before", "after"])
        _, nap, _ = self.show(job)["steps"]
        self.assertGreaterEqual(seconds_of(nap["ended"]) - seconds_of(nap["started"]), 2)

    def test_a_longer_sleep_ends_by_a_message_that_a_tick_sent_ahead(self) -> None:
        self.use(long_sleep.stack)
        self.assertEqual(long_sleep.messages_before_the_tick, [])
        wait_for("its time", lambda: time.time() > long_sleep.until, long_sleep.seconds)
        self.assertEqual(self.show(long_sleep.job)["state"], "sleeping")
        self.start().work_until(self.queue, "it to wake", lambda: "woken" in self.site.visits)
        self.assertEqual(self.steps(long_sleep.job), [("rest", "done")])
        self.assertEqual(self.result(long_sleep.job), [])
        self.assertEqual(self.site.visits.count("woken"), 1)

    def test_of_the_messages_with_one_debounce_key_only_the_last_runs(self) -> None:
        def edit(document: str, version: int) -> str:
            payload = {"document": document, **self.site.ping(f"{document}{version}")}
            return self.queue.send("reindex", payload)

        function = self.warm(2048)
        jobs = [edit("a", 1), edit("b", 1), edit("a", 2), edit("a", 3)]
        function.drain(self.queue)
        self.assertCountEqual(self.site.visits, ["b1", "a3"])
        states = [self.show(job)["state"] for job in jobs]
        self.assertEqual(states, ["cancelled", "succeeded", "cancelled", "succeeded"])


if __name__ == "__main__":
    unittest.main()
