"""Settings of the process that a job's speed depends on."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: Below these sizes malloc reuses memory, and a large array need not fault its pages in anew.
TRIM_BYTES, MMAP_BYTES = 2**26, 2**24


def reuse_memory() -> None:
    """Only for a process that is ours: a worker, or a job's command line."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, TRIM_BYTES)
        mallopt(_M_MMAP_THRESHOLD, MMAP_BYTES)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make many objects and no garbage. Looking for it is a twelfth of a small job."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This makes all objects old, so that the next collection does not go through them.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
