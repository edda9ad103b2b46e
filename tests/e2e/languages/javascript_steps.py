"""Durable steps in JavaScript: the same cases in the test harness and on a real worker."""

import json
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from javascript import runtime_plugin
from support import FIXTURES, JOBWICK, SCRATCH, Json, Site, execute, postgres, scaffold, start_site

CASES = json.loads((FIXTURES / "workflow-cases.json").read_text())["cases"]
JOBS = {"double", "hang", "note", "regret", *(case["job"] for case in CASES)}

REPLAY_TEST = """
import { replay } from "jobwick/testing";
import { expect, test } from "vitest";
import handlers from "./workflows.ts";

test("the recording fails as the job did", async () => {
  expect((await replay(handlers.regret, "regret.json")).message).toBe(process.env.MESSAGE);
});
"""

ENDLESS_CATCH_TEST = """
import { Harness } from "jobwick/testing";
import { test } from "vitest";

test("a loop that catches everything", () =>
  new Harness().run((cx) => {
    for (;;) try { return cx.sleep("nap", 1); } catch {}
  }));
"""


def folder_for_vitest() -> Path:
    """A plugin's folder that has workflows.ts, and no test yet."""
    folder = scaffold("js", "workflows")
    (folder / "index.test.ts").unlink()
    shutil.copy(FIXTURES / "workflows.ts", folder)
    return folder


class InTheHarness(unittest.TestCase):
    def test_the_cases_and_the_other_tests_of_waits_pass(self) -> None:
        folder = folder_for_vitest()
        for name in ("workflows.test.ts", "workflow-cases.json"):
            shutil.copy(FIXTURES / name, folder)
        done = execute(folder, "npm", "test", NO_COLOR="1")
        self.assertIn("Test Files  1 passed", done.stdout)

    def test_a_loop_that_catches_every_suspension_ends_the_test_with_advice(self) -> None:
        folder = folder_for_vitest()
        (folder / "endless.test.js").write_text(ENDLESS_CATCH_TEST)
        done = execute(folder, "npm", "test", check=False)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("The handler catches every error in a loop", done.stderr)


class OnAWorker(unittest.TestCase):
    def setUp(self) -> None:
        start_site()
        Site.reports = []
        self.project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        settings = f"""plugin = "{runtime_plugin()}/plugin.wasm"
            vars = {{ site = "{Site.url}" }}
            http = ["{Site.url}"]
            sql = ["shop"]
            once = true
            """
        jobs = "".join(f"[jobs.{job}]\n{settings}" for job in JOBS)
        database = f'[databases.shop]\nurl = "{postgres()}"\n'
        (self.project / "jobwick.toml").write_text(jobs + database)

        with (self.project / "worker.log").open("w") as log:
            worker = subprocess.Popen([JOBWICK, "work"], cwd=self.project, stdout=log, stderr=log)
        self.addCleanup(worker.wait)
        self.addCleanup(worker.terminate)

    def ask(self, *arguments: str) -> Json:
        answer: Json = json.loads(execute(self.project, JOBWICK, "--json", *arguments).stdout)
        return answer

    def send(self, job: str, payload: object) -> str:
        return str(self.ask("send", job, "--", json.dumps(payload))["id"])

    def wait_until(self, job_id: str, *states: str) -> Json:
        """What `jobs show` says once the job is in one of these states."""
        deadline = time.monotonic() + 120
        while (job := self.ask("jobs", "show", job_id))["state"] not in states:
            if time.monotonic() > deadline:
                self.fail(f"{job}\n{(self.project / 'worker.log').read_text()}")
            time.sleep(0.1)
        return job

    def heard_from(self, job_id: str, field: str) -> list[str]:
        return [told[field] for told in Site.reports if told["job"] == job_id and field in told]

    def test_the_cases_end_as_in_the_harness(self) -> None:
        ids = [self.send(case["job"], case["payload"]) for case in CASES]
        for case in CASES:
            for event in case.get("events", []):
                key = ["--key", event["key"]] if "key" in event else []
                self.ask("event", event["event"], json.dumps(event["payload"]), *key)
        ended = [self.wait_until(job_id, "succeeded", "failed") for job_id in ids]
        # Follow-up jobs may still be on their way.
        execute(self.project, JOBWICK, "work", "--until-empty")

        for case, job in zip(CASES, ended, strict=True):
            with self.subTest(case["name"]):
                if "failure" in case:
                    self.assertEqual(job["state"], "failed", job)
                    self.assertRegex(job["error"]["message"], case["failure"])
                else:
                    self.assertEqual(job["state"], "succeeded", job)
                    self.assertEqual(job["result"], case["result"])
                self.assertEqual(self.heard_from(job["id"], "what"), case.get("reports", []))
                self.assertEqual(sorted(self.heard_from(job["id"], "note")), case.get("notes", []))

    def test_a_job_sleeps_until_its_event_comes(self) -> None:
        job_id = self.send("approval", {"key": 7, "timeoutMs": 3_600_000})
        (step,) = self.wait_until(job_id, "sleeping")["steps"]
        expected = {"kind": "event", "name": "approved", "key": "7", "state": "waiting"}
        self.assertEqual({field: step[field] for field in expected}, expected)

        self.ask("event", "approved", '"yes"', "--key", "7")
        job = self.wait_until(job_id, "succeeded", "failed")
        self.assertEqual((job["result"], job["steps"][0]["state"]), ({"answer": "yes"}, "done"))

    def test_a_recording_with_waits_replays_in_the_harness(self) -> None:
        job_id = self.send("regret", {})
        message = self.wait_until(job_id, "failed")["error"]["message"].splitlines()[0]
        self.assertEqual(message, f"saw {2**60 + 1},undefined,42")

        exported = execute(self.project, JOBWICK, "failed", "export", "--recording", job_id)
        folder = folder_for_vitest()
        (folder / "regret.json").write_text(exported.stdout)
        (folder / "regret.test.ts").write_text(REPLAY_TEST)
        execute(folder, "npm", "test", MESSAGE=message)
