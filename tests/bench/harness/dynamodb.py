"""A proxy that counts DynamoDB calls, and the write units that AWS would charge for them."""

import base64
import json
import math
import time
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

from harness.servers import Message, serve
from harness.session import Session


def size(attributes: dict[str, dict[str, str]]) -> int:
    """By AWS's rules, for the three types that Jobwick stores."""
    total = 0
    for name, typed in attributes.items():
        ((kind, value),) = typed.items()
        total += len(name.encode())
        if kind == "N":
            total += math.ceil(len(value) / 2) + 1
        else:
            total += len(base64.b64decode(value) if kind == "B" else value.encode())
    return total


def item_units(write: dict[str, Any]) -> int:
    item = write.get("Item") or write["Key"] | write.get("ExpressionAttributeValues", {})
    return math.ceil(size(item) / 1024)


def write_units(action: str, request: dict[str, Any]) -> int:
    """A write whose condition fails is charged too."""
    if action in ("PutItem", "UpdateItem", "DeleteItem"):
        return item_units(request)
    if action == "TransactWriteItems":
        return 2 * sum(item_units(w) for entry in request["TransactItems"] for w in entry.values())
    if action == "BatchWriteItem":
        entries = (entry for table in request["RequestItems"].values() for entry in table)
        return sum(item_units(write) for entry in entries for write in entry.values())
    return 0


class Meter:
    def __init__(self, session: Session, upstream: str) -> None:
        self._upstream = upstream.removeprefix("http://")
        self._calls: list[tuple[int, int]] = []
        self.url = serve(session, self._forward)

    def _forward(self, path: str, request: Message) -> Message:
        action = request.headers["x-amz-target"].partition(".")[2]
        self._calls.append((time.time_ns(), write_units(action, json.loads(request.body))))
        with closing(HTTPConnection(self._upstream, timeout=60)) as connection:
            connection.request("POST", path, request.body, request.headers)
            answer = connection.getresponse()
            headers = {"content-type": "application/x-amz-json-1.0"}
            return Message(answer.read(), headers, answer.status)

    def calls(self, from_ns: float, to_ns: float) -> int:
        return sum(from_ns <= when <= to_ns for when, _ in self._calls)

    def units(self) -> int:
        return sum(units for _, units in self._calls)
