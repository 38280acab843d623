"""`-cat`, `-text`, `-head` and `-tail`."""

import errno
import gzip
import shutil
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any

from mr_dask import storage
from mr_dask.cli.fs.shell import Path, PathError, Shell, UsageError
from mr_dask.config import KB, MB
from mr_dask.formats.base import Piece
from mr_dask.formats.compression import codec_of, open_input

_JAVA_FORMATS = {b"SEQ\x06": "a SequenceFile", b"Obj\x01": "an Avro file"}


def _pour(stream: Any) -> None:
    shutil.copyfileobj(stream, sys.stdout.buffer, MB)


def _file(path: Path) -> Path:
    if path.found.kind == "folder":
        raise PathError(path.name, errno.EISDIR)
    return path


def _each(shell: Shell, words: list[str], show: Callable[[Path], object]) -> None:
    for path in shell.paths(words):
        with shell.going_on():
            show(_file(path))


def _raw(path: Path) -> None:
    with storage.open_file(path.url) as stream:
        _pour(stream)


def _decoded(path: Path) -> None:
    head = storage.read_range(path.url, 0, 4)
    if kind := _JAVA_FORMATS.get(head):
        raise PathError(path.name, f"It is {kind}, which only Hadoop's own `fs -text` reads")
    if head.startswith(b"\x1f\x8b"):  # Whatever its name, as in Hadoop.
        with storage.open_file(path.url) as stream:
            try:
                _pour(gzip.GzipFile(fileobj=stream))
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise PathError(path.name, f"It is cut short or damaged: {error}") from None
    elif head and codec_of(path.url):
        file = storage.Entry(*path.found[:4])
        with open_input(Piece(file, storage.shown(path.url), 0, file.size)) as stream:
            _pour(stream)
    else:
        _raw(path)


def cat(shell: Shell, words: list[str]) -> None:
    _each(shell, words, _raw)


def text(shell: Shell, words: list[str]) -> None:
    _each(shell, words, _decoded)


def head(shell: Shell, words: list[str]) -> None:
    sys.stdout.buffer.write(storage.read_range(_file(shell.path(words[0])).url, 0, KB))


def tail(shell: Shell, words: list[str]) -> None:
    if not (pause := shell.options.get("s") or "5000").isdecimal():
        raise UsageError(f"-s takes milliseconds, not {pause!r}")
    path = _file(shell.path(words[0]))
    position = max(path.found.size - KB, 0)
    while True:
        with storage.open_file(path.url) as stream:
            stream.seek(position)
            _pour(stream)
            position = stream.tell()
        if "f" not in shell.options:
            return
        sys.stdout.flush()
        time.sleep((int(pause) or 5000) / 1000)
        position = min(position, shell.path(words[0]).found.size)
