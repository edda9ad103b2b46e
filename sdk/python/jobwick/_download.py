"""Reads a stored file as a raw stream, on which `io` builds the usual file objects."""

from __future__ import annotations

import errno
import io
import operator
from typing import TYPE_CHECKING

from . import _host
from ._handles import Handle
from ._json import dumps
from ._outcomes import Permanent, Retry

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# The size of the host's pieces.
_PIECE_BYTES = 2**20


class MissingFile(Permanent, FileNotFoundError):
    """`Files.read` was given a key that has no file."""


class Download(io.RawIOBase):
    """It holds one piece at a time. A seek costs nothing until a read needs another piece.

    Positions count from `offset`, so a range of a file looks like a whole file.
    """

    mode = "rb"

    def __init__(self, files: str, key: str, offset: int = 0, length: int | None = None) -> None:
        self.name = key
        self._files = files
        self._offset = offset
        self._length = length
        self._position = 0
        self._piece = memoryview(b"")
        self._piece_start = 0
        self._handle: Handle | None = None
        size = self._open_at(0)
        if size is None:
            raise MissingFile(f"there is no file {dumps(key)} in {files}")
        self._size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if whence not in origins:
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        position = origins[whence] + operator.index(offset)
        if position < 0:
            # zipfile counts on this kind of error from a file that is too short.
            raise OSError(errno.EINVAL, "cannot seek to before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        room = memoryview(buffer).cast("B")
        taken = self._take(len(room))
        room[: len(taken)] = taken
        return len(taken)

    def readall(self) -> bytes:
        # To join the pieces, or to grow a buffer, would need the memory twice.
        whole = io.BytesIO(bytes(max(self._size - self._position, 0)))
        while taken := self._take(_PIECE_BYTES):
            whole.write(taken)
        whole.truncate()
        return whole.getvalue()

    def close(self) -> None:
        self._piece = memoryview(b"")
        self._release()
        super().close()

    def _take(self, most: int) -> memoryview:
        """The next bytes, from one piece. There are none only at the end of the file."""
        while not 0 <= (place := self._position - self._piece_start) < len(self._piece):
            is_in_next_piece = 0 <= place - len(self._piece) < _PIECE_BYTES
            if self._handle and is_in_next_piece:
                self._read_piece(self._handle)
            elif self._position < self._size:
                self._reopen()
            else:
                return memoryview(b"")
        taken = self._piece[place : place + most]
        self._position += len(taken)
        return taken

    def _read_piece(self, handle: Handle) -> None:
        # A failure closes the handle. A read that is tried again then opens another.
        self._handle = None
        piece = handle.call("read")
        piece_end = self._piece_start + len(self._piece)
        if piece is None:
            # This differs from the size only in a recording, where secrets are masked.
            self._size = piece_end
            handle.close()
        else:
            self._handle = handle
            self._piece, self._piece_start = memoryview(piece), piece_end

    def _reopen(self) -> None:
        # A whole piece comes in any case. From here it also serves the short steps back that
        # readers of archives take.
        start = self._position - self._position % _PIECE_BYTES
        if self._open_at(start) != self._size - start:
            self._release()
            raise Retry(f"the file {dumps(self.name)} in {self._files} changed while it was read")

    def _open_at(self, start: int) -> int | None:
        """Returns the number of bytes to come, or `None` if there is no such file."""
        self._release()
        self._piece, self._piece_start = memoryview(b""), start
        options = {"offset": self._offset + start}
        if self._length is not None:
            options["length"] = self._length - start
        opened = _host.call("files.open", self._files, self.name, dumps(options))
        if opened is None:
            return None
        number, size = opened
        self._handle = Handle("files", number)
        return int(size)

    def _release(self) -> None:
        if self._handle:
            self._handle.close()
            self._handle = None
