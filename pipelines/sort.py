"""Sort lines by the text before their first tab. The parts, end to end, are in order."""

from mr_dask import Batch, Context, Job, Mapper, TotalOrder, parse
from pipelines import DATA


class KeyedLines(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        # A line with no tab has a null value, which is written without one.
        context.write_batch(*parse.key_value(batch))


job = Job(mapper=KeyedLines, partitioner=TotalOrder(), name="sort")

if __name__ == "__main__":
    job.main(sample=DATA / "rivers.txt")
