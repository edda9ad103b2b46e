"""The steps that suspend a job: a sleep, a wait for an event, and a call of other jobs.

The host answers at once for a step that has ended. For any other it ends the attempt inside the
call, so nothing here handles a suspension.
"""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypedDict

from . import _host
from ._convert import fit_value, read_json
from ._host import check_options, valid_text
from ._json import dumps
from ._once import check_no_step_is_pending, check_outside_other_steps
from ._outcomes import Duration, Permanent, millis


class EventOptions(TypedDict, total=False):
    key: str | int
    """Tells events of one name apart, as an order's id does. 7 and "7" are one key. `None` is
    refused, since it is usually a missing field: for no key, leave the option out."""


@dataclass(frozen=True)
class CallOutcome:
    """How one child of a call has ended."""

    id: str
    result: Any = None
    error: dict[str, str] | None = None
    """`kind` and `message`, if the child failed or had not ended by the call's timeout."""


class CallFailed(Permanent):
    """A child of `cx.call` or `cx.call_all` has failed. Uncaught, it fails the parent for good."""

    def __init__(self, name: str, job: str, outcomes: Sequence[CallOutcome]) -> None:
        (first_id, error), *others = ((each.id, each.error) for each in outcomes if each.error)
        more = f" (and {len(others)} more)" if others else ""
        # The other lines are the child's traceback, which would pass for this error's own.
        problem = error["message"].partition("\n")[0]
        super().__init__(f'the call "{name}" failed: the job {job} {first_id}: {problem}{more}')
        self.job = job
        """The children's job type."""
        self.id = first_id
        """The id of the first child that failed."""
        self.kind: str = error["kind"]
        """That child's error kind, such as `error`, `permanent`, `cancelled` or `timeout`."""
        self.outcomes = list(outcomes)
        """Every child's outcome, in the order of the payloads. Results are plain JSON."""


def sleep(name: str, duration: Duration) -> None:
    check_no_step_is_pending("cx.sleep")
    _host.call("steps.sleep", valid_text(name), _checked_millis("a sleep's length", duration))


def wait_for(event: str, timeout: Duration | None, into: object, options: EventOptions) -> Any:
    check_no_step_is_pending("cx.wait_for")
    how = _key_option(options) | _timeout_option(timeout)
    text = _host.call("steps.wait_for", valid_text(event), json.dumps(how))
    return None if text is None else read_json(text, into, "event payload")


def call(
    name: str, job: str, payloads: Iterable[object], timeout: Duration | None, into: object
) -> list[Any]:
    check_no_step_is_pending("cx.call")
    if not isinstance(job, str):
        raise Permanent("a call takes the step's name, then a job type, and then the payload")
    # Text and mappings are iterable too, and would start a child for each letter or field.
    if isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable):
        raise Permanent("`cx.call_all` takes a list of payloads; for one payload, use `cx.call`")
    listed = dumps([{} if payload is None else payload for payload in payloads])
    how = json.dumps(_timeout_option(timeout))
    text = _host.call("steps.call", valid_text(name), valid_text(job), listed, how)

    children = json.loads(text, parse_float=Decimal)
    if any(child.get("error") for child in children):
        raise CallFailed(name, job, fit_value(children, list[CallOutcome], "call outcome"))
    return [fit_value(child.get("result"), into, "call result") for child in children]


def emit(event: str, payload: object, options: EventOptions) -> None:
    check_outside_other_steps("an event is emitted")
    text = dumps({} if payload is None else payload)
    _host.call("steps.emit", valid_text(event), text, json.dumps(_key_option(options)))


def key_of(options: EventOptions) -> str | None:
    check_options(options, EventOptions)
    if "key" not in options:
        return None
    key = options["key"]
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise Permanent(f"an event's key must be a str or an int, not {key!r}")
    # The `str` of a `(str, Enum)` member is its name, which no other sender would use.
    return valid_text(key.value if isinstance(key, Enum) else key)


def _key_option(options: EventOptions) -> dict[str, object]:
    key = key_of(options)
    return {} if key is None else {"key": key}


def _timeout_option(timeout: Duration | None) -> dict[str, object]:
    return {} if timeout is None else {"timeout_ms": _checked_millis("a timeout", timeout)}


def _checked_millis(what: str, duration: Duration) -> int:
    """A bad duration would be as bad on every attempt, so it fails the job for good."""
    if isinstance(duration, timedelta | int | float) and not isinstance(duration, bool):
        try:
            return millis(duration) or 0
        except (ValueError, OverflowError):
            # It is NaN, infinite, or more than a `timedelta` holds.
            pass
    raise Permanent(f"{what} must be a timedelta or a finite number of seconds, not {duration!r}")
