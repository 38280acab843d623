"""`-reducer aggregate`: each key names its function, as in `LongValueSum:id`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.aggregates import Max, Min, Sum
from mr_dask.api import Aggregate, Context
from mr_dask.api.steps import Groups
from mr_dask.errors import BadRecord, JobFailed, printable
from mr_dask.formats.parts.text import as_text, joined
from mr_dask.records import (
    Array,
    Numbers,
    Pairs,
    Sorted,
    Spans,
    columns,
    from_python,
    take,
    to_arrow,
    to_numpy,
    to_python,
)
from mr_dask.records.arrays import text_array, text_buffers
from mr_dask.shuffle.ordering import Ordering
from mr_dask.streaming.stage import Blocks, Stage

# A function gives rows as (group, value): its report when `final`, else values to take again.
Rows = tuple[Numbers, Array]
Function = Callable[[Groups, Array, bool], Rows]

_DOUBLE = (
    r"^[\x00- ]*(?P<n>[-+]?(?:NaN|Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))[dDfF]?[\x00- ]*$"
)
# Java compares UTF-16 units, which puts U+E000 to U+FFFF after all four-byte characters.
_AS_UTF16 = np.array([*range(0xEE), 0xF3, 0xF4, *range(0xEE, 0xF3), *range(0xF5, 256)], np.uint8)


class Aggregator(Stage):
    """The reducer or, without `final`, its combiner."""

    def __init__(self, final: bool) -> None:
        self._final = final

    def reduced(self, chunks: Iterator[Sorted], context: Context) -> Blocks:
        held: list[Pairs] = []
        limit = 8
        for chunk in chunks:
            if chunk.continues:
                end = int(chunk.sizes[0])
                held.append(_applied(chunk.slice(0, end), final=False))
                if sum(map(len, held)) > limit:
                    held = [_applied(_one_group(held), final=False)]
                    limit = 2 * len(held[0]) + 8
                if end == len(chunk):
                    continue
                chunk = chunk.slice(end, len(chunk))
            if held:
                yield _applied(_one_group(held), self._final)
            last = int(chunk.starts[-1])
            if last:
                yield _applied(chunk.slice(0, last), self._final)
            held, limit = [_applied(chunk.slice(last, len(chunk)), final=False)], 8
        if held:
            yield _applied(_one_group(held), self._final)


def _one_group(held: list[Pairs]) -> Sorted:
    pairs = Pairs.concat(held)
    return Sorted(pairs, np.arange(len(pairs)), np.zeros(1, np.int64))


def _applied(chunk: Sorted, final: bool) -> Pairs:
    keys, sizes = chunk.first_keys, chunk.sizes
    names, ids, named = Spans.of(keys).cut(b":")
    encoded = names.to_arrow().dictionary_encode()
    kinds = np.where(named, to_numpy(encoded.indices), -1)
    owners, results = [], []
    for kind in np.unique(kinds).tolist():
        groups = np.flatnonzero(kinds == kind)
        function = _FUNCTIONS.get(names.bytes_at(groups[0]).lower()) if kind >= 0 else None
        if function is None:
            raise _failure(
                keys, int(groups[0]), f"a key starts with one of {', '.join(NAMES)} and a ':'"
            )
        rows = (
            chunk.order if len(groups) == len(keys) else chunk.order[(kinds == kind).repeat(sizes)]
        )
        codes = np.repeat(np.arange(len(groups)), sizes[groups])
        values = as_text(take(chunk.unsorted.values, rows))
        try:
            own, result = function(
                Groups(codes, len(groups)), joined([values]) if values.null_count else values, final
            )
        except BadRecord as error:
            raise _failure(keys, int(groups[codes[error.row or 0]]), str(error)) from None
        owners.append(groups[own])
        results.append(result)
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    shown = ids.to_arrow() if final else keys
    return Pairs(take(shown, owner[order]), take(columns.concat(results), order))


def _failure(keys: Array, row: int, reason: str) -> JobFailed:
    key = printable(columns.item(keys, row))
    return JobFailed(f"-reducer aggregate failed on the key '{key}': {reason}.")


def _longs(text: Array) -> Array:
    data = text_buffers(text)[0]
    plain = text
    if data.min(initial=48) < 48:
        plain = pc.replace_substring_regex(text, r"^\+(\d)", r"\1")
    try:
        if data.max(initial=57) <= 57:  # Arrow would read hexadecimal.
            return plain.cast(pa.int64())
    except pa.ArrowInvalid:
        pass
    row, bad = next((row, item) for row, item in enumerate(to_python(text)) if not _is_long(item))
    raise BadRecord(f"'{printable(bad)}' is not a whole number of 64 bits", row)


def _is_long(text: bytes) -> bool:
    digits = text[1:] if text[:1] in (b"+", b"-") else text
    return digits.isdigit() and len(digits) < 100 and -(2**63) <= int(text) < 2**63


def _totals(step: Aggregate, groups: Groups, numbers: Array) -> Array:
    totals = step.partial_batch(groups, numbers)
    if totals.type != pa.int64():
        group = next(i for i, n in enumerate(to_python(totals)) if not -(2**63) <= n < 2**63)
        raise BadRecord("the sum does not fit 64 bits", int((groups.codes == group).argmax()))
    return totals


def _long(step: Aggregate, groups: Groups, values: Array, final: bool) -> Rows:
    return np.arange(groups.count), as_text(_totals(step, groups, _longs(values)))


def java_doubles(numbers: Numbers) -> Array:
    """Numbers as Java prints them.

    >>> java_doubles(np.array([3.0, 1.25e7, 1e-4, -np.inf])).to_pylist()
    [b'3.0', b'1.25E7', b'1.0E-4', b'-Infinity']
    """
    odd = ~((abs(numbers) >= 1e-3) & (abs(numbers) < 1e7)) & (numbers != 0)
    text = as_text(to_arrow(np.where(odd, 0.0, numbers)))
    if not odd.any():
        return text
    exact = from_python([_with_exponent(number).encode() for number in numbers[odd].tolist()])
    return pc.replace_with_mask(text, to_arrow(odd), exact)


def _with_exponent(number: float) -> str:
    if not np.isfinite(number):
        return repr(number).replace("inf", "Infinity").replace("nan", "NaN")
    digits, exponent = np.format_float_scientific(number, trim="0").split("e")
    return f"{digits}E{int(exponent)}"


def _double_sum(groups: Groups, values: Array, final: bool) -> Rows:
    encoded = values.dictionary_encode()
    (text,) = pc.extract_regex(encoded.dictionary, _DOUBLE).flatten()
    if text.null_count:
        row = int(to_numpy(text.is_null().take(encoded.indices)).argmax())
        raise BadRecord(f"'{printable(columns.item(values, row))}' is not a decimal number", row)
    totals = Sum().partial_batch(groups, text.cast(pa.float64()).take(encoded.indices))
    return np.arange(groups.count), java_doubles(to_numpy(totals))


def _distinct(groups: Groups, values: Array) -> Sorted:
    """The rows by group, and within it by value."""
    return Ordering().sort(Pairs(columns.tuples([to_arrow(groups.codes), values]), values))


def _string(greatest: bool, groups: Groups, values: Array, final: bool) -> Rows:
    data, offsets = text_buffers(values)
    order = _distinct(groups, text_array(_AS_UTF16[data], offsets, decoded=False)).order
    every = np.arange(groups.count)
    places = np.searchsorted(groups.codes, every + greatest) - greatest
    return every, take(values, order[places])


def _unique_count(groups: Groups, values: Array, final: bool) -> Rows:
    chunk = _distinct(groups, values)
    rows = chunk.order[chunk.starts]
    if not final:
        return groups.codes[rows], take(values, rows)
    return np.arange(groups.count), as_text(to_arrow(np.bincount(groups.codes[rows])))


def _items_and_counts(values: Array) -> tuple[Array, Array]:
    """Each value cut at its last tab. With none, it counts once."""
    spans = Spans.of(values)
    tabs = np.append(-1, np.flatnonzero(spans.data == 9))
    last = tabs[np.searchsorted(tabs, spans.ends) - 1]
    has_count = last >= spans.starts
    items = spans.between(spans.starts, np.where(has_count, last, spans.ends)).to_arrow()
    counts = spans.between(np.where(has_count, last + 1, spans.ends), spans.ends).to_arrow()
    return items, _longs(pc.if_else(to_arrow(has_count), counts, from_python([b"1"])[0]))


def _histogram(groups: Groups, values: Array, final: bool) -> Rows:
    items, weights = _items_and_counts(values)
    chunk = _distinct(groups, items)
    rows, item_of = chunk.order[chunk.starts], np.repeat(np.arange(len(chunk.starts)), chunk.sizes)
    totals = _totals(Sum(), Groups(item_of, len(rows)), take(weights, chunk.order))
    owners = groups.codes[rows]
    if not final:
        return owners, joined([take(items, rows), b"\t", as_text(totals)])
    counts = to_numpy(totals)
    counts, sizes = counts[np.lexsort((counts, owners))], np.bincount(owners)
    firsts = np.cumsum(sizes) - sizes
    means = np.bincount(owners, counts) / sizes
    deviations = np.sqrt(np.bincount(owners, (counts - means[owners]) ** 2) / sizes)
    whole = (sizes, counts[firsts], counts[firsts + sizes // 2], counts[firsts + sizes - 1])
    report = [*map(to_arrow, whole), java_doubles(means), java_doubles(deviations)]
    return np.arange(groups.count), as_text(columns.tuples(report))


NAMES: dict[str, Function] = {
    "LongValueSum": partial(_long, Sum()),
    "LongValueMax": partial(_long, Max()),
    "LongValueMin": partial(_long, Min()),
    "DoubleValueSum": _double_sum,
    "StringValueMax": partial(_string, True),
    "StringValueMin": partial(_string, False),
    "UniqValueCount": _unique_count,
    "ValueHistogram": _histogram,
}
_FUNCTIONS = {name.lower().encode(): function for name, function in NAMES.items()}
