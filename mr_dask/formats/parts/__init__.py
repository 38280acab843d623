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

#: Every name that `name` gives, and `_late-m-00000.parquet`, a side output of format version 1.
NAME = re.compile(
    r"(part|_?[A-Za-z0-9]+-[mr])-\d{5,}(\.parquet|\.arrow|"
    + "|".join(re.escape(ending) for ending, _ in CODECS.values())
    + ")?"
)


def name(output: str | None, task: str, number: int, kind: str, spec: JobSpec) -> str:
    """Hadoop's name for a part, except that a Parquet side output is hidden from other readers.

    pandas and Spark pass over a name that starts with `_`. Dask, DuckDB and the glob `*.parquet`
    pass over one that lacks that ending.
    """
    letter = "" if spec.streaming_names and not output else f"-{task[0]}"
    stem = f"{output or 'part'}{letter}-{number:05}"
    if kind == "text":
        return stem + (CODECS[spec.compression][0] if spec.compression else "")
    return f"_{stem}" if output and kind == "parquet" else f"{stem}.{kind}"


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
