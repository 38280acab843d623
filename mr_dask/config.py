"""Settings, limits, and Hadoop's names for them."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

VERSION = "0.1.0"

KB, MB, GB = 2**10, 2**20, 2**30
MAX_RECORD_BYTES = 64 * MB
MAX_REDUCERS = 10_000
BATCH_BYTES = 2 * MB
BATCH_ROWS = 65_536
# Python objects are made this many at a time, so that they stay in the processor's cache.
OBJECT_ROWS = 8192


@dataclass(frozen=True)
class Settings:
    """How a job reads and spills. The number and size of the workers play no part in that."""

    encoding: str = "utf-8"
    recursive: bool = False
    split_size: int | None = None
    memory_budget: int = 64 * MB
    skip_bad_records: int = 0
    task_timeout: float = 600.0
    attempts: int = 1
    separator: str = "\t"
    lazy_output: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", text_codec(self.encoding))
        for name in ("split_size", "memory_budget"):
            if (size := getattr(self, name)) is not None:
                object.__setattr__(self, name, parse_size(size))
        for name, least in (("skip_bad_records", 0), ("task_timeout", 0), ("attempts", 1)):
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be {least} or more, not {getattr(self, name)}")


def text_codec(name: str) -> str:
    """Python's own name for an encoding."""
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}: try utf-8, gbk, latin-1 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def parse_size(size: int | str) -> int:
    """A positive number of bytes.

    >>> parse_size("1.5 MB"), parse_size("64k"), parse_size(100)
    (1572864, 65536, 100)
    """
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    count = int(float(found[1]) * KB ** " kmgt".index(found[2] or " ")) if found else 0
    if count < 1:
        raise ValueError(f"{size!r} is not a size such as 4096, 64MB or 2GB")
    return count


RECORD_DELIMITER = "textinputformat.record.delimiter"

# Each new name stands here without its leading "mapreduce.".
_RENAMED_IN_MAPREDUCE = {
    "mapred.job.name": "job.name",
    "mapred.job.priority": "job.priority",
    "mapred.job.queue.name": "job.queuename",
    "mapred.map.tasks": "job.maps",
    "mapred.reduce.tasks": "job.reduces",
    "mapred.task.timeout": "task.timeout",
    "mapred.map.max.attempts": "map.maxattempts",
    "mapred.reduce.max.attempts": "reduce.maxattempts",
    "mapred.min.split.size": "input.fileinputformat.split.minsize",
    "mapred.max.split.size": "input.fileinputformat.split.maxsize",
    "mapred.input.dir.recursive": "input.fileinputformat.input.dir.recursive",
    "key.value.separator.in.input.line": "input.keyvaluelinerecordreader.key.value.separator",
    "mapred.line.input.format.linespermap": "input.lineinputformat.linespermap",
    "mapred.output.compress": "output.fileoutputformat.compress",
    "mapred.output.compression.codec": "output.fileoutputformat.compress.codec",
    "mapred.compress.map.output": "map.output.compress",
    "mapred.textoutputformat.separator": "output.textoutputformat.separator",
    "mapred.output.key.class": "job.output.key.class",
    "mapred.mapoutput.key.class": "map.output.key.class",
    "mapred.output.key.comparator.class": "job.output.key.comparator.class",
    "mapred.text.key.comparator.options": "partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "partition.keypartitioner.options",
    "map.output.key.field.separator": "map.output.key.field.separator",
    "mapred.data.field.separator": "fieldsel.data.field.separator",
    "map.output.key.value.fields.spec": "fieldsel.map.output.key.value.fields.spec",
    "reduce.output.key.value.fields.spec": "fieldsel.reduce.output.key.value.fields.spec",
    "mapred.output.value.groupfn.class": "job.output.group.comparator.class",
    "mapred.input.dir": "input.fileinputformat.inputdir",
    "mapred.input.pathFilter.class": "input.pathFilter.class",
    "mapred.input.dir.mappers": "input.multipleinputs.dir.mappers",
    "mapred.input.dir.formats": "input.multipleinputs.dir.formats",
    "mapred.linerecordreader.maxlength": "input.linerecordreader.line.maxlength",
    "mapred.skip.map.max.skip.records": "map.skip.maxrecords",
    "mapred.skip.reduce.max.skip.groups": "reduce.skip.maxgroups",
    "mapred.cache.files": "job.cache.files",
    "mapred.cache.archives": "job.cache.archives",
    "mapred.map.child.env": "map.env",
    "mapred.reduce.child.env": "reduce.env",
    **{
        f"mapreduce.{role}.class": f"job.{role}.class"
        for role in ("map", "combine", "reduce", "partitioner", "inputformat", "outputformat")
    },
}
_RENAMED = {old: f"mapreduce.{new}" for old, new in _RENAMED_IN_MAPREDUCE.items()}
_RENAMED["fs.default.name"] = "fs.defaultFS"

# A codec's name here: its file ending, and its class in Hadoop.
CODECS = {
    "gzip": (".gz", "GzipCodec"),
    "bzip2": (".bz2", "BZip2Codec"),
    "xz": (".xz", "XZCodec"),
    "zstd": (".zst", "ZStandardCodec"),
    "deflate": (".deflate", "DefaultCodec"),
}


def current_name(name: str) -> str:
    """A property's name in today's Hadoop.

    >>> current_name("mapred.reduce.tasks")
    'mapreduce.job.reduces'
    """
    return _RENAMED.get(name, name)


def names_of(name: str) -> list[str]:
    """A property's name today, and its old one if it has one."""
    new = current_name(name)
    return [new, *(old for old in _RENAMED if current_name(old) == new)]


class Properties:
    """Typed look-ups in Hadoop properties, whichever of its two names each was given by."""

    def __init__(self, conf: Mapping[str, Any]) -> None:
        self._values = {current_name(name): value for name, value in conf.items()}

    def text(self, name: str) -> str | None:
        if (value := self._values.get(name)) is None:
            return None
        return (os.fsdecode(value) if isinstance(value, bytes) else str(value)) or None

    def number(self, name: str) -> int | None:
        text = self.text(name)
        try:
            return None if text is None else int(text)
        except ValueError:
            raise ValueError(f"{name} must be a whole number, not {text!r}") from None

    def flag(self, name: str) -> bool | None:
        text = self.text(name)
        if text is not None and text.strip().lower() not in ("true", "false"):
            raise ValueError(f"{name} must be true or false, not {text!r}")
        return None if text is None else text.strip().lower() == "true"

    def codec(self) -> str:
        """The codec for compressed output."""
        java = self.text("mapreduce.output.fileoutputformat.compress.codec") or "DefaultCodec"
        for name, (_, short) in CODECS.items():
            if java.rpartition(".")[2].replace("Deflate", "Default") in (name, short):
                return name
        raise ValueError(f"the codec {java} is not supported: use one of {', '.join(CODECS)}")
