"""One job at a time writes into an output folder on a store that cannot rename it.

A job writes a claim file of its own there, then lists the folder. If it sees no other, the folder
is its own, since any later job will see this one's. That takes no conditional write, only
listings that are up to date. The holder rewrites its claim while it works. One that stays the
same is a dead job's: its files are removed, so that it has nothing to copy should it wake up.
"""

import random
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from mr_dask import storage
from mr_dask.errors import JobFailed
from mr_dask.formats.listing import COMMITTING
from mr_dask.storage import SUCCESS

CLAIM = re.compile(COMMITTING + r"(\w+)")
LEASE_SECONDS = 15.0


class Claim:
    """`sources` gives the folder from which a run copies. It holds that run's `_SUCCESS`."""

    def __init__(self, folder: str, run_id: str, sources: Callable[[str], str]) -> None:
        self.folder, self._run_id, self._sources = folder, run_id, sources
        self.dead: set[str] = set()
        # False while the folder is half written. The claim then stays, to tell the next run so.
        self.settled = True
        self._beats = count()
        self._stop = threading.Event()
        self._heart = threading.Thread(target=self._keep_alive, name="claim", daemon=True)

    def _url(self, run_id: str) -> str:
        return storage.join(self.folder, COMMITTING + run_id)

    def _write(self, run_id: str) -> None:
        with storage.open_file(self._url(run_id), "wb") as file:
            file.write(b"%d" % next(self._beats))

    def _keep_alive(self) -> None:
        while not self._stop.wait(LEASE_SECONDS / 8):
            with suppress(OSError):
                self._write(self._run_id)

    def _rivals(self) -> set[str]:
        found = map(CLAIM.fullmatch, storage.names(self.folder, COMMITTING))
        return {name[1] for name in found if name} - self.dead - {self._run_id}

    def __enter__(self) -> "Claim":
        seen: dict[str, tuple[bytes, float]] = {}
        try:
            while True:
                if not (rivals := self._rivals()):
                    with storage.store_of(self.folder) as store:
                        if store.needs_folders:
                            store.make_folder(self.folder)
                    storage.for_each(self._write, [self._run_id])
                    if not self._rivals():
                        break
                    storage.remove(self._url(self._run_id))
                    seen.clear()
                for rival in rivals:
                    with suppress(FileNotFoundError):
                        beat = storage.read_range(self._url(rival), 0, 32)
                        if rival not in seen or seen[rival][0] != beat:
                            seen[rival] = beat, time.monotonic()
                        elif time.monotonic() - seen[rival][1] > LEASE_SECONDS:
                            storage.remove(storage.join(self._sources(rival), SUCCESS))
                            storage.remove(self._sources(rival))
                            self.dead.add(rival)
                time.sleep(random.SystemRandom().uniform(0, LEASE_SECONDS / 30))
        except BaseException:
            self._release({self._run_id})
            raise
        self._heart.start()
        return self

    def _taken_over(self) -> bool:
        return not storage.entry(storage.join(self._sources(self._run_id), SUCCESS))

    def confirm(self) -> None:
        """Fail if another run took this one for dead."""
        if self._taken_over():
            name = storage.shown(self.folder)
            raise JobFailed(f"This job's commit stalled, and another job took over {name}.")

    def __exit__(self, kind: object, *_: object) -> None:
        self._stop.set()
        self._heart.join()
        with suppress(OSError):
            if self.settled:
                # After a failure, a dead run's claim may still have files to account for.
                self._release({self._run_id} | (self.dead if kind is None else set()))
            elif self._taken_over():
                self._release({self._run_id})

    def _release(self, runs: set[str]) -> None:
        with suppress(OSError):
            for run in runs:
                storage.remove(self._url(run))
            storage.remove_empty(self.folder)
