"""A job's part files. Each kind has a writer, and a `Format` that reads back what it wrote."""

import re
from typing import IO

from mr_dask.api import JobSpec
from mr_dask.config import CODECS
from mr_dask.formats.base import Format
from mr_dask.formats.parts.arrow import ArrowWriter, StoredArrow
from mr_dask.formats.parts.base import Part, Writer
from mr_dask.formats.parts.stored_text import StoredText
from mr_dask.formats.parts.text import TextWriter

__all__ = ["NAME", "Part", "Writer", "name", "reader", "writer"]

#: Every name that `name` gives.
NAME = re.compile(
    r"(part|_?[A-Za-z0-9]+-[mr])-\d{5,}(\.parquet|\.arrow|"
    + "|".join(re.escape(ending) for ending, _ in CODECS.values())
    + ")?"
)


def name(output: str | None, task: str, number: int, kind: str, spec: JobSpec) -> str:
    """Hadoop's name for a part. A Parquet side output is hidden from those who read the folder."""
    stem = f"{'_' * (kind == 'parquet')}{output}" if output else "part"
    letter = "" if spec.streaming_names and not output else f"-{task[0]}"
    ending = CODECS[spec.compression][0] if kind == "text" and spec.compression else ""
    return f"{stem}{letter}-{number:05}{ending if kind == 'text' else '.' + kind}"


def writer(kind: str, spec: JobSpec, stream: IO[bytes]) -> Writer:
    if kind == "parquet":
        from mr_dask.formats.parts.parquet import ParquetWriter

        return ParquetWriter(stream, spec.columns, spec.compression)
    if kind == "text":
        return TextWriter(stream, spec.settings.separator, spec.compression)
    return ArrowWriter(stream)


def reader(kind: str, parts: list[Part], spec: JobSpec) -> Format:
    if kind == "parquet":
        from mr_dask.formats.parts.parquet import StoredParquet

        return StoredParquet.of(parts)
    return (
        StoredText.of(parts, spec.settings.separator) if kind == "text" else StoredArrow.of(parts)
    )
