"""The fields of pairs in a Python list, and the `write` that fills it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from types import CodeType, FunctionType
from typing import Any

from mr_dask.api.shapes import Atom, Compound, Shape, Source, leaves, shape_of, widened
from mr_dask.api.threads import TaskLock, exclusive
from mr_dask.records import Array, Pairs, from_python
from mr_dask.records.columns import OBJECT, snapshot, thawed
from mr_dask.records.forms import is_marked

_SHAPELESS = "def write(key, value): widen(key, value)"


class Lists:
    """Pairs on their way to columns: `fields` has `width` items for each.

    `write` stays one object, as a step may keep it, and any thread may call it. `fields` stays one
    object too, and so does `marks`, which holds places in it. Now and then, and for each long
    pair, `make_room` is shown the pair that is being written. It may drain the list, and says how
    many more pairs may come before it is called again.
    """

    def __init__(self, make_room: Callable[[tuple[Any, ...]], int], lock: TaskLock) -> None:
        self.fields: list[Any] = []
        self.marks: list[int] = []
        self.width, self.lock = 1, lock
        self._sides: list[Shape] = []
        self._make_room, self._generation = make_room, 0
        self._globals: dict[str, Any] = {
            "extend": self.fields.extend,
            "widen": self._widen,
            "refill": self._refill,
        }
        self.write = FunctionType(_compiled(_SHAPELESS), self._globals)
        self._room: list[None] = []

    def __len__(self) -> int:
        return len(self.fields) // self.width

    @exclusive
    def _widen(self, key: Any, value: Any) -> None:
        own = [shape_of(key, is_key=True), shape_of(value, is_key=False)]
        self._adopt(list(map(widened, self._sides or own, own)))
        self.write(key, value)

    @exclusive
    def _refill(self, pair: tuple[Any, ...], generation: int, key: Any, value: Any) -> None:
        room = self._make_room(pair)
        if generation != self._generation:
            self.write(key, value)
            return
        self.fields += pair
        self._set_room(room)

    def _set_room(self, pairs: int) -> None:
        self._room.clear()  # This also stops a thread that has just fetched the earlier room.
        self._room = [None] * pairs
        self._globals[f"room{self._generation}"] = iter(self._room)

    def _adopt(self, sides: list[Shape]) -> None:
        self._generation += 1
        self._set_room(0)
        width = sum(map(leaves, sides))
        if self.fields:
            old, changes = self._columns(len(self.fields)), zip(self._sides, sides, strict=True)
            lists = [items for change in changes for items in _regrouped(*change, old)]
            self.fields[:] = chain.from_iterable(zip(*lists, strict=True))
            self.marks[:] = [mark // self.width * width for mark in self.marks]
        self._sides, self.width = sides, width
        source = Source(sides[0], sides[1], self._generation)
        self._globals |= source.globals
        # A copy, since Python tunes a code object to the globals that it runs with.
        self.write.__code__ = _compiled(str(source)).replace()

    def _columns(self, end: int) -> Iterator[list[Any]]:
        return (self.fields[place : end : self.width] for place in range(self.width))

    def cut(self, place: int) -> None:
        del self.fields[place:]

    def drain(self) -> Pairs:
        lists = self._columns(end := len(self.fields))
        pairs = Pairs(*(_column(side, lists) for side in self._sides))
        del self.fields[:end]
        if is_marked(kind := pairs.values.type) and any(field.type == OBJECT for field in kind):
            self._adopt([self._sides[0], object])  # One pickle is quicker than one for each field.
        return pairs


@lru_cache
def _compiled(source: str) -> CodeType:
    made: dict[str, Any] = {}
    # The name puts its frames among the library's, which messages leave out.
    exec(compile(source, f"{__file__}:write", "exec"), made)
    code: CodeType = made["write"].__code__
    return code


def _regrouped(old: Shape, new: Shape, lists: Iterator[list[Any]]) -> list[list[Any]]:
    """The lists for a wider shape. What that no longer takes apart is put together."""
    if not isinstance(old, Compound):
        return [next(lists)]
    parts = zip(old.parts, new.parts if isinstance(new, Compound) else repeat(object), strict=False)
    fields = [items for part in parts for items in _regrouped(*part, lists)]
    if isinstance(new, Compound):
        return fields
    return [list(map(snapshot, old.form.put_together(map(thawed, items) for items in fields)))]


def _column(shape: Shape, lists: Iterator[list[Any]]) -> Array:
    if isinstance(shape, Compound):
        return shape.form.column([_column(part, lists) for part in shape.parts])
    return from_python(next(lists), () if shape in (object, Atom) else {shape})
