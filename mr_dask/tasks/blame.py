"""Turn an exception into a message that names the record and the user's line."""

import traceback

from mr_dask.errors import BadRecord, Frame, JobFailed, printable
from mr_dask.shipping.installed import OUR_FOLDER, is_users

_SHOWN_FRAMES = 3


def _root(error: BaseException) -> BaseException:
    """A `BadRecord` with no reason only says which row its cause was about."""
    while isinstance(error, BadRecord) and not str(error) and error.__cause__:
        error = error.__cause__
    return error


def reason_of(error: BaseException) -> str:
    error = _root(error)
    if isinstance(error, SystemExit):
        return f"the code called sys.exit({error.code!r})"
    text = printable(str(error), limit=600)
    if isinstance(error, BadRecord):
        return text
    if isinstance(error, TypeError) and "'Values'" in text:
        text += ". `values` streams past: use values = list(values)"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def frames_of(error: BaseException) -> tuple[Frame, ...]:
    """The user's innermost lines. For a job that is itself installed, its outermost."""
    frames = [
        Frame(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(_root(error).__traceback__)
        if not frame.f_code.co_filename.startswith(OUR_FOLDER)
    ]
    own = [frame for frame in frames if is_users(frame.file)]
    return tuple(own[-_SHOWN_FRAMES:] or frames[:1])


def place(name: str, unit: str, number: int) -> str:
    return f"{name}:{number}" if unit == "line" else f"{name}, {unit} {number}"


def failure(where: str, error: BaseException | str, **details: str | bytes | None) -> JobFailed:
    """`where: reason`, a line for each detail, and the user's code."""
    lines = [f"{where}: {error if isinstance(error, str) else reason_of(error)}"]
    lines += [f"  {name + ':':7} {printable(text)}" for name, text in details.items() if text]
    return JobFailed("\n".join(lines), () if isinstance(error, str) else frames_of(error))
