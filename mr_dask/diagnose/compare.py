"""Whether two results are the same, but for their order and the rounding of floats."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

Pair = tuple[Any, Any]

_FLOAT = re.compile(r"([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_RELATIVE = 1e-9
# Six digits are all that awk, printf's %g and 32-bit floats keep of a partial sum.
_SHORT_DIGITS, _SHORT_RELATIVE = 6, 2e-5
# Adding a few thousand floats errs by less than this share of their summed magnitudes.
_CANCELLATION = 1e-12


def _parts(value: Any) -> tuple[Hashable, list[Any]]:
    """A value as a shape, which must match exactly, and the numbers in it, which may be near."""
    numbers: list[Any] = []

    def shape(x: Any) -> Hashable:
        if isinstance(x, int | float | np.integer | np.floating) and not isinstance(x, bool):
            numbers.append(x)
            return float
        if isinstance(x, str | bytes):
            pieces = _FLOAT.split(x if isinstance(x, str) else x.decode("latin-1"))
            numbers.extend(pieces[1::2])
            return isinstance(x, str), *pieces[::2]
        if isinstance(x, complex):
            return complex, shape(x.real), shape(x.imag)
        if isinstance(x, Mapping):
            return dict, *map(shape, sorted(x.items(), key=lambda item: repr(item[0])))
        if isinstance(x, set | frozenset):
            return set, *map(shape, sorted(x, key=repr))
        if isinstance(x, tuple | list | np.ndarray) and getattr(x, "shape", None) != ():
            return type(x).__name__, *map(shape, x)
        if hasattr(x, "to_dict"):  # pandas
            return type(x).__name__, shape(x.to_dict())
        by_id = not any("__eq__" in vars(kind) for kind in type(x).__mro__[:-1])
        if x is not None and (by_id or dataclasses.is_dataclass(x)):
            state = x.__getstate__()
            if state is not None and not isinstance(x, type | Enum):
                return type(x).__name__, shape(state)
        return identity(x)

    return shape(value), numbers


def identity(key: Any) -> Hashable:
    """Something that stands for a key in a dict."""
    try:
        hash(key)
    except TypeError:
        return type(key).__name__, repr(key)
    return key  # type: ignore[no-any-return]


def _floats(numbers: Iterable[Any]) -> Iterator[float]:
    return (float(n) for n in numbers if not _is_whole(n))


def _is_whole(number: Any) -> bool:
    if isinstance(number, str):
        return number.lstrip("+-").isdigit()
    return isinstance(number, int | np.integer)


def _is_short(number: Any) -> bool:
    if isinstance(number, str):
        return len(re.sub(r"[eE].*|\D", "", number).lstrip("0")) <= _SHORT_DIGITS
    return isinstance(number, np.float32 | np.float16)


def _near(a: Any, b: Any, slack: float) -> bool:
    if a == b or (a != a and b != b):
        return True
    if _is_whole(a) and _is_whole(b):
        return False
    relative = _SHORT_RELATIVE if _is_short(a) and _is_short(b) else _RELATIVE
    try:
        return math.isclose(float(a), float(b), rel_tol=relative, abs_tol=slack)
    except OverflowError:
        return False


def rounding_slack(mapped: Iterable[Pair]) -> Callable[[Any], float]:
    """For a key, how far rounding alone can move a sum that cancels to almost nothing."""
    sizes: defaultdict[Hashable, float] = defaultdict(float)
    for key, value in mapped:
        sizes[identity(key)] += sum(abs(x) for x in _floats(_parts(value)[1]) if math.isfinite(x))
    largest = max(sizes.values(), default=0.0)
    return lambda key: _CANCELLATION * sizes.get(identity(key), largest)


def changed_keys(
    first: Sequence[Pair], second: Sequence[Pair], slack: Callable[[Any], float]
) -> Iterator[Any]:
    """The keys of the pairs that have no match in the other result, the smallest first.

    Each takes a search of all like pairs, so they are found only as they are asked for.

    >>> list(changed_keys([("a", 0.1 + 0.2), ("b", 1)], [("b", 2), ("a", 0.3)], lambda key: 0))
    ['b', 'b']
    """
    sides = [[(key, *_parts((key, value))) for key, value in pairs] for pairs in (first, second)]
    exact = [Counter((shape, *numbers) for _, shape, numbers in side) for side in sides]
    odd = []
    for i, side in enumerate(sides):
        spare = exact[i] - exact[1 - i]
        for key, shape, numbers in side:
            if spare[shape, *numbers] > 0:
                spare[shape, *numbers] -= 1
                odd.append((key, i, shape, numbers))
    odd = in_order(odd, lambda pair: pair[0])
    unmatched: defaultdict[Hashable, dict[int, list[Any]]] = defaultdict(dict)
    for row, (_, i, shape, numbers) in enumerate(odd):
        unmatched[i, shape][row] = numbers
    for row, (key, i, shape, numbers) in enumerate(odd):
        if unmatched[i, shape].pop(row, None) is None:
            continue
        others, room = unmatched[1 - i, shape], slack(key)
        matches = (
            other
            for other, theirs in others.items()
            if all(_near(a, b, room) for a, b in zip(numbers, theirs, strict=True))
        )
        if (match := next(matches, None)) is None:
            yield key
        else:
            del others[match]


def in_order(items: Iterable[Any], key: Callable[[Any], Any] = lambda item: item) -> list[Any]:
    items = list(items)
    try:
        return sorted(items, key=key)
    except (TypeError, ValueError):
        return sorted(items, key=lambda item: repr(key(item)))
