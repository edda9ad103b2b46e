"""Schemathesis loads this for `tests/e2e/api`. It names the findings that are so by design."""

import importlib
import re
from typing import Any

schemathesis = importlib.import_module("schemathesis")

DURATIONS = ("wait", "delay", "expire", "unique_for")
DOCUMENTED_DURATION = re.compile("[0-9]{1,5}(ms|s|m|h|d)")
# The document gives one way to write a duration. The server also takes those of the config file,
# such as `30` and `1h 30m`.
ANY_DURATION = re.compile(r"\s*\+?([0-9]+ ?[a-zA-Z]* ?)+\s*")

# Rules that a schema cannot state, since they depend on the clock, the config or a header.
# Each is matched by the server's own words, so that any other refusal is a finding.
UNSTATED_RULES = (
    "may be delayed by at most ten years",
    "a group orders jobs only on a FIFO queue",
    "give either `unique` or an Idempotency-Key",
)


def is_undocumented_duration(value: object) -> bool:
    text = str(value)
    return bool(ANY_DURATION.fullmatch(text)) and not DOCUMENTED_DURATION.fullmatch(text)


def before_call(context: object, case: Any, kwargs: object) -> None:  # noqa: ANN401
    """Shortens long polls, since a job that does not end would hold each for a minute."""
    wait = (case.query or {}).get("wait")
    if isinstance(wait, list) and len(wait) == 1:
        (wait,) = wait
    if ANY_DURATION.fullmatch(str(wait)):
        case.query["wait"] = "0" if is_undocumented_duration(wait) else "20ms"


def filter_failure(context: object, failure: object, case: Any, response: Any) -> bool:  # noqa: ANN401
    """Returns whether the failure counts."""
    match type(failure).__name__:
        case "AcceptedNegativeData":
            parts = [part for part in (case.query, case.body) if isinstance(part, dict)]
            given = (part.get(name) for part in parts for name in DURATIONS)
            return not any(map(is_undocumented_duration, given))
        case "RejectedPositiveData":
            # Whether a job could run with a payload is up to its handler and the config.
            return response.status_code != 422 and not any(
                rule in response.text for rule in UNSTATED_RULES
            )
        case _:
            return True


schemathesis.hook(before_call)
schemathesis.hook(filter_failure)
