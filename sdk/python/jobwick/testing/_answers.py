"""Where the answers to a handler's calls come from: a test's script, or a recording."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from .._host import Failure


class NoAnswer(BaseException):
    """Fails the test. It is no `Exception`, so that a library does not retry the call."""


@dataclass
class Answer:
    value: Any = None
    failure: Failure | None = None
    took_ms: float = 0
    never_came: bool = False

    def give(self) -> Any:  # noqa: ANN401
        if self.never_came:
            raise NoAnswer("in the recording, the job timed out in this call")
        if self.failure:
            raise self.failure
        return self.value


def body_bytes(body: bytes | str | dict[str, str]) -> bytes:
    if isinstance(body, dict):
        return base64.b64decode(body["base64"])
    return body.encode() if isinstance(body, str) else bytes(body)


class Script:
    def __init__(self) -> None:
        self._entries: list[tuple[tuple[str, str, str], Answer]] = []

    def add(self, call: str, first: str, second: str, answer: Answer) -> None:
        """The two texts are a method and a URL, or a database and a part of a statement."""
        self._entries.append(((call, first, second), answer))

    def take(self, call: str, fits: Callable[[str, str], bool]) -> Answer | None:
        """Answers that fit are given in turn, and the last of them stays."""
        for place, (asks, answer) in enumerate(self._entries):
            if asks[0] == call and fits(asks[1], asks[2]):
                has_next = any(later == asks for later, _ in self._entries[place + 1 :])
                if has_next or call == "mail":
                    del self._entries[place]
                return answer
        return None


def _same(recorded: object, made: object) -> bool:
    """A secret stands as its name, which may be encoded. A masked value stands for any value."""
    if not isinstance(recorded, str) or not isinstance(made, str):
        return recorded == made
    old, new = (re.split("[/?&=]", unquote(text)) for text in (recorded, made))
    return len(old) == len(new) and all(
        one == other or "JOBWICKMASKED" in one for one, other in zip(old, new, strict=True)
    )


def _is_request(old: dict[str, Any], request: dict[str, object]) -> bool:
    return all(_same(old["request"].get(name), value) for name, value in request.items())


class Recording:
    def __init__(self, calls: list[dict[str, Any]]) -> None:
        self._calls = calls

    def first_of(self, calls: tuple[str, ...], request: dict[str, object]) -> str | None:
        """Which of these kinds of call comes next with this request, if any does."""
        fitting = (old for old in self._calls if old["call"] in calls and _is_request(old, request))
        return next((old["call"] for old in fitting), None)

    def take(self, call: str, request: dict[str, object], *, needs_body: bool = False) -> Answer:
        """`request` has the fields that tell one call of its kind from another.

        An HTTP request that `needs_body` cannot be answered by a recorded one that discarded the
        response's body.
        """

        def fits(old: dict[str, Any]) -> bool:
            return old["call"] == call and _is_request(old, request)

        def lacks_body(old: dict[str, Any]) -> bool:
            return needs_body and bool(old["request"].get("discard_body"))

        for place, old in enumerate(self._calls):
            if fits(old) and not lacks_body(old):
                del self._calls[place]
                if old.get("answer") is None:
                    return Answer(never_came=True)
                error = old["answer"].get("error")
                failure = Failure(error["kind"], error["message"]) if error else None
                return Answer(old["answer"].get("ok"), failure, float(old["took_ms"]))
        if any(fits(old) for old in self._calls):
            wanted = f"the body of {request['method']} {request['url']}"
            raise NoAnswer(f"the handler now wants {wanted}, which the recorded call discarded")
        raise NoAnswer(f"the handler went past the recording, and would call {call} {request}")
