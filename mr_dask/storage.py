"""Paths. A URL here is an absolute local path, taken literally, or anything that fsspec opens."""

import os
import posixpath
import re
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Literal

import fsspec

from mr_dask.errors import JobRefused, printable

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_EXTRAS = {"s3": "s3", "s3a": "s3", "hdfs": "hdfs"}


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or folder as it was listed. `stamp` changes when the file does."""

    url: str
    kind: Literal["file", "folder", "other"]
    size: int = 0
    stamp: str = ""


def is_local(url: str) -> bool:
    return not _SCHEME.match(url)


def without_file_scheme(path: str | os.PathLike[str]) -> str:
    return re.sub(r"^file:(//)?(?=/)", "", os.fspath(path))


def absolute(path: str | os.PathLike[str]) -> str:
    """What a user typed, as a URL that means the same on every worker."""
    text = without_file_scheme(path)
    if not text:
        raise JobRefused("A path is empty. Is a shell variable unset?")
    if not is_local(text):
        scheme, _, rest = text.partition("://")
        host, _, path = rest.partition("/")
        return f"{scheme}://{host}" + posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
    text = os.path.expanduser(text)
    # Only the file system knows where `link/..` leads.
    resolve = os.path.realpath if ".." in re.split(r"[/\\]", text) else os.path.abspath
    return resolve(text).replace(os.sep, "/")


def join(url: str, *names: str) -> str:
    return "/".join([url.removesuffix("/"), *names])


def parent(url: str) -> str:
    return url.rpartition("/")[0] or "/"


def basename(url: str) -> str:
    return url.rpartition("/")[2]


def shown(url: str, cwd: str | None = None) -> str:
    """A URL for a message: short where it lies in the current folder, and with no password."""
    inside = join(absolute(".") if cwd is None else cwd, "")
    short = url.removeprefix(inside) if inside != "/" else url
    return printable(re.sub(r"(?<=://)[^/@]*:[^/@]*@", "", short), limit=4096)


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    if is_local(url):
        return fsspec.filesystem("file"), url
    scheme = url.partition("://")[0]
    try:
        fs, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = f"install mr-dask's extra [{_EXTRAS[scheme]}]" if scheme in _EXTRAS else error
        raise JobRefused(f"Cannot open {scheme}:// paths: {remedy}") from None
    return fs, path


def open_file(url: str, mode: Literal["rb", "wb"] = "rb") -> IO[bytes]:
    """Open a file. No local folder is made: a late attempt must not revive a job that ended."""
    if is_local(url):
        return open(url, mode)
    fs, path = filesystem(url)
    stream: IO[bytes] = fs.open(path, mode)
    return stream


def read_range(url: str, start: int, end: int) -> bytes:
    fs, path = filesystem(url)
    data: bytes = fs.cat_file(path, start, end)
    return data


def entry(url: str) -> Entry | None:
    """What is at a URL, following links."""
    try:
        if not is_local(url):
            fs, path = filesystem(url)
            return _remote_entry(url, fs.info(path))
        status = os.stat(url)
    except (FileNotFoundError, NotADirectoryError):
        return Entry(url, "other") if is_local(url) and os.path.islink(url) else None
    if stat.S_ISREG(status.st_mode):
        return Entry(url, "file", status.st_size, str(status.st_mtime_ns))
    return Entry(url, "folder" if stat.S_ISDIR(status.st_mode) else "other")


def entries(folder: str) -> list[Entry]:
    """What a folder holds, by name."""
    if is_local(folder):
        found = [e for name in os.listdir(folder) if (e := entry(join(folder, name)))]
    else:
        fs, path = filesystem(folder)
        found = [
            _remote_entry(join(folder, basename(info["name"].rstrip("/"))), info)
            for info in fs.ls(path, detail=True)
            if info["name"].rstrip("/") != path.rstrip("/")
        ]
    return sorted(found, key=lambda e: e.url)


def _remote_entry(url: str, info: dict[str, Any]) -> Entry:
    if info["type"] == "directory":
        return Entry(url, "folder")
    stamp = info.get("ETag") or info.get("modification_time") or info.get("mtime") or ""
    return Entry(url, "file", info["size"], str(stamp))


def make_folder(url: str) -> None:
    fs, path = filesystem(url)
    fs.makedirs(path, exist_ok=True)


def remove(url: str) -> None:
    """Remove a file, or a folder with all in it, if it is there."""
    fs, path = filesystem(url)
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


def rename(source: str, target: str) -> None:
    if is_local(source):
        # fsspec would move a folder into an existing target, where this refuses.
        os.rename(source, target)
    else:
        fs, path = filesystem(source)
        fs.mv(path, filesystem(target)[1])


def copy(source: str, target: str) -> None:
    """Copy a file, or a folder with all in it, from any store to any other."""
    found = entry(source)
    if found and found.kind == "folder":
        make_folder(target)
        for child in entries(source):
            copy(child.url, join(target, basename(child.url)))
    else:
        with open_file(source) as reader, open_file(target, "wb") as writer:
            shutil.copyfileobj(reader, writer, 2**22)
