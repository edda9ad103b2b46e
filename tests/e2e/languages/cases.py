"""Drives every capability through the runner. Both languages answer the same cases."""

import codecs
import email
import email.policy
import email.utils
import json
import re
import shutil
import subprocess
import tempfile
import threading
import time
import unittest
from datetime import datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import sandboxed
from support import (
    BULK_ROWS,
    CELLS,
    JOBWICK,
    PROBES,
    SCRATCH,
    Json,
    Site,
    build,
    example,
    execute,
    postgres,
    scaffold,
    start_site,
)


def cell_row(kind: str, cell: object) -> str:
    """A row of the `cells` probe, as JSON. A number keeps its spelling, such as 1.000."""
    written = str(cell) if isinstance(cell, Decimal) else json.dumps(cell)
    return f'{{"{kind}": {written}}}'


class Cases(unittest.TestCase):
    """What holds for both languages."""

    language: ClassVar[str]
    main: ClassVar[str]
    page: ClassVar[str]
    syntax: ClassVar[str]
    probes: ClassVar[Path]
    plugin: ClassVar[Path]
    maxDiff = None

    @classmethod
    def setUpClass(cls) -> None:
        start_site()
        folder = scaffold(cls.language, "echo")
        cls.write_probes(folder)
        build(folder)
        cls.plugin = folder / "plugin.wasm"

    @classmethod
    def write_probes(cls, folder: Path) -> None:
        shutil.copy(cls.probes, folder / cls.main)

    def built(self, folder: Path) -> Path:
        """A plugin that has the handlers in this folder."""
        build(folder)
        return folder / "plugin.wasm"

    def setUp(self) -> None:
        Site.counted, Site.reports = 0, []
        self.project = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        self.configure(self.probes_config())

    def probes_config(self) -> str:
        basics = f'plugin = "{self.plugin}"\nvars = {{ site = "{Site.url}", colour = "teal" }}\n'
        grants = f"""http = ["{Site.url}"]
            sql = ["shop"]
            mail = true
            cache = ["notes"]
            once = true
            secrets = {{ token = "hunter2-hunter3" }}
            """
        jobs = "".join(f"[jobs.{name}]\n{basics}{grants}" for name in PROBES.split())
        return f'{jobs}[jobs.ungranted]\n{basics}[databases.shop]\nurl = "{postgres()}"\n'

    def configure(self, config: str) -> None:
        (self.project / "jobwick.toml").write_text(config)

    def jobwick(self, *arguments: str, check: bool = True) -> list[Json]:
        done = execute(self.project, JOBWICK, "--json", *arguments, check=check)
        self.assertTrue(check or done.stdout, done.stderr)
        return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]

    def attempt(self, job: str, payload: str = "{}") -> Json:
        return self.jobwick("run", job, payload, check=False)[0]

    def result(self, job: str, payload: str = "{}") -> Any:  # noqa: ANN401
        ran = self.attempt(job, payload)
        self.assertEqual(ran["outcome"], "ok", ran)
        return ran["result"]

    def failure(self, job: str, payload: str = "{}") -> tuple[str, str]:
        """The outcome, and the first line of the message."""
        ran = self.attempt(job, payload)
        self.assertIsNotNone(ran["error"], ran)
        return ran["outcome"], ran["error"]["message"].splitlines()[0]

    def refusal(self, job: str, payload: str) -> str:
        done = execute(self.project, JOBWICK, "send", job, payload, check=False)
        self.assertNotEqual(done.returncode, 0)
        return done.stderr

    def work(self, job: str, payload: str = "{}") -> None:
        self.jobwick("send", job, payload)
        self.jobwick("work", "--until-empty")

    def hours_until_due(self) -> list[tuple[object, int]]:
        def hours(due: str) -> int:
            return round((datetime.fromisoformat(due).timestamp() - time.time()) / 3600)

        return [(job["payload"], hours(job["due"])) for job in self.jobwick("scheduled", "list")]

    def use(self, folder: Path, job: str) -> None:
        self.configure(f'[jobs.{job}]\nplugin = "{self.built(folder)}"\n')

    def test_the_harness_cases_hold_in_the_sandbox(self) -> None:
        sandboxed.check(self, self.plugin)

    def test_a_finished_job_shows_its_last_progress(self) -> None:
        sandboxed.check_progress(self, self.plugin)

    def test_the_starter_greets(self) -> None:
        self.use(scaffold(self.language, "say-hi"), "say-hi")
        self.assertEqual(self.result("say-hi"), "Hello, world!")
        self.assertEqual(self.result("say-hi", '{"name": "Ann"}'), "Hello, Ann!")

    def test_the_example_in_the_manual_works(self) -> None:
        folder = scaffold(self.language, "send-receipt")
        (folder / self.main).write_text(example(self.page, self.syntax))
        self.check_types(folder)
        config = example(self.page, "toml").replace("https://billing.example.com", Site.url)
        self.configure(config.replace("plugins/send-receipt/plugin.wasm", str(self.built(folder))))
        commands = example(self.page, "sh").splitlines()
        (command,) = (line for line in commands if line.startswith("jobwick run"))
        done = execute(self.project, "sh", "-c", command.replace("jobwick", f"'{JOBWICK}'", 1))
        self.assertEqual(json.loads(done.stdout), {"sent": "ann@example.com"})
        self.assertEqual(Site.reports, [{"order": 7, "total": Decimal("19.90")}])
        self.assertEqual(len(list(self.project.glob(".jobwick/mail/*"))), 1)

    def check_types(self, folder: Path) -> None:
        raise NotImplementedError

    def test_the_context_has_the_job_its_vars_and_its_secrets(self) -> None:
        facts = self.result("facts")
        self.assertRegex(facts.pop("id"), "^[0-9a-f]{32}$")
        self.assertEqual(
            facts,
            {"job": "facts", "attempts": [1, 10], "colour": "teal", "secret": "3retnuh-2retnuh"},
        )

    def test_logs_keep_their_level_and_lose_their_secrets(self) -> None:
        logs = [(line["level"], line["message"]) for line in self.attempt("logs")["logs"]]
        self.assertEqual(logs[:2], [("info", "plain é 1"), ("warn", "2 left")])
        ((level, message),) = logs[2:]
        self.assertEqual((level, message[:6]), ("error", "token "))
        self.assertNotIn("hunter", message)

    def test_time_and_randomness_are_not_frozen_by_the_snapshot(self) -> None:
        first, between, second = self.result("chance"), time.time(), self.result("chance")
        for before, after in zip(first["now"], second["now"], strict=True):
            self.assertTrue(between - 120 < before <= between < after <= time.time())
        for one, other in zip(first["random"], second["random"], strict=True):
            self.assertNotEqual(one, other)

    def test_a_replay_fails_in_the_same_way_and_makes_no_call(self) -> None:
        self.work("gamble")
        (failed,) = self.jobwick("failed", "list")
        (replayed,) = self.jobwick("failed", "replay", failed["id"], check=False)
        self.assertEqual(replayed["verdict"], "fails")
        self.assertIn("lost with 1 ", replayed["error"]["message"])
        self.assertEqual(replayed["error"]["message"], failed["error"]["message"])
        self.assertEqual(Site.counted, 1)

    def test_numbers_keep_every_digit(self) -> None:
        numbers = "[9007199254740993, -18446744073709551617, 0.10000000000000000001, 1e400, 0.5, 3]"
        self.assertEqual(self.result("echo", numbers), json.loads(numbers, parse_float=Decimal))

    def test_a_spreadsheet_row_passes_the_schema_and_reads_into_types(self) -> None:
        row = {"Order ID": "9007199254740993", "TOTAL": "0.10000000000000000001", "Paid": "TRUE"}
        row |= {"weight": "0.10000000000000001", "size": "Extra Large"}
        payload = json.dumps({**row, "lines": ["007", 2]})
        self.jobwick("send", "order", payload, "--dry-run")
        total, weight = Decimal(row["TOTAL"]), Decimal("0.1")
        expected = [9007199254740994, total, True, weight, "extra-large", [7, 2]]
        self.assertEqual(self.result("order", payload), expected)

    def test_a_payload_that_does_not_fit_is_refused_by_field(self) -> None:
        self.assertIn("order_id", self.refusal("order", '{"order_id": "x", "total": 1}'))
        for payload, problem in {
            '{"total": 1}': "missing field `order_id`",
            '{"order_id": 1.5, "total": 1}': "order_id: expected int",
            '{"order_id": 1, "total": 1, "lines": [1, "x"]}': "lines.1: expected int",
            '{"order_id": 1, "total": 1, "size": "vast"}': "size: expected one of",
            '{"order_id": 1, "total": 1, "weight": 0.1234567890123456789}': "weight: .* round",
        }.items():
            outcome, message = self.failure("order", payload)
            self.assertEqual(outcome, "permanent")
            self.assertRegex(message, f"^bad payload: {problem}")

    def test_cells_read_as_their_types(self) -> None:
        for kind, cases in CELLS.items():
            readable = [(cell, value) for cell, value in cases if not isinstance(value, str)]
            payload = "[" + ",".join(cell_row(kind, cell) for cell, _ in readable) + "]"
            for (cell, value), row in zip(readable, self.result("cells", payload), strict=True):
                with self.subTest(kind=kind, cell=cell):
                    self.assertEqual(row[kind], value)
                    # In Python, True equals 1.
                    self.assertEqual(isinstance(row[kind], bool), kind == "boolean")

    def test_send_takes_the_cells_that_a_handler_reads(self) -> None:
        rows = [
            cell_row(kind, cell)
            for kind, cases in CELLS.items()
            for cell, value in cases
            if not isinstance(value, str)
        ]
        self.jobwick("send", "cells", "[" + ",".join(rows) + "]", "--dry-run")

    def test_an_ambiguous_or_unreadable_cell_fails_for_good(self) -> None:
        problems = {"ambiguous": '".*" is ambiguous', "refused": "expected"}
        for kind, cases in CELLS.items():
            for cell, verdict in cases:
                if verdict not in problems:
                    continue
                with self.subTest(kind=kind, cell=cell):
                    outcome, message = self.failure("cells", f"[{cell_row(kind, cell)}]")
                    self.assertEqual(outcome, "permanent")
                    self.assertRegex(message, f"^bad payload: 0.{kind}: {problems[verdict]}")

    def test_an_ambiguous_cell_says_what_to_write(self) -> None:
        for kind, cell, mark, advice in [
            ("number", "1,234", "comma", "1234 or 1.234"),
            ("decimal", "-10,500", "comma", "-10500 or -10.5"),
            ("integer", "1.000", "point", "1000 or 1"),
            ("integer", "1.234", "point", "1234"),
        ]:
            _, message = self.failure("cells", f"[{cell_row(kind, cell)}]")
            problem = f'"{cell}" is ambiguous: the {mark} may mark thousands or decimals'
            self.assertEqual(message, f"bad payload: 0.{kind}: {problem}; write {advice}")

    def test_a_decimal_and_a_choice_of_types_read_cells_too(self) -> None:
        row = {"decimal": "12.345.678.901.234.567.890,10", "either": "1.234"}
        expected = {"decimal": Decimal("12345678901234567890.10"), "either": Decimal("1.234")}
        self.assertEqual(self.result("cells", json.dumps([row])), [expected])

    def test_a_handler_chooses_its_outcome(self) -> None:
        self.assertEqual(self.failure("end", '"permanent"'), ("permanent", "never"))
        self.assertEqual(self.failure("end", '"retry"'), ("retry", "not yet"))
        self.assertEqual(self.attempt("end", '"snooze"')["outcome"], "snooze")
        outcome, message = self.failure("end", '"nan"')
        self.assertEqual(outcome, "permanent")
        self.assertIn("cannot be JSON", message)

    def test_a_retry_a_snooze_and_retry_after_set_the_wait(self) -> None:
        self.assertEqual(self.failure("busy"), ("retry", f"{Site.url}/busy answered 429"))
        self.jobwick("send", "end", '"retry"')
        self.jobwick("send", "end", '"snooze"')
        self.jobwick("send", "busy")
        # `--until-empty` would wait for the retries.
        worker = subprocess.Popen(
            [JOBWICK, "--json", "work"], cwd=self.project, stderr=subprocess.PIPE, text=True
        )
        patience = threading.Timer(120, worker.kill)
        patience.start()
        with worker:
            found = (re.search(r"(retry in|snoozed for) \w+", line) for line in worker.stderr or [])
            waits = sorted(wait[0] for wait in islice(filter(None, found), 3))
            worker.kill()
        patience.cancel()
        # The runner may lengthen a retry's wait.
        self.assertRegex(", ".join(waits), "^retry in 2h, retry in [56]h, snoozed for 3h$")

    def test_retry_after_takes_seconds_and_dates(self) -> None:
        sent = "Sun, 06 Nov 1994 08:49:37 GMT"
        waits_ms = {
            "120": 120_000,
            "1.1": 1100,
            "Sun, 06 Nov 1994 08:51:07 GMT": 90_000,
            "Sunday, 06-Nov-94 08:51:07 GMT": 90_000,
            "Sun Nov  6 08:51:07 1994": 90_000,
            "Sun, 06 Nov 1994 09:51:07 +0100": 90_000,
            # These leave the wait to the job's backoff.
            "Sun, 06 Nov 1994 08:00:00 GMT": None,
            "0": None,
            "-5": None,
            "soon": None,
            "9" * 30: None,
        }
        replies = [{"retry-after": header, "date": sent} for header in waits_ms]
        waits = self.result("waits", json.dumps(replies))
        self.assertEqual(dict(zip(waits_ms, waits, strict=True)), waits_ms)

    def test_a_retry_after_date_counts_from_the_clock_if_the_reply_has_no_date(self) -> None:
        in_an_hour = email.utils.formatdate(time.time() + 3600, usegmt=True)
        replies = [{"retry-after": in_an_hour}, {"retry-after": in_an_hour, "date": "today"}]
        for wait_ms in self.result("waits", json.dumps(replies)):
            self.assertTrue(3_400_000 < wait_ms <= 3_600_000, wait_ms)

    def test_an_exception_retries_and_shows_its_source_lines(self) -> None:
        ran = self.attempt("end", '"explode"')
        message = ran["error"]["message"]
        self.assertEqual(ran["outcome"], "retry")
        self.assertRegex(message, r"^\w+Error: the dice fell off the table\n")
        source = self.probes.read_text().splitlines()
        places = re.findall(rf'[("]{self.main}(?::|", line )(\d+)', message)
        lines = sorted(source[int(number) - 1].strip(" ;") for number in places)
        self.assertEqual(len(lines), 2, message)
        self.assertEqual(lines[0], "explode()")
        self.assertIn("the dice fell", lines[1])
        self.assertNotRegex(message, r"jobwick\.|runtime\.|bundle\.")

    def test_a_call_with_no_grant_fails_for_good(self) -> None:
        self.assertEqual(self.result("ungranted"), [["denied", True]] * 6 + [["unknown-job", True]])

    def test_http(self) -> None:
        expected = {
            "json": ["POST", "/echo?q=a%26b", "application/json", "hi", f'[{2**64},"é😀"]'],
            "form": ["PUT", "/echo", "application/x-www-form-urlencoded", None, "a=1%262"],
            "bytes": [0, 255],
            "moved": [302, "/mirror", f"{Site.url}/mirror"],
            "slow": ["error", False],
        }
        self.assertEqual(self.result("web"), expected)

    def read_bodies(self, replies: list[tuple[str, bytes]]) -> list[Json]:
        """The `text` and the `json` that a handler gets for each content type and body."""
        queries = [{"content-type": kind, "hex": body.hex()} for kind, body in replies]
        return list(self.result("texts", json.dumps(queries)))

    def test_text_and_json_follow_the_declared_charset(self) -> None:
        text = '"Köln €"'
        replies = [
            ("", text.encode()),
            ("application/json", codecs.BOM_UTF8 + text.encode()),
            ('application/json; charset="UTF-8"', text.encode()),
            # As in a browser, this name stands for windows-1252.
            ("application/json; charset=ISO-8859-1", text.encode("cp1252")),
            ('text/plain; Charset="iso-8859-15"', text.encode("iso-8859-15")),
            ("text/plain; charset=utf-16le", text.encode("utf-16-le")),
            # A byte-order mark needs no header, and overrules one.
            ("application/json", text.encode("utf-16")),
            ("text/plain; charset=ISO-8859-1", codecs.BOM_UTF8 + text.encode()),
        ]
        expected = {"text": text, "json": "Köln €"}
        self.assertEqual(self.read_bodies(replies), [expected] * len(replies))

    def test_text_follows_the_charset_that_a_document_names(self) -> None:
        # These bytes are valid UTF-8 too, so only the declaration tells how to read them.
        xml = '<?xml version="1.0" encoding="ISO-8859-1"?><a>Ã©</a>'
        html = '<html><meta charset="shift_jis">東京'
        replies = [("text/xml", xml.encode("latin-1")), ("text/html", html.encode("shift_jis"))]
        self.assertEqual([read["text"] for read in self.read_bodies(replies)], [xml, html])

    def test_text_may_be_empty_or_hold_unusual_characters(self) -> None:
        texts = ["", "a\0b", "a\ufffdb", "😀"]
        for content_type in ("text/plain", "text/html"):
            replies = [(content_type, text.encode()) for text in texts]
            self.assertEqual([read["text"] for read in self.read_bodies(replies)], texts)

    def test_bytes_that_do_not_fit_the_charset_are_retried_and_never_garbled(self) -> None:
        replies = [
            ("application/json", b'"K\xf6ln"'),
            ("application/json; charset=utf-8", b'"K\xf6ln"'),
            ("text/plain; charset=shift_jis", b'"\x81"'),
            # A surrogate, an overlong form and a character that is cut short.
            ("text/plain", b'"\xed\xa0\x80"'),
            ("text/plain", b'"\xc0\xaf"'),
            ("text/plain", b'"\xe2\x82'),
        ]
        retried = {"text": ["error", False], "json": ["error", False]}
        self.assertEqual(self.read_bodies(replies), [retried] * len(replies))

    def test_megabytes_of_json_fit_the_default_limits(self) -> None:
        self.assertEqual(self.result("bulk"), [BULK_ROWS, True])

    def test_sql_commits_rolls_back_and_keeps_every_digit(self) -> None:
        row = {"id": 2**63 - 1, "total": "12345678901234567890.10", "scan": [0, 255]}
        expected = {"changed": 1, "rows": [row], "next": 2**63 - 2, "none": [None, False]}
        self.assertEqual(self.result("ledger"), expected)

    def test_mail(self) -> None:
        self.result("letter")
        (file,) = self.project.glob(".jobwick/mail/*")
        mail = email.message_from_bytes(file.read_bytes(), policy=email.policy.default)
        self.assertEqual(
            [mail[name] for name in ("to", "cc", "reply-to", "subject", "x-order")],
            [
                "ann@example.com, bob@example.com",
                "cat@example.com",
                "desk@example.com",
                "Café",
                "7",
            ],
        )
        parts = [part for part in mail.walk() if not part.is_multipart()]
        self.assertEqual(
            [(part.get_filename(), part.get_content().strip()) for part in parts],
            [(None, "plain"), (None, "<b>rich</b>"), ("a.bin", b"\0\xff")],
        )

    def test_the_cache(self) -> None:
        expected = {"got": [[2**64], None], "sums": [2, 2**62 + 2], "remembered": [1, 1]}
        self.assertEqual(self.result("notes"), expected)

    def test_a_second_attempt_skips_a_step_and_draws_new_numbers(self) -> None:
        self.work("steps")
        first, second = Site.reports
        self.assertEqual((first[:2], second[:2], Site.counted), ([1, "1"], [2, "1"], 1))
        self.assertNotEqual(first[2], second[2])

    def check_kept_follow_ups(self, ending: str) -> None:
        """Two runs end in this way, and the third succeeds. Each job must then run once."""
        self.work("hand-on", json.dumps(ending))
        # `--until-empty` need not wait for a job that snoozes.
        deadline = time.monotonic() + 60
        while Site.counted < 3 and time.monotonic() < deadline:
            self.jobwick("work", "--until-empty")
        batch = [1, 0, "note", [["succeeded", 7, None]]]
        self.assertCountEqual(Site.reports, [["inside", None], ["outside", None], batch])

    def test_a_step_keeps_its_follow_ups_and_members_through_a_retry(self) -> None:
        self.check_kept_follow_ups("retry")

    def test_a_step_keeps_its_follow_ups_and_members_through_a_snooze(self) -> None:
        self.check_kept_follow_ups("snooze")

    def test_follow_ups_take_options(self) -> None:
        self.work("later")
        self.assertCountEqual(self.hours_until_due(), [("delay", 1), ("at", 4)])
        self.assertEqual(len(Site.reports), 1)

    def test_a_chain_hands_results_on(self) -> None:
        self.work("chain")
        self.assertEqual([report[0] for report in Site.reports], [2**64, "own"])
        self.assertEqual(Site.reports[1][1], 200)

    def test_a_batch_spans_jobs_and_reports_its_members(self) -> None:
        self.work("fan-out")
        ((total, failed, data, members),) = Site.reports
        self.assertEqual((total, failed, data), (4, 1, "note"))
        succeeded = [["succeeded", n, None] for n in range(3)]
        self.assertCountEqual(members, [*succeeded, ["failed", None, "permanent"]])
