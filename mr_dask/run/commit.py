"""All or nothing: a job works in a hidden folder, and claims its output only at the end."""

import errno
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mr_dask import storage
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.formats import parts
from mr_dask.run.claim import CLAIM, Claim
from mr_dask.run.permissions import OutputPermissions, give_mode_of_success
from mr_dask.tasks.attempt import retried

SUCCESS = storage.SUCCESS
SKIPPED = "_skipped.jsonl"
_LOST_RACE = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOENT)
# What Finder, Explorer and Dolphin leave in a folder that they have shown, in lower case.
_VIEW_SETTINGS = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory"}
# Hadoop's checksum file `.NAME.crc`, and macOS's AppleDouble file `._NAME`.
_COMPANION = re.compile(r"\.(.+)\.crc|\._(.+)")
_CHECKPOINTS = ".ipynb_checkpoints"


def check_output(url: str, overwrite: bool, inputs: Iterable[str] = ()) -> bool:
    """Refuse an output that a job must not write. True if it will replace another job's files."""
    try:
        return _check_output(url, overwrite, inputs)
    except OSError as error:
        raise _unwritable(url, error) from None


def _unwritable(folder: str, error: OSError) -> JobRefused:
    reason = str(error.strerror or error).rstrip(".")
    return JobRefused(f"Cannot write in {storage.shown(folder)}: {reason}.")


def _check_output(url: str, overwrite: bool, inputs: Iterable[str] = ()) -> bool:
    if (existing := storage.entry(url)) is None:
        return False
    with storage.store_of(url) as store:
        claimed, made_first = not store.atomic, store.needs_folders
    held = _held(url) if existing.kind == "folder" and (overwrite or claimed) else {}
    # Where a folder is made before it is claimed, a client can die in between.
    unfinished = any(map(CLAIM.fullmatch, held)) or (claimed and made_first and not held)
    _check_replaceable(existing, held, overwrite, unfinished)
    if storage.is_local(url) and not os.access(url, os.W_OK):
        raise JobRefused(f"The output {storage.shown(url)} is not overwritten: it is read-only.")
    for path in inputs:
        if storage.is_within(path, url):
            raise JobRefused(
                f"The output {storage.shown(url)} is not overwritten: it holds the input "
                f"{storage.shown(path)}."
            )
    return True


def _held(folder: str) -> dict[str, str]:
    """The kind of each name in a folder, apart from clutter."""
    kept = (entry for entry in storage.entries(folder) if not _is_clutter(entry))
    return {storage.basename(entry.url): entry.kind for entry in kept}


def _is_jobs(name: str) -> bool:
    return bool(name in (SUCCESS, SKIPPED) or parts.NAME.fullmatch(name) or CLAIM.fullmatch(name))


def _is_clutter(entry: storage.Entry) -> bool:
    """Whether a program left this beside a job's files unasked, so that it may go with them."""
    name = storage.basename(entry.url)
    if entry.kind == "folder" and name == _CHECKPOINTS:
        return all(_is_checkpoint(one) or _is_clutter(one) for one in storage.entries(entry.url))
    if entry.kind != "file":
        return False
    if companion := _COMPANION.fullmatch(name):
        name = companion[1] or companion[2]
        if _is_jobs(name) or name == _CHECKPOINTS:
            return True
    return name.lower() in _VIEW_SETTINGS


def _is_checkpoint(entry: storage.Entry) -> bool:
    """Whether this is the copy that Jupyter makes of a job's file when it is opened."""
    before, mark, ending = storage.basename(entry.url).rpartition("-checkpoint")
    return entry.kind == "file" and bool(mark) and _is_jobs(before + ending)


def _check_replaceable(
    output: storage.Entry, held: Mapping[str, str], overwrite: bool, unfinished: bool
) -> None:
    """What an `unfinished` commit left is nobody's result, and needs no `overwrite`."""
    name = storage.shown(output.url)
    if not overwrite and (SUCCESS in held or not unfinished):
        raise JobRefused(
            f"The output {name} already exists. Name another, or replace an earlier job's with "
            "--overwrite (overwrite=True)."
        )
    refusal = f"The output {name} is not overwritten:"
    if output.kind != "folder":
        raise JobRefused(f"{refusal} it is not a folder.")
    if storage.parent(output.url) == output.url:
        raise JobRefused(f"{refusal} it is the root of its store. Name a folder in it.")
    for file, kind in held.items():
        if kind != "file" or not _is_jobs(file):
            raise JobRefused(f"{refusal} it holds {file!r}, which no job wrote.")
    if SUCCESS not in held and not unfinished:
        raise JobRefused(f"{refusal} it has no {SUCCESS}, so it is no finished job's.")


def _check_scratch(scratch: str) -> None:
    if storage.is_local(scratch) and (name := storage.planted_by_stranger(scratch)):
        raise JobRefused(
            f"The scratch folder is not private: another user made {storage.shown(name)}, and "
            "could read the job's files. Give --scratch (scratch=) a folder of your own."
        )


class Commit:
    """A job's private working folders, and the step that makes its output from them.

    Tasks write in `attempts` and `scratch`. Leaving the `with` removes all but the output.
    """

    def __init__(self, output: str, run_id: str, overwrite: bool, scratch: str | None) -> None:
        real = storage.absolute(os.path.realpath(output)) if storage.is_local(output) else output
        self._output, self._overwrite, self._run_id = real, overwrite, run_id
        self._parent = storage.parent(real)
        self._prefix = f".{storage.basename(real)[:40]}.mr-dask-"
        self._hidden = self._folder_of(run_id)
        self._old = storage.join(self._hidden, "old")
        self.attempts = self._folder_of(run_id, "attempts")
        self.scratch = storage.join(scratch, f"mr-dask-{run_id}") if scratch else self.attempts
        self._made: list[str] = []
        # True while `_old` may be the only whole output there is.
        self._keep_old = False
        self._old_permissions: OutputPermissions | None = None

    def _folder_of(self, run_id: str, *inside: str) -> str:
        return storage.join(self._parent, self._prefix + run_id, *inside)

    def __enter__(self) -> "Commit":
        if storage.is_within(self.scratch, self._output):
            raise JobRefused(
                f"The scratch folder lies in the output {storage.shown(self._output)}. "
                "Name another."
            )
        try:
            if self.scratch != self.attempts:
                _check_scratch(storage.parent(self.scratch))
                self._make_private(self.scratch)
            self._make_private(self._hidden, self.attempts)
            if self._overwrite:
                with suppress(FileNotFoundError):  # Another job is replacing the output.
                    self._note_old_permissions()
            if self._old_permissions:
                self._old_permissions.check_groups(self._hidden)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _make_private(self, folder: str, *inside: str) -> None:
        """Make one of the job's own folders, and note which of its parents are new."""
        above = home = storage.parent(folder)
        try:
            # A user who is confined to a prefix of a bucket may not look above it.
            with suppress(PermissionError):
                while above != storage.parent(above) and not storage.entry(above):
                    self._made.append(above)
                    above = storage.parent(above)
            try:
                storage.make_private_folder(folder)
            except FileNotFoundError:  # A job that failed just now took an empty parent away.
                storage.make_private_folder(folder)
            for url in inside:
                storage.make_folder(url)
        except OSError as error:
            raise _unwritable(home, error) from None

    def _note_old_permissions(self) -> None:
        """Done at the start too, since at the end another job may have the output moved aside."""
        folder = storage.status(self._output)
        if folder and folder.kind == "folder" and folder.mode is not None:
            files = (
                one for one in storage.listing(folder.url) if _is_jobs(storage.basename(one.url))
            )
            self._old_permissions = OutputPermissions.of(folder, files)

    def __exit__(self, *_: object) -> None:
        # A failure here changes neither the output nor the job's own error. The next run tells.
        own = self.attempts if self._keep_old else self._hidden
        for folder in (own,) if self.scratch == self.attempts else (own, self.scratch):
            with suppress(OSError):
                storage.remove(folder)
        for folder in sorted(self._made, reverse=True):
            with suppress(OSError):
                storage.remove_empty(folder)

    def leftovers(self) -> list[str]:
        """The folders of other runs for this output, which were killed or are going on."""
        with suppress(PermissionError):  # A drop box can be written but not listed.
            found = storage.names(self._parent, self._prefix)
            runs = sorted({name.removeprefix(self._prefix) for name in found} - {self._run_id})
            scratches = (self.scratch.removesuffix(self._run_id) + run for run in runs)
            apart = () if self.scratch == self.attempts else filter(storage.entry, scratches)
            return [*map(self._folder_of, runs), *apart]
        return []

    def publish(self, files: Mapping[str, str]) -> None:
        """Make the output from the URL of each of its files, by name."""
        with storage.store_of(self._output) as store:
            atomic = store.atomic
        try:
            if atomic:
                retried(lambda: self._by_rename(files))
            else:  # S3's client tries each request again by itself.
                self._by_copy(files)
        except (OSError, JobFailed) as error:
            reason = str(error)
            if isinstance(error, JobRefused):
                reason = (
                    f"The output {storage.shown(self._output)} appeared or changed while this "
                    "job ran. It is kept."
                )
            elif not self._keep_old:
                raise
            if self._keep_old:
                reason += f" The earlier output is now in {storage.shown(self._old)}."
            raise JobFailed(reason) from None

    def _by_rename(self, files: Mapping[str, str]) -> None:
        staged = storage.join(self._hidden, "new")
        storage.make_folder(staged)
        for name in files.keys() - storage.names(staged):  # An earlier try may have moved some.
            storage.rename(files[name], storage.join(staged, name))
        storage.open_file(storage.join(staged, SUCCESS), "wb").close()
        try:
            if replacing := _check_output(self._output, self._overwrite):
                self._note_old_permissions()
            if self._old_permissions:
                self._old_permissions.give_to(staged)
            else:
                give_mode_of_success(staged)
            if replacing:
                self._keep_old = True
                storage.rename(self._output, self._old)
            storage.rename(staged, self._output)
        except BaseException as error:
            present = storage.entry(self._output)
            if present and not storage.entry(staged):
                # The rename took place, and only its answer was lost.
                self._keep_old = False
                if isinstance(error, OSError):
                    return
                raise
            moved = self._keep_old and storage.entry(self._old)
            if moved and not present:
                storage.rename(self._old, self._output)
            self._keep_old = bool(moved and present and not self._is_another_jobs())
            if isinstance(error, OSError) and error.errno in _LOST_RACE and (present or not moved):
                raise JobRefused("Another job came first.") from None
            raise
        self._keep_old = False

    def _is_another_jobs(self) -> bool:
        """A third job may move the output aside, and put its own there, between two looks."""
        seal = storage.join(self._output, SUCCESS)
        return any(storage.entry(seal) or not storage.entry(self._output) for _ in range(3))

    def _by_copy(self, files: Mapping[str, str]) -> None:
        """Without a rename: copy the files under a claim, `_SUCCESS` last, and undo on failure."""
        output, seal = self._output, storage.join(self.attempts, SUCCESS)
        _check_output(output, self._overwrite)
        storage.open_file(seal, "wb").close()
        with Claim(output, self._run_id, lambda run: self._folder_of(run, "attempts")) as claim:
            held = {name: kind for name, kind in _held(output).items() if not CLAIM.fullmatch(name)}
            if held:
                folder = storage.Entry(output, "folder")
                _check_replaceable(folder, held, self._overwrite, unfinished=bool(claim.dead))
            old = {name: storage.join(self._old, name) for name in held} if SUCCESS in held else {}
            if old:
                storage.make_folder(self._old)
                _copy_in({name: storage.join(output, name) for name in old}, self._old)
            clutter = [storage.basename(e.url) for e in storage.entries(output) if _is_clutter(e)]
            claim.settled, self._keep_old = False, bool(old)
            try:
                _replace(claim, [*held, *clutter], {**files, SUCCESS: seal})
            except BaseException:
                _replace(claim, [*held, *files, SUCCESS], old)
                claim.settled, self._keep_old = True, False
                raise
            claim.settled, self._keep_old = True, False


def _replace(claim: Claim, names: Iterable[str], files: Mapping[str, str]) -> None:
    """Give the claimed folder `files` in place of `names`."""
    for some in ([SUCCESS], set(names) - {SUCCESS, *files}):
        claim.confirm()
        storage.for_each(storage.remove, (storage.join(claim.folder, name) for name in some))
    _copy_in(files, claim.folder)


def _copy_in(files: Mapping[str, str], folder: str) -> None:
    def copy(name: str) -> None:
        storage.copy_file(files[name], storage.join(folder, name))

    storage.for_each(copy, (name for name in files if name != SUCCESS))
    storage.for_each(copy, files.keys() & {SUCCESS})
