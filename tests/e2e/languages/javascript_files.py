"""Files and streamed rows in JavaScript: in the test harness, and on the runner with a folder."""

import filecmp
import json
import os
import shutil
import tempfile
import unittest
from functools import cache
from pathlib import Path

from support import (
    FIXTURES,
    JOBWICK,
    SCRATCH,
    Json,
    Site,
    build,
    execute,
    postgres,
    scaffold,
    start_site,
)

JOBS = "check export gzip copy unfinished compare interleave regret"
MIB = 1024 * 1024
DEFAULT_FUEL = 100_000_000_000

EVERY_KIND_OF_CELL = """
SELECT 1 AS id, 1.50 AS price, true AS paid, NULL AS note, E'"é\\n' AS "__proto__", cell
FROM unnest(ARRAY['0', '1.0', '9007199254740993', '1.00000000000000000001', '1e-400',
    '{"id": 9007199254740993}', '"text"']::json[]) AS cell
"""

REPLAY_TEST = """
import { replay } from "jobwick/testing";
import { expect, test } from "vitest";
import handlers from "./files.ts";

test("the recording fails as the job did", async () => {
  expect((await replay(handlers.regret, "regret.json")).message).toBe(process.env.MESSAGE);
});
"""


def folder_with_handlers() -> Path:
    """A plugin's folder that has files.ts, and no test yet."""
    folder = scaffold("js", "check")
    (folder / "index.test.ts").unlink()
    shutil.copy(FIXTURES / "files.ts", folder)
    return folder


@cache
def plugin() -> Path:
    folder = folder_with_handlers()
    (folder / "index.ts").write_text('export { default } from "./files.ts";')
    build(folder)
    return folder / "plugin.wasm"


class InTheHarness(unittest.TestCase):
    def test_the_checks_and_the_other_tests_of_files_pass(self) -> None:
        folder = folder_with_handlers()
        shutil.copy(FIXTURES / "files.test.ts", folder)
        done = execute(folder, "npm", "test", NO_COLOR="1")
        self.assertIn("Test Files  1 passed", done.stdout)


class OnTheRunner(unittest.TestCase):
    def setUp(self) -> None:
        start_site()
        self.project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        self.out = self.project / "out"
        self.configure()

    def configure(self, job_settings: str = "", folder_settings: str = "") -> None:
        settings = f"""plugin = "{plugin()}"
            vars = {{ site = "{Site.url}" }}
            http = ["{Site.url}"]
            sql = ["shop"]
            files = ["out"]
            attempts = 1
            {job_settings}
            """
        jobs = "".join(f"[jobs.{job}]\n{settings}" for job in JOBS.split())
        database = f'[databases.shop]\nurl = "{postgres()}"\n'
        files = f'[files.out]\nurl = "out"\n{folder_settings}'
        (self.project / "jobwick.toml").write_text(jobs + database + files)

    def ask(self, *arguments: str) -> Json:
        done = execute(self.project, JOBWICK, "--json", *arguments, check=False)
        self.assertTrue(done.stdout, done.stderr)
        answer: Json = json.loads(done.stdout)
        return answer

    def succeed(self, job: str, **payload: object) -> Json:
        ran = self.ask("run", job, json.dumps(payload))
        self.assertEqual(ran["outcome"], "ok", ran)
        return ran

    def work(self, job: str, **payload: object) -> Json:
        """What `jobs show` says once a worker has run the job."""
        job_id = self.ask("send", job, json.dumps(payload))["id"]
        execute(self.project, JOBWICK, "work", "--until-empty")
        return self.ask("jobs", "show", job_id)

    def test_the_checks_hold_as_in_the_harness(self) -> None:
        for name in self.succeed("check")["result"]:
            with self.subTest(name):
                shutil.rmtree(self.out, ignore_errors=True)
                self.succeed("check", name=name)

    def test_a_worker_exports_rows_to_a_file(self) -> None:
        job = self.work("export", rows=20_000)
        self.assertEqual(job["state"], "succeeded", job)
        self.assertRegex(job["result"], "^file://.*/out/orders.csv$")
        lines = (self.out / "orders.csv").read_text().splitlines()
        self.assertEqual(lines, ["id,name", *(f"{n},order {n}" for n in range(1, 20_001))])

    def test_a_million_rows_would_fit_in_the_default_fuel(self) -> None:
        fuel = self.succeed("export", rows=10_000)["fuel"]
        self.assertLess(fuel * 100, DEFAULT_FUEL)

    def test_a_file_larger_than_the_memory_is_copied(self) -> None:
        self.configure('memory = "32MiB"')
        self.out.mkdir()
        (self.out / "original").write_bytes(os.urandom(48 * MIB))
        for hoard in (False, True):
            self.succeed("copy", hoard=hoard)
            self.assertTrue(filecmp.cmp(self.out / "original", self.out / "copy", shallow=False))
            (self.out / "copy").unlink()

    def test_an_unfinished_write_leaves_nothing(self) -> None:
        self.assertEqual(self.work("unfinished")["state"], "succeeded")
        self.assertEqual([path for path in self.out.rglob("*") if path.is_file()], [])

    def test_each_unfinished_write_is_warned_of(self) -> None:
        half, late = self.succeed("unfinished")["logs"]
        self.assertEqual((half["level"], late["level"]), ("warn", "warn"))
        self.assertRegex(half["message"], r'"half" in out is not stored.*`close\(\)`')
        self.assertRegex(late["message"], '"late" in out is not stored.*`await`')

    def test_an_uncaught_error_in_a_pipe_ends_the_attempt(self) -> None:
        ran = self.ask("run", "gzip", '{"rows": "many"}')
        self.assertIn("many", ran["error"]["message"])
        self.assertEqual(ran["logs"], [])

    def test_a_write_to_a_read_only_folder_is_denied(self) -> None:
        self.out.mkdir()
        self.configure(folder_settings="read_only = true")
        ran = self.ask("run", "export", '{"rows": 1}')
        self.assertEqual((ran["outcome"], ran["error"]["kind"]), ("permanent", "denied"))

    def test_streamed_rows_are_typed_as_a_querys_are(self) -> None:
        self.assertEqual(self.succeed("compare", statement=EVERY_KIND_OF_CELL)["result"], 7)
        self.assertEqual(self.succeed("compare", statement="SELECT 1 WHERE false")["result"], 0)

    def test_a_loop_over_rows_may_be_left_and_may_run_statements(self) -> None:
        self.assertEqual(self.succeed("interleave")["result"], [2, 4, 6])

    def test_a_recording_with_files_and_rows_replays_in_the_harness(self) -> None:
        job = self.work("regret")
        message = job["error"]["message"].splitlines()[0]
        self.assertEqual(json.loads(message)[:3], [["é", "two"], [255, 0], "tw"])

        exported = execute(self.project, JOBWICK, "failed", "export", "--recording", job["id"])
        folder = folder_with_handlers()
        (folder / "regret.json").write_text(exported.stdout)
        (folder / "regret.test.ts").write_text(REPLAY_TEST)
        execute(folder, "npm", "test", MESSAGE=message)
