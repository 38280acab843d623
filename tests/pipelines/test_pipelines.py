"""Each pipeline, as a command, against a calculation that shares nothing with it."""

import random
import re
import runpy
import sys
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, names, parts, python, write

REDUCERS = pytest.mark.parametrize("reducers", [1, 2, 7])


@pytest.fixture
def pipeline(here, monkeypatch):
    """Run a pipeline's command line in this process, and give its output as rows of fields."""
    monkeypatch.setattr("gc.freeze", lambda: None)

    def command(name, *args, reducers):
        options = ["--reducers", str(reducers), "--split-size", "4k", "--workers", "0", "--quiet"]
        monkeypatch.setattr(sys, "argv", [name, *args, "out", *options])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(str(ROOT / f"pipelines/{name}.py"), run_name="__main__")
        assert end.value.code == 0
        assert len(parts("out")) == reducers
        text = b"".join(parts("out").values()).decode()
        return [line.split("\t") for line in text.split("\n")[:-1]]

    return command


def prose(seed, lines=400):
    rng = random.Random(seed)
    words = [f"{rng.choice(['w', '词', 'É'])}{int(rng.paretovariate(0.7))}" for _ in range(300)]
    return "".join(" ".join(rng.choices(words, k=rng.randrange(9))) + "\n" for _ in range(lines))


def marks():
    rng = random.Random(1)
    rows = [
        (f"名{rng.randrange(90)}", rng.choice("abcde"), rng.randrange(200) / 2) for _ in range(900)
    ]
    return pd.DataFrame(rows, columns=["name", "subject", "score"])


def readings():
    rng = random.Random(2)
    rows = [
        (
            f"{rng.randrange(9):06}",
            str(rng.randrange(1950, 1990)),
            rng.choice([9999, *range(-40, 9)]),
        )
        for _ in range(500)
    ]
    frame = pd.DataFrame(rows, columns=["station", "year", "tenths"])
    frame["code"] = rng.choices("0123456789", k=len(rows))
    lines = [
        f"0000{r.station}99999{r.year}01020304".ljust(87, "9")
        + f"{r.tenths:+05}{r.code}"
        + "x" * (i % 50)
        for i, r in enumerate(frame.itertuples())
    ]
    return frame, "\n".join(lines)


@REDUCERS
def test_wordcount(reducers, pipeline, here):
    write(here / "in", prose(0))
    rows = pipeline("wordcount", "in", reducers=reducers)
    assert sorted(rows) == sorted([w, str(n)] for w, n in Counter(prose(0).split()).items())


@REDUCERS
def test_average(reducers, pipeline):
    marks().to_csv("in", sep=" ", header=False, index=False)
    means = marks().groupby("name").score.mean()
    rows = pipeline("average", "in", reducers=reducers)
    assert sorted(rows) == [[name, repr(mean)] for name, mean in means.items()]


@REDUCERS
def test_max_temperature(reducers, pipeline, here):
    frame, text = readings()
    write(here / "in", f"\n \t\n{text}\n  ")
    good = frame[(frame.tenths != 9999) & frame.code.isin(list("01459"))]
    rows = pipeline("max_temperature", "in", reducers=reducers)
    assert sorted(rows) == [[year, str(t)] for year, t in good.groupby("year").tenths.max().items()]


def test_max_temperature_counts_what_it_leaves_out(here):
    frame, text = readings()
    write(here / "in", text)
    log = python("-m", "pipelines.max_temperature", "in", "out", cwd=here).stderr
    missing = frame.tenths == 9999
    assert f"\tMissing={missing.sum()}\n" in log
    assert f"\tDoubtful quality={(~missing & ~frame.code.isin(list('01459'))).sum()}\n" in log


@REDUCERS
def test_grep(reducers, pipeline, here):
    write(here / "in", prose(0))
    counts = Counter(re.findall(r"[w词]\d", prose(0)))
    rows = pipeline("grep", "in", "--pattern", r"([w词])\d", reducers=reducers)
    assert rows == [[str(n), m] for m, n in sorted(counts.items(), key=lambda c: (-c[1], c[0]))]


@REDUCERS
def test_sort(reducers, pipeline, here):
    rng = random.Random(3)
    lines = ["".join(rng.choices("ab\t é\0", k=rng.randrange(7))) for _ in range(3000)]
    write(here / "in", "".join(f"{line}\n" for line in lines))
    rows = pipeline("sort", "in", reducers=reducers)
    assert rows == sorted((line.split("\t") for line in lines), key=lambda fields: fields[0])


@REDUCERS
def test_inverted_index(reducers, pipeline, here):
    index = defaultdict(list)
    for seed, name in enumerate(["a/x", "a/y", "b/x"]):
        write(here / "in" / name, prose(seed))
        for word in set(prose(seed).split()):
            index[word].append(name)
    rows = pipeline("inverted_index", "in/{a,b}", reducers=reducers)
    assert sorted(rows) == sorted([word, ",".join(files)] for word, files in index.items())


@REDUCERS
def test_join(reducers, pipeline, here):
    frame, text = readings()
    write(here / "readings", text)
    stations = pd.DataFrame({"station": [f"{n:06}" for n in (1, 2, 2, 5, 77)]})
    stations["name"] = ["One Hill", "Two", "Deux", "Five", "Unused"]
    write(here / "stations", "".join(f"{s}-99999\t{n}\n" for s, n in stations.to_numpy()))
    joined = frame.merge(stations).itertuples()
    expected = [[f"{r.station}-99999", r.name, f"{r.year}01020304", str(r.tenths)] for r in joined]
    assert sorted(pipeline("join", "stations", "readings", reducers=reducers)) == sorted(expected)


@REDUCERS
def test_top_n(reducers, pipeline):
    marks().to_csv("in", sep=" ", header=False, index=False)
    ordered = marks().sort_values("score", ascending=False, kind="stable")
    best = ordered.groupby("subject").head(5).sort_values("subject", kind="stable")
    rows = pipeline("top_n", "in", "--top", "5", reducers=reducers)
    expected = [[r.subject, r.name, repr(r.score)] for r in best.itertuples()]
    assert sorted(rows, key=lambda row: row[0]) == expected


@REDUCERS
def test_pagerank(reducers, pipeline, here):
    links = np.random.default_rng(4).random((40, 40)) < 0.1
    links[:5], links[5] = False, True
    write(here / "in", "".join(f"{a} {b}\n" for a, b in np.argwhere(links)))
    moves = np.where(links.any(axis=1, keepdims=True), links, True)
    moves = moves / moves.sum(axis=1, keepdims=True)
    exact = np.linalg.solve(np.eye(40) - 0.85 * moves.T, np.full(40, 0.15 / 40))
    ranks = {int(page): float(rank) for page, rank in pipeline("pagerank", "in", reducers=reducers)}
    assert ranks == pytest.approx(dict(enumerate(exact)), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("average", "小强\t74.0\n小明\t90.0\n小木\t62.0\n"),
        ("max_temperature", "1949\t111\n1950\t22\n"),
        ("wordcount", "and\t2\nboats\t2\n"),
        ("grep", "6\tthe\n3\tin\n"),
        ("sort", "Amazon\tSouth America\nCongo\tAfrica\n"),
        ("inverted_index", "boats\tevening.txt,noon.txt\n"),
        ("join", "011990-99999\tSIHCCAJAVRI\t195005150700\t0\n"),
        ("top_n", "数学\t小明\t88.0\n数学\t小强\t66.0\n"),
        ("pagerank", "about\t0.15705"),
    ],
)
def test_with_no_arguments_a_pipeline_prints_its_sample_and_leaves_nothing(name, start, tmp_path):
    done = python("-m", f"pipelines.{name}", cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(start)
    assert names(tmp_path) == []


@pytest.mark.parametrize("name", ["average", "max_temperature", "wordcount", "sort"])
def test_the_classic_pipelines_start_without_pandas(name, tmp_path):
    done = python("-X", "importtime", "-m", f"pipelines.{name}", "--reducers", "2", cwd=tmp_path)
    assert "| distributed" in re.sub(r"\| +", "| ", done.stderr)
    assert not re.search(r"\| +pandas$", done.stderr, re.MULTILINE)


def test_wordcount_takes_a_whole_corpus_on_one_line(pipeline, here):
    write(here / "in", "a bb " * 1_000_001)
    assert pipeline("wordcount", "in", reducers=1) == [["a", "1000001"], ["bb", "1000001"]]


def test_average_reads_a_full_width_comma_among_spaces_as_the_decimal_mark(pipeline, here):
    write(here / "in", "Ann art ９１，５\nBob art 80，25\n")
    assert pipeline("average", "in", reducers=1) == [["Ann", "91.5"], ["Bob", "80.25"]]
