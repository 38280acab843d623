"""Who may read an output: those whom the client's umask admits, or who could read the old one."""

from collections.abc import Iterable
from dataclasses import dataclass

from mr_dask import storage
from mr_dask.errors import JobRefused
from mr_dask.storage import Permissions, Status


@dataclass(frozen=True)
class OutputPermissions:
    """The permissions of an output folder that is to be replaced, and of its files by name."""

    url: str
    folder: Permissions
    files: dict[str, Permissions]

    @classmethod
    def of(cls, folder: Status, files: Iterable[Status]) -> "OutputPermissions":
        by_name = {}

        def read(file: Status) -> None:
            by_name[storage.basename(file.url)] = storage.permissions(file)

        storage.for_each(read, files)
        return cls(folder.url, storage.permissions(folder), dict(sorted(by_name.items())))

    def check_groups(self, workplace: str) -> None:
        """Refuse a group that this user cannot give to a file, by trying it in `workplace`."""
        groups = {one.group for one in (self.folder, *self.files.values()) if one.group_matters}
        for number, group in enumerate(groups):
            storage.open_file(trial := storage.join(workplace, f"trial-{number}"), "wb").close()
            try:
                if made := storage.status(trial):
                    storage.set_permissions(made, Permissions(0o640, group=group))
            except PermissionError:
                raise JobRefused(
                    f"The output {storage.shown(self.url)} is not overwritten: its group {group} "
                    "would lose it, as you are not in that group. Delete it, or name another."
                ) from None

    def give_to(self, folder: str) -> None:
        """A file with a new name gets the strictest permissions among the old files of its kind."""
        strictest: dict[str | None, Permissions] = {}
        for name, old in sorted(self.files.items(), key=lambda item: item[1].mode.bit_count()):
            strictest.setdefault(_output_name(name), old)
            strictest.setdefault(None, old)

        def give(file: Status) -> None:
            name = storage.basename(file.url)
            alike = strictest.get(_output_name(name)) or strictest.get(None)
            if wanted := self.files.get(name, alike):
                _give(file, wanted)

        storage.for_each(give, storage.listing(folder))
        if found := storage.status(folder):
            storage.set_permissions(found, self.folder)


def give_mode_of_success(folder: str) -> None:
    """Give the parts the mode of `_SUCCESS`. The client made that, and workers made them."""
    files = {storage.basename(file.url): file for file in storage.listing(folder)}
    if (mode := files[storage.SUCCESS].mode) is not None:
        for file in files.values():
            if file.mode != mode:
                _give(file, Permissions(mode))


def _output_name(file_name: str) -> str:
    """
    >>> _output_name("part-r-00000"), _output_name("copies-m-00003.gz")
    ('part', 'copies')
    """
    return file_name.partition("-")[0]


def _give(file: Status, wanted: Permissions) -> None:
    try:
        storage.set_permissions(file, wanted)
    except PermissionError:
        # A worker that runs as another user owns the file. A copy is the client's to change.
        copy = storage.join(storage.parent(storage.parent(file.url)), storage.basename(file.url))
        storage.copy_file(file.url, copy)
        storage.set_permissions(storage.status(copy) or file, wanted)
        storage.rename(copy, file.url, replace=True)
