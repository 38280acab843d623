"""The options that every job has."""

import argparse
from collections.abc import Callable
from typing import Any

from mr_dask import formats
from mr_dask.cluster.connect import Where
from mr_dask.config import CODECS, parse_size, text_codec


def _checked(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    """argparse hides the message of a `ValueError`."""

    def checked(text: str) -> Any:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _property(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(f"{text!r} is not name=value")
    return name, value


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs")
    either = group.add_mutually_exclusive_group()
    either.add_argument("--scheduler", metavar="ADDRESS", help="a running `dask scheduler`")
    either.add_argument(
        "--workers",
        type=_checked(_count),
        metavar="N",
        help="N worker processes on this machine; 0 runs the job in this process, for a debugger",
    )
    add = group.add_argument
    add("--memory-limit", type=_checked(parse_size), metavar="SIZE", help="for each such process")
    add("--scratch", metavar="PATH", help="a folder that all workers see (default: beside OUT)")
    add("--quiet", action="store_true", help="no progress and no summary")


def where_of(args: argparse.Namespace) -> Where:
    return Where(args.scheduler, args.workers, args.memory_limit)


def is_diagnosis(args: argparse.Namespace) -> bool:
    return bool(args.check or args.trace or args.trace_key is not None)


def job_parser(description: str | None, has_sample: bool) -> argparse.ArgumentParser:
    paths = "[IN... OUT]" if has_sample else "IN... OUT"
    parser = argparse.ArgumentParser(
        usage=f"%(prog)s {paths} [options]",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    about = "input files, folders or globs, then a new output folder, or - to print the result"
    add = parser.add_argument
    add("paths", nargs="*", metavar=paths, help=about + "; none runs the sample" * has_sample)
    add(
        "-D",
        dest="conf",
        action="append",
        default=[],
        type=_checked(_property),
        metavar="NAME=VALUE",
        help="a setting for context.conf, or one of Hadoop's properties",
    )
    add = parser.add_argument_group("input").add_argument
    add("--input-format", choices=formats.NAMES)
    add("--encoding", type=_checked(text_codec), metavar="NAME", help="default: utf-8")
    add("--recursive", action="store_const", const=True, help="read sub-folders too")
    add("--split-size", type=_checked(parse_size), metavar="SIZE", help="input for one map task")
    add("--skip-bad-records", type=_checked(_count), metavar="N", help="allow N in the whole job")
    add = parser.add_argument_group("output").add_argument
    add("--reducers", type=_checked(_count), metavar="N", help="the number of parts; 0 only maps")
    add("--format", dest="output_format", choices=["text", "parquet"])
    add("--compression", choices=[*CODECS, "snappy"])
    add("--overwrite", action="store_true", help="replace an earlier job's output")
    group = parser.add_argument_group("in place of a run (OUT may be left out, and is not written)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--check", action="store_true", help="look for bugs that depend on splits and combiners")
    add("--trace", action="store_true", help="show the first records passing through each step")
    add("--trace-key", metavar="KEY", help="show one key passing through each step")
    add_cluster_options(parser)
    return parser


# Options that are fields of a job or of its settings. Those for output are for a chain's last job.
JOB_OPTIONS = (
    "input_format",
    "encoding",
    "recursive",
    "split_size",
    "skip_bad_records",
    "reducers",
)
OUTPUT_OPTIONS = ("output_format", "compression")
