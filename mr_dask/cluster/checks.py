"""Whether a cluster that the user runs can do a job, found out before any work."""

import asyncio
import functools
import pickle
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client

from mr_dask import storage
from mr_dask.config import VERSION
from mr_dask.errors import JobRefused
from mr_dask.formats.base import Piece
from mr_dask.storage import Entry
from mr_dask.tasks.attempt import retried
from mr_dask.tasks.blame import reason_of
from mr_dask.tasks.parcel import PYTHON, misfit
from mr_dask.tasks.work import Work

_ANSWER_SECONDS = 10
_CHECKED_FOLDERS = 32
_SHOWN_WORKERS = 3
_WITNESS = "witness"
_SHARE = "a folder that every worker mounts at the same path, or an hdfs:// or s3:// URL"
_SAME_USER = (
    "The job's folder there is the client's alone: run workers as its user. Or, on a mount, put "
    "both users in the group of a folder with `chmod g+ws`, and give both `umask 002`."
)


@dataclass(frozen=True)
class Needs:
    """What a worker must see and have. Each folder is (URL, what it is, the remedy)."""

    files: tuple[Entry, ...]
    folders: tuple[tuple[str, str, str], ...]
    versions: tuple[str, str]

    @classmethod
    def of(cls, work: Work, inputs: Sequence[Piece], output: str | None) -> "Needs":
        """Leaves a file in each folder: a folder of the same name may be another host's own."""
        by_folder = list({storage.parent(piece.file.url): piece.file for piece in inputs}.values())
        scratch = f"Give --scratch (scratch=) {_SHARE}."
        if output is None:
            what = "the temporary folder of a job with no output"
            folders = {str(work.folder): (what, f"{scratch} Or name an output there.")}
        else:
            what = f"the folder of the output {storage.shown(output, '/')}"
            folders = {str(work.folder): (what, f"Put the output in {_SHARE}.")}
        what = f"the scratch folder {storage.shown(storage.parent(str(work.scratch)), '/')}"
        folders.setdefault(str(work.scratch), (what, scratch))
        for folder in folders:
            retried(functools.partial(touch, storage.join(folder, _WITNESS)))
        return cls(
            tuple(by_folder[:: -(-len(by_folder) // _CHECKED_FOLDERS) or 1]),
            tuple((url, *texts) for url, texts in folders.items()),
            (PYTHON, VERSION),
        )

    def lack(self) -> str | None:
        """What this process cannot do, as the end of a sentence. It looks once for each job."""
        return misfit(*self.versions) or _lack(self)

    def sweep(self) -> None:
        """On a store with no real folders, a task that outlives its job brings back the job's."""
        for folder, *_ in self.folders:
            with suppress(Exception), storage.store_of(folder) as store:
                if not store.atomic and not store.status(storage.join(folder, _WITNESS)):
                    store.remove(folder)


@functools.lru_cache(maxsize=64)
def _lack(needs: Needs) -> str | None:
    for file in needs.files:
        name = f"the input {storage.shown(file.url, '/')}"
        try:
            found = retried(functools.partial(storage.entry, file.url))
        except Exception as error:
            return f"cannot read {name}: {reason_of(error)}"
        if found is None:
            return f"does not see {name}. Put it in {_SHARE}."
        if found.size != file.size:
            return f"sees {name} with another size. If it is a copy, put the input in {_SHARE}."
    for folder, what, remedy in needs.folders:
        try:
            if not retried(functools.partial(_shares, folder)):
                return f"does not see {what}. {remedy}"
        except Exception as error:
            cure = _SAME_USER if isinstance(error, PermissionError) else remedy
            return f"cannot write in {what}: {reason_of(error)}. {cure}"
    return None


def touch(url: str) -> None:
    storage.open_file(url, "wb").close()


def _shares(folder: str) -> bool:
    if storage.entry(storage.join(folder, _WITNESS)) is None:
        return False
    trial = storage.join(folder, f"trial-{secrets.token_hex(6)}")
    touch(trial)
    storage.remove(trial)
    return True


async def probe(python: str, version: str, needs: bytes | None) -> str | None:
    """Runs on a worker or the scheduler. Other versions call it: keep its name and arguments."""
    if (lack := misfit(python, version)) or needs is None:
        return lack
    return await asyncio.to_thread(_lack, pickle.loads(needs))


def check(client: Client, scheduler: str, workers: Sequence[str], needs: Needs) -> list[str]:
    """Refuse a cluster that does not fit. Returns the workers that gave no answer.

    Those may be busy or dead, so they do not stop the job: each checks itself at its first task.
    """
    packed = pickle.dumps(needs)

    async def on_worker(address: str) -> Any:
        answers = await client.run(probe, PYTHON, VERSION, packed, workers=[address])
        return answers[address]

    async def ask_all() -> list[Any]:
        questions = [client.run_on_scheduler(probe, PYTHON, VERSION, None)]
        questions += map(on_worker, workers)
        timed = (asyncio.wait_for(question, _ANSWER_SECONDS) for question in questions)
        return await asyncio.gather(*timed, return_exceptions=True)

    own, *answers = client.sync(ask_all)
    lacking: dict[str, list[str]] = {}
    for address, answer in zip(workers, answers, strict=True):
        if lack := _as_lack(answer):
            lacking.setdefault(lack, []).append(address)
    lines = [f"{_named(addresses)} {lack}" for lack, addresses in lacking.items()]
    if lack := _as_lack(own):
        lines.insert(0, f"The scheduler {scheduler} {lack}")
    if lines:
        raise JobRefused("\n".join(lines))
    return [w for w, answer in zip(workers, answers, strict=True) if isinstance(answer, OSError)]


def _as_lack(answer: Any) -> str | None:
    if answer is None or isinstance(answer, OSError):
        return None
    if isinstance(answer, str):
        return answer
    return (
        f"cannot load mr-dask ({reason_of(answer)}). Install mr-dask {VERSION} there, under "
        f"Python {PYTHON}, and start it again."
    )


def _named(workers: list[str]) -> str:
    if len(workers) == 1:
        return f"The worker {workers[0]}"
    more = len(workers) - _SHOWN_WORKERS
    return f"Each of the workers {', '.join(workers[:_SHOWN_WORKERS])}" + (
        f" and {more} more" if more > 0 else ""
    )
