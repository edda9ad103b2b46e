"""Runs tests/harness-cases.json in the sandbox. Each language's harness runs the same cases."""

import json
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

from support import JOBWICK, ROOT, SCRATCH, Json, execute

CASES = json.loads((ROOT / "tests/harness-cases.json").read_text())["cases"]


class Scripted(BaseHTTPRequestHandler):
    answers: ClassVar[list[list[Any]]] = []

    def do_GET(self) -> None:
        fitting = [answer for answer in self.answers if answer[1] == self.path]
        if len(fitting) > 1:
            self.answers.remove(fitting[0])
        _, _, status, _, body = fitting[0]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *arguments: object) -> None:
        """The tests' own output is enough."""


def check(test: unittest.TestCase, plugin: Path) -> None:
    """`plugin` has the handler `act`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)
    site = f"http://127.0.0.1:{server.server_port}"
    # A note fails at once, which leaves its payload where the test can read it.
    config = f"""[jobs.note]
        plugin = "{ROOT}/target/plugins/probe.wasm"
        handler = "price"
        [jobs.act]
        plugin = "{plugin}"
        backoff = "1ms"
        vars = {{ site = "{site}", colour = "teal" }}
        secrets = {{ token = "hunter2-hunter3" }}
        http = ["{site}"]
        cache = ["notes"]
        once = true
        mail = true
        """
    for case in CASES:
        with test.subTest(case["name"]):
            project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
            (project / "jobwick.toml").write_text(config)
            Scripted.answers = list(case.get("http", []))
            check_case(test, project, case["attempts"])


def check_case(test: unittest.TestCase, project: Path, attempts: list[Json]) -> None:
    def ask(*arguments: str) -> list[Json]:
        done = execute(project, JOBWICK, "--json", *arguments)
        return [json.loads(line) for line in done.stdout.splitlines()]

    (project / "job.jsonl").write_text(json.dumps(attempts))
    ask("send", "act", "--from", "job.jsonl", "--batch", "case")
    log = execute(project, JOBWICK, "--json", "work", "--until-empty").stderr.splitlines()
    retries = [line for line in log if "retry in" in line]
    *earlier, last = attempts
    for attempt, line in zip(earlier, retries, strict=True):
        test.assertIn(attempt["message"], line)

    (member,) = ask("batch", "results", "case")
    if last["outcome"] == "ok":
        test.assertEqual(member["result"], last["result"])
    else:
        test.assertIn(last["message"], member["error"]["message"])
    notes = [failed["payload"] for failed in ask("failed", "list", "--job", "note")]
    test.assertCountEqual(notes, last.get("enqueued", []))
    mails = [to for attempt in attempts for to in attempt.get("mails", [])]
    test.assertEqual(len(list(project.glob(".jobwick/mail/*"))), len(mails))


def check_progress(test: unittest.TestCase, plugin: Path) -> None:
    """`plugin` has the handler `act`."""
    project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    (project / "jobwick.toml").write_text(f'[jobs.act]\nplugin = "{plugin}"\n')
    payload = json.dumps([{"steps": [["progress", 0.5, 10], ["progress", 3, 10]]}])
    sent = json.loads(execute(project, JOBWICK, "--json", "send", "act", payload).stdout)
    execute(project, JOBWICK, "work", "--until-empty")
    shown = execute(project, JOBWICK, "--json", "jobs", "show", sent["id"]).stdout
    # As text, 3.0 does not pass for 3.
    job = json.loads(shown, parse_float=str)
    test.assertEqual(job["state"], "succeeded", job)
    test.assertEqual(job["progress"], {"done": 3, "total": 10})


class Rust(unittest.TestCase):
    def test_the_harness_cases_hold_in_the_sandbox(self) -> None:
        check(self, ROOT / "target/plugins/standard.wasm")

    def test_a_finished_job_shows_its_last_progress(self) -> None:
        check_progress(self, ROOT / "target/plugins/standard.wasm")
