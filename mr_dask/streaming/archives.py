"""Shipped archives. Nothing is written outside the folder, or through a link."""

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from mr_dask.config import GB, MB
from mr_dask.errors import JobRefused, printable

LIMIT_PROPERTY = "stream.archive.max.bytes"
MAX_BYTES, MAX_MEMBERS = 4 * GB, 200_000
#: Shipped files can be read and run, whatever their mode was.
SHIPPED_MODE = 0o555

_ZIPS, _TARS = (".zip", ".jar"), (".tar", ".tar.gz", ".tgz")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class _Member:
    name: str
    kind: Literal["file", "folder", "link", "hard link", "device"]
    size: int
    open: Callable[[], Any]
    target: str = ""


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ZIPS + _TARS)


def _zip_members(stream: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            read = partial(archive.open, info)
            if stat.S_ISLNK(info.external_attr >> 16):
                with read() as link:
                    yield _Member(info.filename, "link", 0, read, os.fsdecode(link.read(4096)))
            else:
                yield _Member(
                    info.filename, "folder" if info.is_dir() else "file", info.file_size, read
                )


class _InPieces:
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    def __init__(self, stream: Any) -> None:
        self._read, self.seek, self.tell = stream.read, stream.seek, stream.tell

    def read(self, size: int) -> Any:
        if not 0 <= size <= 16 * MB:
            raise ValueError("a header is longer than 16 MB")
        return self._read(size)

    def seekable(self) -> bool:
        return True


def _tar_members(stream: IO[bytes]) -> Iterator[_Member]:
    is_gzip = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    source: Any = _InPieces(gzip.GzipFile(fileobj=stream, mode="rb") if is_gzip else stream)
    with tarfile.open(fileobj=source, mode="r:") as archive:
        for info in archive:
            kinds: Any = {
                tarfile.DIRTYPE: "folder",
                tarfile.SYMTYPE: "link",
                tarfile.LNKTYPE: "hard link",
            }
            kind: Any = "file" if info.isreg() else kinds.get(info.type, "device")
            yield _Member(
                info.name, kind, info.size, partial(archive.extractfile, info), info.linkname
            )


def _safe_members(stream: IO[bytes], name: str, limit: int) -> Iterator[_Member]:
    """Sizes stand before the data, so an archive is refused before it has passed the limit."""
    total = 0
    files: set[PurePosixPath] = set()
    links: set[PurePosixPath] = set()
    folders: set[PurePosixPath] = {PurePosixPath()}
    members = _zip_members(stream) if name.lower().endswith(_ZIPS) else _tar_members(stream)
    for member in members:
        path, shown = PurePosixPath(member.name), f"'{printable(member.name)}'"
        if path.is_absolute() or ".." in path.parts or not links.isdisjoint(path.parents):
            raise ValueError(f"{shown} would be written outside its folder or through a link")
        if member.kind == "device":
            raise ValueError(f"{shown} is a device or a pipe")
        if member.kind == "hard link" and PurePosixPath(member.target) not in files:
            raise ValueError(f"{shown} is a hard link to no file of the archive")
        folders.update(path.parents)
        {"folder": folders, "link": links}.get(member.kind, files).add(path)
        if sum(path in kind for kind in (files, links, folders)) > 1 or not files.isdisjoint(
            path.parents
        ):
            raise ValueError(f"{shown} clashes with another member")
        if (total := total + max(member.size, 0)) > limit:
            raise ValueError(
                f"it unpacks to over {limit:,} bytes. To allow that, raise {LIMIT_PROPERTY}"
            )
        if len(files) + len(links) + len(folders) > MAX_MEMBERS:
            raise ValueError(f"it holds over {MAX_MEMBERS:,} files")
        yield member


def unpack(stream: IO[bytes], name: str, limit: int, folder: Path | None) -> None:
    """Unpack into a new folder. With no folder, only refuse what could not be unpacked."""
    try:
        links = {}
        for member in _safe_members(stream, name, limit):
            if folder is None:
                continue
            path = folder / member.name
            (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
            if member.kind == "link":
                links[path] = member.target
            elif member.kind != "folder":
                _write(member, path, folder)
        # Links come last, and deepest first, so that none is ever followed.
        for path in sorted(links, key=lambda path: -len(path.parts)):
            path.symlink_to(links[path])
    except (*_DAMAGE, OSError) as error:
        raise JobRefused(f"The archive {printable(name)} is not unpacked: {error}.") from None


def _write(member: _Member, path: Path, folder: Path) -> None:
    if member.kind == "hard link" and path == folder / member.target:
        return
    path.unlink(missing_ok=True)
    if member.kind == "hard link":
        path.hardlink_to(folder / member.target)
        return
    with member.open() as source, path.open("xb") as target:
        shutil.copyfileobj(source, target, 2**20)
    path.chmod(SHIPPED_MODE)
