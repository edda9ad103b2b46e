"""What the soaks share."""

import json
import os
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
JOBWICK = Path(os.environ.get("JOBWICK", ROOT / "target/release/jobwick")).resolve()
DRILL = ROOT / "target/plugins/drill.wasm"

T = TypeVar("T")


def footprint(pid: int) -> tuple[int, int]:
    """Anonymous memory in MB, and open descriptors."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) // 1024, len(
        list(Path(f"/proc/{pid}/fd").iterdir())
    )


def wait_for(what: str, condition: Callable[[], T | None], seconds: float = 60) -> T:
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return found


class Project(unittest.TestCase):
    folder: Path

    def lines(self, *words: str) -> list[dict[str, Any]]:
        printed = subprocess.check_output([JOBWICK, *words, "--json"], cwd=self.folder)
        return [json.loads(line) for line in printed.splitlines()]

    def jobwick(self, *words: str) -> dict[str, Any]:
        [answer] = self.lines(*words)
        return answer

    def work_until_empty(self, seconds: float | None = None) -> None:
        subprocess.run(
            [JOBWICK, "work", "--until-empty"],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
            check=True,
            timeout=seconds,
        )

    def assert_counts(self, batch: dict[str, Any], total: int, failed: int) -> None:
        self.assertEqual(
            [batch[count] for count in ("total", "succeeded", "failed")],
            [total, total - failed, failed],
        )
