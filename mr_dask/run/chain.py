"""What the earlier jobs of a chain hand on to the output of its last."""

import re
import shutil
from dataclasses import dataclass, field

from mr_dask import storage
from mr_dask.api import JobSpec
from mr_dask.errors import BadRecord
from mr_dask.formats.parts import Part
from mr_dask.run.result import Result
from mr_dask.tasks import blame
from mr_dask.tasks.outputs import OpenPart


@dataclass
class Chain:
    """The results so far that list skipped records, and the side outputs that no job has read."""

    skipping: list[Result] = field(default_factory=list)
    side_outputs: list[tuple[str, Result]] = field(default_factory=list)

    def add(self, result: Result) -> None:
        if result.skipped:
            self.skipping.append(result)
        self.side_outputs += [(name, result.side_output(name)) for name in result.side_outputs]

    def note_input(self, result: Result) -> None:
        """A side output that a later job reads is a step on the way, and no part of the output."""
        self.side_outputs = [side for side in self.side_outputs if side[1].parts != result.parts]

    def write_skipped(self, url: str, own_log: str | None) -> None:
        """Write all lists of skipped records as one file, that of the last job last."""
        with storage.open_file(url, "wb") as joined:
            for log in filter(None, [*(result.skipped for result in self.skipping), own_log]):
                with storage.open_file(log) as stream:
                    shutil.copyfileobj(stream, joined)

    def write_side_outputs(self, spec: JobSpec, folder: str, own: list[Part]) -> list[Part]:
        """One part for each, in the format of the last job and numbered after its `own` parts."""
        written: list[Part] = []
        for name, result in self.side_outputs:
            taken = (re.findall(r"\d{5,}", p.name)[-1] for p in own + written if p.output == name)
            number = max(map(int, taken), default=-1) + 1
            url = storage.join(folder, f"earlier-{len(written)}")
            with storage.open_file(url, "wb") as stream, result.stored()[2].in_use():
                part = OpenPart(name, spec.output_format, spec, url, stream)
                try:
                    for pairs in result.batches():
                        part.write(pairs)
                except BadRecord as error:
                    where = f"The side output {name} of {result.spec.name}"
                    raise blame.failure(where, error) from None
                written.append(part.finish("reduce" if result.spec.reducers else "map", number))
        return written
