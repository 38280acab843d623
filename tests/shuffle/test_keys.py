"""Keys of every kind are grouped and sorted as a plain-Python reference does it."""

import enum
import random
import uuid
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from mr_dask import Count, Job, JobFailed, TotalOrder, hash_key
from tests.support import run

Size = enum.Enum("Size", {"SMALL": "s", "MEDIUM": "m", "LARGE": "l"})
Right = enum.Flag("Right", "READ WRITE")


@dataclass(frozen=True, order=True)
class Place:
    town: str | None


@dataclass(frozen=True)
class Backwards:
    number: int

    def __lt__(self, other):
        return self.number > other.number


# Each is in order.
KINDS = [
    ["", "a", "b"],
    [-1, 0, 2**40],
    [-0.5, 0.0, 3.0],
    [False, True],
    [date(1, 1, 1), date(2020, 1, 1)],
    [("a", None), ("a", 1), ("b", 0)],
    list(Size),
    [Right(0), Right.READ, Right.READ | Right.WRITE],
    [uuid.UUID(int=1), uuid.UUID(int=2**100)],
    list(np.array(["1900-01-01", "2020-01-01"], "M8[D]")),
    list(np.array([1, 2, 10**18], "M8[ns]")),
    list(np.array([-5, 7], "m8[h]")),
    [Place(None), Place("Bath")],
    [Backwards(2), Backwards(1)],
]


def count(key, values):
    yield key, sum(values)


@pytest.mark.parametrize("seed", range(140))
def test_none_is_a_key_like_any_other_and_sorts_first(seed):
    draw = random.Random(seed)
    fields = [[None, *KINDS[seed % len(KINDS)]], [None, *draw.choice(KINDS)]][: draw.choice([1, 2])]
    order = tuple(draw.choice(["asc", "desc"]) for _ in fields)
    ranks = [tuple(draw.randrange(len(field)) for field in fields) for _ in range(40)]

    def key(rank):
        whole = tuple(field[place] for field, place in zip(fields, rank, strict=True))
        return whole if len(fields) > 1 else whole[0]

    def place(rank):
        return [r if way == "asc" else -r for r, way in zip(rank, order, strict=True)]

    steps = draw.choice(
        [{"reducer": Count()}, {"reducer": count}, {"reducer": count, "combiner": count}]
    )
    layout = draw.choice([{}, {"reducers": 3}, {"reducers": 3, "partitioner": TotalOrder()}])
    job = Job(lambda k, v: [(key(v), 1)], order=order if order[1:] else order[0], **steps, **layout)
    sizes = {"split_size": draw.choice([60, 10**6]), "memory_budget": draw.choice([2000, 10**8])}
    found = list(map(repr, run(job, list(enumerate(ranks)), **sizes)))
    expected = [repr((key(rank), ranks.count(rank))) for rank in sorted(set(ranks), key=place)]
    if layout.keys() == {"reducers"}:
        found, expected = sorted(found), sorted(expected)
    assert found == expected


def test_none_leads_a_group_in_a_secondary_sort():
    pairs = [(("a", 1), "x"), ((None, 2), "y"), ((None, None), "z"), (("a", None), "w")]
    job = Job(reducer=lambda key, values: [(key[0], "".join(values))], group_by=1)
    assert list(run(job, pairs)) == [(None, "zy"), ("a", "wx")]


def test_numpys_times_hash_as_their_equals_do():
    days = [np.datetime64("2020-01-02", unit) for unit in ("D", "s", "ns")]
    assert len(set(map(hash_key, [*days, date(2020, 1, 2), datetime(2020, 1, 2)]))) == 1
    hours = [np.timedelta64(1, "h"), np.timedelta64(3600, "s"), timedelta(hours=1)]
    assert len(set(map(hash_key, hours))) == 1


class Blind(str):
    def __eq__(self, other):
        return self.lower() == other.lower()


@dataclass(frozen=True)
class BlindName:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()


@dataclass(frozen=True)
class BlindOrder:
    text: str

    def __lt__(self, other):
        return self.text.lower() < other.text.lower()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Blind, "row .: .* decides for itself what is equal"),
        (BlindName, "row .: .* decides for itself what is equal"),
        (lambda text: (1, Blind(text)), "decides for itself what is equal"),
        (BlindOrder, "are not equal, yet their `<` puts neither first"),
        (lambda text: np.datetime64("NaT"), "not equal to itself"),
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_a_key_that_could_reach_two_calls_is_refused(make, message, split_size):
    job = Job(lambda key, text: [(make(text), 1)], count)
    with pytest.raises(JobFailed, match=message):
        run(job, list(enumerate(["Ada", "ada", "Ada"])), split_size=split_size)
