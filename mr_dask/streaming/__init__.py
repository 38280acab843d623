"""Hadoop Streaming: programs that read and print lines, as the steps of a job."""

from mr_dask.streaming.command import Command

__all__ = ["Command"]
