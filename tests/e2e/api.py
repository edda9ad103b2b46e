"""The JSON API, as tools that know only its OpenAPI document see it. Start it with `tests/e2e/api`.

Each test has a worker of its own, with jobs in every state, so that most requests find something.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]
JOBWICK = Path(os.environ.get("JOBWICK", REPO / "target/debug/jobwick")).resolve()
SEED, EXAMPLES = os.environ.get("SEED", "1"), os.environ.get("EXAMPLES", "25")
PATIENCE = 90
EACH = 8
"""How many jobs there are in each state, so that some outlast the requests that change them."""

UNFINISHED = {"scheduled", "waiting", "running", "retrying", "sleeping"}
STATES = UNFINISHED | {"succeeded", "failed", "cancelled"}
TOKENS = {right: f"a-token-to-{right}" for right in ("send", "read", "admin")}
CONFIG = """
[queues.orders]
fifo = true

[jobs.drill]
plugin = "PLUGINS/drill.wasm"
backoff = "1h"

[jobs.order]
plugin = "PLUGINS/drill.wasm"
queue = "orders"
attempts = 1

[jobs.paused]
plugin = "PLUGINS/drill.wasm"

[jobs.slow]
plugin = "PLUGINS/drill.wasm"
timeout = "10m"
http = ["SLOW"]

[jobs.parked]
plugin = "PLUGINS/drill.wasm"
backoff = "1h"
http = ["BROKEN"]

[jobs.double]
plugin = "PLUGINS/probe.wasm"

[jobs.spawn]
plugin = "PLUGINS/probe.wasm"

[jobs.flow]
plugin = "PLUGINS/probe.wasm"
once = true

[jobs.edition]
plugin = "PLUGINS/edition.wasm"

[[schedules]]
job = "drill"
name = "yearly"
cron = "0 0 1 1 *"

[[notify.channels]]
kind = "webhook"
url = "SLOW/alerts"
"""
STEPS_OF_EACH_KIND = [
    {"once": ["first", []]},
    {"sleep": ["moment", 1]},
    {"call": {"name": "twice", "job": "double", "payloads": [1, 2]}},
    {"wait": {"event": "paid", "key": "7"}},
]

T = TypeVar("T")
Json = dict[str, Any]

os.environ["no_proxy"] = "127.0.0.1"


def wait_for(what: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.1)
    return found


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class Site(ThreadingHTTPServer):
    """Takes any POST at once. It answers a GET with `status`, once `answering` is set."""

    request_queue_size = 128

    def __init__(self, status: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.answering = status, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Site

    def answer(self, status: int) -> None:
        # A job that is cancelled hangs up.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def do_GET(self) -> None:
        self.server.answering.wait()
        self.answer(self.server.status)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps a line per request out of the test's output."""


class WithWorker(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.slow, self.broken = self.enterContext(Site(200)), self.enterContext(Site(503))
        self.broken.answering.set()
        config = CONFIG.replace("SLOW", self.slow.url).replace("BROKEN", self.broken.url)
        config = config.replace("PLUGINS", str(REPO / "target/plugins"))
        (self.folder / "jobwick.toml").write_text(config)
        self.url = self.serve("work")
        (self.folder / "openapi.json").write_text(json.dumps(self.call("GET", "openapi.json")))

    def serve(self, command: str) -> str:
        log = self.folder / f"{command}.log"
        tokens = {f"JOBWICK_{right.upper()}_TOKEN": token for right, token in TOKENS.items()}
        with log.open("w") as output:
            server = subprocess.Popen(
                [JOBWICK, command, "--listen", "127.0.0.1:0"],
                cwd=self.folder,
                env=os.environ | tokens,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def stop() -> None:
            ended = server.poll()
            server.kill()
            server.wait()
            self.assertIsNone(ended, log.read_text()[-3000:])
            self.assertNotRegex(log.read_text(), "panicked at")

        self.addCleanup(stop)
        address = re.compile(r"is at (http://[\d.]+:\d+)")
        return wait_for(f"{command} to listen", lambda: address.search(log.read_text()))[1]

    def run_program(self, *command: str | Path, **environment: str) -> None:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        if done.returncode:
            self.fail(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def call(self, method: str, path: str, body: object = None) -> Json:
        data = None if body is None else json.dumps(body).encode()
        headers = bearer(TOKENS["admin"])
        request = Request(f"{self.url}/api/{path}", data, headers, method=method)
        with urlopen(request, timeout=PATIENCE) as response:
            return dict(json.load(response))

    def items(self, path: str) -> list[Json]:
        return list(self.call("GET", path)["items"])

    def send(self, job: str, payload: object, **options: object) -> str:
        return str(self.call("POST", "jobs", {"job": job, "payload": payload, **options})["id"])

    def send_batch(self, name: str, job: str) -> None:
        rows = self.folder / "rows.jsonl"
        rows.write_text('{"do": "ok"}\n{"do": "permanent"}\n{"order": 7}\n')
        self.run_program(JOBWICK, "send", job, "--from", rows, "--batch", name)

    def push_releases(self) -> None:
        """Leaves a current release, and a canary with too few failures to be rolled back."""
        wasm = (REPO / "target/plugins/edition.wasm").read_bytes()
        for name, options in {"good": [], "broken": ["--canary", "100%"]}.items():
            edition = wasm.replace(b"edition=file....", f"edition={name:.<8}".encode())
            (self.folder / f"{name}.wasm").write_bytes(edition)
            self.run_program(JOBWICK, "release", "push", "edition", f"{name}.wasm", *options)
        self.send("edition", {"serial_number": 1})
        wait_for("the canary's error", lambda: self.items("releases")[0]["trial"]["last_error"])

    def count_awaiting(self, event: str) -> int:
        return sum(event in job["reason"] for job in self.items("jobs?state=sleeping"))

    def fill(self) -> None:
        """Makes something of each kind that the API can show."""
        self.push_releases()
        self.call("POST", "job-types/paused/pause")
        for number in range(EACH):
            self.send("drill", {"order": number}, chain=["order"])
            self.send("drill", {"order": number}, delay="5d", unique=f"key-{number}")
            self.send("drill", {"order": number, "do": "fail"})
            self.send("drill", {"order": number, "do": "permanent"})
            self.send("order", {"order": number, "do": "panic"})
            self.send("paused", [number])
            self.send("slow", {"ping": self.slow.url})
            self.send("parked", {"ping": self.broken.url})
            self.send("flow", STEPS_OF_EACH_KIND)
            self.call("POST", f"jobs/{self.send('drill', None, delay='1h')}/cancel")
        self.send("spawn", {"job": "double", "payload": 21})
        self.call("POST", "schedules/yearly/run")
        self.call("POST", "bulk/cancel", {"text": "no job holds this"})
        for number in range(2):
            self.send_batch(f"ended-{number}", "drill")
            self.send_batch(f"open-{number}", "paused")
        wait_for(
            "every state", lambda: {j["state"] for j in self.items("jobs?limit=999")} == STATES
        )
        wait_for("the failures", lambda: len(self.items("failed")) == 2 * EACH + 2)
        wait_for("the waits for an event", lambda: self.count_awaiting("paid") == EACH)
        wait_for("a breaker", lambda: self.call("GET", "status")["breakers"])
        wait_for("an alert", lambda: self.items("alerts"))


class Schemathesis(WithWorker):
    """The operations are split so that those that change all jobs leave some for the others."""

    def dictionaries(self) -> dict[str, list[str]]:
        lists = ("jobs", "failed", "batches")
        return {
            "jobs": [job["id"] for job in self.items("jobs?limit=999")],
            "failures": [failure["id"] for failure in self.items("failed")],
            "actions": [action["id"] for action in self.items("actions")],
            "batches": [batch["name"] for batch in self.items("batches")],
            "spare-batches": ["ended-0", "open-0"],
            "cursors": [self.call("GET", f"{path}?limit=1")["next"] for path in lists],
            "dependencies": [b["dependency"] for b in self.call("GET", "status")["breakers"]],
            "job-types": re.findall(r"\[jobs\.(\w+)\]", CONFIG),
            "queues": ["default", "orders"],
            "schedules": ["yearly"],
        }

    def check(self, selection: str, tags: str) -> None:
        self.fill()
        settings = (HERE / "api.toml").read_text()
        for name, values in self.dictionaries().items():
            settings += f"\n[dictionaries.{name}]\nvalues = {json.dumps(values)}\n"
        (self.folder / "schemathesis.toml").write_text(settings)
        self.run_program(
            *("schemathesis", "run", "openapi.json", "--url", self.url, "--checks", "all"),
            *("--header", f"Authorization: Bearer {TOKENS['admin']}"),
            *("--seed", SEED, "--max-examples", EXAMPLES, f"--{selection}-tag-regex", tags),
            *("--report-har-path", "requests.har", "--output-sanitize", "false"),
            SCHEMATHESIS_HOOKS=str(HERE / "api_hooks.py"),
            PYTHONDONTWRITEBYTECODE="1",
        )
        self.assert_each_succeeded(
            lambda tag: bool(re.search(tags, tag)) == (selection == "include")
        )

    def assert_each_succeeded(self, is_selected: Callable[[str], bool]) -> None:
        """An operation that only ever refused has not had its answer checked."""
        entries = json.loads((self.folder / "requests.har").read_text())["log"]["entries"]
        succeeded = "\n".join(
            f"{entry['request']['method'].lower()} {urlsplit(entry['request']['url']).path}"
            for entry in entries
            if 200 <= entry["response"]["status"] < 300
        )
        paths = json.loads((self.folder / "openapi.json").read_text())["paths"]
        never = [
            f"{method} {path}"
            for path, operations in paths.items()
            for method, operation in operations.items()
            if is_selected(operation["tags"][0])
            and not re.search(f"(?m)^{method} {re.sub('{.*}', '[^/]+', path)}$", succeeded)
        ]
        self.assertEqual(never, [], "these never succeeded")

    def test_jobs(self) -> None:
        self.check("include", "jobs")

    def test_bulk_actions(self) -> None:
        self.check("include", "bulk")

    def test_all_other_operations(self) -> None:
        self.check("exclude", "jobs|bulk")


class Events(WithWorker):
    def post(self, event: Json, headers: dict[str, str]) -> tuple[int, Json]:
        request = Request(f"{self.url}/api/events", json.dumps(event).encode(), headers)
        try:
            response = urlopen(request, timeout=PATIENCE)
        except HTTPError as refusal:
            response = refusal
        with response:
            return response.status, json.load(response)

    def sleeper(self, waits: int = 1) -> str:
        job = self.send("flow", [{"wait": {"event": "paid", "key": "7"}}] * waits)
        wait_for("its wait", lambda: self.count_awaiting("paid"))
        return job

    def result(self, job: str) -> object:
        return self.call("GET", f"jobs/{job}?wait=60s")["result"]

    def test_only_a_token_that_may_send_jobs_may_send_one(self) -> None:
        for server, url in {"worker": self.url, "dashboard": self.serve("dashboard")}.items():
            self.url = url
            for right in ("send", "admin"):
                with self.subTest(server=server, right=right):
                    job = self.sleeper()
                    event = {"event": "paid", "key": 7, "payload": "refused"}
                    refused = [{}, bearer("a-wrong-token"), bearer(TOKENS["read"])]
                    statuses = [self.post(event, headers)[0] for headers in refused]
                    self.assertEqual(statuses, [401, 401, 403])
                    status, sent = self.post(event | {"payload": right}, bearer(TOKENS[right]))
                    self.assertEqual((status, sent["woken"]), (202, 1))
                    self.assertEqual(self.result(job), [right])

    def test_a_repeat_with_the_same_id_or_idempotency_key_is_dropped(self) -> None:
        job, sender = self.sleeper(waits=3), bearer(TOKENS["send"])
        event = {"event": "paid", "key": "7"}
        for payload in ("by id", "its repeat"):
            self.post(event | {"payload": payload, "id": "first"}, sender)
        for payload in ("by header", "its repeat"):
            self.post(event | {"payload": payload}, sender | {"Idempotency-Key": "second"})
        self.post(event | {"payload": "last"}, sender)
        self.assertEqual(self.result(job), ["by id", "by header", "last"])


class GeneratedClient(WithWorker):
    def test_it_sends_a_job_waits_for_its_end_and_reads_every_list(self) -> None:
        self.run_program(
            *("openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none"),
            *("--output-path", "generated", "--fail-on-warning"),
        )
        sys.path.append(str(self.folder))
        self.addCleanup(sys.path.remove, str(self.folder))
        package, models = map(importlib.import_module, ("generated", "generated.models"))

        def operation(name: str) -> Callable[..., Any]:
            call: Callable[..., Any] = importlib.import_module(f"generated.api.{name}").sync
            return call

        send_job, get_job = operation("jobs.send_job"), operation("jobs.get_job")
        for url in (self.url, self.serve("dashboard")):
            sender, reader = (
                self.enterContext(package.AuthenticatedClient(url, TOKENS[right]))
                for right in ("send", "read")
            )
            # The delay makes sure that there is something to wait for.
            sent = send_job(client=sender, body=models.NewJob("double", payload=21, delay="1s"))
            job = get_job(sent.id, client=reader, wait="60s")
            self.assertEqual((job.state, job.result, len(job.history)), ("succeeded", 42, 1))
            self.assertGreaterEqual((job.ended - job.accepted).total_seconds(), 1)
            self.assertIn("may not read", get_job(sent.id, client=sender).error)

        self.fill()
        for state in models.State:
            listed = operation("jobs.list_jobs")(client=reader, state=state).items
            self.assertEqual({get_job(job.id, client=reader).state for job in listed}, {state})
        for name in (
            "failures.list_failures",
            "batches.list_batches",
            "bulk.list_actions",
            "status.list_workers",
            "status.list_alerts",
        ):
            self.assertTrue(operation(name)(client=reader).items, name)
        self.assertEqual(operation("status.get_status")(client=reader).states.scheduled, EACH)

        canary, current = operation("status.list_releases")(client=reader).items
        self.assertEqual((canary.state, current.state, current.trial), ("canary", "current", None))
        self.assertEqual((canary.trial.share, canary.trial.last_error.kind), (100, "permanent"))
        in_use = {code.job: code for code in operation("status.get_status")(client=reader).code}
        code = in_use["edition"]
        self.assertEqual(
            (code.source, code.hash_, code.canary), ("release", current.hash_, canary.hash_)
        )

        sleeping = operation("jobs.list_jobs")(client=reader, state=models.State("sleeping")).items
        steps = get_job(sleeping[0].id, client=reader).steps
        self.assertEqual([step.kind for step in steps], ["once", "sleep", "call", "event"])
        sent = operation("jobs.send_event")(client=sender, body=models.NewEvent("paid", key=7))
        self.assertEqual(sent.woken, EACH)


if __name__ == "__main__":
    unittest.main()
