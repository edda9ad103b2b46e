"""The worker's metrics, health, logs and traces. Start it with `tests/e2e/telemetry`.

A real Prometheus server scrapes the metrics. The OTLP receiver is a small server here, which
decodes with OpenTelemetry's own `opentelemetry-proto`: neither conda-forge nor Debian has a
collector that speaks OTLP.
"""

import importlib
import json
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

REPO = Path(__file__).resolve().parents[2]
JOBWICK = Path(os.environ.get("JOBWICK", REPO / "target/debug/jobwick")).resolve()
PLUGINS = REPO / "target/plugins"
if "PROMETHEUS" not in os.environ:
    raise SystemExit("run this through tests/e2e/telemetry")
OTLP = importlib.import_module("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

SECRET = "sk-live-4f9a1c7e52d8b036"
TOKEN = "a-token-for-the-tests"
TRACE, PRODUCER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
CLIENT, CONSUMER, ERROR = 3, 5, 2
PATIENCE = 90

T = TypeVar("T")


def wait_for(what: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.1)
    return found


def get(url: str, token: str | None = None) -> tuple[int, str]:
    request = Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    kind: int
    start: int
    end: int
    error: str | None
    attributes: dict[str, Any]
    service: str


class Peer(ThreadingHTTPServer):
    """The OTLP receiver, the site that jobs call, and the webhook for alerts."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.visits: list[str] = []
        self.alerts: list[str] = []
        self.exports: list[bytes] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reply(self, path: str, body: bytes) -> tuple[int, bytes]:
        if path == "/v1/traces":
            self.exports.append(body)
            return 200, b""
        if path == "/alerts":
            self.alerts.append(body.decode())
            return 200, b""
        self.visits.append(path)
        if path.startswith("/flaky") and self.visits.count(path) == 1:
            return 500, b"try again"
        if path.startswith("/echo"):
            return 400, f"bad key in {path}".encode()
        return 200, b"{}"

    def spans(self) -> list[Span]:
        def values(pairs: list[Any]) -> dict[str, Any]:
            return {p.key: getattr(p.value, p.value.WhichOneof("value")) for p in pairs}

        spans = [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.kind,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.message if span.status.code == ERROR else None,
                values(span.attributes),
                values(resource.resource.attributes)["service.name"],
            )
            for body in self.exports
            for resource in OTLP.ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        return sorted(spans, key=lambda span: span.start)


class Handler(BaseHTTPRequestHandler):
    server: Peer

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.reply(self.path, sent)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Keeps a line per request out of the test's output."""


class Project(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.peer = self.enterContext(Peer())
        self.addCleanup(self.peer.shutdown)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not re.match(r"OTEL_|JOBWICK_|TRACEPARENT|\w+_proxy", name, re.IGNORECASE)
        } | {"API_KEY": SECRET}
        self.configure()

    def configure(self, more: str = "") -> None:
        url = self.peer.url
        (self.folder / "jobwick.toml").write_text(f"""
            [jobs.order]
            plugin = "{PLUGINS}/probe.wasm"
            handler = "spawn"

            [jobs.charge]
            plugin = "{PLUGINS}/drill.wasm"
            http = ["{url}"]
            credentials = [{{ origin = "{url}", query = "key", value = "${{API_KEY}}" }}]
            backoff = "1s"

            [jobs.fetch]
            plugin = "{PLUGINS}/probe.wasm"
            handler = "fetch"
            http = ["{url}"]
            vars = {{ key = "${{API_KEY}}" }}
            {more}
        """)

    def jobwick(self, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
        ended = subprocess.run(
            [JOBWICK, "--json", *arguments],
            cwd=self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        self.assertEqual(ended.returncode, 0, ended.stderr)
        return ended

    def send(self, job: str, payload: object, *options: str) -> str:
        sent = self.jobwick("send", job, json.dumps(payload), *options)
        return str(json.loads(sent.stdout)["id"])

    def drain(self, **environment: str) -> str:
        """Returns the worker's log."""
        return self.jobwick("work", "--until-empty", "--concurrency=4", **environment).stderr

    def start(self, *command: str | Path) -> Path:
        """Returns the file that its log goes to."""
        log = self.folder / f"{Path(command[0]).name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=output, stderr=output
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return log


class Metrics(Project):
    def worker(self) -> str:
        log = self.start(
            JOBWICK, "work", "--concurrency=4", "--listen=127.0.0.1:0", f"--token={TOKEN}"
        )
        return wait_for("the worker", lambda: re.search(r"http://(\S+)\s", log.read_text()))[1]

    def prometheus(self, target: str) -> Callable[[str], float | None]:
        """Starts a server that scrapes `target`, and returns a way to ask it for one value."""
        scrape = {
            "job_name": "workers",
            "scrape_interval": "1s",
            "authorization": {"credentials": TOKEN},
            "static_configs": [{"targets": [target]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        self.start(os.environ["PROMETHEUS"], f"--web.listen-address={address}")

        def ask(query: str) -> float | None:
            with suppress(URLError):
                status, text = get(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
                if status == 200 and (found := json.loads(text)["data"]["result"]):
                    return float(found[0]["value"][1])
            return None

        return ask

    def test_prometheus_scrapes_the_worker(self) -> None:
        for _ in range(3):
            self.send("charge", {})
        self.send("charge", {"do": "permanent"})
        self.jobwick("pause", "order")
        ask = self.prometheus(self.worker())

        expected = {
            "up": 1,
            "jobwick_backend_up": 1,
            'jobwick_attempts_total{job_type="charge",outcome="ok"}': 3,
            'jobwick_errors_total{job_type="charge",kind="permanent"}': 1,
            'jobwick_attempt_duration_seconds_count{job_type="charge"}': 4,
            'jobwick_failed_jobs{job_type="charge"}': 1,
            'jobwick_queue_messages{queue="default",state="ready"}': 0,
            'jobwick_queue_oldest_seconds{queue="default"}': 0,
            "jobwick_open_breakers": 0,
            "jobwick_pauses": 1,
            "jobwick_fuel_total > bool 0": 1,
            "histogram_quantile(0.5, jobwick_attempt_duration_seconds_bucket) > bool 0": 1,
        }
        with suppress(AssertionError):
            wait_for("the values", lambda: all(ask(q) == n for q, n in expected.items()))
        self.assertEqual({query: ask(query) for query in expected}, expected)

    def test_an_unknown_job_makes_no_series(self) -> None:
        names = ["retired-a", "retired-b"]
        plugin = f'plugin = "{PLUGINS}/drill.wasm"'
        self.configure("".join(f"[jobs.{name}]\n{plugin}\n" for name in names))
        for name in names:
            self.send(name, {}, "--expire=1s")
        self.configure()
        url = f"http://{self.worker()}/metrics"

        def failed() -> int:
            text = get(url, TOKEN)[1]
            return sum(map(int, re.findall(r"^jobwick_failed_jobs\S* (\d+)", text, re.MULTILINE)))

        wait_for("both to fail", lambda: failed() == 2)
        self.assertNotIn("retired", get(url, TOKEN)[1])

    def test_only_health_needs_no_token(self) -> None:
        address = self.worker()
        self.assertEqual(get(f"http://{address}/health"), (200, "ok\n"))
        self.assertEqual(get(f"http://{address}/metrics")[0], 401)


class Traces(Project):
    def trace(self) -> list[Span]:
        self.drain(OTEL_EXPORTER_OTLP_ENDPOINT=self.peer.url)
        return self.peer.spans()

    def test_one_trace_links_retries_calls_and_follow_ups(self) -> None:
        follow_up = {"job": "charge", "payload": {"ping": f"{self.peer.url}/flaky"}}
        job = self.send("order", follow_up, f"--traceparent=00-{TRACE}-{PRODUCER}-01")
        spans = self.trace()

        self.assertEqual({(span.trace, span.service) for span in spans}, {(TRACE, "jobwick")})
        order, failed, retry = (span for span in spans if span.kind == CONSUMER)
        self.assertEqual(order.attributes["messaging.message.id"], job)
        self.assertEqual(
            [(s.name, s.parent, s.attributes["jobwick.attempt"]) for s in (order, failed, retry)],
            [("order", PRODUCER, 1), ("charge", order.id, 1), ("charge", order.id, 2)],
        )
        self.assertIn("500", failed.error or "")
        self.assertIsNone(retry.error)
        for attempt in failed, retry:
            (call,) = (span for span in spans if span.parent == attempt.id)
            self.assertEqual((call.name, call.kind), ("http", CLIENT))
            self.assertIn("/flaky", call.attributes["jobwick.call"])
            self.assertTrue(attempt.start <= call.start < call.end <= attempt.end)

    def test_retries_continue_the_producers_span(self) -> None:
        ping = {"ping": f"{self.peer.url}/flaky"}
        self.send("charge", ping, f"--traceparent=00-{TRACE}-{PRODUCER}-01")
        attempts = [(span.trace, span.parent) for span in self.trace() if span.kind == CONSUMER]
        self.assertEqual(attempts, [(TRACE, PRODUCER)] * 2)

    def test_retries_share_a_trace_without_a_producer(self) -> None:
        self.send("charge", {"ping": f"{self.peer.url}/flaky"})
        spans = self.trace()
        self.assertEqual([span.parent for span in spans if span.kind == CONSUMER], ["", ""])
        self.assertEqual(len({span.trace for span in spans}), 1)

    def test_an_unsampled_trace_is_not_exported(self) -> None:
        follow_up = {"job": "charge", "payload": {"ping": f"{self.peer.url}/done"}}
        self.send("order", follow_up, f"--traceparent=00-{TRACE}-{PRODUCER}-00")
        self.assertEqual(self.trace(), [])
        self.assertEqual(len(self.peer.visits), 1)

    def test_no_span_holds_a_secret(self) -> None:
        self.send("charge", {"ping": f"{self.peer.url}/flaky"})
        self.send("fetch", {"url": f"{self.peer.url}/echo/KEY?key=KEY"})
        spans = self.trace()
        self.assertEqual([SECRET in path for path in self.peer.visits], [True] * 3)
        self.assertTrue(any("bad key" in (span.error or "") for span in spans))
        self.assertNotIn(SECRET.encode(), b"".join(self.peer.exports))


class LogsAndAlerts(Project):
    def test_log_lines_name_the_job_and_the_attempt(self) -> None:
        charge = self.send("charge", {"ping": f"{self.peer.url}/flaky"})
        fetch = self.send("fetch", {"url": f"{self.peer.url}/done?key=KEY"})
        log = self.drain()
        lines = [json.loads(line) for line in log.splitlines()]
        self.assertCountEqual(
            [(line["job"], line["id"], line["attempt"]) for line in lines if "id" in line],
            [("charge", charge, 1), ("charge", charge, 2), *[("fetch", fetch, 1)] * 2],
        )
        self.assertNotIn(SECRET, log)

    def test_an_old_job_raises_an_alert_with_a_link(self) -> None:
        self.configure(f"""
            [queues.default]
            max_age = "1s"
            [notify]
            dashboard_url = "https://jobs.example.com"
            channels = [{{ kind = "webhook", url = "{self.peer.url}/alerts" }}]
        """)
        self.send("charge", {})

        def age() -> int:
            return json.loads(self.jobwick("status").stdout)["queues"][0]["oldest_seconds"] or 0

        wait_for("the job to grow old", lambda: age() >= 2)
        self.drain()
        (alert,) = self.peer.alerts
        self.assertEqual(json.loads(alert)["event"], "stale")
        self.assertIn("https://jobs.example.com/", alert)


if __name__ == "__main__":
    unittest.main()
