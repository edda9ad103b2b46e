"""The host's sleeps, waits for events, and calls in a test.

A wait finds out at once how it is going to end, and moves the clock there. It then ends the
attempt, and the harness runs the handler again.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._convert import read_json
from .._failures import outcome_of
from .._host import Failure
from .._json import dumps
from ._answers import Answer, NoAnswer, Recording, Script
from ._ending import Ending
from ._run import Call, Run
from ._transfers import Clock

# The runner's limit for one job.
_MOST_WAITS = 10_000
# Each restart repeats all earlier waits, so an endless loop would take minutes to reach that
# limit. After this many in one run, the handler goes on from the wait instead.
MOST_RESTARTS = 100
_TIMED_OUT = {"kind": "timeout", "message": "it had not ended by the call's timeout"}

Outcome = dict[str, Any]
"""A child's `id`, with its `result` or its `error`. One that hangs has neither."""


class _Step(NamedTuple):
    kind: str
    name: str
    key: str
    repeat: int


@dataclass(eq=False)
class Event:
    name: str
    key: str
    """Empty for none."""
    payload: str
    due_us: int


@dataclass
class History:
    """What lasts from one attempt to the next."""

    answers: dict[_Step, str | None] = field(default_factory=dict)
    """Those of the waits that have ended."""
    events: list[Event] = field(default_factory=list)
    """Those that the job has not taken yet."""
    children: dict[_Step, list[Outcome]] = field(default_factory=dict)
    children_started: int = 0


@dataclass
class Waits:
    """Serves one attempt."""

    history: History
    clock: Clock
    script: Script
    run: Run
    ending: Ending
    may_restart: bool
    on_suspension: Callable[[], None]
    on_finished: Callable[[str], None]
    _repeats: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    def sleep(self, name: str, ms: int) -> None:
        step = self._next_step("sleep", name)
        if step in self.history.answers:
            return
        if ms == 0:
            self._finish(step, None)
        else:
            self.on_suspension()
            self._wake(step, None, after_us=ms * 1000)

    def wait_for(self, event: str, options: str) -> str | None:
        how = json.loads(options)
        step = self._next_step("event", event, how.get("key", ""))
        if step not in self.history.answers:
            self._await_event(step, how.get("timeout_ms"))
        return self.history.answers[step]

    def call(self, name: str, job: str, payloads: str, options: str) -> str | None:
        step = self._next_step("call", name)
        if step not in self.history.answers:
            timeout_ms = json.loads(options).get("timeout_ms")
            self._await_children(step, job, read_json(payloads, Any, "payloads"), timeout_ms)
        return self.history.answers[step]

    def _next_step(self, kind: str, name: str, key: str = "") -> _Step:
        self._repeats[kind, name, key] += 1
        step = _Step(kind, name, key, self._repeats[kind, name, key])
        if len(self.history.answers) >= _MOST_WAITS and step not in self.history.answers:
            self.ending.end("permanent", f"the job has waited more than {_MOST_WAITS} times")
        return step

    def _finish(self, step: _Step, answer: str | None) -> None:
        self.history.answers[step] = answer
        self.on_finished(step.name)

    def _wake(self, step: _Step, answer: str | None, *, after_us: int) -> None:
        self.clock.advance(after_us)
        self._finish(step, answer)
        if self.may_restart:
            self.ending.end("resume")

    def _await_event(self, step: _Step, timeout_ms: int | None) -> None:
        event = self._first_event(step, timeout_ms)
        if event and event.due_us <= self.clock.wall_us:
            self.history.events.remove(event)
            self._finish(step, event.payload)
            return
        if timeout_ms == 0:
            self._finish(step, None)
            return

        self.on_suspension()
        if event:
            self.history.events.remove(event)
            self._wake(step, event.payload, after_us=event.due_us - self.clock.wall_us)
        elif timeout_ms is not None:
            self._wake(step, None, after_us=timeout_ms * 1000)
        else:
            key = f' with the key "{step.key}"' if step.key else ""
            self.ending.end("sleeping", f'the job waits for the event "{step.name}"{key}')

    def _first_event(self, step: _Step, timeout_ms: int | None) -> Event | None:
        """The earliest that fits the wait and comes within its timeout."""
        events = [e for e in self.history.events if e.name == step.name and e.key == step.key]
        if timeout_ms is not None:
            events = [e for e in events if e.due_us <= self.clock.wall_us + timeout_ms * 1000]
        return min(events, key=lambda event: event.due_us, default=None)

    def _await_children(
        self, step: _Step, job: str, payloads: list[Any], timeout_ms: int | None
    ) -> None:
        if not payloads:
            self._finish(step, "[]")
            return
        self.on_suspension()
        # A run that goes on after `sleeping` must not start them again.
        if step not in self.history.children:
            calls = [Call(step.name, job, payload) for payload in payloads]
            self.history.children[step] = [self._start_child(call) for call in calls]
        children = self.history.children[step]

        hanging = [child for child in children if "result" not in child and "error" not in child]
        if not hanging:
            self._wake(step, dumps(children), after_us=0)
        elif timeout_ms is not None:
            for child in hanging:
                child["error"] = _TIMED_OUT
            self._wake(step, dumps(children), after_us=timeout_ms * 1000)
        else:
            self.ending.end("sleeping", f'the job waits for the call "{step.name}" of {job}')

    def _start_child(self, call: Call) -> Outcome:
        answer = self.script.take("child", lambda job, _: job == call.job)
        if answer is None:
            missing = f"no answer is scripted for a call of the job {call.job}"
            raise NoAnswer(f"{missing}; add one with `Harness.child`")
        self.run.calls.append(call)
        self.history.children_started += 1
        return {"id": f"child-{self.history.children_started}"} | _end_of_child(answer, call)


def _end_of_child(answer: Answer, call: Call) -> Outcome:
    if answer.never_came:
        return {}
    if answer.failure:
        return {"error": {"kind": answer.failure.kind, "message": answer.failure.message}}
    try:
        result = answer.value(call.payload) if callable(answer.value) else answer.value
    except Exception as error:
        kind = "permanent" if outcome_of(error).outcome == "permanent" else "error"
        return {"error": {"kind": kind, "message": str(error)}}
    return {"result": result}


@dataclass
class RecordedWaits:
    """Takes the place of `Waits` in a replay. The recorded attempt was never suspended."""

    recording: Recording
    ending: Ending

    def sleep(self, name: str, ms: int) -> None:
        self._answer("steps.sleep", {"name": name})

    def wait_for(self, event: str, options: str) -> str | None:
        key = json.loads(options).get("key", "")
        listed = self._answer("steps.wait", {"name": event, "key": key})
        # The brackets tell a timeout, `[]`, from a payload of null.
        return listed.strip()[1:-1].strip() or None

    def call(self, name: str, job: str, payloads: str, options: str) -> str:
        return self._answer("steps.call", {"name": name, "job": job})

    def _answer(self, call: str, request: dict[str, object]) -> str:
        try:
            return str(self.recording.take(call, request).give())
        except Failure as refusal:
            is_lasting = refusal.kind in ("permanent", "unknown-job", "follow-ups")
            self.ending.end("permanent" if is_lasting else "retry", refusal.message)
