"""Count each match of a regular expression, then list the matches by count, the commonest first."""

import argparse
import re
from collections.abc import Iterator

from mr_dask import CommandLine, Context, Job, Mapper, Sum, TotalOrder
from pipelines import DATA


class Matches(Mapper):
    def setup(self, context: Context) -> None:
        self.pattern = re.compile(context.conf["pattern"])

    def map(self, key: int, value: str, context: Context) -> None:
        for match in self.pattern.finditer(value):
            if text := match[0]:
                context.write(text, 1)


def by_count(match: str, count: int) -> Iterator[tuple[tuple[int, str], None]]:
    yield (count, match), None


search = Job(mapper=Matches, reducer=Sum(), conf={"pattern": r"\w+"}, name="grep")
rank = Job(
    mapper=by_count,
    order=("desc", "asc"),
    partitioner=TotalOrder(),
    columns={"count": int, "match": str},
    name="grep rank",
)


def pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pattern", type=pattern, default=r"\w+", help="default: each word")


def steps(command: CommandLine) -> None:
    counts = command.run(search.replace(conf={"pattern": command.args.pattern}), command.inputs)
    command.finish(rank, counts)


if __name__ == "__main__":
    search.main(sample=DATA / "words.txt", options=options, steps=steps)
