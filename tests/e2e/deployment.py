"""The real bundle, deployed to LocalStack by the Terraform module. Run it with `tests/e2e/deploy`.

LocalStack enforces no IAM policy. So each function, the producer and the operator reach it through
a recorder of their own, and the last tests hold what they called against the module's policies.
"""

from __future__ import annotations

import base64
import email
import json
import os
import subprocess
import unittest
from collections.abc import Iterator
from email.utils import parseaddr
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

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

    operator.run("bundle")
    variables = {
        "bundle": str(operator.zip),
        "environment": {"SITE": site.url},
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
        case condition:
            raise AssertionError(f"this test cannot evaluate {condition}")


def allows(policy: list[Json], need: Need) -> bool:
    return {statement["Effect"] for statement in policy if applies(statement, need)} == {"Allow"}


class Permissions(unittest.TestCase):
    """These judge the calls of the tests above, which come first by name."""

    def test_every_call_is_allowed(self) -> None:
        for who in recorders:
            with self.subTest(who):
                policy = statements(who)
                self.assertEqual([need for need in needs(who) if not allows(policy, need)], [])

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

    def test_the_check_refuses_another_action_resource_or_sender(self) -> None:
        jobs, producing = statements("jobs"), statements("producer")
        refused = {need.action for need in needs("jobs") if not allows(producing, need)}
        self.assertLessEqual({"sqs:SendMessage", "ssm:GetParameters", "ses:SendRawEmail"}, refused)
        for need in (
            Need("sqs:DeleteMessage", arn("sqs", "shop-dlq")),
            Need("dynamodb:GetItem", arn("dynamodb", "table/other")),
            Need("secretsmanager:GetSecretValue", arn("secretsmanager", "secret:other-AbCdEf")),
            Need("ses:SendRawEmail", arn("ses", "identity/example.com"), "other@example.org"),
        ):
            self.assertFalse(allows(jobs, need), need)


if __name__ == "__main__":
    unittest.main()
