"""The best scores in each subject, from lines of `name subject score`. Ties keep their order."""

import argparse
import math
from collections.abc import Iterable
from itertools import islice

from mr_dask import BadRecord, CommandLine, Context, Job, Mapper, Reducer
from pipelines import DATA


class BySubject(Mapper):
    def map(self, key: int, value: str, context: Context) -> None:
        if fields := value.split():
            name, subject, text = fields
            if not math.isfinite(score := float(text)):
                raise BadRecord(f"{text!r} is no score")
            # The score is in the key, so the shuffle sorts by it, and no reducer holds a list.
            context.write((subject, score), (name, score))


class First(Reducer):
    def reduce(
        self, key: tuple[str, float], values: Iterable[tuple[str, float]], context: Context
    ) -> None:
        for value in islice(values, int(context.conf["top"])):
            context.write(key[0], value)


job = Job(
    mapper=BySubject,
    reducer=First,
    group_by=1,
    order=("asc", "desc"),
    conf={"top": 2},
    columns={"subject": str, "name": str, "score": float},
    name="top_n",
)


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--top", type=int, default=2, metavar="N", help="default: 2")


def steps(command: CommandLine) -> None:
    if command.args.top < 1:
        command.error("--top must be 1 or more")
    command.finish(job.replace(conf={"top": command.args.top}), command.inputs)


if __name__ == "__main__":
    job.main(sample=DATA / "scores.txt", options=options, steps=steps)
