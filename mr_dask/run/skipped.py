"""The bad records that a job skipped, with their places in their files."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mr_dask import storage
from mr_dask.errors import printable
from mr_dask.run.plan import Plan
from mr_dask.tasks import blame
from mr_dask.tasks.mapping import over_limit
from mr_dask.tasks.work import Report

_SHOWN = 5


def gather(plan: Plan, report: Report, url: str) -> list[str]:
    """Write the records to one file, and return lines for the summary. One too many fails."""
    allowed, notes = plan.spec.settings.skip_bad_records, []
    with storage.open_file(url, "wb") as out:
        for count, (where, entry) in enumerate(_placed(plan, report)):
            if count == allowed:
                limit = over_limit(allowed)
                raise blame.failure(where, entry["reason"], record=entry["record"], limit=limit)
            if count < _SHOWN:
                notes.append(f"Skipped {where}: {entry['reason']}: {printable(entry['record'])}")
            # A byte that did not decode stands as a lone surrogate, in JSON's own escape.
            out.write(
                json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            )
    return notes


def _placed(plan: Plan, report: Report) -> Iterator[tuple[str, dict[str, Any]]]:
    """Tasks number lines within their pieces: counting from the file's start would reread it."""
    counts: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)
    for source, file, start, lines in report.piece_lines:
        counts[source, file][start] = lines
    piece, before = None, 0
    for log in report.bad_record_logs:
        with storage.open_file(log) as entries:
            for source, file, start, name, line, record, reason in map(json.loads, entries):
                if piece != (piece := (source, file, start)):
                    before = sum(lines for at, lines in counts[source, file].items() if at < start)
                unit, number = plan.sources[source].format.unit, before + line + 1
                entry = {"file": name, unit: number, "reason": reason, "record": record}
                yield blame.place(name, unit, number), entry
