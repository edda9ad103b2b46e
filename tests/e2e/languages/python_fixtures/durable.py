"""Handlers that sleep, wait for events and call other jobs. The harness and a worker run them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from jobwick import CallFailed, Context, Permanent, Retry

MOMENT = 0.05


@dataclass
class Payment:
    total: Decimal


@dataclass
class Parcel:
    number: int


def report(cx: Context, text: str) -> None:
    """An effect that the test can see, and that is repeated unless it is in a step."""
    cx.http.post(f"{cx.require_var('site')}/report", json=[cx.job_id, text])


def follow_up(cx: Context, text: str) -> str:
    return cx.enqueue("noted", [cx.job_id, f"follow-up {text}"])


def noted(cx: Context, note: list[str]) -> None:
    cx.http.post(f"{cx.require_var('site')}/report", json=note)


def ship(cx: Context, number: int) -> Parcel:
    if number < 0:
        raise Permanent("no such parcel")
    return Parcel(number + 1)


def hang(cx: Context, _: None) -> None:
    cx.wait_for("never")


def poll(cx: Context, _: None) -> int:
    report(cx, "top")
    for turn in range(2):
        cx.once(f"look-{turn}", lambda: report(cx, "look"))
        cx.sleep("pause", MOMENT)
    cx.sleep("no time", -1)
    return cx.attempt


def stubborn(cx: Context, _: None) -> str:
    while True:
        try:
            cx.sleep("pause", MOMENT)
            return "woke"
        except BaseException:
            with suppress(BaseException):
                report(cx, "caught")
        finally:
            with suppress(BaseException):
                report(cx, "finally")


def checkout(cx: Context, order: int) -> list[object]:
    payments = [cx.wait_for("paid", key=order, timeout=MOMENT, into=Payment) for _ in range(3)]
    return [payment and str(payment.total) for payment in payments]


def approval(cx: Context, order: str) -> object:
    return cx.wait_for("approved", key=order)


def approve(cx: Context, order: int) -> None:
    cx.emit("approved", {"by": 2**64}, key=order)
    cx.sleep("pause", MOMENT)


def fulfil(cx: Context, numbers: list[int]) -> object:
    try:
        return [parcel.number for parcel in cx.call_all("parcels", "ship", numbers, into=Parcel)]
    except CallFailed as failed:
        cx.once("refund", lambda: report(cx, "refund"))
        cx.sleep("pause", MOMENT)
        outcomes = [each.error["kind"] if each.error else each.result for each in failed.outcomes]
        return [failed.job, failed.kind, str(failed).replace(failed.id, "ID"), outcomes]


def ship_one(cx: Context, number: int) -> object:
    return cx.call("parcel", "ship", number)


def impatient(cx: Context, _: None) -> object:
    try:
        return cx.call("slow", "hang", timeout=MOMENT)
    except CallFailed as failed:
        return failed.kind


def announce(cx: Context, _: None) -> list[object]:
    ids = [follow_up(cx, "twice"), follow_up(cx, "twice")]
    first_ids = cx.once("ids", lambda: ids)
    cx.once("inside", lambda: follow_up(cx, "inside"))
    cx.sleep("pause", MOMENT)
    follow_up(cx, "later")
    if cx.attempt == 1:
        raise Retry("not yet")
    cx.sleep("pause", MOMENT)
    return [ids == first_ids, len(set(ids)), cx.attempt, cx.max_attempts]


async def side_by_side(cx: Context, _: None) -> object:
    async def one(number: int) -> int:
        try:
            await asyncio.sleep(0)
            return cx.call(f"parcel-{number}", "ship", number, into=Parcel).number
        finally:
            report(cx, f"finally {number}")

    return await asyncio.gather(one(1), one(2))


async def misuse(cx: Context, how: str) -> None:
    async def slow() -> None:
        await asyncio.sleep(MOMENT)

    match how:
        case "inside":
            cx.once("outer", lambda: cx.sleep("pause", MOMENT))
        case "beside":
            step = asyncio.create_task(cx.once("slow", slow))
            await asyncio.sleep(0)
            cx.wait_for("paid")
            await step
        case "transaction":
            with suppress(BaseException), cx.sql("shop").transaction():
                cx.sleep("pause", MOMENT)
        case "name":
            with suppress(BaseException):
                cx.wait_for("not a name")


def late_failure(cx: Context, order: int) -> None:
    cx.sleep("pause", MOMENT)
    paid = cx.wait_for("paid", key=order)
    unpaid = cx.wait_for("paid", timeout=MOMENT)
    raise Permanent(f"saw {paid}, {unpaid} and {cx.call('parcel', 'ship', order)}")


ALL: list[Callable[[Context, Any], object]] = [
    *(noted, ship, hang, poll, stubborn, checkout, approval, approve, fulfil, ship_one),
    *(impatient, announce, side_by_side, misuse, late_failure),
]
HANDLERS = {handler.__name__.replace("_", "-"): handler for handler in ALL}
