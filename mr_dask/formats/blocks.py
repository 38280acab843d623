"""A piece of a text file as blocks of whole lines.

As in Hadoop, a line belongs to the piece with `start < offset <= end`, and offset 0 to the first.
"""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.config import BATCH_BYTES, KB, MAX_RECORD_BYTES, MB
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.compression import codec_of, open_input, refuse_binary
from mr_dask.records import Numbers, Spans
from mr_dask.records.arrays import text_array

_MAX_LINES = 2**17
_STATEFUL = re.compile("iso2022|hz|utf-7|.*escape|idna|punycode")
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


def _keeps_line_ends(encoding: str) -> bool:
    """Whether the bytes CR and LF always stand for those characters."""
    return b"\r\n".decode(encoding, "replace") == "\r\n" and not _STATEFUL.match(encoding)


def can_split(piece: Piece, encoding: str) -> bool:
    return not codec_of(piece.file.url) and _keeps_line_ends(encoding)


def line_start_after(stream: Any, position: int) -> int:
    """The first offset past `position` at which a line starts. It gives up past the limit."""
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


def whole_lines(stream: Any, length: int | None = None, hint: int = MB) -> Iterator[bytearray]:
    """The next `length` bytes of a stream, or all, cut only at line ends."""
    rest = bytearray()
    size = min(BATCH_BYTES, hint + 1)
    while True:
        size = max(size, len(rest)) if length is None else min(max(size, len(rest)), length)
        block = bytearray(len(rest) + size)
        block[: len(rest)] = rest
        with memoryview(block) as view:
            count = stream.readinto(view[len(rest) :]) if size else 0
        del block[len(rest) + count :]
        if not count:
            if block:
                yield block
            return
        length = None if length is None else length - count
        # A CR at the very end may be half of a CRLF.
        last_lf = block.rfind(b"\n")
        cut = max(last_lf, block.rfind(b"\r", last_lf + 1, -1)) + 1
        rest = block[cut:]
        if cut:
            del block[cut:]
            yield block
        if len(rest) > MAX_RECORD_BYTES + 1:
            raise LineTooLong
        size = BATCH_BYTES if count == size else size


class _Utf8Stream(io.RawIOBase):
    """A stream in another encoding, read as UTF-8."""

    def __init__(self, stream: Any, piece: Piece, encoding: str) -> None:
        self._stream, self._ready, self._head = stream, io.BytesIO(), stream.read(512)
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


def raw_blocks(piece: Piece, encoding: str) -> Iterator[tuple[int, bytearray]]:
    """A piece's lines in blocks, each with its offset."""
    with open_input(piece) as stream:
        offset, length = 0, None
        if piece.start or piece.end < piece.file.size:
            offset = line_start_after(stream, piece.start) if piece.start else 0
            length = 0 if offset > piece.end else line_start_after(stream, piece.end) - offset
            stream.seek(offset)
        source = stream if _keeps_line_ends(encoding) else _Utf8Stream(stream, piece, encoding)
        for block in whole_lines(source, length, piece.size):
            yield offset, block
            offset += len(block)


def read_blocks(piece: Piece, reading: Reading, decode: bool = True) -> Iterator[Block]:
    """A piece's lines as UTF-8, without a byte order mark. Without `decode` they stay bytes.

    Lines that do not decode are rejected.
    """
    encoding = reading.encoding if decode else "utf-8"
    try:
        for offset, raw in raw_blocks(piece, encoding):
            lines = Spans.lines(raw, decode)
            if len(raw) > MAX_RECORD_BYTES and (long := lines.lengths > MAX_RECORD_BYTES).any():
                reading.lines += int(long.argmax())
                raise LineTooLong
            block = Block(lines, lines.starts + offset, np.arange(len(lines)) + reading.lines)
            reading.lines += len(lines)
            if offset == 0 and decode and _keeps_line_ends(encoding):
                check_head(piece, bytes(raw[:512]), encoding)
            if decode:
                block = _decoded(block, raw, reading)
            if offset == 0 and block.lines.data[:3].tobytes() == codecs.BOM_UTF8:
                if len(block.lines.data) == 3:
                    continue
                np.maximum(block.lines.starts[:1], 3, out=block.lines.starts[:1])
            for start in range(0, len(block.lines), _MAX_LINES):
                yield block[start : start + _MAX_LINES]
    except LineTooLong:
        line = lines_before(piece, encoding) + reading.lines + 1
        raise JobFailed(
            f"{piece.name}:{line}: the line is longer than the limit of "
            f"{MAX_RECORD_BYTES // MB} MB. Is this a text file?"
        ) from None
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


def _decoded(block: Block, raw: bytearray, reading: Reading) -> Block:
    original = block.lines
    if reading.encoding != "utf-8" and _keeps_line_ends(reading.encoding):
        # Unlike other handlers, this one never swallows the line end after a bad byte.
        text = raw.decode(reading.encoding, "surrogateescape")
        raw = bytearray(text.encode(errors="surrogatepass"))
        block = replace(block, lines=Spans.lines(raw))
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


def lines_before(piece: Piece, encoding: str) -> int:
    if not piece.start:
        return 0
    head = replace(piece, start=0, end=piece.start)
    return sum(len(Spans.lines(block)) for _, block in raw_blocks(head, encoding))
