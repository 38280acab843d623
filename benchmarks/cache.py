"""Things that are slow to make and are kept outside the checkout: jars, classes, inputs."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path


def root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "mr-dask"


def fingerprint(files: Iterable[Path]) -> str:
    """A short name for the files' contents, so that a changed recipe is made anew."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:10]


def once(name: str, make: Callable[[Path], object]) -> Path:
    """The cached folder `name`, filled by `make` the first time. It appears whole or not at all."""
    folder = root() / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(folder.parent / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                draft = folder.parent / ".draft"
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                make(draft)
                draft.rename(folder)
    return folder
