"""Every method that a user gives a step is run, wherever it is defined."""

import pytest

from mr_dask import Aggregate, Count, Job, JobFailed, Mean, Partitioner, Sum
from tests.support import run

PAIRS = [("k", 100), ("k", 1), ("k", 2)]


class Rounded:
    def finish(self, partial):
        return round(super().finish(partial), 1)


class Clipped:
    def partial(self, values):
        return super().partial([min(value, 10) for value in values if value > 1])

    def merge(self, partials):
        return super().merge(partials)


class Added:
    def merge(self, partials):
        return sum(partials)


class Best(Aggregate):
    def setup(self, context):
        self.count = context.conf["count"]

    def partial(self, values):
        return sorted(values)[-self.count :]

    def merge(self, partials):
        return self.partial([value for values in partials for value in values])

    def cleanup(self, context):
        context.increment("Best", context.task.kind)


@pytest.mark.parametrize("split_size", [1, 1000])
@pytest.mark.parametrize(
    ("bases", "expected"),
    [
        ((Rounded, Mean), 34.3),
        ((Added, Clipped, Sum), 12),
        ((Clipped, Count), 2),
        ((Clipped, Mean), 6.0),
        ((Best,), [2, 100]),
    ],
)
def test_a_mixins_methods_and_setup_are_run(bases, expected, split_size):
    job = Job(reducer=type("Own", bases, {}), conf={"count": 2})
    assert list(run(job, PAIRS, split_size=split_size)) == [("k", expected)]


def test_an_aggregates_cleanup_runs_in_each_task():
    result = run(Job(reducer=Best, reducers=2, conf={"count": 1}), PAIRS, split_size=10**6)
    assert result.counters["Best"] == {"map": 1, "reduce": 2}


def test_an_aggregates_setup_cannot_write():
    class Writes(Sum):
        def setup(self, context):
            context.write("title", 0)

    with pytest.raises(JobFailed, match="run in every task, so cannot write"):
        run(Job(reducer=Writes), PAIRS)


def test_a_partition_method_overrides_an_inherited_batch_one():
    class First(Partitioner):
        def partition_batch(self, keys, reducers):
            return [0] * len(keys)

    class Last(First):
        def partition(self, key, reducers):
            return reducers - 1

    result = run(Job(partitioner=Last, reducers=2), PAIRS)
    assert [part.rows for part in result.written] == [0, 3]
