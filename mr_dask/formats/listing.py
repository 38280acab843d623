"""Which files a path, folder or glob stands for."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from mr_dask import storage
from mr_dask.errors import JobRefused
from mr_dask.formats import parts
from mr_dask.formats.base import Piece
from mr_dask.storage import Entry

#: How the name starts that marks a folder in an object store while its parts arrive.
COMMITTING = "_COMMITTING-"

_WILD = re.compile(r"[*?\[]")


def is_hidden(url: str) -> bool:
    return storage.basename(url).startswith(("_", "."))


def list_files(
    paths: list[str | os.PathLike[str]],
    recursive: bool,
    note: Callable[[str], None],
    mix_outputs: bool = True,
) -> list[Piece]:
    """Each input file as one piece. A file that is named twice is read twice, as in Hadoop.

    Without `mix_outputs`, a job's output folder is refused if it has side outputs among its parts.
    """
    files: list[tuple[Entry, tuple[str, ...]]] = []
    passed_over = []
    for path in paths:
        if not (found := matches(path)):
            raise JobRefused(f"The input {storage.shown(storage.absolute(path))} does not exist.")
        if not _literal(storage.absolute(path)):
            for pattern in _alternatives(os.fspath(path)):
                if not _WILD.search(pattern) and not matches(pattern):
                    note(f"The input {storage.shown(storage.absolute(pattern))} does not exist.")
        for entry in found:
            if entry.kind == "file" and is_hidden(entry.url):
                passed_over.append(entry)
            else:
                files += _files_of(entry, recursive, mix_outputs)
    for entry in passed_over:
        # A shell turns `out/*` into names such as these.
        reason = f"{storage.shown(entry.url)} is not read: its name starts with '_' or '.'."
        if not files:
            raise JobRefused(f"{reason} Rename it.")
        if entry.size:
            note(reason)
    cwd = storage.absolute(".")
    return [
        Piece(file, storage.shown(file.url, cwd), 0, file.size, folders=folders)
        for file, folders in files
    ]


def _files_of(
    entry: Entry, recursive: bool, mix_outputs: bool, above: tuple[str, ...] = ()
) -> list[tuple[Entry, tuple[str, ...]]]:
    """Each file in an input, with the names of the sub-folders that lead to it."""
    if entry.kind == "file":
        return [(entry, ())]
    name = storage.shown(entry.url)
    if entry.kind == "other":
        raise JobRefused(f"The input {name} is a pipe, a device or a broken link, not a file.")
    if above and not recursive:
        raise JobRefused(
            f"The input holds the sub-folder {name}. To read it too, use --recursive "
            "(recursive=True); to leave it out, name the files with a glob."
        )
    real = os.path.realpath(entry.url) if storage.is_local(entry.url) else entry.url
    if real in above:
        raise JobRefused(f"The input {name} is a link to a folder that holds it.")
    children = storage.entries(entry.url)
    held = [storage.basename(child.url) for child in children]
    if storage.SUCCESS not in held and any(child.startswith(COMMITTING) for child in held):
        raise JobRefused(f"The input {name} is the output of a job that has not finished.")
    if not mix_outputs:
        _refuse_side_outputs(name, held)
    visible = (child for child in children if not is_hidden(child.url))
    own = (storage.basename(entry.url),) if above else ()
    return [
        (file, own + folders)
        for child in visible
        for file, folders in _files_of(child, recursive, mix_outputs, (*above, real))
    ]


def _refuse_side_outputs(folder: str, held: list[str]) -> None:
    outputs = {
        name.partition("-")[0] for name in held if parts.NAME.fullmatch(name) and name[0] != "_"
    }
    sides = sorted(outputs - {"part"})
    # A side output that was copied into a folder of its own is all that the user can mean.
    if sides and (len(outputs) > 1 or storage.SUCCESS in held):
        raise JobRefused(
            f"The input {folder} holds a job's side output {sides[0]!r} beside its main output. "
            f"Say which to read: '{folder}/part-*' for the main output, '{folder}/{sides[0]}-*' "
            f"for the side output, or '{folder}/*' for every file."
        )


def matches(path: str | os.PathLike[str], hidden: bool = False) -> list[Entry]:
    """What a path names: itself if it exists, else what it matches as a glob.

    Globs have `*`, `?`, `[a-c]`, `[^a]`, `{a,b}` and `**`. Wildcards match hidden names only
    with `hidden`.
    """
    if literal := _literal(storage.absolute(path)):
        return [literal]
    found: list[Entry] = []
    for pattern in _alternatives(storage.without_file_scheme(path)):
        names = (pattern.replace(os.sep, "/") if storage.is_local(pattern) else pattern).split("/")
        first = next((i for i, name in enumerate(names) if _WILD.search(name)), len(names))
        if root := storage.entry(storage.absolute("/".join([*names[:first], ""]) or ".")):
            found += _walk(root, [name for name in names[first:] if name], hidden)
    return found


def _literal(url: str) -> Entry | None:
    """What has this very name. A store may deny the name of a glob whose matches it allows."""
    try:
        return storage.entry(url)
    except PermissionError:
        if _WILD.search(url) or "{" in url:
            return None
        raise


def _walk(at: Entry, names: list[str], hidden: bool) -> Iterator[Entry]:
    if not names:
        yield at
        return
    if at.kind != "folder":
        return
    name, rest = names[0], names[1:]
    if literal := _literal(storage.join(at.url, name)):
        yield from _walk(literal, rest, hidden)
    elif _WILD.search(name):
        children = [
            child for child in storage.entries(at.url) if hidden or not is_hidden(child.url)
        ]
        if name == "**":
            here = _walk(at, rest or ["*"], hidden)
            yield from (entry for entry in here if entry.kind != "folder")
        for child in children:
            if name == "**" and not os.path.islink(child.url):
                yield from _walk(child, names, hidden)
            elif name != "**" and fnmatchcase(
                storage.basename(child.url), name.replace("[^", "[!")
            ):
                yield from _walk(child, rest, hidden)


def _alternatives(pattern: str) -> list[str]:
    """
    >>> _alternatives("{a,b{1,2}}.txt")
    ['a.txt', 'b1.txt', 'b2.txt']
    """
    if not (inner := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    head, tail = pattern[: inner.start()], pattern[inner.end() :]
    options = (p for word in inner[1].split(",") for p in _alternatives(head + word + tail))
    return list(dict.fromkeys(options))
