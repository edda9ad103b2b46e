"""The host's functions in a test. Each method has the name of the call that it answers."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from .._convert import read_json
from .._host import Failure
from .._json import dumps
from . import _charset
from ._answers import Answer, NoAnswer, Recording, Script, body_bytes
from ._dice import Dice
from ._ending import Ending
from ._files import Files
from ._folders import Folder
from ._handles import Handles
from ._held import Held
from ._run import Emitted, Enqueued, Request, Run, Statement
from ._transfers import Clock, Headers, Transfers
from ._waits import History, RecordedWaits, Waits

ATTEMPTS = 10
"""The job type's `attempts`."""

_MOST_STREAMS = 16
_LONGEST_NAME = 512
_LONGEST_WAIT_MS = 3660 * 24 * 3600 * 1000
# asyncio logs as it winds up, and an exception would only make it log more. The garbage collector
# closes handles, and could only report an exception as a warning.
_IGNORED_AFTER_THE_END = ("job.log", "files.close", "sql.close")


def parsed(text: str) -> Any:
    return read_json(text, Any, "JSON")


def _problem_with_name(event: str) -> str | None:
    if re.fullmatch("[A-Za-z0-9_.:-]{1,64}", event):
        return None
    return f'"{event}" is not a valid name: use 1 to 64 letters, digits, `-`, `_`, `.` or `:`'


def _with_path(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path or "/").geturl()


@dataclass
class World:
    """All that lasts from one attempt to the next."""

    context: dict[str, Any]
    secrets: dict[str, str]
    clock: Clock
    dice: Dice
    script: Script = field(default_factory=Script)
    cache: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)
    """By namespace and key: JSON, and when it expires."""
    folders: defaultdict[str, Folder] = field(default_factory=lambda: defaultdict(Folder))
    steps: dict[str, str] = field(default_factory=dict)
    held: Held = field(default_factory=Held)
    history: History = field(default_factory=History)
    members: list[dict[str, object]] = field(default_factory=list)
    recording: Recording | None = None

    def cached(self, namespace: str, key: str) -> tuple[str, int] | None:
        entry = self.cache.get((namespace, key))
        return entry if entry and entry[1] > self.clock.wall_us else None


@dataclass
class _Stream:
    database: str
    statement: str
    scripted: object
    """The script's answer, which comes as one page. `None` in a replay."""
    page: int = 0


class Host:
    """Serves one attempt, and notes in `run` what it does."""

    def __init__(self, world: World, run: Run, *, may_restart: bool) -> None:
        self._world = world
        self._run = run
        self._transfers = Transfers(world.clock, self._request)
        self._files = Files(world.folders, world.clock, world.recording)
        self._streams: Handles[_Stream] = Handles(_MOST_STREAMS, "streams of rows")
        self._in_transaction: set[str] = set()
        self.unanswered: NoAnswer | None = None
        self.ending = Ending()
        self._waits: Waits | RecordedWaits
        if world.recording:
            self._waits = RecordedWaits(world.recording, self.ending)
        else:
            self._waits = Waits(
                history=world.history,
                clock=world.clock,
                script=world.script,
                run=run,
                ending=self.ending,
                may_restart=may_restart,
                on_suspension=lambda: world.held.send(run),
                on_finished=self._step_finished,
            )
        world.held.start_attempt()

    def answer(self, call: str, *arguments: object) -> Any:
        if self.ending.outcome:
            return None if call in _IGNORED_AFTER_THE_END else self.ending.raise_again()
        interface, _, name = call.partition(".")
        try:
            if interface == "transfers":
                return getattr(self._transfers, name)(*arguments)
            if interface == "files":
                return getattr(self._files, name)(*arguments)
            return getattr(self, f"{interface}_{name}")(*arguments)
        except NoAnswer as missing:
            # The event loop would turn it into a lost connection.
            self.unanswered = self.unanswered or missing
            raise

    def _ask(self, call: str, request: dict[str, object], unrecorded: Callable[[], Any]) -> Any:
        if self._world.recording:
            return self._world.recording.take(call, request).give()
        return unrecorded()

    def job_context(self) -> str:
        return dumps(self._world.context)

    def job_log(self, level: str, message: str) -> None:
        self._run.logs.append((level, message))

    def job_progress(self, done: float, total: float) -> None:
        self._run.progress.append((done, total))

    def job_now(self) -> int:
        return self._world.clock.wall_us

    def job_random(self, length: int) -> bytes:
        return self._world.dice.random_bytes(length)

    def job_enqueue(self, job: str, payload: str, options: str) -> str:
        given = {name: value for name, value in parsed(options).items() if value not in (None, [])}
        number = self._world.held.add(("job", job, payload), Enqueued(job, parsed(payload), given))
        return f"follow-up-{number}"

    def _request(
        self, method: str, url: str, headers: Headers, body: bytes, *, needs_body: bool = True
    ) -> Answer:
        named = {name.lower(): value for name, value in headers}
        self._run.requests.append(Request(method, url, named, body))
        if self._world.recording:
            request: dict[str, object] = {"method": method, "url": url}
            return self._world.recording.take("http", request, needs_body=needs_body)
        asked = method, _with_path(url)
        found = self._world.script.take("http", lambda verb, to: (verb, _with_path(to)) == asked)
        if found is None:
            raise NoAnswer(f"no answer is scripted for {method} {url}; add one with `Harness.http`")
        return found

    def http_send(self, method: str, url: str, headers: Headers, body: bytes, how: str) -> object:
        needs_body = not parsed(how)["discard_body"]
        response = self._request(method, url, headers, body, needs_body=needs_body).give()
        return SimpleNamespace(
            status=response["status"],
            url=response["url"],
            headers=[(name, value) for name, value in response["headers"]],
            body=body_bytes(response["body"]) if needs_body else b"",
        )

    def http_decode(self, content_type: str, body: bytes) -> str:
        return _charset.decode(content_type, body)

    def batch_open(self, name: str, options: str) -> str:
        return f"{name}-test"

    def batch_seal(self, name: str) -> None:
        self._world.held.add(("seal", name), name)

    def batch_results(self, cursor: str | None) -> Any:
        page = {"members": self._world.members, "next": None}
        return self._ask("batch.results", {"cursor": cursor}, lambda: dumps(page))

    def _start_statement(self, call: str, database: str, statement: str, parameters: str) -> Any:
        def fits(name: str, part: str) -> bool:
            return name == database and part in statement

        def scripted() -> Any:
            if found := self._world.script.take("sql", fits):
                return found.give()
            if statement in ("BEGIN", "COMMIT", "ROLLBACK"):
                return {"columns": [], "rows": [], "affected": 0}
            missing = f"no answer is scripted for {statement!r} on {database}"
            raise NoAnswer(f"{missing}; add one with `Harness.sql`")

        self._run.statements.append(Statement(database, statement, parsed(parameters)))
        request: dict[str, object] = {"database": database, "statement": statement}
        return self._ask(call, request | {"parameters": parameters}, scripted)

    def sql_query(self, database: str, statement: str, parameters: str) -> str:
        answer = self._start_statement("sql", database, statement, parameters)
        self._follow_transaction(database, statement)
        return dumps({"last_insert_id": None} | answer)

    def sql_open(self, database: str, statement: str, parameters: str) -> int:
        self._streams.check_room()
        scripted = self._start_statement("sql.open", database, statement, parameters)
        return self._streams.add(_Stream(database, statement, scripted))

    def sql_fetch(self, handle: int) -> str | None:
        with self._streams.using(handle) as stream:
            page = stream.page
            stream.page += 1
            request = {"database": stream.database, "statement": stream.statement, "page": page}
            rows = self._ask("sql.fetch", request, lambda: stream.scripted if page == 0 else None)
        if rows is None:
            self.sql_close(handle)
            return None
        return dumps(rows)

    def sql_close(self, handle: int) -> None:
        self._streams.close(handle)

    def _follow_transaction(self, database: str, statement: str) -> None:
        words = re.findall("[a-z]+", statement.lower())
        match words:
            case ["begin" | "start", *_]:
                self._in_transaction.add(database)
            # `ROLLBACK TO` a savepoint leaves the transaction open.
            case ["commit" | "end" | "rollback", *rest] if "to" not in rest:
                self._in_transaction.discard(database)

    def mail_send(self, message: str, attachments: list[tuple[str, str, bytes]]) -> None:
        mail = parsed(message)

        def scripted() -> None:
            if found := self._world.script.take("mail", lambda address, _: address in mail["to"]):
                found.give()

        self._ask("mail", {"to": mail["to"], "subject": mail["subject"]}, scripted)
        self._run.mails.append(mail | {"attachments": [name for name, _, _ in attachments]})

    def _ask_cache(self, call: str, namespace: str, key: str, act: Callable[[], Any]) -> Any:
        return self._ask(f"cache.{call}", {"namespace": namespace, "key": key}, act)

    def cache_get(self, namespace: str, key: str) -> Any:
        entry = self._world.cached(namespace, key)
        return self._ask_cache("get", namespace, key, lambda: entry and entry[0])

    def cache_set(self, namespace: str, key: str, value: str, ttl_ms: int) -> None:
        entry = {(namespace, key): (value, self._world.clock.wall_us + ttl_ms * 1000)}
        self._ask_cache("set", namespace, key, lambda: self._world.cache.update(entry))

    def cache_delete(self, namespace: str, key: str) -> None:
        cache = self._world.cache
        self._ask_cache("delete", namespace, key, lambda: cache.pop((namespace, key), None))

    def cache_increment(self, namespace: str, key: str, by: int, ttl_ms: int) -> Any:
        def increment() -> int:
            new = "0", self._world.clock.wall_us + ttl_ms * 1000
            value, expires = self._world.cached(namespace, key) or new
            if not re.fullmatch("-?[0-9]+", value) or not -(2**63) <= int(value) + by < 2**63:
                raise Failure("permanent", "the entry is not a whole number, or would overflow")
            self._world.cache[namespace, key] = str(int(value) + by), expires
            return int(value) + by

        return self._ask_cache("increment", namespace, key, increment)

    def once_recall(self, key: str) -> Any:
        kept = self._ask("once.recall", {"key": key}, lambda: self._world.steps.get(key))
        if kept is None:
            self._world.held.start_step(key)
        return kept

    def once_keep(self, key: str, value: str) -> None:
        self._ask("once.keep", {"key": key}, lambda: self._world.steps.update({key: value}))
        self._world.held.keep_step(key)
        self._step_finished(key)

    def _step_finished(self, name: str) -> None:
        self._run.steps.append(name)
        # Progress renews the attempts.
        failed = self._world.context["attempt"] - 1
        self._world.context["max_attempts"] = failed + ATTEMPTS

    def _check_wait(self, name: str, longest_ms: int | None) -> None:
        """As the runner does, it refuses a wait whether or not that would suspend the job."""
        if not 1 <= len(name.encode()) <= _LONGEST_NAME:
            self.ending.end("permanent", f"a step's name must have 1 to {_LONGEST_NAME} bytes")
        if longest_ms and longest_ms > _LONGEST_WAIT_MS:
            self.ending.end("permanent", "a job may wait for a time of at most ten years")
        for database in self._in_transaction:
            problem = f"a job cannot wait inside a transaction on {database}"
            self.ending.end("permanent", f"{problem}, which would be rolled back; commit first")

    def steps_sleep(self, name: str, ms: int) -> None:
        self._check_wait(name, ms)
        self._waits.sleep(name, ms)

    def steps_wait_for(self, event: str, options: str) -> str | None:
        if problem := _problem_with_name(event):
            self.ending.end("permanent", problem)
        self._check_wait(event, json.loads(options).get("timeout_ms"))
        return self._waits.wait_for(event, options)

    def steps_call(self, name: str, job: str, payloads: str, options: str) -> str | None:
        self._check_wait(name, json.loads(options).get("timeout_ms"))
        return self._waits.call(name, job, payloads, options)

    def steps_emit(self, event: str, payload: str, options: str) -> None:
        if problem := _problem_with_name(event):
            raise Failure("permanent", problem)
        key = parsed(options).get("key")
        request = "event", event, key or "", payload
        self._world.held.add(request, Emitted(event, key, parsed(payload)))

    def secrets_read(self, name: str) -> Any:
        def granted() -> str:
            if name not in self._world.secrets:
                raise Failure("denied", f'secret "{name}" is not granted')
            return self._world.secrets[name]

        return self._ask("secret", {"name": name}, granted)
