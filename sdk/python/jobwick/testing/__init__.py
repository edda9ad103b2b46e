"""Runs a handler under pytest, against scripted answers and with no runner.

    harness = Harness(vars={"crm": "https://crm.test"})
    harness.http("GET", "https://crm.test/users/7", json={"email": "a@example.com"})
    run = harness.run(greet, {"user": 7})
    assert run.outcome == "ok"
    assert run.mails[0]["to"] == ["a@example.com"]

A request or a query that has no scripted answer fails the test. The harness knows no grants and few
limits; `jobwick run` checks those.
"""

from ._folders import StoredFile
from ._harness import Harness, replay
from ._run import Call, Emitted, Enqueued, Request, Run, Statement

__all__ = [
    "Call",
    "Emitted",
    "Enqueued",
    "Harness",
    "Request",
    "Run",
    "Statement",
    "StoredFile",
    "replay",
]
