"""Reads the rows of an SQL answer, each a JSON array, as the type that the handler asks for."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

import inspect
import json
import typing
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import repeat
from types import NoneType
from typing import Any

from ._cells import SCALARS
from ._convert import Misfit, convert, convert_fields, fit_value
from ._hints import bare, choices_of, fields_of, words_of
from ._json import exact

_parse_plain = json.JSONDecoder(parse_float=exact).decode
_parse_for_types = json.JSONDecoder(parse_float=Decimal).decode

# These mean the same in JSON and in Python.
_PLAIN_TYPES = {int, str, bool, NoneType}

_Column = Sequence[object]


def read_row(row: str, names: list[str], into: Any) -> Any:
    """`names` are those of the columns."""
    if into is Any:
        return dict(zip(names, _parse_plain(row), strict=True))
    cells = _parse_for_types(row)
    shape = typing.get_origin(into) or into
    if shape is tuple:
        value = cells
    elif _is_one_value(names, shape):
        value = cells[0]
    else:
        value = dict(zip(names, cells, strict=True))
    return fit_value(value, into, "row", from_sql=True)


def read_page(rows: list[str], names: list[str], into: Any) -> Iterable[Any]:
    """Gives what `read_row` gives for each row, on a small part of the fuel.

    It works a column at a time, so it looks at each type once, and most loops run in C.
    """
    page = f"[{','.join(rows)}]"
    if into is Any or into is dict:
        return _as_dicts(names, _parse_plain(page))
    if into is tuple:
        return map(tuple, _parse_plain(page))
    # `read_row` then gives the rows before the misfit, and raises at the right one.
    with suppress(Misfit):
        columns = list(zip(*_parse_for_types(page), strict=True))
        if columns and (values := _read_columns(columns, names, into)) is not None:
            return values
    return (read_row(row, names, into) for row in rows)


def _is_one_value(names: list[str], shape: Any) -> bool:
    return len(names) == 1 and shape is not dict and fields_of(shape) is None


def _as_dicts(names: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterable[dict[str, Any]]:
    return map(dict, map(zip, repeat(names), rows))


def _read_columns(columns: Sequence[_Column], names: list[str], into: Any) -> Iterable[Any] | None:
    """`None` if the type is a rare one, or has the wrong shape."""
    shape = typing.get_origin(into) or into
    inner = typing.get_args(into)
    if shape is tuple:
        hints = inner[:1] * len(columns) if ... in inner else inner
        if len(hints) != len(columns):
            return None
        return zip(*map(_read_column, columns, hints), strict=True)
    if _is_one_value(names, shape):
        return _read_column(columns[0], into)
    if shape is dict and inner[:1] == (str,):
        read = [_read_column(column, inner[1]) for column in columns]
        return _as_dicts(names, zip(*read, strict=True))
    if fields := fields_of(shape):
        return _read_records(columns, names, shape, fields)
    return None


def _read_records(
    columns: Sequence[_Column],
    names: list[str],
    record: Any,
    fields: dict[str, tuple[object, bool]],
) -> Iterable[Any] | None:
    # A row whose cells are their own places shows which column each field takes.
    numbered: dict[str, object] = {name: place for place, name in enumerate(names)}
    places: dict[str, Any] = convert_fields(numbered, dict.fromkeys(fields, (Any, False)), (), True)
    read: dict[str, _Column] = {}
    for field, (hint, is_required) in fields.items():
        if field in places:
            read[field] = _read_column(columns[places[field]], hint)
        elif is_required:
            # With no column, it is `None` or a misfit.
            (absent,) = convert_fields({}, {field: (hint, True)}, (), True).values()
            read[field] = [absent] * len(columns[0])
    if not read:
        return None
    if _positional_parameters(record)[: len(read)] == list(read):
        return map(record, *read.values())
    rows = _as_dicts(list(read), zip(*read.values(), strict=True))
    return rows if typing.is_typeddict(record) else (record(**row) for row in rows)


@cache
def _positional_parameters(record: type) -> list[str]:
    if typing.is_typeddict(record):
        return []
    parameters = inspect.signature(record).parameters.values()
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


def _read_column(cells: _Column, hint: object) -> _Column:
    """Takes a short way with the usual columns, and leaves the rest to `convert`."""
    choices = choices_of(bare(hint)) or (bare(hint),)
    takes_any = choices in ((Any,), (object,))
    unchanged = {kind for kind in _PLAIN_TYPES if takes_any or kind in choices}
    if unchanged.issuperset(map(type, cells)):
        return cells
    others = [choice for choice in choices if choice is not NoneType]
    # Where `None` is a choice, `convert` takes blank text for it, and these ways all raise.
    with suppress(ArithmeticError, KeyError, TypeError, ValueError):
        if len(others) == 1 and others[0] in SCALARS:
            parse = SCALARS[others[0]][0]
            return [cell if type(cell) in unchanged else parse(str(cell)) for cell in cells]
        if len(others) == 1 and (words := words_of(others[0])):
            by_text: dict[object, object] = {
                raw: word for raw, word in words if isinstance(raw, str) and raw.strip()
            }
            return [cell if type(cell) in unchanged else by_text[cell] for cell in cells]
        if others == [str] and unchanged.union((int, Decimal)).issuperset(map(type, cells)):
            return [None if cell is None else str(cell) for cell in cells]
    return [convert(cell, hint, (), True) for cell in cells]
