"""Hadoop's MapReduce for people who work in Python."""

from mr_dask.startup import collector_paused

with collector_paused():
    from mr_dask import parse
    from mr_dask.aggregates import Count, Max, Mean, Min, Sum
    from mr_dask.api import (
        Aggregate,
        Combiner,
        Context,
        Input,
        Mapper,
        Partitioner,
        Reducer,
        TotalOrder,
    )
    from mr_dask.command import CommandLine
    from mr_dask.config import VERSION as __version__
    from mr_dask.errors import BadRecord, JobFailed
    from mr_dask.formats.table import Table
    from mr_dask.job import Job
    from mr_dask.records import Batch
    from mr_dask.run.result import Result
    from mr_dask.shuffle.hashing import hash_key

__all__ = [
    "Aggregate",
    "BadRecord",
    "Batch",
    "Combiner",
    "CommandLine",
    "Context",
    "Count",
    "Input",
    "Job",
    "JobFailed",
    "Mapper",
    "Max",
    "Mean",
    "Min",
    "Partitioner",
    "Reducer",
    "Result",
    "Sum",
    "Table",
    "TotalOrder",
    "__version__",
    "hash_key",
    "parse",
]
