"""Pickles of single keys and values.

A class from the user's script cannot be imported on a worker, and each task has its own copy of
it. So a pickle names such a class by a token, which the task's `Classes` resolves.
"""

import io
import pickle
from collections.abc import Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache
from types import FunctionType
from typing import Any

import cloudpickle

from mr_dask.scoping import scoped


def token_of(cls: type) -> str:
    return f"{cls.__qualname__}@{id(cls):x}"


class Classes:
    """The classes that pickles may name. The client `learns` those of the data that it is given."""

    def __init__(self, by_token: Mapping[str, type] | None = None, learns: bool = False) -> None:
        self.by_token = dict(by_token or {})
        self.tokens = {cls: token for token, cls in self.by_token.items()}
        self.learns = learns
        self.awkward: set[type] = set()  # Types that plain pickle has failed on.
        self.idle: list[_Pickler] = []

    def in_use(self) -> AbstractContextManager[None]:
        return scoped(_current, self)


_current: ContextVar[Classes] = ContextVar("classes")
_NONE = Classes()


def current() -> Classes:
    return _current.get(_NONE)


def _resolve(token: str) -> type:
    return _current.get().by_token[token]


def _name_of(cls: type) -> tuple[Any, ...]:
    return cls.__module__, cls.__qualname__, getattr(cls, "_fields", None)


_pickled_class = lru_cache(cloudpickle.dumps)
_unpickled_class = lru_cache(pickle.loads)


def _namesake(name: tuple[Any, ...], pickled: bytes) -> Any:
    """For a Bag's items, which Dask made: the task's own copy of their class, if it has one."""
    copies = [cls for cls in current().tokens if _name_of(cls) == name]
    return copies[0] if len(copies) == 1 else _unpickled_class(pickled)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, classes: Classes) -> None:
        self._classes, self._stream = classes, io.BytesIO()
        super().__init__(self._stream)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        data = self._stream.getvalue()
        self._stream.seek(0)
        self._stream.truncate()
        self.clear_memo()
        self.globals_ref.clear()
        return data

    def reducer_override(self, obj: Any) -> Any:
        classes = self._classes
        if obj is _resolve or obj is _namesake or not isinstance(obj, type | FunctionType):
            return NotImplemented
        if isinstance(obj, type):
            if classes.learns and obj not in classes.tokens:
                classes.tokens[obj] = token_of(obj)
                classes.by_token[token_of(obj)] = obj
            if obj in classes.tokens:
                return _resolve, (classes.tokens[obj],)
            if classes is _NONE and obj.__module__ != "builtins":
                return _namesake, (_name_of(obj), _pickled_class(obj))
        return super().reducer_override(obj)


def dumps(value: object) -> bytes:
    classes = current()
    if classes is not _NONE and not classes.learns and type(value) not in classes.awkward:
        try:
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, AttributeError):
            classes.awkward.add(type(value))
    # Making a pickler takes longer than using one. A thread takes one out for as long as it must.
    pickler = classes.idle.pop() if classes.idle else _Pickler(classes)
    data = pickler.dumps(value)
    classes.idle.append(pickler)
    return data
