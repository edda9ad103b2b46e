"""The host's functions in a test. Each method has the name of the call that it answers."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

import re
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
from ._held import Held
from ._run import Enqueued, Request, Run, Statement
from ._transfers import Clock, Headers, Transfers


def parsed(text: str) -> Any:
    return read_json(text, Any, "JSON")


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
    steps: dict[str, str] = field(default_factory=dict)
    held: Held = field(default_factory=Held)
    members: list[dict[str, object]] = field(default_factory=list)
    recording: Recording | None = None

    def cached(self, namespace: str, key: str) -> tuple[str, int] | None:
        entry = self.cache.get((namespace, key))
        return entry if entry and entry[1] > self.clock.wall_us else None


class Host:
    """Serves one attempt, and notes in `run` what it does."""

    def __init__(self, world: World, run: Run) -> None:
        self._world = world
        self._run = run
        self._transfers = Transfers(world.clock, self._request)
        self.unanswered: NoAnswer | None = None

    def answer(self, call: str, *arguments: object) -> Any:
        interface, _, name = call.partition(".")
        try:
            if interface == "transfers":
                return getattr(self._transfers, name)(*arguments)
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
        self._run.enqueued.append(Enqueued(job, parsed(payload), given))
        return f"follow-up-{len(self._world.held.enqueued) + len(self._run.enqueued)}"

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
        self._run.sealed.append(name)

    def batch_results(self, cursor: str | None) -> Any:
        page = {"members": self._world.members, "next": None}
        return self._ask("batch.results", {"cursor": cursor}, lambda: dumps(page))

    def sql_query(self, database: str, statement: str, parameters: str) -> str:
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
        answer = self._ask("sql", request | {"parameters": parameters}, scripted)
        return dumps({"last_insert_id": None} | answer)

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
        self._world.held.start(key, self._run)
        return self._ask("once.recall", {"key": key}, lambda: self._world.steps.get(key))

    def once_keep(self, key: str, value: str) -> None:
        self._ask("once.keep", {"key": key}, lambda: self._world.steps.update({key: value}))
        self._world.held.keep(key, self._run)

    def secrets_read(self, name: str) -> Any:
        def granted() -> str:
            if name not in self._world.secrets:
                raise Failure("denied", f'secret "{name}" is not granted')
            return self._world.secrets[name]

        return self._ask("secret", {"name": name}, granted)
