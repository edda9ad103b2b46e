"""Reads JSON as the types that a handler declares."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

from __future__ import annotations

import json
import re
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any

from ._cells import SCALARS, Ambiguous, without_groups
from ._hints import bare, choices_of, fields_of, words_of
from ._json import Named, dumps, exact
from ._outcomes import Permanent


class Misfit(Exception):
    def __init__(self, path: tuple[object, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {problem}" if path else problem)


def read_json(text: str, into: object, what: str) -> Any:
    if into is Any:
        return json.loads(text, parse_float=exact)
    return fit_value(json.loads(text, parse_float=Decimal), into, what)


def fit_value(value: object, into: object, what: str, *, from_sql: bool = False) -> Any:
    try:
        return convert(value, into, (), from_sql)
    except Misfit as misfit:
        raise Permanent(f"bad {what}: {misfit}") from None


def _letters(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).lower()


def convert(value: object, hint: object, path: tuple[object, ...], from_sql: bool) -> object:
    """Allows for rows that came from a spreadsheet, as `jobwick send` does: field names match
    whatever their case and separators, and text reads as a number or a boolean."""
    hint = bare(hint)
    if hint in (Any, object):
        hint = type(value) if isinstance(value, dict | list) else Any
    if hint is Any:
        return exact(value) if isinstance(value, Decimal) else value
    shape: Any = typing.get_origin(hint) or hint
    inner = typing.get_args(hint)
    if choices := choices_of(hint):
        return _convert_choice(value, choices, path, from_sql)
    if words := words_of(hint):
        same = [word for raw, word in words if raw == value]
        for word in same or [word for raw, word in words if _letters(raw) == _letters(value)]:
            return word
        raise Misfit(path, f"expected one of {dumps([raw for raw, _ in words])}")
    if shape is NoneType:
        return None
    is_text = shape is str or Named in getattr(shape, "__bases__", ())
    if is_text and type(value) in (str, int, Decimal):
        return shape(str(value))
    if shape in SCALARS and isinstance(value, str | int | Decimal):
        text = str(value).strip()
        try:
            # A database writes its decimals as text too, but its 1.000 is always one.
            if shape in (int, float, Decimal) and isinstance(value, str) and not from_sql:
                text = without_groups(text, shape)
            return SCALARS[shape][0](text)
        except (OverflowError, Ambiguous) as error:
            raise Misfit(path, str(error)) from None
        except (ArithmeticError, ValueError):
            pass
    elif shape is bytes and isinstance(value, list):
        with suppress(TypeError, ValueError):
            return bytes(value)
    elif shape is tuple and inner and ... not in inner:
        if isinstance(value, list) and len(value) == len(inner):
            return tuple(
                convert(item, inner[n], (*path, n), from_sql) for n, item in enumerate(value)
            )
    elif shape in (list, tuple, set, frozenset, Sequence) and isinstance(value, list):
        item_type = inner[0] if inner else Any
        items = (convert(item, item_type, (*path, n), from_sql) for n, item in enumerate(value))
        return list(items) if shape is Sequence else shape(items)
    elif shape in (dict, Mapping) and isinstance(value, dict):
        key, item = inner or (Any, Any)
        return {
            convert(k, key, path, from_sql): convert(v, item, (*path, k), from_sql)
            for k, v in value.items()
        }
    elif isinstance(value, dict) and (fields := fields_of(shape)) is not None:
        return shape(**convert_fields(value, fields, path, from_sql))
    raise Misfit(path, f"expected {shape.__name__}, found {dumps(value)[:80]}")


def _convert_choice(
    value: object, choices: tuple[object, ...], path: tuple[object, ...], from_sql: bool
) -> object:
    blank = isinstance(value, str) and not value.strip() and str not in choices
    if NoneType in choices and (value is None or blank):
        return None
    misfits = []
    for choice in sorted(choices, key=lambda choice: choice is not type(value)):
        try:
            if choice is not NoneType:
                return convert(value, choice, path, from_sql)
        except Misfit as misfit:
            misfits.append(misfit)
    raise misfits[0]


def convert_fields(
    given: dict[str, object],
    fields: dict[str, tuple[object, bool]],
    path: tuple[object, ...],
    from_sql: bool,
) -> dict[str, object]:
    aliases = {_letters(key): key for key in given if key not in fields}
    read = {}
    for name, (hint, required) in fields.items():
        key = name if name in given else aliases.get(_letters(name))
        if key is not None:
            read[name] = convert(given[key], hint, (*path, name), from_sql)
        elif required and NoneType in choices_of(bare(hint)):
            read[name] = None
        elif required:
            raise Misfit(path, f"missing field `{name}`")
    return read
