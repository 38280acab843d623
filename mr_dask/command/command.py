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
from mr_dask.formats.parts.text import TextWriter
from mr_dask.run import runner
from mr_dask.run.commit import check_output
from mr_dask.run.result import Result
from mr_dask.run.summary import headline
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
    #: The chain's results that list skipped records. The last job's output takes those over.
    _skipping: list[Result] = field(default_factory=list)

    def run(self, job: HasSpec, inputs: Any) -> Result:
        """Run a job of the chain, to a temporary result. It reports only its notes and one line."""
        result = self._run(self._inner(job.spec, inputs), inputs, None, quiet=True)
        if result.skipped:
            self._skipping.append(result)
        if not self.args.quiet:
            # The runner has said that records were skipped, as it does however quiet it is.
            notes = result.notes[:-1] if result.skipped else result.notes
            print(*notes, headline(result), sep="\n", file=sys.stderr)
        return result

    def finish(self, job: HasSpec, inputs: Any) -> Result:
        """Run the last job, to the output or to standard output."""
        spec = self._spec(job.spec, inputs, common.JOB_OPTIONS + common.OUTPUT_OPTIONS)
        result = self._run(spec, inputs, self.output, self.args.quiet)
        if self.output is None:
            _print(result)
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
        if _are_results(inputs):  # A failure on what the chain itself wrote is a bug.
            given.pop("skip_bad_records", None)
        return spec.changed(dict(self.args.conf), **given)

    def _inner(self, spec: JobSpec, inputs: Any) -> JobSpec:
        """The next job counts on this one's reducer, so no option may take that away."""
        changed = self._spec(spec, inputs, common.JOB_OPTIONS)
        return changed if changed.reducers else changed.changed(reducers=spec.reducers)

    def _run(self, spec: JobSpec, inputs: Any, output: str | None, quiet: bool) -> Result:
        args = self.args
        with prints_to_stderr() if self.output is None else nullcontext():
            return runner.run(
                spec,
                inputs,
                output,
                where=common.where_of(args),
                overwrite=args.overwrite,
                scratch=args.scratch,
                quiet=quiet,
                skipped_before=[str(r.skipped) for r in self._skipping] if output else (),
            )


def _are_results(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple):
        return bool(inputs) and all(map(_are_results, inputs))
    return _are_results(inputs.path) if isinstance(inputs, Input) else isinstance(inputs, Result)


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
