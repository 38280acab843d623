"""JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import read_blocks
from mr_dask.formats.lines import Lines
from mr_dask.records import Batch, to_python


@dataclass(frozen=True, kw_only=True)
class JsonLines(Lines):
    """The key is a line's byte offset, the value what `json.loads` makes of it."""

    holds_gil: ClassVar[bool] = True

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        scan = json.JSONDecoder().raw_decode  # Twice as fast as `loads` on short lines.
        for block in read_blocks(piece, reading):
            block = block[block.lines.lengths > 0]
            values, good = [], np.ones(len(block.lines), bool)
            for row, line in enumerate(to_python(block.lines.to_arrow())):
                text = line.strip(" \t")
                try:
                    value, end = scan(text)
                    if end < len(text):
                        raise json.JSONDecodeError("Extra data", text, end)
                    values.append(value)
                except (ValueError, RecursionError) as error:
                    good[row] = False
                    if text:
                        reason = str(error).replace("line 1 ", "")
                        reading.reject(int(block.numbers[row]), line, f"not JSON ({reason})")
            kept = block[good]
            yield Batch(kept.offsets, values, kept.numbers, kept.lines)
