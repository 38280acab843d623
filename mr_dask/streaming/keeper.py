"""The parent of one command. When its line to the worker closes, it kills every descendant.

The line closes however the worker ends, `kill -9` included. This file is run as a script, once for
each command, so it imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import marshal
import os
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue  # It ended meanwhile.
    return found


def _end_all_after(line: int) -> None:
    try:
        os.read(line, 1)
    finally:
        # The children of each process that dies become ours, for the next round.
        while sys.platform == "linux" and sum(map(_kill, _children())):
            time.sleep(0.002)
        os.killpg(0, _signal.SIGKILL)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, _signal.SIGKILL)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return True


def _say(line: int, message: str) -> None:
    try:
        os.write(line, message.encode())
    except OSError:
        return  # The worker is gone, which the other thread sees too.


def keep(line: int) -> None:
    """Read the command from `line`, and answer "exit STATUS" or "error ERRNO"."""
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    os.set_inheritable(line, False)
    if sys.platform == "linux":
        import ctypes

        # Orphans then become our children, even those that have left the process group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with open(line, "rb", closefd=False) as request:
        path, words, environment = marshal.loads(request.read(int(request.readline())))
    ignored_by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)
    try:
        command = os.posix_spawn(
            path, words, environment, setsigmask=(), setsigdef=ignored_by_python
        )
    except OSError as error:
        _say(line, f"error {error.errno}")
        return
    os.closerange(0, 3)
    _thread.start_new_thread(_end_all_after, (line,))
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            return
        if pid == command:
            _say(line, f"exit {os.waitstatus_to_exitcode(status)}")


if __name__ == "__main__":
    keep(int(sys.argv[1]))
    os._exit(0)
