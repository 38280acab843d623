"""A program as a mapper, combiner or reducer."""

import os
import shlex
from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa

from mr_dask import storage
from mr_dask.api import Context
from mr_dask.config import KB, MAX_RECORD_BYTES, MB, Properties
from mr_dask.errors import JobFailed, JobRefused, brief, printable
from mr_dask.formats.blocks import LineTooLong, whole_lines
from mr_dask.records import Array, Batch, Numbers, Pairs, Sorted, Spans, columns
from mr_dask.records.arrays import is_text, text_buffers
from mr_dask.streaming import faults
from mr_dask.streaming.child import Child, NotStarted, Silent
from mr_dask.streaming.protocol import Protocol, ended, in_blocks
from mr_dask.streaming.reporter import Reporter
from mr_dask.streaming.scripts import ScriptSearch
from mr_dask.streaming.stage import Blocks, Stage, decoded
from mr_dask.streaming.workplace import TaskFiles, environment, workplace

LOG_BYTES = 64 * KB
# Hadoop buffers this much, and so does not notice when a command leaves it unread.
_MOST_UNREAD_BYTES = 128 * KB
_TYPES = {str: pa.string(), bytes: pa.binary(), int: pa.int64(), float: pa.float64()}


class Program(Stage):
    """A command as Streaming runs it: bytes in, bytes out, by the job's `stream.*` properties.

    Its folder holds the job's side files, and `files`. Up to `log_bytes` of the command's standard
    error go on to the worker's.
    """

    def __init__(
        self,
        words: Sequence[str],
        env: Mapping[str, str],
        like_pipe: bool = False,
        files: TaskFiles | None = None,
        log_bytes: int = LOG_BYTES,
    ) -> None:
        if not words:
            raise ValueError("a command is empty. Is a shell variable unset?")
        if any("\0" in word for word in (*words, *env, *env.values())):
            raise ValueError("a command and its variables cannot hold a NUL")
        if wrong := [name for name in env if not name or "=" in name]:
            raise ValueError(f"{wrong[0]!r} cannot name an environment variable")
        self.words, self._env, self._like_pipe = list(words), dict(env), like_pipe
        self.files, self.log_bytes = files or TaskFiles(), log_bytes
        self._gave_lone_keys = False
        #: Set on a job's last step, if its pairs only go to text parts with this separator.
        self.part_separator: bytes | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({shlex.join(self.words)!r})"

    def mapped(self, batches: Iterator[Batch], context: Context) -> Blocks:
        protocol = self._protocol(context, "map")
        ignores_key = Properties(context.conf).flag("stream.map.input.ignoreKey")
        blocks = (self._given_batch(batch, protocol, ignores_key) for batch in batches)
        for lines in self._run(blocks, context, "mapper"):
            yield self._printed(lines, protocol)
        for _ in batches:
            pass  # A mapper that stops early changes no counter, and hides no damaged input.

    def reduced(self, chunks: Iterator[Sorted], context: Context) -> Blocks:
        protocol = self._protocol(context, "reduce")
        role = "reducer" if context.task.kind == "reduce" else "combiner"
        if (first := next(chunks, None)) is None:
            # As in Hadoop, an idle reducer is started and may fail, but what it prints is dropped.
            for _ in self._run(iter(()), context, role, counts=False):
                pass
            return
        chunks = map(self._watched, chain(iter([first]), chunks))
        del first
        blocks = (block for chunk in chunks for block in self._given_chunk(chunk, protocol))
        for lines in self._run(blocks, context, role):
            yield self._printed(lines, protocol)
        for _ in chunks:
            pass

    def _protocol(self, context: Context, side: Literal["map", "reduce"]) -> Protocol:
        return Protocol.of(Properties(context.conf), side, self._like_pipe)

    def _given_batch(self, batch: Batch, protocol: Protocol, ignores_key: bool | None) -> Numbers:
        if ignores_key and not protocol.gives_only_keys:
            return ended(batch.raw_values)
        return protocol.lines(batch.pairs())

    def _given_chunk(self, chunk: Sorted, protocol: Protocol) -> Iterator[Numbers]:
        return protocol.sorted_lines(chunk)

    def _watched(self, chunk: Sorted) -> Sorted:
        values = chunk.unsorted.values
        if not self._gave_lone_keys and is_text(values.type) and not values.null_count:
            self._gave_lone_keys = not np.diff(text_buffers(values)[1]).all()
        return chunk

    def _printed(self, lines: Spans, protocol: Protocol) -> Pairs:
        if self.part_separator is None:
            return protocol.pairs(lines)
        return protocol.finished(lines, self.part_separator)

    def _run(
        self, blocks: Iterator[Any], context: Context, role: str, counts: bool = True
    ) -> Generator[Spans, None, None]:
        """The lines that the command prints for these blocks of input."""
        task, properties = context.task, Properties(context.conf)
        prefix = os.fsencode(properties.text("stream.stderr.reporter.prefix") or "reporter:")
        reporter = Reporter(
            context if counts else None, prefix, 0 if task.attempt else self.log_bytes
        )
        timeout = task.timeout
        minds_status = properties.flag("stream.non.zero.exit.is.failure") is not False
        with (
            workplace(context, self.files) as place,
            Child(task, timeout, blocks, reporter.take, minds_status) as child,
        ):
            variables = environment(context, place, self._env)
            hints: list[str] = []
            try:
                command = self.files.scripts.localized(self.words)
                path, *words = faults.launch(command, place.folder, variables)
                child.start(path, words, variables, place.folder)
                for block in whole_lines(child, hint=64 * KB):
                    if not child.failed:
                        yield Spans.lines(block, decoded=False)
                reporter.finish()
                if missed := place.missed():
                    what = f"looked for {printable(missed)}, which is not in its folder"
                    hints.append(faults.NOT_COPIED_HINT)
                    raise JobRefused(self._report(context, role, what, reporter.tail(), hints))
                if child.status and child.failed:
                    what = faults.ending(child.status)
                    hints += faults.hints(command, place.folder, child.status, reporter.tail())
                    hints += [faults.PIPE_HINT] * (self._gave_lone_keys and not self._like_pipe)
                elif not self._like_pipe and child.left_unread(_MOST_UNREAD_BYTES):
                    what = f"ended with over {_MOST_UNREAD_BYTES // KB} KB of its input unread"
                    hints.append(faults.UNREAD_HINT)
                elif left := os.listdir(place.side_output):
                    what = f"wrote {printable(left[0])} in $mapreduce_task_output_dir"
                    raise JobRefused(self._report(context, role, what, [], [faults.SIDE_HINT]))
                else:
                    return
            except (faults.CannotRun, NotStarted) as error:
                reason = (
                    faults.not_started(error.args[0]) if isinstance(error, NotStarted) else error
                )
                raise JobRefused(
                    self._report(context, role, f"cannot start: {reason}", [], [])
                ) from None
            except Silent:
                what = f"timed out: it neither read nor wrote for {timeout:g} s"
                hints.append(_timeout_hint(child.status))
            except LineTooLong:
                what = (
                    f"printed a line that is longer than the limit of {MAX_RECORD_BYTES // MB} MB"
                )
        # A refusal is not tried again.
        attempts = properties.number(f"mapreduce.{task.kind}.maxattempts")
        failure = JobRefused if attempts and task.attempt + 1 >= attempts else JobFailed
        raise failure(self._report(context, role, what, reporter.tail(), hints))

    def _report(
        self, context: Context, role: str, what: str, log: list[bytes], hints: list[str]
    ) -> str:
        task = context.task
        details = {
            "command": [printable(shlex.join(self.words), limit=1000)],
            "task": [f"{task.kind} {task.number}, attempt {task.attempt + 1}"],
            "input": [],
            "stderr": [printable(line.expandtabs(4)) for line in log],
            "hint": hints,
        }
        if context.input_file:
            start, end = task.input_range
            details["input"] = [f"{storage.shown(context.input_file)}, bytes {start:,} to {end:,}"]
        lines = [f"The {role} {what}{'.' * (not what.endswith('?'))}"]
        for name, texts in details.items():
            lines += [f"  {'' if i else name + ':':8} {text}" for i, text in enumerate(texts)]
        return "\n".join(lines)


def _timeout_hint(status: int | None) -> str:
    if status is not None:
        return "It has ended, but a process that it started still holds its standard output."
    return (
        "Print reporter:status:TEXT to stderr now and then, or raise mapreduce.task.timeout (ms)."
    )


class Command(Program):
    """A program as a job's mapper, combiner or reducer. It reads and prints `key TAB value` lines.

    >>> from mr_dask import Job, Sum
    >>> job = Job(mapper=Command("awk '{ print $2 \\"\\\\t\\" $1 }'", value=int), reducer=Sum())
    >>> dict(job.run([(1, "fig"), (2, "fig")], workers=0, quiet=True))
    {'fig': 3}

    `command` is a list of words, or a string to split as a shell would; no shell runs it. `key` and
    `value` say what it prints: `str`, `bytes`, `int` or `float`. The default is `str`, and for a
    combiner the types that it was given. A line with no tab has the value "", or None with
    `like_pipe`, which also lets the command end before it has read all of its input. As a mapper of
    text files it reads their lines, without offsets. The scripts that it names are shipped with it.
    """

    def __init__(
        self,
        command: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        key: type | None = None,
        value: type | None = None,
        env: Mapping[str, str] | None = None,
        like_pipe: bool = False,
    ) -> None:
        if isinstance(command, str | os.PathLike):
            command = shlex.split(command) if isinstance(command, str) else [command]
        variables = {name: str(text) for name, text in (env or {}).items()}
        super().__init__([os.fspath(word) for word in command], variables, like_pipe)
        if wrong := [kind for kind in (key, value) if kind is not None and kind not in _TYPES]:
            raise TypeError(f"a command prints str, bytes, int or float, not {wrong[0]!r}")
        self._named = [kind and _TYPES[kind] for kind in (key, value)]
        self._types = list(self._named)

    def __getstate__(self) -> dict[str, Any]:
        """The scripts are read when the job is sent, so an edit counts in the next run."""
        if self.files.scripts.folder:  # This is a task's copy.
            return vars(self)
        return vars(self) | {"files": TaskFiles(scripts=ScriptSearch([self.words]).scripts)}

    def reduce_stream(self, chunks: Iterator[Sorted], context: Context) -> None:
        if context.task.kind == "map":
            protocol = self._protocol(context, "reduce")
            chunks = (self._combinable(chunk, protocol) for chunk in chunks)
        super().reduce_stream(chunks, context)

    def _combinable(self, chunk: Sorted, protocol: Protocol) -> Sorted:
        """The reducer must get the same keys and types, whether or not the combiner ran."""

        def refuse(column: Array, row: int, why: str) -> NoReturn:
            item = brief(columns.item(column, row))
            raise JobFailed(f"{self!r} cannot be the combiner of {item}: {why}.")

        keys = chunk.unsorted.keys
        for side, column in enumerate((keys, chunk.unsorted.values)):
            kind = self._types[side] = self._types[side] or column.type
            is_plain = column.type == kind and kind in (*_TYPES.values(), pa.null())
            if not (self._named[side] or is_plain):
                why = "it prints keys and values of one type each, str, bytes, int or float"
                refuse(column, 0, why)
            if column.null_count and not (side and (self._like_pipe or kind == pa.null())):
                why = "a line has no None, except as its value with like_pipe=True"
                refuse(column, column.to_pylist().index(None), why)
        if is_text(keys.type) and (split := protocol.cut(Spans.of(keys))[2]).any():
            why = "it would come back cut at its tab. Set stream.num.reduce.output.key.fields"
            refuse(keys, int(split.argmax()), why)
        return chunk

    def _given_batch(self, batch: Batch, protocol: Protocol, ignores_key: bool | None) -> Numbers:
        numbered = isinstance(batch.raw_keys, np.ndarray)
        if ignores_key is None and numbered:
            if lines := batch.raw_values if isinstance(batch.raw_values, Spans) else batch.text:
                return ended(lines)
            ignores_key = True
        pairs = batch.pairs()
        values = pairs.values
        is_ours = columns.is_tuple(values.type) or columns.holds_objects(values.type)
        if pa.types.is_struct(values.type) and not is_ours and not values.null_count:
            values = columns.tuples([columns.from_arrow(field) for field in values.flatten()])
        return self._given(
            Pairs(pa.nulls(len(pairs)) if ignores_key else pairs.keys, values), protocol
        )

    def _given_chunk(self, chunk: Sorted, protocol: Protocol) -> Iterator[Numbers]:
        return (self._given(pairs, protocol) for pairs in in_blocks(chunk))

    def _given(self, pairs: Pairs, protocol: Protocol) -> Numbers:
        data = protocol.lines(pairs)
        if _line_ends(data) != len(pairs):
            rows = (pairs.slice(row, row + 1) for row in range(len(pairs)))
            (pair,) = next(row for row in rows if _line_ends(protocol.lines(row)) > 1)
            raise JobFailed(f"{brief(pair)} holds a line end, so {self!r} cannot be given it.")
        return data

    def _printed(self, lines: Spans, protocol: Protocol) -> Pairs:
        pairs = protocol.pairs(lines)
        return Pairs(self._typed(pairs.keys, 0), self._typed(pairs.values, 1))

    def _typed(self, column: Array, side: int) -> Array:
        kind, name = self._types[side] or pa.string(), ("key", "value")[side]
        if kind == pa.binary() or column.type == pa.null():
            return column
        if kind == pa.null() and not Spans.of(column).lengths.any():
            return pa.nulls(len(column))
        try:
            text = decoded(column, f"For bytes, use {name}=bytes")
            return text if kind in (pa.string(), pa.null()) else _numbers(text, kind)
        except ValueError as error:
            raise JobFailed(f"{self!r} printed a bad {name}: {error}.") from None


def _line_ends(data: Numbers) -> int:
    return int(np.count_nonzero((data == 10) | (data == 13)))


def _numbers(text: Array, kind: Any) -> Array:
    """As `int` or `float` reads them. Arrow reads the plain ones, and would read hexadecimal."""
    if not (Spans.of(text).data | 32 == ord("x")).any():
        try:
            return text.cast(kind)
        except pa.ArrowInvalid:
            pass
    read = int if kind == pa.int64() else float
    return columns.from_python([item if item is None else read(item) for item in text.to_pylist()])
