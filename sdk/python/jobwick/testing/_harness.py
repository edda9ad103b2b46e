"""What a test calls: the script, an attempt, and the replay of a recording."""

import itertools
import json as json_module
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from .._context import Context
from .._failures import outcome_of
from .._handlers import Handler
from .._host import Failure, as_bytes, pairs
from .._json import dumps
from .._outcomes import Duration, millis
from .._waits import EventOptions, key_of
from ._answers import Answer, Recording
from ._dice import Dice
from ._ending import Ending
from ._folders import StoredFile, problem_with_key
from ._host import ATTEMPTS, Host, World, parsed
from ._run import Run
from ._surroundings import surroundings
from ._transfers import Clock
from ._waits import MOST_RESTARTS, Event

_ABSENT = object()
# The newest format of recordings that this SDK reads.
_RECORDING_VERSION = 1


def _micros(duration: Duration) -> int:
    return (millis(duration) or 0) * 1000


class Harness:
    """One job, with the id `test-job`, a clock that moves only when it sleeps, and fixed dice.

    The cache, the files and the finished steps last from one `run` to the next, and the attempt
    number rises after each retry. The clock starts at `now`, or else at the real time.
    """

    def __init__(
        self,
        *,
        vars: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        job_type: str = "test",
        previous: object = None,
        now: datetime | None = None,
    ) -> None:
        context = {
            "id": "test-job",
            "job": job_type,
            "attempt": 1,
            "max_attempts": ATTEMPTS,
            "vars": dict(vars or {}),
            "previous": previous,
        }
        # `datetime.now()` is always real, and libraries compare it with `time.time()`.
        start = now or datetime.now(UTC)
        clock = Clock(round(start.timestamp() * 1e6))
        self._world = World(context, dict(secrets or {}), clock, Dice(bytes(32)))

    def advance(self, by: Duration) -> Self:
        """Moves the clock on."""
        self._world.clock.advance(_micros(by))
        return self

    def http(
        self,
        method: str,
        url: str,
        status: int = 200,
        body: str | bytes = b"",
        *,
        json: object = _ABSENT,
        headers: Mapping[str, str] | Sequence[tuple[str, str]] = (),
    ) -> Self:
        """Answers a request from any client. Several come in turn, and the last repeats."""
        fields = pairs(headers)
        if json is not _ABSENT:
            body = dumps(json)
            if all(name.lower() != "content-type" for name, _ in fields):
                fields.append(("content-type", "application/json"))
        response = {"status": status, "url": url, "headers": fields, "body": body}
        self._world.script.add("http", method, url, Answer(response))
        return self

    def http_down(self, method: str, url: str) -> Self:
        """Makes a request fail as a network fault does."""
        return self._down("http", method, url, "cannot connect: connection refused")

    def sql(self, database: str, part: str, rows: Sequence[Mapping[str, object]] = ()) -> Self:
        """Answers the statements that contain `part`. Each of `rows` also counts as changed."""
        columns = list(rows[0]) if rows else []
        cells = [dumps([row.get(column) for column in columns]) for row in rows]
        answer = {"columns": columns, "rows": cells, "affected": len(rows)}
        self._world.script.add("sql", database, part, Answer(answer))
        return self

    def sql_down(self, database: str, part: str) -> Self:
        """Makes the statements that contain `part` fail as a lost connection does."""
        return self._down("sql", database, part, "cannot reach the database")

    def mail_down(self, address: str) -> Self:
        """Makes the next mail to `address` fail as a lost connection does."""
        return self._down("mail", address, "", "cannot reach the mail server")

    def _down(self, call: str, first: str, second: str, message: str) -> Self:
        self._world.script.add(call, first, second, Answer(failure=Failure("error", message)))
        return self

    def file(
        self, name: str, key: str, content: str | bytes, *, content_type: str | None = None
    ) -> Self:
        """Puts a file where `cx.files(name)` finds it."""
        if problem := problem_with_key(key):
            raise ValueError(problem)
        folder = self._world.folders[name]
        folder.store(key, as_bytes(content), content_type, self._world.clock.wall_us)
        return self

    def stored_file(self, name: str, key: str) -> StoredFile | None:
        """A file, with its `content` and its `text`, or `None` if there is none."""
        return self._world.folders[name].get(key)

    def stored_keys(self, name: str) -> list[str]:
        """The keys of all the files of this name, in order."""
        return [file.key for file in self._world.folders[name].listed()]

    def files_down(self, name: str) -> Self:
        """Makes every call on these files fail as an outage does, until `files_up`."""
        self._world.folders[name].is_down = True
        return self

    def files_up(self, name: str) -> Self:
        """Ends the outage of `files_down`."""
        self._world.folders[name].is_down = False
        return self

    def cache(self, namespace: str, key: str, value: object, ttl: Duration) -> Self:
        """Puts an entry in the cache."""
        self._world.cache[namespace, key] = dumps(value), self._world.clock.wall_us + _micros(ttl)
        return self

    def cached(self, namespace: str, key: str) -> Any:  # noqa: ANN401
        """An entry of the cache, or `None` if it is missing or has expired."""
        entry = self._world.cached(namespace, key)
        return parsed(entry[0]) if entry else None

    def batch_member(self, payload: object, result: object) -> Self:
        """Adds a member that succeeded to the batch whose end started this job."""
        members = self._world.members
        member_id = f"member-{len(members) + 1}"
        members.append(
            {"id": member_id, "state": "succeeded", "payload": payload, "result": result}
        )
        return self

    def event(
        self,
        name: str,
        payload: object = None,
        *,
        after: Duration = 0,
        **options: Unpack[EventOptions],
    ) -> Self:
        """Sends an event, now or `after` this long. A timeout that comes first ends the wait."""
        text = dumps({} if payload is None else payload)
        due_us = self._world.clock.wall_us + _micros(after)
        self._world.history.events.append(Event(name, key_of(options) or "", text, due_us))
        return self

    def child(self, job: str, result: object = None) -> Self:
        """Answers a call of this job type. Several answers come in turn, and the last repeats.

        `result` may be a function of the child's payload. If that raises, the child has failed.
        """
        self._world.script.add("child", job, "", Answer(result))
        return self

    def child_fails(self, job: str, message: str) -> Self:
        """Makes a child of this job type fail, as one does that has used up its attempts."""
        return self._down("child", job, "", message)

    def child_hangs(self, job: str) -> Self:
        """Makes a child of this job type never end, so that the call's timeout passes."""
        self._world.script.add("child", job, "", Answer(never_came=True))
        return self

    def run(self, handler: Callable[[Context, Any], object], payload: object = _ABSENT) -> Run:
        """Runs one attempt. The payload, `{}` unless given, goes through JSON as in the runner.

        At each wait the clock moves on, and the handler runs again from the top. If nothing can
        end a wait, the outcome is `sleeping`, and another `run` goes on from there.
        """
        __tracebackhide__ = True
        world, run = self._world, Run()
        exported, text = Handler(handler), dumps({} if payload is _ABSENT else payload)
        for restarts in itertools.count():
            host = Host(world, run, may_restart=restarts < MOST_RESTARTS)
            with surroundings(world, host):
                _run_from_the_top(exported, text, host.ending, run)
            if host.unanswered:
                raise AssertionError(str(host.unanswered))
            if host.ending.outcome != "resume":
                break
        if run.outcome == "ok":
            world.held.send(run)
            world.held.forget_sent()
        if run.outcome == "retry":
            world.context["attempt"] += 1
        return run


def _run_from_the_top(handler: Handler, payload: str, ending: Ending, run: Run) -> None:
    """Notes the outcome in `run`. Once the host has ended the attempt, the handler has no say."""
    try:
        result = handler.run(payload)
        if not ending.outcome:
            run.result = parsed(result)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if not ending.outcome:
            failed = outcome_of(error)
            run.outcome, run.message = failed.outcome, failed.message
            if failed.wait_ms is not None:
                run.wait = timedelta(milliseconds=failed.wait_ms)
    if ending.outcome and ending.outcome != "resume":
        run.outcome, run.message = ending.outcome, ending.message


def replay(handler: Callable[[Context, Any], object], file: str | PathLike[str]) -> Run:
    """Runs a handler against the file at this path, from `jobwick failed export --recording`.

    A call that the recording cannot answer fails the test.
    """
    __tracebackhide__ = True
    exported = json_module.loads(Path(file).read_bytes(), parse_float=Decimal)
    job, recording = exported["job"], exported["recording"]
    if recording["v"] > _RECORDING_VERSION:
        raise ValueError("the recording is from a newer Jobwick; run `jobwick upgrade`")
    settings, times = recording["settings"], recording["times"]
    harness = Harness(
        vars=settings["vars"],
        job_type=job["job"],
        previous=job.get("previous"),
        now=datetime.fromtimestamp(times[0] / 1000, UTC) if times else None,
    )
    world = harness._world
    world.context.update(
        id=job["id"], attempt=recording["attempt"], max_attempts=settings["attempts"]
    )
    world.dice = Dice(bytes.fromhex(recording["seed"]))
    world.recording = Recording(recording["calls"])
    return harness.run(handler, job.get("payload"))
