"""Where a command runs: a folder of its own with the shipped files, and Hadoop's variables."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath

from mr_dask import storage
from mr_dask.api import Context
from mr_dask.config import KB, Properties, current_name
from mr_dask.streaming import archives
from mr_dask.streaming.launch_folder import LaunchFiles
from mr_dask.streaming.scripts import Scripts, is_script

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
    #: The broken link that stands for each file of the launch folder that was not copied.
    stand_ins: dict[str, Path] = field(default_factory=dict)

    def missed(self) -> str | None:
        """A file that the command looked for in vain. Following a link sets the link's own time."""
        for path, link in self.stand_ins.items():
            # Where the command has written the file, the link leads somewhere.
            if link.is_symlink() and link.lstat().st_atime and not link.exists():
                return path
        return None


@dataclass(frozen=True)
class TaskFiles:
    """What a command's folder holds besides the job's side files.

    `packed` has the file name of each side file that is an archive to unpack. `aliases` has the
    name of a side file by its path from the launch folder, under which it appears too.
    """

    packed: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    scripts: Scripts = field(default_factory=Scripts)
    local: LaunchFiles = field(default_factory=LaunchFiles)

    @property
    def own_folder(self) -> PurePath:
        """The last names of the launch folder: enough that no `..` leads out of the workplace."""
        paths = (*self.aliases, *self.scripts.contents, *self.local.paths, *self.local.left_out)
        depth = max((path.split("/").count("..") for path in paths), default=0)
        names = [*["up"] * depth, *PurePath(self.scripts.folder).parts[1:]]
        return PurePath(*names[len(names) - depth :])


@contextmanager
def workplace(context: Context, files: TaskFiles) -> Iterator[Workplace]:
    with tempfile.TemporaryDirectory(prefix="mr-dask-task-", ignore_cleanup_errors=True) as root:
        place = Workplace(
            Path(root, "work", files.own_folder), Path(root, "tmp"), Path(root, "output")
        )
        for folder in (place.folder, place.temporary, place.side_output):
            folder.mkdir(parents=True)
        side_files = context.task.side_files
        for name, path in side_files.items():
            with _preparing:
                if name not in files.packed:
                    _make_runnable(path)
                elif path.is_file():
                    limit = archive_limit(Properties(context.conf))
                    _unpack_in_place(path, files.packed[name], limit)
        _add_shipped(place.folder, side_files, files)
        _add_launch_files(place, files, Path(root))
        yield place


def _add_shipped(folder: Path, side_files: Mapping[str, Path], files: TaskFiles) -> None:
    for target, path in _vacant(folder, [*side_files, *files.aliases]):
        source = side_files[path if path in side_files else files.aliases[path]]
        if is_script(source):  # Python imports from the folder that a link leads to.
            shutil.copy(source, target)
        else:
            target.symlink_to(source)
    for target, path in _vacant(folder, files.scripts.contents):
        target.write_bytes(files.scripts.contents[path])
        target.chmod(archives.SHIPPED_MODE)


def _add_launch_files(place: Workplace, files: TaskFiles, spare: Path) -> None:
    """Broken links point into `spare`, so that a command can still write a file of that name."""
    folder, local, launch_folder = place.folder, files.local, Path(files.scripts.folder)
    for target, path in _vacant(folder, local.environments):
        target.symlink_to(launch_folder / path)
    for target, path in _vacant(folder, local.copied):
        with suppress(FileNotFoundError):  # The user may delete a file while the job runs.
            shutil.copy(launch_folder / path, target)
    for number, (target, path) in enumerate(_vacant(folder, local.left_out)):
        target.symlink_to(spare / f"too-large-to-copy-{number}")
        os.utime(target, (0, 0), follow_symlinks=False)
        place.stand_ins[path] = target


def _vacant(folder: Path, paths: Iterable[str]) -> Iterator[tuple[Path, str]]:
    """The place of each path that is still free, and neither within a link nor within a file."""
    for path in paths:
        at = str(folder)
        *parents, name = path.split("/")
        for parent in parents:
            at = os.path.normpath(os.path.join(at, parent))
            if os.path.islink(at) or os.path.isfile(at):
                break
            os.makedirs(at, exist_ok=True)
        else:
            if not os.path.lexists(target := Path(at, name)):
                yield target, path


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
