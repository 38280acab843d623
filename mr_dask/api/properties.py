"""The Hadoop properties that would change a result and do not take effect in every kind of job.

Python jobs and Streaming share this table, so that neither passes over such a property.
"""

from dataclasses import dataclass

from mr_dask.config import RECORD_DELIMITER, Properties, names_of


@dataclass(frozen=True)
class Refusal:
    """Properties that a Python job refuses, by their current names.

    `instead` says how a Python job gets the same effect. `harmless` has the values that change
    nothing, in lower case.
    With `streaming_accepts`, Streaming does with them what Hadoop's Streaming does.
    """

    names: tuple[str, ...]
    instead: str
    harmless: tuple[str, ...] = ()
    streaming_accepts: bool = False


_STEPS = "give the Job a mapper, combiner or reducer"
_PARTITIONER = "use partitioner= or group_by="
_ORDER = "write the fields to sort by as a tuple key, and use order="
_FORMATS = "use input_format= (--input-format) and output_format= (--format)"
_FILE_INPUT = "mapreduce.input.fileinputformat."

REFUSALS = (
    Refusal(
        (
            "mapreduce.job.map.class",
            "mapreduce.job.combine.class",
            "mapreduce.job.reduce.class",
            "mapreduce.aggregate.max.num.unique.values",
            "aggregate.max.num.unique.values",
            "stream.io.identifier.resolver.class",
            "tmpjars",
        ),
        _STEPS,
    ),
    Refusal(
        (
            "mapred.mapper.class",
            "mapred.combiner.class",
            "mapred.reducer.class",
            "mapreduce.fieldsel.data.field.separator",
            "mapreduce.fieldsel.map.output.key.value.fields.spec",
            "mapreduce.fieldsel.reduce.output.key.value.fields.spec",
        ),
        _STEPS,
        streaming_accepts=True,
    ),
    Refusal(
        ("mapred.map.runner.class",),
        _STEPS,
        harmless=(
            "org.apache.hadoop.mapred.maprunner",
            "org.apache.hadoop.streaming.pipemaprunner",
        ),
    ),
    Refusal(("mapreduce.job.partitioner.class",), _PARTITIONER),
    Refusal(
        (
            "mapred.partitioner.class",
            "mapreduce.partition.keypartitioner.options",
            "num.key.fields.for.partition",
        ),
        _PARTITIONER,
        streaming_accepts=True,
    ),
    Refusal(
        (
            "mapreduce.job.output.key.comparator.class",
            "mapreduce.partition.keycomparator.options",
            "mapreduce.map.output.key.field.separator",
        ),
        _ORDER,
        streaming_accepts=True,
    ),
    Refusal(
        (
            "mapreduce.job.output.group.comparator.class",
            "mapreduce.job.combiner.group.comparator.class",
            "mapred.combiner.group.comparator.class",
        ),
        "use group_by=",
    ),
    Refusal(
        (
            "mapreduce.job.inputformat.class",
            "mapreduce.job.outputformat.class",
            "stream.recordreader.class",
        ),
        _FORMATS,
    ),
    Refusal(
        ("mapred.input.format.class", "mapred.output.format.class"),
        _FORMATS,
        streaming_accepts=True,
    ),
    Refusal(
        (
            "mapreduce.input.multipleinputs.dir.mappers",
            "mapreduce.input.multipleinputs.dir.formats",
        ),
        "use Input(path, mapper=, format=)",
    ),
    Refusal(("mapreduce.input.pathFilter.class",), "name the files with a glob"),
    Refusal(
        (_FILE_INPUT + "input.dir.nonrecursive.ignore.subdirs",),
        "name the files with a glob",
        harmless=("false",),
    ),
    Refusal((_FILE_INPUT + "inputdir",), "give those paths as inputs", streaming_accepts=True),
    Refusal(
        ("fs.defaultFS",),
        "give whole URLs, such as hdfs://namenode:8020/logs",
        harmless=("file:///", "local"),
        streaming_accepts=True,
    ),
    Refusal(
        ("mapreduce.input.linerecordreader.line.maxlength",),
        "leave long lines out in the mapper, with context.skip",
        harmless=("2147483647",),
    ),
    Refusal(
        ("mapreduce.map.skip.maxrecords", "mapreduce.reduce.skip.maxgroups"),
        "use skip_bad_records= (--skip-bad-records)",
        harmless=("0",),
    ),
    Refusal(
        ("mapreduce.job.cache.files", "mapreduce.job.cache.archives", "tmpfiles", "tmparchives"),
        "use files=",
        streaming_accepts=True,
    ),
    Refusal(
        ("mapreduce.output.basename",),
        "write to a named output with context.write_to",
        harmless=("part",),
        streaming_accepts=True,
    ),
)


def refuse_unsupported(properties: Properties, streaming: bool) -> None:
    """Raise a `ValueError` that names the first property which this kind of job cannot honour."""
    for refusal in REFUSALS:
        if streaming and refusal.streaming_accepts:
            continue
        for name in refusal.names:
            value = properties.text(name)
            if value is None or value.strip().lower() in refusal.harmless:
                continue
            old = "".join(f" (also called {old})" for old in names_of(name)[1:])
            problem = f"{name}={value}{old} would change the result, and is not supported"
            raise ValueError(
                problem if streaming else f"{problem} in a Python job: {refusal.instead}"
            )


def record_delimiter(properties: Properties, input_format: object) -> str | None:
    """What ends a record in place of line ends. As in Hadoop, only plain lines can have that."""
    delimiter = properties.text(RECORD_DELIMITER)
    if delimiter and input_format != "lines":
        name = input_format if isinstance(input_format, str) else type(input_format).__name__
        raise ValueError(
            f"{RECORD_DELIMITER} works only with the input format 'lines', not with {name!r}. "
            "Read the records as 'lines' and take them apart in the mapper, or drop the property"
        )
    return delimiter
