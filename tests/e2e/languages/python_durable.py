"""Runs the handlers of python_fixtures/durable.py on a worker."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cases
from support import FIXTURES, JOBWICK, Json, Site, postgres

CASES_FILE = FIXTURES / "python_fixtures/durable_cases.json"
JOBS = """noted ship hang poll stubborn checkout approval approve fulfil ship-one impatient announce
    side-by-side misuse late-failure"""


def config(plugin: Path) -> str:
    # The harness has 10 attempts too.
    settings = f"""plugin = "{plugin}"
        vars = {{ site = "{Site.url}" }}
        http = ["{Site.url}"]
        sql = ["shop"]
        once = true
        attempts = 10
        backoff = "1ms"
        """
    jobs = "".join(f"[jobs.{name}]\n{settings}" for name in JOBS.split())
    return f'{jobs}[databases.shop]\nurl = "{postgres()}"\n'


@contextmanager
def worker(test: cases.Cases) -> Iterator[None]:
    with (test.project / "worker.log").open("w") as log:
        process = subprocess.Popen([JOBWICK, "work"], cwd=test.project, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def send(test: cases.Cases, job: str, payload: object) -> str:
    return str(test.jobwick("send", job, json.dumps(payload))[0]["id"])


def reach(test: cases.Cases, job_id: str, *states: str) -> Json:
    """Waits until the job is in one of the states, and returns what `jobs show` says of it."""
    deadline = time.monotonic() + 120
    while True:
        (job,) = test.jobwick("jobs", "show", job_id)
        if job["state"] in states:
            return job
        test.assertLess(time.monotonic(), deadline, job)
        time.sleep(0.1)


def check_cases(test: cases.Cases) -> None:
    """The harness runs the same cases, in durable_test.py."""
    sent: dict[str, Json] = {}
    for case in json.loads(CASES_FILE.read_bytes()):
        sent[send(test, case["job"], case.get("payload", {}))] = case
        for event, key, payload in case.get("events", []):
            test.jobwick("event", event, json.dumps(payload), "--key", key)
    with worker(test):
        ended = {job_id: reach(test, job_id, "succeeded", "failed") for job_id in sent}
    # The last follow-ups may not have run yet.
    test.jobwick("work", "--until-empty")

    for job_id, case in sent.items():
        with test.subTest(case["name"]):
            job = ended[job_id]
            test.assertEqual(job["state"], "failed" if "error" in case else "succeeded", job)
            if "error" in case:
                test.assertIn(case["error"], job["error"]["message"])
                test.assertEqual(job["attempts"], 1)
            else:
                test.assertEqual(job["result"], case["result"])
            reports = [text for sender, text in Site.reports if sender == job_id]
            test.assertCountEqual(reports, case.get("reports", []))


def check_waking(test: cases.Cases) -> None:
    by_command, by_job = send(test, "approval", "1"), send(test, "approval", "2")
    with worker(test):
        (step,) = reach(test, by_command, "sleeping")["steps"]
        shown = [step[field] for field in ("kind", "name", "key", "state")]
        test.assertEqual(shown, ["event", "approved", "1", "waiting"])
        reach(test, by_job, "sleeping")

        test.jobwick("event", "approved", '"yes"', "--key", "1")
        send(test, "approve", 2)
        test.assertEqual(reach(test, by_command, "succeeded")["result"], "yes")
        test.assertEqual(reach(test, by_job, "succeeded")["result"], {"by": 2**64})


def record_failure(test: cases.Cases) -> Path:
    """Makes a job fail after a wait of each kind, and returns the file of its recording."""
    job_id = send(test, "late-failure", 7)
    test.jobwick("event", "paid", "[1]", "--key", "7")
    with worker(test):
        reach(test, job_id, "failed")
    file = test.project / "waits.json"
    test.jobwick("failed", "export", "--recording", job_id, "--out", str(file))
    return file
