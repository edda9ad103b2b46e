"""The harness's files, which last from run to run, and the runner's rules for their keys."""

import mimetypes
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import PurePosixPath

from .._files import FileInfo
from .._json import dumps

_LONGEST_KEY = 1024
# Python's own table lacks these, at least in some versions.
_MORE_CONTENT_TYPES = {
    ".gz": "application/gzip",
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class StoredFile(FileInfo):
    content: bytes = field(repr=False)

    @property
    def text(self) -> str:
        """The content, as UTF-8."""
        return self.content.decode()


def bare_key(key: str) -> str:
    """As on the runner, a folder stands for a whole bucket: `s3://BUCKET/KEY` means KEY."""
    return re.sub(r"^s3://[^/]*/", "", key)


def _why_invalid(key: str) -> str | None:
    parts = key.split("/")
    if not 1 <= len(key.encode()) <= _LONGEST_KEY:
        return "it must have 1 to 1,024 bytes"
    if re.search(r"[\x00-\x1f\x7f]", key):
        return "it has a control character"
    if "" in parts:
        return "it starts or ends with a slash, or has two in a row"
    if "." in parts or ".." in parts:
        return "no part of it may be `.` or `..`"
    if parts[0].lower() == ".jobwick-partial":
        return "that folder is for writes that have not finished"
    return None


def problem_with_key(key: str) -> str | None:
    why = _why_invalid(bare_key(key))
    return why and f"{dumps(bare_key(key))} is not a valid key: {why}"


@cache
def _content_types() -> dict[str, str]:
    # A table of its own ignores the machine's, so a test gives the same result everywhere.
    return mimetypes.MimeTypes().types_map[True] | _MORE_CONTENT_TYPES


class Folder:
    """The files of one name in the config."""

    def __init__(self) -> None:
        self._files: dict[str, StoredFile] = {}
        self.is_down = False

    def get(self, key: str) -> StoredFile | None:
        return self._files.get(bare_key(key))

    def delete(self, key: str) -> None:
        self._files.pop(bare_key(key), None)

    def store(self, key: str, content: bytes, content_type: str | None, now_us: int) -> None:
        key = bare_key(key)
        guess = _content_types().get(PurePosixPath(key).suffix.lower(), "application/octet-stream")
        modified = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=now_us)
        self._files[key] = StoredFile(key, len(content), modified, content_type or guess, content)

    def listed(self, prefix: str = "", after: str = "") -> list[StoredFile]:
        # The order of code points is also the order of UTF-8's bytes.
        keys = sorted(key for key in self._files if key.startswith(prefix) and key > after)
        return [self._files[key] for key in keys]
