"""Records as Arrow columns, and the ways between them and Python objects."""

from mr_dask.records.arrays import Array, Numbers, Spans, take, to_arrow, to_numpy
from mr_dask.records.batch import Batch
from mr_dask.records.columns import from_python, to_python
from mr_dask.records.pairs import Pairs, Sorted

__all__ = [
    "Array",
    "Batch",
    "Numbers",
    "Pairs",
    "Sorted",
    "Spans",
    "from_python",
    "take",
    "to_arrow",
    "to_numpy",
    "to_python",
]
