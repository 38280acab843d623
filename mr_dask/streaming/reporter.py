"""A command's standard error: counters, status, and the task's log."""

import re
import sys
from collections import Counter

from mr_dask.api import Context
from mr_dask.config import KB, MB

_TAIL_BYTES, _TAIL_LINES = 16 * KB, 12
_COUNT = re.compile(rb"([^,]*),([^,]*),([-+]?\d{1,19}),*")


class Reporter:
    """Takes standard error in blocks. Up to `echo` bytes of the log go on to the worker's own."""

    def __init__(self, context: Context | None, prefix: bytes, echo: int) -> None:
        self._context, self._prefix, self._echo = context, prefix, echo
        self._reports = re.compile(rb"^%b(.*)\n" % re.escape(prefix), re.MULTILINE)
        self._rest = b""
        self._tail = b""

    def take(self, data: bytes) -> None:
        data = self._rest + data
        cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if not cut and len(data) > MB:
            cut = len(data)
        self._rest = data[cut:]
        self._take_lines(data[:cut].replace(b"\r\n", b"\n").replace(b"\r", b"\n"))

    def finish(self) -> None:
        if self._rest:
            self.take(b"\n")

    def tail(self) -> list[bytes]:
        """The log's last lines."""
        return (self._tail + self._rest).splitlines()[-_TAIL_LINES:]

    def _take_lines(self, lines: bytes) -> None:
        if self._prefix in lines:
            if self._context:
                self._report(self._reports.findall(lines), self._context)
            lines = self._reports.sub(b"", lines)
        self._tail = (self._tail + lines)[-_TAIL_BYTES:]
        if lines and self._echo > 0:
            shown = lines[: self._echo].decode(errors="backslashreplace")
            self._echo -= len(lines)
            more = "" if self._echo > 0 else "\n[For the rest of this log, use -verbose.]\n"
            sys.stderr.write(shown + more)

    def _report(self, reports: list[bytes], context: Context) -> None:
        # Scripts report once a record, mostly in the same words.
        for report, times in Counter(reports).items():
            kind, _, text = report.partition(b":")
            if kind == b"counter" and (found := _COUNT.fullmatch(text.strip())):
                group, name = (word.decode(errors="replace") for word in found.group(1, 2))
                context.increment(group, name, int(found[3]) * times)
        if status := next((r for r in reversed(reports) if r.startswith(b"status:")), None):
            context.set_status(status.removeprefix(b"status:").strip().decode(errors="replace"))
