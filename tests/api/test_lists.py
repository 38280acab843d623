import copy
import datetime
import enum
import random
from abc import ABC
from collections import namedtuple
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypedDict, TypeVar

import pytest

from mr_dask import Job, JobFailed
from mr_dask.api.lists import Lists
from mr_dask.api.threads import TaskLock
from mr_dask.records import Pairs
from mr_dask.records.columns import OBJECT
from mr_dask.records.pickling import Classes
from mr_dask.testing import run_job
from tests.support import run

T = TypeVar("T")
Point = namedtuple("Point", "x y")
Other = namedtuple("Other", "x y")
Name = enum.StrEnum("Name", "x")


@dataclass
class Box:
    x: object
    y: object


@dataclass(frozen=True, slots=True)
class Slotted:
    x: object
    y: object


class Shifted(Point):
    __slots__ = ()

    def __iter__(self):
        return iter([self.x, self.y])


@dataclass
class Forgetful(Box):
    def __getstate__(self):
        return {"x": self.x, "y": "forgotten"}


FORMS = [
    lambda x, y: (x, y),
    lambda x, y: (x, y),
    lambda x, y: (x,),
    lambda x, y: [x, y],
    lambda x, y: {"x": x, "y": y},
    lambda x, y: {"y": x, "x": y},
    lambda x, y: {Name.x: x, "y": y},
    lambda x, y: {"0": x, "1": y},
    lambda x, y: {"a\0b": x, "\udc80": y},
    lambda x, y: {1: x},
    *(Point, Other, Box, Slotted, Shifted),
]


@pytest.fixture(autouse=True)
def known_classes():
    with Classes(
        {cls.__name__: cls for cls in (Point, Other, Box, Slotted, Shifted, Forgetful)}
    ).in_use():
        yield


LEAVES = ["a", "", b"a", 1, True, 1.0, 2**70, None, datetime.date(2020, 1, 2), Point(1, 2), ()]


def item(rng, forms, depth=0):
    if depth < 3 and rng.random() < 0.9 / (1 + depth):
        return rng.choice(forms)(item(rng, forms, depth + 1), item(rng, forms, depth + 1))
    return rng.choice([*LEAVES, [1]])


def change(value):
    state = getattr(value, "__dict__", value)
    if isinstance(state, tuple | list | dict):
        for field in state.values() if isinstance(state, dict) else state:
            change(field)
    if isinstance(state, list | dict):
        state.clear()


@pytest.mark.parametrize("seed", range(400))
def test_pairs_of_changing_shapes_come_out_as_they_were_written(seed):
    rng = random.Random(seed)
    lists, expected, found = Lists(lambda _: rng.randrange(3), TaskLock()), [], []
    write, fields = lists.write, lists.fields
    forms = rng.sample(FORMS, rng.randrange(1, 3))
    pool = [(item(rng, forms), item(rng, forms)) for _ in range(rng.randrange(1, 5))]
    for _ in range(30):
        pair = copy.deepcopy(rng.choice(pool))
        expected.append(copy.deepcopy(pair))
        write(*pair)
        change(pair)
        assert len(fields) / lists.width == len(expected) - sum(map(len, found))
        if rng.random() < 0.1:
            lists.cut(len(fields) - lists.width)
            expected.pop()
        elif rng.random() < 0.2:
            found.append(lists.drain())
    assert repr(list(Pairs.concat([*found, lists.drain()]))) == repr(expected)


def test_tuples_of_any_width_and_depth_are_taken():
    deep = deep_dict = 1
    for _ in range(45):
        deep, deep_dict = (deep,), {"in": deep_dict}
    for value in (
        tuple(range(23)),
        tuple(range(500)),
        (tuple(range(9)),) * 9,
        deep,
        deep_dict,
        ({"a": 1},) * 11,
    ):
        lists = Lists(lambda _: 9, TaskLock())
        lists.write(key=value, value=value)
        assert list(lists.drain()) == [(value, value)]


@pytest.mark.parametrize(
    "value", [Point(1, "a"), Box(1, None), {"a": (1, Point(2.0, b""))}, [1, 2]]
)
def test_an_object_of_plain_fields_needs_no_pickle(value):
    lists = Lists(lambda _: 9, TaskLock())
    lists.write("key", value)
    assert "large_binary" not in str((pairs := lists.drain()).values.type)
    assert repr(list(pairs)) == repr([("key", value)])


def test_a_class_that_pickles_itself_is_left_to_do_so():
    lists = Lists(lambda _: 9, TaskLock())
    lists.write("key", Forgetful(1, 2))
    assert list(lists.drain()) == [("key", Forgetful(1, "forgotten"))]


def test_a_value_that_holds_itself_still_does():
    lists, value = Lists(lambda _: 9, TaskLock()), {"n": 1}
    value["self"] = value
    lists.write("key", value)
    ((_, found),) = lists.drain()
    assert found["self"] is found


def test_fields_that_share_an_object_still_do():
    lists, shared = Lists(lambda _: 9, TaskLock()), [1]
    lists.write("key", Box(1, 2))
    lists.write("key", Box(shared, shared))
    first, second = (value for _, value in lists.drain())
    assert first == Box(1, 2) and second.x is second.y and second.x == [1]


def test_a_value_that_cannot_be_pickled_is_blamed_on_the_users_line():
    def mapper(key, value, context):
        context.write(value, (1, (line for line in value)))

    with pytest.raises(JobFailed, match="generator") as failure:
        run_job(Job(mapper), ["a"])
    assert [frame.function for frame in failure.value.frames if frame.file == __file__] == [
        "mapper"
    ]
    assert not any("lists.py:write" in frame.file for frame in failure.value.frames)


class Typed(NamedTuple):
    x: int
    y: int = 0


@dataclass(slots=True)
class Held(Generic[T], ABC):
    x: T
    y: int = 0


class Meta(type):
    pass


@dataclass(slots=True)
class Made(metaclass=Meta):
    x: int
    y: int


class Row(TypedDict):
    x: int
    y: int


def row(x, y):
    return Row(x=x, y=y)


@pytest.mark.parametrize("cls", [Point, Typed, Box, row, Slotted, Held, Made])
def test_a_class_is_on_a_worker_what_it_is_here(cls):
    result = run(Job(lambda key, value: [(hasattr(cls(1, 2), "__dict__"), cls(1, 2))]), [(0, 0)])
    assert list(result) == [(cls is Box, cls(1, 2))]
    assert (next(result.batches()).values.type == OBJECT) == (cls in (Slotted, Held, Made))


def test_a_field_that_needs_a_pickle_puts_later_values_in_one():
    lists = Lists(lambda _: 9, TaskLock())
    for _ in range(2):
        lists.write("key", {"a": 2**70, "b": 2**71})
        assert list(pairs := lists.drain()) == [("key", {"a": 2**70, "b": 2**71})]
    assert pairs.values.type == OBJECT
