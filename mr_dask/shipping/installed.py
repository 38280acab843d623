"""Which source files are the user's own, and so travel with a job, and which are installed."""

import csv
import functools
import os
import site
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from mr_dask import errors

OUR_FOLDER = os.path.join(os.path.dirname(errors.__file__), "")
_SITE_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)


def is_users(file: str) -> bool:
    """Whether a source file is the user's own, not part of Python or of an installed package."""
    if file.startswith((OUR_FOLDER, "<frozen", *_SITE_FOLDERS)) or "site-packages" in file:
        return False
    return not file.endswith((".pyx", ".pxi", ".so", ".pyd")) and not _is_recorded(file)


def _is_recorded(file: str) -> bool:
    """`pip install --target` puts packages in any folder, even beside the user's own modules."""
    path = os.path.abspath(file)
    for entry in sys.path:
        folder = os.path.join(os.path.abspath(entry), "")
        if path.startswith(folder):
            top = path[len(folder) :].partition(os.sep)[0]
            with suppress(OSError):
                if top in _recorded_names(folder, os.stat(folder).st_mtime_ns):
                    return True
    return False


@functools.lru_cache(maxsize=64)
def _recorded_names(folder: str, _modified: int) -> frozenset[str]:
    """The files and folders in `folder` that an installer says it has put there."""
    names: set[str] = set()
    for record in Path(folder).glob("*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines())
        names.update(row[0].partition("/")[0] for row in rows if row)
    return frozenset(names)
