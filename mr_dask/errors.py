"""What can go wrong, and how users' data is quoted in a message."""

import linecache
import reprlib
import sys
from dataclasses import dataclass

SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Frame:
    """A line of the user's code. The client looks up its text: workers lack the source."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        cell = shell and shell.compile.format_code_name(self.file)
        place = f"{' '.join(cell)}, line {self.line}" if cell else f"{self.file}:{self.line}"
        where = f"{place} in {self.function}"
        return f"{where}\n            {source}" if source else where


class JobFailed(Exception):
    """The job wrote no output. The message names the cause."""

    def __init__(self, message: str, frames: tuple[Frame, ...] = ()) -> None:
        super().__init__(message, frames)
        self.message = message
        self.frames = frames

    def __str__(self) -> str:
        return self.message + "".join(f"\n  code:   {frame}" for frame in self.frames)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return f"JobFailed: {self}".splitlines()


class JobRefused(JobFailed):
    """The job did not start: an input is missing, the output exists, or the like."""


class BadRecord(ValueError):
    """A record that cannot be processed. `row` says which row of an array, where that is known."""

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason)
        self.row = row


def printable(text: str | bytes, limit: int = SHOWN_CHARACTERS) -> str:
    r"""Users' text on one line: shortened, with control characters escaped.

    >>> print(printable(b"a\tb\x1b[0m\xff"))
    a\tb\x1b[0m\xff
    """
    if isinstance(text, bytes):
        text = text[: 4 * limit + 4].decode(errors="backslashreplace")
    if not (shown := text[:limit]).isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown + "..." if len(text) > limit else shown


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _brief.maxlong = 100
_brief.maxdict = _brief.maxtuple = 12


def brief(value: object) -> str:
    """A key or value as `repr` gives it, shortened."""
    return printable(_brief.repr(value))
