"""Runs the producers' documentation, and routes what real producers emit. Start `producers`."""

from __future__ import annotations

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import unittest
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aws_support import JOBWICK, REPO, Json, Project, Queue, arn, aws, wait_for
from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from producers_support import Sink, examples, output

SCHEMA = json.loads((REPO / "docs/envelope.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)
JOBS = ["welcome", "import", "charge", "refund", "reindex", "ship", "send-invoice", "other"]
WELCOMED = ("welcome", {"user": 7})
KEY = "year=2025/a b+c.json"


def route(origin: str, match: str, job: str = "other") -> str:
    return f"[[routes]]\nfrom = '{origin}'\nmatch = '{match}'\njob = '{job}'\n"


class Shop(unittest.TestCase):
    """The deployment that the pages describe. Each test has fresh queues and a fresh table."""

    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.sink = self.enterContext(Sink())
        self.table = uuid.uuid4().hex
        aws("sqs").create_queue(QueueName="legacy-events")
        self.addCleanup(self.remove_queues)
        self.configure()
        self.project.run("provision")
        self.default, self.events = Queue("shop-default"), Queue("legacy-events")

    def remove_queues(self) -> None:
        for url in aws("sqs").list_queues()["QueueUrls"]:
            aws("sqs").delete_queue(QueueUrl=url)

    def configure(self, *more: str) -> None:
        parts = [
            f"[backend]\nkind = 'aws'\nname = 'shop'\ntable = '{self.table}'",
            f"[[notify.channels]]\nkind = 'webhook'\nurl = '{self.sink.url}/alerts'",
            "[queues.orders]\nfifo = true",
        ]
        for job in JOBS:
            parts.append(
                f"[jobs.{job}]\nplugin = 'PLUGINS/probe.wasm'\n{self.sink.settings(job)}"
                f"queue = '{'orders' if job == 'ship' else 'default'}'"
            )
        parts += [*examples("producers.md", "toml"), *more]
        self.project = Project(self.folder, "\n".join(parts))

    def work(self) -> list[tuple[str, Any]]:
        """Drains the queues, and returns the jobs that ran."""
        self.sink.jobs.clear()
        self.project.run("work", "--until-empty", "--concurrency", "4")
        return self.sink.jobs

    def failures(self) -> dict[str, Json]:
        return {failure["id"]: failure for failure in self.project.json("failed", "list")}

    def assert_runs(self, *jobs: tuple[str, Any]) -> None:
        ran = self.work()
        self.assertEqual(self.failures(), {})
        self.assertCountEqual(ran, jobs)
        self.assertEqual(self.sink.alerts, [])

    def assert_refused(self, reasons: dict[str, str]) -> None:
        """`reasons` has a part of each failure's reason, by message id."""
        self.assertEqual(self.work(), [])
        failures = self.failures()
        self.assertCountEqual(failures, reasons)
        for message, reason in reasons.items():
            with self.subTest(reason):
                self.assertEqual(failures[message]["error"]["kind"], "bad-message")
                self.assertIn(reason, failures[message]["error"]["message"])
        self.assertTrue(self.sink.alerts)


class Examples(Shop):
    def test_python_and_node(self) -> None:
        (python,), (node,) = examples("producers.md", "python"), examples("producers.md", "js")
        output(sys.executable, "-c", python)
        output("node", "--input-type=module", "--eval", node, cwd=os.environ["NODE_PROJECT"])
        for job in self.default.jobs():
            VALIDATOR.validate(job)
        self.assert_runs(WELCOMED, WELCOMED)
        self.assertEqual(len(self.project.json("scheduled", "list")), 1)

    @contextmanager
    def worker(self, command: str) -> Iterator[None]:
        log = self.folder / "worker.log"
        arguments = command.split()[1:]
        environment = {**os.environ, "JOBWICK_TOKEN": "right"}
        with log.open("w") as errors:
            worker = subprocess.Popen(
                [JOBWICK, *arguments], cwd=self.folder, env=environment, stderr=errors
            )
        try:
            wait_for(
                "the worker", lambda: "ready for" in log.read_text() or worker.poll() is not None
            )
            self.assertIsNone(worker.poll(), log.read_text())
            yield
        finally:
            worker.kill()
            worker.wait()

    def test_curl(self) -> None:
        start, curl = examples("producers.md", "sh")

        def post(command: str, token: str = "right") -> tuple[int, str]:
            script = f"{command.strip()} --silent --write-out '%{{http_code}}' || true"
            answer = output("sh", "-c", script, JOBWICK_TOKEN=token)
            return int(answer[-3:]), answer[:-3]

        with self.worker(start.splitlines()[-1]):
            (status, first), (repeated, second) = post(curl), post(curl)
            self.assertEqual((status, repeated), (202, 200))
            self.assertEqual(json.loads(second), {**json.loads(first), "duplicate": True})
            self.assertEqual(post(curl, "wrong")[0], 401)
            for old, new, refusal in [
                (": 7}", ": 8}", 409),
                (": 7}", ": 7", 400),
                ("expire=", "expiry=", 400),
                ("expire=", "unique=", 400),
                ("/welcome", "/welcomed", 404),
            ]:
                self.assertEqual(post(curl.replace(old, new))[0], refusal, new)
            self.assertEqual(wait_for("the job", lambda: self.sink.jobs), [WELCOMED])


class Envelopes(Shop):
    def test_the_page_and_the_schema_name_the_same_fields(self) -> None:
        Draft202012Validator.check_schema(SCHEMA)
        page = (REPO / "docs/envelope.md").read_text()
        tables = re.findall(r"^\| Field \|.*?\n\n", page, re.MULTILINE | re.DOTALL)
        cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE)
        self.assertCountEqual(re.findall(r"\w+", " ".join(cells)), SCHEMA["properties"])

    def test_the_examples_are_valid_and_run(self) -> None:
        for body in examples("envelope.md", "json"):
            VALIDATOR.validate(json.loads(body))
            self.default.send_text(body.replace("2030-", "2999-"))
        self.assert_runs(WELCOMED, ("ship", {"order": 1042}))
        waiting = [job["job"] for job in self.project.json("scheduled", "list")]
        self.assertCountEqual(waiting, ["charge", "welcome"])

    def test_what_the_runner_writes_is_valid(self) -> None:
        rows = self.folder / "rows.jsonl"
        rows.write_text('{"user": 7}\n')
        options = "--delay 90s --expire 36h --unique k --unique-for 1500ms --group g --chain ship"
        self.project.run("send", "welcome", *options.split())
        self.project.run("send", "welcome", "--from", str(rows), "--batch", "b")
        sent = self.default.bodies()
        stored = (REPO / "tests/stored/v1/envelopes.jsonl").read_text().splitlines()
        self.assertEqual(len(sent), 2)
        self.assertTrue(stored)
        for body in sent + stored:
            VALIDATOR.validate(json.loads(body))
            self.assertLessEqual(json.loads(body).keys(), SCHEMA["properties"].keys())

    def test_the_schema_and_the_runner_agree(self) -> None:
        job = {"job": "other", "payload": 1}
        past = "2020-01-31T09:00:00Z"
        good: list[object] = [
            {"job": "other"},
            {**job, "payload": None},
            {**job, "unknown": 1},
            {**job, "delay": None, "at": None, "unique": None, "group": None},
            {**job, "id": "~" * 128, "at": past},
            *({**job, "expire": age} for age in (600.5, "600", "1h 30m", "2 days", "PT1H")),
        ]
        bad: list[object] = [
            [],
            "other",
            {"payload": 1},
            {"job": 7},
            {"job": "other", "user": 7},
            {"v": 1, "id": "a", "job": "other", "paylod": 1},
            {**job, "v": 3},
            {**job, "id": 7},
            {**job, "id": "a b"},
            {**job, "id": "a" * 129},
            {**job, "group": "é"},
            {**job, "unique": ""},
            {**job, "unique": "a" * 513},
            {**job, "at": "2030-01-31 09:00"},
            {**job, "at": 1900000000},
            {**job, "at": past, "not_before": past},
            {**job, "chain": ["other"]},
            {**job, "chain": [{"job": "other"}] * 1001},
            {**job, "attempts": -1},
            *({**job, "delay": wait} for wait in (-1, "-5s", "soon", "5 parsecs", True)),
        ]
        texts = [json.dumps(body, separators=(",", ":")) for body in good + bad]
        for text in texts:
            self.default.send_text(text)
        ran = self.work()
        refused = [failure["body"] for failure in self.failures().values()]
        for place, text in enumerate(texts):
            with self.subTest(text[:100]):
                verdicts = VALIDATOR.is_valid(json.loads(text)), text not in refused
                self.assertEqual(verdicts, (place < len(good),) * 2, "(schema, runner)")
        self.assertEqual(len(ran), len(texts) - len(refused))


class Routes(Shop):
    def topic(self, name: str, raw: bool = False) -> str:
        topic: str = aws("sns").create_topic(Name=name)["TopicArn"]
        self.addCleanup(aws("sns").delete_topic, TopicArn=topic)
        aws("sns").subscribe(
            TopicArn=topic,
            Protocol="sqs",
            Endpoint=arn("sqs", self.events.name),
            Attributes={"RawMessageDelivery": str(raw).lower()},
        )
        return topic

    def arrived(self, count: int) -> list[str]:
        wait_for(f"{count} messages", lambda: len(self.events.bodies()) >= count)
        return self.events.bodies()

    def test_sns(self) -> None:
        signups, raw = self.topic("signups"), self.topic("maintenance", raw=True)
        envelope = '{"job": "other", "payload": 1}'
        for topic, message in [
            (signups, '{"user": 7}'),
            (signups, "plain text, né"),
            (signups, envelope),
            (raw, '{"action":"reindex"}'),
            (raw, envelope),
        ]:
            aws("sns").publish(TopicArn=topic, Message=message, Subject="dropped")
        self.arrived(5)
        self.assert_runs(
            WELCOMED,
            ("welcome", "plain text, né"),
            ("reindex", {"action": "reindex"}),
            *[("other", 1)] * 2,
        )

    def test_s3_directly_and_through_sns(self) -> None:
        events = {"Events": ["s3:ObjectCreated:*"]}
        aws("s3").create_bucket(Bucket="uploads")
        for targets in [
            {"QueueConfigurations": [{"QueueArn": arn("sqs", self.events.name), **events}]},
            {"TopicConfigurations": [{"TopicArn": self.topic("files"), **events}]},
        ]:
            before = len(self.events.bodies())
            aws("s3").put_bucket_notification_configuration(
                Bucket="uploads", NotificationConfiguration=targets
            )
            aws("s3").put_object(Bucket="uploads", Key=KEY, Body=b"{}")
            self.arrived(before + 2)
        bodies = self.events.bodies()
        self.assertEqual(sum("s3:TestEvent" in body for body in bodies), 2)
        # LocalStack writes a space as %20, and AWS as a plus sign.
        (direct,) = [event for event in map(json.loads, bodies) if "Records" in event]
        self.assertNotEqual(direct["Records"][0]["s3"]["object"]["key"], KEY)
        direct["Records"][0]["s3"]["object"]["key"] = "year%3D2025/a+b%2Bc.json"
        self.events.send_text(json.dumps(direct))

        ran = self.work()
        self.assertEqual((self.failures(), self.sink.alerts), ({}, []))
        (shown,) = map(json.loads, examples("producers.md", "json"))
        for _, payload in ran:
            self.assertRegex(payload["records"][0]["time"], r"^\d{4}-.*Z$")
            payload["records"][0]["time"] = shown["records"][0]["time"]
        self.assertEqual(shown["records"][0]["key"], KEY)
        self.assertEqual(ran, [("import", shown)] * 3)

    def test_eventbridge_and_cloudevents(self) -> None:
        aws("events").put_rule(Name="orders", EventPattern='{"source": ["shop.orders"]}')
        target = {"Id": "queue", "Arn": arn("sqs", self.events.name)}
        aws("events").put_targets(Rule="orders", Targets=[target])
        detail = {"order": 2**63 - 1}
        entry = {"Source": "shop.orders", "DetailType": "Order Placed"}
        aws("events").put_events(Entries=[{**entry, "Detail": json.dumps(detail)}])
        (event,) = map(json.loads, self.arrived(1))
        self.assertEqual(event["detail"], detail)

        cloud = {"specversion": "1.0", "id": "1", "source": "/a", "type": "com.example.refund.v1"}
        for field, data in [("data", [1]), ("data_base64", "WzJd"), ("data_base64", "/w==")]:
            self.events.send_text(json.dumps({**cloud, field: data}))
        self.assert_runs(
            ("charge", event), ("refund", [1]), ("refund", [2]), ("refund", {"base64": "/w=="})
        )

    def test_what_cannot_be_read_is_kept_with_the_reason(self) -> None:
        aws("sns").publish(TopicArn=self.topic("strays"), Message="hello")
        self.arrived(1)
        (stray,) = self.events.receive(visibility=0)
        offloaded = [
            "software.amazon.payloadoffloading.PayloadS3Pointer",
            {"s3BucketName": "large", "s3Key": "1"},
        ]
        self.assert_refused(
            {
                stray["MessageId"]: "from = \"sns\", match = 'strays'",
                self.events.send_text('{"@pointer": "key"}'): "Laravel's cache",
                self.events.send_text(json.dumps(offloaded)): "an S3 object",
            }
        )


@functools.cache
def laravel_messages() -> dict[str, Json]:
    return dict(json.loads(output("php", Path(__file__).with_name("laravel_app.php"))))


class Laravel(Shop):
    def dispatch(self, name: str) -> str:
        sent = aws("sqs").send_message(QueueUrl=self.default.url, **laravel_messages()[name])
        return str(sent["MessageId"])

    def test_jobs_arrive_as_json(self) -> None:
        (guide,) = map(tomllib.loads, examples("laravel.md", "toml"))
        (shown,) = guide["routes"]
        self.configure(
            route(shown["from"], shown["match"], shown["job"]),
            route("laravel", r"App\Jobs\Ping@fire", "reindex"),
            route("laravel", r"App\Jobs\*"),
        )
        for name in ("invoice", "string", "envelope", "objects"):
            self.dispatch(name)
        ran = self.work()
        self.assertEqual(self.failures(), {})

        date, collection = dict(ran)["other"]["value"]
        self.assertEqual((date["date"], date["timezone"]), ("2030-01-31 09:00:00.000000", "UTC"))
        self.assertEqual(collection["items"], [1, 2])
        model = {"class": r"App\Models\Customer", "id": 7, "relations": [], "connection": None}
        invoice = {
            "note": 'Grüße, 世界 🎉 ";}',
            "currency": "Euro",
            "total": 19.99,
            "number": 2**63 - 1,
            "details": {
                "lines": [{"sku": "a", "gift": True}, []],
                "sparse": {"3": "c"},
                "address": {"city": "Zürich", "floor": None},
            },
            "customer": model,
            "connection": "sqs",
            "queue": "shop-default",
        }
        self.assertCountEqual(
            [job for job in ran if job[0] != "other"],
            [
                ("send-invoice", invoice),
                ("send-invoice", {"customer": 7}),
                ("reindex", {"host": "é"}),
            ],
        )

    def test_what_only_php_can_run_is_kept_with_the_reason(self) -> None:
        self.configure(route("laravel", r"App\Jobs\*"))
        reasons = {
            "encrypted": "is encrypted",
            "closure": "only PHP can run",
            "chain": "has a chain",
            "batch": "belongs to a batch",
            "twice": "one object twice",
        }
        self.assert_refused({self.dispatch(name): reason for name, reason in reasons.items()})

    def test_a_failure_is_retried_once_a_route_exists(self) -> None:
        message = self.dispatch("plain")
        self.assert_refused({message: r"match = 'App\Jobs\Carry'"})
        self.assertEqual(self.project.attempt("failed", "retry", message).returncode, 1)
        self.assertEqual(
            self.failures()[message]["body"], laravel_messages()["plain"]["MessageBody"]
        )

        self.configure(route("laravel", r"App\Jobs\Carry"))
        self.project.run("failed", "retry", "--kind", "bad-message")
        self.sink.alerts.clear()
        self.assert_runs(("other", {"value": 1}))


if __name__ == "__main__":
    unittest.main()
