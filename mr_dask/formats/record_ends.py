"""Where the records of a text file end: at line ends, or at a delimiter of the user's."""

import re
from dataclasses import dataclass
from functools import cache
from typing import IO, Protocol

import numpy as np
import pyarrow.compute as pc

from mr_dask.config import KB, MAX_RECORD_BYTES, MB
from mr_dask.records import Spans, from_python

_STATEFUL = re.compile("iso2022|hz|utf-7|.*escape|idna|punycode")
# In GBK, Shift JIS, Big5 and their kin, no later byte of a character is below this one.
_LOWEST_TRAIL_BYTE = 0x30


class RecordEnds(Protocol):
    """Finds records in the bytes of a file."""

    @property
    def width(self) -> int:
        """The least number of bytes that end a record."""

    @property
    def overlaps_itself(self) -> bool:
        """Whether, as within a run of LF LF, only a reader from the start knows each end."""

    def in_bytes_of(self, encoding: str) -> "RecordEnds | None":
        """The same ends in text of this encoding, or None if that must be decoded to find them."""

    def start_after(self, stream: IO[bytes], position: int) -> int:
        """The offset after the first end from `position` on. It gives up past the size limit."""

    def whole_length(self, block: bytearray) -> int:
        """How many of a block's bytes are whole records, whatever may follow the block."""

    def records(self, block: bytearray, decoded: bool = True) -> Spans:
        """The records of a block, without their ends. The last needs no end."""

    def as_utf8(self, block: bytearray, encoding: str) -> Spans:
        """The same records in UTF-8. A byte that does not decode becomes a lone surrogate."""

    def too_long(self, file: str, number: int) -> str:
        """The message for a record that is over the size limit."""


def _keeps_line_ends(encoding: str) -> bool:
    """Whether the bytes CR and LF always stand for those characters."""
    return b"\r\n".decode(encoding, "replace") == "\r\n" and not _STATEFUL.match(encoding)


@cache
def _is_single_byte(encoding: str) -> bool:
    pairs = bytes(byte for first in range(128, 256) for byte in (first, 0xA1))
    return len(pairs.decode(encoding, "replace")) == len(pairs)


def _recoded(data: bytes | bytearray, encoding: str) -> bytes:
    # Unlike other handlers, this one never swallows the line end after a bad byte.
    return data.decode(encoding, "surrogateescape").encode(errors="surrogatepass")


class LineEnds:
    """LF, CRLF and a lone CR. See `RecordEnds` for the methods."""

    width = 1
    overlaps_itself = False

    def in_bytes_of(self, encoding: str) -> RecordEnds | None:
        return self if _keeps_line_ends(encoding) else None

    def start_after(self, stream: IO[bytes], position: int) -> int:
        stream.seek(position)
        limit, size = position + MAX_RECORD_BYTES + 2, 4 * KB
        while position < limit and (data := stream.read(size)):
            if ends := [at for at in (data.find(b"\n"), data.find(b"\r")) if at >= 0]:
                at = min(ends)
                crlf = data[at] == 13 and (data[at + 1 : at + 2] or stream.read(1)) == b"\n"
                return int(position + at + 1 + crlf)
            position += len(data)
            size = min(4 * size, MB)
        return position

    def whole_length(self, block: bytearray) -> int:
        # A CR at the very end may be half of a CRLF.
        last_lf = block.rfind(b"\n")
        return max(last_lf, block.rfind(b"\r", last_lf + 1, -1)) + 1

    def records(self, block: bytearray, decoded: bool = True) -> Spans:
        return Spans.lines(block, decoded)

    def as_utf8(self, block: bytearray, encoding: str) -> Spans:
        return Spans.lines(bytearray(_recoded(block, encoding)))

    def too_long(self, file: str, number: int) -> str:
        return (
            f"{file}:{number}: the line is longer than the limit of "
            f"{MAX_RECORD_BYTES // MB} MB. Is this a text file?"
        )


LINE_ENDS = LineEnds()


@dataclass(frozen=True)
class Delimiter:
    """The bytes `mark`, which are UTF-8 until `in_bytes_of`. See `RecordEnds` for the methods."""

    mark: bytes

    @property
    def width(self) -> int:
        return len(self.mark)

    @property
    def overlaps_itself(self) -> bool:
        return any(self.mark.startswith(self.mark[i:]) for i in range(1, self.width))

    def in_bytes_of(self, encoding: str) -> RecordEnds | None:
        if encoding == "utf-8":
            return self
        if not _keeps_line_ends(encoding):
            return None
        try:
            mark = self.mark.decode(errors="surrogateescape").encode(encoding, "surrogateescape")
        except UnicodeEncodeError:
            return None
        starts_a_character = mark[0] < _LOWEST_TRAIL_BYTE or _is_single_byte(encoding)
        return Delimiter(mark) if starts_a_character else None

    def start_after(self, stream: IO[bytes], position: int) -> int:
        stream.seek(position)
        limit, size, window = position + MAX_RECORD_BYTES + 2 * self.width, 4 * KB, b""
        while position < limit and (data := stream.read(size)):
            window = window[-self.width :] + data  # A delimiter may lie across two reads.
            position += len(data)
            if (at := window.find(self.mark)) >= 0:
                return position - len(window) + at + self.width
            size = min(4 * size, MB)
        return position

    def whole_length(self, block: bytearray) -> int:
        if self.overlaps_itself:
            return int(self._split(block).starts[-1])
        at = block.rfind(self.mark)
        return at + self.width if at >= 0 else 0

    def records(self, block: bytearray, decoded: bool = True) -> Spans:
        records = self._split(block, decoded)
        return records if records.starts[-1] < len(block) else records[:-1]

    def _split(self, block: bytearray, decoded: bool = True) -> Spans:
        """As `bytes.split`: the last item is what follows the last delimiter."""
        lengths = Spans.of(pc.split_pattern(from_python([bytes(block)]), self.mark).values).lengths
        ends = np.cumsum(lengths + self.width) - self.width
        return Spans(np.frombuffer(block, np.uint8), ends - lengths, ends, decoded)

    def as_utf8(self, block: bytearray, encoding: str) -> Spans:
        records = [_recoded(record, encoding) for record in self.records(block, False).tolist()]
        lengths = np.fromiter(map(len, records), np.int64)
        data, ends = bytearray(b"\n".join([*records, b""])), np.cumsum(lengths + 1) - 1
        return Spans(np.frombuffer(data, np.uint8), ends - lengths, ends)

    def too_long(self, file: str, number: int) -> str:
        return (
            f"{file}, record {number}: the record is longer than the limit of "
            f"{MAX_RECORD_BYTES // MB} MB. Is textinputformat.record.delimiter right?"
        )
