"""The inputs. Each maker fills a folder with about `size` bytes, before any compression."""

import bz2
import gzip
import json
import lzma
import string
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import cache, inputs
from benchmarks.inputs import Field, distinct, weave

Random = np.random.Generator
Maker = Callable[[Path, int], object]


def _numbers(stop: int, shape: str) -> Field:
    return [shape.format(n) for n in range(stop)], None


def _prose(vocabulary: Sequence[str], weights: object = None, width: int = 12) -> list[Field]:
    odds = None if weights is None else np.asarray(weights)
    return [*[([f"{word} " for word in vocabulary], odds)] * width, (["\n"], None)]


def few_keys(random: Random) -> Iterator[bytes]:
    return weave(random, _prose(["GET", "POST", "PUT", "DELETE", "OPTIONS"]))


def distinct_keys(random: Random) -> Iterator[bytes]:
    halves = distinct(random, string.hexdigits, range(6, 9), 50_000)
    return weave(
        random, [(halves, None), (halves, None), ([" ", "\n"], None)] * 2 + [(["\n"], None)]
    )


def hot_key(random: Random) -> Iterator[bytes]:
    vocabulary = distinct(random, string.ascii_lowercase, range(4, 9), 50_000)
    return weave(random, _prose(vocabulary, [450_000] + [1] * 49_999))


def chinese(random: Random) -> Iterator[bytes]:
    vocabulary = distinct(random, "".join(map(chr, range(0x4E00, 0x6000))), range(1, 5), 60_000)
    return weave(random, _prose(vocabulary, 1 / np.arange(1, 60_001)))


def urls(random: Random) -> Iterator[bytes]:
    hosts = [f"https://{name}.example.org/articles/" for name in ("www", "news", "blog")]
    names = distinct(random, string.ascii_lowercase, range(4, 12), 20_000)
    return weave(
        random, [(hosts, None), _numbers(30, "20{:02}/"), (names, None), _numbers(999, "\t{}\n")]
    )


def sales(random: Random) -> Iterator[bytes]:
    """`shop TAB customer TAB price`."""
    shops = distinct(random, string.ascii_lowercase, range(5, 14), 5000)
    prices = [f"{cents / 100}\n" for cents in range(1, 50_000)]
    return weave(random, [(shops, None), _numbers(200_000, "\t{}\t"), (prices, None)])


def links(random: Random) -> Iterator[bytes]:
    return weave(random, [_numbers(20_000, "page{} ")] * 4 + [(["\n"], None)])


def _lines(
    generator: inputs.Generator, change: Callable[[bytes], bytes] = bytes, name: str = "in.txt"
) -> Maker:
    def make(folder: Path, size: int) -> None:
        inputs.write(folder / name, generator, size, seed=8)
        (folder / name).write_bytes(change((folder / name).read_bytes()))

    return make


def _long_lines(data: bytes) -> bytes:
    return b"\n".join(
        data[at : at + 10**6].replace(b"\n", b" ") for at in range(0, len(data), 10**6)
    )


def _quoted(title: bytes, separator: bytes) -> Callable[[bytes], bytes]:
    def change(data: bytes) -> bytes:
        return (b'"' + (title + data).replace(separator, b'","').replace(b"\n", b'"\r\n"'))[:-1]

    return change


def _json(data: bytes) -> bytes:
    rows = (line.split("\t") for line in data.decode().splitlines())
    lines = (json.dumps({"shop": s, "customer": int(c), "price": float(p)}) for s, c, p in rows)
    return "\n".join(lines).encode()


_SALES = b"shop\tcustomer\tprice\n"


def _parquet(data: bytes) -> bytes:
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    table = pyarrow.csv.read_csv(pa.BufferReader(_SALES + data), parse_options=tabs)
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, row_group_size=100_000)
    return bytes(sink.getvalue())


def _small_files(folder: Path, size: int) -> None:
    inputs.write(folder / "all", inputs.words, size, seed=8)
    lines = (folder / "all").read_bytes().splitlines(keepends=True)
    (folder / "all").unlink()
    for start in range(0, len(lines), 100):
        (folder / f"{start:08}.txt").write_bytes(b"".join(lines[start : start + 100]))


def _stations_and_readings(folder: Path, size: int) -> None:
    inputs.write(folder / "readings", inputs.weather, size, seed=8)
    lines = (folder / "readings").read_text().splitlines()
    stations = sorted({f"{line[4:10]}-{line[10:15]}" for line in lines})
    (folder / "names").write_text("".join(f"{s}\tStation {n}\n" for n, s in enumerate(stations)))


MAKERS: dict[str, Maker] = {
    **{
        generator.__name__: _lines(generator)
        for generator in (
            *(inputs.words, inputs.scores, inputs.weather, inputs.keyed_lines),
            *(few_keys, distinct_keys, hot_key, chinese, urls, sales),
        )
    },
    "links": lambda folder, size: _lines(links)(folder, size // 16),
    "long_lines": _lines(inputs.words, _long_lines),
    "crlf": _lines(inputs.words, lambda data: data.replace(b"\n", b"\r\n")),
    "gbk": _lines(chinese, lambda data: data.decode().encode("gbk")),
    "gzip": _lines(inputs.words, lambda data: gzip.compress(data, 3), "in.gz"),
    "bzip2": _lines(inputs.words, bz2.compress, "in.bz2"),
    "xz": _lines(inputs.words, lambda data: lzma.compress(data, preset=1), "in.xz"),
    "zstd": _lines(inputs.words, lambda data: pa.compress(data, "zstd", asbytes=True), "in.zst"),
    "small_files": _small_files,
    "quoted_scores": _lines(inputs.scores, _quoted(b"name subject score\n", b" ")),
    "decimal_scores": _lines(
        inputs.scores, lambda data: data.replace(b" ", b";").replace(b"\n", b",5\r\n")
    ),
    "sales_csv": _lines(sales, _quoted(_SALES, b"\t")),
    "sales_tsv": _lines(sales, lambda data: _SALES + data),
    "sales_jsonl": lambda folder, size: _lines(sales, _json)(folder, size * 2 // 5),
    "sales_parquet": _lines(sales, _parquet, "in.parquet"),
    "stations": _stations_and_readings,
}


def cached(name: str, size: int) -> Path:
    recipe = cache.fingerprint([Path(__file__), Path(inputs.__file__)])
    return cache.once(f"inputs/wide-{name}-{size}-{recipe}", lambda to: MAKERS[name](to, size))
