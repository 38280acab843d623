"""Any other store that fsspec knows, by those of its calls that take a name literally."""

import errno
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import fsspec

from mr_dask.config import MB
from mr_dask.errors import JobRefused
from mr_dask.storage.base import Status, Store, child, failure
from mr_dask.storage.streams import ChunkWriter, RangeReader, no_ranges
from mr_dask.storage.urls import redacted, scheme


def filesystem_of(url: str) -> tuple[Any, str]:
    """fsspec's file system for a URL, with the user's configuration, and the path in it."""
    try:
        fs, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise JobRefused(f"Cannot open {scheme(url)}:// paths: {redacted(str(error))}") from None
    return fs, path


def _status(url: str, info: dict[str, Any]) -> Status:
    if info["type"] == "directory":
        return Status(url, "folder")
    if info.get("size") is None:
        raise failure(errno.ENOTSUP, url, "The store does not tell the file's size")
    time = info.get("mtime") or 0
    seconds = time.timestamp() if hasattr(time, "timestamp") else time
    stamp = info.get("ETag") or info.get("etag") or time or ""
    return Status(url, "file", info["size"], str(stamp), seconds)


class Other(Store):
    def status(self, url: str) -> Status | None:
        fs, path = filesystem_of(url)
        try:
            return _status(url, fs.info(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def listing(self, folder: str) -> Iterator[Status]:
        fs, path = filesystem_of(folder)
        for info in fs.ls(path, detail=True):
            if info["name"].rstrip("/") != path.rstrip("/"):
                yield _status(child(folder, info["name"]), info)

    def reader(self, url: str) -> RangeReader:
        fs, path = filesystem_of(url)
        size = _status(url, fs.info(path)).size

        def fetch(start: int, end: int) -> tuple[bytes, int]:
            return self.read_range(url, start, min(end, size)), size

        return RangeReader(self, url, fetch)

    def read_range(self, url: str, start: int, end: int) -> bytes:
        fs, path = filesystem_of(url)
        data = bytes(fs.cat_file(path, start=start, end=end)) if start < end else b""
        if data and len(data) > end - start:
            raise no_ranges(url)
        return data

    def writer(self, url: str) -> ChunkWriter:
        return _Writer(self, url)

    def make_folder(self, url: str) -> None:
        fs, path = filesystem_of(url)
        fs.makedirs(path, exist_ok=True)

    def remove(self, url: str) -> None:
        top = self.status(url)
        for found in reversed(list(self.tree(top)) if top else []):
            fs, path = filesystem_of(found.url)
            with suppress(FileNotFoundError):
                (fs.rmdir if found.kind == "folder" else fs.rm_file)(path)

    def remove_empty(self, folder: str) -> None:
        fs, path = filesystem_of(folder)
        with suppress(OSError):
            if not any(self.listing(folder)):
                fs.rmdir(path)


class _Writer(ChunkWriter):
    def __init__(self, store: Other, url: str) -> None:
        super().__init__(store, url, MB)
        fs, path = filesystem_of(url)
        self._file = fs.open(path, "wb")

    def send(self, data: bytes, last: bool) -> None:
        self._file.write(data)
        if last:
            self._file.close()

    def abandon(self) -> None:
        with suppress(Exception):
            self._file.close()
        self._store.remove(self.url)
