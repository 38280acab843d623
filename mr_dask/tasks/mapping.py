"""Drive a mapper over a split, and find the record when it fails."""

import json
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from mr_dask.api import Context, Task
from mr_dask.api.context import Skip, Stopped
from mr_dask.api.steps import entry_point
from mr_dask.config import OBJECT_ROWS
from mr_dask.counters import BAD_RECORDS
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.formats.base import Piece, Reading, Split
from mr_dask.records import Batch, Numbers
from mr_dask.records.batch import Misfit
from mr_dask.tasks import blame
from mr_dask.tasks.attempt import Attempt, StartAgain, is_interrupt
from mr_dask.tasks.driver import Driver
from mr_dask.tasks.outputs import Sink
from mr_dask.tasks.parcel import unpack
from mr_dask.tasks.work import Report


class Mapping(Driver):
    """`deliver` takes the mapper's pairs. `validate` fails as it would, and keeps nothing."""

    def __init__(self, attempt: Attempt, split: Split, deliver: Sink, validate: Sink) -> None:
        self._attempt, self._split, self._validate = attempt, split, validate
        self._source = attempt.program.sources[split.source]
        super().__init__(self._source.mapper, attempt.context(deliver), "mapper")
        self._allowed = attempt.spec.settings.skip_bad_records
        self._batch: Batch | None = None
        self._log: tuple[str, IO[bytes]] | None = None
        self._piece_lines: list[tuple[int, str, int, int]] = []
        self._scout: _Scout | None = None
        self._enter(split.pieces[0] if split.pieces else None)

    def run(self, most_batches: int | None = None) -> Report:
        """The report has what is needed to place the records that were skipped."""
        method = entry_point(self.step)
        self.setup()
        batches = self._batches(most_batches)
        try:
            if method == "map_stream":
                with self.calling(method):
                    self.write_any(self.step.map_stream(self.guarded(batches), self.context))
            else:
                feed = self._by_record() if method == "map" else self._by_batch
                for batch in batches:
                    self._batch = batch
                    feed(batch)
                self._batch = None
        finally:
            if not batches.gi_running:
                batches.close()
        self.cleanup()
        self._attempt.count("Map output records", self.context.outbox.written)
        logs = (self._log[0],) if self._log else ()
        return Report(bad_record_logs=logs, piece_lines=tuple(self._piece_lines))

    def _enter(self, piece: Piece | None) -> None:
        if piece:
            self._piece = piece
            self.context.input_file = piece.file.url
            self.task.input_range = (piece.start, piece.end)

    def _batches(self, most: int | None) -> Any:
        attempt = self._attempt
        attempt.count("Map input records", 0)
        for piece in self._split.pieces:
            self._enter(piece)
            reading = Reading(
                self._source.encoding, self._reject, attempt.notes.append, attempt.spec.conf
            )
            for batch in self._source.format.read(piece, reading):
                self.task.beat()
                if len(batch):
                    attempt.count("Map input records", len(batch))
                    yield batch
                if most is not None and (most := most - 1) == 0:
                    return
            if self._allowed and piece.end < piece.file.size:
                self._piece_lines.append(
                    (self._split.source, piece.file.url, piece.start, reading.lines)
                )

    def _by_record(self) -> Callable[[Batch], None]:
        function, with_context = self.per_record("map")
        context, write_all = self.context, self.write_all
        marks, written = context.outbox.marks, context.outbox.fields

        def feed(batch: Batch) -> None:
            for start in range(0, len(batch), OBJECT_ROWS):
                call(batch, *self._objects(batch.take(slice(start, start + OBJECT_ROWS))))
            if self._allowed:
                self._leave_out_unwritable(batch)
            self.flush()

        def call(batch: Batch, keys: list[Any], values: list[Any]) -> None:
            rest = iter(values)
            self.task.pending = (values, rest)
            self.task.beat()
            for key, value in zip(keys, rest, strict=False):
                marks.append(len(written))
                try:
                    pairs = function(key, value, context) if with_context else function(key, value)
                    if pairs is not None:
                        write_all(pairs)
                except BaseException as error:
                    self.check(error)
                    self._leave_out(batch, context.outbox.records - 1, error)
                    self.take_back()

        return feed

    def _objects(self, batch: Batch) -> tuple[list[Any], list[Any]]:
        """Parquet can hold what Python cannot, such as the year 10000."""
        try:
            return batch.records()
        except (ValueError, OverflowError) as error:
            for rows in np.array_split(np.arange(len(batch)), 2) if len(batch) > 1 else ():
                self._objects(batch.take(rows))
            raise blame.failure(self._place(int(batch.lines[0])), blame.reason_of(error)) from None

    def _leave_out_unwritable(self, batch: Batch) -> None:
        """Skip the records whose pairs are bad, such as a NaN for an aggregate."""
        self.check()
        bad = self.context.outbox.misfits(self._validate)
        for record in sorted(bad):
            self._leave_out(batch, record, bad[record])
        for outbox in self.context.outboxes() if bad else ():
            outbox.drop(list(bad))

    def _by_batch(self, batch: Batch) -> None:
        if self._attempt.careful:
            good = np.ones(len(batch), bool)
            for row, error in self._bad_rows(batch):
                self._leave_out(batch, row, error)
                good[row] = False
            if not good.any():
                return
            self._batch = batch = batch if good.all() else batch.take(np.flatnonzero(good))
        try:
            _map_batch(self.step, batch, self.context)
        except BaseException as error:
            self.check(error)
            raise self._batch_failure(batch, error) from None
        self.flush()

    def _batch_failure(self, batch: Batch, error: BaseException) -> BaseException:
        # The mapper has seen records that it will see again, so its state is lost.
        if not self._attempt.careful and (self._allowed or isinstance(error, Skip)):
            return StartAgain()
        for row, own_error in self._bad_rows(batch):
            return self._failure_at(int(batch.lines[row]), batch.record(row), own_error)
        if isinstance(error, Misfit) and error.row is not None and error.row < len(batch):
            return blame.failure(
                self._place(int(batch.lines[error.row])), error, record=batch.record(error.row)
            )
        where = f"{self._place(int(batch.lines[0]))} and the {len(batch) - 1} records after it"
        return blame.failure(where, error)

    def _bad_rows(self, batch: Batch) -> Iterator[tuple[int, BaseException]]:
        if self._scout is None:
            self._scout = _Scout(self._attempt, self._split.source, self._validate)
        return self._scout.bad_rows(batch, np.arange(len(batch)), self.context.input_file)

    def unwritable(self, record: int, error: BadRecord) -> BaseException:
        batch = self._batch
        if batch is not None and entry_point(self.step) == "map_batch":
            return self._batch_failure(batch, error)
        if batch is None or record < 0:
            return super().unwritable(record, error)
        return self._failure_at(int(batch.lines[record]), batch.record(record), error)

    def _leave_out(self, batch: Batch, row: int, error: BaseException) -> None:
        line = int(batch.lines[row])
        if isinstance(error, Skip):
            self.count_skip(error)
        elif isinstance(error, Exception) and not isinstance(error, MemoryError):
            self._reject(line, batch.record(row), error)
        else:
            raise self._failure_at(line, batch.record(row), error) from None

    def _reject(self, line: int, record: str | bytes, error: BaseException | str) -> None:
        if self.task.counters.get(BAD_RECORDS, 0) >= self._allowed:
            raise self._failure_at(line, record, error) from None
        self.task.counters[BAD_RECORDS] += 1
        if self._attempt.work.folder is None:
            return
        self._log = self._log or self._attempt.create(self._attempt.work.folder)
        text = record if isinstance(record, str) else record.decode(errors="surrogateescape")
        reason = error if isinstance(error, str) else blame.reason_of(error)
        piece, source = self._piece, self._split.source
        entry = [source, piece.file.url, piece.start, piece.name, line, text, reason]
        self._log[1].write(json.dumps(entry).encode() + b"\n")

    def _place(self, line: int) -> str:
        form = self._source.format
        before = form.lines_before(self._piece, self._source.encoding)
        return blame.place(self._piece.name, form.unit, before + line + 1)

    def _failure_at(self, line: int, record: str | bytes, error: BaseException | str) -> JobFailed:
        over = self._allowed and self.task.counters.get(BAD_RECORDS, 0) >= self._allowed
        limit = over_limit(self._allowed) if over else None
        return blame.failure(self._place(line), error, record=record or "(empty)", limit=limit)


def over_limit(allowed: int) -> str:
    return f"this is one bad record more than --skip-bad-records {allowed} allows"


def _map_batch(mapper: Any, batch: Batch, context: Context) -> None:
    if mapper.map_batch(batch, context) is not None:
        raise JobFailed("map_batch neither returns nor yields: it calls context.write_batch.")


class _Scout:
    """A second copy of a batch mapper, which is tried on ever smaller parts of a batch."""

    def __init__(self, attempt: Attempt, source: int, validate: Sink) -> None:
        self._attempt, self._validate = attempt, validate
        self._mapper = unpack(attempt.work.parcel)[0].sources[source].mapper
        Driver(self._mapper, self._context(None), "mapper").setup()

    def _context(self, input_file: str | None) -> Context:
        real = self._attempt.task
        task = Task("map", real.number, side_files=real.side_files, stopping=real.stopping)
        context = Context(task, self._attempt.spec.conf, self._validate, lambda _: lambda _: None)
        context.input_file = input_file
        return context

    def bad_rows(
        self, batch: Batch, rows: Numbers, input_file: str | None
    ) -> Iterator[tuple[int, BaseException]]:
        self._attempt.task.beat()
        context = self._context(input_file)
        try:
            _map_batch(self._mapper, batch.take(rows), context)
            context.outbox.flush()
            return
        except BaseException as error:
            if isinstance(error, Stopped) or is_interrupt(error):
                raise
            failure = error
        if len(rows) == 1:
            yield int(rows[0]), failure
        else:
            for half in np.array_split(rows, 2):
                yield from self.bad_rows(batch, half, input_file)
