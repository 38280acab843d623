"""Hadoop properties as Streaming reads them."""

import os

from mr_dask.config import Properties


def separator(properties: Properties, name: str) -> bytes:
    """A separator as the bytes that were typed. The default is a tab."""
    return os.fsencode(properties.text(name) or "\t")


def count(properties: Properties, name: str, default: int, least: int = 0) -> int:
    number = properties.number(name)
    if number is not None and number < least:
        raise ValueError(f"{name} must be {least} or more, not {number}")
    return default if number is None else number
