"""The input format."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mr_dask.errors import brief
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import read_blocks
from mr_dask.formats.lines import Lines
from mr_dask.records import Batch, to_python


@dataclass(frozen=True, kw_only=True)
class Table(Lines):
    """The key is the text of a row's first cell, the value the number in its last."""

    key_words: Sequence[str] = ("name",)
    value_words: Sequence[str] = ("value",)

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for block in read_blocks(piece, reading):
            keys, values, rows = [], [], []
            for row, line in enumerate(to_python(block.lines.to_arrow())):
                if not (cells := line.split()):
                    continue
                try:
                    if len(cells) not in (2, 3) or not math.isfinite(value := float(cells[-1])):
                        raise ValueError
                except ValueError:
                    reason = f"{brief(cells[-1])} is not a {self.value_words[0]}"
                    reading.reject(int(block.numbers[row]), line, reason)
                    continue
                keys.append(cells[0])
                values.append(value)
                rows.append(row)
            kept = block[np.array(rows, np.int64)]
            yield Batch(keys, np.array(values, float), kept.numbers, kept.lines)
