"""Tables of names and numbers, as people type and save them."""

from mr_dask.formats.table.format import Table

__all__ = ["Table"]
