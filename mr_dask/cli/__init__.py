"""The `mr-dask` command."""

from mr_dask.cli.main import main

__all__ = ["main"]
