"""What users write against, and the frozen description of a job that the engine sees."""

from mr_dask.api.context import Context, Task
from mr_dask.api.spec import Input, JobSpec
from mr_dask.api.steps import Aggregate, Combiner, Mapper, Partitioner, Reducer, TotalOrder

__all__ = [
    "Aggregate",
    "Combiner",
    "Context",
    "Input",
    "JobSpec",
    "Mapper",
    "Partitioner",
    "Reducer",
    "Task",
    "TotalOrder",
]
