"""A job's command line."""

from mr_dask.command.command import CommandLine, main

__all__ = ["CommandLine", "main"]
