"""Where a command runs: a folder of its own with the shipped files, and Hadoop's variables."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mr_dask import storage
from mr_dask.api import Context
from mr_dask.config import KB, Properties, current_name
from mr_dask.streaming import archives

# Linux refuses to start a program that has a longer variable.
_LONGEST_VALUE = 120 * KB
_OLD_NAMES = {
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.partition": "mapred.task.partition",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.output.dir": "mapred.work.output.dir",
}

_preparing = threading.Lock()


@dataclass(frozen=True)
class Workplace:
    """`folder` is the command's current one. The others lie beside it."""

    folder: Path
    temporary: Path
    side_output: Path


@contextmanager
def workplace(context: Context, packed: Mapping[str, str]) -> Iterator[Workplace]:
    """`packed` has the file name of each side file that is an archive to unpack."""
    with tempfile.TemporaryDirectory(prefix="mr-dask-task-", ignore_cleanup_errors=True) as root:
        place = Workplace(Path(root, "work"), Path(root, "tmp"), Path(root, "output"))
        for folder in vars(place).values():
            folder.mkdir()
        for name, path in context.task.side_files.items():
            with _preparing:
                if name not in packed:
                    _make_runnable(path)
                elif path.is_file():
                    _unpack_in_place(path, packed[name], archive_limit(Properties(context.conf)))
            (place.folder / name).symlink_to(path)
        yield place


def archive_limit(properties: Properties) -> int:
    return properties.number(archives.LIMIT_PROPERTY) or archives.MAX_BYTES


@lru_cache(maxsize=4096)  # A copy's path is never used again, and a folder may be large.
def _make_runnable(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file() and not file.is_symlink():
            file.chmod(archives.SHIPPED_MODE)


def _unpack_in_place(path: Path, name: str, limit: int) -> None:
    """The worker's copy of the archive becomes the folder, for all of the job's tasks there."""
    folder = Path(tempfile.mkdtemp(dir=path.parent))
    try:
        with path.open("rb") as stream:
            archives.unpack(stream, name, limit, folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    path.unlink()
    folder.rename(path)


def uri(url: str) -> str:
    """A path as Hadoop prints it."""
    return f"file:{url}" if storage.is_local(url) else url


def _task_properties(context: Context, place: Workplace) -> dict[str, object]:
    task = context.task
    job = f"{int(task.run_id[:10] or '0', 16):013}_0001"
    name = f"{job}_{task.kind[0]}_{task.number:06}"
    own: dict[str, object] = {
        "mapreduce.job.id": f"job_{job}",
        "mapreduce.job.maps": task.maps,
        "mapreduce.job.reduces": task.reducers,
        "mapreduce.task.id": f"task_{name}",
        "mapreduce.task.attempt.id": f"attempt_{name}_{task.attempt}",
        "mapreduce.task.partition": task.number,
        "mapreduce.task.ismap": str(task.kind == "map").lower(),
        "mapreduce.task.output.dir": uri(str(place.side_output)),
    }
    if context.input_file:
        start, end = task.input_range
        own["mapreduce.map.input.file"] = uri(context.input_file)
        own |= {"mapreduce.map.input.start": start, "mapreduce.map.input.length": end - start}
    return own | {old: own[new] for new, old in _OLD_NAMES.items() if new in own}


def _inherited() -> dict[str, str]:
    variables = dict(os.environ)
    # Python sets this for itself where the locale is C. Under it, `grep` drops lines of GBK.
    if variables.get("LC_CTYPE") == "C.UTF-8" and variables.get("LANG", "") in ("", "C", "POSIX"):
        del variables["LC_CTYPE"]
    return variables


def environment(context: Context, place: Workplace, given: Mapping[str, str]) -> dict[str, str]:
    """The worker's variables, then the job's properties and the task's, then those `given`."""
    properties = Properties(context.conf)
    variables = _inherited() | {"PWD": str(place.folder), "TMPDIR": str(place.temporary)}
    own = f"mapreduce.{context.task.kind}.env"
    listed = properties.text(own) or properties.text("mapred.child.env") or ""
    named = [
        (name.removeprefix(f"{own}."), str(value))
        for name, value in context.conf.items()
        if name.startswith(f"{own}.")
    ]
    for name, value in [*re.findall(r"(\w+)=([^,]*)", listed), *named]:
        variables[name] = re.sub(r"\$(\w+)", lambda other: variables.get(other[1], ""), value)
    limit = properties.number("stream.jobconf.truncate.limit")
    limit = _LONGEST_VALUE if limit is None or limit < 0 else min(limit, _LONGEST_VALUE)
    conf = {current_name(name): value for name, value in context.conf.items() if str(value)}
    for name, value in (conf | _task_properties(context, place)).items():
        text = os.fsdecode(os.fsencode(str(value))[:limit]).partition("\0")[0]
        variables[re.sub("[^A-Za-z0-9]", "_", name)] = text
    return variables | dict(given)
