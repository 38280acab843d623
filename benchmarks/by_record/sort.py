"""Order lines, across all parts, by the text before the first tab."""

from mr_dask import Context, Job, Mapper, TotalOrder


class CutAtTab(Mapper):
    def map(self, key: int, value: str, context: Context) -> None:
        head, tab, rest = value.partition("\t")
        context.write(head, rest if tab else None)


job = Job(mapper=CutAtTab, partitioner=TotalOrder())

if __name__ == "__main__":
    job.main()
