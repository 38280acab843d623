"""Run a step or a job on a list, in this thread, so that `breakpoint()` works.

A list of 2-tuples is keys and values. Any other list is values, keyed by their place in it.
A job with an `input_format` of its own reads a list of strings as the lines of a file.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mr_dask.formats.memory import Items
from mr_dask.job import Job
from mr_dask.run.result import Result

__all__ = ["run_job", "run_mapper", "run_reducer"]


def run_job(job: Job, records: Iterable[Any], **settings: Any) -> Result:
    """The job's result, with its counters.

    >>> from mr_dask import Count
    >>> job = Job(mapper=lambda _, word: [(len(word), word)], reducer=Count())
    >>> list(run_job(job, ["to", "be", "not"]))
    [(2, 2), (3, 1)]
    """
    records = list(records)
    if job.spec.input_format == "lines" or not all(isinstance(line, str) for line in records):
        return job.run(Items(records), workers=0, quiet=True, **settings)
    with TemporaryDirectory() as folder:
        file = Path(folder, "records")
        file.write_text("".join(f"{line}\n" for line in records), encoding="utf-8")
        return job.run(file, workers=0, quiet=True, **settings)


def run_mapper(
    mapper: Any, records: Iterable[Any], conf: Mapping[str, Any] | None = None, files: Any = ()
) -> list[tuple[Any, Any]]:
    """The pairs that a mapper writes, in the order that it writes them."""
    job = Job(mapper=mapper, conf=conf, files=files).replace(reducers=0)
    return list(run_job(job, records, split_size=2**62))


def run_reducer(
    reducer: Any, pairs: Iterable[Any], conf: Mapping[str, Any] | None = None, files: Any = ()
) -> list[tuple[Any, Any]]:
    """The pairs that a reducer writes, given a mapper's pairs in any order."""
    return list(run_job(Job(reducer=reducer, conf=conf, files=files), pairs))
