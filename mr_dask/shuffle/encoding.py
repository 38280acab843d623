"""Number the distinct keys of a column."""

import numpy as np
import pyarrow as pa

from mr_dask.records import Array, Numbers, take, to_numpy
from mr_dask.records.arrays import is_text, text_buffers, windows

_SLOT_BITS, _ROWS = 20, 65_536
# Row n keeps the first n bytes of a cell. The last byte of a cell holds the key's length.
_MASKS = (np.tri(17, 16, -1, np.uint8) * np.uint8(255)).view(np.uint64)
_LOW, _HIGH = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


def encode(keys: Array) -> tuple[Array, Numbers]:
    """The distinct keys, in no set order, and the place of each row's key among them."""
    short = is_text(keys.type) and len(keys) > _ROWS and keys.nbytes < 14 * len(keys)
    # Arrow is quicker while its table fits the processor's cache.
    if short and len(keys[:2048].unique()) > 512:
        return _encode_short(keys)
    encoded = keys.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices).astype(np.intp)


def _encode_short(keys: Array) -> tuple[Array, Numbers]:
    """Look keys of up to 15 bytes up many at once, where Arrow would wait for memory for each.

    The first key to reach a slot keeps it. Arrow takes those that lose, and the longer ones.
    """
    data, offsets = text_buffers(keys)
    cells_at = windows(np.concatenate([data, np.zeros(16, np.uint8)]), "V16")
    table = np.full(2**_SLOT_BITS, -1, np.int32)
    known = np.empty((min(len(keys), len(table)) + 1, 2), np.uint64)
    known[-1] = 0  # What the code -1 finds.
    codes = np.empty(len(keys), np.intp)
    firsts, others, count = [], [], 0
    for start in range(0, len(keys), _ROWS):
        edges = offsets[start : start + _ROWS + 1].astype(np.intp)
        lengths = np.minimum(np.diff(edges), 16)
        cells = cells_at[edges[:-1]].view(np.uint64).reshape(-1, 2)
        cells &= _MASKS.take(lengths, axis=0)
        cells.view(np.uint8)[:, 15] = lengths
        mixed = cells[:, 0] * _LOW
        mixed += cells[:, 1] * _HIGH
        mixed >>= np.uint64(64 - _SLOT_BITS)
        slots = mixed.view(np.int64)
        found = table.take(slots)
        new = np.flatnonzero(found < 0)
        new = new[lengths[new] < 16]
        table[slots[new]] = new
        winners = new[table[slots[new]] == new]
        table[slots[winners]] = np.arange(count, count + len(winners))
        known[count : count + len(winners)] = cells.take(winners, axis=0)
        count += len(winners)
        found[new] = table[slots[new]]
        codes[start : start + _ROWS] = found
        differs = (known.take(found, axis=0) != cells).view(np.uint16)
        firsts.append(winners + start)
        others.append(np.flatnonzero(differs != 0) + start)
    rows = np.concatenate(others)
    rest = take(keys, rows).dictionary_encode()
    codes[rows] = to_numpy(rest.indices) + count
    return pa.concat_arrays([take(keys, np.concatenate(firsts)), rest.dictionary]), codes
