"""What every store does."""

import errno
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from mr_dask.config import MB
from mr_dask.errors import JobFailed, printable
from mr_dask.storage.urls import basename, join, redacted, shown

T = TypeVar("T")
Kind = Literal["file", "folder", "other"]
# An access control list: HDFS's entries, or the extended attributes in which Linux keeps them.
Acl = Mapping[str, str | bytes]

SUCCESS = "_SUCCESS"
_CALLS_AT_ONCE = 8


class Status(NamedTuple):
    """All that a listing tells. Times are in seconds; a local owner or group is a number."""

    url: str
    kind: Kind
    size: int = 0
    stamp: str = ""
    modified: float = 0
    accessed: float = 0
    mode: int | None = None
    owner: str | int = ""
    group: str | int = ""
    replication: int = 1
    splittable: bool = True


class Permissions(NamedTuple):
    """Who may use a file or folder. What is None is left as it is; `acl` is in the store's form."""

    mode: int
    owner: str | int | None = None
    group: str | int | None = None
    acl: Acl | None = None

    @property
    def group_matters(self) -> bool:
        """Whether the group has other rights than everyone else."""
        return bool(self.acl) or self.mode >> 3 & 0o7 != self.mode & 0o7


def failure(code: int, url: str, reason: str | None = None) -> OSError:
    error = OSError(code, reason or os.strerror(code), shown(url))
    vars(error)["translated"] = True
    return error


def for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Overlap calls to a store. None is under way once this returns or raises, even on Ctrl-C."""
    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        list(pool.map(action, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Store(ABC):
    """Its methods take whole URLs."""

    # Whether a folder is renamed in one step, which fails if the new name is taken.
    atomic: ClassVar[bool] = False
    # Whether a folder must be made before a file is written in it.
    needs_folders: ClassVar[bool] = True

    @abstractmethod
    def status(self, url: str) -> Status | None: ...

    @abstractmethod
    def listing(self, folder: str) -> Iterable[Status]: ...

    @abstractmethod
    def reader(self, url: str) -> Any: ...

    @abstractmethod
    def writer(self, url: str) -> Any: ...

    @abstractmethod
    def make_folder(self, url: str) -> None: ...

    @abstractmethod
    def remove(self, url: str) -> None: ...

    @abstractmethod
    def remove_empty(self, folder: str) -> None: ...

    def make_private_folder(self, url: str) -> None:
        self.make_folder(url)

    def names(self, folder: str, prefix: str) -> list[str]:
        found = (basename(status.url) for status in self.listing(folder))
        return [name for name in found if name.startswith(prefix)]

    def read_range(self, url: str, start: int, end: int) -> bytes:
        with self.reader(url) as stream:
            stream.seek(start)
            data: bytes = stream.read(end - start)
        return data

    def copy_file(self, source: str, target: str) -> None:
        with self.reader(source) as reader, self.translating(target), self.writer(target) as writer:
            shutil.copyfileobj(reader, writer, 4 * MB)

    def rename(self, source: str, target: str, replace: bool) -> None:
        """Copy, then remove. Neither side has a `_SUCCESS` while it lacks a part."""
        if not (top := self.status(source)):
            raise failure(errno.ENOENT, source)
        if not replace and self.status(target):
            raise failure(errno.EEXIST, target)
        moves = {s.url: (s.kind, target + s.url[len(source) :]) for s in self.tree(top)}
        files = [url for url, (kind, _) in moves.items() if kind != "folder"]
        marks = [url for url in files if basename(url) == SUCCESS]
        folders = [url for url, (kind, _) in moves.items() if kind == "folder"]
        try:
            for folder in folders:
                self.make_folder(moves[folder][1])
            for some in (set(files) - set(marks), marks):
                for_each(lambda url: self.copy_file(url, moves[url][1]), some)
        except BaseException:
            if not replace:
                with suppress(Exception):
                    self.remove(target)
            raise
        # Only what was copied goes: a file that arrived meanwhile stays.
        for some in (marks, set(files) - set(marks)):
            for_each(self.remove, some)
        for folder in reversed(folders):
            self.remove_empty(folder)

    def tree(self, top: Status) -> Iterator[Status]:
        yield top
        for child in self.listing(top.url) if top.kind == "folder" else ():
            yield from self.tree(child)

    def usage(self, top: Status) -> tuple[int, int]:
        """The bytes in a file or folder, and the bytes that they take with all replicas."""
        size = sum(status.size for status in self.tree(top) if status.kind == "file")
        return size, size

    def keep(self, url: str, like: Status, what: str) -> None:  # noqa: B027
        """Take over `t`imes, `o`wner and `p`ermissions, as far as the store has them."""

    def permissions(self, found: Status) -> Permissions:
        raise NotImplementedError("The store has no permissions")

    def set_permissions(self, found: Status, wanted: Permissions) -> None:
        raise NotImplementedError("The store has no permissions")

    def to_trash(self, url: str) -> str | None:
        """Move to the store's own trash, if it keeps one, and say where."""
        return None

    def explain(self, error: Exception) -> tuple[int, str]:
        """The errno and the reason for an exception of the store's client."""
        codes = {
            FileNotFoundError: errno.ENOENT,
            FileExistsError: errno.EEXIST,
            PermissionError: errno.EACCES,
            IsADirectoryError: errno.EISDIR,
            NotADirectoryError: errno.ENOTDIR,
            NotImplementedError: errno.ENOTSUP,
        }
        code = next((code for kind, code in codes.items() if isinstance(error, kind)), errno.EIO)
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return getattr(error, "errno", None) or code, reason

    @contextmanager
    def translating(self, url: str) -> Iterator[None]:
        """Only OSError leaves a store, with an errno, the URL, and no credentials."""
        try:
            yield
        except (JobFailed, MemoryError):
            raise
        except UnicodeEncodeError:
            reason = "The name is not UTF-8, which this store requires"
            raise failure(errno.EILSEQ, url, reason) from None
        except Exception as error:
            if hasattr(error, "translated"):  # The inner call knew better which URL failed.
                raise
            code, reason = self.explain(error)
            reason = printable(redacted(reason.partition("\n")[0]), limit=500)
            raise failure(code, url, reason) from None


class PosixStore(Store):
    """A store whose files have modes, owners, groups and access control lists."""

    atomic = True

    @abstractmethod
    def chmod(self, url: str, mode: int) -> None: ...

    @abstractmethod
    def chown(self, url: str, owner: str | int | None, group: str | int | None) -> None: ...

    @abstractmethod
    def acl(self, url: str) -> Acl: ...

    @abstractmethod
    def set_acl(self, url: str, acl: Acl) -> None: ...

    def permissions(self, found: Status) -> Permissions:
        return Permissions(found.mode or 0, found.owner, found.group, self.acl(found.url))

    def set_permissions(self, found: Status, wanted: Permissions) -> None:
        url = found.url
        other_group = wanted.group not in (None, found.group)
        if other_group and not self._try_chown(url, None, wanted.group) and wanted.group_matters:
            raise failure(errno.EPERM, url, f"It cannot be given to the group {wanted.group}")
        if wanted.acl is not None and wanted.acl != self.acl(url):
            self.set_acl(url, wanted.acl)
            self.chmod(url, wanted.mode)  # An ACL changes the mode too.
        elif wanted.mode != found.mode:
            self.chmod(url, wanted.mode)
        if wanted.owner not in (None, found.owner):
            self._try_chown(url, wanted.owner, None)  # Only a superuser can.

    def _try_chown(self, url: str, owner: str | int | None, group: str | int | None) -> bool:
        try:
            with self.translating(url):
                self.chown(url, owner, group)
        except OSError as error:
            # In a container, an id from outside it is invalid.
            if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL):
                raise
            return False
        return True


def child(folder: str, path: str) -> str:
    return join(folder, basename(path.rstrip("/")))
