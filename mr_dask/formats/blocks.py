"""A piece of a text file as blocks of whole lines.

As in Hadoop, a line belongs to the piece with `start < offset <= end`, and offset 0 to the first.
With other `RecordEnds`, a "line" is a record, and belongs to the piece where the delimiter before
it begins.
"""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.config import BATCH_BYTES, MAX_RECORD_BYTES, MB
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.compression import codec_of, open_input, refuse_binary
from mr_dask.formats.record_ends import LINE_ENDS, RecordEnds
from mr_dask.records import Numbers, Spans
from mr_dask.records.arrays import text_array

_MAX_LINES = 2**17
_HEAD_BYTES = 512
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}

# What does not decode becomes a lone surrogate, which is no UTF-8, so one check finds its line.
_MARK = "mr_dask.mark"
codecs.register_error(_MARK, lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Block:
    """Lines, with the offset of each in the file and its number in the piece."""

    lines: Spans
    offsets: Numbers
    numbers: Numbers

    def __getitem__(self, rows: slice | Numbers) -> "Block":
        return Block(self.lines[rows], self.offsets[rows], self.numbers[rows])


class LineTooLong(Exception):
    pass


def can_split(piece: Piece, encoding: str, ends: RecordEnds = LINE_ENDS) -> bool:
    """Whether a reader can start in the middle of the file."""
    in_file = ends.in_bytes_of(encoding)
    seekable = piece.file.splittable and not codec_of(piece.file.url)
    return seekable and in_file is not None and not in_file.overlaps_itself


def whole_lines(
    stream: Any, length: int | None = None, hint: int = MB, ends: RecordEnds = LINE_ENDS
) -> Iterator[bytearray]:
    """The next `length` bytes of a stream, or all, cut only at line ends."""
    rest = bytearray()
    size = min(BATCH_BYTES, hint + 1)
    while True:
        size = max(size, len(rest)) if length is None else min(max(size, len(rest)), length)
        block = bytearray(len(rest) + size)
        block[: len(rest)] = rest
        # Both are released by name: a profiler that holds the stream's frame holds its argument.
        with memoryview(block) as view, view[len(rest) :] as room:
            count = stream.readinto(room) if size else 0
        del block[len(rest) + count :]
        if not count:
            if block:
                yield block
            return
        length = None if length is None else length - count
        cut = ends.whole_length(block)
        rest = block[cut:]
        if cut:
            del block[cut:]
            yield block
        if len(rest) > MAX_RECORD_BYTES + ends.width:
            raise LineTooLong
        size = BATCH_BYTES if count == size else size


class _Utf8Stream(io.RawIOBase):
    """A stream in another encoding, read as UTF-8."""

    def __init__(self, stream: Any, piece: Piece, encoding: str) -> None:
        self._stream, self._ready, self._head = stream, io.BytesIO(), stream.read(_HEAD_BYTES)
        check_head(piece, self._head, encoding)
        self._decoder = codecs.getincrementaldecoder(encoding)(_MARK)

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)):
            data, self._head = self._head or self._stream.read(MB), b""
            text = self._decoder.decode(data, final=not data)
            if not data and not text:
                break
            self._ready = io.BytesIO(text.encode(errors="surrogatepass"))
        return count


def raw_blocks(
    piece: Piece,
    encoding: str,
    ends: RecordEnds = LINE_ENDS,
    check: Callable[[bytes], None] | None = None,
) -> Iterator[tuple[int, bytearray]]:
    """A piece's lines in blocks, each with its offset. `check` is given the file's first bytes.

    Where the ends cannot be found in the file's own bytes, blocks and offsets are those of UTF-8.
    """
    with open_input(piece) as stream:
        source, offset, length = stream, 0, None
        if (in_file := ends.in_bytes_of(encoding)) is None:
            source, in_file, check = _Utf8Stream(stream, piece, encoding), ends, None
        elif piece.start or piece.end < piece.file.size:
            if check:  # Any task of a file may be the first to fail, and must name the true cause.
                check(stream.read(_HEAD_BYTES))
                check = None
            offset = in_file.start_after(stream, piece.start) if piece.start else 0
            is_empty = offset >= piece.end + in_file.width
            length = 0 if is_empty else in_file.start_after(stream, piece.end) - offset
            stream.seek(offset)
        for block in whole_lines(source, length, piece.size, in_file):
            if check and not offset:
                check(bytes(block[:_HEAD_BYTES]))
            yield offset, block
            offset += len(block)


def read_blocks(
    piece: Piece, reading: Reading, decode: bool = True, ends: RecordEnds = LINE_ENDS
) -> Iterator[Block]:
    """A piece's lines as UTF-8, without a byte order mark. Without `decode` they stay bytes.

    Lines that do not decode are rejected.
    """
    encoding = reading.encoding if decode else "utf-8"
    in_file = ends.in_bytes_of(encoding)
    check = (
        partial(check_head, piece, encoding=encoding) if decode else partial(refuse_binary, piece)
    )
    try:
        for offset, raw in raw_blocks(piece, encoding, ends, check):
            lines = (in_file or ends).records(raw, decode)
            if len(raw) > MAX_RECORD_BYTES and (long := lines.lengths > MAX_RECORD_BYTES).any():
                reading.lines += int(long.argmax())
                raise LineTooLong
            block = Block(lines, lines.starts + offset, np.arange(len(lines)) + reading.lines)
            reading.lines += len(lines)
            if decode:
                recodes = encoding != "utf-8"
                utf8 = in_file.as_utf8(raw, encoding) if in_file and recodes else lines
                block = _decodable(replace(block, lines=utf8), lines, reading)
            if offset == 0 and block.lines.data[:3].tobytes() == codecs.BOM_UTF8:
                if len(block.lines.data) == 3:
                    continue
                np.maximum(block.lines.starts[:1], 3, out=block.lines.starts[:1])
            for start in range(0, len(block.lines), _MAX_LINES):
                yield block[start : start + _MAX_LINES]
    except LineTooLong:
        line = lines_before(piece, encoding, ends) + reading.lines + 1
        raise JobFailed(ends.too_long(piece.name, line)) from None
    except UnicodeError as error:
        raise no_byte_order(piece, encoding, error) from None


def no_byte_order(piece: Piece, encoding: str, error: UnicodeError) -> JobFailed:
    return JobFailed(
        f"{piece.name}:1: not {encoding} text ({error}). With --encoding, name the byte order "
        "too, as in utf-16-le."
    )


def check_head(piece: Piece, head: bytes, encoding: str) -> None:
    """Fail if a file's first bytes show that it is not text in this encoding."""
    refuse_binary(piece, head)
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), encoding)
    if marked == "utf-32-le" and not _is_utf32(head, encoding):
        marked = "utf-16-le"  # Its mark, and then a NUL.
    if encoding not in (marked, marked := marked.removesuffix("-le").removesuffix("-be")):
        raise JobFailed(
            f"{piece.name}:1: the file starts with the byte order mark of {marked}, but is "
            f"read as {encoding}. Use --encoding {marked}."
        )


def _is_utf32(head: bytes, encoding: str) -> bool:
    text = head.decode("utf-32", "replace")
    return encoding.startswith("utf-32") or ("\ufffd" not in text and bool(text.strip("\0")))


def _decodable(block: Block, original: Spans, reading: Reading) -> Block:
    """The lines that are valid UTF-8. The others are rejected, as they stand in `original`."""
    data = block.lines.data
    try:
        if data.max() > 127:
            text_array(data, np.array([0, len(data)])).validate(full=True)
    except pa.ArrowInvalid:
        good = np.ones(len(original), bool)
        for row in range(len(original)):
            try:
                block.lines.bytes_at(row).decode()
            except UnicodeDecodeError:
                good[row] = False
                reason = undecodable(reading.encoding)
                reading.reject(int(block.numbers[row]), original.bytes_at(row), reason)
        return block[good]
    return block


def undecodable(encoding: str) -> str:
    return (
        f"not {encoding} text. Name the file's encoding with --encoding (encoding=), "
        "such as gbk, cp1252 or latin-1"
    )


def lines_before(piece: Piece, encoding: str, ends: RecordEnds = LINE_ENDS) -> int:
    if not piece.start:
        return 0
    head, in_file = replace(piece, start=0, end=piece.start), ends.in_bytes_of(encoding) or ends
    return sum(len(in_file.records(block)) for _, block in raw_blocks(head, encoding, ends))
