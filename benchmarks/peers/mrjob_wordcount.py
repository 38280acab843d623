"""mrjob's word count. Unlike the other peers it takes mrjob's own command line."""

from collections.abc import Iterable, Iterator

from mrjob.job import MRJob
from mrjob.protocol import TextProtocol


class WordCount(MRJob):  # type: ignore[misc]
    # Plain text, which is faster than the default, JSON.
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = TextProtocol

    def mapper(self, _: None, line: str) -> Iterator[tuple[str, str]]:
        for word in line.split():
            yield word, "1"

    def reducer(self, word: str, counts: Iterable[str]) -> Iterator[tuple[str, str]]:
        yield word, str(sum(map(int, counts)))


if __name__ == "__main__":
    WordCount.run()
