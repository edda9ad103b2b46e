"""The files or the streams of rows that one attempt has open."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Generic, TypeVar

from .._host import Failure

T = TypeVar("T")

# No number comes twice, so what a handler keeps from an earlier attempt names nothing in this one.
_numbers = count(1)


class Handles(Generic[T]):
    def __init__(self, most: int, things: str) -> None:
        """`things` names them in a message, as in "files"."""
        self._most = most
        self._things = things
        self._open: dict[int, T] = {}

    def check_room(self) -> None:
        if len(self._open) >= self._most:
            limit = f"at most {self._most} {self._things}"
            raise Failure("permanent", f"an attempt may have {limit} open")

    def add(self, thing: T) -> int:
        handle = next(_numbers)
        self._open[handle] = thing
        return handle

    @contextmanager
    def using(self, handle: int) -> Iterator[T]:
        """As in the runner, a failure closes the handle."""
        if handle not in self._open:
            raise Failure("permanent", "the handle is closed")
        try:
            yield self._open[handle]
        except Failure:
            self.close(handle)
            raise

    def close(self, handle: int) -> None:
        self._open.pop(handle, None)
