"""Each year's highest temperature, in tenths of a degree, from NOAA's fixed-width records."""

from collections.abc import Iterable

from mr_dask import Context, Job, Mapper, Reducer

MISSING = 9999


class Readings(Mapper):
    def map(self, key: int, value: str, context: Context) -> None:
        tenths = int(value[87:92])
        if tenths == MISSING:
            context.increment("Readings left out", "Missing")
        elif value[92] not in "01459":
            context.increment("Readings left out", "Doubtful quality")
        else:
            context.write(value[15:19], tenths)


class Highest(Reducer):
    def reduce(self, key: str, values: Iterable[int], context: Context) -> None:
        context.write(key, max(values))


job = Job(mapper=Readings, combiner=Highest, reducer=Highest)

if __name__ == "__main__":
    job.main()
