"""Hadoop's `KeyFieldBasedPartitioner` and `KeyFieldBasedComparator`, on whole columns."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.api import Partitioner
from mr_dask.formats.parts.text import as_text, joined
from mr_dask.records import Array, Numbers, Spans, columns, from_python, to_arrow
from mr_dask.records.arrays import text_array, text_buffers
from mr_dask.shuffle.hashing import hash_bytes, hash_keys, to_reducers

_SPEC = re.compile(r"(\d{1,9})(?:\.(\d{1,9}))?([nr]*)(?:,(\d{1,9})(?:\.(\d{1,9}))?([nr]*))?")
_NUMBER = r"^(?P<sign>-?)0*(?P<whole>[0-9]*)(?:\.(?P<part>[0-9]*[1-9])?|(?P<after>.?))"
# Java replaces an encoded surrogate by one mark, where Python gives one for each byte.
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]?")


@dataclass(frozen=True)
class Spec:
    """One `-k`. Fields and bytes count from 1. A last field or byte of 0 is "to the end"."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    flags: str = ""


def parse_specs(options: str) -> tuple[Spec, ...]:
    """
    >>> [(s.first_field, s.last_field, s.flags) for s in parse_specs("-r -k 2,2n -k1")]
    [(2, 2, 'n'), (1, 0, 'r')]
    """
    specs, flags = [], ""
    for word in re.sub(r"(?<!\S)-k\s+", "-k", options).split():
        found = _SPEC.fullmatch(word[2:]) if word.startswith("-k") else None
        if word in ("-n", "-r", "-nr"):
            flags += word[1:]
        elif found and int(found[1]) and int(found[2] or 1):
            places = (found[1], found[2] or 1, found[4] or 0, found[5] or 0)
            first_field, first_byte, last_field, last_byte = map(int, places)
            own = found[3] + (found[6] or "")
            specs.append(Spec(first_field, first_byte, last_field, last_byte, own))
        else:
            raise ValueError(
                f"{word!r} in the key-field options {options!r} is none of -n, -r, -nr and "
                "-kFIELD[.BYTE][nr][,FIELD[.BYTE][nr]], which count from 1"
            )
    whole_key = [Spec()] if options else []
    return tuple(replace(spec, flags=spec.flags or flags) for spec in specs or whole_key)


class _Fields:
    """Where the fields of each key lie."""

    def __init__(self, keys: Array, separator: bytes) -> None:
        self._keys = self._rest = Spans.of(keys)
        self._separator = separator
        self._known: list[tuple[Numbers, Numbers, Numbers]] = []
        self._there: Numbers = np.ones(len(keys), bool)

    def _field(self, number: int) -> tuple[Numbers, Numbers, Numbers]:
        while len(self._known) < number and self._there.any():
            field, _, found = self._rest.cut(self._separator)
            # Hadoop steps over one byte of a separator when it measures, and over all of it
            # when it adds up. Parts match only if a longer separator shifts fields here too.
            shift = len(self._known) * (len(self._separator) - 1)
            self._known.append((field.starts + shift, field.ends + shift, self._there))
            self._rest = field.between(field.ends + found, self._keys.ends)
            self._there = found
        if number > len(self._known):
            return self._keys.ends, self._keys.ends, self._there
        return self._known[number - 1]

    def select(self, spec: Spec) -> tuple[Array, Numbers]:
        """The bytes that a spec picks from each key, and a rank that Hadoop compares first.

        That is 0 if the key lacks them, and below 255 if the spec ends before it starts.
        """
        ends = limit = self._keys.ends
        starts, _, there = self._field(spec.first_field)
        starts = np.minimum(starts + spec.first_byte - 1, limit)
        there = there & (starts < limit)
        if spec.last_field:
            begins, ends, reached = self._field(spec.last_field)
            ends = begins + spec.last_byte if spec.last_byte else ends
            ends = np.where(reached, np.minimum(ends, limit), limit)
        ranks = (there * np.clip(255 + ends - starts, 1, 255)).astype(np.uint8)
        ends = np.where(there, np.maximum(ends, starts), starts)
        return self._keys.between(starts, ends).to_arrow(), ranks


@dataclass(frozen=True)
class Comparator:
    """Puts before each key, in a tuple, fields whose plain order is the order that is wanted."""

    specs: tuple[Spec, ...]
    separator: bytes

    @property
    def order(self) -> tuple[str, ...]:
        return (*("desc" if "r" in spec.flags else "asc" for spec in self.specs), "asc")

    def with_sort_fields(self, keys: Array) -> Array:
        fields = _Fields(keys, self.separator)
        made = []
        for spec in self.specs:
            text, ranks = fields.select(spec)
            text = _numbers_in_order(text) if "n" in spec.flags else text
            made.append(joined([_bytes_of(ranks), text]))
        return columns.tuples([*made, keys])


def own_keys(keys: Array) -> Array:
    """Keys without their sort fields."""
    return keys.flatten()[-1] if columns.is_tuple(keys.type) else keys


def _bytes_of(numbers: Numbers) -> Array:
    offsets = np.arange(len(numbers) + 1) * numbers.itemsize
    return text_array(numbers.view(np.uint8), offsets, decoded=False)


def _numbers_in_order(text: Array) -> Array:
    """Bytes that sort as the decimal numbers at the start of `text` do, at any precision."""
    encoded = text.dictionary_encode()
    sign, whole, fraction, after = pc.extract_regex(encoded.dictionary, _NUMBER).flatten()
    spans = Spans.of(encoded.dictionary)
    first = spans.between(spans.starts, np.minimum(spans.starts + 1, spans.ends)).to_arrow()
    signs, places, decimals, more = (Spans.of(f).lengths for f in (sign, whole, fraction, after))
    negative = (signs > 0) & (places + decimals > 0)
    # Of equal whole numbers Hadoop compares the next byte, or else the first: 007 is before 7.
    zero, nothing = from_python([b"0", b""])
    tie = pc.if_else(to_arrow(more > 0), after, pc.if_else(to_arrow(signs > 0), zero, first))
    tie = pc.if_else(to_arrow(decimals > 0), nothing, tie)
    # Java's bytes are signed.
    tie = text_array(text_buffers(tie)[0] ^ 128, text_buffers(tie)[1], decoded=False)
    # A NUL sorts before any digit, and so after any digit once the bits are turned.
    size = _bytes_of((places + 2**31).astype(">u4"))
    data, offsets = text_buffers(joined([size, whole, fraction, b"\0", tie]))
    turned = data ^ np.repeat(negative * np.uint8(255), np.diff(offsets))
    return text_array(turned, offsets, decoded=False).take(encoded.indices)


class ByWholeKey(Partitioner):
    """Hadoop's `HashPartitioner`, for keys that carry sort fields."""

    def partition_batch(self, keys: Array, reducers: int) -> Numbers:
        return to_reducers(hash_keys(own_keys(keys)), reducers)


@dataclass(frozen=True)
class ByKeyFields(Partitioner):
    specs: tuple[Spec, ...]
    separator: bytes

    def partition_batch(self, keys: Array, reducers: int) -> Numbers:
        keys = _as_java_decodes(as_text(own_keys(keys)))
        if not self.specs:
            return to_reducers(_string_hashes(keys), reducers)
        fields = _Fields(keys, self.separator)
        hashes = np.zeros(len(keys), np.uint32)
        for spec in self.specs:
            hashes = hash_bytes(fields.select(spec)[0], hashes)
        return to_reducers(hashes, reducers)


def _as_java_decodes(keys: Array) -> Array:
    """The keys with U+FFFD for what is not UTF-8."""
    try:
        keys.cast(pa.string())
    except pa.ArrowInvalid:
        data, offsets = text_buffers(joined([keys, b"\n"]))
        text = _SURROGATE.sub(b"\xff", data.tobytes()).decode(errors="replace")
        mended = np.frombuffer(text.encode(), np.uint8)
        # Decoding keeps every LF, and a key may hold some of its own.
        closing = np.searchsorted(np.flatnonzero(data == 10), offsets[1:] - 1)
        ends = np.flatnonzero(mended == 10)[closing]
        return Spans(mended, np.append(0, ends[:-1] + 1), ends, decoded=False).to_arrow()
    return keys


def _string_hashes(keys: Array) -> Numbers:
    """Java's `String.hashCode`. It is linear, so UTF-16 units are hashed seven bits at a time."""
    data, offsets = text_buffers(keys)
    if data.max(initial=0) < 128:
        return hash_bytes(keys, 0)
    units = np.frombuffer(data.tobytes().decode().encode("utf-16-le"), "<u2")
    widths = ((data & 0xC0) != 0x80).astype(np.uint8) + (data >= 0xF0)
    offsets = np.append(0, np.cumsum(widths, dtype=np.int64))[offsets]
    hashes = np.zeros(len(keys), np.uint32)
    for shift in (0, 7, 14):
        bits = (units >> shift & 127).astype(np.uint8)
        hashes += hash_bytes(text_array(bits, offsets, decoded=False), 0) << np.uint32(shift)
    return hashes
