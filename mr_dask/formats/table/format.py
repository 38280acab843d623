"""The input format."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mr_dask.config import MB
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import Block, read_blocks
from mr_dask.formats.lines import Lines
from mr_dask.formats.quoting import Dialect
from mr_dask.formats.rows import read_rows
from mr_dask.formats.table.head import Unclear, read_head
from mr_dask.formats.table.layout import Layout, find_layout
from mr_dask.formats.table.options import Options
from mr_dask.formats.table.picking import Picker
from mr_dask.formats.top import Top
from mr_dask.records import Batch

HEAD_LINES, _HEAD_BYTES = 256, 1 * MB


@dataclass(frozen=True, kw_only=True)
class Table(Options, Lines):
    r"""A table as people type or save it. The key is a cell's text, the value a float.

    Each file has its own separator, titles and header. A header is known by one of `key_words`,
    and one of `value_words` picks the column of values. docs/input.md has the rules.

    >>> import pathlib, tempfile
    >>> from mr_dask import Job, Sum
    >>> job = Job(reducer=Sum(), input_format=Table(key_words=["shop"], value_words=["price"]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.csv").write_text("Day;Price;Shop\n1;2,5;north\n2;4;north")
    ...     dict(job.run(folder, workers=0, quiet=True))
    {'north': 6.5}
    """

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        layout = self._layout(piece, reading.encoding)
        if layout is None:
            self._expect_nothing(piece, reading)
            return
        if not piece.start:
            reading.note(layout.columns_used)  # With no file's name, so that many files share it.
            for line, note in layout.notes:
                reading.note(f"{piece.name}:{line + 1}: {note}.")
        yield from map(
            Picker(layout, self, reading).batch, read_rows(piece, reading, layout.dialect)
        )

    def _layout(self, piece: Piece, encoding: str) -> Layout | None:
        top = Top(piece, encoding)
        for some, reading in top.tries():
            lines = _first_lines(some, reading)
            if lines and reading.lines >= lines[0].numbers[0] + HEAD_LINES:
                break
        if lines and lines[-1].lines.lengths[-1] > _HEAD_BYTES:
            reason = f"the line is over 1 MB, the limit for a table's first {HEAD_LINES} lines"
            raise top.failure(int(lines[-1].numbers[-1]), reason)
        try:
            if lines and ((head := read_head(lines, self)).body or head.header):
                return find_layout(head, self)
        except Unclear as error:
            raise top.failure(error.line, error.reason) from None
        top.check_above(HEAD_LINES)
        return None

    def _expect_nothing(self, piece: Piece, reading: Reading) -> None:
        """The file's first lines hold no whole row, so no layout is known."""
        reason = f"no whole row is in the table's first {HEAD_LINES} lines, to show its layout"
        for rows in read_rows(piece, reading, Dialect(self.separator or " ", padded=True)):
            for row in np.flatnonzero(rows.filled).tolist():
                if (text := rows.records.lines.bytes_at(row)).decode().strip(" \t,;，"):
                    reading.reject(int(rows.records.numbers[row]), text, reason)


def _first_lines(file: Piece, reading: Reading) -> list[Block]:
    """The lines that decide the layout, from the first that is not empty."""
    found: list[Block] = []
    for block in read_blocks(file, reading):
        if not found:
            if not (filled := block.lines.lengths > 0).any():
                continue
            block = block[int(filled.argmax()) :]
        first = found[0] if found else block
        count = min(
            np.searchsorted(block.numbers, first.numbers[0] + HEAD_LINES),
            np.searchsorted(block.offsets, first.offsets[0] + _HEAD_BYTES),
        )
        found += [block[:count]] if count else []
        if count < len(block.lines) or reading.lines >= first.numbers[0] + HEAD_LINES:
            break
    return found
