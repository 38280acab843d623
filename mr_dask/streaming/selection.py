"""Hadoop's `FieldSelectionMapReduce`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.api import Context
from mr_dask.config import Properties
from mr_dask.formats.parts.text import as_text, joined
from mr_dask.records import Array, Batch, Numbers, Pairs, Sorted, Spans, columns, from_python
from mr_dask.records.arrays import take, to_arrow, to_numpy
from mr_dask.streaming.properties import separator
from mr_dask.streaming.protocol import in_blocks
from mr_dask.streaming.stage import Blocks, Stage

_SEPARATOR = "mapreduce.fieldsel.data.field.separator"


@dataclass(frozen=True)
class _Choice:
    """Fields by number, and then all from `rest` on."""

    numbers: tuple[int, ...]
    rest: int | None


def _choices(properties: Properties, side: str) -> tuple[_Choice, _Choice]:
    name = f"mapreduce.fieldsel.{side}.output.key.value.fields.spec"
    spec = properties.text(name) or "0-:"
    choices = []
    for half in [*spec.split(":"), ""][:2]:
        numbers: list[int] = []
        rest = None
        for word in filter(None, half.split(",")):
            if not re.fullmatch(r"\d{0,4}(-\d{0,4})?", word):
                raise ValueError(f"{name} is like 0,2:3-5,7- (fields up to 9999), not {spec!r}")
            first, dash, last = word.partition("-")
            if dash and not last:
                rest = int(first or 0)
            else:
                numbers += range(int(first or 0), int(last or first) + 1)
        choices.append(_Choice(tuple(numbers), rest))
    return _Choice(choices[0].numbers, None), choices[1]


class FieldSelection(Stage):
    def __init__(self, properties: Properties, ignores_key: bool) -> None:
        self._separator, self._ignores_key = separator(properties, _SEPARATOR), ignores_key
        self._map, self._reduce = _choices(properties, "map"), _choices(properties, "reduce")
        try:
            nothing = from_python([b""])
            if pc.match_substring_regex(nothing, self._separator)[0].as_py():
                raise ValueError("it matches the empty string")
            pc.split_pattern_regex(nothing, self._separator)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"{_SEPARATOR} is a regular expression, and {error}") from None

    def mapped(self, batches: Iterator[Batch], context: Context) -> Blocks:
        for batch in batches:
            pairs = batch.pairs()
            # Hadoop puts nothing between the key and the value here.
            sides = [pairs.values] if self._ignores_key else [as_text(pairs.keys), pairs.values]
            chosen = [side for side in self._select(joined(sides), self._map) if side is not None]
            yield Pairs(*[*chosen, *[columns.repeated(b"", len(batch))] * 2][:2])

    def reduced(self, chunks: Iterator[Sorted], context: Context) -> Blocks:
        for pairs in (pairs for chunk in chunks for pairs in in_blocks(chunk)):
            lines = joined([as_text(pairs.keys), self._separator, as_text(pairs.values)])
            sides = self._select(lines, self._reduce)
            if any(side is not None for side in sides):
                yield Pairs(*(pa.nulls(len(pairs)) if side is None else side for side in sides))

    def _select(self, lines: Array, choices: tuple[_Choice, _Choice]) -> list[Array | None]:
        lists = pc.split_pattern_regex(lines, self._separator)
        fields = pa.concat_arrays([lists.values, from_python([b""])])
        firsts = to_numpy(lists.offsets)[:-1].astype(np.int64)
        # Java's `split` drops the empty fields at the end, but gives one for an empty line.
        filled = (Spans.of(lists.values).lengths > 0) * np.arange(1, len(fields))
        counts = np.maximum(np.maximum.reduceat(filled, firsts) - firsts, 0)
        counts[Spans.of(lines).lengths == 0] = 1
        return [self._joined(fields, firsts, counts, choice) for choice in choices]

    def _joined(self, fields: Array, firsts: Numbers, counts: Numbers, choice: _Choice) -> Array:
        if not choice.numbers and choice.rest is None:
            return None
        fixed = len(choice.numbers)
        sizes = fixed + (0 * counts if choice.rest is None else np.maximum(counts - choice.rest, 0))
        offsets = np.append(0, np.cumsum(sizes))
        places = np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)
        numbers = np.array([*choice.numbers, choice.rest or 0])[np.minimum(places, fixed)]
        numbers += np.maximum(places - fixed, 0)
        rows = np.where(
            numbers < counts.repeat(sizes), firsts.repeat(sizes) + numbers, len(fields) - 1
        )
        lists = pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32)), take(fields, rows))
        # Hadoop ends each field with the separator, and then takes one character off.
        tail = self._separator.decode(errors="surrogateescape")[:-1].encode(
            errors="surrogateescape"
        )
        between, ending, nothing = from_python([self._separator, tail, b""])
        ends = pc.if_else(to_arrow(sizes > 0), ending, nothing)
        return joined([pc.binary_join(lists, between), ends])
