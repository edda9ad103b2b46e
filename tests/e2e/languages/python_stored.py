"""Runs the handlers of python_fixtures/stored.py on the runner, with folders and PostgreSQL."""

import filecmp
import json
import os
import zipfile
from pathlib import Path

import cases
from support import postgres

JOBS = "check-files copy-file compare-rows export-orders interleave regret"
MIB = 2**20
DEFAULT_FUEL = 100_000_000_000


def config(plugin: Path, more_settings: str = "") -> str:
    settings = f"""plugin = "{plugin}"
        files = ["in", "out"]
        sql = ["shop"]
        timeout = "5m"
        {more_settings}
        """
    jobs = "".join(f"[jobs.{name}]\n{settings}" for name in JOBS.split())
    return f"""{jobs}
        [files.in]
        url = "in"
        read_only = true
        [files.out]
        url = "out"
        [databases.shop]
        url = "{postgres()}"
        """


def prepare(test: cases.Cases, more_settings: str = "") -> None:
    (test.project / "in").mkdir()
    test.configure(config(test.plugin, more_settings))


def check_files(test: cases.Cases) -> None:
    """The harness runs the same checks, in stored_test.py."""
    prepare(test)
    ran = test.attempt("check-files")
    test.assertEqual(ran["outcome"], "ok", ran)
    test.assertEqual(json.dumps(ran["logs"]).count("its writer was never closed"), 4, ran["logs"])
    test.assertEqual([path.name for path in (test.project / "out/undone").iterdir()], ["old"])


def check_copy(test: cases.Cases) -> None:
    """The file is larger than the memory, and has its share of the fuel for a gigabyte."""
    size_mib = 80
    prepare(test, f'memory = "64MiB"\nfuel = {DEFAULT_FUEL * size_mib // 1024}')
    (test.project / "in/large").write_bytes(os.urandom(size_mib * MIB))
    test.result("copy-file", '"large"')
    test.assertTrue(filecmp.cmp(test.project / "in/large", test.project / "out/large", False))


def check_export(test: cases.Cases) -> None:
    """The rows have their share of the fuel for a million."""
    count = 20_000
    prepare(test, f"fuel = {DEFAULT_FUEL * count // 1_000_000}")
    test.result("export-orders", str(count))
    lines = (test.project / "out/orders.csv").read_text().splitlines()
    test.assertEqual((len(lines), lines[0]), (count, "1,é😀 1,0.25,2030-01-02"))


def record_failure(test: cases.Cases) -> tuple[Path, str]:
    """Makes a job fail after a call of each kind. Returns its recording's file, and its message."""
    prepare(test)
    (test.project / "in/note.txt").write_text("hello")
    with zipfile.ZipFile(test.project / "in/all.zip", "w") as archive:
        archive.writestr("first", "a" * MIB)
        archive.writestr("last", b"\xff")
    test.work("regret")
    (failed,) = test.jobwick("failed", "list")
    file = test.project / "files.json"
    test.jobwick("failed", "export", "--recording", failed["id"], "--out", str(file))
    return file, failed["error"]["message"].splitlines()[0]
