"""What a job wrote, and how it went."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from mr_dask import storage
from mr_dask.api import JobSpec
from mr_dask.counters import Grouped
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.formats import parts
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.parts.naming import named
from mr_dask.records import Array, Pairs, columns
from mr_dask.records.inference import plain
from mr_dask.records.pickling import Classes
from mr_dask.tasks.load import Load


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """It iterates as `(key, value)` pairs, part by part, and can be another job's input.

    `output` is the folder, or None if the job was given none: its parts then last as long as the
    result does. `seconds` has the time of each phase, and `notes` what the summary pointed out.
    """

    spec: JobSpec
    output: str | None
    counters: Grouped
    seconds: Mapping[str, float]
    notes: tuple[str, ...]
    _kind: str
    _written: tuple[tuple[parts.Part, storage.Entry], ...]
    _classes: Classes
    _owner: Any = field(default=None)
    _name: str | None = None
    #: What each reducer was given.
    loads: tuple[Load, ...] = ()
    #: The file that lists the bad records that the job skipped, if it skipped any.
    skipped: str | None = None

    @property
    def written(self) -> list[parts.Part]:
        """Each part's name, URL, rows and size."""
        return [part for part, _ in self._written if part.output == self._name]

    @property
    def parts(self) -> list[str]:
        """The paths or URLs of the part files."""
        return [part.url for part in self.written]

    @property
    def side_outputs(self) -> list[str]:
        return sorted({part.output for part, _ in self._written if part.output})

    def side_output(self, name: str) -> "Result":
        """What was written to a named output. It is empty if nothing was."""
        return replace(self, _name=name, loads=(), spec=self.spec.changed(columns=None))

    def stored(self) -> tuple[Format, list[Piece], Classes]:
        """How to read the parts back."""
        files = [
            Piece(entry, storage.shown(entry.url) if self.output else part.name, 0, entry.size)
            for part, entry in self._written
            if part.output == self._name and part.rows
        ]
        return parts.reader(self._kind, self.written, self.spec), files, self._classes

    def batches(self) -> Iterator[Pairs]:
        """The pairs as Arrow columns, a few megabytes at a time."""
        form, files, _ = self.stored()
        settings = replace(self.spec.settings, split_size=2**62)
        for split in form.splits(files, settings):
            for piece in split:
                for batch in form.read(piece, Reading("utf-8", lambda *_: None, lambda _: None)):
                    yield batch.pairs()

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for pairs in self.batches():
            with self._classes.in_use():
                items = iter(pairs)
            yield from items

    def __len__(self) -> int:
        return sum(part.rows for part in self.written)

    def __repr__(self) -> str:
        where = f" in {storage.shown(self.output)}" if self.output else ""
        pairs = "pair" if len(self) == 1 else "pairs"
        return f"<Result of {self.spec.name}: {len(self):,} {pairs}{where}>"

    def _repr_html_(self) -> str:
        from mr_dask.run.display import result_html

        return result_html(self)

    def _columns(self) -> dict[str, Array]:
        try:
            return named(Pairs.concat(list(self.batches())), self.spec.columns)[0]
        except BadRecord as error:
            raise JobFailed(f"{error}.") from None

    def to_arrow(self) -> Any:
        """All pairs as a `pyarrow.Table`. Its columns are "key" and "value", or the job's."""
        with self._classes.in_use():
            try:
                return pa.table({name: plain(a) for name, a in self._columns().items()})
            except BadRecord as error:
                raise JobFailed(f"{error}. `to_pandas` takes any value.") from None

    def to_pandas(self) -> Any:
        """The same as a DataFrame, with each value exactly as it was written."""
        import pandas as pd

        def series(column: Array) -> Any:
            kind = column.type
            if column.null_count or kind == columns.OBJECT or pa.types.is_nested(kind):
                return pd.Series(columns.to_python(column), dtype=object)
            return column.to_pandas()

        with self._classes.in_use():
            return pd.DataFrame({name: series(column) for name, column in self._columns().items()})
