"""Each student's mean score, from lines of `name subject score` or a table with a header."""

from mr_dask import Batch, CommandLine, Context, Input, Job, Mapper, Mean, Table
from pipelines import DATA

TABLE = Table(
    key_words=["name", "student", "姓名", "学生"],
    value_words=["score", "grade", "mark", "point", "成绩", "分数"],
    vague_words=["grade"],  # It may also be a year of school.
)


class Scores(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        names, scores = batch.keys, batch.values
        context.write_batch(names, scores)


job = Job(
    input_format=TABLE,
    mapper=Scores,
    reducer=Mean(),
    columns={"name": str, "average": float},
    name="average",
)


def with_flags(command: CommandLine) -> None:
    if command.args.input_format not in (None, "table", "csv", "tsv"):
        command.error("this job reads tables of text, such as CSV: leave out --input-format")
    command.finish(job, Input(command.inputs, format=TABLE.with_flags(command.args)))


if __name__ == "__main__":
    job.main(sample=DATA / "scores.txt", options=TABLE.add_flags, steps=with_flags)
