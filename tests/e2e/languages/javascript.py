"""What holds only for JavaScript."""

import json
import shutil
import time
from functools import cache
from pathlib import Path

import cases
from support import FIXTURES, JOBWICK, ROOT, Site, build, execute, scaffold

RUNTIME_JOBS = """race lottery wrapped unawaited flood timer-throws overlapping-steps
    step-beside-failure excused stray-follow-up logs address"""

RUNTIME_INDEX = """
import runtime from "./runtime.ts";
import workflows from "./workflows.ts";
export default { ...runtime, ...workflows };
"""

# It changes nothing that differs by job, so it belongs in the snapshot. It counts its loads.
HEAVY = """
const net = require("net");
globalThis.heavyLoads = (globalThis.heavyLoads ?? 0) + 1;
const debugs = Boolean(process.env.DEBUG);
try { require("absent-peer"); } catch {}
module.exports = {
  loads: () => globalThis.heavyLoads,
  debugs: () => debugs,
  dial: () => require("child_process").spawn("true"),
  addon: () => require("./addon.node"),
  get: (url) => net.isIP(url) || fetch(url),
};
"""
STAMPED = "const at = Date.now(); exports.loadedAt = () => at;"

REPLAY_TEST = """
import { replay } from "jobwick/testing";
import { expect, test } from "vitest";
import handlers from "./runtime.ts";

test("the recording fails as the job did", async () => {
  expect((await replay(handlers.lottery, "lost.json")).message).toBe(process.env.MESSAGE);
});
"""


def add_package(folder: Path, name: str, files: dict[str, str]) -> None:
    package = folder / "node_modules" / name
    package.mkdir()
    for file, text in {"package.json": "{}", **files}.items():
        (package / file).write_text(text)


@cache
def runtime_plugin() -> Path:
    """The folder of a built plugin with the handlers of runtime.ts and workflows.ts."""
    folder = scaffold("js", "race")
    (folder / "index.test.ts").unlink()
    for name in ("runtime.ts", "workflows.ts"):
        shutil.copy(FIXTURES / name, folder)
    (folder / "index.ts").write_text(RUNTIME_INDEX)
    build(folder)
    return folder


@cache
def top_level_plugin() -> tuple[Path, str]:
    """The plugin of top-level.ts, and what its build said."""
    folder = scaffold("js", "values")
    shutil.copy(FIXTURES / "top-level.ts", folder / "index.ts")
    add_package(folder, "heavy", {"index.js": HEAVY})
    add_package(folder, "stamped", {"index.js": STAMPED})
    (folder / "templates").mkdir()
    (folder / "templates/letter.txt").write_text("Dear Ann")
    manifest = json.loads((folder / "package.json").read_text())
    manifest["jobwick"] = {"files": ["templates"]}
    (folder / "package.json").write_text(json.dumps(manifest))
    return folder / "plugin.wasm", build(folder).stderr


class JavaScript(cases.Cases):
    language, main, page, syntax = "js", "index.ts", "javascript.md", "ts"
    probes = FIXTURES / "probes.ts"

    @classmethod
    def write_probes(cls, folder: Path) -> None:
        super().write_probes(folder)
        shutil.copy(FIXTURES / "act.ts", folder)

    def check_types(self, folder: Path) -> None:
        # The starter's test is of the handler that the example has replaced.
        (folder / "index.test.ts").unlink()
        execute(folder, "npm", "run", "--silent", "check")

    def use_jobs(
        self, plugin: Path, jobs: str, *, granted: bool = True, more_vars: str = ""
    ) -> None:
        settings = f"""plugin = "{plugin}"
            vars = {{ site = "{Site.url}"{more_vars} }}
            http = {json.dumps([Site.url] if granted else [])}
            once = true
            """
        self.configure("".join(f"[jobs.{job}]\n{settings}" for job in jobs.split()))

    def use_runtime(self, *, granted: bool = True) -> None:
        self.use_jobs(runtime_plugin() / "plugin.wasm", RUNTIME_JOBS, granted=granted)

    def refused_build(self, source: str, packages: dict[str, dict[str, str]]) -> str:
        folder = scaffold("js", "refused")
        (folder / "index.ts").write_text(source)
        for name, files in packages.items():
            add_package(folder, name, files)
        done = build(folder, check=False)
        self.assertNotEqual(done.returncode, 0)
        return done.stderr

    def test_a_package_is_bundled_for_plain_javascript(self) -> None:
        folder = scaffold("js", "shout")
        (folder / "index.ts").unlink()
        (folder / "index.js").write_text('import shout from "shout"; export default { shout };')
        # Its build for browsers needs a web page, so the one for Node is taken.
        files = {
            "package.json": '{"browser": "page.js"}',
            "page.js": "module.exports = () => new DOMParser();",
            "index.js": "module.exports = async (_, text) => text.toUpperCase();",
        }
        add_package(folder, "shout", files)
        self.use(folder, "shout")
        self.assertEqual(self.result("shout", '"hi"'), "HI")

    def test_promises_run_and_none_is_lost(self) -> None:
        self.assertEqual(self.result("native"), ["a", "b", 1, 2, "c", "é\ufffd!"])
        self.assertEqual(self.failure("native", '"stray"')[1], "Error: nobody waits for this")
        self.assertIn("nothing can settle", self.failure("native", '"stuck"')[1])

    def test_requests_overlap_and_replay_in_the_same_order(self) -> None:
        self.use_runtime()
        self.work("race")
        (failed,) = self.jobwick("failed", "list")
        (replayed,) = self.jobwick("failed", "replay", failed["id"], check=False)
        # The slow request was sent first, so it would have held up the rest.
        self.assertRegex(failed["error"]["message"], "^(count 1|timer), ")
        self.assertEqual(replayed["error"]["message"], failed["error"]["message"])
        self.assertEqual(Site.counted, 1)

    def test_a_refused_request_is_denied_however_it_is_wrapped(self) -> None:
        self.use_runtime(granted=False)
        ran = self.attempt("wrapped")
        self.assertEqual((ran["outcome"], ran["error"]["kind"]), ("permanent", "denied"))
        self.assertEqual(Site.counted, 0)

    def test_a_retry_that_the_handler_chose_stands_after_a_refusal(self) -> None:
        self.use_runtime(granted=False)
        self.assertEqual(self.failure("excused"), ("retry", "not yet"))

    def test_a_request_outlasts_the_handler_and_a_timer_does_not(self) -> None:
        self.use_runtime()
        self.result("unawaited")
        self.assertEqual(Site.reports, ["sent"])

    def test_a_flood_of_timers_or_an_error_in_one_fails_the_attempt(self) -> None:
        self.use_runtime()
        self.assertIn("at most 100000 timers", self.failure("flood")[1])
        self.assertEqual(self.failure("timer-throws"), ("retry", "RangeError: from a timer"))

    def test_steps_overlap_and_each_runs_once(self) -> None:
        self.use_runtime()
        self.work("overlapping-steps")
        first, second = Site.reports
        self.assertEqual((first, first[0], Site.counted), (second, first[2], 2))

    def test_a_step_is_kept_although_its_sibling_fails(self) -> None:
        self.use_runtime()
        self.work("step-beside-failure")
        self.assertEqual((Site.reports, Site.counted), ([[2, "1"]], 1))

    def test_a_follow_up_cannot_slip_into_a_pending_step(self) -> None:
        self.use_runtime()
        outcome, message = self.failure("stray-follow-up")
        self.assertEqual(outcome, "permanent")
        self.assertIn('while the step "slow" is pending', message)

    def test_the_console_formats_as_in_node(self) -> None:
        self.use_runtime()
        *lines, error = (line["message"] for line in self.attempt("logs")["logs"])
        self.assertEqual(lines[:2], ["order 7", "  { lines: Map(1) { 'tea' => 2n } }"])
        self.assertIn("│ 0       │ 1 │", lines[2])
        self.assertRegex(error, r"^Error: kept\n    at logs \(runtime.ts:\d+\)$")

    def test_top_level_values_are_each_jobs_own(self) -> None:
        self.use_jobs(top_level_plugin()[0], "values")
        began = time.time()
        first, second = self.result("values"), self.result("values")
        for before, after in zip(first["now"], second["now"], strict=True):
            self.assertTrue(began - 0.001 <= before / 1000 < after / 1000)
        for one, other in zip(first["random"], second["random"], strict=True):
            self.assertNotEqual(one, other)
        self.assertEqual((first["count"], second["count"], first["letter"]), (1, 2, "Dear Ann"))
        self.assertIn("field `n`", self.refusal("values", '{"n": "x"}'))

    def test_a_package_stays_in_the_snapshot_unless_the_job_has_its_var(self) -> None:
        plugin, said = top_level_plugin()
        self.assertIn("node_modules/stamped/index.js reads the clock", said)
        self.assertIn("index.ts reads process.env.site", said)
        self.assertNotIn("node_modules/heavy", said)
        for more_vars, expected in {"": (1, False), ', DEBUG = "1"': (2, True)}.items():
            self.use_jobs(plugin, "values", more_vars=more_vars)
            values = self.result("values")
            self.assertEqual((values["loads"], values["debugs"]), expected)

    def test_what_a_package_imports_in_vain_throws_only_when_it_is_used(self) -> None:
        self.use_jobs(top_level_plugin()[0], "dial addon")
        self.assertIn("child_process.spawn cannot work in a plugin", self.failure("dial")[1])
        self.assertIn("the package heavy needs native code", self.failure("addon")[1])
        self.use_runtime()
        self.assertEqual(self.result("address"), 4)

    def test_an_import_that_cannot_work_stops_the_build_with_advice(self) -> None:
        names = ["pg", "nodemailer", "node:child_process", "compiled", "./code.wasm"]
        source = "".join(f'import "{name}";\n' for name in names)
        said = self.refused_build(source, {"compiled": {"binding.gyp": "", "index.js": ""}})
        self.assertRegex(said, r"package pg needs sockets.*cx\.sql")
        self.assertRegex(said, r"package nodemailer needs sockets.*cx\.mail")
        self.assertIn("node:child_process cannot work in a plugin", said)
        self.assertIn("package compiled needs native code", said)
        self.assertIn("needs WebAssembly", said)

    def test_an_unknown_driver_is_known_by_its_code(self) -> None:
        packages = {
            "driver": {"index.js": 'exports.open = () => require("net").connect(1);'},
            "codec": {"index.js": "exports.load = (bytes) => WebAssembly.instantiate(bytes);"},
        }
        said = self.refused_build('import "driver"; import "codec";', packages)
        self.assertIn("package driver needs node:net", said)
        self.assertIn("package codec needs WebAssembly", said)

    def test_an_error_at_the_top_level_stops_the_build_with_its_line(self) -> None:
        said = self.refused_build('\nthrow new RangeError("too soon");', {})
        self.assertRegex(said, r"RangeError: too soon\n.*\(index.ts:2\)")

    def test_the_starters_test_and_the_harness_cases_pass(self) -> None:
        folder = scaffold("js", "say-hi")
        for file in (FIXTURES / "act.ts", FIXTURES / "harness.test.ts"):
            shutil.copy(file, folder)
        shutil.copy(ROOT / "tests/harness-cases.json", folder)
        done = execute(folder, "npm", "test", NO_COLOR="1")
        self.assertIn("Test Files  2 passed", done.stdout)

    def test_a_recording_becomes_a_test(self) -> None:
        self.use_runtime()
        self.work("lottery")
        (failed,) = self.jobwick("failed", "list")
        exported = execute(self.project, JOBWICK, "failed", "export", "--recording", failed["id"])
        folder = runtime_plugin()
        (folder / "lost.json").write_text(exported.stdout)
        (folder / "lost.test.ts").write_text(REPLAY_TEST)
        execute(folder, "npm", "test", MESSAGE=failed["error"]["message"].splitlines()[0])
        self.assertEqual(Site.counted, 2)
