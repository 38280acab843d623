"""The files and archives that a command line ships to its tasks."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mr_dask import storage
from mr_dask.command.options import where_of
from mr_dask.config import Properties
from mr_dask.errors import JobRefused
from mr_dask.formats.listing import matches
from mr_dask.streaming import archives, site
from mr_dask.streaming.arguments import Arguments, split_command
from mr_dask.streaming.launch_folder import LaunchFiles, launch_files
from mr_dask.streaming.scripts import ScriptSearch, paths_in
from mr_dask.streaming.workplace import TaskFiles, archive_limit

# Each option, and the property that says the same. Only "cache" paths are on the default store.
_LISTS = {
    "files": "tmpfiles",
    "archives": "tmparchives",
    "cacheFile": "mapreduce.job.cache.files",
    "cacheArchive": "mapreduce.job.cache.archives",
}


@dataclass
class Shipment:
    """The URL of each file, and the file name of each archive, by its name in a task's folder."""

    files: dict[str, str] = field(default_factory=dict)
    packed: dict[str, str] = field(default_factory=dict)

    @property
    def aliases(self) -> dict[str, str]:
        """The name of each local file, by its path from the launch folder."""
        return {
            os.path.relpath(url): name
            for name, url in self.files.items()
            if storage.is_local(url) and name not in self.packed
        }


def _listed(arguments: Arguments, conf: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """(option, path, link)"""
    for path in arguments.every("file"):
        yield "file", path, ""
    for option, name in _LISTS.items():
        words = arguments.every(option)
        cached = option.startswith("cache")
        for word in words or [conf.get(name, "")]:
            for entry in filter(None, word.split(",")):
                path, _, link = entry.partition("#")
                if cached and words and not link:
                    raise ValueError(f"-{option} takes PATH#LINK, not {entry!r}")
                yield option, site.resolve(path, conf) if cached or ":/" in path else path, link


def shipment(arguments: Arguments, conf: Mapping[str, str]) -> Shipment:
    shipped = Shipment()
    for option, path, link in _listed(arguments, conf):
        url = storage.absolute(path)
        own_name = storage.basename(url)
        name, found = link or own_name, storage.entry(url)
        if found is None or found.kind == "other":
            raise ValueError(f"-{option} {storage.shown(url)} does not exist")
        if shipped.files.setdefault(name, url) != url:
            raise ValueError(
                f"{storage.shown(shipped.files[name])} and {storage.shown(url)} would both be "
                f"shipped as {name!r}. Rename one with -files PATH#NAME"
            )
        if "rchive" in option and found.kind == "file" and archives.is_archive(own_name):
            shipped.packed[name] = own_name
            try:
                with storage.open_file(url) as stream:
                    archives.unpack(stream, own_name, archive_limit(Properties(conf)), None)
            except JobRefused as error:
                raise ValueError(error.message) from None
    return shipped


def as_shipped(words: list[str], arguments: Arguments) -> list[str]:
    """A command whose program is the path of a `-file` gets that file's name in the task."""
    if words and os.path.isfile(words[0]):
        for path in arguments.every("file"):
            if os.path.realpath(path) == os.path.realpath(words[0]):
                return [os.path.basename(path), *words[1:]]
    return words


def task_files(
    arguments: Arguments, shipped: Shipment, inputs: list[str], output: str | None
) -> TaskFiles:
    """Add the commands' scripts and, for a job on this machine, files of the launch folder."""
    texts = (arguments.first(role) or "" for role in ("mapper", "combiner", "reducer"))
    commands = [as_shipped(split_command(text), arguments) for text in texts]
    search, aliases, local = ScriptSearch(commands, shipped.files), shipped.aliases, LaunchFiles()
    if where_of(arguments.ours).given is None or arguments.only_looks:
        values = [value for _, value in arguments.assignments("cmdenv", "D", "jobconf")]
        mentions = {*search.mentions, *values, *paths_in(" ".join(values))}
        taken = [*shipped.files, *aliases, *_from_launch_folder([output] if output else [])]
        local = launch_files(search.scripts, mentions, taken, _from_launch_folder(inputs))
    return TaskFiles(shipped.packed, aliases, search.scripts, local)


def _from_launch_folder(paths: list[str]) -> set[str]:
    """The local files and folders that these paths and globs stand for now."""
    local = (path for path in paths if storage.is_local(storage.absolute(path)))
    return {os.path.relpath(entry.url) for path in local for entry in matches(path)}
