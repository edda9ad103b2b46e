"""The one door to the runner, and the conversions of what passes through it.

A call has the name that it has in plugin.wit, such as `cache.get`. The sandbox answers it with the
generated bindings, and `jobwick.testing` with a script.
"""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from ._outcomes import Permanent, Retry


class Failure(Exception):
    """A call that the host has answered with a `failure`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message


def _no_host(name: str, *arguments: object) -> Any:
    raise RuntimeError("outside the sandbox, call a handler through `jobwick.testing.Harness`")


answer: Callable[..., Any] = _no_host
"""Takes a call's name and its arguments, and returns its result or raises `Failure`."""


def call(name: str, *arguments: object) -> Any:
    """Calls the host. A failure is raised as `Permanent` or `Retry`."""
    try:
        return answer(name, *arguments)
    except Failure as failure:
        kind, message = failure.kind, failure.message
    # The same call would be refused in the same way next time.
    lasting = kind in ("denied", "permanent", "unknown-job")
    error = Permanent(message) if lasting else Retry(message)
    error.kind = kind
    raise error


def log(level: Literal["debug", "info", "warn", "error"], message: str) -> None:
    call("job.log", level, valid_text(message))


def now() -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=call("job.now"))


def valid_text(value: object) -> str:
    """The bindings trap on anything but valid text."""
    return str(value).encode(errors="backslashreplace").decode()


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else bytes(memoryview(content))


def amount(name: str, value: object) -> float:
    """An amount of work, for `cx.progress`. `name` is the argument's."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"progress: `{name}` must be an int or a float, not {type(value).__name__}")
    # NaN fails every comparison, and an int may be too large for a float.
    if not 0 <= value <= sys.float_info.max:
        raise ValueError(f"progress: `{name}` must be finite and at least 0, not {value}")
    return float(value)


def check_options(given: Mapping[str, object], known: type) -> None:
    """Refuses a misspelt option, which would otherwise be dropped in silence."""
    for name in given.keys() - known.__annotations__.keys():
        raise Permanent(f"there is no option `{name}`")


def pairs(fields: Mapping[str, str] | Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    entries = fields.items() if isinstance(fields, Mapping) else fields
    return [(valid_text(name), valid_text(value)) for name, value in entries]
