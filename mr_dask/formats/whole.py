"""Each file as one record."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mr_dask.config import GB, MB
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.blocks import check_head, no_byte_order, undecodable
from mr_dask.formats.compression import open_input
from mr_dask.records import Batch

MAX_FILE_BYTES = 1 * GB


@dataclass(frozen=True, kw_only=True)
class WholeFiles(Format):
    """The key is a file's path, the value its content: text, or bytes without `decode`."""

    decode: bool = True
    holds_gil: ClassVar[bool] = True

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        data = bytearray()
        with open_input(piece) as stream:
            while max(piece.size, len(data)) <= MAX_FILE_BYTES and (more := stream.read(MB)):
                data += more
        if max(piece.size, len(data)) > MAX_FILE_BYTES:
            raise JobFailed(f"{piece.name} is over the limit of 1 GB for a file as one record.")
        content: str | bytes
        if self.decode:
            check_head(piece, bytes(data[:512]), reading.encoding)
            try:
                # Unlike `bytes.decode`, this does not guess the byte order of UTF-16.
                decoder = codecs.getincrementaldecoder(reading.encoding)()
                content = decoder.decode(data, final=True).removeprefix("\ufeff")
            except UnicodeDecodeError as error:
                before = (data[: error.start].decode(reading.encoding) + "x").encode().splitlines()
                record = before[-1][:-1] + data[error.start : error.end]
                reading.reject(len(before) - 1, record, undecodable(reading.encoding))
                return
            except UnicodeError as error:
                raise no_byte_order(piece, reading.encoding, error) from None
        else:
            content = bytes(data)
        yield Batch([piece.file.url], [content], np.zeros(1, np.int64))
