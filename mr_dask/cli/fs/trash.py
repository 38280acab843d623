"""Where removed files go. A bare path may have been meant for HDFS, so local ones always do."""

import errno
import os
import time
from collections.abc import Mapping
from itertools import count

from mr_dask import storage
from mr_dask.cli.fs.shell import Path, PathError
from mr_dask.storage import site

_NEARBY = ".mr-dask-trash"


def protects(path: Path) -> bool:
    return storage.is_local(path.url) and not path.name.startswith("file:/")


def _moved(path: Path, place: str) -> str:
    """Move to `place`, or beside it if that is taken."""
    storage.make_folder(storage.parent(place))
    names = (f"{place}.{number}" if number else place for number in count())
    target = next(name for name in names if not storage.status(name))
    storage.rename(path.url, target)
    return target


def local(path: Path) -> str:
    """Move a local path to the trash, and say where it is now. Nothing is copied."""
    data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    home = storage.join(storage.absolute(data), "mr-dask", "trash")
    if not path.is_link and storage.is_within(home, path.url):
        raise PathError(path.name, "It holds the trash. To delete it for good, write it as file://")
    moment = time.strftime("%Y%m%d-%H%M%S")
    try:
        os.makedirs(home, 0o700, exist_ok=True)
        reachable = os.stat(home).st_dev == os.lstat(path.url).st_dev
    except OSError:
        reachable = False
    if reachable:
        try:
            return _moved(path, storage.join(home, moment, os.path.splitdrive(path.url)[1][1:]))
        except OSError as error:
            # Two mounts of one disk, or a file of the same moment where a folder is needed.
            if error.errno not in (errno.EXDEV, errno.EEXIST, errno.ENOTDIR):
                raise
    folder, name = storage.parent(path.url), storage.basename(path.url)
    if name == _NEARBY:
        raise PathError(path.name, "It is a trash. To delete it for good, write it as file://")
    return _moved(path, storage.join(folder, _NEARBY, moment, name))


def remote(path: Path, properties: Mapping[str, str]) -> str | None:
    """As Hadoop does: use the trash if the server or `fs.trash.interval` asks for one."""
    root, inside = storage.split(path.url)
    home = f"{root}/user/{site.user()}/.Trash"
    if storage.is_local(path.url) or storage.is_within(path.url, home):
        return None
    with storage.store_of(path.url) as store:
        if place := store.to_trash(path.url):
            return place
    if not properties.get("fs.trash.interval", "").strip(" 0."):
        return None
    if storage.is_within(home, path.url):
        raise PathError(path.name, "It holds the trash. Consider using -skipTrash")
    return _moved(path, f"{home}/Current{inside}")
