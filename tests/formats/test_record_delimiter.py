"""Records that end with `textinputformat.record.delimiter`."""

import gzip
import json
import random

import pytest

from mr_dask import Input, Job, JobFailed
from mr_dask.formats import blocks, record_ends
from tests.support import run, write

NAME = "textinputformat.record.delimiter"


def records(path, delimiter, **options):
    return list(run(Job(reducers=0, conf={NAME: delimiter}), path, **options))


def reference(text, delimiter):
    found = text.split(delimiter)
    return found if found[-1] else found[:-1]


@pytest.mark.parametrize("seed", range(60))
def test_the_records_are_those_of_split_at_any_split_size(seed, here, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(blocks, "BATCH_BYTES", rng.choice([3, 16, 2**20]))
    # In GBK and Shift JIS, the last byte of 億 and of ポ is a |.
    encoding, letters = rng.choice(
        [
            ("utf-8", "é数"),
            ("latin-1", "éß"),
            ("gbk", "é億"),
            ("shift_jis", "ポ"),
            ("utf-16", "é数"),
        ]
    )
    delimiter = rng.choice(["|", "$$$$\n", "\n\n", "aba", "\r\n", "\0", letters[0], "<" + letters])
    pieces = [*letters, *delimiter, delimiter, delimiter, "a", "\n", "\r", "fig"]
    text = "".join(rng.choices(pieces, k=80))
    write(here / "in", text.encode(encoding))
    whole = records("in", delimiter, encoding=encoding)
    assert [value for _, value in whole] == reference(text, delimiter)
    for size in (rng.randint(2, 9), 40):
        assert records("in", delimiter, encoding=encoding, split_size=size) == whole


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "gbk"])
def test_the_key_is_the_records_byte_offset(encoding, here):
    first = "é\né$$".encode(encoding)
    write(here / "in", first + b"b")
    assert records("in", "$$", encoding=encoding) == [(0, "é\né"), (len(first), "b")]


def test_compressed_marked_and_undecoded_files_have_records_too(here):
    write(here / "in.gz", gzip.compress("\ufeffa\nb;c".encode()))
    assert records("in.gz", ";") == [(0, "a\nb"), (7, "c")]
    write(here / "raw", b"\xfe\n\xff\xfd")
    assert records(Input("raw", decode=False), b"\xff") == [(0, b"\xfe\n"), (3, b"\xfd")]


@pytest.mark.parametrize("size", [5, 1000])
def test_errors_give_the_records_number(size, here):
    job = Job(lambda _, text: [(int(text), 1)], conf={NAME: "<>"})
    write(here / "in", b"1\n<>2\n<>3\n<>x\n<>5")
    with pytest.raises(JobFailed, match=r"^in, record 4: ValueError"):
        run(job, "in", split_size=size)
    write(here / "in", b"1\n<>2\n<>\xff\n<>x\n<>5")
    run(job, "in", "out", split_size=size, skip_bad_records=2)
    (log,) = (here / "out").glob("_*[Ss][Kk][Ii][Pp]*")
    reasons = [json.loads(line)["reason"][:9] for line in log.read_text().splitlines()]
    assert reasons == ["not utf-8", "ValueErro"]
    write(here / "in", b"1\n<>2\n<>\xff\n<>4")
    with pytest.raises(JobFailed, match=r"^in, record 3: not utf-8"):
        run(job, "in", split_size=size)


def test_a_record_past_the_limit_names_the_property(here, monkeypatch):
    for module in (blocks, record_ends):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 100)
    write(here / "in", "a;" + "line\n" * 100)
    with pytest.raises(JobFailed, match=f"^in, record 2: .*longer.*{NAME}"):
        records("in", ";")


@pytest.mark.parametrize("name", ["keyvalue", "nlines", "csv", "jsonl", "whole", "table"])
def test_other_formats_refuse_it(name, here):
    with pytest.raises(ValueError, match=f"{NAME}.*{name}"):
        Job(input_format=name, conf={NAME: ";"})
    write(here / "in", "a\n")
    with pytest.raises(JobFailed, match=f"{NAME}.*{name}"):
        records(Input("in", format=name), ";")


def test_an_earlier_result_keeps_its_pairs(here):
    write(here / "in", "a\nb;c")
    job = Job(conf={NAME: ";"})
    assert list(run(job, run(job, "in"))) == [(0, "a\nb"), (4, "c")]
