"""Files on any store, for tests."""

import secrets
from contextlib import contextmanager

from mr_dask import storage
from mr_dask.run.commit import Commit

OLD = {"_SUCCESS": b"", "part-r-00000": b"old 0", "part-r-00007": b"old 7"}
NEW = {"_SUCCESS": b"", "part-r-00000": b"new 0", "part-r-00001": b"new 1"}


@contextmanager
def prepared(output, files, overwrite=False):
    """A commit with its parts written. Yields what publishes them."""
    with Commit(output, secrets.token_hex(8), overwrite, None) as commit:
        parts = {name: data for name, data in files.items() if name != "_SUCCESS"}
        save(commit.attempts, parts)
        yield lambda: commit.publish({name: f"{commit.attempts}/{name}" for name in parts})


def save(folder, files):
    for name, content in files.items():
        url = storage.join(folder, name)
        if not storage.entry(storage.parent(url)):
            storage.make_folder(storage.parent(url))
        with storage.open_file(url, "wb") as file:
            file.write(content)
    return folder


def load(folder):
    """The content of each file below a folder, hidden or not. An empty folder has None."""
    found = {}
    for entry in storage.entries(folder) if storage.entry(folder) else ():
        name = storage.basename(entry.url)
        if entry.kind == "folder":
            below = {f"{name}/{inner}": data for inner, data in load(entry.url).items()}
            found |= below or ({name: None} if storage.entry(entry.url) else {})
        else:
            with storage.open_file(entry.url) as file:
                found[name] = file.read()
    return found
