"""Partition, sort, spill and merge, over Arrow columns."""
