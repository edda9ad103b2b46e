"""Handlers that use files and streamed rows. The checks run in the harness and in the sandbox."""

import csv
import gc
import gzip
import io
import json
import random
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypedDict

from jobwick import Context, Files, MissingFile, Permanent

MIB = 2**20
# It has every byte, and no two of its pieces are alike.
LARGE = bytes(range(256)) + bytes(range(251)) * (10 * 1024)
TABLE = [["id", "note"], ["1", 'é😀 "quoted"'], ["2", "two\r\nlines"]]


@contextmanager
def raises(kind: type[Exception], part: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert part in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def keys(files: Files, prefix: str) -> list[str]:
    return [file.key for file in files.list(prefix)]


def whole_files(files: Files) -> None:
    assert (files.get("whole/a.txt"), files.stat("whole/a.txt")) == (None, None)
    files.put("whole/a.txt", "é😀")
    files.put("whole/deep/large", LARGE)
    files.put("whole-empty", b"")
    assert files.get("whole/a.txt") == "é😀".encode()
    assert files.get("whole/deep/large") == LARGE
    assert files.get("whole-empty") == b""

    info = files.stat("whole/a.txt")
    assert info and (info.size, info.content_type) == (6, "text/plain"), info
    assert info.modified.utcoffset() == timedelta(0)
    assert keys(files, "who") == ["whole-empty", "whole/a.txt", "whole/deep/large"]
    assert "whole/a.txt" in files.url("whole/a.txt", expires=timedelta(days=7))

    files.delete("whole/a.txt")
    files.delete("whole/a.txt")
    assert keys(files, "whole/") == ["whole/deep/large"]


def refusals(files: Files) -> None:
    for key in ("", "../x", "a//b", "/a", "a/", "a\n", "é" * 513, ".jobwick-partial/a"):
        with raises(Permanent, "is not a valid key"):
            files.put(key, "")
    with raises(MissingFile, 'there is no file "absent" in out'):
        files.read("absent")
    with raises(FileNotFoundError):
        files.read("absent", text=True)
    with raises(Permanent, "`offset` must be a whole number of bytes, not -1"):
        files.read("absent", offset=-1)
    with raises(Permanent, "7 days"):
        files.url("absent", expires=timedelta(days=8))
    with raises(LookupError):
        files.write("refused", encoding="no-such-encoding")
    wrong: Any = None
    with raises(TypeError):
        files.put("refused", wrong)
    with raises(TypeError):
        files.put(wrong, "")
    assert keys(files, "refused") == []


def text_formats(files: Files) -> None:
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        with files.write("table.csv", encoding=encoding) as out:
            csv.writer(out).writerows(TABLE)
        expected = io.StringIO(newline="")
        csv.writer(expected).writerows(TABLE)
        assert files.get("table.csv") == expected.getvalue().encode(encoding), encoding
        with files.read("table.csv", encoding=encoding) as source:
            assert list(csv.reader(source)) == TABLE

    with files.write("table.json", text=True) as out:
        json.dump(TABLE, out, ensure_ascii=False)
    assert json.load(files.read("table.json")) == TABLE

    files.put("lines", b"one\r\n\xff")
    assert list(files.read("lines", text=True, errors="replace", newline=None)) == ["one\n", "�"]
    # The character lies across two pieces.
    files.put("split", "a" * (MIB - 1) + "😀")
    assert files.read("split", text=True).read().endswith("a😀")


def archives(files: Files) -> None:
    files.put("plain", LARGE)
    with files.write("plain.gz") as out, gzip.GzipFile(fileobj=out, mode="wb") as packed:
        shutil.copyfileobj(files.read("plain"), packed)
    assert gzip.GzipFile(fileobj=files.read("plain.gz")).read() == LARGE

    with files.write("all.zip") as out, zipfile.ZipFile(out, "w") as archive:
        archive.writestr("first", "1")
        archive.writestr("large", LARGE)
        archive.writestr("last", "3")
    with zipfile.ZipFile(files.read("all.zip")) as archive:
        assert [archive.read(name) for name in ("last", "first", "large")] == [b"3", b"1", LARGE]
    files.put("short.zip", "PK")
    with raises(zipfile.BadZipFile):
        zipfile.ZipFile(files.read("short.zip"))

    with files.write("all.tar") as out, tarfile.open(fileobj=out, mode="w") as tape:
        tape.addfile(tarfile.TarInfo("empty"))
    with tarfile.open(fileobj=files.read("all.tar")) as tape:
        assert tape.getnames() == ["empty"]


def seeks_and_ranges(files: Files) -> None:
    files.put("seek", LARGE)
    dice = random.Random(1)
    for offset, length in ((0, None), (7, None), (MIB - 1, MIB + 2), (5, 0), (9 * MIB, 4)):
        expected = io.BytesIO(LARGE[offset:][:length])
        size = len(expected.getvalue())
        with files.read("seek", offset=offset, length=length) as source:
            assert source.seek(0, io.SEEK_END) == size
            for place in (size, 0, size + 9, MIB, MIB - 1, dice.randint(0, size), size // 2):
                count = dice.choice((1, 100, MIB + 1))
                assert source.seek(place) == expected.seek(place)
                assert source.read(count) == expected.read(count), (offset, place, count)
                assert source.tell() == expected.tell()
            assert source.read() == expected.read()

    with files.read("seek") as source:
        source.seek(-1, io.SEEK_END)
        files.put("seek", LARGE + b"more")
        with raises(Exception, 'the file "seek" in out changed while it was read'):
            source.read()


def finished_writes(files: Files) -> None:
    with files.write("done/block") as out:
        out.write(LARGE)
        out.flush()
        assert files.stat("done/block") is None
    with files.write("done/wrapped") as out, io.TextIOWrapper(out) as wrapper:
        wrapper.write("a")
    text = files.write("done/closed", text=True)
    text.write("a")
    text.close()
    text.close()
    with raises(ValueError):
        text.write("b")
    out = files.write("done/wrapper-dropped")
    io.TextIOWrapper(out).write("a")
    out.close()
    assert [file.size for file in files.list("done/")] == [len(LARGE), 1, 1, 1]


def unfinished_writes(files: Files) -> None:
    files.put("undone/old", "old")
    with suppress(KeyError), files.write("undone/old") as out:
        out.write(LARGE)
        raise KeyError
    with suppress(KeyError), files.write("undone/text", text=True) as text:
        text.write("a")
        raise KeyError
    with suppress(KeyError), files.write("undone/wrapped") as out, io.TextIOWrapper(out):
        raise KeyError
    with suppress(KeyError), files.write("undone/nested") as out:
        with out:
            out.write(b"a")
        raise KeyError
    with files.write("undone/discarded", text=True) as text:
        text.write("a")
        text.discard()

    files.write("undone/dropped").write(LARGE)
    files.write("undone/dropped-text", text=True).write("a")
    io.TextIOWrapper(files.write("undone/dropped-wrapper")).write("a")
    cycle: list[object] = [io.TextIOWrapper(files.write("undone/in-a-cycle"))]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert (keys(files, "undone/"), files.get("undone/old")) == (["undone/old"], b"old")


def handles(files: Files) -> None:
    files.put("small", "ab")
    for _ in range(70):
        assert files.read("small").read(1) == b"a"
    with raises(Permanent, "64"):
        _held = [files.read("small") for _ in range(65)]


CHECKS = (
    *(whole_files, refusals, text_formats, archives, seeks_and_ranges),
    *(finished_writes, unfinished_writes, handles),
)
NEVER_CLOSED = [
    f'the file "undone/{key}" in out is not stored, since its writer was never closed'
    for key in ("dropped", "dropped-text", "dropped-wrapper", "in-a-cycle")
]


def check_files(cx: Context, _: None) -> None:
    for check in CHECKS:
        check(cx.files("out"))


def copy_file(cx: Context, key: str) -> None:
    with cx.files("in").read(key) as source, cx.files("out").write(key) as target:
        shutil.copyfileobj(source, target)


class State(Enum):
    NEW = "new"
    PAID = "paid"


@dataclass
class Order:
    id: int
    customer_name: str
    total: Decimal
    day: date
    state: State
    note: str | None
    absent: int | None
    usual: int = 5


class Totals(TypedDict):
    id: str
    total: float


@dataclass(kw_only=True)
class Dated:
    day: date
    id: int


ORDERS = """SELECT n AS id, 'é😀 ' || n AS "Customer Name", (n / 4.0)::numeric(12, 2) AS total,
    DATE '2030-01-01' + n % 365 AS day, 'paid' AS state, NULL AS note
    FROM generate_series(1, $1::int) AS n"""
ROW_TYPES: list[Any] = [
    *(Any, dict, tuple, Order, Totals, Dated),
    *(dict[str, Any], dict[str, str | None], tuple[object, ...]),
    tuple[float, str, Decimal | None, date, Literal["Paid"], int | None],
    *(int, tuple[int, int], tuple[int, ...], dict[str, int]),
]
CELL_TYPES: list[Any] = [
    *(Any, object, int, float, str, bool, Decimal, date, bytes, State, Literal[1, "new"], None),
    *(int | None, str | None, int | str, float | None, State | None, list[int], Order),
]
CELLS = ["1", "1.0", "1.50", "true", "null", '" 7 "', '""', '"new"', '"PAID"', '"2030-01-02"']
CELLS += ["9007199254740993", "1.00000000000000000001", "[1, 2]", '{"id": 0.1}']
ONE_CELL = "SELECT $1::text::json AS cell"


def compare_rows(cx: Context, _: None) -> None:
    """`stream` reads rows in its own way, and must give the values and the errors of `query`."""
    db = cx.sql("shop")

    def read(rows: Callable[..., Any], statement: str, parameter: object, into: object) -> str:
        try:
            return repr(list(rows(statement, parameter, into=into)))
        except Permanent as error:
            return str(error)

    cases: list[tuple[str, object, object]] = [(ORDERS, 3, into) for into in ROW_TYPES]
    cases += [(ONE_CELL, cell, into) for cell in CELLS for into in CELL_TYPES]
    for case in cases:
        streamed, queried = read(db.stream, *case), read(db.query, *case)
        assert streamed == queried, (case, streamed, queried)


def export_orders(cx: Context, count: int) -> None:
    with cx.files("out").write("orders.csv", text=True) as file:
        table = csv.writer(file)
        for order in cx.sql("shop").stream(ORDERS, count, into=Order):
            table.writerow([order.id, order.customer_name, order.total, order.day])


def interleave(cx: Context, count: int) -> list[int]:
    db = cx.sql("shop")
    # More than an attempt may have open.
    for _ in range(20):
        db.stream(ORDERS, 1)
        for _ in db.stream(ORDERS, 2):
            break
    with db.transaction():
        return [
            db.query_one("SELECT $1::int * 2", row["id"], into=int)
            for row in db.stream(ORDERS, count)
            if row["id"] in (1, count)
        ]


def regret(cx: Context, _: None) -> None:
    """Fails with a message that depends on every kind of answer."""
    source, out = cx.files("in"), cx.files("out")
    with zipfile.ZipFile(source.read("all.zip")) as archive:
        last = archive.read("last")
    out.put("copy", source.get("note.txt") or b"")
    out.delete("copy")
    seen = [
        last,
        source.get("note.txt"),
        source.get("absent"),
        source.read("note.txt", offset=1, length=2).read(),
        source.stat("note.txt"),
        source.list(),
        bool(source.url("note.txt")),
        sum(order.total for order in cx.sql("shop").stream(ORDERS, 2500, into=Order)),
    ]
    raise Permanent(f"saw {seen}")


ALL: list[Callable[[Context, Any], object]] = [
    *(check_files, copy_file, compare_rows, export_orders, interleave, regret)
]
HANDLERS = {handler.__name__.replace("_", "-"): handler for handler in ALL}
