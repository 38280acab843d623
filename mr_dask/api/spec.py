"""A job's frozen description, checked when it is made."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import pyarrow as pa

from mr_dask.api.properties import record_delimiter, refuse_unsupported
from mr_dask.api.steps import Aggregate, Mapper, Partitioner, Reducer, entry_point, is_ours
from mr_dask.config import CODECS, MAX_REDUCERS, Properties, Settings, names_of, text_codec

_PARQUET_CODECS = ("snappy", "gzip", "zstd")
_COLUMN_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool", bytes: "binary"}


class Input:
    """Input with a mapper, format or encoding of its own. Other keywords go to the format.

    >>> Input("sales/", format="parquet", columns=["shop", "price"]).options
    {'columns': ['shop', 'price']}
    """

    def __init__(
        self,
        path: Any,
        mapper: Any = None,
        format: Any = None,
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        self.path = path
        self.mapper = None if mapper is None else as_step(mapper, Mapper, "mapper")
        self.format = format
        self.encoding = encoding and text_codec(encoding)
        self.options = options


@dataclass(frozen=True)
class JobSpec:
    """See `Job` for the fields. Steps are instances here, whatever the user gave."""

    mapper: Any = None
    combiner: Any = None
    reducer: Any = None
    reducers: int = 1
    partitioner: Any = None
    group_by: int | None = None
    order: Any = None
    columns: Any = None
    input_format: Any = "lines"
    output_format: str = "text"
    compression: str | None = None
    files: Any = ()
    conf: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    settings: Settings = field(default_factory=Settings)
    #: Parts are named part-00000, as by Hadoop's older interface, which Streaming uses.
    streaming_names: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.reducers, bool) or not isinstance(self.reducers, Integral):
            raise TypeError(f"reducers must be a whole number, not {self.reducers!r}")
        if not 0 <= self.reducers <= MAX_REDUCERS:
            raise ValueError(f"reducers must be from 0 to {MAX_REDUCERS}, not {self.reducers}")
        checked = {
            "mapper": as_step(self.mapper or Mapper, Mapper, "mapper"),
            "combiner": self.combiner and _combiner(self.combiner),
            "reducer": as_step(self.reducer or Reducer, Reducer, "reducer"),
            "reducers": int(self.reducers),
            "partitioner": self.partitioner
            and as_step(self.partitioner, Partitioner, "partitioner"),
            "order": _order(self.order),
            "columns": _columns(self.columns),
            "files": _files(self.files),
            "conf": dict(self.conf),
            "name": self.name or _name_of(self.mapper or self.reducer),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        self._check_properties()
        self._check_grouping()
        self._check_output()

    def _check_properties(self) -> None:
        properties = Properties(self.conf)
        refuse_unsupported(properties, streaming=self.streaming_names)
        if not self.streaming_names:
            record_delimiter(properties, self.input_format)

    def _check_grouping(self) -> None:
        if self.group_by is None:
            return
        if type(self.group_by) is not int or self.group_by < 1:
            raise ValueError(
                "group_by is how many leading fields of a tuple key make a group, "
                f"such as 1, not {self.group_by!r}"
            )
        if isinstance(self.reducer, Aggregate):
            raise ValueError("an aggregate takes no group_by: write only those fields as the key")

    def _check_output(self) -> None:
        if self.output_format not in ("text", "parquet"):
            raise ValueError(f"output_format is 'text' or 'parquet', not {self.output_format!r}")
        codecs = tuple(CODECS) if self.output_format == "text" else _PARQUET_CODECS
        if self.compression not in (None, *codecs):
            raise ValueError(
                f"{self.output_format} is compressed with one of {', '.join(codecs)}, "
                f"not {self.compression!r}"
            )

    def changed(self, conf: Mapping[str, Any] | None = None, **changes: Any) -> "JobSpec":
        """A copy with more `conf`, whose Hadoop properties take effect, and then other fields.

        `changes` may also name any of the `Settings`.
        """
        conf = {alias: value for name, value in (conf or {}).items() for alias in names_of(name)}
        changes = {**_from_properties(conf, self), **changes}
        names = Settings.__dataclass_fields__
        settings = replace(self.settings, **{k: v for k, v in changes.items() if k in names})
        fields = {k: v for k, v in changes.items() if k not in names}
        return replace(self, conf={**self.conf, **conf}, settings=settings, **fields)


def _from_properties(conf: Mapping[str, Any], spec: JobSpec) -> dict[str, Any]:
    """The fields and settings that more `conf` changes in a job."""
    properties, settings = Properties(conf), spec.settings
    split = "mapreduce.input.fileinputformat.split."
    least, most = properties.number(split + "minsize"), properties.number(split + "maxsize")
    timeout = properties.number("mapreduce.task.timeout")
    found: dict[str, Any] = {
        "reducers": properties.number("mapreduce.job.reduces"),
        "name": properties.text("mapreduce.job.name"),
        "recursive": properties.flag("mapreduce.input.fileinputformat.input.dir.recursive"),
        "separator": properties.text("mapreduce.output.textoutputformat.separator"),
        "task_timeout": timeout and timeout / 1000,
    }
    if most or (least or 0) > (settings.split_size or 2**21):
        found["split_size"] = max(least or 0, most or 0)
    changes = {name: value for name, value in found.items() if value is not None}
    # One of these two may stand in the job, and the other on its command line.
    compress, both = "mapreduce.output.fileoutputformat.compress", Properties({**spec.conf, **conf})
    if both.flag(compress) and (properties.text(compress) or properties.text(f"{compress}.codec")):
        changes["compression"] = both.codec()
    elif properties.flag(compress) is False:
        changes["compression"] = None
    return changes


def as_step(given: Any, base: type, role: str) -> Any:
    """A class, an instance or a function, as an instance of `base` or an `Aggregate`."""
    kinds = (Reducer, Aggregate) if base is Reducer else (base,)
    method = {"Mapper": "map", "Reducer": "reduce", "Partitioner": "partition"}[base.__name__]
    if isinstance(given, type) and issubclass(given, kinds):
        given = given()
    if isinstance(given, kinds):
        _check_methods(given, method, role)
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"{role} must be a {base.__name__} or a function, not {given!r}")
    step = base()
    setattr(step, method, given)
    _check_methods(step, method, role)
    return step


def _check_methods(step: Any, method: str, role: str) -> None:
    if isinstance(step, Aggregate):
        _check_aggregate(type(step))
        return
    owners = [owner for owner in type(step).__mro__ if owner.__module__ != Mapper.__module__]
    own = {name for owner in owners[:-1] for name in vars(owner) if not name.startswith("_")}
    known = {method, f"{method}_stream", *([] if method == "reduce" else [f"{method}_batch"])}
    # A misspelt method would leave the identity in its place, and give a wrong result quietly.
    strays = sorted(n for n in own - {"setup", "cleanup"} if inspect.isroutine(getattr(step, n)))
    if strays and not own & known:
        raise TypeError(f"the {role} {type(step).__name__} has {strays} but no method `{method}`")
    if not isinstance(step, Partitioner) and entry_point(step) == method:
        takes_context(getattr(step, method))


def _check_aggregate(cls: type) -> None:
    own = {name for owner in cls.__mro__[:-1] if not is_ours(owner) for name in vars(owner)}
    has = {step: bool(own & {step, f"{step}_batch"}) for step in ("partial", "merge", "finish")}
    if not any(map(is_ours, cls.__mro__[: cls.__mro__.index(Aggregate)])) or has["partial"]:
        for step in ("partial", "merge"):
            if not has[step]:
                raise TypeError(f"the aggregate {cls.__name__} needs a method `{step}` of its own")
    misnamed = own & {"final", "finalize", "finalise", "result", "extract_output"}
    if misnamed and not has["finish"]:
        raise TypeError(f"{cls.__name__} has `{min(misnamed)}`, but the last step is `finish`")


def takes_context(function: Any) -> str | None:
    """How a `map` or `reduce` takes the context: by "position", by "name" or not at all."""
    if inspect.isbuiltin(function):
        raise TypeError(
            f"{function.__name__} does not take a key and a value. Use Sum(), Max(), Min(), "
            "Mean() or Count(), or wrap it in a function."
        )
    signature = inspect.signature(function)
    for way, args, names in (
        ("position", 3, {}) if "context" in list(signature.parameters)[2:3] else (None, 2, {}),
        ("name", 2, {"context": 0}),
        ("position", 3, {}),
    ):
        try:
            signature.bind(*range(args), **names)
        except TypeError:
            continue
        return "name" if way is None and "context" in signature.parameters else way
    name = getattr(function, "__qualname__", function)
    raise TypeError(f"{name}{signature} must take (key, value) or (key, value, context)")


def _combiner(given: Any) -> Any:
    combiner = as_step(given, Reducer, "combiner")
    if isinstance(combiner, Aggregate):
        name = type(combiner).__name__
        reason = combiner.no_combiner_because
        if type(combiner).finish is not Aggregate.finish:
            reason = reason or "its finished value is not a value that it can take again"
        if reason:
            raise ValueError(
                f"{name} cannot be a combiner: {reason}. Use reducer={name}(), which combines."
            )
    return combiner


def _order(order: Any) -> Any:
    words = [order] if isinstance(order, str) else order or ()
    if not isinstance(words, Sequence) or any(word not in ("asc", "desc") for word in words):
        raise ValueError(f"order is 'asc', 'desc', or one of them for each field, not {order!r}")
    return order if isinstance(order, str) else tuple(words) or None


def _columns(columns: Any) -> dict[str, Any] | None:
    if columns is None:
        return None
    names = list(columns)
    if isinstance(columns, str) or not names or not all(isinstance(n, str) for n in names):
        raise TypeError(f"columns is a list of names or a dict of names to types, not {columns!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"columns names a column twice: {names}")
    kinds = columns.values() if isinstance(columns, Mapping) else [None] * len(names)
    return {name: _arrow_type(kind) for name, kind in zip(names, kinds, strict=True)}


def _arrow_type(kind: Any) -> Any:
    if kind is None or isinstance(kind, pa.DataType):
        return kind
    try:
        return pa.type_for_alias(_COLUMN_TYPES.get(kind, kind))
    except (ValueError, AttributeError, TypeError):
        raise TypeError(f"a column's type is str, int, float or Arrow's, not {kind!r}") from None


def _files(files: Any) -> dict[str, str]:
    if isinstance(files, Mapping):
        named = [(name, os.fspath(path)) for name, path in files.items()]
    else:
        given = [files] if isinstance(files, str | os.PathLike) else files
        paths = [os.fspath(path) for path in given]
        named = [(os.path.basename(os.path.normpath(path)), path) for path in paths]
    names = [name for name, _ in named]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two side files are called {name!r}: give files={{name: path}}")
        if name in ("", ".", "..") or os.path.basename(name) != name:
            raise ValueError(f"a side file needs a plain name, not {name!r}")
    return dict(named)


def _name_of(step: Any) -> str:
    name = getattr(step, "__name__", type(step).__name__)
    return name if step and name.isidentifier() else "job"
