"""`mr-dask fs`: Hadoop's file system shell, on any store."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mr_dask import storage
from mr_dask.cli.fs import changing, copying, listing, printing
from mr_dask.cli.fs.shell import Shell, UsageError
from mr_dask.errors import JobFailed, printable
from mr_dask.storage import site


class _Command(NamedTuple):
    """`flags` is read for parsing too: `-t N` takes a value."""

    run: Callable[[Shell, list[str]], None]
    flags: str
    paths: str
    least: int = 1
    most: int = sys.maxsize


_PUT = _Command(copying.put, "-f,-p,-l,-d,-t N,-q N", "<localsrc> ... <dst>")
_GET = _Command(copying.get, "-f,-p,-crc,-ignoreCrc,-t N,-q N", "<src> ... <localdst>")
_COMMANDS = {
    "cat": _Command(printing.cat, "-ignoreCrc", "<src> ..."),
    "copyFromLocal": _PUT,
    "copyToLocal": _GET,
    "cp": _Command(copying.cp, "-f,-p,-d,-t N,-q N", "<src> ... <dst>", 2),
    "du": _Command(listing.du, "-s,-h,-v", "[<path> ...]", 0),
    "get": _GET,
    "getmerge": _Command(copying.getmerge, "-nl,-skip-empty-file", "<src> ... <localdst>", 2),
    "head": _Command(printing.head, "", "<file>", 1, 1),
    "ls": _Command(listing.ls, "-C,-d,-h,-q,-R,-t,-S,-r,-u", "[<path> ...]", 0),
    "mkdir": _Command(changing.mkdir, "-p", "<path> ..."),
    "mv": _Command(copying.mv, "", "<src> ... <dst>", 2),
    "put": _PUT,
    "rm": _Command(changing.rm, "-f,-r,-R,-skipTrash,-safely", "<src> ..."),
    "rmdir": _Command(changing.rmdir, "--ignore-fail-on-non-empty", "<dir> ..."),
    "tail": _Command(printing.tail, "-f,-s MILLISECONDS", "<file>", 1, 1),
    "test": _Command(listing.test, "-d,-e,-f,-r,-s,-w,-z", "<path>", 1, 1),
    "text": _Command(printing.text, "-ignoreCrc", "<src> ..."),
    "touchz": _Command(changing.touchz, "", "<path> ..."),
}
_DEPRECATED = {"rmr": ("rm", "-r"), "lsr": ("ls", "-R"), "dus": ("du", "-s")}


def _usage(names: Sequence[str] = tuple(_COMMANDS)) -> str:
    lines = ["Usage: mr-dask fs [-conf FILE] [-D name=value] [-fs URL] COMMAND"]
    for name in names:
        flags = (f"[{flag}]" for flag in _COMMANDS[name].flags.split(",") if flag)
        lines.append(" ".join([f"\t-{name}", *flags, _COMMANDS[name].paths]))
    return "\n".join(lines)


def _generic(words: list[str]) -> dict[str, str]:
    """Take the generic options off the front, and give the properties that they make."""
    files, defined, store = [], {}, {}
    while words and (option := re.fullmatch(r"--?(conf|fs|jt)|-D(.*)", words[0], re.S)):
        word = words.pop(0)
        if not option[2] and not words:
            raise UsageError(f"{word} needs a value")
        value = option[2] or words.pop(0)
        if option[1] == "conf":
            files.append(value)
        elif option[1] == "fs":
            store = {site.DEFAULT_FS: value}
        elif not option[1]:
            name, equals, value = value.partition("=")
            if not equals:
                raise UsageError("-D takes name=value")
            defined[name] = value
    return site.load(files, store | defined)


def _options(command: _Command, words: list[str]) -> dict[str, str]:
    """Take the flags off the front. As in Hadoop, each is a word of its own."""
    takes_value = {flag.split(" ")[0]: " " in flag for flag in command.flags.split(",")}
    options = {}
    while words and words[0].startswith("-") and words[0] != "-":
        if (word := words.pop(0)) == "--":
            break
        if "-p" in takes_value and re.fullmatch("-p[top]*", word) and command.run != changing.mkdir:
            options["p"] = word[2:] or "top"
        elif word not in takes_value:
            raise UsageError(f"Illegal option {word}")
        else:
            options[word[1:]] = words.pop(0) if takes_value[word] and words else ""
    if len(words) < command.least:
        raise UsageError(f"Not enough arguments: expected {command.least} but got {len(words)}")
    if len(words) > command.most:
        raise UsageError(f"Too many arguments: expected {command.most} but got {len(words)}")
    return options


def main(argv: Sequence[str]) -> int:
    """Run the words that follow `fs`. 0 is success, 1 a failure, and 255 a wrong command line."""
    words, word, name = list(argv), "fs", ""
    try:
        properties = _generic(words)
        if not words:
            raise UsageError("No command given")
        if (word := words.pop(0)) in ("-help", "--help", "-h", "-usage"):
            print(_usage([one for one in words if one in _COMMANDS] or list(_COMMANDS)))
            return 0
        shell = Shell(word[1:], properties)
        name, *implied = _DEPRECATED.get(word[1:]) or [word[1:]]
        if not word.startswith("-") or name not in _COMMANDS:
            raise UsageError("Unknown command, or one that mr-dask does not have")
        if implied:
            shell.warn(f"DEPRECATED: Please use '-{name} {implied[0]}' instead.")
        words[:0] = implied
        shell.options = _options(_COMMANDS[name], words)
        with shell.going_on(), storage.hdfs_umask_from(properties):
            _COMMANDS[name].run(shell, words)
            sys.stdout.flush()
        return int(shell.failed)
    except UsageError as error:
        print(printable(storage.redacted(f"{word}: {error}")), file=sys.stderr)
        print(_usage([name] if name in _COMMANDS else list(_COMMANDS)), file=sys.stderr)
        return 255
    except JobFailed as error:
        print(f"fs: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
