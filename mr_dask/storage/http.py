"""Files on a web server, by fsspec's session. fsspec's own reads take any answer for the range.

A server may ignore `Range`, compress what it sends, or not tell the size. Such a file is read as
one stream from its start, and is not `splittable`.
"""

import errno
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING

import aiohttp
import pyarrow as pa
from fsspec.asyn import sync

from mr_dask.config import MB
from mr_dask.storage.base import Status, failure
from mr_dask.storage.other import Other, filesystem_of
from mr_dask.storage.streams import RangeReader, changed, size_in_content_range

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# aiohttp's default would end any download after five minutes.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=120)
# Arrow's codec for each Content-Encoding. Its gzip reads the zlib format too.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}
_ENDINGS = {"gzip": (".gz", ".deflate"), "zstd": (".zst", ".zstd")}
_BY_STATUS = {
    400: errno.EINVAL,
    401: errno.EACCES,
    403: errno.EACCES,
    404: errno.ENOENT,
    405: errno.ENOTSUP,
    410: errno.ENOENT,
}
# A file is already split when its server stops sending ranges, so each task would download all
# that lies before its split. Past this much, that is refused.
_MOST_SKIPPED = 64 * MB
_PARTIAL, _UNSATISFIABLE = 206, 416


class _Response(io.RawIOBase):
    """The answer to a GET of a file or a range of it. Reading gives the body as it was sent."""

    def __init__(self, url: str, span: range | None = None) -> None:
        fs, path = filesystem_of(url)
        headers = {**fs.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[-1]}"
        options = {"timeout": _TIMEOUT, **fs.kwargs, "headers": headers, "auto_decompress": False}

        async def get() -> aiohttp.ClientResponse:
            session: aiohttp.ClientSession = await fs.set_session()
            return await session.get(fs.encode_url(path), **options)

        self.url, self._loop = url, fs.loop
        self._answer: aiohttp.ClientResponse | None = None
        self._answer = answer = sync(self._loop, get)
        self.status, self.headers = answer.status, answer.headers
        if self.status not in ((200, _PARTIAL, _UNSATISFIABLE) if span else (200,)):
            self.close()
            reason = f"The server answered {self.status} {answer.reason}"
            raise failure(_BY_STATUS.get(self.status, errno.EIO), url, reason)

    @property
    def stamp(self) -> str:
        """What changes with the file, if the server tells any such thing."""
        return str(self.headers.get("ETag") or self.headers.get("Last-Modified", ""))

    @property
    def codec(self) -> str | None:
        """The codec with which the server compressed the file for this answer."""
        encoding = self.headers.get("Content-Encoding", "").strip().lower()
        if encoding in ("", "identity"):
            return None
        if encoding not in _CODECS:
            reason = f"The server sends it with Content-Encoding {encoding}. Download it first"
            raise failure(errno.ENOTSUP, self.url, reason)
        # Some servers label `a.gz` so, and send the file's own bytes.
        codec = _CODECS[encoding]
        return None if self.url.lower().endswith(_ENDINGS.get(codec, ())) else codec

    @property
    def is_range(self) -> bool:
        """Whether the body is a range of the file's own bytes, and the file's size is told."""
        sized = not self.headers.get("Content-Range", "").endswith("/*")
        return self.status == _PARTIAL and sized and not self.codec

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        assert self._answer
        view = memoryview(buffer).cast("B")
        data = sync(self._loop, self._answer.content.read, len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._answer and not self.closed:
            self._loop.call_soon_threadsafe(self._answer.release)
        super().close()


@contextmanager
def _download(url: str) -> Iterator[tuple[_Response, IO[bytes]]]:
    """The answer for a whole file, and the file's content."""
    with _Response(url) as response:
        content = io.BufferedReader(response, MB)
        codec = response.codec
        yield response, pa.CompressedInputStream(content, codec) if codec else content


class Http(Other):
    def __init__(self) -> None:
        # By URL: the stamp and size of a file that had to be downloaded to be measured.
        self._measured: dict[str, tuple[str, int]] = {}

    def status(self, url: str) -> Status | None:
        try:
            # Not HEAD: only a GET shows whether ranges work, and a signed URL allows no other.
            with _Response(url, range(1)) as first:
                if first.is_range:
                    span = first.headers.get("Content-Range", "")
                    size = size_in_content_range(url, span, 0, 1, len(first.read(2)))
                    return Status(url, "file", size, first.stamp)
                length = first.headers.get("Content-Length")
                if first.status == 200 and length and not first.codec:
                    return Status(url, "file", int(length), first.stamp, splittable=False)
            stamp, size = self._measure(url)
        except FileNotFoundError:
            return None
        return Status(url, "file", size, stamp, splittable=False)

    def _measure(self, url: str) -> tuple[str, int]:
        """A file's stamp and size, by reading it. Where the server has no stamp, a CRC serves."""
        with _download(url) as (response, content):
            if url in self._measured and self._measured[url][0] == response.stamp:
                return self._measured[url]
            size = checksum = 0
            while data := content.read(MB):
                size, checksum = size + len(data), zlib.crc32(data, checksum)
        self._measured[url] = measured = response.stamp or f"{checksum:08x}", size
        return measured

    def reader(self, url: str) -> RangeReader:
        if not (file := self.status(url)):
            raise failure(errno.ENOENT, url)
        return _Reader(self, file)

    def read_range(self, url: str, start: int, end: int) -> bytes:
        with self.reader(url) as stream:
            stream.seek(start)
            return stream.read(max(end - start, 0))


class _Reader(RangeReader):
    """A file by ranges while the server sends them, and otherwise from one download.

    A reader that goes back in a download, as Parquet's does, is served from a temporary copy. So
    a file that is opened once is downloaded twice at most.
    """

    def __init__(self, store: Http, file: Status) -> None:
        super().__init__(store, file.url, self._get)
        self._file, self._size, self._by_ranges = file, file.size, file.splittable
        self._resources = ExitStack()
        self._content: IO[bytes] | None = None
        self._downloaded = 0
        self._copy: IO[bytes] | None = None

    def _get(self, start: int, end: int) -> tuple[bytes, int]:
        end = min(end, self._file.size)
        if self._by_ranges:
            with _Response(self._url, range(start, end)) as response:
                if response.is_range:
                    self._check_stamp(response)
                    data = io.BufferedReader(response).read(end - start + 1)
                    span = response.headers.get("Content-Range", "")
                    return data, size_in_content_range(self._url, span, start, end, len(data))
            if start > _MOST_SKIPPED:
                reason = "The server has stopped sending ranges. Download the file first"
                raise failure(errno.EIO, self._url, reason)
            self._by_ranges = False
        if start < self._downloaded and not self._copy:
            self._copy = self._copy_to_disk()
        if self._copy:
            self._copy.seek(start)
            return self._copy.read(end - start), self._file.size
        while self._downloaded < start:
            self._next(min(start - self._downloaded, MB))
        return self._next(end - start), self._file.size

    def _check_stamp(self, response: _Response) -> None:
        if response.stamp not in ("", self._file.stamp):
            raise changed(self._url)

    def _next(self, size: int) -> bytes:
        """The next bytes of the download, which must be as long as the file was listed."""
        if not self._content:
            response, self._content = self._resources.enter_context(_download(self._url))
            self._check_stamp(response)
        data = self._content.read(size)
        self._downloaded += len(data)
        if len(data) < size:
            reason = f"The server sent {self._downloaded} of {self._file.size} bytes"
            raise failure(errno.EIO, self._url, reason)
        if self._downloaded == self._file.size and self._content.read(1):
            raise changed(self._url)
        return data

    def _copy_to_disk(self) -> IO[bytes]:
        self._resources.close()
        self._content, self._downloaded = None, 0
        copy = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while left := self._file.size - self._downloaded:
            copy.write(self._next(min(left, MB)))
        return copy

    def close(self) -> None:
        self._resources.close()
        super().close()
