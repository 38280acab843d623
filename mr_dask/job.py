"""`Job`: the front of the library."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from mr_dask import command
from mr_dask.api import JobSpec
from mr_dask.cluster.connect import Where
from mr_dask.config import Settings
from mr_dask.errors import JobFailed
from mr_dask.run import runner
from mr_dask.run.result import Result

if TYPE_CHECKING:
    from mr_dask.diagnose import Check, Trace


class Job:
    """A MapReduce job. It is checked when it is made, and does not change.

    >>> from mr_dask import Sum
    >>> job = Job(mapper=lambda _, line: [(word, 1) for word in line.split()], reducer=Sum())
    >>> dict(job.run([(1, "to be or"), (2, "not to be")], workers=0, quiet=True))
    {'be': 2, 'not': 1, 'or': 1, 'to': 2}

    Each step is a class, an instance or a function. docs/reference.md has every argument.
    """

    __slots__ = ("_spec",)

    def __init__(
        self,
        mapper: Any = None,
        reducer: Any = None,
        *,
        combiner: Any = None,
        reducers: int = 1,
        partitioner: Any = None,
        group_by: int | None = None,
        order: str | Sequence[str] | None = None,
        columns: Sequence[str] | Mapping[str, Any] | None = None,
        input_format: Any = "lines",
        output_format: str = "text",
        compression: str | None = None,
        files: Any = (),
        conf: Mapping[str, Any] | None = None,
        name: str = "",
    ) -> None:
        self._spec = JobSpec(
            mapper=mapper,
            combiner=combiner,
            reducer=reducer,
            reducers=reducers,
            partitioner=partitioner,
            group_by=group_by,
            order=order,
            columns=columns,
            input_format=input_format,
            output_format=output_format,
            compression=compression,
            files=files,
            name=name,
        ).changed(conf)

    @property
    def spec(self) -> JobSpec:
        return self._spec

    def __repr__(self) -> str:
        return f"<Job {self._spec.name}>"

    def _repr_html_(self) -> str:
        from mr_dask.run.display import job_html

        return job_html(self._spec)

    def replace(self, **changes: Any) -> "Job":
        """A copy with other arguments. `conf` is added to the job's own."""
        job = Job()
        job._spec = self._spec.changed(**changes)
        return job

    def run(
        self,
        inputs: Any,
        output: str | os.PathLike[str] | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        memory_limit: int | str | None = None,
        overwrite: bool = False,
        scratch: str | os.PathLike[str] | None = None,
        quiet: bool = False,
        **settings: Any,
    ) -> Result:
        """Run the job to the end, or raise `JobFailed` and leave nothing.

        `settings` are `encoding`, `recursive`, `skip_bad_records`, `split_size`, `memory_budget`,
        `task_timeout` and `conf`.
        """
        spec, where = self._with(settings), Where(client, workers, memory_limit)
        try:
            return runner.run(
                spec, inputs, output, where=where, overwrite=overwrite, scratch=scratch, quiet=quiet
            )
        except (JobFailed, KeyboardInterrupt) as error:
            raise _brief(error) from None

    def check(self, inputs: Any, **settings: Any) -> "Check":
        """Run a sample in ways that must not change its result, and report what does.

        >>> def mean(key, values):
        ...     values = list(values)
        ...     yield key, sum(values) / len(values)
        >>> scores = [("ann", 70), ("ann", 80), ("ann", 99)]
        >>> Job(reducer=mean).check(scores).passed
        True
        >>> [(f.step, f.key) for f in Job(combiner=mean, reducer=mean).check(scores).findings]
        [('combiner', 'ann')]
        """
        from mr_dask.diagnose import check

        try:
            return check(self._with(settings), inputs)
        except (JobFailed, KeyboardInterrupt) as error:
            raise _brief(error) from None

    def trace(self, inputs: Any, key: Any = None, **settings: Any) -> "Trace":
        """Follow a small input, or one key, through split, map, combine, shuffle and reduce.

        >>> from mr_dask import Max
        >>> Job(reducer=Max()).trace([("a", 1), ("b", 2), ("a", 3)], key="a").output
        [('a', 3)]
        """
        from mr_dask.diagnose import trace

        try:
            return trace(self._with(settings), inputs, key)
        except (JobFailed, KeyboardInterrupt) as error:
            raise _brief(error) from None

    def to_bag(self, inputs: Any, **settings: Any) -> Any:
        """The job as a lazy `dask.bag.Bag` of pairs. Its shuffle is held in the workers' memory."""
        return runner.to_bag(self._with(settings), inputs)

    def main(
        self,
        argv: Sequence[str] | None = None,
        *,
        sample: Any = None,
        options: Callable[[argparse.ArgumentParser], object] | None = None,
        steps: Callable[[command.CommandLine], object] | None = None,
    ) -> NoReturn:
        """Be the job's whole command line, and exit.

        `sample` is the input when none is given. `options` adds to the parser. `steps` runs in
        place of this job, for a chain or for a job that depends on those options.
        """
        command.main(self, argv, sample, options, steps)

    def _with(self, settings: dict[str, Any]) -> JobSpec:
        known = {"conf", *Settings.__dataclass_fields__}
        if unknown := sorted(settings.keys() - known):
            raise TypeError(f"{unknown[0]!r} is no setting of a run. Is it an argument of Job?")
        return self._spec.changed(**settings)


def _brief(error: BaseException) -> BaseException:
    """A failure's message has the user's own line. Our frames and Dask's would bury it."""
    if isinstance(error, KeyboardInterrupt):
        vars(error)["_render_traceback_"] = lambda: ["KeyboardInterrupt: the job was stopped."]
        return error
    return error.with_traceback(None)
