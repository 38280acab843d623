"""Each student's mean score, from a table such as lines of `name subject score`."""

from mr_dask import Batch, Context, Job, Mapper, Mean
from pipelines import DATA


class Scores(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        context.write_batch(batch.keys, batch.values)


job = Job(
    input_format="table",
    mapper=Scores,
    reducer=Mean(),
    columns={"name": str, "average": float},
    name="average",
)

if __name__ == "__main__":
    job.main(sample=DATA / "scores.txt")
