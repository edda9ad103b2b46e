"""Reads the rows of an SQL answer, each a JSON array, as the type that the handler asks for."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

import json
import typing
from collections.abc import Callable
from decimal import Decimal
from operator import call
from types import NoneType
from typing import Any

from ._cells import SCALARS
from ._convert import Misfit, convert, convert_fields, fit_value
from ._hints import bare, choices_of, fields_of, words_of
from ._json import exact
from ._outcomes import Permanent

_parse_plain = json.JSONDecoder(parse_float=exact).raw_decode
_parse_for_types = json.JSONDecoder(parse_float=Decimal).raw_decode

# These mean the same in JSON and in Python.
_PLAIN_TYPES = (int, str, bool)


def read_row(row: str, columns: list[str], into: Any) -> Any:
    if into is Any:
        return dict(zip(columns, _parse_plain(row)[0], strict=True))
    cells = _parse_for_types(row)[0]
    shape = typing.get_origin(into) or into
    if shape is tuple:
        value = cells
    elif _is_one_value(columns, shape):
        value = cells[0]
    else:
        value = dict(zip(columns, cells, strict=True))
    return fit_value(value, into, "row", from_sql=True)


def row_reader(columns: list[str], into: Any) -> Callable[[str], Any]:
    """Does what `read_row` does, but it looks at the type once and not for every row.

    Otherwise a million rows would take several times a job's fuel.
    """
    if into is Any or into is dict:
        return lambda row: dict(zip(columns, _parse_plain(row)[0], strict=True))
    if into is tuple:
        return lambda row: tuple(_parse_plain(row)[0])
    build = _builder(columns, into)
    if build is None:
        return lambda row: read_row(row, columns, into)

    def read(row: str) -> Any:
        try:
            return build(_parse_for_types(row)[0])
        except Misfit as misfit:
            raise Permanent(f"bad row: {misfit}") from None

    return read


def _is_one_value(columns: list[str], shape: Any) -> bool:
    return len(columns) == 1 and shape is not dict and fields_of(shape) is None


def _builder(columns: list[str], into: Any) -> Callable[[list[object]], object] | None:
    """A function from a row's cells to its value, unless the type is rare or cannot fit."""
    shape = typing.get_origin(into) or into
    inner = typing.get_args(into)
    if shape is tuple:
        hints = inner[:1] * len(columns) if ... in inner else inner
        if len(hints) != len(columns):
            return None
        readers = [_cell_reader(hint, (place,)) for place, hint in enumerate(hints)]
        return lambda cells: tuple(map(call, readers, cells))
    if _is_one_value(columns, shape):
        read = _cell_reader(into, ())
        return lambda cells: read(cells[0])
    if shape is dict and inner[:1] == (str,):
        readers = [_cell_reader(inner[1], (column,)) for column in columns]
        return lambda cells: dict(zip(columns, map(call, readers, cells), strict=True))
    if (fields := fields_of(shape)) is not None:
        return _record_builder(columns, shape, fields)
    return None


def _record_builder(
    columns: list[str], record: Any, fields: dict[str, tuple[object, bool]]
) -> Callable[[list[object]], object] | None:
    # A row whose cells are their own places shows which column each field takes.
    numbered: dict[str, object] = {column: place for place, column in enumerate(columns)}
    places: dict[str, Any] = convert_fields(numbered, dict.fromkeys(fields, (Any, False)), (), True)
    unmatched = {name: field for name, field in fields.items() if name not in places}
    try:
        absent = convert_fields({}, unmatched, (), True)
    except Misfit:
        return None
    plan = [(name, place, _cell_reader(fields[name][0], (name,))) for name, place in places.items()]

    def build(cells: list[object]) -> object:
        values = {name: read(cells[place]) for name, place, read in plan}
        return record(**values, **absent)

    return build


def _cell_reader(hint: object, path: tuple[object, ...]) -> Callable[[object], object]:
    """Takes a short way with the usual cells, and leaves the rest, and misfits, to `convert`."""
    choices = choices_of(bare(hint)) or (bare(hint),)
    if choices in ((Any,), (object,)):
        unchanged = {*_PLAIN_TYPES, NoneType}
    else:
        unchanged = {kind for kind in (*_PLAIN_TYPES, NoneType) if kind in choices}
    others = [choice for choice in choices if choice is not NoneType]
    only = others[0] if len(others) == 1 else None
    parse = SCALARS[only][0] if only in SCALARS else None
    # Blank text may stand for `None`.
    words = {raw: word for raw, word in words_of(only) if isinstance(raw, str) and raw.strip()}

    def read(cell: object) -> object:
        kind = type(cell)
        if kind in unchanged:
            return cell
        if isinstance(cell, str) and cell in words:
            return words[cell]
        if parse and kind in (str, Decimal, int):
            try:
                return parse(str(cell).strip())
            except (ArithmeticError, ValueError):
                pass
        return convert(cell, hint, path, True)

    return read
