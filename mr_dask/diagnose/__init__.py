"""Checks and traces."""
