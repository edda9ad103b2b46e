#!/usr/bin/env python3
"""Runs JOBS jobs on three workers, two of which are killed at random. The third must not grow."""

import json
import os
import random
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
JOBWICK = Path(os.environ.get("JOBWICK", ROOT / "target/release/jobwick")).resolve()
JOBS = int(os.environ.get("JOBS", "1000000"))
CONFIG = f"""
[backend]
visibility = "5s"
[jobs.drill]
plugin = "{ROOT}/target/plugins/drill.wasm"
attempts = 2
backoff = "100ms"
"""


def footprint(pid: int) -> tuple[int, int]:
    """Anonymous memory in MB, and open descriptors."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) // 1024, len(
        list(Path(f"/proc/{pid}/fd").iterdir())
    )


class Soak(unittest.TestCase):
    folder: Path

    def jobwick(self, *words: str) -> dict[str, Any]:
        return dict(
            json.loads(subprocess.check_output([JOBWICK, *words, "--json"], cwd=self.folder))
        )

    def worker(self) -> subprocess.Popen[bytes]:
        worker = subprocess.Popen([JOBWICK, "work"], cwd=self.folder, stderr=subprocess.DEVNULL)
        self.addCleanup(worker.wait)
        self.addCleanup(worker.kill)
        return worker

    def test_no_job_is_lost_and_nothing_leaks(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "jobwick.toml").write_text(CONFIG)
        with (self.folder / "rows.csv").open("w") as rows:
            rows.write("n,do\n")
            rows.writelines(
                f"{n},{'fail' if n % 1000 == 0 else 'ok'}\n" for n in range(1, JOBS + 1)
            )
        self.jobwick("send", "drill", "--from", "rows.csv", "--batch", "soak")

        dice, steady, victims, samples = (
            random.Random(1),
            self.worker(),
            [self.worker(), self.worker()],
            [],
        )
        give_up = time.monotonic() + 3600
        while self.jobwick("batch", "show", "soak")["state"] != "complete":
            self.assertLess(time.monotonic(), give_up)
            time.sleep(dice.uniform(0.5, 3))
            victims.pop(dice.randrange(2)).kill()
            victims.append(self.worker())
            samples.append(footprint(steady.pid))
        subprocess.run(
            [JOBWICK, "work", "--until-empty"],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
            check=True,
        )

        batch, failing = self.jobwick("batch", "show", "soak"), JOBS // 1000
        self.assertEqual(
            [batch[count] for count in ("total", "succeeded", "failed")],
            [JOBS, JOBS - failing, failing],
        )
        self.assertEqual(self.jobwick("status")["failed"], failing)
        half = len(samples) // 2
        early, late = (
            [max(column) for column in zip(*part, strict=True)]
            for part in (samples[:half], samples[half:])
        )
        print(f"{JOBS} jobs, {len(samples)} kills; peak [MB, fds] by half: {early}, {late}")
        self.assertLessEqual(late[0], early[0] * 1.25 + 5)
        self.assertLessEqual(late[1], early[1] + 8)


if __name__ == "__main__":
    unittest.main()
