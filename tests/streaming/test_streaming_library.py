"""Hadoop's library classes against plain Python, with spills and merges."""

import json
import random
import statistics
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np
import pytest

from mr_dask.cluster.connect import Where
from mr_dask.run import runner
from mr_dask.streaming.aggregate import java_doubles
from mr_dask.streaming.arguments import parse
from mr_dask.streaming.translate import translate
from tests.support import ROOT, parts, write

LIB = "org.apache.hadoop.mapred.lib."


def spilled(here, lines, *words):
    """The job's output lines, with memory for only a small part of its input."""
    write(here / "in", "".join(line + "\n" for line in lines))
    launch = translate(parse(["-input", "in", "-output", "out", "-mapper", "cat", *words]))
    spec = launch.spec.changed(memory_budget="100k")
    runner.run(spec, launch.inputs, launch.output, where=Where(workers=0), quiet=True)
    return b"".join(parts("out").values()).decode().splitlines()


def test_aggregate_holds_for_groups_that_span_many_blocks(here):
    rng = random.Random(0)
    kinds = ["LongValueSum", "StringValueMax", "UniqValueCount", "ValueHistogram"]
    rows = [
        (rng.choice(kinds), rng.choice("ab"), str(rng.randrange(10**5) * 10**7))
        for _ in range(200_000)
    ]
    groups = defaultdict(list)
    for kind, key, value in rows:
        groups[kind, key].append(value)
    lines = spilled(
        here,
        (f"{k}:{key}\t{value}" for k, key, value in rows),
        "-reducer",
        "aggregate",
        "-Dmapred.map.tasks=3",
    )
    for line, ((kind, key), values) in zip(lines, sorted(groups.items()), strict=True):
        counts = sorted(Counter(values).values())
        spread = [
            len(counts),
            counts[0],
            counts[len(counts) // 2],
            counts[-1],
            statistics.mean(counts),
            statistics.pstdev(counts),
        ]
        wanted = {
            "L": [sum(map(int, values))],
            "S": [int(max(values))],
            "U": spread[:1],
            "V": spread,
        }
        assert line.split("\t")[0] == key
        assert list(map(json.loads, line.split("\t")[1:])) == pytest.approx(
            wanted[kind[0]], rel=1e-9 * (kind[0] == "V"), abs=0
        )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("fig\t1", "key 'fig': a key starts with"),
        ("Median:a\t1", "key 'Median:a'"),
        ("LongValueSum:a\t1\nLongValueSum:b\t0x10", "key 'LongValueSum:b': '0x10' is not a whole"),
        ("LongValueMax:a", "'' is not a whole"),
        ("DoubleValueSum:a\t1,5", "'1,5' is not a decimal"),
        (f"LongValueSum:a\t{2**62}\n" * 2, "does not fit 64 bits"),
    ],
)
def test_aggregate_names_the_key_that_it_cannot_take(data, message, streaming):
    ran = streaming(
        "-mapper cat -reducer aggregate -D mapred.map.max.attempts=1",
        data,
    )
    assert ran.status == 1
    assert message in ran.err


def test_aggregate_keeps_bytes_that_are_not_text(streaming):
    assert (
        streaming("-mapper cat -reducer aggregate", b"StringValueMax:\xca\xfd\t\xff\n").text
        == b"\xca\xfd\t\xff\n"
    )


def test_doubles_print_as_in_java():
    vectors = json.loads((ROOT / "tests/shuffle/hadoop-vectors.json").read_text(encoding="utf-8"))
    texts = [entry["java"] for entry in vectors["double"] if entry["value"] != "5e-324"]
    printed = java_doubles(np.array([float(text) for text in texts])).to_pylist()
    assert [text.decode() for text in printed] == texts


def test_key_fields_order_numbers_at_any_precision(here):
    rng = random.Random(0)

    def number():
        digits = str(rng.randrange(1, 10 ** rng.choice([1, 3, 30])))
        return rng.choice(["", "-"]) + rng.choice([digits, f"0.{digits}", f"{digits[0]}.{digits}"])

    rows = [(rng.choice("ab"), number(), f"{n:05}") for n in range(30_000)]
    lines = spilled(
        here,
        map("\t".join, rows),
        "-Dstream.num.map.output.key.fields=3",
        f"-Dmapred.output.key.comparator.class={LIB}KeyFieldBasedComparator",
        "-Dmapred.text.key.comparator.options=-k1,1 -k2,2nr -k3",
    )
    rows.sort(key=lambda row: (row[0], Decimal(row[1]).copy_negate(), row[2]))
    assert lines == ["\t".join(row) + "\t" for row in rows]


def test_a_combiners_output_stays_with_its_reducer_even_under_another_key(streaming):
    words = "-mapper cat -numReduceTasks 2 -D stream.num.map.output.key.fields=2"
    data = "a\t0\tx\na\t1\tx\n"
    plain = streaming(words, data).parts
    assert all(plain.values())
    assert streaming(f"{words} -combiner cat", data).parts == plain


def test_equal_numbers_and_empty_ranges_sort_as_in_hadoop(streaming):
    words = ["-mapper", "cat", f"-Dmapred.output.key.comparator.class={LIB}KeyFieldBasedComparator"]
    words += ["-Dmap.output.key.field.separator=,", "--like-pipe"]
    for options, data in [("-k1,1n -k2", b"007,b\n7,a\n"), ("-k1.2,1 -k2", b",b\nx,a\n")]:
        ran = streaming([*words, f"-Dmapred.text.key.comparator.options={options}"], data)
        assert ran.text == data


def test_a_reducer_gets_each_repeat_of_a_line(here):
    words = random.Random(0).choices(["a", "bb", "ccc", *map(str, range(500))], k=300_000)
    lines = spilled(here, (f"{word}\t1" for word in words), "-reducer", "uniq -c", "--like-pipe")
    assert [line.split() for line in lines] == [
        [str(n), word, "1"] for word, n in sorted(Counter(words).items())
    ]


@pytest.mark.parametrize("delimiter", [";", "<>", "\n\n"])
def test_each_delimited_record_is_read_once_at_any_split(delimiter, streaming, here):
    text = "".join(random.Random(0).choices(["a", "<", ">", delimiter, delimiter], k=40)) + "z"
    write(here / "in", text)
    for maps in (1, 7, len(text)):
        words = ["-input", "in", "-output", "out", "--overwrite", f"-Dmapred.map.tasks={maps}"]
        ran = streaming([*words, f"-Dtextinputformat.record.delimiter={delimiter}"])
        assert [line.split("\t")[1] for line in ran.text.decode().splitlines()] == text.split(
            delimiter
        )
