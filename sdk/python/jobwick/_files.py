"""The folders and buckets that a job type is granted."""

from __future__ import annotations

import builtins
import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict, Unpack, overload

from . import _host
from ._download import Download, MissingFile
from ._host import check_options, valid_text
from ._json import dumps
from ._outcomes import Duration, Permanent, millis
from ._upload import FileWriter, TextFileWriter, Upload

_READ_BUFFER_BYTES = 2**16


@dataclass(frozen=True)
class FileEntry:
    """A file in a list."""

    key: str
    size: int
    modified: datetime


@dataclass(frozen=True)
class FileInfo(FileEntry):
    content_type: str


class TextOptions(TypedDict, total=False):
    errors: str | None
    """As for `open`."""
    newline: str | None
    """As for `open`, but the default is `""`: line ends stay as they are, which `csv` needs."""


def _key(key: str) -> str:
    """A path serves as a key, but `None` must not become the key "None"."""
    return valid_text(os.fsdecode(key))


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        raise Permanent(f"`{name}` must be a whole number of bytes, not {value!r}")


def _text_settings(
    text: bool, encoding: str | None, options: TextOptions
) -> tuple[str, str | None, str | None] | None:
    """The encoding, `errors` and `newline` of a text file, or `None` for a binary one."""
    check_options(options, TextOptions)
    if text or encoding:
        return encoding or "utf-8", options.get("errors"), options.get("newline", "")
    for name in options:
        raise Permanent(f"the option `{name}` needs `text=True` or an `encoding`")
    return None


class Files:
    """One folder or bucket. A key is a path inside it, such as `reports/2030/may.csv`."""

    def __init__(self, name: str) -> None:
        self._name = valid_text(name)

    def get(self, key: str) -> bytes | None:
        """The whole file, or `None` if there is none. For a large one, use `read`."""
        try:
            with Download(self._name, _key(key)) as download:
                return download.readall()
        except MissingFile:
            return None

    def put(
        self,
        key: str,
        content: str | bytes | bytearray | memoryview,
        *,
        content_type: str | None = None,
    ) -> None:
        """Stores a file, or replaces it. Text is written as UTF-8.

        `content_type` is guessed from the key unless given. A folder always guesses.
        """
        with self.write(key, content_type=content_type) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def stat(self, key: str) -> FileInfo | None:
        """What is known about a file, or `None` if there is none."""
        answer = _host.call("files.stat", self._name, _key(key))
        if answer is None:
            return None
        file = json.loads(answer)
        modified = datetime.fromisoformat(file["modified"])
        return FileInfo(file["key"], file["size"], modified, file["content_type"])

    def list(self, prefix: str = "") -> builtins.list[FileEntry]:
        """Every file whose key starts with this text, at any depth, in the order of the keys."""
        return [*self.scan(prefix)]

    def scan(self, prefix: str = "") -> Iterator[FileEntry]:
        """As `list`, but it fetches a page at a time, as the loop goes on."""
        after = None
        while True:
            page = json.loads(_host.call("files.page", self._name, _key(prefix), after))
            for file in page["files"]:
                yield FileEntry(file["key"], file["size"], datetime.fromisoformat(file["modified"]))
            after = page.get("next")
            if after is None:
                return

    def delete(self, key: str) -> None:
        """It is no error if there is no such file."""
        _host.call("files.delete", self._name, _key(key))

    def url(self, key: str, *, expires: Duration | None = None) -> str:
        """A signed link to download the file. It lasts an hour, or from 1 second to 7 days."""
        options = {} if expires is None else {"expires_ms": millis(expires)}
        return str(_host.call("files.link", self._name, _key(key), dumps(options)))

    @overload
    def read(
        self, key: str, *, offset: int = 0, length: int | None = None, text: Literal[False] = False
    ) -> io.BufferedReader: ...
    @overload
    def read(
        self,
        key: str,
        *,
        offset: int = 0,
        length: int | None = None,
        text: Literal[True],
        encoding: str | None = None,
        **options: Unpack[TextOptions],
    ) -> io.TextIOWrapper: ...
    @overload
    def read(
        self,
        key: str,
        *,
        offset: int = 0,
        length: int | None = None,
        encoding: str,
        **options: Unpack[TextOptions],
    ) -> io.TextIOWrapper: ...
    def read(
        self,
        key: str,
        *,
        offset: int = 0,
        length: int | None = None,
        text: bool = False,
        encoding: str | None = None,
        **options: Unpack[TextOptions],
    ) -> io.BufferedReader | io.TextIOWrapper:
        """Opens a file of any size, as a file object that can seek. Raises `MissingFile`.

        It is binary, or text with `text=True` (UTF-8) or an `encoding`. With `offset` or `length`,
        it holds only that range of bytes.
        """
        as_text = _text_settings(text, encoding, options)
        _check_count("offset", offset)
        if length is not None:
            _check_count("length", length)
        download = Download(self._name, _key(key), offset, length)
        binary: io.BufferedReader = io.BufferedReader(download, _READ_BUFFER_BYTES)
        return io.TextIOWrapper(binary, *as_text) if as_text else binary

    @overload
    def write(
        self, key: str, *, content_type: str | None = None, text: Literal[False] = False
    ) -> FileWriter: ...
    @overload
    def write(
        self,
        key: str,
        *,
        content_type: str | None = None,
        text: Literal[True],
        encoding: str | None = None,
        **options: Unpack[TextOptions],
    ) -> TextFileWriter: ...
    @overload
    def write(
        self,
        key: str,
        *,
        content_type: str | None = None,
        encoding: str,
        **options: Unpack[TextOptions],
    ) -> TextFileWriter: ...
    def write(
        self,
        key: str,
        *,
        content_type: str | None = None,
        text: bool = False,
        encoding: str | None = None,
        **options: Unpack[TextOptions],
    ) -> FileWriter | TextFileWriter:
        """Starts a file of any size, as a file object. It is binary or text, as for `read`.

        The file appears, whole, when the writer's `with` block ends with no exception. Without a
        block it appears at `close()`. A writer that is only dropped stores nothing.
        """
        as_text = _text_settings(text, encoding, options)
        binary = FileWriter(Upload(self._name, _key(key), content_type))
        try:
            return TextFileWriter(binary, *as_text) if as_text else binary
        except BaseException:
            binary.discard()
            raise
