"""Runs its arguments as a command and writes what that cost to a file. `timing.measure` starts it.

It is a process of its own, and a small one, because a child's peak memory starts from its parent's.
"""

import ctypes
import json
import os
import resource
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def main(report: str, *command: str) -> int:
    # Adopt orphans (a fork server's workers, Spark's JVM): their memory then counts, and they are
    # gone before the next engine starts.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(report, "w") as file:
        json.dump([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6], file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
