"""Reads numbers, booleans and dates from text, as a spreadsheet's cells hold them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

from ._json import fits_a_float

_TRUE_WORDS = ("true", "t", "yes", "y", "on", "1", "1.0")
_FALSE_WORDS = ("false", "f", "no", "n", "off", "0", "0.0")

_ONE_COMMA_GROUP = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ONE_POINT_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
# Such as 1,234,567.89
_COMMA_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
# Such as 1.234.567,89
_POINT_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
# Such as 1 234 567,89 or 1'234'567.89
_SPACED_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}([ \u00a0\u202f'\u2019]\d{3})+([.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")


class Ambiguous(Exception):
    """Text that is one number in some countries, and another elsewhere."""

    def __init__(self, cell: str) -> None:
        mark = "comma" if "," in cell else "point"
        as_thousands = re.sub("[,.]", "", cell)
        as_decimals = cell.replace(",", ".").rstrip("0").removesuffix(".")
        advice = as_thousands if as_decimals == cell else f"{as_thousands} or {as_decimals}"
        problem = f"the {mark} may mark thousands or decimals"
        super().__init__(f'"{cell}" is ambiguous: {problem}; write {advice}')


def without_groups(cell: str, shape: type) -> str:
    """A cell's number with no thousands marks, and with a point before its decimals."""
    # Python would read 1_000, but `jobwick send` does not.
    if "_" in cell:
        raise ValueError(cell)
    if _ONE_COMMA_GROUP.fullmatch(cell):
        raise Ambiguous(cell)
    if _ONE_POINT_GROUP.fullmatch(cell):
        if shape is int:
            raise Ambiguous(cell)
        return cell
    if _COMMA_GROUPS.fullmatch(cell):
        return cell.replace(",", "")
    if _POINT_GROUPS.fullmatch(cell):
        return cell.replace(".", "").replace(",", ".")
    if _SPACED_GROUPS.fullmatch(cell):
        return re.sub(r"[\s'\u2019]", "", cell).replace(",", ".")
    if _DECIMAL_COMMA.fullmatch(cell):
        return cell.replace(",", ".")
    return cell


def _boolean(text: str) -> bool:
    word = text.lower()
    if word not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError(text)
    return word in _TRUE_WORDS


def _integer(text: str) -> int:
    return int(re.sub(r"\.0*$", "", text))


def _decimal(text: str) -> Decimal:
    if not (number := Decimal(text)).is_finite():
        raise ValueError(text)
    return number


def _float(text: str) -> float:
    near = float(text)
    if math.isfinite(near) and (fits_a_float(text) or repr(near) == text):
        return near
    number = _decimal(text)
    # Some programs print a double with 17 digits, though fewer would do.
    if math.isinf(near) or number not in (Decimal(repr(near)), Decimal(f"{near:.17g}")):
        raise OverflowError(f"a float would round {text}; read it as a Decimal")
    return near


# How to read each type from text, and its JSON Schema.
SCALARS: dict[object, tuple[Callable[[str], object], dict[str, object]]] = {
    bool: (_boolean, {"type": "boolean"}),
    int: (_integer, {"type": "integer"}),
    float: (_float, {"type": "number"}),
    Decimal: (_decimal, {"type": "number"}),
    datetime: (datetime.fromisoformat, {"type": "string"}),
    date: (date.fromisoformat, {"type": "string"}),
    time: (time.fromisoformat, {"type": "string"}),
    UUID: (UUID, {"type": "string"}),
}
