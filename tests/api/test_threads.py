"""A step's own threads may write."""

import random
import sys
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from mr_dask import Job, JobFailed
from tests.support import run

Point = namedtuple("Point", "x y")
SHAPES = [lambda n: n, lambda n: (n, str(n)), lambda n: Point(n, n), lambda n: {n}, lambda n: None]


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("seed", range(12))
def test_pairs_of_changing_shapes_from_many_threads_are_all_kept_whole(seed):
    first, later = random.Random(seed).choices(SHAPES, k=2)

    def pairs(thread):
        numbers = range(thread * 3000, (thread + 1) * 3000)
        return [(n, (first if n % 3000 < 2000 + thread else later)(n)) for n in numbers]

    def mapper(key, value, context):
        def work(thread):
            for pair in pairs(thread):
                context.write(*pair)
                context.increment("own", "pairs")
                if not pair[0] % 10:
                    context.write_to(f"side{pair[0] % 3}", *pair)
            context.write_batch([-1 - thread], [0])

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))

    result = run(Job(mapper), [(0, 0)])
    expected = [pair for thread in range(6) for pair in pairs(thread)]
    assert repr(list(result)) == repr([(n, 0) for n in range(-6, 0)] + expected)
    assert result.counters["own"]["pairs"] == len(expected)
    aside = [pair for name in result.side_outputs for pair in result.side_output(name)]
    assert sorted(aside, key=lambda pair: pair[0]) == expected[::10]


def test_a_combiner_runs_in_whichever_thread_fills_the_buffer():
    def mapper(key, value, context):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: context.write(n % 7, Point(1, "x" * 3000)), range(8000)))

    def add(key, points):
        yield key, Point(sum(point.x for point in points), "")

    result = run(Job(mapper, add, combiner=add), [(0, 0)], memory_budget="1MB")
    assert {key: point.x for key, point in result} == Counter(n % 7 for n in range(8000))


def test_a_skip_that_could_take_back_other_records_pairs_is_refused():
    def mapper(key, value, context):
        if value == "early":
            context.skip("unwanted")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(context.write, [key] * 500, range(500)))
        if value == "late":
            context.skip("unwanted")

    result = run(Job(mapper), [(0, ""), (1, "early"), (2, "")])
    assert Counter(key for key, _ in result) == {0: 500, 2: 500}
    with pytest.raises(JobFailed, match="cannot be skipped once the step's own threads write"):
        run(Job(mapper), [(0, ""), (1, "late")])
