"""A command line with --check, --trace or --trace-key: it reports, and writes no output."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from mr_dask import diagnose, storage
from mr_dask.api import JobSpec
from mr_dask.command.command import CommandLine, HasSpec
from mr_dask.command.options import JOB_OPTIONS
from mr_dask.run.commit import SUCCESS
from mr_dask.run.result import Result


@dataclass(frozen=True)
class Diagnosis(CommandLine):
    """An inner job of a chain is examined and then run, since the script needs its result."""

    _seen: list[Any] = field(default_factory=list)

    def run(self, job: HasSpec, inputs: Any) -> Result:
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
        spec = self._inner(job.spec, inputs)
        if (steps := _steps_of(spec)) not in self._seen:  # Else it is a later round of a loop.
            self._seen.append(steps)
            self._examine(spec, inputs)
            print()
        return self._run(spec, inputs, None, quiet=True)

    def finish(self, job: HasSpec, inputs: Any) -> NoReturn:
        """The script ends here, since what follows would count on an output."""
        self._examine(self._spec(job.spec, inputs, JOB_OPTIONS), inputs)
        sys.exit(0)

    def _examine(self, spec: JobSpec, inputs: Any) -> None:
        if not self.args.check:
            print(diagnose.trace(spec, inputs, self.args.trace_key))
            return
        print(check := diagnose.check(spec, inputs))
        if not check.passed:
            sys.exit(1)


def _steps_of(spec: JobSpec) -> list[Any]:
    steps = (spec.mapper, spec.combiner, spec.reducer, spec.partitioner)
    methods = (getattr(s, name, None) for s in steps for name in ("map", "reduce", "partition"))
    return [spec.name, *map(type, steps), *(getattr(m, "__code__", None) for m in methods)]


def without_output(paths: list[str]) -> list[str]:
    """The last of several paths is OUT if it could be: nothing is there, or a job's output is."""
    *inputs, last = paths
    if last == "-":
        return inputs
    if not inputs or set(last) & set("*?[{"):
        return paths
    url = storage.absolute(last)
    entry = storage.entry(url)
    if entry and not (entry.kind == "folder" and storage.entry(storage.join(url, SUCCESS))):
        return paths
    print(f"{last} is taken as OUT. If it is an input, put - after it.", file=sys.stderr)
    return inputs
