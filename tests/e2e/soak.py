#!/usr/bin/env python3
"""Runs jobs on three workers under faults, and fails if one is lost or miscounted.

embedded         JOBS jobs. Two workers are killed at random, and the third must not grow.
postgres, redis  A mixed load, while workers are killed, cut off and partitioned, and the server
                 crashes. It needs Linux with user namespaces, and iproute2.

JOBWICK names the runner (default: target/release/jobwick). Build it and the plugins first.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from soak_network import run_isolated
from soak_remote import RemoteSoak
from soak_servers import SERVERS
from soak_support import DRILL, JOBWICK, Project, footprint

JOBS = int(os.environ.get("JOBS", "1000000"))
CONFIG = f"""
[backend]
visibility = "5s"
[jobs.drill]
plugin = "{DRILL}"
attempts = 2
backoff = "100ms"
"""


class EmbeddedSoak(Project):
    def __init__(self, seed: int) -> None:
        super().__init__("test_no_job_is_lost_and_nothing_leaks")
        self.seed = seed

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
            random.Random(self.seed),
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
        self.work_until_empty()

        failing = JOBS // 1000
        self.assert_counts(self.jobwick("batch", "show", "soak"), JOBS, failing)
        self.assertEqual(self.jobwick("status")["failed"], failing)
        half = len(samples) // 2
        early, late = (
            [max(column) for column in zip(*part, strict=True)]
            for part in (samples[:half], samples[half:])
        )
        print(f"{JOBS} jobs, {len(samples)} kills; peak [MB, fds] by half: {early}, {late}")
        self.assertLessEqual(late[0], early[0] * 1.25 + 5)
        self.assertLessEqual(late[1], early[1] + 8)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("backend", nargs="?", default="embedded", choices=["embedded", *SERVERS])
    parser.add_argument(
        "--seconds",
        type=int,
        help="how long the faults last on a server (default: 600); each happens at least twice",
    )
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults and their victims")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()

    soak: Project
    if options.backend == "embedded":
        if options.seconds is not None:
            parser.error("the embedded soak takes its size from JOBS, not --seconds")
        soak = EmbeddedSoak(options.seed)
    elif options.inside:
        seconds = 600 if options.seconds is None else options.seconds
        soak = RemoteSoak(options.backend, options.inside, seconds, options.seed)
    else:
        SERVERS[options.backend].install()
        return run_isolated([sys.executable, *sys.argv, "--inside"])
    return 0 if unittest.TextTestRunner().run(soak).wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
