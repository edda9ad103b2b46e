"""What holds only for Python."""

import hashlib
import json
import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import cases
import python_durable
import python_stored
from python_gates import ORDER, ZEROS_MIB, Gates, closed_port, gates
from support import FIXTURES, ROOT, Site, build, example, execute, scaffold, tools

OWN_FIXTURES = FIXTURES / "python_fixtures"
CLIENTS = ("requests==2.34.2", "httpx==0.29.0")
PACKAGES = ".venv/lib/python3/site-packages"
ORDINARY = """overlap faults wrapped trust download async-steps group patience late look scratch
    settings reach stuck excused shared-step bystander"""
ENDING = """import durable, manual, ordinary, starter, stored
others = {"say-hi": starter.greet, "send-receipt": manual.send_receipt}
WitWorld = export(HANDLERS | ordinary.HANDLERS | durable.HANDLERS | stored.HANDLERS | others)
"""
DRAWING_PACKAGES = {
    "taken/__init__.py": "from .salt import _TAKEN\ndef value(): return _TAKEN",
    "taken/salt.py": "import os\n_TAKEN = os.urandom(16).hex()",
    "derived.py": """import os
_ID = os.urandom(16).hex()
def _label(): return f"id-{_ID}"
LABEL = _label()
def value(): return LABEL""",
    "seeded.py": """import random, time
_dice = random.Random(time.time())
def value(): return _dice.random()""",
}


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def install_gadget(folder: Path) -> None:
    files = {
        "gadget/__init__.py": (OWN_FIXTURES / "gadget.py").read_text(),
        "gadget/part.py": "NAME = 'part'",
        "gadget/data.txt": "of the package",
        "gadget/_fast.abi3.so": "not for WASI",
        "gadget-1.2.dist-info/METADATA": "Name: gadget\nVersion: 1.2\n",
    }
    files["gadget-1.2.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    write_files(folder / PACKAGES, files | {"unused.py": ""})


class Python(cases.Cases):
    language, main, page, syntax = "python", "app.py", "python.md", "python"
    probes = FIXTURES / "probes.py"
    spare: ClassVar[Path | None] = None

    @classmethod
    def write_probes(cls, folder: Path) -> None:
        """A build is slow, so one plugin also holds the starter, the handlers of python_fixtures,
        and the manual's example, the last as a package in a virtual environment."""
        (folder / "app.py").rename(folder / "starter.py")
        pip = tools("python") / "bin/pip"
        execute(folder, pip, "install", "--no-compile", "--target", PACKAGES, *CLIENTS)
        install_gadget(folder)
        shutil.copy(FIXTURES / "act.py", folder)
        shutil.copy(OWN_FIXTURES / "ordinary.py", folder)
        shutil.copy(OWN_FIXTURES / "durable.py", folder)
        shutil.copy(OWN_FIXTURES / "stored.py", folder)
        files = {
            f"{PACKAGES}/manual.py": example(cls.page, cls.syntax),
            "notes/__init__.py": "",
            "notes/helper.py": "NAME = 'helper'",
            "notes/hello.txt": "of the plugin",
            ".env": "KEY=private",
            "app.py": cls.probes.read_text() + ENDING,
        }
        write_files(folder, files)

    def built(self, folder: Path) -> Path:
        return self.plugin

    def check_types(self, folder: Path) -> None:
        execute(folder, ROOT / "tests/rig/tool", "mypy", "--strict", "app.py")

    def probes_config(self, more_vars: str = "") -> str:
        origins = [
            Site.url,
            gates(),
            *(f"{to}://127.0.0.1:{closed_port()}" for to in ("http", "https")),
        ]
        settings = f"""plugin = "{self.plugin}"
            vars = {{ site = "{Site.url}", gates = "{gates()}"{more_vars} }}
            http = {json.dumps(origins)}
            cache = ["notes"]
            sql = ["shop"]
            once = true
            timeout = "5m"
            """
        jobs = "".join(f"[jobs.{name}]\n{settings}" for name in ORDINARY.split())
        return jobs + super().probes_config()

    def another_plugin(self, app: str) -> Path:
        """One folder serves them all, since a first build costs more than a later one."""
        if Python.spare is None:
            Python.spare = scaffold("python", "values")
            install_gadget(Python.spare)
            write_files(Python.spare / PACKAGES, DRAWING_PACKAGES)
        (Python.spare / "app.py").write_text(app)
        return Python.spare

    def pytest(self, *arguments: str | Path) -> None:
        folder = self.plugin.parent
        command = (tools("python") / "bin/pytest", "-q", *arguments)
        execute(folder, *command, PYTHONPATH=str(folder / PACKAGES))

    def test_dates_enums_and_codecs_work(self) -> None:
        visit = '{"day": "2030-02-03", "colour": "Red"}'
        self.assertEqual(self.result("native", f"[{visit}]"), [2, "RED", "€"])
        self.assertIn("more than 1 item", self.refusal("native", f"[{visit}, {visit}]"))

    def test_requests_overlap_and_replay_in_the_same_order(self) -> None:
        self.work("overlap")
        (failed,) = self.jobwick("failed", "list")
        message = failed["error"]["message"]
        self.assertIn(f"opened as {ORDER} ", message)
        (replayed,) = self.jobwick("failed", "replay", failed["id"], check=False)
        self.assertEqual((replayed["verdict"], replayed["error"]["message"]), ("fails", message))
        self.assertEqual(Gates.arrived, 3)

        # As a unit test, it has the same order and draws the same random numbers. The UUID
        # differs, since in the sandbox the package gadget first drew its salt.
        same = message.splitlines()[0].rpartition(" ")[0]
        recording = self.project / "bug.json"
        self.jobwick("failed", "export", "--recording", failed["id"], "--out", str(recording))
        test = f"""from jobwick.testing import replay
from ordinary import overlap
def test_it():
    assert replay(overlap, "{recording}").message.startswith({same!r})
"""
        write_files(self.plugin.parent, {"tests/test_recording.py": test})
        self.pytest("tests/test_recording.py")

    def test_the_starters_test_passes(self) -> None:
        execute(scaffold("python", "tested"), tools("python") / "bin/pytest")

    def test_the_harness_works(self) -> None:
        shutil.copy(ROOT / "tests/harness-cases.json", self.plugin.parent)
        shutil.copy(self.probes, self.plugin.parent / "tests")
        self.pytest(shutil.copy(OWN_FIXTURES / "harness_test.py", self.plugin.parent / "tests"))

    def test_the_harness_runs_waits(self) -> None:
        shutil.copy(python_durable.CASES_FILE, self.plugin.parent)
        self.pytest(shutil.copy(OWN_FIXTURES / "durable_test.py", self.plugin.parent / "tests"))

    def test_a_worker_runs_waits_as_the_harness_does(self) -> None:
        self.configure(python_durable.config(self.plugin))
        python_durable.check_cases(self)

    def test_a_command_or_another_job_wakes_a_job_that_waits(self) -> None:
        self.configure(python_durable.config(self.plugin))
        python_durable.check_waking(self)

    def test_the_harness_replays_a_workers_recording_of_waits(self) -> None:
        self.configure(python_durable.config(self.plugin))
        recording = python_durable.record_failure(self)
        test = f"""from durable import late_failure
from jobwick.testing import replay
def test_it():
    message = replay(late_failure, "{recording}").message
    assert message.startswith("saw [1], None and {{'number': 8}}")
"""
        write_files(self.plugin.parent, {"tests/test_recorded_waits.py": test})
        self.pytest("tests/test_recorded_waits.py")

    def test_the_harness_keeps_files_and_streams_rows(self) -> None:
        self.pytest(shutil.copy(OWN_FIXTURES / "stored_test.py", self.plugin.parent / "tests"))

    def test_files_in_a_folder_work_as_in_the_harness(self) -> None:
        python_stored.check_files(self)

    def test_a_copied_file_may_be_larger_than_the_memory(self) -> None:
        python_stored.check_copy(self)

    def test_streamed_rows_are_exported_on_little_fuel(self) -> None:
        python_stored.check_export(self)

    def test_streamed_rows_are_those_of_a_query_and_allow_other_statements(self) -> None:
        python_stored.prepare(self)
        self.result("compare-rows")
        self.assertEqual(self.result("interleave", "5000"), [2, 10000])

    def test_the_harness_replays_a_workers_recording_of_files_and_rows(self) -> None:
        recording, message = python_stored.record_failure(self)
        self.assertIn(r"saw [b'\xff', b'hello', None, b'el', FileInfo(", message)
        test = f"""from jobwick.testing import replay
from stored import regret
def test_it():
    assert replay(regret, "{recording}").message.splitlines()[0] == {message!r}
"""
        write_files(self.plugin.parent, {"tests/test_recorded_files.py": test})
        self.pytest("tests/test_recorded_files.py")

    def test_each_client_raises_its_own_error_when_it_cannot_connect(self) -> None:
        for scheme in ("http", "https"):
            url = f"{scheme}://127.0.0.1:{closed_port()}/a"
            raised = self.result("faults", json.dumps(url)).values()
            names = [name for name, _ in raised]
            self.assertEqual(names, ["URLError", "ConnectionError", "ConnectError", "ConnectError"])
            for _, message in raised:
                self.assertIn(f"GET {url}", message)

    def test_a_request_that_was_sent_is_no_failure_to_connect(self) -> None:
        raised = self.result("faults", json.dumps(f"{gates()}/hang-up"))
        self.assertEqual(raised["httpx"][0], "RemoteProtocolError")
        self.assertIn("Connection aborted", raised["requests"][1])

    def test_a_request_outside_the_grant_is_denied_however_it_is_wrapped(self) -> None:
        ran = self.attempt("wrapped", json.dumps(Site.url.replace("http", "https")))
        self.assertEqual((ran["outcome"], ran["error"]["kind"]), ("permanent", "denied"))

    def test_a_retry_that_the_handler_chose_stands_after_a_refusal(self) -> None:
        refused = json.dumps(Site.url.replace("http", "https"))
        self.assertEqual(self.failure("excused", refused), ("retry", "not yet"))

    def test_choices_about_certificates_are_not_ignored_in_silence(self) -> None:
        ran = self.attempt("trust", f'"https://127.0.0.1:{closed_port()}"')
        self.assertIn("certificate checks cannot be turned off", json.dumps(ran["logs"]))
        self.assertEqual(ran["outcome"], "permanent")
        self.assertIn("cannot use a client certificate", ran["error"]["message"])

    def test_a_download_may_be_larger_than_the_memory(self) -> None:
        self.assertEqual(self.result("download"), hashlib.md5(bytes(ZEROS_MIB << 20)).hexdigest())

    def test_steps_may_be_async(self) -> None:
        self.assertEqual(self.result("async-steps"), [[1, 1], [2, 2]])

    def test_a_step_runs_once_for_two_callers_although_a_sibling_fails(self) -> None:
        self.work("shared-step")
        self.assertEqual((Site.reports, Site.counted), ([[2, [1, 1, None], False]], 1))

    def test_another_task_cannot_slip_into_a_step_or_a_transaction(self) -> None:
        job, batch, statement = self.result("bystander")
        self.assertIn('a job is enqueued while the step "slow" is pending', job)
        self.assertIn('a batch is opened while the step "slow" is pending', batch)
        self.assertIn("another task has a transaction open on shop", statement)

    def test_a_task_in_a_group_chooses_the_outcome(self) -> None:
        self.assertEqual(self.failure("group", '"end"'), ("permanent", "one task gave up"))
        self.assertEqual(self.attempt("group", '"snooze"')["outcome"], "snooze")

    def test_sleeps_and_timeouts_pass_and_an_endless_wait_fails(self) -> None:
        self.assertIs(self.result("patience"), True)
        self.assertIn("can never happen", self.failure("stuck")[1])

    def test_late_imports_and_data_files_work(self) -> None:
        expected = {
            "modules": ["helper", "1/2", "part"],
            "data": "of the package",
            "version": "1.2",
            "own": ["of the plugin", True],
            "text": "82a0",
        }
        self.assertEqual(self.result("late"), expected)

    def test_a_job_sees_only_its_own_files(self) -> None:
        seen = ["app.py", "../1/gadget/data.txt", "/usr/share/zoneinfo/UTC"]
        private = [".env", ".venv", ".build", "tests", "/1/unused.py", "/1/gadget/_fast.abi3.so"]
        outside = str(self.project / "jobwick.toml")
        paths = [*seen, *private, outside, f"../../..{outside}", f"/tmp/../..{outside}"]
        self.assertEqual(self.result("look", json.dumps(paths)), seen)

    def test_the_scratch_folder_fills_up_and_does_not_outlast_its_job(self) -> None:
        for _ in range(2):
            self.assertEqual(self.result("scratch"), [[], ["EIO", "written"], True])

    def test_a_package_has_the_jobs_vars_and_its_own_dice(self) -> None:
        first, second = self.result("settings"), self.result("settings")
        self.assertEqual(first[:2], ["usual", "/tmp/gadget"])
        self.assertNotEqual(first[2], second[2])
        self.assertNotEqual(first[3], second[3])
        self.configure(self.probes_config(', GADGET_LEVEL = "high"'))
        self.assertEqual(self.result("settings")[:2], ["high", "/tmp/gadget"])

    def test_what_the_sandbox_lacks_fails_for_good_when_a_package_reaches_it(self) -> None:
        for what, problem in {
            "thread": "has no threads",
            "process": "cannot run another program",
            "protocol": "has no sockets",
            "native": "needs native code (gadget._fast)",
        }.items():
            outcome, message = self.failure("reach", json.dumps(what))
            self.assertEqual(outcome, "permanent", message)
            self.assertIn(problem, message)

    def test_top_level_values_are_those_of_each_job(self) -> None:
        source = (OWN_FIXTURES / "top_level.py").read_text()
        # The statement that needs a job may share its line with others.
        folder = self.another_plugin(source.replace("\nSITE = ", "\nFIRST = 1; SITE = "))
        build(folder)
        self.configure(f"""[jobs.values]
            plugin = "{folder}/plugin.wasm"
            vars = {{ site = "{Site.url}", LIMIT = "5" }}
            http = ["{Site.url}"]""")
        built_at = time.time()
        first, second = (self.result("values", '{"size": 1}') for _ in range(2))
        self.assertEqual(first["fixed"], [Site.url, 5, "2030-07-01T00:00:00+02:00", '"""A plugin'])
        self.assertEqual(first["once"], [["app"], 1])
        self.assertGreater(datetime.fromisoformat(first["fresh"][0]).timestamp(), built_at - 0.001)
        for one, other in zip(first["fresh"], second["fresh"], strict=True):
            self.assertNotEqual(one, other)
        self.assertIn("size", self.refusal("values", "{}"))

    def test_what_cannot_work_stops_the_build(self) -> None:
        app = """import subprocess
from threading import Thread as Worker
from jobwick import export
try:
    import redis
except ImportError:
    pass
def values(cx, _):
    import psycopg
    from gadget import _fast
    subprocess.run(["true"])
    Worker().start()
WitWorld = export({"values": values})
"""
        done = build(self.another_plugin(app), check=False)
        self.assertNotEqual(done.returncode, 0)
        for problem in (
            r"app.py:9: psycopg needs sockets.*Use `cx.sql`",
            r"app.py:10: gadget needs native code \(gadget._fast\)",
            r"app.py:11: subprocess.run runs a program",
            r"app.py:12: threading.Thread needs a thread",
        ):
            self.assertRegex(done.stderr, problem)
        self.assertNotIn("redis", done.stderr)
