"""A Streaming command line as a job. What cannot be honoured is a `ValueError` that names it."""

import re
from dataclasses import dataclass
from typing import Any

from mr_dask import storage
from mr_dask.api import JobSpec, Partitioner
from mr_dask.config import MB, RECORD_DELIMITER, Properties, current_name
from mr_dask.formats.base import Format
from mr_dask.storage.site import DEFAULT_FS, load
from mr_dask.streaming import inputs, keyfields, site
from mr_dask.streaming.aggregate import Aggregator
from mr_dask.streaming.arguments import Arguments, split_command, split_paths
from mr_dask.streaming.combiner import Combiner
from mr_dask.streaming.command import LOG_BYTES, Program
from mr_dask.streaming.launch_folder import LaunchFiles
from mr_dask.streaming.properties import count, separator
from mr_dask.streaming.protocol import Protocol
from mr_dask.streaming.selection import FieldSelection
from mr_dask.streaming.shipping import as_shipped, shipment, task_files
from mr_dask.streaming.stage import Handover, Stage
from mr_dask.streaming.workplace import uri

_JAVA_CLASS = re.compile(r"([a-z_]\w*\.)+[A-Z][\w$]*[a-z][\w$]*")
_FILE_INPUT = "mapreduce.input.fileinputformat."
_KEY_SEPARATOR = "mapreduce.map.output.key.field.separator"
_PART_SEPARATOR = "mapreduce.output.textoutputformat.separator"
_ATTEMPTS = 4
_REDUCER_CLASSES = ("IdentityReducer", "ValueAggregatorReducer", "ValueAggregatorCombiner")


@dataclass(frozen=True)
class Launch:
    spec: JobSpec
    inputs: list[str]
    output: str | None
    local_files: LaunchFiles
    #: The scripts that travel with the job although no option ships them.
    scripts: list[str]


def translate(arguments: Arguments) -> Launch:
    for option in ("libjars", "inputreader"):
        if word := arguments.first(option):
            raise ValueError(f"-{option} {word} is not supported: no Java runs here")
    conf = _conf(arguments)
    output = arguments.first("output")
    if not arguments.every("input") or (output is None and not arguments.only_looks):
        raise ValueError("-input and -output are required. -help lists the options")
    words = [*filter(None, [conf.get(_FILE_INPUT + "inputdir")]), *arguments.every("input")]
    paths = [site.resolve(path, conf) for word in words for path in split_paths(word)]
    if not all([*paths, output != ""]):
        raise ValueError("a path of -input or -output is empty. Is a shell variable unset?")
    conf[_FILE_INPUT + "inputdir"] = ",".join(uri(storage.absolute(path)) for path in paths)
    if output:
        output = site.resolve(output, conf)
        conf["mapreduce.output.fileoutputformat.outputdir"] = uri(storage.absolute(output))
    translation = _Translation(arguments, conf, paths, output)
    spec, files = translation.spec(), translation.files
    return Launch(spec, paths, output, files.local, sorted(files.scripts.contents))


def _conf(arguments: Arguments) -> dict[str, str]:
    """The properties, each source over the one before it."""
    defined = [(DEFAULT_FS, store) for store in arguments.every("fs")[:1]]
    defined += arguments.assignments("D")
    defined += [(DEFAULT_FS, store) for store in arguments.every("dfs")[:1]]
    defined += arguments.assignments("jobconf")
    if kind := arguments.first("io"):
        sides = ("map.input", "map.output", "reduce.input", "reduce.output")
        defined += [(f"stream.{side}", kind) for side in sides]
    reducers = "0" if arguments.first("reducer") == "NONE" else arguments.first("numReduceTasks")
    if reducers is not None:
        if not re.fullmatch(r"\+?[0-9]+", reducers):
            raise ValueError(f"-numReduceTasks takes a whole number, not {reducers!r}")
        defined.append(("mapreduce.job.reduces", reducers))
    latest = {current_name(name): value for name, value in defined}
    conf = load(arguments.every("conf", "additionalconfspec"), latest)
    return {"mapreduce.job.name": "streaming"} | conf


def _class_name(name: str, what: str, *supported: str) -> str:
    """The short name of one of Hadoop's own classes."""
    package, _, short = name.strip().rpartition(".")
    if short not in supported or not (package == "" or package.startswith("org.apache.hadoop.")):
        raise ValueError(
            f"{what} {name} is not supported: no Java runs here. Known: {', '.join(supported)}"
        )
    return short


class _Translation:
    def __init__(
        self, arguments: Arguments, conf: dict[str, str], paths: list[str], output: str | None
    ) -> None:
        self._arguments, self._conf, self._ours = arguments, conf, arguments.ours
        self._format = _class_name(
            arguments.first("inputformat") or "TextInputFormat",
            "-inputformat",
            *("TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat"),
        )
        _class_name(
            arguments.first("outputformat") or "TextOutputFormat",
            "-outputformat",
            "TextOutputFormat",
        )
        if not conf.get("stream.map.input.ignoreKey"):
            conf["stream.map.input.ignoreKey"] = str(self._format == "TextInputFormat").lower()
        for side in ("map", "reduce"):
            conf.setdefault(f"mapreduce.{side}.maxattempts", str(_ATTEMPTS))
        if self._format != "TextInputFormat" and conf.get(RECORD_DELIMITER):
            raise ValueError(
                f"{RECORD_DELIMITER} works only with TextInputFormat, and Hadoop ignores it with "
                f"{self._format}. Drop one of the two"
            )
        self._properties = Properties(conf)
        self._check_properties()
        self._shipped = shipment(arguments, conf)
        self.files = task_files(arguments, self._shipped, paths, output)

    def spec(self) -> JobSpec:
        properties = self._properties
        reducers = count(properties, "mapreduce.job.reduces", 1)
        mapper = self._stage("mapper") or Stage()
        combiner, reducer = self._after_the_map() if reducers else (None, Stage())
        has_offsets = type(mapper) is Stage and self._format != "KeyValueTextInputFormat"
        comparator = self._comparator() if reducers else None
        if reducers:
            self._check_key_class(mapper, reducer, has_offsets)
        if has_offsets and reducers and (comparator or type(combiner or Stage()) is not Stage):
            raise ValueError("with no -mapper the keys are byte offsets, not text. Use -mapper cat")
        parquet = self._ours.format == "parquet"
        if self._ours.binary and not parquet:
            raise ValueError("--binary is for --format parquet: text parts hold any bytes")
        for stage in filter(None, (mapper, combiner, reducer)):
            is_last = stage is (reducer if reducers else mapper)
            stage.handover = Handover(comparator, is_last and parquet and not self._ours.binary)
            if (
                is_last
                and isinstance(stage, Program)
                and not (parquet or self._arguments.only_looks)
            ):
                stage.part_separator = separator(properties, _PART_SEPARATOR)
        kind = bytes if self._ours.binary else str
        key_kind = int if has_offsets and type(reducer) is Stage else kind
        return JobSpec(streaming_names=True).changed(
            self._conf,
            mapper=mapper,
            combiner=combiner,
            reducer=reducer,
            partitioner=self._partitioner(comparator) if reducers else None,
            order=comparator and comparator.order,
            input_format=self._input_format(),
            output_format=self._ours.format,
            columns={"key": key_kind, "value": kind} if parquet else None,
            files=self._shipped.files,
            lazy_output="lazyOutput" in self._arguments.given,
            attempts=max(
                count(properties, f"mapreduce.{side}.maxattempts", _ATTEMPTS, 1)
                for side in ("map", "reduce")
            ),
        )

    def _check_properties(self) -> None:
        """Those that tasks read are read here first, so that a bad one stops the job at once."""
        Protocol.of(self._properties, "map", False)
        Protocol.of(self._properties, "reduce", False)
        for name in ("stream.map.input.ignoreKey", "stream.non.zero.exit.is.failure"):
            self._properties.flag(name)
        self._properties.number("stream.jobconf.truncate.limit")
        self._arguments.assignments("cmdenv")

    def _after_the_map(self) -> tuple[Stage | None, Stage]:
        if (self._arguments.first("reducer") or "").lower() == "aggregate":
            return Aggregator(final=False), Aggregator(final=True)
        return self._stage("combiner"), self._stage("reducer") or Stage()

    def _stage(self, role: str) -> Stage | None:
        text = self._arguments.first(role)
        java = self._properties.text(f"mapred.{role}.class") if text is None else None
        if text is None and java is None:
            return None
        is_file = text in self._shipped.files or text in self.files.scripts.contents
        if text is not None and (is_file or not _JAVA_CLASS.fullmatch(text)):
            return self._program(text, Combiner if role == "combiner" else Program)
        own = ("IdentityMapper",) if role == "mapper" else _REDUCER_CLASSES
        name = _class_name(text or str(java), f"-{role}", *own, "FieldSelectionMapReduce")
        if name.startswith("ValueAggregator"):
            return Aggregator(final=name.endswith("Reducer"))
        if name == "FieldSelectionMapReduce":
            return FieldSelection(self._properties, self._format == "TextInputFormat")
        return Stage()

    def _program(self, command: str, kind: type[Program]) -> Program:
        arguments = self._arguments
        log_bytes = 2**62 if "verbose" in arguments.given else 0 if self._ours.quiet else LOG_BYTES
        return kind(
            as_shipped(split_command(command), arguments),
            dict(arguments.assignments("cmdenv")),
            self._ours.like_pipe,
            self.files,
            log_bytes,
        )

    def _check_key_class(self, mapper: Stage, reducer: Stage, has_offsets: bool) -> None:
        """Hadoop fails where a class writes other keys than the job declares. So does this."""
        if isinstance(mapper, Program):
            return
        text = self._properties.text
        by_reducer = isinstance(reducer, Program) or text("stream.reduce.output")
        declared = (
            "Text"
            if text("stream.map.output")
            else (
                text("mapreduce.map.output.key.class")
                or ("Text" if by_reducer else text("mapreduce.job.output.key.class"))
                or "LongWritable"
            )
        )
        if has_offsets and not declared.endswith("LongWritable"):
            raise ValueError("with no -mapper the keys are byte offsets, not text. Use -mapper cat")
        if not has_offsets and not declared.endswith("Text"):
            raise ValueError(
                "the mapper's keys are text, which Hadoop must be told. Add "
                "-D mapreduce.map.output.key.class=org.apache.hadoop.io.Text"
            )

    def _comparator(self) -> keyfields.Comparator | None:
        name = "mapreduce.job.output.key.comparator.class"
        java = self._properties.text(name) or "Text$Comparator"
        if _class_name(java, name, "KeyFieldBasedComparator", "Text$Comparator").startswith("Text"):
            return None
        options = self._properties.text("mapreduce.partition.keycomparator.options")
        specs = keyfields.parse_specs(options or "")
        return (
            keyfields.Comparator(specs, separator(self._properties, _KEY_SEPARATOR))
            if specs
            else None
        )

    def _partitioner(self, comparator: keyfields.Comparator | None) -> Partitioner | None:
        properties = self._properties
        java = self._arguments.first("partitioner") or properties.text("mapred.partitioner.class")
        known = ("KeyFieldBasedPartitioner", "HashPartitioner")
        if java is None or _class_name(java, "-partitioner", *known) == "HashPartitioner":
            return keyfields.ByWholeKey() if comparator else None
        options = properties.text("mapreduce.partition.keypartitioner.options") or ""
        if (fields := properties.number("num.key.fields.for.partition")) is not None:
            options = f"-k1,{fields}" if fields > 0 else ""
        return keyfields.ByKeyFields(
            keyfields.parse_specs(options), separator(properties, _KEY_SEPARATOR)
        )

    def _input_format(self) -> Format:
        properties = self._properties
        if self._format == "NLineInputFormat":
            return inputs.NLineInput(
                lines=count(properties, "mapreduce.input.lineinputformat.linespermap", 1, 1)
            )
        sizes: dict[str, Any] = {
            "maps": count(properties, "mapreduce.job.maps", 2),
            "least": count(properties, _FILE_INPUT + "split.minsize", 1),
            "local_block": count(properties, "fs.local.block.size", 32 * MB, 1),
        }
        if self._format == "KeyValueTextInputFormat":
            name = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
            # Hadoop keeps the low byte of the first character.
            byte = bytes([ord((properties.text(name) or "\t")[0]) & 255])
            first_byte = byte.decode(errors="surrogateescape")
            return inputs.KeyValueInput(
                separator=first_byte, like_pipe=self._ours.like_pipe, **sizes
            )
        if delimiter := properties.text(RECORD_DELIMITER):
            return inputs.DelimitedInput(delimiter=delimiter, **sizes)
        return inputs.TextInput(**sizes)
