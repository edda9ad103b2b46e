"""A handler's first argument: the job, and the way to each capability."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

from __future__ import annotations

import json
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar, Unpack, overload

from . import _host, _waits
from ._cache import Cache
from ._convert import fit_value, read_json
from ._files import Files
from ._follow_ups import Batch, JobOptions, enqueue_job
from ._host import amount, as_bytes, now, pairs, valid_text
from ._http import Http
from ._json import dumps
from ._once import check_outside_other_steps, run_step
from ._outcomes import Duration, Permanent
from ._sql import Database
from ._waits import EventOptions

T = TypeVar("T")


@dataclass(frozen=True)
class Attachment:
    name: str
    content_type: str
    content: str | bytes


class Context:
    """A handler's first argument. Logs go through `print` or `logging`."""

    def __init__(self) -> None:
        facts = json.loads(_host.call("job.context"), parse_float=Decimal)
        self.job_id: str = facts["id"]
        """The same on every attempt, so it serves as an idempotency key."""
        self.job_type: str = facts["job"]
        """The job type's name in the config."""
        self.attempt: int = facts["attempt"]
        """The number of this attempt, from 1."""
        self.max_attempts: int = facts["max_attempts"]
        self.vars: Mapping[str, str] = facts["vars"]
        """The job type's `vars`."""
        self.http = Http()
        """Requests to the origins in the job type's `http` grant."""
        self._previous: object = facts["previous"]

    def require_var(self, name: str) -> str:
        """An entry of `vars` that the handler cannot do without."""
        if name not in self.vars:
            raise Permanent(f'add `vars = {{ {name} = "…" }}` under [jobs.{self.job_type}]')
        return self.vars[name]

    @overload
    def previous(self) -> Any: ...
    @overload
    def previous(self, into: type[T]) -> T: ...
    def previous(self, into: object = Any) -> Any:
        """In a chain, the result of the job before this one; otherwise `None`."""
        return fit_value(self._previous, into, "previous result")

    def now(self) -> datetime:
        """The time, in UTC."""
        return now()

    def random_bytes(self, length: int) -> bytes:
        """Bytes from a cryptographic generator; at most 1 MiB a call."""
        if not 0 <= length <= 2**20:
            raise Permanent("one call gives 0 to 1 MiB of random bytes")
        return bytes(_host.call("job.random", length))

    def progress(self, done: float, total: float) -> None:
        """Tells whoever looks the job up how far this attempt has come.

        It needs no grant, never blocks, and is cheap enough to call for every row. It raises
        `TypeError` for what is not an int or a float, and `ValueError` for a number that is
        negative or not finite.
        """
        _host.call("job.progress", amount("done", done), amount("total", total))

    def secret(self, name: str) -> str:
        """An entry of the job type's `secrets`."""
        return str(_host.call("secrets.read", valid_text(name)))

    def sql(self, database: str) -> Database:
        """A database in the job type's `sql` grant."""
        return Database(database)

    def files(self, name: str) -> Files:
        """A folder or a bucket in the job type's `files` grant."""
        return Files(name)

    def cache(self, namespace: str) -> Cache:
        """A namespace in the job type's `cache` grant."""
        return Cache(namespace)

    def mail(
        self,
        *,
        subject: str,
        to: str | Iterable[str] = (),
        cc: str | Iterable[str] = (),
        bcc: str | Iterable[str] = (),
        sender: str | None = None,
        reply_to: str | None = None,
        text: str | None = None,
        html: str | None = None,
        headers: Mapping[str, str] | None = None,
        attachments: Iterable[Attachment] = (),
    ) -> None:
        """Returns once the server has taken the mail. The job type needs `mail = true`.

        `sender` must be in the domain of the config's. `html` is sent as it is, so escape what
        users wrote. `headers` takes `X-…`, `List-…`, `In-Reply-To` and `References`.
        """
        recipients = {"to": to, "cc": cc, "bcc": bcc}
        message = {
            **{name: [who] if isinstance(who, str) else [*who] for name, who in recipients.items()},
            "from": sender,
            "reply_to": reply_to,
            "subject": subject,
            "text": text,
            "html": html,
            "headers": pairs(headers or {}),
        }
        files = [
            (valid_text(file.name), valid_text(file.content_type), as_bytes(file.content))
            for file in attachments
        ]
        _host.call("mail.send", dumps(message), files)

    def once(self, key: str, step: Callable[[], T], into: object = Any) -> T:
        """Runs `step` and keeps its result, so that a later attempt of this job skips it.

        On every attempt the result has been through JSON, and is read as `into`. The job type
        needs `once = true`. A crash between the step's effect and its record repeats that step.

        Jobs that the step enqueues are kept with it, and sent when this job succeeds or waits.
        If `step` is an `async def` function, await the result. Calls with one key that overlap
        share one run.
        """

        def recall() -> list[object]:
            text = _host.call("once.recall", valid_text(key))
            return [] if text is None else [read_json(text, into, "step result")]

        def keep(value: object) -> object:
            text = dumps(value)
            _host.call("once.keep", valid_text(key), text)
            return read_json(text, into, "step result")

        return typing.cast(T, run_step(key, recall, step, keep))

    def sleep(self, name: str, duration: Duration) -> None:
        """Suspends the job for this long. It holds no worker meanwhile, and spends no attempt.

        The attempt ends inside this call, so no `except` or `finally` runs. Afterwards the handler
        runs again from the top, and this call returns at once. So put what must not be repeated
        in `once`. A name may come again, as in a loop.

        Like the other waits, it is not awaited, and cannot be called while a `once` step runs.
        """
        _waits.sleep(name, duration)

    @overload
    def wait_for(
        self, event: str, *, timeout: Duration | None = None, **options: Unpack[EventOptions]
    ) -> Any: ...
    @overload
    def wait_for(
        self, event: str, *, timeout: None = None, into: type[T], **options: Unpack[EventOptions]
    ) -> T: ...
    @overload
    def wait_for(
        self,
        event: str,
        *,
        timeout: Duration | None,
        into: type[T],
        **options: Unpack[EventOptions],
    ) -> T | None: ...
    def wait_for(
        self,
        event: str,
        *,
        timeout: Duration | None = None,
        into: object = Any,
        **options: Unpack[EventOptions],
    ) -> Any:
        """Suspends the job, as `sleep` does, until an event with this name and `key` comes.

        Returns the event's payload, or `None` after `timeout`. An event counts if it was sent
        after the job was accepted, and the job takes each one once.
        """
        return _waits.wait_for(event, timeout, into, options)

    @overload
    def call(
        self, name: str, job: str, payload: object = None, *, timeout: Duration | None = None
    ) -> Any: ...
    @overload
    def call(
        self,
        name: str,
        job: str,
        payload: object = None,
        *,
        timeout: Duration | None = None,
        into: type[T],
    ) -> T: ...
    def call(
        self,
        name: str,
        job: str,
        payload: object = None,
        *,
        timeout: Duration | None = None,
        into: object = Any,
    ) -> Any:
        """Runs a child job, suspends this one as `sleep` does, and returns the child's result.

        Raises `CallFailed` if the child fails for good, or has not ended after `timeout`. The
        timeout does not stop the child.
        """
        return _waits.call(name, job, [payload], timeout, into)[0]

    @overload
    def call_all(
        self, name: str, job: str, payloads: Iterable[object], *, timeout: Duration | None = None
    ) -> list[Any]: ...
    @overload
    def call_all(
        self,
        name: str,
        job: str,
        payloads: Iterable[object],
        *,
        timeout: Duration | None = None,
        into: type[T],
    ) -> list[T]: ...
    def call_all(
        self,
        name: str,
        job: str,
        payloads: Iterable[object],
        *,
        timeout: Duration | None = None,
        into: object = Any,
    ) -> list[Any]:
        """As `call`, with a child for each payload. They run side by side.

        Once all have ended, it returns their results in order, each read as `into`, or raises
        `CallFailed` with every child's outcome.
        """
        return _waits.call(name, job, payloads, timeout, into)

    def emit(self, event: str, payload: object = None, **options: Unpack[EventOptions]) -> None:
        """Sends an event to the jobs that wait for it, once this one succeeds or is suspended."""
        _waits.emit(event, payload, options)

    def enqueue(self, job: str, payload: object = None, **options: Unpack[JobOptions]) -> str:
        """Enqueues a follow-up job once this one succeeds or waits, and returns its id."""
        return enqueue_job(job, payload, None, options)

    def batch(self, name: str, *, then: str | None = None, data: object = None) -> Batch:
        """Opens a batch once this job succeeds. The runner adds a suffix to `name`. Once it is
        sealed and all its members have ended, the job type `then` gets a `BatchEnded`."""
        check_outside_other_steps("a batch is opened")
        return Batch(
            _host.call("batch.open", valid_text(name), dumps({"then": then, "data": data}))
        )
