"""A task with very many side outputs, or with values that suddenly grow."""

import random
from collections import defaultdict
from sys import getsizeof

import pytest

from mr_dask import Job, JobFailed
from tests.support import python, run


@pytest.mark.parametrize("seed", range(12))
def test_each_of_many_side_outputs_gets_its_pairs_in_order_less_the_skipped(seed, here):
    draw = random.Random(seed)
    writes = [[f"day{draw.randrange(30)}" for _ in range(draw.randrange(4))] for _ in range(400)]
    expected = defaultdict(list)
    for number, outputs in enumerate(writes):
        for output in outputs if number % 7 else ():
            expected[output].append((number, output))

    def step(number, _, context):
        for output in writes[number]:
            context.write_to(output, number, output)
        if not number % 7:
            context.skip("one in seven")

    form = draw.choice([{}, {"compression": "gzip"}, {"output_format": "parquet"}])
    job = Job(reducer=step, **form) if seed % 2 else Job(step, reducers=0, **form)
    pairs = [(number, 0) for number in range(len(writes))]
    result = run(job, pairs, draw.choice([None, "out"]), memory_budget=draw.choice([20_000, 10**8]))
    assert {name: list(result.side_output(name)) for name in result.side_outputs} == expected


def test_a_bad_pair_for_a_late_side_output_names_its_record(here):
    job = Job(lambda key, text, context: context.write_to(f"day{key}", key, text), reducers=0)
    with pytest.raises(JobFailed, match=r"row 21: .* holds a line end"):
        run(job, [(n, "a\nb" if n == 20 else "a") for n in range(30)], "out")


def test_more_side_outputs_than_open_files(tmp_path):
    script = """
import resource
from mr_dask import Job
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
job = Job(reducer=lambda key, values, context: context.write_to(f"day{key}", key, 1))
print(len(job.run([(n, 1) for n in range(300)], "out", quiet=True).side_outputs))
"""
    done = python("-c", script, cwd=tmp_path)
    assert done.stdout == "300\n", done.stderr


LONG = "x" * 2**21


@pytest.mark.parametrize(
    "pair",
    [
        lambda text: ("k", text),
        lambda text: (text, 1),
        lambda text: ("k", (1, text.encode())),
        lambda text: ("k", {text}),
        lambda text: ("k", ((1, text), text if text == LONG else None)),
    ],
)
def test_long_fields_after_short_ones_are_not_held_by_the_hundred(pair):
    def mapper(key, value, context):
        for text in ["x"] * 20_000 + [LONG] * 12:
            context.write(*pair(text))
            if text == LONG:
                held = sum(getsizeof(field) > 2**21 for field in context.outbox.fields)
                context.increment("Held", "too many", held > 4)

    assert run(Job(mapper, reducers=0), [(0, 0)]).counters["Held"] == {"too many": 0}
