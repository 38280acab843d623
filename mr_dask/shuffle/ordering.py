"""The order of keys: text by UTF-8 bytes, numbers by value, tuples field by field.

`None` comes before all else, and an enum's members in the order of their definition.
"""

from dataclasses import dataclass, is_dataclass
from datetime import UTC, datetime
from enum import Enum, Flag
from functools import cmp_to_key, lru_cache
from itertools import pairwise
from numbers import Number
from types import FunctionType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.errors import JobFailed, brief
from mr_dask.records import Array, Numbers, Pairs, Sorted, columns, take, to_numpy, to_python
from mr_dask.records.arrays import is_text
from mr_dask.shuffle.hashing import compared_fields, is_generated
from mr_dask.shuffle.numbering import distinct_rows
from mr_dask.shuffle.sorting import dense, sort_codes, sort_text, starts_of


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
        elif is_text(keys.type) and not keys.null_count and not self._descends(0):
            order, starts = sort_text(keys)
        else:
            order, starts = sort_codes(*self._codes(keys))
        return Sorted(pairs, order, starts)

    def regroup(self, chunk: Sorted) -> Sorted:
        """Join the groups that `group_by` makes one."""
        if self.group_by is None:
            return chunk
        keys = self.group_keys(chunk.first_keys)
        if _needs_python(keys) or any(leaf.null_count for leaf in _typed_leaves(keys)):
            changes = np.array(
                [a != b for a, b in pairwise(map(_by_instant, to_python(keys)))], bool
            )
        else:
            changes = np.zeros(len(keys) - 1, bool)
            for leaf in _typed_leaves(keys):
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
        return _by_instant(key if self.group_by is None else tuple(key[: self.group_by]))

    def comparable(self, key: Any) -> Any:
        """Something that Python orders as this orders `key`."""
        key = _orderable(key)
        if isinstance(self.order, tuple) and isinstance(key, tuple):
            return tuple(_Reversed(x) if self._descends(i) else x for i, x in enumerate(key))
        return _Reversed(key) if self._descends(0) else key

    def before(self, first: Any, second: Any) -> bool:
        try:
            one, other = self.comparable(first), self.comparable(second)
            if one == other:
                return False
            if (less := bool(one < other)) == bool(other < one):
                raise JobFailed(
                    f"The keys {brief(first)} and {brief(second)} are not equal, yet their `<` "
                    "puts neither first. Write a tuple of what to sort by as the key."
                )
            return less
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
                    codes, bound = dense(*sort_codes(codes, bound))
                codes = codes * count + (count - 1 - ranks if self._descends(i) else ranks)
                bound *= count
        return codes, bound

    def _sort_in_python(self, keys: Array) -> tuple[Numbers, Numbers]:
        """Equal pickles are equal keys, so Python need only see one of each."""
        codes, firsts = distinct_rows(columns.leaves(keys))
        ranks, count = dense(*self._sort_objects(to_python(take(keys, firsts))))
        return sort_codes(ranks[codes], count)

    def _sort_objects(self, keys: list[Any]) -> tuple[Numbers, Numbers]:
        comparables = list(map(self.comparable, keys))
        try:
            order = sorted(range(len(keys)), key=comparables.__getitem__)
        except TypeError:
            # Slower, but it accepts equal keys that have no order, and names any others.
            compare = cmp_to_key(lambda a, b: -self.before(keys[a], keys[b]))  # type: ignore[call-overload]
            order = sorted(range(len(keys)), key=compare)
        changes = [comparables[a] != comparables[b] for a, b in pairwise(order)]
        for (a, b), differ in zip(pairwise(order), changes, strict=True):
            # Keys that tie would lie in any order, and so part the equal ones among them.
            if differ and not comparables[a] < comparables[b]:
                self.before(keys[a], keys[b])
        return np.array(order), starts_of(np.array(changes))


def _orderable(key: Any) -> Any:
    """A key whose parts all have Python's `<`, and are equal where the key's are."""
    if type(key) in (str, int, float, bytes):
        return key
    if key is None:
        return _LEAST
    if isinstance(key, tuple):
        return tuple(map(_orderable, key))
    less = getattr(type(key), "__lt__", None)
    if isinstance(key, Enum) and less is vars(object)["__lt__"]:
        return _Instance(type(key), key.value if isinstance(key, Flag) else _places(type(key))[key])
    if is_dataclass(key) and is_generated(less):
        return _Instance(type(key), _orderable(compared_fields(key)))
    if isinstance(less, FunctionType) and not isinstance(key, Number | str | bytes | datetime):
        return _Instance(object, key)  # Its own `<` may not expect to meet `_LEAST`.
    return _by_instant(key)


@lru_cache(maxsize=64)
def _places(enum: type[Enum]) -> dict[Enum, int]:
    return {member: place for place, member in enumerate(enum)}


class _Least:
    """Stands for `None`."""

    def __lt__(self, other: object) -> bool:
        return other is not self

    def __gt__(self, other: object) -> bool:
        return False


_LEAST = _Least()


@dataclass(slots=True)
class _Instance:
    """Stands for an object that is ordered by `rank`, among those of its own class."""

    cls: type
    rank: Any

    def __lt__(self, other: object) -> bool:
        if isinstance(other, _Instance) and other.cls is self.cls:
            return bool(self.rank < other.rank)
        return NotImplemented


def _by_instant(key: Any) -> Any:
    """Python compares the times of one zone by the clock, which goes back in autumn."""
    if isinstance(key, tuple):
        return tuple(map(_by_instant, key))
    return key.astimezone(UTC) if isinstance(key, datetime) and key.tzinfo else key


@dataclass(frozen=True, slots=True)
class _Reversed:
    value: Any

    def __lt__(self, other: "_Reversed") -> bool:
        return bool(other.value < self.value)


def _typed_leaves(keys: Array) -> list[Array]:
    return [leaf for leaf in columns.leaves(keys) if leaf.type != pa.null()]


def _needs_python(keys: Array) -> bool:
    return columns.OBJECT in columns.leaf_types(keys.type)


def _ranks(leaf: Array) -> tuple[Numbers, int]:
    if leaf.null_count == len(leaf):
        return np.zeros(len(leaf), np.int64), 1
    if leaf.null_count:
        ranks, (others, count) = np.zeros(len(leaf), np.int64), _ranks(leaf.drop_null())
        ranks[to_numpy(leaf.is_valid())] = others + 1
        return ranks, count + 1
    if is_text(leaf.type):
        return dense(*sort_text(leaf))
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
    return dense(order, starts_of(ordered[1:] != ordered[:-1]))
