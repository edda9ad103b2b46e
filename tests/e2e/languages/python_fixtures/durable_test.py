"""Tests of waits in `jobwick.testing`. They run under pytest, in the probes' plugin's folder."""

import asyncio
import gc
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import Any

import durable
import pytest
from jobwick import CallFailed, Context, Permanent, Retry
from jobwick.testing import Call, Emitted, Harness, replay

CASES = json.loads(Path("durable_cases.json").read_bytes())
SITE = "https://site.test"
DAY = timedelta(days=1)


def shop() -> Harness:
    """A harness that answers as the site and the children in durable.py do."""
    harness = Harness(vars={"site": SITE}).http("POST", f"{SITE}/report")
    return harness.child("ship", lambda n: durable.ship(Context(), n)).child_hangs("hang")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_cases_that_a_worker_also_runs(case: dict[str, Any]) -> None:
    harness = shop()
    for event, key, payload in case.get("events", []):
        harness.event(event, payload, key=key)
    handler, payload = durable.HANDLERS[case["job"]], case.get("payload", {})
    runs = [harness.run(handler, payload)]
    if runs[0].outcome == "retry":
        runs.append(harness.run(handler, payload))

    last = runs[-1]
    assert last.outcome == ("permanent" if "error" in case else "ok"), last.message
    assert last.result == case.get("result")
    assert case.get("error", "") in last.message
    reports = [request.json()[1] for run in runs for request in run.requests]
    reports += [job.payload[1] for run in runs for job in run.enqueued]
    assert sorted(reports) == sorted(case.get("reports", []))


def test_a_run_lists_its_steps_and_calls() -> None:
    assert shop().run(durable.poll).steps == ["look-0", "pause", "look-1", "pause", "no time"]
    calls = shop().run(durable.fulfil, [4, 5]).calls
    assert calls == [Call("parcels", "ship", 4), Call("parcels", "ship", 5)]


@pytest.mark.parametrize(
    ("after", "payload", "hours"), [(0, "yes", 0), (DAY / 2, "yes", 12), (2 * DAY, None, 24)]
)
def test_the_event_or_the_timeout_wins_and_moves_the_clock(
    after: timedelta, payload: str | None, hours: int
) -> None:
    def wait(cx: Context, _: None) -> list[object]:
        began = cx.once("began", lambda: cx.now().timestamp())
        return [cx.wait_for("paid", timeout=DAY), round((cx.now().timestamp() - began) / 3600)]

    harness = Harness().event("paid", "with a key", key=1).event("paid", "yes", after=after)
    assert harness.run(wait).result == [payload, hours]


def test_a_job_sleeps_until_the_test_sends_its_event() -> None:
    harness = Harness()
    run = harness.run(durable.approval, "7")
    assert run.outcome == "sleeping"
    assert run.message == 'the job waits for the event "approved" with the key "7"'
    assert harness.event("approved", "yes", key=7).run(durable.approval, "7").result == "yes"


def test_a_child_that_hangs_is_started_once() -> None:
    harness = Harness().child_hangs("ship")
    first, second = harness.run(durable.ship_one, 1), harness.run(durable.ship_one, 1)
    assert (first.outcome, len(first.calls)) == ("sleeping", 1)
    assert (second.outcome, len(second.calls)) == ("sleeping", 0)


def test_answers_to_calls_come_in_turn_and_the_last_repeats() -> None:
    def ask(cx: Context, _: None) -> object:
        with pytest.raises(CallFailed) as failed:
            cx.call_all("all", "ship", range(4))
        return [each.result or each.error for each in failed.value.outcomes]

    harness = Harness().child("ship", "a").child_fails("ship", "lost").child("ship", str)
    assert harness.run(ask).result == ["a", {"kind": "error", "message": "lost"}, "2", "3"]


def test_a_childs_traceback_is_only_in_its_outcome() -> None:
    def ask(cx: Context, _: None) -> object:
        with pytest.raises(CallFailed) as failed:
            cx.call("parcel", "ship")
        return [str(failed.value), failed.value.outcomes[0].error]

    message, error = Harness().child_fails("ship", "lost\nTraceback").run(ask).result
    assert message == 'the call "parcel" failed: the job ship child-1: lost'
    assert error["message"] == "lost\nTraceback"


def test_a_call_with_no_answer_fails_the_test() -> None:
    with pytest.raises(AssertionError, match=r"the job ship; add one with `Harness\.child`"):
        Harness().run(durable.ship_one, 1)


def test_a_result_that_does_not_fit_fails_for_good() -> None:
    run = Harness().child("ship", {}).run(durable.fulfil, [1])
    assert run.outcome == "permanent"
    assert run.message.startswith("bad call result: missing field `number`")


def test_an_event_is_emitted_once() -> None:
    assert Harness().run(durable.approve, 7).events == [Emitted("approved", "7", {"by": 2**64})]


def test_the_key_of_an_enum_member_is_its_value() -> None:
    class Region(str, Enum):  # noqa: UP042
        NORTH = "north"

    harness = Harness().event("approved", "yes", key=Region.NORTH)
    assert harness.run(durable.approval, "north").result == "yes"


def test_only_a_step_keeps_its_events_through_a_failure() -> None:
    def tell(cx: Context, _: None) -> None:
        cx.once("tell", lambda: cx.emit("inside"))
        if cx.attempt == 1:
            cx.emit("outside")
            raise Retry("not yet")

    harness = Harness()
    assert harness.run(tell).events == []
    assert harness.run(tell).events == [Emitted("inside", None, {})]


def test_a_sleep_and_a_step_may_share_a_name() -> None:
    def both(cx: Context, _: None) -> int:
        cx.sleep("a", DAY)
        return cx.once("a", lambda: 5)

    run = Harness().run(both)
    assert (run.result, run.steps) == (5, ["a", "a"])


def test_what_a_handler_does_after_a_suspension_does_not_show() -> None:
    def catch(cx: Context, _: None) -> str:
        try:
            cx.sleep("pause", DAY)
        except BaseException:
            print("caught")
            with suppress(BaseException):
                cx.enqueue("note")
            return "swallowed"
        return "woke"

    run = Harness().run(catch)
    assert (run.result, run.logs, run.enqueued) == ("woke", [], [])


def test_a_loop_that_catches_everything_is_left() -> None:
    def insist(cx: Context, _: None) -> str:
        while True:
            with suppress(BaseException):
                with suppress(BaseException):
                    cx.sleep("first", DAY)
                cx.sleep("second", DAY)
                return "woke"

    tracer = sys.gettrace()
    assert Harness().run(insist).result == "woke"
    assert sys.gettrace() is tracer


def test_a_task_that_a_suspension_cut_off_does_nothing_later() -> None:
    async def bystander(cx: Context) -> None:
        try:
            await asyncio.sleep(60)
        finally:
            try:
                await asyncio.sleep(1)
            finally:
                cx.mail(to="a@example.com", subject="Done")

    async def both(cx: Context, _: None) -> None:
        gc.collect()
        async with asyncio.TaskGroup() as group:
            group.create_task(bystander(cx))
            await asyncio.sleep(0)
            cx.sleep("pause", DAY)

    run = Harness().run(both)
    assert (run.outcome, len(run.mails), run.logs) == ("ok", 1, [])


def test_an_endless_loop_of_waits_fails_for_good() -> None:
    def forever(cx: Context, _: None) -> None:
        while True:
            cx.enqueue("note")
            cx.sleep("pause", DAY)

    run = Harness().run(forever)
    assert (run.outcome, run.message) == ("permanent", "the job has waited more than 10000 times")
    assert len(run.steps) == len(run.enqueued) == 10_000


def test_a_wait_after_a_transaction_is_allowed() -> None:
    def pay(cx: Context, _: None) -> None:
        with cx.sql("shop").transaction():
            pass
        cx.sleep("pause", DAY)

    assert Harness().run(pay).outcome == "ok"


MISUSES: dict[str, Callable[[Any], object]] = {
    "not nan": lambda cx: cx.sleep("a", float("nan")),
    "not '5'": lambda cx: cx.sleep("a", "5"),
    "a sleep's length must be": lambda cx: cx.sleep("a", None),
    "at most ten years": lambda cx: cx.sleep("a", 4000 * DAY),
    "a step's name must have 1 to 512 bytes": lambda cx: cx.sleep("", DAY),
    "a timeout must be": lambda cx: cx.call("a", "ship", timeout=float("inf")),
    "key must be a str or an int, not None": lambda cx: cx.wait_for("paid", key=None),
    "key must be a str or an int, not 1.5": lambda cx: cx.emit("paid", key=1.5),
    "there is no option `timeout_ms`": lambda cx: cx.wait_for("paid", timeout_ms=1),
    "takes a list of payloads": lambda cx: cx.call_all("a", "ship", {"order": 7}),
    "for one payload, use `cx.call`": lambda cx: cx.call_all("a", "ship", 7),
    "the step's name, then a job type": lambda cx: cx.call("ship", {"order": 7}),
    "is not a valid name": lambda cx: cx.emit("not a name"),
    "`cx.call` is called inside": lambda cx: cx.once("a", lambda: cx.call("b", "ship")),
}


@pytest.mark.parametrize("problem", MISUSES)
def test_a_misuse_fails_for_good(problem: str) -> None:
    def misuse(cx: Context, _: None) -> None:
        MISUSES[problem](cx)

    run = Harness().run(misuse)
    assert run.outcome == "permanent"
    assert problem in run.message.splitlines()[0]


def test_an_event_cannot_slip_into_another_tasks_step() -> None:
    async def slow() -> None:
        await asyncio.sleep(1)

    async def beside(cx: Context, _: None) -> None:
        step = asyncio.create_task(cx.once("slow", slow))
        await asyncio.sleep(0)
        with pytest.raises(Permanent, match='an event is emitted while the step "slow" is pending'):
            cx.emit("paid")
        await step

    run = Harness().run(beside)
    assert (run.outcome, run.events) == ("ok", [])


def recorded(folder: Path, *calls: tuple[str, dict[str, str], dict[str, object]]) -> Path:
    """Writes a recording of the job with the payload 7. A call is a name, request and answer."""
    listed = [{"call": c, "request": asked, "answer": got, "took_ms": 0} for c, asked, got in calls]
    settings = {"attempts": 1, "vars": {}}
    recording = {"v": 1, "attempt": 1, "settings": settings, "seed": "00" * 32, "times": []}
    job = {"id": "1", "job": "test", "payload": 7}
    file = folder / "waits.json"
    file.write_text(json.dumps({"job": job, "recording": {**recording, "calls": listed}}))
    return file


def test_a_replay_gives_the_recorded_answers(tmp_path: Path) -> None:
    file = recorded(
        tmp_path,
        ("steps.sleep", {"name": "pause"}, {"ok": "null"}),
        ("steps.wait", {"name": "paid", "key": "7"}, {"ok": "[[1]]"}),
        ("steps.wait", {"name": "paid", "key": ""}, {"ok": "[]"}),
        ("steps.call", {"name": "parcel", "job": "ship"}, {"ok": '[{"id": "a", "result": 8}]'}),
    )
    assert replay(durable.late_failure, file).message.startswith("saw [1], None and 8\n")


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [("unknown-job", "permanent"), ("follow-ups", "permanent"), ("error", "retry")],
)
def test_a_recorded_refusal_ends_the_replay(tmp_path: Path, kind: str, outcome: str) -> None:
    def catch(cx: Context, _: None) -> None:
        with suppress(BaseException):
            cx.call("parcel", "ship")

    refusal: dict[str, object] = {"error": {"kind": kind, "message": "refused"}}
    file = recorded(tmp_path, ("steps.call", {"name": "parcel", "job": "ship"}, refusal))
    run = replay(catch, file)
    assert (run.outcome, run.message) == (outcome, "refused")


def test_a_wait_past_the_recording_fails_the_test(tmp_path: Path) -> None:
    with pytest.raises(AssertionError, match="went past the recording"):
        replay(durable.late_failure, recorded(tmp_path))
