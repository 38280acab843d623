"""Finding a command's program, and saying why a command failed and what to do about it."""

import errno
import os
import re
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from mr_dask.errors import printable
from mr_dask.streaming.scripts import COMPILED

_SHELL_WORDS = re.compile(r"\|\|?[a-z]*|&&|;|[12]?>>?|<|2>&1|[12]?>>?/dev/null")
_NATIVE = (b"#!", *COMPILED)
_INTERPRETERS = {".py": "python3", ".pl": "perl", ".rb": "ruby", ".r": "Rscript", ".php": "php"}
_SHIP = "Ship it with -file or -files (files= in Python)"

PIPE_HINT = (
    "Some lines that the mapper printed had no value, and Hadoop gives such a line to the reducer "
    "with a tab after it. To pass lines as `mapper | sort | reducer` does, add --like-pipe "
    "(like_pipe=True on the mapper's Command)."
)
UNREAD_HINT = (
    "The rest would be missing from the result, and Hadoop fails here with `Broken pipe`. If the "
    "command is meant to stop early, as `head` is, add --like-pipe (like_pipe=True on a Command)."
)
NOT_COPIED_HINT = (
    "The launch folder has it, but it is too large, or lies among too many files, to be copied for "
    f"each task. {_SHIP}."
)
SIDE_HINT = (
    "Files written there are not kept. Print the data, or put the files in a folder of your own, "
    "outside the output, with `mr-dask fs -put -f`."
)


class CannotRun(Exception):
    """Trying again would not help."""


def find(name: str, folder: Path, environment: Mapping[str, str]) -> Path | None:
    """A program as Hadoop finds it: in the task's folder, then on the PATH."""
    own = folder / name
    if own.is_file() and os.access(own, os.X_OK):
        return own
    # A data file of the launch folder that is called `sort` does not hide the program.
    return _on_path(name, folder, environment) or (own if own.is_file() else None)


def _on_path(name: str, folder: Path, environment: Mapping[str, str]) -> Path | None:
    places = [""] if "/" in name else os.get_exec_path(environment)
    paths = (folder / place / name for place in places)
    return next((path for path in paths if path.is_file() and os.access(path, os.X_OK)), None)


def _first_line(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.readline(512)
    except OSError:  # A program may be allowed to run and not to be read.
        return b"\x7fELF"


def launch(words: Sequence[str], folder: Path, environment: Mapping[str, str]) -> list[str]:
    """The path to run, then its arguments from its own name on. Or `CannotRun`, with the remedy."""
    name = printable(words[0])
    if (path := find(words[0], folder, environment)) is None:
        if re.fullmatch(r"\w+=.*", words[0]):
            raise CannotRun(f"no shell sets {name} for it. Use -cmdenv (env= in Python)")
        if "|" in words[0]:
            raise CannotRun(f"no shell runs it, so {name} is one name. {_for_a_shell(words)}")
        if words[0].upper() == "NONE":
            raise CannotRun(f"{name} is no program. For a map-only job, write -reducer NONE")
        if (base := os.path.basename(words[0])) != words[0] and (folder / base).is_file():
            raise CannotRun(
                f"{name} is not found. A shipped file has its base name: {printable(base)}"
            )
        raise CannotRun(
            f"{name} is neither a shipped file nor a program on the worker's PATH. {_SHIP}, "
            "or install it on every worker"
        )
    head = _first_line(path)
    if head.startswith(b"\xef\xbb\xbf#!"):
        raise CannotRun(f"a byte order mark hides the #! line of {name}. Save it as plain UTF-8")
    if head.startswith(b"#!"):
        _check_interpreter(name, head, folder, environment)
    elif not head.startswith(_NATIVE):
        if interpreter := _INTERPRETERS.get(path.suffix.lower()):
            # Under sh, its `import` lines would start a program of that name.
            raise CannotRun(
                f"{name} has no #! line, so sh would run it. Make its first line "
                f'`#!/usr/bin/env {interpreter}`, or use the command "{interpreter} {name}"'
            )
        return ["/bin/sh", "sh", str(path), *words[1:]]
    return [str(path), str(path), *words[1:]]


def _check_interpreter(
    name: str, head: bytes, folder: Path, environment: Mapping[str, str]
) -> None:
    program, *rest = re.findall(r"[^ \t\n]+", os.fsdecode(head[2:])) or ["/bin/sh"]
    if os.path.basename(program) == "env" and len(rest) == 1 and not rest[0].startswith("-"):
        program = rest[0]
    if program.endswith("\r"):
        raise CannotRun(_crlf(name))
    if not _on_path(program, folder, environment):
        raise CannotRun(
            f"the #! line of {name} names {printable(program)}, which is not installed on the "
            "worker. Install it, or name an interpreter that is"
        )


def _crlf(name: str) -> str:
    return f"{name} has Windows line ends (CRLF). Convert it with `dos2unix {name}`"


def not_started(number: int) -> str:
    remedies = {
        errno.EACCES: ". Does it lack the right to run, or is TMPDIR mounted noexec?",
        errno.E2BIG: ". Shorten properties with -D stream.jobconf.truncate.limit=20000",
    }
    return os.strerror(number) + remedies.get(number, "")


def ending(status: int) -> str:
    if status >= 0:
        return f"failed with exit code {status}"
    name = next((known.name for known in signal.Signals if known == -status), "unnamed")
    return f"was killed by signal {-status} ({name})"


def shell_hints(words: Sequence[str]) -> Iterator[str]:
    """
    >>> len(list(shell_hints(["cat", "|", "sort"]))), list(shell_hints(["cut", "-d", "|", "-f1"]))
    (1, [])
    """
    marks = [
        word
        for before, word in pairwise(words)
        if _SHELL_WORDS.fullmatch(word) and before not in ("-d", "-F", "-t", "tr")
    ]
    if marks:
        yield (
            f"No shell runs a command, so '{marks[0]}' is an argument of {printable(words[0])}. "
            + _for_a_shell(words, marks)
        )


def _for_a_shell(words: Sequence[str], marks: Sequence[str] = ()) -> str:
    rest = (word if word in marks else shlex.quote(word) for word in words[1:])
    command = printable(f'bash -o pipefail -c "{" ".join([words[0], *rest])}"')
    return f"For a shell's meaning, put it in a script or use: {command}"


def hints(words: Sequence[str], folder: Path, status: int, log: Sequence[bytes]) -> Iterator[str]:
    """The likely causes of a failure, from the command and the end of its standard error."""
    if for_a_shell := list(shell_hints(words)):
        yield from for_a_shell
        return
    if status == 1 and os.path.basename(words[0]) in ("grep", "egrep", "fgrep"):
        yield (
            "grep exits with 1 when no line of a task's input matches. To go on, add "
            "-D stream.non.zero.exit.is.failure=false."
        )
    text = os.fsdecode(b"\n".join(log))
    by_shell = os.path.basename(words[0]) in ("sh", "bash", "dash")
    for word in words[1:2] if by_shell else words[:1]:
        if os.path.isfile(script_file := folder / word):
            head = _first_line(script_file)
            if head.endswith(b"\r\n"):
                yield _crlf(printable(word)) + "."
            elif not by_shell and not head.startswith(_NATIVE):
                yield f"{printable(word)} has no #! line, so sh ran it. Name its interpreter there."
    if re.search(r"(?i)no such file|not found|can(no|')t open|no module named", text):
        names = sorted(name for name in os.listdir(folder) if (folder / name).exists())
        for word in words[1:]:
            if (base := os.path.basename(word)) in names and not os.path.exists(folder / word):
                yield f"A shipped file has its base name: {printable(f'{base}, not {word}')}."
                return
        shipped = ", ".join(names) or "nothing"
        yield f"The task's folder holds {printable(shipped)}. Is a file missing? {_SHIP}."
