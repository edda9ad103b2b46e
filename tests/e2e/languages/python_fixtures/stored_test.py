"""Tests of files and streamed rows in `jobwick.testing`. They run as durable_test.py does."""

import csv
import gzip
import json
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
import stored
from jobwick import Context, Retry
from jobwick.testing import Harness, Statement, replay

ORDER = {"id": 1, "Customer Name": "Ann", "total": "0.25", "day": "2030-01-02", "state": "paid"}


def test_the_checks_that_the_sandbox_also_runs() -> None:
    run = Harness().run(stored.check_files)
    assert run.outcome == "ok", run.message
    assert run.logs == [("warn", line) for line in stored.NEVER_CLOSED]


def test_files_last_from_run_to_run_and_an_outage_is_retried() -> None:
    harness = Harness().file("in", "a.csv", "é").files_down("out")
    assert harness.run(stored.copy_file, "a.csv").outcome == "retry"
    assert harness.stored_keys("out") == []

    assert harness.files_up("out").run(stored.copy_file, "a.csv").outcome == "ok"
    copy = harness.stored_file("out", "a.csv")
    assert copy and (copy.text, copy.size, copy.content_type) == ("é", 2, "text/csv")
    assert harness.run(stored.copy_file, "b.csv").outcome == "permanent"
    with pytest.raises(ValueError, match="is not a valid key"):
        harness.file("in", "../a", "")


def test_a_whole_address_means_its_key() -> None:
    def move(cx: Context, _: None) -> object:
        files, address = cx.files("out"), "s3://shop/in/a"
        info = files.stat(address)
        files.put("s3://shop/b", files.read(address).read())
        files.delete(address)
        return info and info.key, files.url("s3://shop/b")

    harness = Harness().file("out", "s3://other/in/a", "hi")
    assert harness.run(move).result == ["in/a", "https://files.test/out/b"]
    assert harness.stored_keys("out") == ["b"]
    file = harness.stored_file("out", "s3://shop/b")
    assert file and (file.key, file.text) == ("b", "hi")
    for key in ("s3://shop", "s3://shop/", "s3://shop/../a", "s3://a/s3://b/c"):
        assert "is not a valid key" in harness.run(stored.copy_file, key).message


def test_a_replay_matches_a_whole_address_as_it_was_written(tmp_path: Path) -> None:
    def look(cx: Context, _: None) -> object:
        return cx.files("out").stat("s3://shop/a")

    file = recording(tmp_path, ("stat", {"key": "s3://shop/a"}, {"ok": None}))
    assert replay(look, file).outcome == "ok"


def test_a_write_that_failed_is_never_finished() -> None:
    def write(cx: Context, _: None) -> None:
        with cx.files("out").write("a.gz") as out, gzip.GzipFile(fileobj=out, mode="wb"):
            harness.files_down("out")
            with suppress(Retry):
                out.write(stored.LARGE)
            harness.files_up("out")

    harness = Harness()
    run = harness.run(write)
    assert (run.outcome, run.message.splitlines()[0]) == ("retry", "cannot reach the files out")
    assert harness.stored_keys("out") == []


def test_a_read_that_failed_can_go_on() -> None:
    def read(cx: Context, _: None) -> bool:
        source = cx.files("in").read("a")
        start = source.read(stored.MIB)
        harness.files_down("in")
        with pytest.raises(Retry):
            source.read(1)
        harness.files_up("in")
        return start + source.read() == stored.LARGE

    harness = Harness().file("in", "a", stored.LARGE)
    assert harness.run(read).result is True


def test_a_wait_inside_a_block_stores_nothing() -> None:
    def write(cx: Context, _: None) -> None:
        rows = cx.sql("shop").stream("SELECT 1", into=int)
        with cx.files("out").write("a", text=True, content_type="text/x-note") as out:
            out.write(str(next(rows)))
            cx.wait_for("go")

    harness = Harness().sql("shop", "SELECT 1", [{"n": 1}])
    assert harness.run(write).outcome == "sleeping"
    assert harness.stored_keys("out") == []
    assert harness.event("go").run(write).outcome == "ok"
    file = harness.stored_file("out", "a")
    assert file and (file.text, file.content_type) == ("1", "text/x-note")


def test_a_writer_that_outlives_its_attempt_leaves_the_next_one_alone() -> None:
    kept: list[object] = []

    def keep(cx: Context, _: None) -> None:
        kept[:] = [cx.files("out").write("a")]

    harness = Harness()
    assert [harness.run(keep).logs for _ in range(2)] == [[], []]
    kept.clear()
    assert harness.stored_keys("out") == []


def test_a_long_list_comes_in_pages() -> None:
    def look(cx: Context, _: None) -> object:
        files = cx.files("in")
        return stored.keys(files, ""), next(files.scan("1")).key, files.url("a b/é")

    harness, keys = Harness(), [f"{n:04}" for n in range(2001)]
    for key in keys:
        harness.file("in", key, "")
    assert harness.run(look).result == [keys, "1000", "https://files.test/in/a%20b/%C3%A9"]


def test_a_scripted_answer_serves_a_stream() -> None:
    harness = Harness().sql_down("shop", "generate_series").sql("shop", "generate_series", [ORDER])
    assert harness.run(stored.export_orders, 1).outcome == "retry"
    assert harness.stored_keys("out") == []

    assert harness.run(stored.export_orders, 1).statements == [
        Statement("shop", stored.ORDERS, [1])
    ]
    file = harness.stored_file("out", "orders.csv")
    assert file and list(csv.reader([file.text])) == [["1", "Ann", "0.25", "2030-01-02"]]
    with pytest.raises(AssertionError, match="no answer is scripted"):
        Harness().run(stored.export_orders, 1)


def test_a_stream_that_is_left_is_closed() -> None:
    harness = Harness().sql("shop", "generate_series", [ORDER]).sql("shop", "* 2", [{"n": 2}])
    assert harness.run(stored.interleave, 1).result == [2]


def test_a_stream_reads_rows_as_a_query_does() -> None:
    harness = Harness().sql("shop", "generate_series", [ORDER | {"note": None}])
    for cell in stored.CELLS:
        for _ in range(2 * len(stored.CELL_TYPES)):
            harness.sql("shop", "AS cell", [{"cell": json.loads(cell, parse_float=Decimal)}])
    run = harness.run(stored.compare_rows)
    assert run.outcome == "ok", run.message


def test_a_misfit_raises_at_its_own_row() -> None:
    def show(cx: Context, _: None) -> None:
        for number in cx.sql("shop").stream("SELECT n", into=int):
            print(number)

    run = Harness().sql("shop", "SELECT n", [{"n": 1}, {"n": "2"}, {"n": "x"}]).run(show)
    assert run.logs == [("info", "1"), ("info", "2")]
    assert run.message.startswith('bad row: expected int, found "x"')


def recording(folder: Path, *calls: tuple[str, dict[str, Any], dict[str, Any]]) -> Path:
    """Each of `calls` has its kind, what its request has besides the file, and its answer."""
    file = {"name": "out", "key": "a"}
    listed = [
        {"call": f"files.{call}", "request": file | request, "answer": answer, "took_ms": 1}
        for call, request, answer in calls
    ]
    settings = {"attempts": 1, "vars": {}}
    tape = {"v": 1, "attempt": 1, "settings": settings, "seed": "00" * 32, "times": []}
    job = {"id": "1", "job": "test", "payload": {}}
    path = folder / "files.json"
    path.write_text(json.dumps({"job": job, "recording": {**tape, "calls": listed}}))
    return path


def test_a_replay_fails_the_write_that_failed(tmp_path: Path) -> None:
    def write_twice(cx: Context, _: None) -> None:
        for turn in ("first", "second"):
            print(turn)
            cx.files("out").put("a", turn)

    done: dict[str, Any] = {"ok": None}
    full = {"error": {"kind": "error", "message": "the disk is full"}}
    calls = [("create", done), ("finish", done), ("create", done), ("write", full)]
    file = recording(tmp_path, *((call, {}, answer) for call, answer in calls))
    run = replay(write_twice, file)
    assert (run.outcome, run.message.splitlines()[0]) == ("retry", "the disk is full")
    assert run.logs == [("info", "first"), ("info", "second")]


def test_a_replay_reads_a_file_whose_length_masking_has_changed(tmp_path: Path) -> None:
    def read(cx: Context, _: None) -> str:
        return cx.files("out").read("a", text=True).read()

    for size in (3, 300):
        opened = "open", {"offset": 0, "length": None}, {"ok": size}
        file = recording(tmp_path, opened, ("read", {"position": 0}, {"ok": "key=masked"}))
        assert replay(read, file).result == "key=masked"
