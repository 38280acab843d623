"""Hadoop's hash of a key. Keys that Python calls equal hash alike, whatever their types."""

import dataclasses
import datetime
import struct
import uuid
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.errors import BadRecord, brief
from mr_dask.records import Array, Numbers, Spans, columns, to_numpy, to_python
from mr_dask.records.arrays import is_text, text_buffers

_MASK = 2**32 - 1
_INVERSE = pow(31, -1, 2**32)
_WINDOW = 2**16
_POWERS, _INVERSE_POWERS = (
    np.cumprod(np.append(1, np.full(_WINDOW, base)), dtype=np.uint32) for base in (31, _INVERSE)
)


def hash_bytes(array: Array, seed: Numbers | int = 1) -> Numbers:
    """`h = 31 * h + signed byte` over each string, from `seed`, in 32 bits.

    31 has an inverse modulo 2**32, so one running sum of `byte / 31**(place + 1)` over the whole
    buffer gives every string's hash as a difference, with no loop over strings.
    """
    data, offsets = text_buffers(array)
    sums, powers, inverses = np.empty((3, len(offsets)), np.uint32)
    running = np.zeros(_WINDOW + 1, np.uint32)
    bases = range(0, len(data) + 1, _WINDOW)
    edges = np.searchsorted(offsets, np.array([*bases, len(data) + 1], offsets.dtype))
    total = 0
    for base, low, high in zip(bases, edges, edges[1:], strict=False):
        window = data[base : base + _WINDOW].view(np.int8).astype(np.uint32)
        window *= _INVERSE_POWERS[1 : len(window) + 1]
        np.cumsum(window, dtype=np.uint32, out=running[1 : len(window) + 1])
        inverse = pow(_INVERSE, base, 2**32)
        at = offsets[low:high] - base
        sums[low:high] = running[at] * np.uint32(inverse) + np.uint32(total)
        powers[low:high] = _POWERS[at] * np.uint32(pow(31, base, 2**32))
        inverses[low:high] = _INVERSE_POWERS[at] * np.uint32(inverse)
        total = (total + int(running[len(window)]) * inverse) & _MASK
    hashes: Numbers = powers[1:] * (inverses[:-1] * seed + np.diff(sums))
    return hashes


def hash_keys(keys: Array) -> Numbers:
    """The hash of each key, as an unsigned 32-bit number."""
    if 0 < keys.null_count < len(keys):
        hashes = np.zeros(len(keys), np.uint32)
        hashes[to_numpy(keys.is_valid())] = hash_keys(keys.drop_null())
        return hashes
    if not keys.null_count:
        if is_text(keys.type):
            return hash_bytes(keys)
        if keys.type == pa.int64():
            return to_numpy(keys).astype(np.uint32)
        if keys.type == pa.float64() and (abs(floats := to_numpy(keys)) < 2.0**63).all():
            whole, bits = floats.astype(np.int64), floats.view(np.int64)
            return np.where(whole == floats, whole, bits ^ bits >> 32).astype(np.uint32)
        if columns.is_tuple(keys.type):
            hashes = np.zeros(len(keys), np.uint32)
            for field in keys.flatten():
                hashes = hashes * np.uint32(31) + hash_keys(field)
            return hashes
    return np.fromiter((hash_key(key) for key in to_python(keys)), np.uint32, len(keys))


def hash_key(key: Any) -> int:
    """A key's hash, from 0 to 2**32 - 1. Unlike Python's, it is the same in every process.

    >>> hash_key("a"), hash_key(-1), hash_key(1) == hash_key(1.0)
    (128, 4294967295, True)
    """
    if type(key) not in columns.ATOMS and _has_own_equality(key.__class__):
        raise BadRecord(
            f"the {type(key).__name__} {brief(key)} cannot be a key: its class decides for itself "
            "what is equal, and keys are grouped by their fields. Write what it compares as the "
            "key, such as its text in lower case, and the object in the value"
        )
    if isinstance(key, np.datetime64 | np.timedelta64):
        return _hash_numpy_time(key)
    if isinstance(key, str | bytes):
        data = key.encode(errors="surrogatepass") if isinstance(key, str) else key
        return _chain(memoryview(data).cast("b"), 1)
    if isinstance(key, tuple):
        return _chain(map(hash_key, key), 0)
    if isinstance(key, Real | Decimal | np.bool_):
        return _hash_number(key)
    if key is None:
        return 0
    if isinstance(key, datetime.datetime) and key.tzinfo:
        return hash_key(key.astimezone(datetime.UTC).replace(tzinfo=None))
    if isinstance(key, datetime.date) and key == key:
        return hash_key(tuple(key.timetuple()[:6]))
    if isinstance(key, datetime.time) and not key.tzinfo:
        return hash_key((key.hour, key.minute, key.second))
    if isinstance(key, datetime.timedelta):
        return hash_key((key.days, key.seconds))
    if isinstance(key, Enum):
        return hash_key(key.name)
    if isinstance(key, uuid.UUID):
        return hash_key(key.bytes)
    if dataclasses.is_dataclass(key):
        return hash_key(compared_fields(key))
    raise BadRecord(
        f"the {type(key).__name__} {brief(key)} cannot be a key: "
        "use text, bytes, a number, a date, an enum or a UUID, "
        "or a tuple or ordered dataclass of those"
    )


def compared_fields(key: Any) -> tuple[Any, ...]:
    """The fields by which a dataclass compares."""
    return tuple(getattr(key, f.name) for f in dataclasses.fields(key) if f.compare)


def is_generated(method: object) -> bool:
    """Whether `dataclasses` wrote a method."""
    return isinstance(method, FunctionType) and method.__code__.co_filename == "<string>"


@lru_cache(maxsize=256)
def _has_own_equality(cls: type) -> bool:
    equals = cls.__eq__
    if dataclasses.is_dataclass(cls) and not issubclass(cls, Enum):
        return not is_generated(equals)
    return isinstance(equals, FunctionType) and equals not in (Fraction.__eq__, uuid.UUID.__eq__)


def _hash_numpy_time(key: np.datetime64 | np.timedelta64) -> int:
    """As that of Python's equal date or duration, whatever the unit."""
    if np.isnat(key):
        raise BadRecord(f"{brief(key)} cannot be a key: it is not equal to itself")
    return hash_key(key.astype(f"{key.dtype.char}8[s]").item())


def _hash_number(number: Any) -> int:
    if number != number:
        raise BadRecord(f"{brief(number)} cannot be a key: it is not equal to itself")
    if abs(float(number) if isinstance(number, Decimal) else number) != float("inf") and (
        number == int(number)
    ):
        return int(number) & _MASK
    bits: int = struct.unpack("q", struct.pack("d", number))[0]
    return (bits ^ bits >> 32) & _MASK


def _chain(numbers: Any, seed: int) -> int:
    for number in numbers:
        seed = (31 * seed + number) & _MASK
    return seed


def to_reducers(hashes: Numbers, reducers: int) -> Numbers:
    return (hashes & np.uint32(0x7FFFFFFF)) % np.uint32(reducers)


def check_keys(keys: Array | Spans) -> None:
    """Raise `BadRecord`, with its row, for the first thing that cannot be a key."""
    if isinstance(keys, Spans):
        return
    for leaf in columns.leaves(keys):
        if leaf.type == pa.float64() and not leaf.null_count:
            if not np.isnan(to_numpy(leaf)).any():
                continue
        elif not (leaf.type in (columns.OBJECT, pa.float64()) or pa.types.is_nested(leaf.type)):
            continue
        distinct = leaf if pa.types.is_nested(leaf.type) else leaf.unique()
        for row, key in enumerate(to_python(distinct)):
            try:
                if type(key) not in (str, int):
                    hash_key(key)
            except BadRecord as error:
                if distinct is not leaf:
                    row = pc.index_in(distinct[row : row + 1], leaf)[0].as_py()
                raise BadRecord(str(error), row) from None
