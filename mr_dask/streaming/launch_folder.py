"""The files of the launch folder that a task on this machine finds, as in Hadoop's local mode.

A task gets copies, so that what it writes harms neither the user's files nor another task. Copying
is paid for each run of a command, so the choice is bounded: first whatever the commands and their
scripts mention, and then the smallest of the other files in the same folders.
"""

import os
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from mr_dask.config import MB
from mr_dask.streaming.scripts import Scripts, is_environment

MAX_ENTRIES, MAX_SMALL_BYTES, MAX_MENTIONED_BYTES = 500, 4 * MB, 256 * MB
MAX_LEFT_OUT, _MAX_FOLDERS = 2000, 50


@dataclass(frozen=True)
class LaunchFiles:
    """Files by their paths from the launch folder.

    Each run of a command gets its own copy of those in `copied`. `environments` cannot be moved,
    and are linked. Each of `left_out` becomes a broken link, so that a command which looks for
    it is found out. `unlisted` are folders with too many entries even for that.
    """

    copied: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()
    #: What a command or a script mentions, whether or not there is room for it.
    mentioned: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        """All that a task can read."""
        return [*self.copied, *self.environments]

    def only(self, kept: Collection[str]) -> "LaunchFiles":
        return LaunchFiles(
            tuple(path for path in self.copied if path in kept),
            tuple(path for path in self.environments if path in kept),
        )


def launch_files(
    scripts: Scripts, mentions: Iterable[str], taken: Collection[str], inputs: Collection[str]
) -> LaunchFiles:
    """Choose from the current folder. `taken` has paths to leave alone, with all that is below.

    Scripts often mention the job's `inputs` without reading them, so those must be small.
    """
    survey = _Survey({*taken, *scripts.contents}, inputs)
    own_folders = sorted({os.path.dirname(path) or "." for path in scripts.contents} - {"."})
    survey.follow(sorted(set(mentions)), [".", *own_folders])
    for folder in (".", *own_folders):
        survey.list_files(folder)
    while survey.folders:
        survey.folders += survey.list_files(survey.folders.popleft())

    copied, left_out = [], []
    room = {True: MAX_MENTIONED_BYTES, False: MAX_SMALL_BYTES}
    for size, path in sorted((size, path) for path, size in survey.sizes.items()):
        is_wanted = path in survey.mentioned and not (
            path in inputs or os.path.dirname(path) in inputs
        )
        if size <= room[is_wanted]:
            copied.append(path)
            room[is_wanted] -= size
        else:
            left_out.append(path)
    mentioned = sorted((survey.mentioned | survey.environments).difference(inputs))
    left_out += sorted(
        survey.crowded - survey.sizes.keys() - survey.mentioned - survey.environments
    )
    # A folder that is not listed is left out whole, unless some of its files are there.
    present = {os.path.dirname(path) or "." for path in (*copied, *scripts.contents)} | {"."}
    left_out += sorted(survey.unlisted - present)
    return LaunchFiles(
        tuple(copied),
        tuple(sorted(survey.environments)),
        tuple(left_out),
        tuple(sorted(survey.unlisted & present)),
        tuple(mentioned),
    )


class _Survey:
    """Collects the `sizes` of the files that may be copied. `folders` are yet to be listed.

    `crowded` has the entries of folders that have too many to copy, and `unlisted` the folders that
    have too many to name.
    """

    def __init__(self, taken: set[str], inputs: Collection[str]) -> None:
        self._taken, self._inputs, self._room = taken, inputs, MAX_ENTRIES
        self.crowded: set[str] = set()
        self.unlisted: set[str] = set()
        self.sizes: dict[str, int] = {}
        self.mentioned: set[str] = set()
        self.environments: set[str] = set()
        self.folders: deque[str] = deque()

    def follow(self, mentions: list[str], bases: list[str]) -> None:
        """Look each mention up in `bases`, and in each folder that is mentioned."""
        relative = [mention for mention in mentions if not os.path.isabs(mention)]
        for base in islice(bases, _MAX_FOLDERS):
            for mention in relative:
                if (path := self._existing_start(base, mention)) is None:
                    continue
                if self._add_file(path):
                    self.mentioned.add(path)
                elif is_environment(path):
                    self.environments.add(path)
                elif os.path.isdir(path) and path not in self.mentioned:
                    self.mentioned.add(path)
                    self.folders.append(path)
                    bases.append(path)

    def _existing_start(self, base: str, mention: str) -> str | None:
        """As much of a path as exists: `data` of `data/part-`. It ends at an environment."""
        found, path = None, base
        for part in mention.split("/"):
            path = os.path.normpath(os.path.join(path, part))
            if path in self._taken or not os.path.exists(path):
                return None if path in self._taken else found
            # The launch folder and those above it are only passed through.
            is_above = set(PurePath(os.path.relpath(path)).parts) <= {".."}
            found = None if is_above or path == base else os.path.relpath(path)
            if found and is_environment(found):
                break
        return found

    def _add_file(self, path: str) -> bool:
        if is_file := os.path.isfile(path) and os.access(path, os.R_OK):
            self.sizes[path] = os.path.getsize(path)
        return is_file

    def list_files(self, folder: str) -> list[str]:
        """Take in all of a folder's files or, if it has too many, none. Gives its sub-folders."""
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, MAX_LEFT_OUT + 1))
        except OSError:
            return []
        paths = sorted({os.path.normpath(entry.path) for entry in entries} - self._taken)
        if len(entries) > self._room:
            if folder in self._inputs or len(self.crowded) + len(entries) > MAX_LEFT_OUT:
                self.unlisted.add(folder)
            else:
                self.crowded.update(path for path in paths if path not in self._inputs)
            return []
        self._room -= len(entries)
        others = [path for path in paths if not self._add_file(path)]
        return [path for path in others if os.path.isdir(path) and not is_environment(path)]
