"""Read a file as tasks do, without a job round them."""

from mr_dask.config import Settings
from mr_dask.formats import cells, quoting
from mr_dask.formats.base import Reading
from mr_dask.formats.listing import list_files


def scan_in_windows(size, monkeypatch):
    """Treat short lines as very long ones are treated."""
    for module in (quoting, cells):
        monkeypatch.setattr(module, "WINDOW", size)


def read(form, path, split_size=2**30, encoding="utf-8"):
    """The records as (line, key, value), the rejected ones as (line, reason), and the notes."""
    files = list_files([path], False, print)
    records, rejected, notes, counted = [], [], [], 0
    for split in form.splits(files, Settings(encoding=encoding, split_size=split_size)):
        for piece in split:
            first = form.lines_before(piece, encoding) + 1
            assert first == counted + 1  # Skipped records are placed by the tasks' own counts.

            def reject(line, _, reason, first=first):
                rejected.append((first + line, reason))

            reading = Reading(encoding, reject, notes.append)
            for batch in form.read(piece, reading):
                records += zip((batch.lines + first).tolist(), *batch.records(), strict=True)
            counted += reading.lines
    return records, sorted(rejected), notes
