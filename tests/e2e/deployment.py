"""The real bundle, deployed to LocalStack by the Terraform module. Run it with `tests/e2e/deploy`.

LocalStack enforces no IAM policy. So each function, the producer and the operator reach it through
a recorder of their own, and the last tests hold what they called against the module's policies.
"""

from __future__ import annotations

import base64
import email
import json
import os
import struct
import subprocess
import unittest
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parseaddr
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from aws_support import REPO, Call, Json, Project, Queue, Recorder, Site, arn, aws, wait_for

CONFIG = """
[backend]
kind = "aws"
name = "shop"

[queues.orders]
fifo = true

[jobs.drill]
plugin = "PLUGINS/drill.wasm"
attempts = 2
backoff = "1s"
http = ["${public:SITE}"]

[jobs.doomed]
plugin = "PLUGINS/drill.wasm"
attempts = 3
backoff = "1s"
http = ["${public:SITE}"]

[jobs.patient]
plugin = "PLUGINS/drill.wasm"
queue = "orders"
backoff = "1h"
http = ["${public:SITE}"]

[jobs.limited]
plugin = "PLUGINS/drill.wasm"
rate = "5/s"
concurrency = 2
http = ["${public:SITE}"]

[jobs.order]
plugin = "PLUGINS/drill.wasm"
queue = "orders"
attempts = 2
backoff = "1s"
http = ["${public:SITE}"]

[jobs.double]
plugin = "PLUGINS/probe.wasm"

[jobs.walk]
plugin = "PLUGINS/probe.wasm"

[jobs.spawn]
plugin = "PLUGINS/probe.wasm"

[jobs.hop]
plugin = "PLUGINS/probe.wasm"
http = ["${public:SITE}"]

[jobs.sum]
plugin = "PLUGINS/probe.wasm"
http = ["${public:SITE}"]
vars = { sink = "${public:SITE}/sums" }

[jobs.post]
plugin = "PLUGINS/probe.wasm"
http = ["${public:SITE}"]
vars = { sink = "${public:SITE}/posts" }

[jobs.cache]
plugin = "PLUGINS/probe.wasm"
cache = ["shared"]
once = true
secrets = { key = "${ssm:/shop/key}", token = "${secretsmanager:shop/api#token}" }

[jobs.flow]
plugin = "PLUGINS/probe.wasm"
once = true
http = ["${public:SITE}"]

[jobs.debounced]
plugin = "PLUGINS/drill.wasm"
debounce = "3s"
http = ["${public:SITE}"]

[jobs.mail]
plugin = "PLUGINS/probe.wasm"
mail = true

[jobs.thumbnail]
plugin = "PLUGINS/thumbnail.wasm"
files = ["uploads", "thumbnails"]

[jobs.files]
plugin = "PLUGINS/probe.wasm"
files = ["thumbnails", "exports"]

[jobs.large]
plugin = "PLUGINS/probe.wasm"

[files.uploads]
url = "s3://shop-uploads"
read_only = true

[files.thumbnails]
url = "s3://shop-media/small"

[files.exports]
url = "s3://shop-exports"

[[routes]]
from = "s3"
match = "shop-uploads"
job = "thumbnail"

[mail]
transport = "ses"
from = "Shop <jobs@example.com>"

[[notify.channels]]
kind = "webhook"
url = "${public:SITE}/alerts"

[[notify.channels]]
kind = "mail"
to = ["ops@example.com"]

[[notify.channels]]
kind = "job"
job = "post"

[[schedules]]
job = "drill"
cron = "* * * * *"
payload = { ping = "${public:SITE}/cron" }

[[schedules]]
job = "drill"
name = "interval"
every = "20s"
payload = { ping = "${public:SITE}/interval" }
"""

site: Site
recorders: dict[str, Recorder]
producer: Project
operator: Project
outputs: Json
queue: Queue


def terraform(*arguments: str) -> str:
    done = subprocess.run(
        [REPO / "tests/rig/tool", "terraform", *arguments, "-no-color"],
        cwd=os.environ["TERRAFORM_ROOT"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    if done.returncode:
        raise AssertionError(f"terraform {' '.join(arguments)}:\n{done.stdout}{done.stderr}")
    return done.stdout


def setUpModule() -> None:
    global site, recorders, producer, operator, outputs, queue
    folder = Path(unittest.enterModuleContext(TemporaryDirectory()))
    site = unittest.enterModuleContext(Site())
    callers = ("jobs", "control", "producer", "operator")
    recorders = {who: unittest.enterModuleContext(Recorder()) for who in callers}
    producer, operator = (
        Project(folder, CONFIG, SITE=site.url, AWS_ENDPOINT_URL=recorders[who].url)
        for who in ("producer", "operator")
    )
    aws("ssm").put_parameter(Name="/shop/key", Value="a-parameter", Type="SecureString")
    aws("secretsmanager").create_secret(Name="shop/api", SecretString='{"token": "a-secret"}')
    aws("ses").verify_email_identity(EmailAddress="jobs@example.com")
    for bucket in ("shop-uploads", "shop-media", "shop-exports"):
        aws("s3").create_bucket(Bucket=bucket)

    operator.run("bundle")
    variables = {
        "bundle": str(operator.zip),
        "environment": {"SITE": site.url},
        "allowed_sources": {"default": ["arn:aws:s3:::shop-uploads"]},
        "function_environment": {
            who: {"AWS_ENDPOINT_URL": recorders[who].url} for who in ("jobs", "control")
        },
    }
    Path(os.environ["TERRAFORM_ROOT"], "terraform.tfvars.json").write_text(json.dumps(variables))
    terraform("apply", "-auto-approve")
    outputs = json.loads(terraform("output", "-json"))["jobwick"]["value"]
    queue = Queue(outputs["queues"]["default"]["name"])


def visited(*names: str) -> None:
    wait_for(f"visits to {names}", lambda: set(names) <= set(site.visits))


def failed(job: str) -> list[Json]:
    return wait_for(f"{job} to fail", lambda: operator.json("failed", "list", "--job", job))


def alerts_about(job: str) -> list[tuple[str, int]]:
    return [(alert["event"], alert["count"]) for alert in site.alerts if alert["job"] == job]


def tick() -> None:
    control = outputs["functions"]["control"]["name"]
    answer = aws("lambda").invoke(FunctionName=control, Payload=b'{"jobwick": "tick"}')
    if "FunctionError" in answer:
        raise AssertionError(answer["Payload"].read())


def wait_until_asleep(job: str, steps: int) -> None:
    def is_asleep() -> bool:
        # The job is unknown until a function has received it.
        found = operator.attempt("--json", "jobs", "show", job).stdout
        shown = json.loads(found or "{}")
        return shown.get("state") == "sleeping" and len(shown["steps"]) == steps

    wait_for(f"a sleep at step {steps}", is_asleep)


def send_numbers(batch: str, count: int, *arguments: str) -> None:
    (producer.folder / "numbers.jsonl").write_text("".join(f"{n + 1}\n" for n in range(count)))
    producer.run("send", "double", "--from", "numbers.jsonl", "--batch", batch, *arguments)


def keys_in(bucket: str, prefix: str = "") -> list[str]:
    listed = aws("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
    return [found["Key"] for found in listed.get("Contents", [])]


def open_uploads(bucket: str) -> list[Json]:
    return list(aws("s3").list_multipart_uploads(Bucket=bucket).get("Uploads", []))


def black_png(side: int) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((side + 1) * side)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def make_due(name: str, sweep: Json) -> None:
    """Stores a `Sweep` of core/src/engine/payloads. The runner's own come due only in minutes."""
    item = {
        "pk": {"S": "sweeps"},
        "sk": {"S": f"{0:015} {name}"},
        "ver": {"N": "1"},
        "val": {"B": json.dumps([1, sweep]).encode()},
    }
    aws("dynamodb").put_item(TableName=outputs["table"]["name"], Item=item)


class Files(unittest.TestCase):
    def test_an_upload_runs_the_job_that_makes_its_thumbnail(self) -> None:
        target = {"QueueArn": outputs["queues"]["default"]["arn"], "Events": ["s3:ObjectCreated:*"]}
        aws("s3").put_bucket_notification_configuration(
            Bucket="shop-uploads", NotificationConfiguration={"QueueConfigurations": [target]}
        )
        aws("s3").put_object(Bucket="shop-uploads", Key="black cat.png", Body=black_png(400))
        (key,) = wait_for("the thumbnail", lambda: keys_in("shop-media", "small/"))
        self.assertEqual(key, "small/black cat.jpg")
        made = aws("s3").get_object(Bucket="shop-media", Key=key)
        self.assertEqual((made["ContentType"], made["Body"].read(2)), ("image/jpeg", b"\xff\xd8"))

    def test_a_job_writes_in_parts_lists_and_deletes_and_a_failed_write_leaves_nothing(
        self,
    ) -> None:
        lines = 9 * 1024  # Of 1 KiB each, and a part has 8 MiB.
        calls = [
            {"write": ["exports", "rows.txt", lines, []]},
            {"read": ["exports", "rows.txt", 1024, 8]},
            {"delete": ["exports", "rows.txt"]},
            {"stat": ["exports", "rows.txt"]},
            {"list": ["thumbnails", "none"]},
            {"try": {"write": ["exports", "unfinished.txt", lines, ["fail"]]}},
        ]
        (ended,) = producer.json("send", "files", json.dumps(calls), "--wait", "--timeout", "90s")
        self.assertEqual(ended["result"][:5], [[], "00000001", None, None, []])
        wait_for("the upload's abort", lambda: not open_uploads("shop-exports"))
        self.assertEqual(keys_in("shop-exports"), [])

    def test_a_large_payload_and_result_go_through_the_modules_bucket(self) -> None:
        size, bucket = 2 * 1024 * 1024, outputs["payload_bucket"]["name"]
        rows = producer.folder / "large.jsonl"
        rows.write_text(json.dumps({"pad": "p" * size, "result": size}))
        for name, sender in (("producer", producer), ("operator", operator)):
            sender.run("send", "large", "--from", rows.name, "--batch", f"large-{name}")
        for batch in ("large-producer", "large-operator"):
            (member,) = wait_for(batch, partial(operator.json, "batch", "results", batch))
            self.assertEqual(member["error"], None)
            result = member["result"]
            self.assertEqual((result["got"], result["pad"].count("x")), (size, size))
        self.assertGreaterEqual(len(keys_in(bucket)), 4)

    def test_the_tick_sweeps_an_unused_payload_and_the_uploads_of_dead_attempts(self) -> None:
        bucket, blob = outputs["payload_bucket"]["name"], f"{0:064}-unused"
        aws("s3").put_object(Bucket=bucket, Key=blob, Body=b"{}")
        make_due(blob, {"blob": blob})
        noted = aws("s3").create_multipart_upload(Bucket="shop-media", Key="small/cut.jpg")
        aws("s3").create_multipart_upload(Bucket="shop-exports", Key="cut.csv")
        began = datetime.now(UTC).isoformat()
        for files, upload in (
            ("thumbnails", {"path": "small/cut.jpg", "id": noted["UploadId"]}),
            ("exports", {"path": "cut.csv", "id": None}),
        ):
            make_due(files, {"upload": {"files": files, "upload": {**upload, "began": began}}})

        def is_swept() -> bool:
            tick()
            uploads = open_uploads("shop-media") + open_uploads("shop-exports")
            return not uploads and not keys_in(bucket, blob)

        wait_for("the sweep", is_swept)

    def test_the_doctor_finds_a_prefix_that_is_not_granted(self) -> None:
        moved = CONFIG.replace("s3://shop-media/small", "s3://shop-media/tiny")
        project = Project(Path(self.enterContext(TemporaryDirectory())), moved, SITE=site.url)
        found = project.attempt("--json", "doctor")
        self.assertEqual(found.returncode, 1, found.stderr)
        (finding,) = map(json.loads, found.stdout.splitlines())
        self.assertIn("no grant to write s3://shop-media/tiny/", finding["problem"])


class Jobs(unittest.TestCase):
    def test_jobs_from_an_ordinary_client_run_once_in_the_function(self) -> None:
        names = [f"plain-{n}" for n in range(25)]
        for name in names:
            queue.send("drill", site.ping(name))
        visited(*names)
        wait_for("their deletion", lambda: not any("plain-" in body for body in queue.bodies()))
        self.assertCountEqual([name for name in site.visits if name in names], names)

    def test_a_failing_job_retries_and_is_stored_with_one_alert(self) -> None:
        job = queue.send("doomed", {**site.ping("doomed"), "do": "fail", "message": "no stock"})
        (failure,) = failed("doomed")
        self.assertEqual((failure["id"], failure["attempts"]), (job, 3))
        self.assertEqual(failure["error"]["message"], "no stock")
        self.assertEqual(site.visits.count("doomed"), 3)
        sent = [call for call in recorders["jobs"].calls if call.operation == "SendMessageBatch"]
        carriers = [call.input["QueueUrl"] for call in sent if job.encode() in call.body]
        self.assertEqual(carriers, [outputs["dlqs"]["standard"]["url"]])

        wait_for("the alert", lambda: alerts_about("doomed"))
        wait_for("the alert's job", lambda: any(p.get("job") == "doomed" for p in site.posts))
        tick()
        self.assertEqual(alerts_about("doomed"), [("failed", 1)])

    def test_a_batch_ends_with_its_then_job(self) -> None:
        send_numbers("thirty", 30, "--then", "sum")
        ended = {"total": 30, "failed": 0, "sum": 930}
        wait_for("the batch's sum", lambda: ended in site.posts)
        (batch,) = operator.json("batch", "show", "thirty")
        self.assertEqual((batch["succeeded"], batch["pending"]), (30, 0))
        results = operator.json("batch", "results", "thirty")
        self.assertEqual([member["result"] for member in results], list(range(2, 61, 2)))
        operator.run("batch", "forget", "thirty")
        self.assertNotIn("thirty", operator.run("batch", "list"))
        self.assertEqual(site.posts.count(ended), 1)

    def test_a_paging_job_fills_a_batch(self) -> None:
        producer.run("send", "walk", '{"data": 25}')
        ended = wait_for("the sum", lambda: [p for p in site.posts if p.get("total") == 25])
        self.assertEqual(ended, [{"total": 25, "failed": 0, "sum": 650}])

    def test_a_job_may_enqueue_itself(self) -> None:
        for function in outputs["functions"].values():
            setting = aws("lambda").get_function_recursion_config(FunctionName=function["name"])
            self.assertEqual(setting["RecursiveLoop"], "Allow")
        queue.send("hop", {"left": 2, **site.ping("last-hop")})
        visited("last-hop")

    def test_a_fifo_group_keeps_its_order_through_a_retry(self) -> None:
        for n, action in enumerate(("ok", "fail", "ok")):
            payload = json.dumps({**site.ping(f"order-{n}"), "do": action})
            producer.run("send", "order", payload, "--group", "customer")
        visited("order-2")
        orders = [name for name in site.visits if name.startswith("order-")]
        self.assertEqual(orders, ["order-0", "order-1", "order-1", "order-2"])

        (failure,) = failed("order")
        mended = json.dumps(site.ping("mended"))
        operator.run("failed", "edit", failure["id"], "--payload", mended, "--retry")
        visited("mended")

    def test_delayed_unique_and_limited_jobs_run(self) -> None:
        for job in ("drill", "order"):
            producer.run("send", job, json.dumps(site.ping(f"delayed-{job}")), "--delay", "1s")
        for _ in range(2):
            payload = json.dumps(site.ping("unique"))
            producer.run("send", "drill", payload, "--unique", "key", "--unique-for", "1h")
        for n in range(6):
            queue.send("limited", site.ping(f"limited-{n}"))
        queue.send("spawn", {"job": "order", "payload": site.ping("follow-up"), "unique": "key"})
        visited("delayed-drill", "delayed-order", "unique", "follow-up")
        visited(*(f"limited-{n}" for n in range(6)))
        self.assertEqual(site.visits.count("unique"), 1)

    def test_a_job_uses_its_secrets_the_cache_and_mail(self) -> None:
        verbs = ("set", "get", "delete", "add", "once", "secret")
        steps = json.dumps([[verb, "key", 1] for verb in verbs])
        letter = '{"to": "customer@example.com", "subject": "Hello"}'
        for job, payload in (("cache", steps), ("mail", letter)):
            (producer.folder / "one.jsonl").write_text(payload)
            producer.run("send", job, "--from", "one.jsonl", "--batch", job)
        (cached,) = wait_for("the cache job", lambda: operator.json("batch", "results", "cache"))
        (mailed,) = wait_for("the mail job", lambda: operator.json("batch", "results", "mail"))
        self.assertEqual((cached["error"], mailed["error"]), (None, None))
        self.assertEqual(len(cached["result"]), len(verbs))

    def test_the_schedule_ticks_and_fires_cron(self) -> None:
        control = outputs["functions"]["control"]["arn"]
        (target,) = aws("events").list_targets_by_rule(Rule="shop-tick")["Targets"]
        self.assertEqual(target["Arn"], control)
        self.assertEqual(json.loads(target["Input"]), {"jobwick": "tick"})
        wait_for("the firings", lambda: {"cron", "interval"} <= set(site.visits), seconds=200)

    def test_a_job_takes_steps_and_gets_an_event_from_each_sender(self) -> None:
        actions = [
            {"once": ["first", []]},
            {"sleep": ["nap", 1000]},
            {"call": {"name": "twice", "job": "double", "payloads": [1, 2]}},
            {"emit": {"event": "paid", "key": "7", "payload": "plugin"}},
            *[{"wait": {"event": "paid", "key": "7"}}] * 4,
            {"ask": f"{site.url}/all-paid"},
        ]
        job = producer.run("send", "flow", json.dumps(actions)).strip()
        # Each sender finds the job asleep, so that it also makes the calls that wake one.
        wait_until_asleep(job, steps=5)
        producer.run("event", "paid", '"producer"', "--key", "7")
        wait_until_asleep(job, steps=6)
        operator.run("event", "paid", '"operator"', "--key", "7")
        wait_until_asleep(job, steps=7)
        queue.send_text('{"event": "paid", "key": 7, "payload": "queue"}')
        visited("all-paid")
        result = wait_for("its end", lambda: operator.json("jobs", "show", job)[0]["result"])
        self.assertEqual(result, [2, 4, "plugin", "producer", "operator", "queue"])

    def test_debounced_jobs_from_an_ordinary_client_run_as_one(self) -> None:
        for version in range(3):
            queue.send("debounced", site.ping(f"version-{version}"))
        visited("version-2")
        self.assertEqual([name for name in site.visits if "version-" in name], ["version-2"])


class Operations(unittest.TestCase):
    def test_a_delayed_job_is_listed_and_cancelled(self) -> None:
        job = producer.run("send", "drill", "--delay", "5d").strip()
        self.assertIn(job, operator.run("--json", "scheduled", "list"))
        operator.run("scheduled", "cancel", job)
        self.assertNotIn(job, operator.run("--json", "scheduled", "list"))

    def test_a_retrying_job_is_run_now_and_then_cancelled(self) -> None:
        """On a FIFO queue, where the one reveals its message and the other deletes it."""
        payload = json.dumps({**site.ping("patient"), "do": "fail"})
        job = producer.run("send", "patient", payload).strip()

        def is_retrying_after(attempts: int) -> bool:
            found = operator.json("jobs", "list", "--job", "patient", "--state", "retrying")
            return [listed["attempts"] for listed in found] == [attempts]

        wait_for("the first backoff", lambda: is_retrying_after(1))
        operator.run("jobs", "run-now", job)
        wait_for("the second backoff", lambda: is_retrying_after(2))
        operator.run("jobs", "cancel", job)
        self.assertEqual(operator.json("jobs", "show", job)[0]["state"], "cancelled")
        orders = Queue(outputs["queues"]["orders"]["name"])
        self.assertFalse(any(job in body for body in orders.bodies()))
        self.assertEqual(site.visits.count("patient"), 2)

    def test_a_sleeping_job_is_woken_and_then_cancelled(self) -> None:
        job = queue.send("flow", [{"sleep": ["an hour", 3_600_000]}] * 2)
        wait_until_asleep(job, steps=1)
        self.assertIn(job, operator.run("--json", "jobs", "list", "--state", "sleeping"))
        operator.run("jobs", "run-now", job)
        wait_until_asleep(job, steps=2)
        operator.run("jobs", "cancel", job)
        self.assertEqual(operator.json("jobs", "show", job)[0]["state"], "cancelled")

    def test_a_job_that_has_ended_is_found_with_its_result(self) -> None:
        (ended,) = producer.json("send", "double", "4321", "--wait", "--timeout", "90s")
        self.assertEqual((ended["state"], ended["result"]), ("succeeded", 8642))
        found = operator.json("jobs", "list", "--job", "double", "--text", "8642")
        self.assertIn(ended["id"], [job["id"] for job in found])

    def test_the_functions_are_listed_as_one_worker(self) -> None:
        tick()
        self.assertEqual([worker["id"] for worker in operator.json("workers")], ["lambda"])

    def test_a_paused_batch_is_cancelled(self) -> None:
        operator.run("pause", "double")
        self.assertIn("double", operator.run("status"))
        send_numbers("unwanted", 3, "--delay", "5s")
        operator.run("batch", "cancel", "unwanted")
        operator.run("resume", "double")
        wait_for("its end", lambda: operator.json("batch", "show", "unwanted")[0]["pending"] == 0)
        self.assertEqual(operator.json("batch", "show", "unwanted")[0]["cancelled"], 3)

    def test_a_failure_is_shown_replayed_retried_and_forgotten(self) -> None:
        job = queue.send("drill", {**site.ping("hopeless"), "do": "permanent"})
        failed("drill")
        self.assertIn("this is a drill", operator.run("failed", "show", job))
        self.assertIn(job, operator.run("failed", "export", "--job", "drill"))
        replayed = operator.attempt("--json", "failed", "replay", job)
        self.assertEqual(json.loads(replayed.stdout)["verdict"], "fails")
        operator.run("failed", "retry", job)
        wait_for("the retry", lambda: site.visits.count("hopeless") == 2)
        failed("drill")
        operator.run("failed", "forget", job)
        self.assertEqual(operator.json("failed", "list", "--job", "drill"), [])

    def test_the_fifo_dlq_has_a_consumer(self) -> None:
        Queue(outputs["dlqs"]["fifo"]["name"]).send("hop", {}, "group")
        self.assertEqual(failed("hop")[0]["error"]["kind"], "redriven")

    def test_the_release_bucket_drops_unfinished_uploads_and_nothing_else(self) -> None:
        bucket = outputs["release_bucket"]["name"]
        (rule,) = aws("s3").get_bucket_lifecycle_configuration(Bucket=bucket)["Rules"]
        self.assertEqual(rule["AbortIncompleteMultipartUpload"], {"DaysAfterInitiation": 1})
        self.assertNotIn("Expiration", rule)

    def test_a_second_plan_is_empty(self) -> None:
        self.assertIn("No changes.", terraform("plan", "-detailed-exitcode"))

    def test_the_doctor_names_a_broken_setting_and_its_fix_works(self) -> None:
        clean = operator.attempt("doctor")
        self.assertEqual((clean.returncode, clean.stdout), (0, ""))
        self.assertIn("mapping from shop-default to shop-jobs", clean.stderr)
        self.assertNotIn("could not check", clean.stderr)

        listed = aws("lambda").list_event_source_mappings(EventSourceArn=arn("sqs", queue.name))
        mapping = listed["EventSourceMappings"][0]["UUID"]

        def configure(size: str, responses: list[str]) -> None:
            sqs, functions = aws("sqs"), aws("lambda")
            sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={"MaximumMessageSize": size})
            functions.update_event_source_mapping(
                UUID=mapping, FunctionResponseTypes=responses, Enabled=True
            )
            wait_for(
                "the mapping's update",
                lambda: functions.get_event_source_mapping(UUID=mapping)["State"] == "Enabled",
            )

        configure("262144", [])
        broken = operator.attempt("--json", "doctor")
        configure("1048576", ["ReportBatchItemFailures"])
        size, responses = map(json.loads, broken.stdout.splitlines())
        self.assertEqual((broken.returncode, size["subject"]), (1, "queue shop-default"))
        self.assertIn("262144", size["problem"])
        self.assertRegex(size["fix"], "MaximumMessageSize to 1048576.*terraform apply")
        self.assertEqual(responses["subject"], "mapping from shop-default to shop-jobs")
        self.assertIn("turn on ReportBatchItemFailures", responses["fix"])
        self.assertEqual(operator.run("doctor"), "")


class Need(NamedTuple):
    action: str
    resource: str
    sender: str | None = None
    prefix: str | None = None


def need_of_s3(call: Call) -> Need:
    address = urlsplit(call.operation)
    query = parse_qs(address.query, keep_blank_values=True)
    bucket, _, key = unquote(address.path[1:]).partition("/")
    resource = f"arn:aws:s3:::{bucket}/{key}" if key else f"arn:aws:s3:::{bucket}"
    # The names in the query tell the operations apart, except those of a signature or a range.
    ignored = ("X-Amz-", "prefix", "max-keys", "start-after")
    names = sorted(name for name in query if not name.startswith(ignored))
    match call.method, bool(key), names:
        case "GET", False, ["list-type"]:
            return Need("s3:ListBucket", resource, prefix=query.get("prefix", [""])[0])
        case "GET", False, ["uploads"]:
            return Need("s3:ListBucketMultipartUploads", resource)
        case "GET" | "HEAD", True, []:
            return Need("s3:GetObject", resource)
        case "PUT", True, [] | ["partNumber", "uploadId"]:
            return Need("s3:PutObject", resource)
        case "POST", True, ["uploads"] | ["uploadId"]:
            return Need("s3:PutObject", resource)
        case "DELETE", True, []:
            return Need("s3:DeleteObject", resource)
        case "DELETE", True, ["uploadId"]:
            return Need("s3:AbortMultipartUpload", resource)
        case _:
            raise AssertionError(f"what IAM action does s3 {call.method} {call.operation} need?")


def needs_of(call: Call) -> Iterator[Need]:
    """What IAM asks of a call. A call that is not known here fails the test."""
    match call.service, call.operation.partition("?")[0].rstrip("/").split("/"):
        case "sqs", [operation]:
            name = call.input.get("QueueName") or call.input["QueueUrl"].rpartition("/")[2]
            yield Need(f"sqs:{operation.removesuffix('Batch')}", arn("sqs", name))
        case "dynamodb", [operation]:
            for action, item in call.writes() or [(operation, call.input)]:
                yield Need(f"dynamodb:{action}", arn("dynamodb", f"table/{item['TableName']}"))
        case "ssm", ["GetParameters"]:
            for name in call.input["Names"]:
                yield Need("ssm:GetParameters", arn("ssm", f"parameter/{name.lstrip('/')}"))
        case "secretsmanager", ["GetSecretValue"]:
            yield Need("secretsmanager:GetSecretValue", json.loads(call.answer)["ARN"])
        case "s3", _:
            yield need_of_s3(call)
        case "ses", _:
            form = parse_qs(call.body.decode())
            mail = email.message_from_bytes(base64.b64decode(form["RawMessage.Data"][0]))
            sender = parseaddr(mail["From"])[1]
            yield Need(f"ses:{form['Action'][0]}", arn("ses", f"identity/{sender}"), sender)
        case "lambda", [_, _, "event-source-mappings"]:
            yield Need("lambda:ListEventSourceMappings", "*")
        case "lambda", [_, _, "functions", name, "configuration"]:
            yield Need("lambda:GetFunctionConfiguration", unquote(name))
        case "lambda", [_, _, "functions", name, "recursion-config"]:
            yield Need("lambda:GetFunctionRecursionConfig", arn("lambda", f"function:{name}"))
        case _:
            raise AssertionError(f"what IAM action does {call.service} {call.operation} need?")


def needs(who: str) -> set[Need]:
    found = {need for call in list(recorders[who].calls) for need in needs_of(call)}
    # A mapping polls with its function's role.
    if function := outputs["functions"].get(who):
        listed = aws("lambda").list_event_source_mappings(FunctionName=function["arn"])
        for mapping in listed["EventSourceMappings"]:
            for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes"):
                found.add(Need(f"sqs:{action}", mapping["EventSourceArn"]))
    return found


def statements(who: str) -> list[Json]:
    if function := outputs["functions"].get(who):
        role = aws("lambda").get_function_configuration(FunctionName=function["name"])["Role"]
        found = aws("iam").get_role_policy(RoleName=role.rpartition("/")[2], PolicyName="jobwick")
        return list(found["PolicyDocument"]["Statement"])
    return list(json.loads(outputs[f"{who}_policy"])["Statement"])


def applies(statement: Json, need: Need) -> bool:
    if need.action not in statement["Action"]:
        return False
    if not any(fnmatchcase(need.resource, pattern) for pattern in statement["Resource"]):
        return False
    match statement.get("Condition"):
        case None:
            return True
        case {"StringLike": {"ses:FromAddress": senders}}:
            return any(fnmatchcase(need.sender or "", pattern) for pattern in senders)
        case {"StringLike": {"s3:prefix": prefixes}}:
            return any(fnmatchcase(need.prefix or "", pattern) for pattern in prefixes)
        case condition:
            raise AssertionError(f"this test cannot evaluate {condition}")


def allows(policy: list[Json], need: Need) -> bool:
    return {statement["Effect"] for statement in policy if applies(statement, need)} == {"Allow"}


class Permissions(unittest.TestCase):
    """These judge the calls of the tests above, which come first by name."""

    def test_every_call_is_allowed(self) -> None:
        # `doctor` tries each location of the files, and takes a refusal as "could not check".
        optional = {
            "operator": {
                Need("s3:ListBucket", "arn:aws:s3:::shop-uploads", prefix=""),
                Need("s3:ListBucket", "arn:aws:s3:::shop-media", prefix="small/"),
                Need("s3:ListBucket", "arn:aws:s3:::shop-exports", prefix=""),
            }
        }
        for who in recorders:
            with self.subTest(who):
                policy, required = statements(who), needs(who) - optional.get(who, set())
                self.assertEqual([need for need in required if not allows(policy, need)], [])

    def test_every_granted_action_was_used(self) -> None:
        logs = {"logs:CreateLogStream", "logs:PutLogEvents"}  # Lambda writes them.
        unseen = {
            "jobs": logs,
            "control": logs | {"sqs:ChangeMessageVisibility"},  # While the table is failing.
            "producer": {"sqs:GetQueueAttributes"},  # For other SQS clients.
        }
        for who in recorders:
            with self.subTest(who):
                granted = {action for part in statements(who) for action in part["Action"]}
                used = {need.action for need in needs(who)}
                self.assertEqual(granted - used - unseen.get(who, set()), set())

    def test_the_check_refuses_another_action_resource_sender_or_prefix(self) -> None:
        jobs, producing = statements("jobs"), statements("producer")
        refused = {need.action for need in needs("jobs") if not allows(producing, need)}
        self.assertLessEqual({"sqs:SendMessage", "ssm:GetParameters", "ses:SendRawEmail"}, refused)
        for need in (
            Need("sqs:DeleteMessage", arn("sqs", "shop-dlq")),
            Need("dynamodb:GetItem", arn("dynamodb", "table/other")),
            Need("secretsmanager:GetSecretValue", arn("secretsmanager", "secret:other-AbCdEf")),
            Need("ses:SendRawEmail", arn("ses", "identity/example.com"), "other@example.org"),
            Need("s3:PutObject", "arn:aws:s3:::shop-uploads/a.png"),
            Need("s3:GetObject", "arn:aws:s3:::shop-media/invoices/a.pdf"),
            Need("s3:ListBucket", "arn:aws:s3:::shop-media", prefix="small"),
            Need("s3:DeleteObject", f"{outputs['payload_bucket']['arn']}/a"),
            Need("s3:PutObject", f"{outputs['release_bucket']['arn']}/index.json"),
        ):
            self.assertFalse(allows(jobs, need), need)


if __name__ == "__main__":
    unittest.main()
