"""Streaming's command line. Hadoop's options are read here, and ours by argparse."""

import argparse
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from mr_dask.command.options import add_cluster_options
from mr_dask.storage import redacted

_HADOOP_OPTIONS = """\
Hadoop's options, in any order:
  -input PATH...          files, folders or globs
  -output FOLDER          a new folder
  -mapper COMMAND         no shell runs a command; also -combiner
  -reducer COMMAND        or NONE, or aggregate
  -numReduceTasks N
  -file PATH...           ship files; also -files A,B#link and -cacheFile URL#link
                          (the scripts that a command names are shipped anyway)
  -archives A,B#link      ship and unpack; also -cacheArchive URL#link
  -cmdenv NAME=VALUE      a variable for the commands
  -D NAME=VALUE           a property; also -jobconf, -conf FILE and -fs URL
  -inputformat CLASS      TextInputFormat, KeyValueTextInputFormat or NLineInputFormat
  -partitioner CLASS      org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
  -lazyOutput             write no empty parts
  -verbose                pass on all of each command's standard error
"""
_FLAGS = {"lazyOutput", "verbose", "debug", "background", "help", "info"}
_MANY_WORDS = {"input", "file", "cacheFile", "cacheArchive"}
_ONE_WORD = {
    *("output", "mapper", "combiner", "reducer", "numReduceTasks", "jobconf", "cmdenv", "io"),
    *("inputformat", "outputformat", "inputreader", "partitioner", "mapdebug", "reducedebug"),
    *("D", "files", "archives", "libjars", "conf", "additionalconfspec", "fs", "dfs", "jt"),
    "tokenCacheFile",
}
_ALL = _FLAGS | _MANY_WORDS | _ONE_WORD


@dataclass(frozen=True)
class Arguments:
    """`given` has the words of each of Hadoop's options that was used. `ours` has the others."""

    given: dict[str, list[str]]
    ours: argparse.Namespace

    @property
    def only_looks(self) -> bool:
        """Whether the job is to be checked or traced, and not run."""
        return bool(self.ours.check or self.ours.trace or self.ours.trace_key is not None)

    def every(self, *options: str) -> list[str]:
        return [word for option in options for word in self.given.get(option, ())]

    def first(self, *options: str) -> str | None:
        """Of a repeated option such as -mapper, Hadoop takes the first."""
        return next(iter(self.every(*options)), None)

    def assignments(self, *options: str) -> list[tuple[str, str]]:
        for option in options:
            for word in self.every(option):
                if not re.match("[^=]+=", word):
                    raise ValueError(f"-{option} takes NAME=VALUE, not {word!r}")
        return [word.partition("=")[::2] for word in self.every(*options)]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parser() -> argparse.ArgumentParser:
    made = _Parser(
        prog="mr-dask streaming",
        usage="%(prog)s -input PATH -output FOLDER -mapper COMMAND -reducer COMMAND [options]",
        description=_HADOOP_OPTIONS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    add = made.add_argument_group("beyond Hadoop").add_argument
    add("--like-pipe", action="store_true", help="add no tab to a line; a command may stop early")
    add("--format", choices=["text", "parquet"], default="text")
    add("--binary", action="store_true", help="Parquet columns of bytes, not of UTF-8 text")
    add("--overwrite", action="store_true", help="replace an earlier job's output")
    add("--check", action="store_true", help="look for faults on a sample, and write nothing")
    add("--trace", action="store_true", help="show a sample after each step, and write nothing")
    add("--trace-key", metavar="KEY", help="the same for one key")
    add_cluster_options(made)
    return made


def _option(word: str) -> str | None:
    name = "help" if word == "-h" else re.sub("^--?", "", word)
    return name if word.startswith("-") and name in _ALL else None


def parse(argv: Sequence[str]) -> Arguments:
    """
    >>> parse(["-input", "a", "b", "-Dx=1", "--quiet", "--input", "c"]).given
    {'input': ['a', 'b', 'c'], 'D': ['x=1']}
    """
    given: defaultdict[str, list[str]] = defaultdict(list)
    others, unread = [], list(reversed(argv))
    while unread:
        word = unread.pop()
        if (option := _option(word)) is None:
            if word.startswith("-D"):
                given["D"].append(word[2:])
            else:
                others.append(word)
            continue
        words = given[option]
        if option in _FLAGS:
            continue
        if not unread or _option(unread[-1]):
            raise ValueError(f"{word} needs a value")
        words.append(unread.pop())
        while option in _MANY_WORDS and unread and not unread[-1].startswith("-"):
            words.append(unread.pop())
    ours, strays = parser().parse_known_args(others)
    if strays:
        raise ValueError(
            f"{redacted(strays[0])!r} is not an option. A command of several words goes in "
            "quotes, and -help lists the options"
        )
    return Arguments(dict(given), ours)


def split_command(command: str) -> list[str]:
    """A command's words as Hadoop cuts them: at spaces, and at every opening or closing quote.

    >>> split_command('''tool --name="a b"c '' "it's" $HOME''')
    ['tool', '--name=', 'a b', 'c', "it's", '$HOME']
    """
    found = re.findall(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""", command)
    return [word for ways in found if (word := "".join(ways))]


def split_paths(word: str) -> list[str]:
    """
    >>> split_paths("logs/{jan,feb},more")
    ['logs/{jan,feb}', 'more']
    """
    paths, depth = [""], 0
    for character in word:
        depth += (character == "{") - (character == "}" and depth > 0)
        if character == "," and not depth:
            paths.append("")
        else:
            paths[-1] += character
    return paths
