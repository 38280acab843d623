"""One map task, one reduce task: plain functions that need no cluster."""
