"""Each name's mean score, from lines of `name subject score`."""

from collections.abc import Iterable

from mr_dask import Combiner, Context, Job, Mapper, Reducer

# A mean of means is wrong, so a sum and a count travel together.
Tally = tuple[float, int]


def add_up(tallies: Iterable[Tally]) -> Tally:
    total, count = 0.0, 0
    for score, scores in tallies:
        total += score
        count += scores
    return total, count


class Scores(Mapper):
    def map(self, key: int, value: str, context: Context) -> None:
        if fields := value.split():
            name, _subject, score = fields
            context.write(name, (float(score), 1))


class AddUp(Combiner):
    def reduce(self, key: str, values: Iterable[Tally], context: Context) -> None:
        context.write(key, add_up(values))


class Divide(Reducer):
    def reduce(self, key: str, values: Iterable[Tally], context: Context) -> None:
        total, count = add_up(values)
        context.write(key, total / count)


job = Job(mapper=Scores, combiner=AddUp, reducer=Divide)

if __name__ == "__main__":
    job.main()
