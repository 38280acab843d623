"""Living in a Jupyter kernel."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any


def in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@functools.cache
def at_kernel_exit(close: Callable[[], None]) -> None:
    """End worker processes as soon as the kernel is told to stop.

    A kernel waits for its children before it exits. Jupyter loses patience and kills it, and then
    no `atexit` handler removes the temporary results.
    """

    def end(_: object) -> None:
        from multiprocessing import resource_tracker

        close()
        # This child of multiprocessing ignores SIGTERM. Stopping it waits for the user's own too.
        tracker: Any = resource_tracker._resource_tracker
        threading.Thread(target=tracker._stop, daemon=True).start()

    if in_notebook():
        sys.modules["IPython"].get_ipython().observe(end, "exit_now")
