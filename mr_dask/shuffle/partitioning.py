"""Which reducer gets a key."""

import dis
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.api import JobSpec, TotalOrder
from mr_dask.api.steps import is_ours
from mr_dask.errors import BadRecord
from mr_dask.records import Array, Numbers, Pairs, Sorted, columns, take, to_numpy, to_python
from mr_dask.records.inference import plain
from mr_dask.shuffle.hashing import hash_keys, to_reducers
from mr_dask.shuffle.ordering import Ordering


@dataclass(frozen=True)
class Placement:
    """A job's partitioner. `boundaries` are the first keys of a total order's later parts."""

    spec: JobSpec
    boundaries: Array | None = None

    @property
    def ordering(self) -> Ordering:
        return Ordering(self.spec.order, self.spec.group_by)

    def reducers_of(self, keys: Array) -> Numbers:
        """For distinct keys in order. A `BadRecord` from here gives the row of its key."""
        partitioner, reducers = self.spec.partitioner, self.spec.reducers
        if isinstance(partitioner, TotalOrder):
            return self._ranges(self.ordering.group_keys(keys))
        if partitioner is not None:
            _refuse_pythons_hash(partitioner.partition, keys)
            given = keys if is_ours(partitioner.partition_batch) else plain(keys)
            return _checked(partitioner.partition_batch(given, reducers), keys, reducers)
        if reducers == 1:
            return np.zeros(len(keys), np.int32)
        return to_reducers(hash_keys(self.ordering.group_keys(keys)), reducers)

    def _ranges(self, keys: Array) -> Numbers:
        before = self.ordering.before
        firsts = [0]
        for boundary in [] if self.boundaries is None else to_python(self.boundaries):

            def is_past(row: int, boundary: object = boundary) -> bool:
                return not before(columns.item(keys, row), boundary)

            firsts.append(bisect_left(range(len(keys)), True, firsts[-1], key=is_past))
        return np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(keys)))


def _refuse_pythons_hash(partition: Any, keys: Array) -> None:
    numbers = (pa.int64(), pa.float64(), pa.bool_())
    if not hasattr(partition, "__code__") or all(
        k in numbers for k in columns.leaf_types(keys.type)
    ):
        return
    loaded = (op.argval for op in dis.get_instructions(partition) if op.opname == "LOAD_GLOBAL")
    if "hash" in loaded and "hash" not in partition.__globals__:
        raise BadRecord(
            "Python's hash of text differs from worker to worker: use mr_dask.hash_key", 0
        )


def _checked(answers: object, keys: Array, reducers: int) -> Numbers:
    if isinstance(answers, pa.Array):
        whole = pa.types.is_integer(answers.type) and not answers.null_count
        answers = to_numpy(answers) if whole else answers.to_pylist()
    if not isinstance(answers, list | np.ndarray) or len(answers) != len(keys):
        raise BadRecord("partition_batch must return an array with one number for each key", 0)
    numbers = np.asarray(answers, object if isinstance(answers, list) else None)
    if numbers.dtype.kind in "iub":
        wrong = np.flatnonzero((numbers < 0) | (numbers >= reducers)).tolist()
    else:
        wrong = [row for row, answer in enumerate(answers) if not _is_below(answer, reducers)]
    if wrong:
        answer = numbers.tolist()[wrong[0]]
        raise BadRecord(f"it gave {answer!r}, but reducers are 0 to {reducers - 1}", wrong[0])
    return numbers.astype(np.int32)


def _is_below(answer: object, reducers: int) -> bool:
    return isinstance(answer, int | np.integer | np.bool_) and 0 <= int(answer) < reducers


def by_reducer(chunk: Sorted, reducers_of_groups: Numbers, reducers: int) -> tuple[Sorted, Numbers]:
    """Move whole groups into their reducers' order. Reducer `r` has rows `bounds[r:r + 2]`."""
    places = reducers_of_groups.astype(np.int16)
    if (places[1:] < places[:-1]).any():
        moved = np.argsort(places, kind="stable")
        sizes = chunk.sizes[moved]
        starts = np.cumsum(sizes) - sizes
        rows = np.repeat(chunk.starts[moved] - starts, sizes)
        rows += np.arange(len(chunk))
        chunk, places = Sorted(chunk.unsorted, chunk.order[rows], starts), places[moved]
    firsts = np.searchsorted(places, np.arange(reducers + 1, dtype=np.int16))
    return chunk, np.append(chunk.starts, len(chunk))[firsts]


def boundaries(samples: Sequence[Array], ordering: Ordering, reducers: int) -> Array:
    """Keys that cut the sample into equal ranges."""
    sample = ordering.sort(Pairs.concat([Pairs(keys, pa.nulls(len(keys))) for keys in samples]))
    if not len(sample):
        return pa.nulls(0)
    return ordering.group_keys(take(sample.keys, np.arange(1, reducers) * len(sample) // reducers))
