"""Seeded inputs of any size. A generator yields blocks of whole lines, as a rule endlessly."""

import os
import string
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from benchmarks import cache

MB = 1_000_000
LINES_IN_A_BLOCK = 50_000

Generator = Callable[[np.random.Generator], Iterator[bytes]]
# The texts that may stand at one place in a line, and their weights (None: all alike).
Field = tuple[Sequence[str], ArrayLike | None]


def weave(random: np.random.Generator, fields: Sequence[Field]) -> Iterator[bytes]:
    """Lines that are one draw from each field in turn. The last field's texts end the line."""
    texts = pa.array([text for choices, _ in fields for text in choices], pa.string())
    starts = np.cumsum([0] + [len(choices) for choices, _ in fields[:-1]])
    odds = [
        None if weights is None else np.divide(weights, np.sum(weights)) for _, weights in fields
    ]
    while True:
        draws = [
            random.choice(len(choices), LINES_IN_A_BLOCK, p=p)
            for (choices, _), p in zip(fields, odds, strict=True)
        ]
        drawn = texts.take((np.stack(draws, axis=1) + starts).ravel())
        _, offsets, data = drawn.buffers()
        yield data[: np.frombuffer(offsets, np.int32)[len(drawn)]].to_pybytes()


def distinct(random: np.random.Generator, letters: str, lengths: range, count: int) -> list[str]:
    """`count` different strings of the given letters."""
    found: dict[str, None] = {}
    while len(found) < count:
        rows = random.choice(list(letters), (count, lengths[-1])).view(f"U{lengths[-1]}").ravel()
        cuts = random.choice(lengths, count)
        found |= {row[:cut]: None for row, cut in zip(rows.tolist(), cuts, strict=True)}
    return list(found)[:count]


def words(random: np.random.Generator) -> Iterator[bytes]:
    """Ten words a line, Zipf over 200,000 words."""
    vocabulary = distinct(random, string.ascii_lowercase, range(2, 11), 200_000)
    zipf = 1 / np.arange(1, len(vocabulary) + 1)
    inner: Field = ([f"{word} " for word in vocabulary], zipf)
    return weave(random, [inner] * 9 + [([f"{word}\n" for word in vocabulary], zipf)])


def scores(random: np.random.Generator) -> Iterator[bytes]:
    """`name subject score`, with 100,000 Chinese names."""
    names = distinct(random, "".join(map(chr, range(0x4E00, 0x5600))), range(2, 4), 100_000)
    subjects = [f" {subject} " for subject in ("语文", "数学", "英语", "物理", "化学", "历史")]
    return weave(random, [(names, None), (subjects, None), ([f"{n}\n" for n in range(101)], None)])


def nine_scores(random: np.random.Generator) -> Iterator[bytes]:
    """Three marks for each of three pupils, and no more."""
    pairs = [
        (name, subject) for name in ("小明", "小强", "小木") for subject in ("语文", "数学", "英语")
    ]
    yield "".join(f"{name} {subject} {random.integers(101)}\n" for name, subject in pairs).encode()


def weather(random: np.random.Generator) -> Iterator[bytes]:
    """NOAA's fixed-width records of 120 years, in lines of varied length."""
    tenths = np.arange(-600, 700)
    bell = np.exp(-(((tenths - 80) / 110) ** 2) / 2)
    # A missing reading and a suspect one, each above all the rest: a job must leave both out.
    readings = [f"{value:+05d}1" for value in tenths] + ["+99999", "+09002"]
    remarks = distinct(random, string.digits, range(1, 50), 1000)
    return weave(
        random,
        [
            (distinct(random, string.digits, range(15, 16), 1000), None),
            ([str(year) for year in range(1901, 2021)], None),
            (distinct(random, string.digits + "+N", range(68, 69), 1000), None),
            (readings, [*(0.97 * bell / bell.sum()), 0.02, 0.01]),
            ([f"+99999999999ADD{remark}\n" for remark in remarks], None),
        ],
    )


def keyed_lines(random: np.random.Generator) -> Iterator[bytes]:
    """100-byte lines: a random 10-byte key, a tab, a value."""
    letters = (string.ascii_letters + string.digits + "+/").encode() * 4
    while True:
        noise = bytearray(random.bytes(LINES_IN_A_BLOCK * 100).translate(letters))
        lines = np.frombuffer(noise, np.uint8).reshape(-1, 100)
        lines[:, 10], lines[:, 99] = ord("\t"), ord("\n")
        yield lines.tobytes()


def write(path: Path, generator: Generator, size: int, seed: int = 0) -> None:
    """Write the whole lines that fit in `size` bytes."""
    with path.open("wb") as file:
        for block in generator(np.random.default_rng(seed)):
            room = size - file.tell()
            if len(block) >= room:
                file.write(block[: block.rfind(b"\n", 0, room) + 1])
                break
            file.write(block)
        # Otherwise the disk would be busy with it while the first engine is timed.
        file.flush()
        os.fsync(file.fileno())


def cached(generator: Generator, size: int) -> Path:
    """A file of `size` bytes from `generator`, made once."""
    name = f"inputs/{generator.__name__}-{size}-{cache.fingerprint([Path(__file__)])}"
    return cache.once(name, lambda folder: write(folder / "in.txt", generator, size)) / "in.txt"
