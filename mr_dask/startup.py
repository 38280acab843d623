"""Imports make many objects and no garbage. Looking for it is a twelfth of a small job's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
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
