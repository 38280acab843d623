"""The settings of the client's process, for the worker processes on its own machine."""

import csv
import locale
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Surroundings:
    """What a job on threads would share with the client. Worker processes outlive changes to it."""

    environment: dict[str, str] = field(repr=False)
    folder: str | None
    path: tuple[str, ...]
    locale_name: str
    recursion_limit: int
    digit_limit: int
    csv_field_limit: int

    @classmethod
    def here(cls) -> "Surroundings":
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = None
        return cls(
            dict(os.environ),
            folder,
            tuple(sys.path),
            locale.setlocale(locale.LC_ALL),
            sys.getrecursionlimit(),
            sys.get_int_max_str_digits(),
            csv.field_size_limit(),
        )

    def adopt(self) -> None:
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment)
        if sys.platform != "win32":
            time.tzset()
        sys.path[:] = self.path
        with suppress(OSError):  # The job's own paths are absolute.
            os.chdir(self.folder or ".")
        locale.setlocale(locale.LC_ALL, self.locale_name)
        sys.setrecursionlimit(self.recursion_limit)
        sys.set_int_max_str_digits(self.digit_limit)
        csv.field_size_limit(self.csv_field_limit)
