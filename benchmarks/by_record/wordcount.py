"""Count words. Unlike the pipeline, `str.split` also cuts at spaces such as U+00A0 and U+3000."""

from collections.abc import Iterable

from mr_dask import Context, Job, Mapper, Reducer


class Tokenize(Mapper):
    def map(self, key: int, value: str, context: Context) -> None:
        for word in value.split():
            context.write(word, 1)


class IntSum(Reducer):
    def reduce(self, key: str, values: Iterable[int], context: Context) -> None:
        context.write(key, sum(values))


job = Job(mapper=Tokenize, combiner=IntSum, reducer=IntSum)

if __name__ == "__main__":
    job.main()
