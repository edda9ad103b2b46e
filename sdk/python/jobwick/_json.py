"""JSON that keeps every digit."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from uuid import UUID

from ._host import valid_text
from ._outcomes import Permanent


class Named:
    """A value that JSON holds as its text."""


def fits_a_float(number: str) -> bool:
    """A float holds any 15 digits. To see that costs far less than to print the float again."""
    return len(number) <= 15 and "e" not in number and "E" not in number


def exact(number: str | Decimal) -> float | Decimal:
    near = float(number)
    if isinstance(number, str) and fits_a_float(number):
        return near
    return (
        near if repr(near) == number or Decimal(repr(near)) == Decimal(number) else Decimal(number)
    )


def dumps(value: object) -> str:
    """JSON for plain values, dataclasses, decimals, dates, enums, UUIDs, sets and bytes."""
    match value:
        case Enum():
            return dumps(value.value)
        case float() | Decimal() if not Decimal(value).is_finite():
            raise Permanent(f"the value cannot be JSON: it holds {value}")
        case str():
            return json.encoder.encode_basestring(valid_text(value))
        case None | int() | float():
            return json.dumps(value)
        case Decimal():
            return str(value)
        case date() | time():
            return dumps(value.isoformat())
        case UUID() | Named():
            return dumps(str(value))
        case Mapping():
            keys = (dumps(key) for key in value)
            names = (key if key.startswith('"') else dumps(key) for key in keys)
            fields = (f"{n}:{dumps(item)}" for n, item in zip(names, value.values(), strict=True))
            return "{" + ",".join(fields) + "}"
        case list() | tuple() | set() | frozenset() | bytes() | bytearray():
            return "[" + ",".join(map(dumps, value)) + "]"
        case _ if dataclasses.is_dataclass(value):
            return dumps(
                {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            )
    raise Permanent(f"the value cannot be JSON: it holds a {type(value).__name__}")
