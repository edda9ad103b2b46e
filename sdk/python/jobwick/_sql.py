"""Queries and transactions on the databases that a job type is granted."""

# JSON is `Any`, as it is in the standard library.

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar, overload

from . import _host
from ._handles import Handle
from ._host import valid_text
from ._json import dumps
from ._outcomes import JobError, Permanent, Retry
from ._rows import read_page, read_row
from ._scopes import enclosing, inside

T = TypeVar("T")


@dataclass(frozen=True)
class Changed:
    """What a statement changed."""

    rows: int
    last_insert_id: int | None
    """On MySQL, the id that `AUTO_INCREMENT` gave. On PostgreSQL, use `RETURNING`."""


_transactions: dict[str, object] = {}
"""For each database, its open transaction."""


def _rows_of(stream: Handle, into: object) -> Generator[Any, None, None]:
    try:
        while (answer := stream.call("fetch")) is not None:
            page = json.loads(answer)
            yield from read_page(page["rows"], page["columns"], into)
    finally:
        stream.close()


class Database:
    """Parameters are `$1, $2` on PostgreSQL and `?, ?` on MySQL.

    A row is a dict, in which decimals, dates and times are text and binary is a list of numbers.
    `into` reads it as a dataclass by column name, a tuple by position, or a single value.
    """

    def __init__(self, name: str) -> None:
        self._name = valid_text(name)

    def _check_transaction(self) -> None:
        """On the one connection, a statement would join whatever transaction is open."""
        if self._name in _transactions and _transactions[self._name] not in enclosing.get():
            raise Permanent(f"another task has a transaction open on {self._name}: await it first")

    def _send(self, call: str, statement: str, parameters: Sequence[object]) -> Any:  # noqa: ANN401
        self._check_transaction()
        values = [{"$bytes": p} if isinstance(p, bytes | bytearray) else p for p in parameters]
        return _host.call(call, self._name, valid_text(statement), dumps(values))

    def _run(self, statement: str, parameters: Sequence[object]) -> dict[str, Any]:
        return dict(json.loads(self._send("sql.query", statement, parameters)))

    @overload
    def query(self, statement: str, *parameters: object) -> list[dict[str, Any]]: ...
    @overload
    def query(self, statement: str, *parameters: object, into: type[T]) -> list[T]: ...
    def query(self, statement: str, *parameters: object, into: Any = Any) -> list[Any]:
        """Every row."""
        answer = self._run(statement, parameters)
        return [read_row(row, answer["columns"], into) for row in answer["rows"]]

    @overload
    def stream(
        self, statement: str, *parameters: object
    ) -> Generator[dict[str, Any], None, None]: ...
    @overload
    def stream(
        self, statement: str, *parameters: object, into: type[T]
    ) -> Generator[T, None, None]: ...
    def stream(
        self, statement: str, *parameters: object, into: Any = Any
    ) -> Generator[Any, None, None]:
        """The rows of `query`, one by one and in constant memory, however many there are.

        Other statements may run inside the loop. The rest of the rows are given up once nothing
        refers to the iterator, as after `break`, or at its `close()`.
        """
        return _rows_of(Handle("sql", self._send("sql.open", statement, parameters)), into)

    @overload
    def query_one(self, statement: str, *parameters: object) -> dict[str, Any]: ...
    @overload
    def query_one(self, statement: str, *parameters: object, into: type[T]) -> T: ...
    def query_one(self, statement: str, *parameters: object, into: Any = Any) -> Any:
        """The first row. With none, the job is retried."""
        for row in self.query(statement, *parameters, into=into):
            return row
        raise Retry("the query found no row")

    def execute(self, statement: str, *parameters: object) -> Changed:
        """Runs a statement that returns no rows."""
        answer = self._run(statement, parameters)
        return Changed(answer["affected"], answer["last_insert_id"])

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commits if the block succeeds, and else rolls back. A nested one joins the outer."""
        self._check_transaction()
        if self._name in _transactions:
            yield self
            return
        self.execute("BEGIN")
        _transactions[self._name] = transaction = object()
        try:
            with inside(transaction):
                yield self
        except BaseException:
            del _transactions[self._name]
            # The first error is the cause, and the host rolls back when the attempt ends.
            with suppress(JobError):
                self.execute("ROLLBACK")
            raise
        del _transactions[self._name]
        self.execute("COMMIT")
