"""All or nothing: a job works in a hidden folder, and claims its output in one rename."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mr_dask import storage
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.formats import parts

SUCCESS = "_SUCCESS"
SKIPPED = "_skipped.jsonl"


def check_output(url: str, overwrite: bool, inputs: Iterable[str] = ()) -> bool:
    """Refuse an output that a job must not write. True if it will replace an earlier job's."""
    existing, name = storage.entry(url), storage.shown(url)
    if existing is None:
        return False
    if not overwrite:
        raise JobRefused(
            f"The output {name} already exists. Name another, or replace an earlier job's with "
            "--overwrite (overwrite=True)."
        )
    refusal = f"The output {name} is not overwritten:"
    if existing.kind != "folder":
        raise JobRefused(f"{refusal} it is not a folder.")
    held = {storage.basename(entry.url): entry.kind for entry in storage.entries(url)}
    for file, kind in held.items():
        if kind != "file" or not (file in (SUCCESS, SKIPPED) or parts.NAME.fullmatch(file)):
            raise JobRefused(f"{refusal} it holds {file!r}, which no job wrote.")
    if SUCCESS not in held:
        raise JobRefused(f"{refusal} it has no {SUCCESS}, so it is no finished job's.")
    inside = storage.join(_real(url), "")
    for path in inputs:
        if storage.join(_real(path), "").startswith(inside):
            raise JobRefused(f"{refusal} it holds the input {storage.shown(path)}.")
    return True


def _real(url: str) -> str:
    return storage.absolute(os.path.realpath(url)) if storage.is_local(url) else url


class Commit:
    """Tasks write in `attempts` and `scratch`. Leaving the `with` removes all but the output."""

    def __init__(self, output: str, run_id: str, overwrite: bool, scratch: str | None) -> None:
        self._output, self._overwrite = _real(output), overwrite
        self._parent = storage.parent(self._output)
        self._prefix = f".{storage.basename(self._output)[:40]}.mr-dask-"
        self._hidden = storage.join(self._parent, self._prefix + run_id)
        self.attempts = storage.join(self._hidden, "attempts")
        self.scratch = storage.join(scratch, f"mr-dask-{run_id}") if scratch else self.attempts
        self._made: list[str] = []

    def __enter__(self) -> "Commit":
        for folder in (
            (self._hidden, self.scratch) if self.scratch != self.attempts else (self._hidden,)
        ):
            while storage.is_local(folder) and not storage.entry(folder := storage.parent(folder)):
                self._made.append(folder)
        try:
            for folder in (self.attempts, self.scratch):
                storage.make_folder(folder)
        except OSError as error:
            self.__exit__()
            where = storage.shown(
                self._parent if folder == self.attempts else storage.parent(folder)
            )
            raise JobRefused(f"Cannot write in {where}: {error.strerror or error}.") from None
        return self

    def __exit__(self, *_: object) -> None:
        for folder in (self.scratch, self._hidden):
            with suppress(NotADirectoryError):
                storage.remove(folder)
        for folder in sorted(self._made, reverse=True):
            with suppress(OSError):  # It holds the output, or someone else's file.
                os.rmdir(folder)

    def leftovers(self) -> list[str]:
        """The hidden folders of other runs for this output, which were killed or are going on."""
        fs, path = storage.filesystem(self._parent)
        names = (storage.basename(name.rstrip("/")) for name in fs.ls(path, detail=False))
        urls = (storage.join(self._parent, name) for name in names if name.startswith(self._prefix))
        return sorted(url for url in urls if url != self._hidden)

    def publish(self, files: Mapping[str, str]) -> None:
        """Make the output from the URL of each of its files, by name."""
        staged, old = storage.join(self._hidden, "new"), storage.join(self._hidden, "old")
        storage.make_folder(staged)
        for name, url in files.items():
            storage.rename(url, storage.join(staged, name))
        storage.open_file(storage.join(staged, SUCCESS), "wb").close()
        try:
            if check_output(self._output, self._overwrite):
                storage.rename(self._output, old)
            storage.rename(staged, self._output)
        except BaseException as error:
            if storage.entry(old) and not storage.entry(self._output):
                storage.rename(old, self._output)
            elif isinstance(error, OSError | JobRefused) and storage.entry(self._output):
                name = storage.shown(self._output)
                raise JobFailed(
                    f"The output {name} appeared while this job ran. It is kept."
                ) from None
            raise
