"""`-ls`, `-du` and `-test`, in Hadoop's layout."""

import os
import stat
import time
from contextlib import suppress
from functools import cache

from mr_dask import storage
from mr_dask.cli.fs.shell import Path, Shell, UsageError
from mr_dask.storage import site

# Hadoop lays out a recursive listing in groups of this many lines.
_GROUP = 100


def human(size: int) -> str:
    """A size as `-h` shows it.

    >>> [human(size) for size in (1023, 1024, 1280, 2**20 - 1, 5 * 2**30)]
    ['1023', '1 K', '1.3 K', '1.0 M', '5 G']
    """
    if size < 1024:
        return str(size)
    power = (size.bit_length() - 1) // 10
    if size % 1024**power == 0:
        return f"{size // 1024**power} {' KMGTPE'[power]}"
    # Java rounds a half up, where Python's format would go to the even digit.
    tenths = (size * 20 // 1024**power + 1) // 2
    if tenths == 10240:
        tenths, power = 10, power + 1
    return f"{tenths // 10}.{tenths % 10} {' KMGTPE'[power]}"


def _size(shell: Shell, size: int) -> str:
    return human(size) if "h" in shell.options else str(size)


@cache
def _named(number: int, is_group: bool) -> str:
    with suppress(ImportError, KeyError):
        import grp
        import pwd

        return (grp.getgrgid(number) if is_group else pwd.getpwuid(number))[0]
    return str(number)


def owned_by_names(status: storage.Status) -> storage.Status:
    owner, group = (
        _named(name, is_group) if isinstance(name, int) else name
        for name, is_group in ((status.owner, False), (status.group, True))
    )
    return status._replace(owner=owner, group=group)


class _Listing:
    def __init__(self, shell: Shell) -> None:
        self._shell, self._options = shell, shell.options
        self._deep = "R" in self._options and "d" not in self._options
        # Columns widen as the listing goes on, and never narrow.
        self._widths = [3, 0, 0, 10]

    def _time(self, path: Path) -> float:
        return path.found.accessed if "u" in self._options else path.found.modified

    def folder(self, folder: Path) -> None:
        paths = folder.children()
        if paths and not self._deep and "C" not in self._options:
            self._shell.say(f"Found {len(paths)} items")
        if self._deep:
            for start in range(0, len(paths), _GROUP):
                self.lines(paths[start : start + _GROUP])
            return
        reverse = "r" in self._options
        if "t" in self._options:
            paths.sort(key=self._time, reverse=not reverse)
        elif "S" in self._options:
            paths.sort(key=lambda path: path.found.size, reverse=not reverse)
        elif reverse:
            paths.reverse()
        self.lines(paths)

    def lines(self, paths: list[Path]) -> None:
        rows = []
        for path in paths:
            status = owned_by_names(path.found)
            # Like Hadoop's S3A, show the user as the owner where a store has none.
            owners = (str(name or site.user()) for name in (status.owner, status.group))
            rows.append((str(status.replication), *owners, str(status.size)))
            self._widths = list(map(max, self._widths, map(len, rows[-1])))
        for path, row in zip(paths, rows, strict=True):
            self._shell.say(path.name if "C" in self._options else self._line(path, *row[:3]))
            if self._deep and path.is_folder and not path.is_link:
                with self._shell.going_on():
                    self.folder(path)

    def _line(self, path: Path, replicas: str, owner: str, group: str) -> str:
        name, mode, widths = path.name, path.found.mode, self._widths
        if mode is None:
            mode = 0o777 if path.is_folder else 0o666
        if "q" in self._options:
            name = "".join(c if c.isprintable() else "?" for c in name)
        kind, replicas = ("d", "-") if path.is_folder else ("-", replicas)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self._time(path)))
        return (
            f"{kind}{stat.filemode(mode & 0o1777)[1:]} {replicas:>{widths[0]}} "
            f"{owner:{widths[1]}} {group:{widths[2]}} "
            f"{_size(self._shell, path.found.size):>{widths[3]}} {when} {name}"
        )


def ls(shell: Shell, words: list[str]) -> None:
    listing = _Listing(shell)
    for path in shell.paths(words or ["."]):
        with shell.going_on():
            if path.is_folder and "d" not in shell.options:
                listing.folder(path)
            else:
                listing.lines([path])


def du(shell: Shell, words: list[str]) -> None:
    rows = []
    for top in shell.paths(words or ["."]):
        with shell.going_on():
            for path in top.children() if top.is_folder and "s" not in shell.options else [top]:
                with shell.going_on(), storage.store_of(path.url) as store:
                    size, consumed = store.usage(path.found)
                    rows.append((_size(shell, size), _size(shell, consumed), path.name))
    if rows and "v" in shell.options:
        rows.insert(0, ("SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"))
    first, second = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    for row in rows:
        shell.say(f"{row[0]:{first}}  {row[1]:{second}}  {row[2]}")


def test(shell: Shell, words: list[str]) -> None:
    if len(shell.options) != 1:
        raise UsageError("Only one test flag is allowed" if shell.options else "No test flag given")
    (flag,) = shell.options
    for path in shell.paths(words):
        if not (path.status and _passes(flag, path)):
            shell.failed = True


def _passes(flag: str, path: Path) -> bool:
    if flag not in "rw":
        size, kind = path.found.size, path.found.kind
        tests = {"d": kind == "folder", "f": kind == "file", "s": size > 0, "z": size == 0}
        return flag == "e" or tests[flag]
    if storage.is_local(path.url):
        return os.access(path.url, os.R_OK if flag == "r" else os.W_OK)
    if flag == "w":
        raise UsageError("-w works on local paths only. Try -touchz on a new name instead.")
    with suppress(PermissionError):
        _ = path.children() if path.is_folder else storage.read_range(path.url, 0, 1)
        return True
    return False
