"""The order of keys: text by UTF-8 bytes, numbers by value, tuples field by field."""

from dataclasses import dataclass
from functools import cmp_to_key
from itertools import pairwise
from math import isqrt
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.api.steps import Groups
from mr_dask.errors import JobFailed, brief
from mr_dask.records import Array, Numbers, Pairs, Sorted, columns, take, to_numpy, to_python
from mr_dask.records.arrays import is_text, text_buffers, windows

_KEEP_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


@dataclass(frozen=True)
class Ordering:
    """`order` and `group_by`, as `Job` takes them."""

    order: str | tuple[str, ...] | None = None
    group_by: int | None = None

    def sort(self, pairs: Pairs) -> Sorted:
        """A stable sort, with a group for each distinct key."""
        if not len(pairs):
            return Sorted(pairs, np.empty(0, np.int64), np.empty(0, np.int64))
        keys = pairs.keys
        self._check_fields(keys)
        if _needs_python(keys):
            order, starts = self._sort_in_python(keys)
        elif is_text(keys.type) and not self._descends(0):
            order, starts = _sort_text(keys)
        else:
            order, starts = _sort_codes(*self._codes(keys))
        return Sorted(pairs, order, starts)

    def regroup(self, chunk: Sorted) -> Sorted:
        """Join the groups that `group_by` makes one."""
        if self.group_by is None:
            return chunk
        keys = self.group_keys(chunk.first_keys)
        if _needs_python(keys):
            changes = np.array([a != b for a, b in pairwise(to_python(keys))], bool)
        else:
            changes = np.zeros(len(keys) - 1, bool)
            for leaf in columns.leaves(keys):
                if leaf.type != pa.null():
                    changes |= to_numpy(pc.not_equal(leaf[1:], leaf[:-1]))
        return Sorted(chunk.unsorted, chunk.order, chunk.starts[np.append(True, changes)])

    def group_keys(self, keys: Array) -> Array:
        """The fields that make a group, as tuples."""
        if self.group_by is None:
            return keys
        if columns.is_tuple(keys.type):
            return columns.tuples(keys.flatten()[: self.group_by])
        return columns.from_python([self.group_key(key) for key in to_python(keys)])

    def group_key(self, key: Any) -> Any:
        return key if self.group_by is None else tuple(key[: self.group_by])

    def comparable(self, key: Any) -> Any:
        """Something that Python orders as this orders `key`."""
        if isinstance(self.order, tuple) and isinstance(key, tuple):
            return tuple(_Reversed(x) if self._descends(i) else x for i, x in enumerate(key))
        return _Reversed(key) if self._descends(0) else key

    def before(self, first: Any, second: Any) -> bool:
        try:
            return bool(first != second and self.comparable(first) < self.comparable(second))
        except TypeError:
            raise JobFailed(
                f"The keys {brief(first)} and {brief(second)} cannot be compared, so they "
                "cannot be sorted. Write keys of one type."
            ) from None

    def _descends(self, field: int) -> bool:
        if isinstance(self.order, tuple):
            return self.order[field : field + 1] == ("desc",)
        return self.order == "desc"

    def _check_fields(self, keys: Array) -> None:
        named = len(self.order) if isinstance(self.order, tuple) else 0
        if self.group_by is None and named < 2:
            return
        for key in to_python(keys if keys.type == columns.OBJECT else keys[:1]):
            if not isinstance(key, tuple) or len(key) < max(named, self.group_by or 0):
                setting = "group_by" if (self.group_by or 0) >= named else "order"
                raise JobFailed(
                    f"The key {brief(key)} has too few fields for "
                    f"{setting}={getattr(self, setting)!r}. Write keys as tuples."
                )

    def _codes(self, keys: Array) -> tuple[Numbers, int]:
        """Numbers that sort as the keys do, and a bound on them."""
        fields = keys.flatten() if columns.is_tuple(keys.type) else [keys]
        codes, bound = np.zeros(len(keys), np.int64), 1
        for i, field in enumerate(fields):
            for leaf in columns.leaves(field):
                ranks, count = _ranks(leaf)
                if bound * count >= 2**63:
                    codes, bound = _dense(*_sort_codes(codes, bound))
                codes = codes * count + (count - 1 - ranks if self._descends(i) else ranks)
                bound *= count
        return codes, bound

    def _sort_in_python(self, keys: Array) -> tuple[Numbers, Numbers]:
        """Equal pickles are equal keys, so Python need only see one of each."""
        codes = np.zeros(len(keys), np.int64)
        for leaf in columns.leaves(keys):
            encoded = (leaf.is_valid() if leaf.type == pa.null() else leaf).dictionary_encode(
                "encode"
            )
            codes = codes * len(encoded.dictionary) + to_numpy(encoded.indices)
            _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        ranks, count = _dense(*self._sort_objects(to_python(take(keys, firsts))))
        return _sort_codes(ranks[codes], count)

    def _sort_objects(self, keys: list[Any]) -> tuple[Numbers, Numbers]:
        comparables = keys if self.order is None else list(map(self.comparable, keys))
        try:
            order = sorted(range(len(keys)), key=comparables.__getitem__)
        except TypeError:
            # Slower, but it accepts equal keys that have no order, and names any others.
            compare = cmp_to_key(lambda a, b: -self.before(keys[a], keys[b]))  # type: ignore[call-overload]
            order = sorted(range(len(keys)), key=compare)
        return np.array(order), _starts(np.array([keys[a] != keys[b] for a, b in pairwise(order)]))


@dataclass(frozen=True, slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.value < self.value)


def group(pairs: Pairs) -> tuple[Array, Groups]:
    """The distinct keys, in no set order, and which of them each pair has."""
    keys = pairs.keys
    if (is_text(keys.type) or keys.type == pa.int64()) and not keys.null_count:
        encoded = keys.dictionary_encode()
        codes = to_numpy(encoded.indices).astype(np.intp)
        return encoded.dictionary, Groups(codes, len(encoded.dictionary))
    chunk = Ordering().sort(pairs)
    return chunk.first_keys, Groups(*_dense(chunk.order, chunk.starts))


def scattered_rows(rows: int, count: int) -> Numbers:
    """One row from each of `count` equal stretches, out of step with any pattern in the data."""
    edges = np.arange(count + 1) * rows // count
    noise = (np.arange(count, dtype=np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(
        33
    )
    return edges[:-1] + noise.astype(np.int64) % np.diff(edges)


def _needs_python(keys: Array) -> bool:
    return any(
        leaf.type == columns.OBJECT or (leaf.null_count and leaf.type != pa.null())
        for leaf in columns.leaves(keys)
    )


def _starts(changes: Numbers) -> Numbers:
    return np.flatnonzero(np.append(True, changes))


def _dense(order: Numbers, starts: Numbers) -> tuple[Numbers, int]:
    """Each row's group number, and the number of groups."""
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    return ranks, len(starts)


def _ranks(leaf: Array) -> tuple[Numbers, int]:
    if leaf.type == pa.null():
        return np.zeros(len(leaf), np.int64), 1
    if is_text(leaf.type):
        return _dense(*_sort_text(leaf))
    if pa.types.is_temporal(leaf.type) and leaf.type.byte_width <= 8:
        leaf = leaf.view(f"int{leaf.type.bit_width}").cast(pa.int64())
    if leaf.type not in (pa.int64(), pa.float64()):
        ranks = to_numpy(pc.rank(leaf, tiebreaker="dense")).astype(np.int64) - 1
        return ranks, int(ranks.max()) + 1
    numbers = to_numpy(leaf)
    if leaf.type == pa.int64() and (span := int(numbers.max()) - int(numbers.min())) < 2**32:
        return numbers - numbers.min(), span + 1
    order = np.argsort(numbers)
    ordered = numbers[order]
    return _dense(order, _starts(ordered[1:] != ordered[:-1]))


def _sort_codes(codes: Numbers, bound: int) -> tuple[Numbers, Numbers]:
    row_bits = len(codes).bit_length()
    if bound.bit_length() + row_bits < 64:
        # With the row in the low bits, NumPy's vectorised sort, which is not stable, becomes so.
        ordered = codes << row_bits
        ordered |= np.arange(len(codes))
        ordered.sort()
        order = ordered & (1 << row_bits) - 1
        ordered >>= row_bits
    else:
        order = np.argsort(codes, kind="stable")
        ordered = codes[order]
    return order, _starts(ordered[1:] != ordered[:-1])


def _sort_text(keys: Array) -> tuple[Numbers, Numbers]:
    """Sort on eight bytes of each key, then let Arrow settle the ties."""
    if len(keys) > 4096:
        # A sample of this size holds about 32 repeats if each key stands twice.
        sample = take(keys, scattered_rows(len(keys), 8 * isqrt(len(keys))))
        if len(sample) - len(sample.unique()) > 8:
            return _sort_repeated_text(keys)
    order, tied = _sort_prefixes(keys)
    if np.count_nonzero(tied) * 8 > len(keys):
        return _sort_repeated_text(keys)
    return _settle_ties(keys, order, tied)


def _sort_repeated_text(keys: Array) -> tuple[Numbers, Numbers]:
    encoded = keys.dictionary_encode()
    ranks, count = _dense(*_settle_ties(encoded.dictionary, *_sort_prefixes(encoded.dictionary)))
    return _sort_codes(ranks[to_numpy(encoded.indices)], count)


def _sort_prefixes(keys: Array) -> tuple[Numbers, Numbers]:
    """The order of the eight bytes after what all keys share, and which neighbours tie on them."""
    data, offsets = text_buffers(keys)
    words = windows(np.concatenate([data, np.zeros(8, np.uint8)]), ">u8")
    starts, ends = offsets[:-1], offsets[1:]
    for _ in range(32):
        prefixes = words[starts] & _KEEP_BYTES[np.minimum(ends - starts, 8)]
        shared = (64 - int(prefixes.min() ^ prefixes.max()).bit_length()) // 8
        if not shared or (ends - starts).max() <= 8:
            break
        starts = np.minimum(starts + shared, ends)
    order = np.argsort(prefixes)
    ordered = prefixes[order]
    return order, ordered[1:] == ordered[:-1]


def _settle_ties(keys: Array, order: Numbers, tied: Numbers) -> tuple[Numbers, Numbers]:
    changes = ~tied
    if tied.any():
        places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        rows = np.sort(order[places])
        unsettled = take(keys, rows)
        settled = to_numpy(pc.sort_indices(unsettled))
        order[places] = rows[settled]
        ordered = take(unsettled, settled)
        changes[places[1:] - 1] = to_numpy(pc.not_equal(ordered[1:], ordered[:-1]))
    return order, _starts(changes)
