"""Streams over the ranges and chunks that remote stores deal in."""

import errno
import io
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mr_dask.config import KB, MB
from mr_dask.storage.base import Store, failure

_LEAST_FETCH, _MOST_AHEAD = 64 * KB, 8 * MB


def size_in_content_range(url: str, header: str, start: int, end: int, length: int) -> int:
    """The file's size, by the Content-Range of `length` bytes that must begin the range asked for.

    >>> size_in_content_range("http://host/a", "bytes 10-14/15", 10, 20, 5)
    15
    """
    found = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", header.strip())
    last = start + length - 1
    if (
        not found
        or (int(found[1]), int(found[2])) != (start, last)
        or last >= min(end, int(found[3]))
    ):
        reason = f"Asked for bytes {start}-{end - 1}, the server sent {length} as {header!r}"
        raise failure(errno.EIO, url, reason)
    return int(found[3])


def no_ranges(url: str) -> OSError:
    reason = "The store sends the whole file when asked for a range. Copy the file to a disk first"
    return failure(errno.ENOTSUP, url, reason)


def changed(url: str) -> OSError:
    return failure(errno.ESTALE, url, "The file was replaced while it was read")


class RangeReader(io.BufferedIOBase):
    """A remote file. It fetches further ahead the longer it is read in order.

    `fetch(start, end)` gives what the file has of that range, and the file's size.
    """

    def __init__(self, store: Store, url: str, fetch: Callable[[int, int], tuple[bytes, int]]):
        self._store, self._url, self._fetch = store, url, fetch
        self._size: int | None = None
        self._data, self._start, self._position = b"", 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END and self._size is None:
            self._position = 0
            self.peek()
        position = offset + (0, self._position, self._size or 0)[whence]
        if position < 0:
            raise failure(errno.EINVAL, self._url)
        self._position = position
        return position

    def _ready(self, wanted: int) -> int:
        """Where the position lies in the data at hand, of which some follows unless at the end."""
        at = self._position - self._start
        if 0 <= at < len(self._data):
            return at
        if self._size is not None and self._position >= self._size:
            return len(self._data)
        ahead = min(2 * at, _MOST_AHEAD) if at == len(self._data) else 0
        end = self._position + max(wanted, ahead, _LEAST_FETCH)
        with self._store.translating(self._url):
            data, size = self._fetch(self._position, end)
        if self._size not in (None, size):
            raise changed(self._url)
        self._data, self._start, self._size = data, self._position, size
        if not data and self._position < size:
            raise failure(errno.EIO, self._url, "The store sent no data")
        return 0

    def peek(self, size: int = 0) -> bytes:
        at = self._ready(1)
        return self._data[at : at + KB]

    def read(self, size: int | None = -1) -> bytes:
        left, pieces = 2**62 if size is None or size < 0 else size, []
        while left:
            at = self._ready(min(left, 4 * _MOST_AHEAD))
            if not (piece := self._data[at : at + left]):
                break
            pieces.append(piece)
            self._position += len(piece)
            left -= len(piece)
        return b"".join(pieces)

    read1 = read


class ChunkWriter(io.BufferedIOBase):
    """A remote file that is sent in chunks. It is given up if its `with` block fails."""

    def __init__(self, store: Store, url: str, chunk: int) -> None:
        self.url, self.chunk, self._store = url, chunk, store
        self._waiting, self._position = bytearray(), 0

    @abstractmethod
    def send(self, data: bytes, last: bool) -> None: ...

    @abstractmethod
    def abandon(self) -> None: ...

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        if self.closed:
            raise failure(errno.EIO, self.url, "The file was closed or given up")
        view = memoryview(data)
        size = view.nbytes
        view = view.cast("B") if size else view[:0]
        while len(view):
            room = self.chunk - len(self._waiting)
            self._waiting += view[:room]
            view = view[room:]
            if len(self._waiting) == self.chunk:
                self._send(last=False)
        self._position += size
        return size

    def _send(self, last: bool) -> None:
        data, self._waiting = bytes(self._waiting), bytearray()
        try:
            with self._store.translating(self.url):
                self.send(data, last)
        except BaseException:
            self._give_up()
            raise

    def _give_up(self) -> None:
        super().close()
        with suppress(Exception):
            self.abandon()

    def close(self) -> None:
        if not self.closed:
            self._send(last=True)
            super().close()

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        elif not self.closed:
            self._give_up()

    def __del__(self) -> None:
        """Unlike a local file, one that was dropped half written must not appear."""
