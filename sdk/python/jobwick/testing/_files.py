"""The host's `files` for one attempt, answered from a recording or else from the test's folders."""

# JSON is `Any`, as it is in the standard library.
# ruff: noqa: ANN401

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from .._host import Failure
from .._json import dumps
from ._answers import Recording, body_bytes
from ._folders import Folder, StoredFile, bare_key, problem_with_key
from ._handles import Handles
from ._transfers import Clock

# These are the runner's.
_PIECE_BYTES = 2**20
_PAGE_FILES = 1000
_MOST_OPEN = 64
_SHORTEST_LINK_MS = 1000
_LONGEST_LINK_MS = 7 * 24 * 3600 * 1000


@dataclass
class _Reading:
    name: str
    key: str
    size: int = 0
    position: int = 0
    content: bytes = b""
    """Empty in a replay."""


@dataclass
class _Writing:
    name: str
    key: str
    content_type: str | None
    pieces: list[bytes] = field(default_factory=list)


def _entry(file: StoredFile) -> dict[str, object]:
    return {"key": file.key, "size": file.size, "modified": file.modified}


class Files:
    """Each public method has the name of the call that it answers."""

    def __init__(
        self, folders: defaultdict[str, Folder], clock: Clock, recording: Recording | None
    ) -> None:
        self._folders = folders
        self._clock = clock
        self._recording = recording
        # Reads and writes share one limit, and the SDK never takes one for the other.
        self._handles: Handles[Any] = Handles(_MOST_OPEN, "files")

    def _ask(self, call: str, request: dict[str, Any], act: Callable[[Folder], object]) -> Any:
        # The runner refuses a bad key before it records the call.
        if "key" in request and (problem := problem_with_key(request["key"])):
            raise Failure("permanent", problem)
        if self._recording:
            return self._recording.take(f"files.{call}", request).give()
        folder = self._folders[request["name"]]
        if folder.is_down:
            raise Failure("error", f"cannot reach the files {request['name']}")
        return act(folder)

    def stat(self, name: str, key: str) -> Any:
        def describe(folder: Folder) -> str | None:
            file = folder.get(key)
            return dumps(_entry(file) | {"content_type": file.content_type}) if file else None

        return self._ask("stat", {"name": name, "key": key}, describe)

    def page(self, name: str, prefix: str, after: str | None) -> Any:
        def describe(folder: Folder) -> str:
            files = folder.listed(prefix, after or "")
            page = files[:_PAGE_FILES]
            last = page[-1].key if len(files) > len(page) else None
            return dumps({"files": [_entry(file) for file in page], "next": last})

        return self._ask("list", {"name": name, "prefix": prefix, "after": after}, describe)

    def delete(self, name: str, key: str) -> None:
        self._ask("delete", {"name": name, "key": key}, lambda folder: folder.delete(key))

    def link(self, name: str, key: str, options: str) -> Any:
        expires_ms = json.loads(options).get("expires_ms", _SHORTEST_LINK_MS)
        if not _SHORTEST_LINK_MS <= expires_ms <= _LONGEST_LINK_MS:
            raise Failure("permanent", "a link lasts from 1 second to 7 days")
        link = f"https://files.test/{quote(name)}/{quote(bare_key(key))}"
        return self._ask("url", {"name": name, "key": key}, lambda _: link)

    def open(self, name: str, key: str, options: str) -> tuple[int, int] | None:
        self._handles.check_room()
        given = json.loads(options)
        offset, length = given.get("offset", 0), given.get("length")
        reading = _Reading(name, key)

        def start(folder: Folder) -> int | None:
            file = folder.get(key)
            if file is None:
                return None
            reading.content = file.content[offset:][:length]
            return len(reading.content)

        request = {"name": name, "key": key, "offset": offset, "length": length}
        size = self._ask("open", request, start)
        if size is None:
            return None
        reading.size = size
        return self._handles.add(reading), size

    def read(self, handle: int) -> bytes | None:
        with self._handles.using(handle) as reading:
            start = reading.position
            if start >= reading.size:
                self.close(handle)
                return None
            reading.position += _PIECE_BYTES
            request = {"name": reading.name, "key": reading.key, "position": start}
            piece = reading.content[start : reading.position]
            return body_bytes(self._ask("read", request, lambda _: piece))

    def create(self, name: str, key: str, options: str) -> int:
        self._handles.check_room()
        self._ask("create", {"name": name, "key": key}, lambda _: None)
        return self._handles.add(_Writing(name, key, json.loads(options).get("content_type")))

    def write_latin1(self, handle: int, piece: str) -> None:
        with self._handles.using(handle) as writing:
            request = {"name": writing.name, "key": writing.key}
            # A recording has only the writes that failed. One that comes after another call for
            # this key belongs to a later writer.
            calls = ("files.create", "files.write", "files.finish")
            if not self._recording or self._recording.first_of(calls, request) == "files.write":
                self._ask(
                    "write", request, lambda _: writing.pieces.append(piece.encode("latin-1"))
                )

    def finish(self, handle: int) -> None:
        with self._handles.using(handle) as writing:

            def store(folder: Folder) -> None:
                content = b"".join(writing.pieces)
                folder.store(writing.key, content, writing.content_type, self._clock.wall_us)

            self._ask("finish", {"name": writing.name, "key": writing.key}, store)
        self.close(handle)

    def close(self, handle: int) -> None:
        self._handles.close(handle)
