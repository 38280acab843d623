"""Each task draws its own random numbers, and a seeded job is repeatable."""

import random
from random import random as imported

import numpy as np
import pandas as pd
import pytest

from mr_dask import Job, Mapper, Reducer
from tests.support import python, run, write

TASKS = [(number, 0) for number in range(6)]


def by_module():
    return random.random()


def by_numpy_module():
    return float(np.random.normal())


def seeded(make, method):
    def prepare():
        draw = getattr(make(7), method)
        draw()  # A normal variate leaves its twin in the generator.
        return lambda: float(draw())

    return prepare


def spawning(sequence):
    return lambda: float(np.random.default_rng(sequence.spawn(1)[0]).random())


GENERATORS = {
    "Random": seeded(random.Random, "gauss"),
    "default_rng": seeded(np.random.default_rng, "random"),
    "RandomState": seeded(np.random.RandomState, "normal"),
    "Philox": seeded(lambda seed: np.random.Generator(np.random.Philox(seed)), "random"),
    "SeedSequence": lambda: spawning(np.random.SeedSequence(7)),
}


@pytest.mark.parametrize("prepare", GENERATORS.values(), ids=GENERATORS)
def test_tasks_agree_in_setup_differ_after_it_and_repeat_anywhere(prepare, scheduler):
    def drawn(**how):
        draw = prepare()

        class Draw(Mapper):
            def setup(self, context):
                context.write_to("setup", 0, draw())

            def map(self, key, value):
                yield key, draw()

        class Again(Reducer):
            def setup(self, context):
                yield "setup", draw()

            def reduce(self, key, values):
                yield from ((key, value) for value in [*values, draw()])

        result = Job(Draw, Again, reducers=2).run(TASKS, split_size=1, quiet=True, **how)
        return list(result), [value for _, value in result.side_output("setup")]

    pairs, in_setup = drawn(workers=0)
    in_setup += [value for key, value in pairs if key == "setup"]
    assert len(in_setup) == 8 and set(in_setup) == {prepare()()}
    assert len({value for key, value in pairs if key != "setup"}) == 12
    assert drawn()[0] == drawn(client=scheduler)[0] == pairs


SEEDED_MODULES = """
import random, sys
from random import random as imported
import numpy as np
from mr_dask import Job, Mapper

def late():
    import random as module
    return module.random()

def drawn(draw, **how):
    class Draw(Mapper):
        def setup(self, context):
            yield "setup", draw()
        def map(self, key, value):
            yield "map", draw()

    random.seed(7)
    np.random.seed(7)
    return list(Job(Draw).run([(n, 0) for n in range(6)], split_size=1, quiet=True, **how))

for draw in (imported, lambda: random.random(), lambda: float(np.random.normal()), late):
    here = drawn(draw, workers=0)
    in_setup = {value for key, value in here if key == "setup"}
    same = drawn(draw) == drawn(draw, client=sys.argv[1]) == here
    print(len(in_setup), len(set(here)), same, in_setup == {random.Random(7).random()})
"""


def test_the_generators_of_the_modules_follow_the_scripts_seed(scheduler, tmp_path):
    """In a process of its own, as any thread that other tests left may draw from `random`."""
    done = python("-c", SEEDED_MODULES, scheduler, cwd=tmp_path)
    assert done.stdout == "1 7 True True\n" + "6 12 True False\n" * 3, done.stderr


def test_a_test_may_mock_the_module(monkeypatch):
    monkeypatch.setattr(random, "random", lambda: 0.5)
    assert list(run(Job(lambda key, value: [(key, by_module())]), [(0, 0)])) == [(0, 0.5)]


@pytest.mark.parametrize("draw", [imported, by_module, by_numpy_module])
def test_the_next_job_draws_anew_from_the_shared_generators(draw):
    job = Job(lambda key, value: [(key, draw())])
    assert list(run(job, TASKS)) != list(run(job, TASKS))


def test_a_seed_for_each_record_gives_what_plain_python_does():
    def mapper(key, value):
        np.random.seed(key)
        by_library = int(pd.Series(range(1000)).sample().iloc[0])
        random.seed(key)
        yield key, (random.random(), by_library, float(np.random.rand()))

    result = Job(mapper).run(TASKS, split_size=1, quiet=True)
    assert list(result) == [pair for task in TASKS for pair in mapper(*task)]


def test_each_combiner_goes_on_with_its_tasks_stream():
    class Pick(Reducer):
        def __init__(self):
            self.generator = random.Random(1)

        def setup(self, context):
            self.salt = self.generator.random()

        def reduce(self, key, values):
            yield key, (self.salt, self.generator.random())

    pairs = [(number % 3, (0.0, 0.0)) for number in range(6)]
    values = [value for _, value in run(Job(combiner=Pick(), reducers=3), pairs, split_size=80)]
    assert {salt for salt, _ in values} == {random.Random(1).random()}
    assert len(set(values)) == len(values) > 3


def test_a_generator_in_a_module_that_a_task_imports_is_its_own_too(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "dice.py", "import numpy\nrng = numpy.random.default_rng(1)")

    def mapper(key, value):
        import dice

        yield dice.rng.random(), key

    assert len(dict(run(Job(mapper), TASKS, split_size=1))) == len(TASKS)


def test_check_names_chance():
    generator = random.Random(0)
    (finding,) = Job(lambda key, value: [(key, generator.random())]).check(TASKS).findings
    assert "chance" in finding.cause
