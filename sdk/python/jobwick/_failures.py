"""Turns the exception that ended an attempt into its outcome."""

import re
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ._outcomes import JobError, Permanent, Retry, Snooze, Unsupported
from ._places import SDK_FOLDER, is_own
from ._waits import CallFailed

# The host cuts a long message, so each traceback keeps only its innermost frames.
_OWN_FRAMES = 8
_LIBRARY_FRAMES = 3


@dataclass(frozen=True)
class Failed:
    outcome: Literal["retry", "permanent", "snooze"]
    message: str
    kind: str | None = None
    wait_ms: int | None = None
    chosen: bool = False
    """The handler asked for this retry, so a refused request that it caught is not the cause."""


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error and all that led to it, the outermost first."""
    found = [error]
    for each in found:
        yield each
        # Some libraries keep the error that they wrap only among the arguments.
        inner = [each.__cause__, each.__context__, *each.args]
        if isinstance(each, BaseExceptionGroup):
            inner += each.exceptions
        for link in inner:
            if isinstance(link, BaseException) and not any(link is seen for seen in found):
                found.append(link)


def _members(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [member for inner in error.exceptions for member in _members(inner)]
    return [error]


def _decisive(error: BaseException) -> BaseException:
    """Of the errors that a `TaskGroup` has gathered, the one that chooses the outcome."""
    ranks = (Permanent, Retry, Exception, Snooze, BaseException)
    return next(each for rank in ranks for each in _members(error) if isinstance(each, rank))


def _is_own(frame: traceback.FrameSummary) -> bool:
    return is_own(frame.filename)


def _shorten(stack: traceback.StackSummary) -> None:
    hidden = (SDK_FOLDER, "<frozen importlib")
    frames = [frame for frame in stack if not frame.filename.startswith(hidden)]
    own = [place for place, frame in enumerate(frames) if _is_own(frame)]
    # What comes before the author's first frame is the event loop.
    places = range(own[0] if own else 0, len(frames))
    kept = {*own[-_OWN_FRAMES:], *places[-_LIBRARY_FRAMES:]}
    stack[:] = [frames[place] for place in sorted(kept)]


def trace(error: BaseException, headline: str | None = None) -> str:
    """The message, the error's own frames, and then a line for each error that led to it."""
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    summary = "".join(report.format_exception_only()).rstrip()
    lines = [headline or (str(error) if isinstance(error, JobError) else summary), "\n"]
    link: traceback.TracebackException | None = report
    while link:
        _shorten(link.stack)
        if link is not report:
            lines += ["Caused by ", *link.format_exception_only()]
        if link is report or any(map(_is_own, link.stack)):
            lines += ["Traceback (most recent call last):\n"] if link.stack else []
            lines += link.stack.format()
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return re.sub(r'File "/([0-9]+|python)/', 'File "', "".join(lines)).rstrip()


def outcome_of(error: BaseException) -> Failed:
    error = _decisive(error)
    if isinstance(error, Snooze):
        return Failed("snooze", str(error), wait_ms=error.ms)
    if isinstance(error, Retry):
        return Failed("retry", trace(error), error.kind, error.after_ms, chosen=error.kind is None)
    if isinstance(error, CallFailed):
        # Its kind is the child's. A parent whose child was denied has not been denied itself.
        return Failed("permanent", trace(error))
    if isinstance(error, Permanent):
        return Failed("permanent", trace(error), error.kind)
    for cause in causes(error):
        if isinstance(cause, Unsupported):
            return Failed("permanent", trace(error, headline=str(cause)))
    return Failed("retry", trace(error), error.kind if isinstance(error, JobError) else None)
