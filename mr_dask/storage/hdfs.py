"""HDFS through hdfs-native, with no JVM. Its fsspec wrapper cuts names at `?` and `#`."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import hdfs_native

from mr_dask.config import MB
from mr_dask.errors import JobRefused
from mr_dask.storage import site
from mr_dask.storage.base import Acl, PosixStore, Status, child, failure
from mr_dask.storage.streams import ChunkWriter, RangeReader
from mr_dask.storage.umask import hdfs_umask
from mr_dask.storage.urls import parent, shown, split

_PORT = 8020
_ANSWER_SECONDS, _GRACE_SECONDS = 120, 0.5
_NAMES_A_CALL = 1000
_CODES = {
    "AccessControlException": errno.EACCES,
    "AuthorizationException": errno.EACCES,
    "DSQuotaExceededException": errno.EDQUOT,
    "InvalidPathException": errno.EINVAL,
    "MaxDirectoryItemsExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "PathComponentTooLongException": errno.ENAMETOOLONG,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "SafeModeException": errno.EAGAIN,
}


def _answer(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call in another thread. hdfs-native waits for ever for a name node, and is deaf to Ctrl-C."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments, **options))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError:  # Python 3.12 starts none while it exits.
        work()
    try:
        if not wait([outcome], _ANSWER_SECONDS).done:
            raise OSError(errno.ETIMEDOUT, f"HDFS gave no answer for {_ANSWER_SECONDS} s")
    finally:
        wait([outcome], _GRACE_SECONDS)  # So that what it makes is there to be cleaned up.
    return outcome.result()


class _Timed:
    """An object of hdfs-native's, whose methods go through `_answer`."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_answer, getattr(self.plain, name))


def _client(root: str) -> Any:
    # A lone name node has none to fail over to, which by default is tried for minutes.
    lone = {"dfs.client.failover.max.attempts": "2"} if re.search(r":\d+$", root) else {}
    try:
        return hdfs_native.Client(root, lone)
    except (RuntimeError, OSError, ValueError) as error:
        if not lone and re.match("hdfs://.", root) and "No NameNode hosts" in str(error):
            return _client(f"{root}:{_PORT}")  # A host then, not a name service.
        raise JobRefused(
            f"{shown(root)} names no name node ({error}). Write hdfs://host:port/path, or set "
            "HADOOP_CONF_DIR to the folder with the cluster's core-site.xml."
        ) from None


def _path(url: str) -> str:
    return split(url)[1]


def _status(url: str, about: Any) -> Status:
    return Status(
        url,
        "folder" if about.isdir else "file",
        about.length,
        str(about.modification_time),
        about.modification_time / 1000,
        about.access_time / 1000,
        about.permission,
        about.owner,
        about.group,
        about.replication or 1,
    )


class Hdfs(PosixStore):
    def __init__(self, root: str) -> None:
        self.client = _Timed(_client(root))
        self._site = site.load()

    def new_mode(self, widest: int) -> int:
        """The mode of a new file or folder. HDFS leaves it to its clients to apply the umask."""
        return widest & ~hdfs_umask(self._site)

    def status(self, url: str) -> Status | None:
        try:
            return _status(url, self.client.get_file_info(_path(url)))
        except FileNotFoundError:
            return None

    def listing(self, folder: str) -> Iterator[Status]:
        found = iter(self.client.list_status(_path(folder)))
        while some := _answer(list, islice(found, _NAMES_A_CALL)):
            yield from (_status(child(folder, about.path), about) for about in some)

    def reader(self, url: str) -> RangeReader:
        file = self.client.read(_path(url))
        return RangeReader(self, url, lambda start, end: (_range(file, start, end), len(file)))

    def read_range(self, url: str, start: int, end: int) -> bytes:
        return _range(self.client.read(_path(url)), start, end)

    def writer(self, url: str) -> ChunkWriter:
        return _Writer(self, url)

    def make_folder(self, url: str) -> None:
        self.client.mkdirs(_path(url), self.new_mode(0o777), create_parent=True)

    def make_private_folder(self, url: str) -> None:
        self.make_folder(parent(url))
        if self.status(url):
            raise failure(errno.EEXIST, url)
        self.client.mkdirs(_path(url), 0o700, create_parent=False)
        # `mkdirs` accepts a folder that another user made just now. This call does not.
        self.chmod(url, 0o700)

    def remove(self, url: str) -> None:
        self.client.delete(_path(url), recursive=True)

    def remove_empty(self, folder: str) -> None:
        with suppress(OSError), self.translating(folder):
            self.client.delete(_path(folder), recursive=False)

    def rename(self, source: str, target: str, replace: bool) -> None:
        # This is HDFS's `rename2`, which never moves a folder into an existing one.
        # It is never left under way: a commit must know where the old output is.
        self.client.plain.rename(_path(source), _path(target), replace)

    def usage(self, top: Status) -> tuple[int, int]:
        summary = self.client.get_content_summary(_path(top.url))
        return summary.length, summary.space_consumed

    def keep(self, url: str, like: Status, what: str) -> None:
        if "t" in what:
            times = (round(time * 1000) for time in (like.modified, like.accessed))
            self.client.set_times(_path(url), *times)
        if "o" in what and like.owner:
            self.chown(url, like.owner, like.group)
        if "p" in what and like.mode is not None:
            self.chmod(url, like.mode)

    def chmod(self, url: str, mode: int) -> None:
        self.client.set_permission(_path(url), mode & 0o1777)

    def chown(self, url: str, owner: str | int | None, group: str | int | None) -> None:
        self.client.set_owner(_path(url), owner, group)

    def acl(self, url: str) -> Acl:
        try:
            entries = self.client.get_acl_status(_path(url)).entries
        except Exception as error:
            if "dfs.namenode.acls.enabled" not in str(error):
                raise
            return {}
        return {f"{one.scope}:{one.type}:{one.name or ''}": one.permissions for one in entries}

    def set_acl(self, url: str, acl: Acl) -> None:
        entries = []
        for whom, rights in acl.items():
            scope, kind, name = whom.split(":", 2)
            entries.append(hdfs_native.AclEntry(kind, scope, rights, name or None))
        self.client.remove_acl(_path(url))
        if entries:
            self.client.modify_acl_entries(_path(url), entries)

    def to_trash(self, url: str) -> str | None:
        try:
            path = self.client.trash(_path(url))
        except hdfs_native.TrashNotEnabledError:
            return None
        return f"{split(url)[0]}{path}" if path else None

    def explain(self, error: Exception) -> tuple[int, str]:
        if "must both be directories" in str(error):
            return errno.EEXIST, os.strerror(errno.EEXIST)
        # The name node's exception comes as text, with Java's stack after its first line.
        if java := re.search(r'RPCError\("[\w.$]*?(\w+)", "(.*?)(\\n|"\)$)', str(error)):
            return _CODES.get(java[1], errno.EIO), java[2].replace('\\"', '"')
        code, reason = super().explain(error)
        if system := re.search(r" \(os error (\d+)\)", reason):
            return int(system[1]), reason.replace(system[0], "")
        if re.match("SASLError|GSSAPIError|NoSASLMechanism", reason):
            return errno.EACCES, f"{reason}. Does `klist` show a Kerberos ticket?"
        return code, reason


def _range(file: Any, start: int, end: int) -> bytes:
    end = min(end, len(file))  # The client panics past the end.
    return bytes(_answer(file.read_range, start, end - start)) if start < end else b""


class _Writer(ChunkWriter):
    def __init__(self, store: Hdfs, url: str) -> None:
        super().__init__(store, url, MB)
        options = hdfs_native.WriteOptions(
            permission=store.new_mode(0o666), overwrite=True, create_parent=False
        )
        self._client, self._file = store.client, _Timed(store.client.create(_path(url), options))

    def send(self, data: bytes, last: bool) -> None:
        if data:
            self._file.write(data)
        if last:
            self._file.close()

    def abandon(self) -> None:
        self._client.delete(_path(self.url))
