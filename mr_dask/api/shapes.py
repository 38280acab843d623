"""The shape of what a step writes, and the source of a `write` for that shape.

`write` is the hottest function of a record job, so it is compiled for the pairs that the step has
written so far, much as `dataclasses` compiles an `__init__`. No user's text enters the source.
"""

from dataclasses import dataclass
from operator import length_hint
from typing import Any, TypeAlias

from mr_dask.records.columns import ATOMS, snapshot
from mr_dask.records.forms import Form

# For a key or a value. Each part indents the source, and Python allows 100 levels.
_MOST_PARTS = 24
# A pair with a field of this length takes the slow way, where its size is counted.
_LONG_FIELD = 4096


class Atom:
    """The shape of a mix of types that cannot change."""


@dataclass(frozen=True)
class Compound:
    form: Form
    parts: "tuple[Shape, ...]"


#: A type that cannot change, `Atom`, a `Compound`, or `object` for all else.
Shape: TypeAlias = type | Compound


def shape_of(item: Any, is_key: bool, room: int = _MOST_PARTS) -> Shape:
    """Keys are sorted by their columns, so of those only plain tuples are taken apart."""
    if type(item) in ATOMS:
        return type(item)
    if (is_key and type(item) is not tuple) or not (apart := Form.taken_apart(item, room - 1)):
        return object
    form, fields = apart
    parts, room = [], room - 1 - len(fields)
    for field in fields:
        parts.append(shape_of(field, is_key, room + 1))
        room -= _size(parts[-1]) - 1
    return _compound(form, tuple(parts))


def _compound(form: Form, parts: tuple[Shape, ...]) -> Shape:
    """Fields that can change may share an object, or hold their owner. Only pickle keeps that."""
    return Compound(form, parts) if form.cls is tuple or all(map(_is_fixed, parts)) else object


def _is_fixed(shape: Shape) -> bool:
    if isinstance(shape, Compound):
        return issubclass(shape.form.cls, tuple) and all(map(_is_fixed, shape.parts))
    return shape is not object


def _size(shape: Shape) -> int:
    return 1 + sum(map(_size, shape.parts)) if isinstance(shape, Compound) else 1


def leaves(shape: Shape) -> int:
    return sum(map(leaves, shape.parts)) if isinstance(shape, Compound) else 1


def widened(shape: Shape, other: Shape) -> Shape:
    """The narrowest shape that both fit."""
    if isinstance(shape, Compound) and isinstance(other, Compound) and shape.form == other.form:
        return _compound(shape.form, tuple(map(widened, shape.parts, other.parts)))
    if shape == other:
        return shape
    return Atom if all(it is Atom or it in ATOMS for it in (shape, other)) else object


class Source:
    """`write`, and the globals that it needs, but for `extend`, `refill`, `widen` and the room.

    A pair's fields are added in one step, so that those of two threads never mix. The room has a
    name for each `generation` of the source, so that a thread which is still in an earlier
    `write` finds none.

    >>> print(Source(str, shape_of((1.5, {1}), is_key=False), generation=1))
    def write(key, value):
     if type(key) is type_key:
      if type(value) is type_value and len(value) == 2:
       value_0, value_1, = value
       if type(value_0) is type_value_0:
        kept2 = value_1 if type(value_1) in ATOMS else snapshot(value_1)
        pair = key, value_0, kept2
        if len(key) < 4096 and length_hint(kept2) < 4096:
         for _ in room1: return extend(pair)
        return refill(pair, 1, key, value)
     widen(key, value)
    """

    def __init__(self, key: Shape, value: Shape, generation: int) -> None:
        self.globals: dict[str, Any] = {
            "ATOMS": ATOMS,
            "snapshot": snapshot,
            "length_hint": length_hint,
        }
        self._generation = generation
        self._checks: list[str] = []
        self._snapshots: list[str] = []
        self._leaves: list[str] = []
        self._lengths: list[str] = []
        self._add("key", key)
        self._add("value", value)

    def __str__(self) -> str:
        pair = f"pair = {', '.join(self._leaves)}"
        lines, depth = ["def write(key, value):"], 1
        for line in [*self._checks, *self._snapshots, pair]:
            lines.append(" " * depth + line)
            depth += line.endswith(":")
        is_short = " and ".join(f"{length} < {_LONG_FIELD}" for length in self._lengths)
        ending = [
            f"if {is_short or True}:",
            f" for _ in room{self._generation}: return extend(pair)",
            f"return refill(pair, {self._generation}, key, value)",
        ]
        return "\n".join([*lines, *(" " * depth + line for line in ending), " widen(key, value)"])

    def _add(self, name: str, shape: Shape) -> None:
        if isinstance(shape, Compound):
            self._take_apart(name, shape)
        elif shape is object:
            self._leaves.append(kept := f"kept{len(self._leaves)}")
            self._lengths.append(f"length_hint({kept})")
            self._snapshots.append(
                f"{kept} = {name} if type({name}) in ATOMS else snapshot({name})"
            )
        else:
            self.globals[f"type_{name}"] = shape
            test = "in ATOMS" if shape is Atom else f"is type_{name}"
            self._checks.append(f"if type({name}) {test}:")
            self._leaves.append(name)
            if shape in (str, bytes, Atom):
                self._lengths.append(f"length_hint({name})" if shape is Atom else f"len({name})")

    def _take_apart(self, name: str, shape: Compound) -> None:
        form, places = shape.form, range(len(shape.parts))
        self.globals[f"type_{name}"] = form.cls
        state = name if form.is_sequence or form.cls is dict else f"{name}.__dict__"
        self._checks.append(f"if type({name}) is type_{name} and len({state}) == {len(places)}:")
        if not form.is_sequence:
            self.globals |= {f"name_{name}_{i}": text for i, text in enumerate(form.names)}
            same = (f"type(n{i}) is str and n{i} == name_{name}_{i}" for i in places)
            self._checks.append(f"{''.join(f'n{i}, ' for i in places)}= {state}")
            self._checks.append(f"if {' and '.join(same)}:")
            state += ".values()"
        self._checks.append(f"{''.join(f'{name}_{i}, ' for i in places)}= {state}")
        for place, part in enumerate(shape.parts):
            self._add(f"{name}_{place}", part)
