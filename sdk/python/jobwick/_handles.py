"""The files and the streams of rows that the host keeps open for an attempt."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

from typing import Any

from . import _host


class Handle:
    """An attempt may have only so many, so one that is no longer referred to is given up."""

    def __init__(self, interface: str, number: int) -> None:
        self._interface = interface
        self._number = number
        self._host = _host.answer
        self._is_released = False

    @property
    def is_open(self) -> bool:
        # In a test, an object may outlive its attempt, and the next one has another host.
        return not self._is_released and _host.answer is self._host

    def call(self, function: str, *arguments: object) -> Any:
        return _host.call(f"{self._interface}.{function}", self._number, *arguments)

    def close(self) -> None:
        if self.is_open:
            self._is_released = True
            self.call("close")

    def __del__(self) -> None:
        self.close()
