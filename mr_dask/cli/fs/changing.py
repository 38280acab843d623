"""`-mkdir`, `-touchz`, `-rm` and `-rmdir`."""

import errno

from mr_dask import storage
from mr_dask.cli.fs import trash
from mr_dask.cli.fs.shell import Path, PathError, Shell


def mkdir(shell: Shell, words: list[str]) -> None:
    for path in shell.paths(words):
        with shell.going_on():
            if path.status and not path.is_folder:
                raise PathError(path.name, "Is not a directory")
            if "p" not in shell.options:
                if path.status:
                    raise PathError(path.name, errno.EEXIST)
                path.require_parent()
            if not path.status:
                storage.make_folder(path.url)


def touchz(shell: Shell, words: list[str]) -> None:
    for path in shell.paths(words):
        with shell.going_on():
            if path.is_folder:
                raise PathError(path.name, errno.EISDIR)
            if path.status and (path.status.size or path.status.kind != "file"):
                raise PathError(path.name, "Not a zero-length file")
            path.require_parent()
            storage.open_file(path.url, "wb").close()


def rm(shell: Shell, words: list[str]) -> None:
    if "f" in shell.options:
        paths: list[Path] = []
        for word in words:
            with shell.going_on():
                paths += [path for path in shell.glob(word) if path.status]
    else:
        paths = shell.paths(words)
    for path in paths:
        with shell.going_on():
            _remove(shell, path)


def _remove(shell: Shell, path: Path) -> None:
    if path.found.kind == "folder" and not path.is_link and not {"r", "R"} & shell.options.keys():
        raise PathError(path.name, errno.EISDIR)
    if storage.parent(path.url) == path.url:
        raise PathError(path.name, "The root of a store is never removed")
    if not storage.status(path.url):  # It went with an earlier path.
        return
    place = None
    if trash.protects(path):
        place = trash.local(path)
    elif "skipTrash" not in shell.options:
        place = trash.remote(path, shell.properties)
    if place:
        shell.warn(f"Moved: '{storage.shown(path.url)}' to trash at: {storage.shown(place)}")
    else:
        storage.remove(path.url)
        shell.say(f"Deleted {path.name}")


def rmdir(shell: Shell, words: list[str]) -> None:
    for path in shell.paths(words):
        with shell.going_on():
            if path.found.kind != "folder":
                raise PathError(path.name, "Is not a directory")
            if not path.children():
                storage.remove_empty(path.url)
                if storage.status(path.url):
                    raise PathError(path.name, "It could not be removed")
            elif "-ignore-fail-on-non-empty" not in shell.options:
                raise PathError(path.name, "Directory is not empty")
