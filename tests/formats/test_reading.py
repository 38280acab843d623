import bz2
import gc
import gzip
import io
import lzma
import os
import random
import re
import tarfile
import zipfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mr_dask import Input, Job, JobFailed, Mapper
from mr_dask.cli import main
from mr_dask.formats import blocks
from tests.support import names, run, write

COPY = Job(reducers=0)
CODECS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".deflate": zlib.compress,
}


def values(inputs, **options):
    return [value for _, value in run(COPY, inputs, **options)]


class RefuseAll(Mapper):
    def map_batch(self, batch, context):
        raise ValueError


@pytest.mark.parametrize("seed", range(60))
def test_any_split_size_gives_the_records_and_line_numbers_of_the_whole_file(
    seed, here, monkeypatch
):
    rng = random.Random(seed)
    encoding = rng.choice(["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-32-be"])
    pieces = ["\n", "\r", "\r\n", "a", "小", "\0", "\x0b", "\x85", "\u2028", "long text"]
    text = "".join(rng.choices(pieces, k=rng.randrange(40)))
    data = text.encode(encoding)
    write(here / "in", data)
    expected = re.split("\r\n|\r|\n", text)
    expected = expected[:-1] if expected[-1] == "" else expected
    whole = list(run(COPY, "in", encoding=encoding))
    assert [line for _, line in whole] == expected
    if encoding.startswith(("utf-8", "gb")) and expected:
        ends = [found.end() for found in re.finditer(b"\r\n|\r|\n", data)]
        assert [offset for offset, _ in whole] == [0, *ends][: len(expected)]

    monkeypatch.setattr(blocks, "BATCH_BYTES", rng.randrange(1, 20))
    options = {"encoding": encoding, "split_size": rng.randrange(1, 20)}
    assert list(run(COPY, "in", **options)) == whole
    refuse = Job(rng.choice([RefuseAll, lambda key, value: 1 / 0]), reducers=0)
    run(refuse, "in", "out", skip_bad_records=99, **options)
    if expected:
        kept = (here / "out/_skipped.jsonl").read_bytes()
        assert re.findall(rb'"line": (\d+)', kept) == [b"%d" % (n + 1) for n in range(len(whole))]
        offset, number = whole[-1][0], len(whole)
        with pytest.raises(JobFailed, match=f"^in:{number}: "):
            run(Job(lambda key, value: [(key, 1 / (key - offset))]), "in", **options)


@pytest.mark.parametrize(
    ("data", "encoding", "line"),
    [
        (b"a\r\nb\ncaf\xe9\nd", "utf-8", 3),
        (b"a\n\xc1\nb\n", "gbk", 2),
        (b"a\n\x81\x30\nb", "gb18030", 2),
        ("a\nb\n".encode("utf-16") + b"\x00\xd8x\x00", "utf-16", 3),
        ("a\n".encode("utf-16"), "utf-8", 1),
        ("a\n".encode("utf-16-le"), "utf-16", 1),
        ("é\n".encode("utf-8-sig"), "latin-1", 1),
        ("ab\n".encode("utf-8-sig"), "utf-16-le", 1),
        ("\ufeffa\n".encode("utf-16-be"), "utf-16-le", 1),
        ("a\n".encode("utf-32"), "utf-16", 1),
    ],
)
@pytest.mark.parametrize("form", ["lines", "whole", "keyvalue"])
def test_bytes_that_do_not_decode_name_the_line_and_the_option(data, encoding, line, form, here):
    write(here / "in", data)
    with pytest.raises(JobFailed, match=f"^in:{line}: .*--encoding"):
        run(COPY, Input("in", format=form, encoding=encoding), split_size=3)


@pytest.mark.parametrize("ending", CODECS)
def test_a_compressed_file_is_read_whole_or_fails_by_name(ending, here):
    lines = [f"line {i}" for i in range(5000)]
    data = CODECS[ending]("\n".join(lines).encode() + b"\n")
    write(here / f"in{ending}", data * 2)
    assert values(f"in{ending}", split_size=100) == lines * 2
    cut = (data[:-1], data[: len(data) // 2], data + data[:20], b"")
    for damaged in (*cut, data + b"Z" + data[1:], b"plain text\n" * 9):
        write(here / f"in{ending}", damaged)
        with pytest.raises(JobFailed, match=f"^in{ending} is cut short"):
            values(f"in{ending}")


def test_an_archive_given_as_text_fails_by_name(here):
    with zipfile.ZipFile("marks.xlsx", "w") as archive:
        archive.writestr("sheet", "a")
    with tarfile.open("all.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a"), io.BytesIO())
    write(here / "renamed.txt", gzip.compress(b"a"))
    pq.write_table(pa.table({"a": [1]}), "t.parquet")
    for name in names(here):
        for encoding in ("latin-1", "utf-16-le"):
            with pytest.raises(JobFailed, match=f"^{name} is not text but"):
                values(name, encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16-le", "utf-32-be"])
def test_a_byte_order_mark_is_no_part_of_the_first_line(encoding, here):
    write(here / "in", "\ufeffa\nb".encode(encoding))
    assert values("in", encoding=encoding) == ["a", "b"]


def test_a_record_that_fits_no_array_or_no_python_object_is_named(here):
    class Reads(Mapper):
        def map_batch(self, batch, context):
            context.write_batch(batch.keys, batch.values.field("a"))

    write(here / "in", '{"a": 1.5}\n{}\n{"a": true}\n')
    with pytest.raises(JobFailed, match=r"^in:3: True and 1.5 do not fit"):
        run(Job(Reads), Input("in", format="jsonl"))
    pq.write_table(pa.table({"a": pa.array([1, 2, 2**62], pa.timestamp("us"))}), "in")
    with pytest.raises(JobFailed, match=r"^in, row 3: OverflowError"):
        run(Job(lambda key, row: None), Input("in", format="parquet"))


@pytest.mark.parametrize("split_size", [7, 150, 10**6])
def test_a_line_past_the_limit_is_refused_by_its_number(split_size, here, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_RECORD_BYTES", 100)
    monkeypatch.setattr(blocks, "BATCH_BYTES", 16)
    write(here / "in", f"a\r\n{'x' * 100}\r\nb")
    assert values("in", split_size=split_size) == ["a", "x" * 100, "b"]
    for length in (101, 9000):
        write(here / "in", f"a\r\n{'x' * length}\r\nb")
        with pytest.raises(JobFailed, match=r"^in:2: the line is longer than the limit"):
            values("in", split_size=split_size)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_folder_with_side_outputs_is_read_only_by_a_glob(compression, here):
    def divide(key, value, context):
        context.write(key, value) if value > 0 else context.write_to("rejected", key, value)

    run(Job(divide, compression=compression), [("a", 5), ("a", -9)], "runs/first")
    for path in ("runs/first", "runs/*", "runs"):
        with pytest.raises(JobFailed, match=r"side output 'rejected'.*runs/first/part-\*"):
            values(path, recursive=True)
    assert values("runs/first/part-*") == ["a\t5"]
    assert values("runs/first/rejected-*") == ["a\t-9"]
    assert values("runs/first/*") == ["a\t5", "a\t-9"]
    words = "streaming -input runs/first -output all -mapper cat --workers 0"
    assert main(words.split()) == 0
    gc.unfreeze()
    assert sorted(values("all")) == ["a\t-9", "a\t5"]
    write(here / "copied/rejected-m-00000", "x")
    assert values("copied") == ["x"]


def test_paths_globs_and_folders(here):
    for name in ["a/1.txt", "a/2.log", "a/_x", "a/.y", "b/3.txt", "b/c/4.txt", "[1] {x}/5.txt"]:
        write(here / name, name)
    assert values("a") == values("a/*") == ["a/1.txt", "a/2.log"]
    assert values("{b,a}/[^2].txt") == ["b/3.txt", "a/1.txt"]
    assert values("[1] {x}") == values("[[]*/*") == ["[1] {x}/5.txt"]
    assert values("b/**/*.txt") == values("b", recursive=True) == ["b/3.txt", "b/c/4.txt"]
    assert values([here / "a/1.txt", f"file://{here}/a/1.txt", "a/_x"]) == ["a/1.txt"] * 2
    os.chdir("[1] {x}")
    assert values("*.txt") == ["[1] {x}/5.txt"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("in", "sub-folder in/sub.*--recursive"),
        ("in/*.csv", r"in/\*.csv does not exist"),
        ("in/_b", "starts with '_'"),
        ("half", "has not finished"),
        ("links", "broken link"),
        ("", "empty"),
    ],
)
def test_an_input_never_has_a_silent_gap(path, message, here):
    for name in ("in/a.txt", "in/_b", "in/sub/c.txt", "half/part-00000", "half/_COMMITTING-1"):
        write(here / name, "x")
    (here / "links").mkdir()
    (here / "links/gone").symlink_to("nowhere")
    with pytest.raises(JobFailed, match=message):
        values(path)


def test_a_name_in_braces_that_is_missing_is_pointed_out(here):
    write(here / "a", "x")
    assert run(COPY, "{a,typo}").notes == ("The input typo does not exist.",)


def test_small_files_share_tasks_and_keep_their_names(here):
    for i in range(1000):
        write(here / f"in/{i:04}", f"{i}")
    result = run(Job(lambda k, v, context: [(context.input_file[-4:], v)], reducers=0), "in")
    assert list(result) == [(f"{i:04}", str(i)) for i in range(1000)]
    assert len(result.parts) <= 9


def test_key_value_lines(here):
    write(here / "in", "a\tb\tc\nd\n\te=f\n")
    assert list(run(COPY, Input("in", format="keyvalue"))) == [
        ("a", "b\tc"),
        ("d", ""),
        ("", "e=f"),
    ]
    assert list(run(COPY, Input("in", format="keyvalue", separator="=")))[2] == ("\te", "f")


@pytest.mark.parametrize("name", ["in", "in.gz"])
@pytest.mark.parametrize("text", ["a\r\nb\nc\rd\ne", "\n\n\nd\n\n", "\r\nb\nc\nd\ne\n"])
@pytest.mark.parametrize("count", [1, 2])
def test_n_lines_make_a_task(name, text, count, here):
    write(here / name, gzip.compress(text.encode()) if name == "in.gz" else text)
    result = run(COPY, Input(name, format="nlines", lines=count))
    assert [line for _, line in result] == text.splitlines()
    assert [part.rows for part in result.written] == {1: [1] * 5, 2: [2, 2, 1]}[count]


def test_whole_files(here):
    write(here / "in/a", "\ufeffx\r\ny")
    write(here / "in/b.gz", gzip.compress(b""))
    assert dict(run(COPY, Input("in", format="whole"))) == {
        f"{here}/in/a": "x\r\ny",
        f"{here}/in/b.gz": "",
    }
    assert values(Input("in/a", format="whole", decode=False)) == [b"\xef\xbb\xbfx\r\ny"]


def test_json_lines(here):
    write(here / "in", '\ufeff{"a": 1}\r\n\n [2.5, null] \n"x"\n{"a": 1} {"a": 2}\n')
    source = Input("in", format="jsonl")
    with pytest.raises(JobFailed, match=r"^in:5: not JSON"):
        values(source)
    assert values(source, skip_bad_records=1) == [{"a": 1}, [2.5, None], "x"]


def test_parquet_is_split_by_row_group_and_gives_the_columns_asked_for(here):
    table = pa.table({"n": range(1000), "text": [str(n) for n in range(1000)], "other": [0] * 1000})
    pq.write_table(table, "in.parquet", row_group_size=100)
    source = Input("in.parquet", format="parquet", columns=["text", "n"])
    result = run(COPY, source, split_size=3000)
    assert len(result.parts) > 2
    assert list(result) == [(n, {"text": str(n), "n": n}) for n in range(1000)]
    with pytest.raises(JobFailed, match=r"^in.parquet, row 778: ZeroDivision"):
        run(Job(lambda key, row: [(key, 1 / (row["n"] - 777))]), source, split_size=3000)
    with pytest.raises(JobFailed, match="no column 'absent'"):
        values(Input("in.parquet", format="parquet", columns=["absent"]))
    write(here / "in.parquet", "text")
    with pytest.raises(JobFailed, match=r"^in.parquet cannot be read as Parquet"):
        values(source)


def test_parquet_has_the_columns_that_its_folders_name(here):
    table = pa.table({"0": [1, 2], "place": ["a b/c", None]})
    pq.write_to_dataset(table, "in", partition_cols=["place"])
    rows = values(Input("in", format="parquet"), recursive=True)
    assert sorted(rows, key=str) == table.to_pylist()
    only_zero = Input("in", format="parquet", columns=["0"])
    assert sorted(values(only_zero, recursive=True), key=str) == [{"0": 1}, {"0": 2}]


def test_parquet_that_expands_comes_in_small_batches(here):
    class Sizes(Mapper):
        def map_batch(self, batch, context):
            context.write(None, batch.values.nbytes)

    pq.write_table(pa.table({"a": ["x" * 30_000] * 1000}), "in")
    assert max(size for _, size in run(Job(Sizes), Input("in", format="parquet"))) < 3_000_000
