"""A running command: blocks go in and come out through its pipes, in one thread."""

import io
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mr_dask.api import Task
from mr_dask.config import KB, MB

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_POLL_MILLISECONDS, _NAP_SECONDS = 100, 0.002
# How long the standard error of a command that has ended may stay open.
_GRACE_SECONDS = 1.0


class NotStarted(Exception):
    """The system would not run the program. The argument is the `errno`."""


class Silent(Exception):
    """The command neither read nor wrote for the whole time-out."""


class Child(io.RawIOBase):
    """Reading it gives the command's output, and feeds it `blocks` meanwhile.

    `status` is its exit code, or minus its signal. Closing it ends every process that it started.
    """

    def __init__(
        self,
        task: Task,
        timeout: float,
        blocks: Iterator[Any],
        on_errors: Callable[[bytes], None],
        minds_status: bool,
    ) -> None:
        self.status: int | None = None
        self._task, self._timeout, self._blocks, self._on_errors = task, timeout, blocks, on_errors
        self._unsent = memoryview(b"")
        self._exits = ExitStack()
        self._minds_status = minds_status
        self._silence = self._ended_at = 0.0
        self._capacity = 64 * KB

    def start(
        self, path: str, words: Sequence[str], environment: Mapping[str, str], folder: Path
    ) -> None:
        self._line, far = socket.socketpair()
        self._exits.enter_context(self._line)
        # The reading end stays open here too, to count what the command leaves in the pipe.
        reading, writing = os.pipe()
        self._unread = self._exits.enter_context(io.FileIO(reading))
        self._in = self._exits.enter_context(io.FileIO(writing, "w"))
        with far:
            pipe = subprocess.PIPE
            keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, str(far.fileno())],
                bufsize=0,
                stdin=reading,
                stdout=pipe,
                stderr=pipe,
                cwd=folder,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        self._keeper = self._exits.enter_context(keeper)
        self._exits.callback(self._end)
        ends: list[Any] = [keeper.stdout, keeper.stderr]
        self._out, self._err = ends
        for end in (self._in, *ends):
            os.set_blocking(end.fileno(), False)
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # The system caps the size of one user's pipes.
                fcntl.fcntl(self._in, fcntl.F_SETPIPE_SZ, MB)
                self._capacity = fcntl.fcntl(self._out, fcntl.F_SETPIPE_SZ, MB)
        request = marshal.dumps((path, list(words), dict(environment)))
        self._line.sendall(b"%d\n%b" % (len(request), request))

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, or come to the end of the output and of the command."""
        filled = 0
        while filled < len(buffer) and not self._is_over():
            began = time.monotonic()
            ready = self._wait()
            self._silence += time.monotonic() - began
            moved = self._feed() if self._in in ready else 0
            if self._out in ready and (count := self._out.readinto(buffer[filled:])) is not None:
                filled, moved = filled + count, moved + count
                if not count:
                    self._out.close()
            if self._err in ready:
                moved += self._read_errors()
            if self._line in ready:
                self._read_status()
            if ready:
                self._silence = 0
            if 0 < moved < self._capacity // 8 and filled < len(buffer):
                # Let the pipes fill, or a command that prints line by line wakes us for each.
                time.sleep(_NAP_SECONDS)
            self._task.beat()
            if self._timeout and self._silence > self._timeout and not self._is_over():
                raise Silent
        return filled

    @property
    def failed(self) -> bool:
        return bool(self.status) and self._minds_status

    def left_unread(self, most: int) -> bool:
        """Whether the command, which has ended, left over `most` bytes of its input unread."""
        os.set_blocking(self._unread.fileno(), False)
        count = len(self._unread.read(most + 1) or b"") + self._unsent.nbytes
        while count <= most and (block := next(self._blocks, None)) is not None:
            count += memoryview(block).nbytes
        return count > most

    def _is_over(self) -> bool:
        """As in a pipe, the output ends when the last process that holds it lets go."""
        if self.status is None:
            return False
        late = time.monotonic() - self._ended_at > _GRACE_SECONDS
        return (self._out.closed or self.failed) and (self._err.closed or late)

    def _wait(self) -> list[Any]:
        wanted = {
            end.fileno(): end for end in (self._in, self._out, self._err) if not end.closed
        } | ({self._line.fileno(): self._line} if self.status is None else {})
        poll = select.poll()
        for number, end in wanted.items():
            poll.register(number, select.POLLOUT if end is self._in else select.POLLIN)
        return [wanted[number] for number, _ in poll.poll(_POLL_MILLISECONDS)]

    def _feed(self) -> int:
        while not self._unsent:
            if (block := next(self._blocks, None)) is None:
                self._in.close()
                return 0
            self._unsent = memoryview(block)
        count = self._in.write(self._unsent) or 0
        self._unsent = self._unsent[count:]
        return count

    def _read_errors(self) -> int:
        data = self._err.read(64 * KB)
        if data:
            self._on_errors(data)
        elif data is not None:
            self._err.close()
        return len(data or b"")

    def _read_status(self) -> None:
        kind, _, number = self._line.recv(64).partition(b" ")
        if kind == b"error":
            raise NotStarted(int(number))
        self.status = int(number) if kind else self._keeper.wait() or -signal.SIGKILL
        self._ended_at = time.monotonic()

    def _end(self) -> None:
        self._line.close()
        self._keeper.wait()
        with suppress(OSError):  # Only if the keeper was killed is anyone left in its group.
            os.killpg(self._keeper.pid, signal.SIGKILL)

    def close(self) -> None:
        self._exits.close()
        super().close()
