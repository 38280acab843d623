"""Compressed files, known by their endings, and input files as streams of their content."""

import bz2
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import pyarrow as pa

from mr_dask import storage
from mr_dask.config import CODECS, MB
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.formats.base import Piece

_NO_CODEC = "{} data, which is not supported. Unpack it, or compress it with gzip or zstd"
_ORC = "an ORC file. Convert it to Parquet or to text"

# Hadoop's own Snappy, LZ4 and LZO files have no signature, so only their names tell.
_ENDINGS = {
    r"\.snappy": _NO_CODEC.format("Snappy"),
    r"\.lz4": _NO_CODEC.format("LZ4"),
    r"\.lzo(_deflate)?": _NO_CODEC.format("LZO"),
    r"\.lzma": _NO_CODEC.format("LZMA"),
    r"\.(txt|log|[ct]sv|jsonl?)\.br": _NO_CODEC.format("Brotli"),  # Alone, .br may be Brazil.
    r"\.orc": _ORC,
}
_ANY_ENDING = re.compile(f"({'|'.join(_ENDINGS)})$")
_SIGNATURES = {
    rb"PK(\x03\x04|\x05\x06)": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "a spreadsheet or other Office file. Save it as CSV",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|(?s:.{257})ustar(\x00|  \x00)": "an archive. Unpack it",
    rb"PAR1\x15": "a Parquet file. Read it with format='parquet' (--input-format parquet)",
    rb"%PDF-\d\.\d\r?\n?%[\x80-\xff]": "a PDF file",
    rb"SEQ[\x04-\x06]": "a Hadoop SequenceFile. Convert it with Hadoop's `fs -text`",
    rb"SQLite format 3\x00|Obj\x01|ARROW1\x00\x00": "a database, an Avro file or an Arrow file",
    rb"ORC(?s:.{0,24})\x00": _ORC,  # Text may start with ORC too, but has no NUL after it.
    rb"RCF\x01[\x00\x01]": "a Hive RCFile. Convert it to Parquet or to text",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18|LZ4Block[\x10-\x1f]": _NO_CODEC.format("LZ4"),
    rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY\x00": _NO_CODEC.format("Snappy"),
    rb"\x89LZO\x00": _NO_CODEC.format("LZO"),
    rb"LZIP\x01": _NO_CODEC.format("lzip"),
    rb"\x1f\x9d[\x89-\x90]": _NO_CODEC.format("Unix `compress`"),
    rb"\x1f\x8b\x08": "gzip data. Give it the ending .gz",
    rb"BZh[1-9]1AY&SY": "bzip2 data. Give it the ending .bz2",
    rb"\xfd7zXZ\x00": "xz data. Give it the ending .xz",
    rb"\x28\xb5\x2f\xfd": "zstd data. Give it the ending .zst",
}


def codec_of(url: str) -> str | None:
    name = url.lower().replace(".zstd", ".zst")
    return next((codec for codec, (ending, _) in CODECS.items() if name.endswith(ending)), None)


def refuse_binary(piece: Piece, head: bytes = b"") -> None:
    """Refuse a file that was given as text, if its name or its first bytes are another kind's."""
    name = piece.file.url.lower()
    if codec_of(name):
        name = name.rpartition(".")[0]
    kinds = [what for signature, what in _SIGNATURES.items() if head and re.match(signature, head)]
    if ending := _ANY_ENDING.search(name):
        kinds += [what for pattern, what in _ENDINGS.items() if re.fullmatch(pattern, ending[0])]
    if kinds:
        raise JobRefused(f"{piece.name} is not text but {kinds[0]}.")


class _Xz(io.RawIOBase):
    """`lzma.open` ends without a word at a later stream whose start is damaged."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._decoder = stream, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._decoder.eof:
                data = self._decoder.unused_data
                while not (data := data.lstrip(b"\0")):  # Streams may have padding between them.
                    if not (data := self._stream.read(MB)):
                        return 0
                self._decoder = lzma.LZMADecompressor()
            elif self._decoder.needs_input and not (data := self._stream.read(MB)):
                raise EOFError("it ends within a stream")
            if content := self._decoder.decompress(data, len(buffer)):
                buffer[: len(content)] = content
                return len(content)


@contextmanager
def open_input(piece: Piece) -> Iterator[Any]:
    """The file's content. It fails by name if the file is damaged, or is not as it was listed."""
    codec = codec_of(piece.file.url)
    _check_unchanged(piece)
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(storage.open_file(piece.file.url))
            if codec and not piece.file.size:
                raise EOFError("it is empty")
            if codec == "xz":
                stream = io.BufferedReader(_Xz(stream))
            elif codec:
                # Arrow's gzip codec reads the zlib format too.
                name = {"bzip2": "bz2", "deflate": "gzip"}.get(codec, codec)
                stream = stack.enter_context(pa.CompressedInputStream(stream, name))
            yield stream
    except Exception as error:
        _check_unchanged(piece)
        if codec and _is_damage(error):
            raise JobFailed(f"{piece.name} is cut short or is not {codec} data: {error}") from None
        raise
    _check_unchanged(piece)


def _is_damage(error: Exception) -> bool:
    from_arrow = type(error) is OSError and error.errno is None
    return from_arrow or isinstance(error, EOFError | lzma.LZMAError)


def _check_unchanged(piece: Piece) -> None:
    now = storage.entry(piece.file.url)
    if now != piece.file:
        raise JobFailed(f"{piece.name} {'changed' if now else 'vanished'} while the job ran.")


class Compressor(Protocol):
    def compress(self, data: Any, /) -> Any: ...

    def flush(self) -> Any: ...


class _Plain:
    def compress(self, data: Any) -> Any:
        return data

    def flush(self) -> Any:
        return b""


class _Zstd:
    """A frame for each write, and an empty one last, so that an empty part is valid too."""

    def compress(self, data: Any) -> Any:
        return pa.compress(data, "zstd", asbytes=True)

    def flush(self) -> Any:
        return self.compress(b"")


def compressor(codec: str | None) -> Compressor:
    """No codec writes a time or a name, so the same pairs give the same bytes."""
    if codec in ("gzip", "deflate"):
        return zlib.compressobj(wbits=31 if codec == "gzip" else 15)
    if codec == "bzip2":
        return bz2.BZ2Compressor()
    if codec == "xz":
        return lzma.LZMACompressor(preset=1)
    return _Zstd() if codec else _Plain()
