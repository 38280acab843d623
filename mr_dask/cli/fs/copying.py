"""`-put`, `-get`, `-cp`, `-getmerge` and `-mv`. A file appears whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from mr_dask import storage
from mr_dask.cli.fs import trash
from mr_dask.cli.fs.listing import owned_by_names
from mr_dask.cli.fs.shell import Path, PathError, Shell
from mr_dask.config import MB

_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def put(shell: Shell, words: list[str]) -> None:
    sources, last = _split(words)
    if sources == ["-"]:
        force = "f" in shell.options
        for _, target in _targets([Path("-", "-", storage.Status("-", "other"))], shell, last):
            with _replacing(shell, target, force) as url, _written(url) as file:
                shutil.copyfileobj(sys.stdin.buffer, file, MB)
    else:
        _copy_all(shell, shell.paths(sources, local=True), last)


def get(shell: Shell, words: list[str]) -> None:
    sources, last = _split(words)
    _copy_all(shell, shell.paths(sources), last, local=True)


def cp(shell: Shell, words: list[str]) -> None:
    _copy_all(shell, shell.paths(words[:-1]), words[-1])


def mv(shell: Shell, words: list[str]) -> None:
    for source, target in _targets(shell.paths(words[:-1]), shell, words[-1]):
        with shell.going_on():
            _refuse_itself(source, target)
            if storage.root(source.url) != storage.root(target.url):
                raise PathError(source.name, "Does not match target filesystem")
            if target.status:
                raise PathError(target.name, errno.EEXIST)
            target.require_parent()
            try:
                storage.rename(source.url, target.url)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                shutil.move(source.url, target.url)  # To another local disk.


def getmerge(shell: Shell, words: list[str]) -> None:
    target, files = shell.path(words[-1], local=True), []
    if target.is_folder:
        raise PathError(target.name, errno.EISDIR)
    for path in shell.paths(words[:-1]):
        inside = path.children() if path.found.kind == "folder" else [path]
        # Hadoop leaves out its own checksum files, which its local runner writes beside the parts.
        files += [one for one in inside if not one.is_folder and not _is_checksum(one)]
    if shell.failed:
        return
    for file in files:
        _refuse_itself(file, target)
    if not storage.status(storage.parent(target.url)):
        storage.make_folder(storage.parent(target.url))
    with _replacing(shell, target, True) as url, _written(url) as merged:
        for file in files:
            with storage.open_file(file.url) as stream:
                shutil.copyfileobj(stream, merged, MB)
            if "nl" in shell.options and (
                file.found.size or "skip-empty-file" not in shell.options
            ):
                merged.write(b"\n")


def _is_checksum(file: Path) -> bool:
    name = storage.basename(file.url)
    return storage.is_local(file.url) and name.startswith(".") and name.endswith(".crc")


def _split(words: list[str]) -> tuple[list[str], str]:
    return (words[:-1], words[-1]) if len(words) > 1 else (words, ".")


def _targets(
    sources: list[Path], shell: Shell, word: str, local: bool = False
) -> Iterator[tuple[Path, Path]]:
    """Each source, with where it goes."""
    found = [] if local else shell.glob(word)
    if len(found) > 1:
        raise PathError(word, "Too many matches")
    to = found[0] if found else shell.path(word, local)
    if len(sources) > 1 and to.found.kind != "folder":
        raise PathError(to.name, "Is not a directory")
    if not to.is_folder:
        if os.path.basename(word) in ("", ".", ".."):
            reason = f"{os.strerror(errno.ENOENT)}: make it with -mkdir -p"
            raise PathError(to.name, "Is not a directory" if to.status else reason)
        to.require_parent()
    for source in sources:
        with shell.going_on():
            name = storage.basename(source.found.url)
            yield source, to.child(name) if to.is_folder else to


def _refuse_itself(source: Path, target: Path) -> None:
    if storage.is_within(target.url, source.url):
        same = storage.is_within(source.url, target.url)
        reason = "are identical" if same else "is a subdirectory of itself"
        raise PathError(f"{source.name}' to `{target.name}", reason)


def _copy_all(shell: Shell, sources: list[Path], word: str, local: bool = False) -> None:
    for source, target in _targets(sources, shell, word, local):
        with shell.going_on():
            _copy(shell, source, target, ())


def _copy(shell: Shell, source: Path, target: Path, above: tuple[Path, ...]) -> None:
    _refuse_itself(source, target)
    if source.is_folder:
        if source.is_link and any(storage.is_within(one.url, source.url) for one in above):
            raise PathError(source.name, "It is a link to a folder that holds it")
        if target.status and not target.is_folder:
            raise PathError(target.name, "Is not a directory")
        children = source.children()
        storage.make_folder(target.url)
        failed_before, shell.failed = shell.failed, False
        # A copy of a job's output must not look complete unless it is.
        for child in sorted(children, key=lambda one: one.url.endswith(f"/{storage.SUCCESS}")):
            name = storage.basename(child.url)
            with shell.going_on():
                if name == storage.SUCCESS and shell.failed:
                    raise PathError(child.name, "Not copied, as other files are missing")
                if not _is_checksum(child):
                    _copy(shell, child, target.child(name), (*above, source))
        shell.failed |= failed_before
    elif above and source.found.kind == "other":
        raise PathError(source.name, "It is a pipe, a device or a broken link")
    else:
        with _replacing(shell, target, "f" in shell.options) as url:
            if url in _STREAMS:
                with storage.open_file(source.url) as stream, _written(url) as file:
                    shutil.copyfileobj(stream, file, MB)
            else:
                storage.copy_file(source.url, url)
    if kept := shell.options.get("p"):
        with storage.store_of(target.url) as store:
            store.keep(target.url, owned_by_names(source.found), kept)


def _written(url: str) -> IO[bytes]:
    if url in _STREAMS:  # Opened by its name, the log that it leads to would be emptied.
        return open(_STREAMS[url], "wb", closefd=False)
    return storage.open_file(url, "wb")


@contextmanager
def _replacing(shell: Shell, target: Path, force: bool) -> Iterator[str]:
    """Where to write a file. It takes the place of `target` once it is whole."""
    if target.status and (target.is_folder or not force):
        raise PathError(target.name, errno.EEXIST)
    with storage.store_of(target.url) as store:
        appears_whole = not store.needs_folders
    is_device = target.status and target.status.kind == "other" and os.path.exists(target.url)
    if appears_whole or is_device or target.url in _STREAMS:
        yield target.url
        return
    # Jobs skip a name that starts with a dot, so none reads half a file.
    draft = storage.join(storage.parent(target.url), f".{secrets.token_hex(8)}._COPYING_")
    try:
        yield draft
        if target.status and trash.protects(target):
            place = storage.shown(trash.local(target))
            shell.warn(f"Moved the old '{storage.shown(target.url)}' to trash at: {place}")
        storage.rename(draft, target.url, replace=force)
    except BaseException as error:
        with suppress(OSError):
            storage.remove(draft)
        if isinstance(error, OSError) and error.filename in (draft, storage.shown(draft)):
            raise PathError(target.name, str(error.strerror)) from None
        raise
