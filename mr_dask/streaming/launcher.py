"""`mr-dask streaming`: run a command line, and answer with Hadoop's exit codes."""

import os
import sys
from collections.abc import Sequence

from mr_dask import storage
from mr_dask.command.command import as_a_program
from mr_dask.command.options import where_of
from mr_dask.errors import JobFailed, JobRefused, printable
from mr_dask.run import runner
from mr_dask.streaming.arguments import Arguments, parse, parser, split_command
from mr_dask.streaming.combiner import LONG_KEYS, LONG_KEYS_WARNING
from mr_dask.streaming.faults import shell_hints
from mr_dask.streaming.translate import Launch, translate

FAILED, NOT_STARTED = 1, 5


def main(argv: Sequence[str]) -> int:
    try:
        arguments = parse(argv)
        if "help" in arguments.given or "info" in arguments.given:
            parser().print_help()
            return 0
        where_of(arguments.ours)
        launch = translate(arguments)
    except (ValueError, OSError, JobFailed) as error:
        return _failed(f"{str(error).rstrip('.')}{'.' * (not str(error).endswith('?'))}", FAILED)
    try:
        with as_a_program():
            return (_look if arguments.only_looks else _run)(launch, arguments)
    except JobFailed as error:
        return _failed(str(error), NOT_STARTED if isinstance(error, JobRefused) else FAILED)


def _look(launch: Launch, arguments: Arguments) -> int:
    from mr_dask import diagnose
    from mr_dask.streaming.unshipped import with_unshipped_files

    ours = arguments.ours
    if ours.trace or ours.trace_key is not None:
        print(diagnose.trace(launch.spec, launch.inputs, ours.trace_key))
    if not ours.check:
        return 0
    print(check := with_unshipped_files(diagnose.check(launch.spec, launch.inputs), launch))
    return 0 if check.passed else FAILED


def _run(launch: Launch, arguments: Arguments) -> int:
    ours = arguments.ours
    if launch.scripts and not ours.quiet:
        print(f"Shipping also: {printable(', '.join(launch.scripts), 1000)}", file=sys.stderr)
    for folder in launch.local_files.unlisted:
        print(
            f"Warning: of the many files in {printable(os.path.abspath(folder))}, tasks find only "
            "those that are shipped or that a command or a script names.",
            file=sys.stderr,
        )
    result = runner.run(
        launch.spec,
        launch.inputs,
        launch.output,
        where=where_of(ours),
        overwrite=ours.overwrite,
        scratch=ours.scratch,
        quiet=ours.quiet,
    )
    # Most scripts ignore their arguments, so a job with a stray `| sort` succeeds.
    for command in arguments.every("mapper", "combiner", "reducer"):
        for hint in shell_hints(split_command(command)):
            print(f"Warning: {hint}", file=sys.stderr)
    group, name = LONG_KEYS
    if result.counters.get(group, {}).get(name):
        print(f"Warning: {LONG_KEYS_WARNING}", file=sys.stderr)
    if not ours.quiet:
        print(f"Output directory: {storage.shown(str(result.output))}", file=sys.stderr)
    return 0


def _failed(message: str, status: int) -> int:
    print(f"Error: {message}\nStreaming Command Failed!", file=sys.stderr)
    return status
