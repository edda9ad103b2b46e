"""What a test can see of a run."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from .._convert import read_json


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str]
    """By their names in lower case."""
    body: bytes

    def json(self) -> Any:  # noqa: ANN401
        return read_json(self.body.decode(), Any, "body")


@dataclass(frozen=True)
class Statement:
    database: str
    statement: str
    parameters: list[Any]


@dataclass(frozen=True)
class Enqueued:
    job: str
    payload: Any
    options: dict[str, Any]
    """Those that were given, such as `delay_ms`, `unique` and `batch`."""


@dataclass(frozen=True)
class Emitted:
    event: str
    key: str | None
    payload: Any


@dataclass(frozen=True)
class Call:
    """One child of `cx.call` or `cx.call_all`."""

    name: str
    job: str
    payload: Any


@dataclass
class Run:
    """What one attempt did. The lists add up over its suspensions."""

    outcome: Literal["ok", "retry", "permanent", "snooze", "sleeping"] = "ok"
    """`sleeping` is a wait that nothing in the test's script can end."""
    result: Any = None
    """What the handler returned, once it has been through JSON."""
    message: str = ""
    """The error, with its traceback, or what a sleeping job waits for."""
    wait: timedelta | None = None
    """What a snooze or a retry has asked for."""
    logs: list[tuple[str, str]] = field(default_factory=list)
    """Each line's level and text."""
    progress: list[tuple[float, float]] = field(default_factory=list)
    """The `done` and `total` of each call of `cx.progress`."""
    requests: list[Request] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    """With `BEGIN`, `COMMIT` and `ROLLBACK`."""
    mails: list[dict[str, Any]] = field(default_factory=list)
    """Each has `to`, `cc`, `bcc`, `subject`, `text`, `html` and the names of its `attachments`."""
    enqueued: list[Enqueued] = field(default_factory=list)
    """What a success or a suspension has sent. Those of earlier attempts' steps come first."""
    sealed: list[str] = field(default_factory=list)
    """The batches that it sealed."""
    events: list[Emitted] = field(default_factory=list)
    """What it has emitted. They are sent when `enqueued` is."""
    calls: list[Call] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    """The names of the `once` steps, sleeps, events and calls that it finished, in order."""
