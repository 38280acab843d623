"""The job that faults are done to. It spills, keeps the order of values, and counts.

A task stops at a point such as `map-2` when the folder `-D gate=` holds a file of that name. It
renames the file to `map-2.PID`, and goes on once that is gone.
"""

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from mr_dask import Job, Mapper, Reducer


def reach(point, context):
    time.sleep(float(context.conf.get("pace", 0)))
    if gate := context.conf.get("gate"):
        held = Path(gate, f"{point}-{context.task.number}.{os.getpid()}")
        with suppress(FileNotFoundError):
            held.with_suffix("").rename(held)
            while held.exists():
                time.sleep(0.02)


class Lines(Mapper):
    def map(self, offset, line, context):
        context.increment("victim", "lines")
        for word in line.split():
            context.write(word, f"{offset} {line}")

    def cleanup(self, context):
        reach("map", context)


class Digest(Reducer):
    def setup(self, context):
        reach("reduce", context)

    def reduce(self, word, lines, context):
        context.increment("victim", "words")
        text = "".join(lines)
        yield word, (zlib.crc32(text.encode()), text[:100])

    def cleanup(self, context):
        reach("write", context)  # Most of the part is in its file by now.


job = Job(Lines, Digest, reducers=3, conf={"mapred.max.split.size": 50_000}, files=[__file__])

if __name__ == "__main__":
    job.main(steps=lambda command: print(json.dumps(command.finish(job, command.inputs).counters)))
