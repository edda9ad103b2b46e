"""Tests of `jobwick.testing`. They run under pytest, in the folder of the probes' plugin."""

import asyncio
import json
import os
import socket
import time
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import httpx
import ordinary
import probes
import pytest
import requests
from act import act
from jobwick import Context
from jobwick.testing import Harness, replay

CASES = json.loads(Path("harness-cases.json").read_bytes())["cases"]
SITE = "https://site.test"


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_shared_cases_hold(case: dict[str, Any]) -> None:
    harness = Harness(vars={"site": SITE, "colour": "teal"}, secrets={"token": "hunter2-hunter3"})
    for method, path, status, headers, body in case.get("http", []):
        harness.http(method, SITE + path, status, body, headers=headers)
    for attempt in case["attempts"]:
        run = harness.run(act, case["attempts"])
        assert run.outcome == attempt["outcome"], run.message
        assert run.result == attempt.get("result")
        assert attempt.get("message", "") in run.message
        assert [job.payload for job in run.enqueued] == attempt.get("enqueued", [])
        assert [to for mail in run.mails for to in mail["to"]] == attempt.get("mails", [])


def test_every_client_gets_the_scripted_answer() -> None:
    async def post(cx: Context, url: str) -> list[object]:
        async with httpx.AsyncClient() as client:
            last = await client.post(url, json=5)
        return [
            cx.http.post(url, json=1).json(),
            json.load(urlopen(url, b"2")),
            requests.post(url, data=iter([b"3"])).json(),
            httpx.post(url, json=4).json(),
            last.json(),
        ]

    url = f"{SITE}/orders?page=2"
    run = Harness().http("POST", url, json={"id": 7}).run(post, url)
    assert run.result == [{"id": 7}] * 5, run.message
    assert [request.json() for request in run.requests] == [5, 1, 2, 3, 4]


def test_a_site_that_is_down_raises_what_each_client_would() -> None:
    run = Harness().http_down("GET", SITE).run(ordinary.faults, SITE)
    names = [name for name, _ in run.result.values()]
    assert names == ["URLError", "ConnectionError", "ConnectError", "ConnectError"]


@pytest.mark.parametrize("client", ordinary.CLIENTS)
def test_a_request_with_no_answer_fails_the_test(client: str) -> None:
    def get(cx: Context, url: str) -> None:
        ordinary.CLIENTS[client](url)

    with pytest.raises(AssertionError, match=f"no answer is scripted for GET {SITE}/a"):
        Harness().run(get, f"{SITE}/a")


def test_a_sleep_moves_the_clock_and_takes_no_time() -> None:
    async def rest(cx: Context, _: None) -> float:
        began = cx.now()
        time.sleep(3600)
        await asyncio.sleep(3600)
        return (cx.now() - began) / timedelta(hours=1)

    assert Harness().run(rest).result == pytest.approx(2)


def test_the_process_is_left_as_it_was() -> None:
    def read(cx: Context, _: None) -> object:
        return dict(os.environ)

    before = dict(os.environ), socket.socket, time.sleep, time.time
    assert Harness(vars={"colour": "teal"}).run(read).result == {"colour": "teal"}
    assert (dict(os.environ), socket.socket, time.sleep, time.time) == before


def test_logs_queries_and_waits_can_be_seen() -> None:
    def pay(cx: Context, _: None) -> object:
        with cx.sql("shop").transaction() as db:
            return db.query_one("SELECT total FROM orders WHERE id = $1", 7, into=int)

    harness = Harness(secrets={"token": "t"}).sql("shop", "FROM orders", [{"total": 5}])
    paid = harness.run(pay)
    assert paid.result == 5
    assert [each.parameters for each in paid.statements] == [[], [7], []]
    logs = [("info", "plain é 1"), ("warn", "2 left"), ("error", "token t")]
    assert harness.run(probes.logs).logs == logs
    assert harness.run(probes.end, "snooze").wait == timedelta(hours=3)


def test_text_follows_the_charset() -> None:
    def read(cx: Context, _: None) -> str:
        return cx.http.get(SITE).text

    page = b'<meta charset="ISO-8859-1">\x80'
    harness = Harness().http("GET", SITE, body=page, headers={"content-type": "text/html"})
    assert harness.run(read).result.endswith("€")


def test_progress_takes_ints_and_floats() -> None:
    def report(cx: Context, _: None) -> None:
        cx.progress(0.5, 10)
        cx.progress(3, 10)

    assert Harness().run(report).progress == [(0.5, 10), (3, 10)]


@pytest.mark.parametrize(
    ("done", "total", "message"),
    [
        ("3", 10, "TypeError: progress: `done` must be an int or a float, not str"),
        (3, True, "TypeError: progress: `total` must be an int or a float, not bool"),
        (-1, 10, "ValueError: progress: `done` must be finite and at least 0, not -1"),
        (float("nan"), 10, "ValueError: progress: `done` must be finite"),
        (3, float("inf"), "ValueError: progress: `total` must be finite"),
        (3, 10**400, "ValueError: progress: `total` must be finite"),
    ],
)
def test_progress_refuses_what_is_no_amount(done: float, total: float, message: str) -> None:
    def report(cx: Context, _: None) -> None:
        cx.progress(done, total)

    run = Harness().run(report)
    assert run.message.startswith(message)
    assert run.progress == []


def recorded_gets(folder: Path, *bodies: str) -> Path:
    """Writes a recording with a GET of the site for each of `bodies`: `kept` or `discarded`."""
    head = {"status": 200, "url": f"{SITE}/a", "headers": []}
    calls = [
        {
            "call": "http",
            "request": {"method": "GET", "url": f"{SITE}/a", "discard_body": body == "discarded"},
            "answer": {"ok": {**head, "body": "hello" if body == "kept" else ""}},
            "took_ms": 1,
        }
        for body in bodies
    ]
    settings = {"attempts": 1, "vars": {}}
    recording = {"v": 1, "attempt": 1, "settings": settings, "seed": "00" * 32, "times": []}
    job = {"id": "1", "job": "test", "payload": {}}
    file = folder / "gets.json"
    file.write_text(json.dumps({"job": job, "recording": {**recording, "calls": calls}}))
    return file


@pytest.mark.parametrize("body", ["kept", "discarded"])
def test_a_replay_allows_a_new_timeout_and_a_body_that_is_now_discarded(
    tmp_path: Path, body: str
) -> None:
    def ping(cx: Context, _: None) -> str:
        return cx.http.get(f"{SITE}/a", timeout=5, discard_body=True).text

    assert replay(ping, recorded_gets(tmp_path, body)).result == ""


def test_a_replay_gives_a_body_only_from_a_call_that_kept_it(tmp_path: Path) -> None:
    def via_context(cx: Context, _: None) -> str:
        return cx.http.get(f"{SITE}/a").text

    def via_requests(cx: Context, _: None) -> object:
        return requests.get(f"{SITE}/a").text

    for read in (via_context, via_requests):
        assert replay(read, recorded_gets(tmp_path, "discarded", "kept")).result == "hello"
        with pytest.raises(AssertionError, match=f"{SITE}/a, which the recorded call discarded"):
            replay(read, recorded_gets(tmp_path, "discarded"))
