"""Run a job, or a chain of jobs, from a command line."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from mr_dask import shutdown, storage
from mr_dask.api import Input, JobSpec
from mr_dask.command import options as common
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.formats.listing import list_files
from mr_dask.formats.memory import are_pairs
from mr_dask.formats.parts.text import TextWriter
from mr_dask.run import runner
from mr_dask.run.chain import Chain
from mr_dask.run.commit import check_output
from mr_dask.run.result import Result
from mr_dask.run.summary import plural, summary
from mr_dask.startup import reuse_memory


class HasSpec(Protocol):
    @property
    def spec(self) -> JobSpec: ...


@dataclass(frozen=True)
class CommandLine:
    """What a script's `steps` function is given. `args` holds the parsed options.

    `output` is None when the result is to be printed.
    """

    inputs: list[Any]
    output: str | None
    args: argparse.Namespace
    _parser: argparse.ArgumentParser
    _chain: Chain = field(default_factory=Chain)

    def run(self, job: HasSpec, inputs: Any) -> Result:
        """Run a job of the chain, to a temporary result.

        Its skipped records, and those of its side outputs that no later job reads, go to the
        output of the last job.
        """
        inputs = _listed(inputs)
        result = self._run(self._inner(job.spec, inputs), inputs, None, quiet=True)
        self._chain.add(result)
        if not self.args.quiet:
            print(summary(result, in_chain=True), file=sys.stderr)
        return result

    def finish(self, job: HasSpec, inputs: Any) -> Result:
        """Run the last job, to the output or to standard output."""
        inputs = _listed(inputs)
        spec = self._spec(job.spec, inputs, common.JOB_OPTIONS + common.OUTPUT_OPTIONS)
        result = self._run(spec, inputs, self.output, self.args.quiet)
        if self.output is None:
            _print(result)
            self._chain.add(result)
            for name, side in self._chain.side_outputs:
                lost = f"The side output {name}, of {plural(len(side), 'pair')}, is not printed."
                print(f"{lost} To keep it, name an output folder in place of -.", file=sys.stderr)
        return result

    def input_files(self) -> list[str]:
        """The files that the inputs stand for, as `context.input_file` will name them."""
        spec = self._spec(JobSpec(), self.inputs, ["recursive"])
        return [
            piece.file.url
            for piece in list_files(self.inputs, spec.settings.recursive, lambda _: None)
        ]

    def error(self, message: str) -> NoReturn:
        """Show the usage and a message, and exit with 2."""
        self._parser.error(message)

    def _spec(self, spec: JobSpec, inputs: Any, names: Sequence[str]) -> JobSpec:
        given = {name: value for name in names if (value := getattr(self.args, name)) is not None}
        # A failure on what the chain itself wrote is a bug.
        if {isinstance(one, Result) for one in _each_input(inputs)} == {True}:
            given.pop("skip_bad_records", None)
        return spec.changed(dict(self.args.conf), **given)

    def _inner(self, spec: JobSpec, inputs: Any) -> JobSpec:
        """The next job counts on this one's reducer, so no option may take that away."""
        changed = self._spec(spec, inputs, common.JOB_OPTIONS)
        return changed if changed.reducers else changed.changed(reducers=spec.reducers)

    def _run(self, spec: JobSpec, inputs: Any, output: str | None, quiet: bool) -> Result:
        args = self.args
        for one in _each_input(inputs):
            if isinstance(one, Result):
                self._chain.note_input(one)
        with prints_to_stderr() if self.output is None else nullcontext():
            return runner.run(
                spec,
                inputs,
                output,
                where=common.where_of(args),
                overwrite=args.overwrite,
                scratch=args.scratch,
                quiet=quiet,
                chain=self._chain if output else None,
            )


def _listed(inputs: Any) -> Any:
    return list(inputs) if isinstance(inputs, Iterator) else inputs


def _each_input(inputs: Any) -> Iterator[Any]:
    """The paths, results and so on in what a job is given. A list of pairs stays whole."""
    if isinstance(inputs, list | tuple) and not are_pairs(inputs):
        for one in inputs:
            yield from _each_input(one)
    else:
        yield from _each_input(inputs.path) if isinstance(inputs, Input) else [inputs]


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep standard output for the result: from tasks, and from the programs that they start."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _print(result: Result) -> None:
    sys.stdout.flush()
    writer = TextWriter(sys.stdout.buffer, result.spec.settings.separator, None)
    try:
        with result.stored()[2].in_use():
            for pairs in result.batches():
                writer.write(pairs)
        sys.stdout.buffer.flush()
    except BadRecord as error:
        raise JobFailed(f"{error}.") from None
    except BrokenPipeError:  # As into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(
    job: HasSpec,
    argv: Sequence[str] | None,
    sample: Any,
    options: Callable[[argparse.ArgumentParser], object] | None,
    steps: Callable[[CommandLine], object] | None,
) -> NoReturn:
    escape_unprintable()
    script = sys.modules["__main__"]
    parser = common.job_parser(script.__doc__, sample is not None)
    if script.__spec__:
        parser.prog = f"python -m {script.__spec__.name}"
    if options:
        options(parser)
    args = parser.parse_intermixed_args(argv)
    kind = CommandLine
    if common.is_diagnosis(args):
        from mr_dask.command.diagnosis import Diagnosis, without_output

        kind = Diagnosis
        args.paths = [*without_output(args.paths), "-"] if args.paths else []
    if len(args.paths) == 1 or (not args.paths and sample is None):
        parser.error("give one or more inputs and then an output folder, or - to print the result")
    *inputs, output = args.paths or [*(sample if isinstance(sample, list) else [sample]), "-"]
    command = kind(inputs, None if output == "-" else output, args, parser)
    try:
        common.where_of(args)
        command._spec(job.spec, inputs, common.JOB_OPTIONS + common.OUTPUT_OPTIONS)
        if (
            kind is CommandLine
            and output == "-"
            and (args.output_format == "parquet" or args.compression)
        ):
            raise ValueError("--format parquet and --compression need an output folder")
    except ValueError as error:
        parser.error(str(error))
    try:
        with as_a_program():
            if command.output is not None:
                check_output(storage.absolute(command.output), args.overwrite)
            if steps:
                steps(command)
            else:
                command.finish(job, inputs)
    except JobFailed as error:
        sys.exit(f"Error: {error}")
    sys.exit(0)


def escape_unprintable() -> None:
    """A report may quote text that the console's encoding lacks, as Chinese in cp1252."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def as_a_program() -> Iterator[None]:
    """Ctrl-C, a polite kill and a closed terminal all end the job tidily, as a `JobFailed`."""
    # What is imported by now lives to the end. Collecting it takes a tenth of a small job's time.
    gc.freeze()
    reuse_memory()
    escape_unprintable()
    with shutdown.stopping_on_signals():
        try:
            yield
        except KeyboardInterrupt:
            raise JobFailed("The job was interrupted.") from None
