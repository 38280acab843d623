"""The local disk, and whatever is mounted on it."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO

from mr_dask.storage.base import Kind, Status, Store, failure
from mr_dask.storage.urls import join, parent

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}
_SHARING = stat.S_ISGID | stat.S_IWGRP


def _is_shared(folder: os.stat_result) -> bool:
    """Whether a folder is set-group-ID and group-writable, for a group that this user chose.

    Anyone can make such a folder in /tmp for a group of their own, which does not count.
    """
    if folder.st_mode & _SHARING != _SHARING:
        return False
    return folder.st_uid in (0, os.geteuid()) or folder.st_gid in (os.getegid(), *os.getgroups())


class Local(Store):
    atomic = True

    def status(self, url: str) -> Status | None:
        try:
            about = os.stat(url)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return Status(url, "other") if os.path.islink(url) else None
        return Status(
            url,
            _KINDS.get(stat.S_IFMT(about.st_mode), "other"),
            about.st_size,
            str(about.st_mtime_ns),
            about.st_mtime,
            about.st_atime,
            stat.S_IMODE(about.st_mode),
            about.st_uid,
            about.st_gid,
        )

    def listing(self, folder: str) -> list[Status]:
        return [found for name in os.listdir(folder) if (found := self.status(join(folder, name)))]

    def names(self, folder: str, prefix: str) -> list[str]:
        return [name for name in os.listdir(folder) if name.startswith(prefix)]

    def reader(self, url: str) -> IO[bytes]:
        return open(url, "rb")

    def writer(self, url: str) -> IO[bytes]:
        return open(url, "wb")

    def make_folder(self, url: str) -> None:
        os.makedirs(url, exist_ok=True)

    def make_private_folder(self, url: str) -> None:
        self.make_folder(parent(url))
        # No chmod here: for a user outside the folder's group, it would clear set-group-ID.
        if _is_shared(os.stat(parent(url))):
            os.mkdir(url, 0o770)
            if os.stat(url).st_mode & stat.S_IWGRP:
                return
            os.rmdir(url)  # The umask keeps the group from working here, so it need not read.
        os.mkdir(url, 0o700)

    def remove(self, url: str) -> None:
        if os.path.islink(url) or not os.path.isdir(url):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(url)
            return
        # Tasks that are being stopped may still add and remove files.
        for _ in range(5):
            shutil.rmtree(url, ignore_errors=True)
            if not os.path.lexists(url):
                return
        shutil.rmtree(url)

    def remove_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    def rename(self, source: str, target: str, replace: bool) -> None:
        # Of a folder with content, the system call alone refuses the name, and so settles a race.
        if not replace and os.path.lexists(target):
            raise failure(errno.EEXIST, target)
        os.replace(source, target)

    def tree(self, top: Status) -> Iterator[Status]:
        yield top
        for child in self.listing(top.url) if top.kind == "folder" else ():
            yield from [child] if os.path.islink(child.url) else self.tree(child)

    def keep(self, url: str, like: Status, what: str) -> None:
        if "t" in what:
            os.utime(url, (like.accessed or like.modified, like.modified))
        if "o" in what and like.owner != "":
            try:
                shutil.chown(url, like.owner, like.group)
            except LookupError as error:
                raise failure(errno.EINVAL, url, str(error)) from None
        if "p" in what and like.mode is not None:
            os.chmod(url, like.mode)

    def translating(self, url: str) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()
