"""Times mr_dask beside its peers, and gives tests a real Hadoop. Run `python -m benchmarks`."""
