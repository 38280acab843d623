"""The bag graph, the client and the progress bars. No other layer imports Dask."""
