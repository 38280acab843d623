"""Streaming scripts, which Hadoop and mr-dask both run."""
