"""File objects that write a stored file. It appears whole or not at all.

Python closes a file after an exception and when it collects one, just as it does at a clean end.
The classes here tell these apart.
"""

from __future__ import annotations

import codecs
import io
from types import TracebackType
from typing import TYPE_CHECKING, Self

from . import _host
from ._handles import Handle
from ._json import dumps

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# A piece is copied on its way to the host, and the copies count as the job's memory.
_SMALLEST_PIECE = 2**18
_LARGEST_PIECE = 2**20


class Upload(io.RawIOBase):
    """Hands bytes to the host. Only `finish` makes the file appear."""

    mode = "wb"

    def __init__(self, files: str, key: str, content_type: str | None) -> None:
        self.name = key
        self._files = files
        self._written = 0
        self._failure: BaseException | None = None
        # `__del__` runs even if the next call fails.
        self._handle: Handle | None = None
        options = {} if content_type is None else {"content_type": content_type}
        self._handle = Handle("files", _host.call("files.create", files, key, dumps(options)))

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: ReadableBuffer, /) -> int:
        piece = memoryview(data).cast("B")[:_LARGEST_PIECE]
        # The bindings never free bytes that they pass, but they do free text.
        self._call("write_latin1", str(piece, "latin-1"))
        self._written += len(piece)
        return len(piece)

    def finish(self) -> None:
        if self._handle or self._failure:
            self._call("finish")
            self._release()

    def discard(self) -> None:
        self._failure = None
        self._release()
        self.close()

    def _call(self, function: str, *arguments: object) -> None:
        # The file has a gap, even if the handler has caught the error. Later calls raise the same
        # one, so that an outage is still retried when a library writes its trailer.
        if self._failure:
            raise self._failure
        if not self._handle:
            raise ValueError("write to closed file")
        try:
            self._handle.call(function, *arguments)
        except BaseException as error:
            self._failure = error
            self._release()
            raise

    def _release(self) -> None:
        if self._handle:
            self._handle.close()
            self._handle = None

    def __del__(self) -> None:
        if self._handle and self._handle.is_open:
            file = f"the file {dumps(self.name)} in {self._files}"
            _host.log("warn", f"{file} is not stored, since its writer was never closed")
        self.discard()


class FileWriter(io.BufferedWriter):
    """A binary file that appears at the clean end of its `with` block, or with none at `close`."""

    def __init__(self, upload: Upload) -> None:
        super().__init__(upload, _SMALLEST_PIECE)
        self._upload = upload
        self._open_blocks = 0
        self._wrapper_is_collected = False

    def discard(self) -> None:
        """Closes the file, and stores nothing. An older file with its key stays as it is."""
        self._upload.discard()

    def close(self) -> None:
        # A wrapper inside the block closes this file even as an exception passes.
        is_deliberate = not self._open_blocks and not self._wrapper_is_collected
        self._wrapper_is_collected = False
        super().close()
        if is_deliberate:
            self._upload.finish()

    def __enter__(self) -> Self:
        super().__enter__()
        self._open_blocks += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open_blocks -= 1
        if kind is None:
            self.close()
        else:
            self.discard()

    def _dealloc_warn(self, wrapper: object) -> None:
        """A wrapper from `io` calls this as it is collected, just before it closes this file."""
        self._wrapper_is_collected = True

    def __del__(self) -> None:
        """The inherited method would call `close`."""


class TextFileWriter(io.TextIOWrapper):
    """A text file that appears as a `FileWriter`'s does."""

    def __init__(
        self, binary: FileWriter, encoding: str, errors: str | None, newline: str | None
    ) -> None:
        super().__init__(binary, encoding, errors, newline)
        self._binary = binary
        # `io` leaves out these two byte-order marks on a file that cannot seek.
        if codecs.lookup(encoding).name in ("utf-16", "utf-32"):
            binary.write("".encode(encoding))

    def discard(self) -> None:
        """Closes the file, and stores nothing. An older file with its key stays as it is."""
        self._binary.discard()

    def __enter__(self) -> Self:
        self._binary.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            # Inside the block, this only hands on the rest of the text.
            self.close()
        self._binary.__exit__(kind, error, traceback)

    def __del__(self) -> None:
        """The inherited method would call `close`."""
