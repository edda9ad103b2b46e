"""Ends an attempt from inside a call, as the runner does with a trap.

Python can only raise an exception, and a handler can catch that. So once an attempt has ended,
every call raises again, and what the handler returns or raises is ignored.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Literal, NoReturn

from .._handlers import Handler
from .._platform.patches import Patches

# A handler that has caught the end this often is taken to be in a loop that catches everything.
_MOST_CATCHES = 1000

Outcome = Literal["resume", "sleeping", "retry", "permanent"]
"""`resume` is a suspension whose wait is over, so that the handler can run again."""


class AttemptEnded(SystemExit):
    """As a `SystemExit`, it also stops asyncio's loop, whichever task raises it."""


class Ending:
    """Whether the host has ended the attempt, and how."""

    def __init__(self) -> None:
        self.outcome: Outcome | None = None
        self.message = ""
        self._catches = 0
        self._loop_breaker = _LoopBreaker()

    def end(self, outcome: Outcome, message: str = "") -> NoReturn:
        self.outcome = outcome
        self.message = message
        raise AttemptEnded

    def raise_again(self) -> NoReturn:
        self._catches += 1
        if self._catches > _MOST_CATCHES:
            self._loop_breaker.arm()
        raise AttemptEnded

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """Runs the `finally` blocks of the tasks and generators that an ended attempt has left.

        Otherwise the garbage collector would run them during a later attempt, where they count.
        """
        tracer = sys.gettrace()
        # This spares the collector all that is older than the attempt, which would be slow.
        gc.freeze()
        try:
            yield
        finally:
            if self.outcome:
                _collect_in_silence()
            gc.unfreeze()
            if self._catches > _MOST_CATCHES:
                sys.settrace(tracer)


def _collect_in_silence() -> None:
    """A call in one of those blocks raises, which pytest would report as a warning."""
    patches = Patches()
    patches.set(sys, "unraisablehook", lambda _: None)
    try:
        gc.collect()
    finally:
        patches.undo()


class _LoopBreaker:
    """Leaves a loop like `while True: try: … except: pass`, by raising between two of its lines.

    Each try comes one line later than the last, until it meets a line that no `try` covers. One
    such loop inside another has no such line, and is not left.
    """

    def __init__(self) -> None:
        self._tries = 0
        self._lines_left = 0

    def arm(self) -> None:
        if self._lines_left > 0:
            return
        self._tries += 1
        self._lines_left = self._tries
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code is not Handler.run.__code__:
            frame.f_trace = self._on_event
            frame = frame.f_back
        # Frames are traced only while there is a global function. New ones need no tracing.
        sys.settrace(lambda *_: None)

    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "line":
            self._lines_left -= 1
            if self._lines_left == 0:
                raise AttemptEnded
