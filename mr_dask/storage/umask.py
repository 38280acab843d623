"""Hadoop's `fs.permissions.umask-mode`, which takes the place of the process's umask on HDFS."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar

from mr_dask.errors import JobRefused, printable
from mr_dask.scoping import scoped

_PROPERTY = "fs.permissions.umask-mode"
_DEFAULT = "022"
_WHO = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_RIGHTS = {"r": 0o444, "w": 0o222, "x": 0o111}

_defined: ContextVar[object] = ContextVar(_PROPERTY, default=None)


def hdfs_umask_from(properties: Mapping[str, object]) -> AbstractContextManager[None]:
    """Within the block, a umask among a job's or a command's properties overrides the site's."""
    return scoped(_defined, properties.get(_PROPERTY))


def hdfs_umask(site: Mapping[str, str]) -> int:
    """The bits that new files and folders must not have.

    >>> [oct(hdfs_umask({_PROPERTY: text})) for text in ("027", "u=rwx,g=rx,o=")]
    ['0o27', '0o27']
    """
    defined = _defined.get()
    value = site.get(_PROPERTY, _DEFAULT) if defined is None else defined
    # A number is refused, as 0o27 and 27 cannot both be meant.
    text = value.strip() if isinstance(value, str) else ""
    if re.fullmatch("0*[0-7]{1,3}", text):
        return int(text, 8)
    allowed = 0
    for clause in re.split(r"[,\s]+", text):
        if not (found := re.fullmatch("([ugoa]*)([-+=])([rwx]*)", clause)):
            raise JobRefused(
                f"{_PROPERTY} is {printable(repr(value))}, not text such as '027' or "
                "'u=rwx,g=rx,o='."
            )
        who = _bits(found[1] or "a", _WHO)
        # Unlike in chmod, each clause starts from no rights, and the last for a class counts.
        rights = 0 if found[2] == "-" else who & _bits(found[3], _RIGHTS)
        allowed = allowed & ~who | rights
    return 0o777 & ~allowed


def _bits(letters: str, meanings: Mapping[str, int]) -> int:
    bits = 0
    for letter in letters:
        bits |= meanings[letter]
    return bits
