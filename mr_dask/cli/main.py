"""The commands of `mr-dask`, which are those of `hadoop`. A link of that name works alike."""

import os
import re
import sys
from collections.abc import Sequence

from mr_dask.config import VERSION
from mr_dask.errors import printable

HADOOP_VERSION = "3.5.0"
_USAGE = """\
usage: mr-dask [--config FOLDER] COMMAND ...

  streaming OPTIONS                   run a Hadoop Streaming job; -help lists the options
  jar hadoop-streaming.jar OPTIONS    the same; the jar need not exist
  fs -COMMAND ...                     Hadoop's file commands, on any store; also `dfs`
  version"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    while len(words) > 1 and words[0] in ("--config", "--loglevel"):
        if words[0] == "--config":
            os.environ["HADOOP_CONF_DIR"] = words[1]
        del words[:2]
    match words:
        case ["jar", jar, *_] if not re.fullmatch(r".*streaming.*\.jar", os.path.basename(jar)):
            return _refuse(
                f"{printable(jar)} is not Hadoop's Streaming jar, and no Java runs here."
            )
        case ["streaming", *rest] | ["jar", _, *rest]:
            from mr_dask.streaming import launcher

            return launcher.main(rest)
        case ["fs" | "dfs", *rest]:
            from mr_dask.cli import fs

            return fs.main(rest)
        case ["version" | "--version"]:
            # Scripts, and mrjob, take the first number of the first line for Hadoop's version.
            print(
                f"Hadoop {HADOOP_VERSION}\nThis is mr-dask {VERSION}, which follows that version."
            )
            return 0
        case ["help" | "-h" | "-help" | "--help"]:
            print(_USAGE)
            return 0
    problem = (
        f"'{printable(' '.join(words[:2]))}' is not a command." if words else "Name a command."
    )
    return _refuse(f"{problem}\n{_USAGE}")


def _refuse(message: str) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return 1
