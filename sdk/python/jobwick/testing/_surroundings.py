"""Gives a test's process what a job has: its vars, clock, random numbers, log and network."""

import io
import logging
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .. import _host, _logs
from .._platform import events, threads
from .._platform.install import install
from .._platform.patches import Patches
from ._host import Host, World
from ._threads import ThreadWorker

# What `random.seed()` draws.
_SEED_BYTES = 624 * 4


class _Lines(io.TextIOBase):
    """Writes each line to the job's log."""

    def __init__(self, host: Host, level: str) -> None:
        self._host = host
        self._level = level
        self._unfinished = ""

    def write(self, text: str) -> int:
        if self._host.ending.outcome:
            return len(text)
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._host.job_log(self._level, line)
        return len(text)

    def finish(self) -> None:
        if self._unfinished:
            self._host.job_log(self._level, self._unfinished)


def _replace_variables(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


@contextmanager
def surroundings(world: World, host: Host) -> Iterator[None]:
    variables, random_state, level = dict(os.environ), random.getstate(), logging.root.level
    output, errors = _Lines(host, "info"), _Lines(host, "warn")
    clock = world.clock
    patches = Patches()
    try:
        install(patches)
        patches.set(threads, "Worker", ThreadWorker)
        patches.set(_host, "answer", host.answer)
        patches.set(time, "time", lambda: clock.wall_us / 1e6)
        patches.set(time, "time_ns", lambda: clock.wall_us * 1000)
        patches.set(time, "monotonic", lambda: clock.elapsed_us / 1e6)
        patches.set(time, "monotonic_ns", lambda: clock.elapsed_us * 1000)
        patches.set(os, "urandom", world.dice.urandom)
        patches.set(random, "_urandom", world.dice.urandom)
        random.seed(int.from_bytes(world.dice.urandom(_SEED_BYTES), "little"))
        _replace_variables(world.context["vars"])
        patches.set(logging.root, "handlers", logging.root.handlers[:])
        _logs.capture()
        patches.set(sys, "stdout", output)
        patches.set(sys, "stderr", errors)
        with host.ending.cleaning_up():
            yield
    finally:
        output.finish()
        errors.finish()
        events.listeners.clear()
        patches.undo()
        _replace_variables(variables)
        random.setstate(random_state)
        logging.root.setLevel(level)
