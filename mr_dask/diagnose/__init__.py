"""See what a job does to a sample, and find the bugs that MapReduce hides."""

from mr_dask.diagnose.checking import check
from mr_dask.diagnose.findings import Check, Finding
from mr_dask.diagnose.tracing import trace
from mr_dask.diagnose.trail import Trace

__all__ = ["Check", "Finding", "Trace", "check", "trace"]
