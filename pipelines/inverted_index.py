"""For each word, the files that hold it, named from the folder that all of them share."""

import os
from collections.abc import Iterable

from mr_dask import Batch, CommandLine, Context, Job, Mapper, Reducer, parse
from pipelines import DATA


class WordsOfFile(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        file = str(context.input_file).removeprefix(context.conf.get("folder", ""))
        context.write_batch(parse.words(batch).unique(), file)


class ListFiles(Reducer):
    def reduce(self, key: str, values: Iterable[str], context: Context) -> None:
        context.write(key, ",".join(sorted(set(values))))


job = Job(
    mapper=WordsOfFile,
    reducer=ListFiles,
    columns={"word": str, "files": str},
    name="inverted_index",
)


def steps(command: CommandLine) -> None:
    shared = os.path.commonprefix(command.input_files())  # noqa: RUF071 (commonpath breaks URLs)
    folder = shared[: shared.rfind("/") + 1]
    command.finish(job.replace(conf={"folder": folder}), command.inputs)


if __name__ == "__main__":
    job.main(sample=DATA / "pages", steps=steps)
