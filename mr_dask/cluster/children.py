"""Child processes that never outlive their parent."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1


def bind_to_parent() -> None:
    """Lead a process group, out of Ctrl-C's reach, and on Linux die when the parent does.

    A thread that watched the parent could not end code that hangs while it holds the GIL.
    """
    if sys.platform != "win32":
        os.setsid()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def kill(pid: int) -> None:
    """End a child that has not been waited for, and all that it started."""
    with suppress(OSError):
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def dask_setup(worker: object) -> None:
    """Dask calls this in a worker that preloads this module."""
    bind_to_parent()
