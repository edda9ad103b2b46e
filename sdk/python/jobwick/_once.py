"""The steps of `cx.once`. The host keeps with a step whatever is enqueued while the step is
pending, so this module refuses what would be kept with a step that it does not belong to."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._outcomes import Permanent
from ._scopes import enclosing, inside
from ._steps import recall_or_compute

if TYPE_CHECKING:
    import asyncio


@dataclass(eq=False)
class Step:
    ended: asyncio.Future[None] | None = None
    """Only an `async` step has one."""
    error: BaseException | None = None


pending: dict[str, Step] = {}
"""The steps that have started and not ended."""


def check_outside_other_steps(action: str) -> None:
    """`action` says what is about to happen, as in "a job is enqueued"."""
    for key, step in pending.items():
        if step not in enclosing.get():
            raise Permanent(
                f'{action} while the step "{key}" is pending, and would be kept as part of it: '
                "await that step first"
            )


def check_no_step_is_pending(wait: str) -> None:
    """A suspension would cut the step off, and it would run again. `wait` is as in "cx.sleep"."""
    for key, step in pending.items():
        if step in enclosing.get():
            raise Permanent(
                f'`{wait}` is called inside the step "{key}", which would be cut off and run '
                "again: move the wait out of the step"
            )
    for key in pending:
        raise Permanent(
            f'`{wait}` is called while the step "{key}" is pending, which would be cut off and '
            "run again: await that step first"
        )


def endings(loop: asyncio.AbstractEventLoop) -> list[asyncio.Future[None]]:
    """A future for each step that is pending on this loop."""
    futures = (step.ended for step in pending.values())
    return [ended for ended in futures if ended and ended.get_loop() is loop]


def run_step(
    key: str,
    recall: Callable[[], list[object]],
    compute: Callable[[], object],
    keep: Callable[[object], object],
) -> object:
    """As `recall_or_compute`, but calls with one key that overlap share one run."""
    if inspect.iscoroutinefunction(compute):
        return _run_async(key, recall, compute, keep)
    if key in pending:
        raise _cannot_share(key)
    with _running(key, Step()):
        return recall_or_compute(recall, compute, keep)


async def _run_async(
    key: str,
    recall: Callable[[], list[object]],
    compute: Callable[[], Awaitable[object]],
    keep: Callable[[object], object],
) -> object:
    # In the sandbox, asyncio must not be imported before `_entry` has provided `ssl`.
    import asyncio

    loop = asyncio.get_running_loop()
    while other := pending.get(key):
        if other in enclosing.get() or not other.ended or other.ended.get_loop() is not loop:
            raise _cannot_share(key)
        await asyncio.shield(other.ended)
        # If only the other caller was cancelled, this one takes over.
        if other.error is not None and not isinstance(other.error, asyncio.CancelledError):
            raise other.error
    if found := recall():
        return found[0]
    with _running(key, Step(loop.create_future())):
        return keep(await compute())


def _cannot_share(key: str) -> Permanent:
    if pending[key] in enclosing.get():
        return Permanent(f'the step "{key}" contains itself')
    return Permanent(f'the step "{key}" is pending, and this call cannot wait: await it first')


@contextmanager
def _running(key: str, step: Step) -> Iterator[None]:
    pending[key] = step
    try:
        with inside(step):
            yield
    except BaseException as error:
        step.error = error
        raise
    finally:
        # Under the harness, a step may be left over from an earlier attempt.
        if pending.get(key) is step:
            del pending[key]
            if step.ended:
                step.ended.set_result(None)
