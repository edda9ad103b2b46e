#!/usr/bin/env python3
"""Breaks a copy of the engine in nine ways. The simulation's checker must notice each."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MUTANTS = [
    (
        "delete before the DLQ has it",
        "delivery/finish.rs",
        "self.outbox.send_one(DLQ, &dead, Duration::ZERO).await?;",
        "let _ = self.outbox.send_one(DLQ, &dead, Duration::ZERO).await;",
        "is lost|the batch",
    ),
    (
        "count a duplicate",
        "batch/count.rs",
        "replaces.map_or(Condition::Absent,",
        "replaces.map_or(Condition::Any,",
        "the batch|the callback",
    ),
    (
        "charge an attempt for waiting",
        "delivery/defer.rs",
        "envelope.not_before = envelope.not_before.max(Some(due));",
        "envelope.not_before = envelope.not_before.max(Some(due)); envelope.state.attempts += 1;",
        "attempts|paid for|given up|retried wrongly",
    ),
    (
        "alert with no throttle",
        "alerts/throttle.rs",
        "self.quiet_until = now + window;",
        "self.quiet_until = now + window / 100;",
        "share a window",
    ),
    (
        "claim without a timer",
        "send/unique.rs",
        "vec![claim, timer.write()]",
        "vec![claim]",
        "is lost",
    ),
    (
        "join a line and not look again",
        "flow/lines/join.rs",
        "self.update(line, Visit::Joined(joined), |_, _| ()).await",
        "self.update(line, Visit::Limit, |_, _| drop(joined)).await",
        "stands idle",
    ),
    (
        "release more jobs than can start",
        "flow/lines/allowance.rs",
        "let horizon = pace.plan_ahead.max(",
        "let spacing = spacing / 4; let horizon = pace.plan_ahead.max(",
        "joined|was delivered",
    ),
    (
        "let a cancelled attempt go on",
        "delivery/watch.rs",
        "switches.orders.cancel(job, true)",
        "switches.orders.cancel(job, true) && job.id.is_empty()",
        "outlived",
    ),
    (
        "record a cancellation as a success",
        "endings.rs",
        "self.record_of(&self.setup.config(), job, State::Cancelled)",
        "self.record_of(&self.setup.config(), job, State::Succeeded)",
        "the record of",
    ),
]


class Mutants(unittest.TestCase):
    def test_the_checker_notices_each(self) -> None:
        copy = Path(self.enterContext(tempfile.TemporaryDirectory())) / "jobwick"
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns("target", ".git"))
        env = os.environ | {
            "CARGO_TARGET_DIR": str(ROOT / "target"),
            "RUST_BACKTRACE": "0",
            "SEEDS": "2000",
        }
        for name, file, right, wrong, complaint in MUTANTS:
            with self.subTest(name):
                path = copy / "core/src/engine" / file
                source = path.read_text()
                self.assertIn(right, source)
                path.write_text(source.replace(right, wrong))
                command = [
                    "cargo",
                    "test",
                    "--locked",
                    "--workspace",
                    "--test",
                    "suite",
                    "simulation::seeded",
                ]
                ran = subprocess.run(
                    command, cwd=copy, env=env, capture_output=True, text=True, check=False
                )
                path.write_text(source)
                noticed = re.search(r"an invariant is broken:\n(.*)", ran.stdout)
                assert noticed, ran.stdout + ran.stderr
                print(f"{name}: {noticed[1][:100]}")
                self.assertRegex(noticed[1], complaint)

    def tearDown(self) -> None:
        # The copy shared the target folder, so the next build must not take its output for ours.
        (ROOT / "core/src/lib.rs").touch()


if __name__ == "__main__":
    unittest.main()
