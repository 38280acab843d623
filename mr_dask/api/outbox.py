"""What a step has written and the engine has not yet taken."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sized
from sys import getsizeof
from typing import Any

import numpy as np

from mr_dask.api.lists import Lists
from mr_dask.api.threads import TaskLock, exclusive
from mr_dask.config import BATCH_BYTES, OBJECT_ROWS
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.records import Pairs, from_python, to_python

_HELD_BYTES = 8 * BATCH_BYTES
_LOOK_EVERY = 256
# So many side outputs each hold as much as the main output. More of them share that room.
_ROOMY_OUTPUTS, _LEAST_ROWS = 4, 128


def _size_of(item: Any) -> int:
    return getsizeof(item) + (sum(map(getsizeof, item)) if type(item) is tuple else 0)


class Outbox:
    """Turns writes into columns, and knows which record wrote each row.

    Rows are numbered from the last `flush`. Before each record the engine appends `len(fields)`
    to `marks`, which is all that a record costs.
    """

    def __init__(self, deliver: Callable[[Pairs], None], lock: TaskLock) -> None:
        self._lists = lists = Lists(self._make_room, lock)
        self.write, self.fields, self.marks, self.lock = (
            lists.write,
            lists.fields,
            lists.marks,
            lock,
        )
        self.written = 0
        self._limit, self._unsealed_bytes = 16, 0
        self._deliver = deliver
        self._held: list[Pairs] = []
        self._held_bytes = 0
        self._sealed_marks: list[tuple[int, int, list[int]]] = []
        self._placed_marks: list[int] = []
        self._sealed_records = self._sealed = self._delivered = 0
        #: What a delivery has raised. `flush` raises it again.
        self.failure: BaseException | None = None

    @property
    def _share(self) -> float:
        """How much of the usual memory this may take."""
        return 1

    def _make_room(self, fields: tuple[Any, ...]) -> int:
        """The limit follows the size of earlier pairs, and later ones may be far larger."""
        size, most_bytes = sum(map(_size_of, fields)), int(BATCH_BYTES * self._share)
        if len(self._lists) >= self._limit or self._unsealed_bytes >= 2 * most_bytes:
            self._seal()
        room = max(0, min(_LOOK_EVERY, self._limit - len(self._lists) - 1, most_bytes // size))
        # The room is for short pairs. A long one comes here, whatever room there is.
        self._unsealed_bytes += size
        return room

    def _seal(self) -> None:
        if marks := self.marks.copy():
            self._sealed_marks.append((self._sealed, self._lists.width, marks))
            self._sealed_records += len(marks)
            del self.marks[: len(marks)]
        if self.fields:
            pairs, self._unsealed_bytes = self._lists.drain(), 0
            rows = max(int(OBJECT_ROWS * self._share), _LEAST_ROWS)
            self._limit = min(8 * self._limit, pairs.rows_in(int(BATCH_BYTES * self._share)), rows)
            self._hold(pairs)

    @property
    def _firsts(self) -> list[int]:
        """The first row of each sealed record. Most batches never need to know."""
        for before, width, marks in self._sealed_marks:
            self._placed_marks += [before + mark // width for mark in marks]
        self._sealed_marks.clear()
        return self._placed_marks

    @exclusive
    def write_pairs(self, pairs: Pairs) -> None:
        self._seal()
        if len(pairs):
            self._hold(pairs)

    def _hold(self, pairs: Pairs) -> None:
        self._held.append(pairs)
        self._sealed += len(pairs)
        self._held_bytes += pairs.nbytes
        if self._held_bytes > _HELD_BYTES * self._share:
            # The current record's rows stay, if they can, so that it may yet be skipped.
            self._send(self._firsts[-1] if self._firsts else self._sealed)
            if self._held_bytes > _HELD_BYTES * self._share // 2:
                self._send(self._sealed)

    def _send(self, upto: int) -> None:
        # This may run inside the user's `try`. `flush` raises again whatever that swallows.
        try:
            sent, self._held = self._divide(upto)
            small = self._held_bytes < len(sent) * BATCH_BYTES // 4
            self._held_bytes = sum(pairs.nbytes for pairs in self._held)
            for pairs in [Pairs.concat(sent)] if len(sent) > 4 and small else sent:
                self._deliver(pairs)
                self._delivered += len(pairs)
                self.written += len(pairs)
        except BaseException as error:
            if isinstance(error, BadRecord) and error.row is not None:
                error.row += self._delivered
            self.failure = error
            raise

    def _divide(self, row: int) -> tuple[list[Pairs], list[Pairs]]:
        """The held rows before `row`, and the others."""
        before, after = [], []
        left = row - self._delivered
        for pairs in self._held:
            if left > 0:
                before.append(pairs if left >= len(pairs) else pairs.slice(0, left))
            if left < len(pairs):
                after.append(pairs if left <= 0 else pairs.slice(left, len(pairs)))
            left -= len(pairs)
        return before, after

    @property
    def records(self) -> int:
        """How many records have begun since the last flush."""
        return self._sealed_records + len(self.marks)

    def record_of(self, row: int) -> int:
        return bisect_right(self._firsts, row) - 1

    @exclusive
    def take_back(self) -> None:
        """Forget what the current record wrote."""
        if self.marks:
            if len(self.fields) > self.marks[-1]:
                self._check_one_thread()
                self._lists.cut(self.marks[-1])
            return
        first = self._firsts[-1] if self._firsts else 0
        if first < self._sealed or self.fields:
            self._check_held(first)
            self._lists.cut(0)
            self._held, self._sealed = self._divide(first)[0], first

    def _check_one_thread(self) -> None:
        if self.lock.is_shared:
            raise JobFailed(
                "A record cannot be skipped once the step's own threads write, as nothing tells "
                "which record wrote which pair. Leave the record out with `return` instead."
            )

    def _check_held(self, row: int) -> None:
        self._check_one_thread()
        if row < self._delivered:
            raise JobFailed("A record wrote megabytes before it was skipped. Skip it first.")

    @exclusive
    def misfits(self, validate: Callable[[Pairs], None]) -> dict[int, BadRecord]:
        """The records that wrote a held pair which `validate` refuses."""
        self._seal()
        pairs, found = Pairs.concat(self._held), {}
        unchecked = [(0, len(pairs))]
        while unchecked:
            start, stop = unchecked.pop()
            try:
                if start < stop:
                    validate(pairs.slice(start, stop))
            except BadRecord as error:
                row = start + (error.row or 0)
                found[self.record_of(self._delivered + row)] = error
                unchecked += [(start, row), (row + 1, stop)]
        return found

    @exclusive
    def drop(self, records: list[int]) -> None:
        """Forget what these records wrote. Only a flush may follow."""
        self._seal()
        edges = [*self._firsts, self._sealed]
        kept = np.ones(self._sealed, bool)
        for record in records:
            if edges[record] < edges[record + 1]:
                self._check_held(edges[record])
                kept[edges[record] : edges[record + 1]] = False
        pairs = Pairs.concat(self._held).take(np.flatnonzero(kept[self._delivered :]))
        self._held = [Pairs(*(from_python(to_python(side)) for side in (pairs.keys, pairs.values)))]
        self._sealed = self._delivered + len(pairs)

    @exclusive
    def flush(self) -> None:
        if self.failure:
            raise self.failure
        self._seal()
        self._send(self._sealed)
        self._sealed_marks, self._placed_marks = [], []
        self._sealed_records = self._sealed = self._delivered = 0


class SideOutbox(Outbox):
    """The outbox of a side output. A task may have thousands, so it marks only its own records.

    Its methods take and give the numbers that `main` has for records. `siblings` are all of the
    task's side outboxes.
    """

    def __init__(self, deliver: Callable[[Pairs], None], main: Outbox, siblings: Sized) -> None:
        super().__init__(deliver, main.lock)
        self._main, self._siblings = main, siblings
        self._numbers: list[int] = []

    @property
    def _share(self) -> float:
        return min(1, _ROOMY_OUTPUTS / len(self._siblings))

    def _has_current_record(self) -> bool:
        return self._numbers[-1:] == [self._main.records - 1]

    def mark(self) -> None:
        """Called before each write, with the lock held."""
        if not self._has_current_record():
            self._numbers.append(self._main.records - 1)
            self.marks.append(len(self.fields))

    def record_of(self, row: int) -> int:
        return self._numbers[own] if (own := super().record_of(row)) >= 0 else -1

    def take_back(self) -> None:
        if self._has_current_record():
            super().take_back()

    def drop(self, records: list[int]) -> None:
        places = ((bisect_left(self._numbers, record), record) for record in records)
        if own := [at for at, record in places if self._numbers[at : at + 1] == [record]]:
            super().drop(own)

    @exclusive
    def flush(self) -> None:
        if self._numbers or self.fields or self.failure:
            super().flush()
            self._numbers.clear()
