"""The highest temperature of each year, in tenths of a degree, from NOAA's weather records."""

from mr_dask import Batch, Context, Job, Mapper, Max, parse
from pipelines import DATA

MISSING = 9999
TRUSTED = "01459"


class Readings(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        records = parse.FixedWidth(parse.non_blank(batch))
        records.integers(15, 19)  # A year that is no number shows a file of another kind.
        tenths = records.integers(87, 92)
        missing = tenths == MISSING
        doubtful = ~missing & ~records.is_one_of(92, TRUSTED)
        context.increment("Readings left out", "Missing", missing.sum())
        context.increment("Readings left out", "Doubtful quality", doubtful.sum())
        good = ~missing & ~doubtful
        context.write_batch(records.text(15, 19, where=good), tenths[good])


job = Job(
    mapper=Readings,
    reducer=Max(),
    columns={"year": str, "temperature": int},
    name="max_temperature",
)

if __name__ == "__main__":
    job.main(sample=DATA / "weather.txt")
