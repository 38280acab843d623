"""The local disk, and whatever is mounted on it."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO

from mr_dask.storage.base import Acl, Kind, PosixStore, Status, failure
from mr_dask.storage.urls import join, parent

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}
_ACL_ATTRIBUTES = ("system.posix_acl_access", "system.posix_acl_default")
# A name that no file can have, such as a glob with `*`, and a loop of links. Both have EINVAL.
_WINDOWS_ABSENT = (123, 1921)
_SHARING = stat.S_ISGID | stat.S_IWGRP


def _is_shared(folder: os.stat_result) -> bool:
    """Whether a folder is set-group-ID and group-writable, for a group that this user chose.

    Anyone can make such a folder in /tmp for a group of their own, which does not count.
    """
    if folder.st_mode & _SHARING != _SHARING:
        return False
    return folder.st_uid in (0, os.geteuid()) or folder.st_gid in (os.getegid(), *os.getgroups())


def planted_by_stranger(url: str) -> str | None:
    """The first name in a path that another user made in a folder such as /tmp, if any.

    That user could swap whatever a job makes below it for a folder that they can read.
    """
    for path in (Path(url), Path(url).resolve()):
        for name in reversed([path, *path.parents]):
            with suppress(FileNotFoundError, NotADirectoryError):
                home, about = name.parent.stat(), name.lstat()
                public = home.st_mode & stat.S_ISVTX and home.st_mode & stat.S_IWOTH
                if public and not (about.st_uid in (0, os.geteuid()) or _is_shared(about)):
                    return str(name)
    return None


class Local(PosixStore):
    def status(self, url: str) -> Status | None:
        try:
            about = os.stat(url)
        except OSError as error:
            absent = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
            if not absent and getattr(error, "winerror", None) not in _WINDOWS_ABSENT:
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
                self.chown(url, like.owner, like.group)
            except LookupError as error:
                raise failure(errno.EINVAL, url, str(error)) from None
        if "p" in what and like.mode is not None:
            self.chmod(url, like.mode)

    def chmod(self, url: str, mode: int) -> None:
        os.chmod(url, mode)

    def chown(self, url: str, owner: str | int | None, group: str | int | None) -> None:
        if sys.platform != "win32":
            shutil.chown(url, owner, group)  # type: ignore[arg-type]

    def acl(self, url: str) -> Acl:
        if sys.platform != "linux":
            return {}
        try:
            names = os.listxattr(url)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            return {}
        return {name: os.getxattr(url, name) for name in _ACL_ATTRIBUTES if name in names}

    def set_acl(self, url: str, acl: Acl) -> None:
        if sys.platform == "linux":
            for name in self.acl(url).keys() - acl.keys():
                os.removexattr(url, name)
            for name, entries in acl.items():
                os.setxattr(url, name, os.fsencode(entries))

    def translating(self, url: str) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()
