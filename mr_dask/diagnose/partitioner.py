"""Ask a partitioner the same question twice, as two map tasks on two hosts would."""

import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np

from mr_dask.diagnose.bench import Bench
from mr_dask.diagnose.findings import Finding, shown
from mr_dask.errors import JobFailed
from mr_dask.records import Array, Pairs, columns, take
from mr_dask.shuffle.partitioning import Placement
from mr_dask.tasks.attempt import Attempt, attempted
from mr_dask.tasks.work import Work

# With this many reducers, two answers seldom agree by chance.
_MANY = 101
_HASH = "It uses Python's hash(), which differs in each process; mr_dask.hash_key does not."
_ELSEWHERE = (
    "import os, pickle, sys; out = os.fdopen(os.dup(1), 'wb'); os.dup2(2, 1);"
    "sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import answers;"
    "pickle.dump(answers(*pickle.load(sys.stdin.buffer)), out); out.close()"
)


def answers(work: Work, keys: Array, counts: list[int]) -> dict[int, list[int]]:
    """Each key's reducer, for each of the reducer counts that the partitioner can serve."""
    found = {}
    for count in counts:

        def body(attempt: Attempt, count: int = count) -> list[int]:
            return list(Placement(attempt.spec.changed(reducers=count)).reducers_of(keys).tolist())

        try:
            found[count] = attempted("map", 0, work, body)
        except JobFailed as error:
            if refusal(error):
                raise
    return found


def refusal(error: JobFailed) -> Finding | None:
    """A task itself refuses a partitioner that plainly calls `hash`. That is a finding too."""
    if "Python's hash of text" not in str(error):
        return None
    evidence = (("error", str(error).splitlines()[0]),)
    return Finding("partitioner", None, "The partitioner is not repeatable.", evidence, _HASH)


def _in_another_process(*question: Any) -> dict[int, list[int]]:
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    done = subprocess.run(
        [sys.executable, "-c", _ELSEWHERE],
        input=pickle.dumps(sys.path) + pickle.dumps(question),
        env={**os.environ, "PYTHONHASHSEED": seed},
        capture_output=True,
    )
    if done.returncode:
        raise JobFailed(f"The partitioner could not be tried: {shown(done.stderr[-100:])}")
    return dict(pickle.loads(done.stdout))


def unrepeatable(bench: Bench, mapped: Pairs) -> Finding | None:
    keys = Placement(bench.spec).ordering.sort(mapped).first_keys
    counts = [bench.spec.reducers, _MANY]
    first = answers(bench.work, keys, counts)
    rows = np.arange(len(keys))
    for where, ask, asked, cause in (
        ("asked again", answers, rows, "It uses chance, the time or an object's id."),
        ("among other keys", answers, rows[1:], "It remembers the keys that it has seen."),
        ("in another process", _in_another_process, rows, _HASH),
    ):
        second = ask(bench.work, take(keys, asked), counts)
        for count in (count for count in counts if count in first and count in second):
            for row, answer in zip(asked.tolist(), second[count], strict=True):
                if answer != first[count][row]:
                    key = columns.item(keys, row)
                    return Finding(
                        "partitioner",
                        key,
                        f"The partitioner sends the key {shown(key)} to two reducers.",
                        (
                            ("at first", f"reducer {first[count][row]} of {count}"),
                            (where, f"reducer {answer} of {count}"),
                        ),
                        cause,
                    )
    return None
