"""The folder of a result that was given no output."""

import os
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress

from mr_dask import shutdown, storage


class TemporaryFolder:
    """A private folder that is removed with the last reference to it, or when the process ends."""

    def __init__(self, scratch: str | None, run_id: str) -> None:
        if scratch:
            self.url = storage.join(scratch, f"mr-dask-result-{run_id}")
            storage.make_private_folder(self.url)
        else:
            self.url = storage.absolute(tempfile.mkdtemp(prefix="mr-dask-result-"))
        self.remove = weakref.finalize(self, _remove, self.url, os.getpid())
        _existing.add(self)
        shutdown.at_exit(_remove_all)


_existing: weakref.WeakSet[TemporaryFolder] = weakref.WeakSet()


def _remove_all() -> None:
    for folder in list(_existing):
        folder.remove()


def _remove(url: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the finalizer.
        with suppress(Exception):
            if storage.is_local(url) or threading.main_thread().is_alive():
                storage.remove(url)
            else:  # Python is exiting, and has closed the connections and threads that S3 needs.
                code = f"from mr_dask import storage; storage.remove({url!r})"
                subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, timeout=60)
