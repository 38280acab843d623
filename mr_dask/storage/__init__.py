"""Files on any store. No name here is a glob, and a store's failure is an OSError with an errno."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Literal

from mr_dask.config import MB
from mr_dask.errors import JobRefused
from mr_dask.storage import urls
from mr_dask.storage.base import SUCCESS, Kind, Permissions, Status, Store, failure, for_each
from mr_dask.storage.local import Local, planted_by_stranger
from mr_dask.storage.umask import hdfs_umask_from
from mr_dask.storage.urls import (
    absolute,
    basename,
    is_local,
    join,
    parent,
    redacted,
    shown,
    split,
    without_file_scheme,
)

__all__ = [
    "SUCCESS",
    "Entry",
    "Permissions",
    "Status",
    "absolute",
    "basename",
    "copy",
    "copy_file",
    "entries",
    "entry",
    "failure",
    "for_each",
    "hdfs_umask_from",
    "is_local",
    "is_within",
    "join",
    "lasts",
    "listing",
    "make_folder",
    "make_private_folder",
    "names",
    "open_file",
    "parent",
    "permissions",
    "planted_by_stranger",
    "read_range",
    "redacted",
    "remove",
    "remove_empty",
    "rename",
    "root",
    "set_permissions",
    "shown",
    "split",
    "status",
    "store_of",
    "without_file_scheme",
]

_LASTING = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG),
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTSUP),
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG),
}


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or folder as it was listed.

    `stamp` changes when the file does. A file is not `splittable` if its server can send it only
    from the start, so that one task should read all of it.
    """

    url: str
    kind: Kind
    size: int = 0
    stamp: str = ""
    splittable: bool = True


def lasts(error: OSError) -> bool:
    """Whether trying again is in vain."""
    return error.errno in _LASTING


@cache
def _store(root: str, *_settings: object) -> Store:
    scheme = urls.scheme(root)
    try:
        if scheme in urls.HDFS:
            from mr_dask.storage.hdfs import Hdfs

            return Hdfs(root)
        if scheme in urls.S3:
            from mr_dask.storage.s3 import S3

            return S3(root)
        if scheme in urls.HTTP:
            from mr_dask.storage.http import Http

            return Http()
    except ImportError:
        extra = "s3" if scheme in urls.S3 else "hdfs" if scheme in urls.HDFS else "http"
        raise JobRefused(
            f"Cannot open {scheme}:// paths: install mr-dask's extra [{extra}], on workers too."
        ) from None
    from mr_dask.storage.other import Other

    return Other()


_LOCAL = Local()


@contextmanager
def store_of(url: str) -> Iterator[Store]:
    """A URL's store. Within the block, its client's exceptions become OSError."""
    store: Store = _LOCAL
    if not is_local(url):
        # A connection does not survive a fork, and a notebook may set its keys after a first try.
        names = sorted(name for name in os.environ if name.startswith(("AWS_", "HADOOP_")))
        store = _store(split(url)[0], os.getpid(), *((name, os.environ[name]) for name in names))
    with store.translating(url):
        yield store


def root(url: str) -> str:
    """A URL's store, spelt one way.

    >>> root("s3a://bucket/a") == root("s3://bucket"), root("/tmp")
    (True, '')
    """
    scheme, host = urls.scheme(url), split(url)[0].partition("://")[2]
    if scheme == "hdfs" and host.rpartition(":")[2].isdigit():
        name, _, port = host.rpartition(":")
        host = f"{_address(name)}:{port}"
    return f"{'s3' if scheme in urls.S3 else scheme}://{host}" if scheme else ""


@cache
def _address(host: str) -> str:
    import socket

    with suppress(OSError):
        return socket.gethostbyname(host)
    return host


def is_within(url: str, folder: str) -> bool:
    """Whether a URL is a folder or lies in it, whatever links or other spellings lead to them."""
    inner, outer = (
        join(absolute(os.path.realpath(one)) if is_local(one) else split(one)[1], "")
        for one in (url, folder)
    )
    if is_local(url):  # Windows ignores case, and `realpath` settles it only for what exists.
        inner, outer = os.path.normcase(inner), os.path.normcase(outer)
    return inner.startswith(outer) and root(url) == root(folder)


def open_file(url: str, mode: Literal["rb", "wb"] = "rb") -> IO[bytes]:
    """Open a file. No folder is made: a late attempt must not revive a job that ended."""
    with store_of(url) as store:
        stream: IO[bytes] = store.reader(url) if mode == "rb" else store.writer(url)
    return stream


def read_range(url: str, start: int, end: int) -> bytes:
    with store_of(url) as store:
        return store.read_range(url, start, end)


def status(url: str) -> Status | None:
    """What is at a URL, following links."""
    with store_of(url) as store:
        return store.status(url)


def listing(folder: str) -> list[Status]:
    """What a folder holds, by name."""
    with store_of(folder) as store:
        return sorted(store.listing(folder), key=lambda found: found.url)


def _entry(found: Status) -> Entry:
    return (
        Entry(*found[:4], found.splittable)
        if found.kind == "file"
        else Entry(found.url, found.kind)
    )


def entry(url: str) -> Entry | None:
    """As much of a `status` as tasks need."""
    found = status(url)
    return _entry(found) if found else None


def entries(folder: str) -> list[Entry]:
    return list(map(_entry, listing(folder)))


def names(folder: str, prefix: str = "") -> list[str]:
    """The names in a folder, if there is one, that start with `prefix`."""
    with suppress(FileNotFoundError), store_of(folder) as store:
        return sorted(store.names(folder, prefix))
    return []


def make_folder(url: str) -> None:
    with store_of(url) as store:
        store.make_folder(url)


def make_private_folder(url: str) -> None:
    """Make a new folder that only its owner can enter, and any missing parents as usual.

    On a disk, the group can enter too where the parent is set up for sharing. A name that is
    taken raises FileExistsError, as another user may have made it. An object store has no modes:
    its own policy decides who reads there.
    """
    with store_of(url) as store:
        store.make_private_folder(url)


def permissions(found: Status) -> Permissions:
    """Who may use a file or folder on a disk or HDFS."""
    with store_of(found.url) as store:
        return store.permissions(found)


def set_permissions(found: Status, wanted: Permissions) -> None:
    """Change what differs. An owner that this user cannot set is left as it is."""
    with store_of(found.url) as store:
        store.set_permissions(found, wanted)


def remove(url: str) -> None:
    """Remove a file, a link, or a folder with all in it, if it is there."""
    if parent(url) == url:
        raise failure(errno.EPERM, url, "The root of a store is never removed")
    with store_of(url) as store:
        store.remove(url)


def remove_empty(folder: str) -> None:
    """Remove a folder unless it holds something."""
    with store_of(folder) as store:
        store.remove_empty(folder)


def rename(source: str, target: str, replace: bool = False) -> None:
    """Move within a store, to a name that is free, or with `replace` to that of a file."""
    if root(source) != root(target):
        raise failure(errno.EXDEV, target)
    with store_of(source) as store:
        store.rename(source, target, replace)


def copy_file(source: str, target: str) -> None:
    """Copy a file from any store to any other. Within a bucket, the server does it."""
    if root(source) == root(target):
        with store_of(source) as store:
            store.copy_file(source, target)
    else:
        with open_file(source) as reader, open_file(target, "wb") as writer:
            shutil.copyfileobj(reader, writer, 4 * MB)


def copy(source: str, target: str) -> None:
    """Copy a file, or a folder with all in it."""
    found = entry(source)
    if found and found.kind == "other":
        raise failure(errno.EINVAL, source, "A pipe, a device or a broken link cannot be copied")
    if found and found.kind == "folder":
        make_folder(target)
        for child in entries(source):
            copy(child.url, join(target, basename(child.url)))
    else:
        copy_file(source, target)
