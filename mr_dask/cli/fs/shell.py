"""What the commands share: their options, their paths, and errors that do not stop the rest."""

import errno
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from mr_dask import storage
from mr_dask.errors import JobFailed, printable
from mr_dask.formats.listing import matches
from mr_dask.storage import Status
from mr_dask.streaming import site


class UsageError(Exception):
    """The command line is wrong. Hadoop's exit code for that is 255."""


class PathError(Exception):
    """A command cannot do its work on one path."""

    def __init__(self, name: str, reason: str | int) -> None:
        text = os.strerror(reason) if isinstance(reason, int) else reason
        super().__init__(f"`{printable(storage.redacted(name), 4096)}': {text}")


@dataclass(frozen=True)
class Path:
    """`name` is spelt as the user spelt it: relative, absolute, or with its store."""

    name: str
    url: str
    status: Status | None

    @property
    def found(self) -> Status:
        if self.status is None:
            raise PathError(self.name, errno.ENOENT)
        return self.status

    @property
    def is_folder(self) -> bool:
        return self.status is not None and self.status.kind == "folder"

    @property
    def is_link(self) -> bool:
        return storage.is_local(self.url) and os.path.islink(self.url)

    def _below(self, url: str, status: Status | None) -> "Path":
        name = storage.basename(url)
        return Path(name if self.name == "." else storage.join(self.name, name), url, status)

    def child(self, name: str) -> "Path":
        url = storage.join(self.url, name)
        return self._below(url, storage.status(url))

    def children(self) -> list["Path"]:
        return [self._below(status.url, status) for status in storage.listing(self.url)]

    def require_parent(self) -> None:
        above = storage.status(storage.parent(self.url))
        if above is None:
            raise PathError(self.name, f"{os.strerror(errno.ENOENT)}: make its folder (-mkdir -p)")
        if above.kind != "folder":
            raise PathError(self.name, errno.ENOTDIR)


@dataclass
class Shell:
    """One run of one command."""

    command: str
    properties: Mapping[str, str]
    options: dict[str, str] = field(default_factory=dict)
    failed: bool = False

    def say(self, line: str) -> None:
        sys.stdout.buffer.write(os.fsencode(line) + b"\n")

    def warn(self, message: str) -> None:
        sys.stdout.flush()
        print(f"{self.command}: {message}", file=sys.stderr)

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """Report a failure, and go on with the next path."""
        try:
            yield
        except BrokenPipeError as error:
            if not error.filename:  # Whoever read our output has left.
                raise
            self._fail(PathError(error.filename, errno.EPIPE))
        except OSError as error:
            name = error.filename
            self._fail(PathError(str(name), str(error.strerror)) if name else error)
        except (PathError, JobFailed) as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.failed = True
        self.warn(str(error))

    def _resolved(self, word: str, local: bool) -> str:
        if not word:
            raise UsageError("Can not create a Path from an empty string")
        return site.resolve(word, {} if local and storage.is_local(word) else self.properties)

    def _spelt_like(self, word: str, url: str, local: bool) -> str:
        path = storage.split(url)[1]
        if store := re.match(r"[a-zA-Z][\w+.-]+:(//[^/]*|(?=/))", word):
            return store[0] + path
        if word.startswith(("/", "~")) or os.path.isabs(word):
            return path
        home = storage.absolute(self._resolved(".", local))
        return posixpath.relpath(path, storage.split(home)[1])

    def path(self, word: str, local: bool = False) -> Path:
        """A word taken literally. With `local`, a bare one is on the local disk."""
        url = storage.absolute(self._resolved(word, local))
        return Path(self._spelt_like(word, url, local), url, storage.status(url))

    def glob(self, word: str, local: bool = False) -> list[Path]:
        """What a word matches. One without wildcards gives its path even if nothing is there."""
        literal = self.path(word, local)
        if literal.status or not re.search(r"[*?\[{]", word):
            return [literal]
        urls = sorted({entry.url for entry in matches(self._resolved(word, local), hidden=True)})
        return [Path(self._spelt_like(word, url, local), url, storage.status(url)) for url in urls]

    def paths(self, words: Sequence[str], local: bool = False) -> list[Path]:
        """All that the words match. A glob that matches nothing is reported."""
        found: list[Path] = []
        for word in words:
            with self.going_on():
                if not (some := self.glob(word, local)):
                    raise PathError(word, errno.ENOENT)
                found += some
        return found
