"""List, split, read and write. A new input format is one new `Format`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from mr_dask.api.properties import record_delimiter
from mr_dask.config import Properties
from mr_dask.errors import JobRefused
from mr_dask.formats.base import Format
from mr_dask.formats.lines import DelimitedRecords

# Imported when they are named, since some bring large parts of Arrow with them.
_BY_NAME = {
    "lines": "lines.Lines",
    "keyvalue": "lines.KeyValue",
    "nlines": "lines.NLines",
    "whole": "whole.WholeFiles",
    "jsonl": "jsonl.JsonLines",
    "parquet": "parquet.Parquet",
    "csv": "delimited.Csv",
    "tsv": "delimited.Tsv",
    "table": "table.Table",
}
NAMES = tuple(_BY_NAME)


def input_format(name: str | Format, options: dict[str, Any], conf: Mapping[str, Any]) -> Format:
    """A format by its name and options. A `Format` stands for itself."""
    properties = Properties(conf)
    is_ready = isinstance(name, Format) and not options
    if not is_ready and name not in NAMES:
        raise ValueError(f"an input's format is one of {', '.join(NAMES)}, not {name!r}")
    if isinstance(name, DelimitedRecords):
        return name
    try:
        delimiter = record_delimiter(properties, name)
    except ValueError as error:
        raise JobRefused(f"{error}.") from None
    if isinstance(name, Format):
        return name
    if delimiter:
        return DelimitedRecords(delimiter=delimiter, **options)
    lines = properties.number("mapreduce.input.lineinputformat.linespermap")
    if name == "nlines" and lines is not None:
        options = {"lines": lines, **options}
    module, _, cls = _BY_NAME[name].partition(".")
    made: Format = getattr(import_module(f"{__name__}.{module}"), cls)(**options)
    return made
