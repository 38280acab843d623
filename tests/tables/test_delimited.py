import csv
import gzip
import io
import random
import tracemalloc

import pandas as pd
import pytest

from mr_dask import Input, Job, JobFailed, Mapper, Sum, TotalOrder, parse
from mr_dask.formats import blocks
from mr_dask.formats.delimited import Csv, Tsv
from tests.support import run, write
from tests.tables.readers import read, scan_in_windows


def by_the_csv_module(text, separator, encoding):
    """The records, the ragged lines, and the first line of the first record that it refuses."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, strict=True)
    titles, records, ragged, done = None, [], [], 0
    try:
        for row in reader:
            cells = row if lines[done].strip(separator + "\r\n") else []
            if cells and titles is None:
                titles = cells
            elif cells and len(cells) != len(titles):
                ragged += [done + 1] * bool(lines[done].strip())
            elif cells:
                offset = len("".join(lines[:done]).encode(encoding))
                records.append((done + 1, offset, dict(zip(titles, cells, strict=True))))
            done = reader.line_num
    except csv.Error:
        return records, ragged, done + 1
    return records, ragged, None


def random_csv(draw, separator):
    bits = ["a", "林", " ", '"', '"', separator, "\n", "\r\n", "\r"]

    def cell():
        text = "".join(draw.choices(bits, k=draw.randint(0, 4)))
        if draw.random() < 0.7 and not ({*text} & {separator, "\n", "\r"} or text[:1] == '"'):
            return text
        return '"' + text.replace('"', '""') + '"'

    rows = [["x", '"y\n"', "z"]]
    rows += [[cell() for _ in range(draw.choice([3] * 8 + [0, 2, 4]))] for _ in range(8)]
    text = "".join(separator.join(row) + draw.choice(bits[-3:]) for row in rows)
    return draw.choice(["", "\n\r\n"]) + (text.rstrip("\r\n") if draw.random() < 0.3 else text)


@pytest.mark.parametrize("seed", range(60))
def test_any_split_gives_the_records_and_lines_of_the_csv_module(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    separator, encoding = draw.choice(",\t;，"), draw.choice(["utf-8", "utf-8", "gbk"])
    text = random_csv(draw, separator)
    path = write(tmp_path / "a.csv", text.encode(encoding))
    records, ragged, refused = by_the_csv_module(text, separator, encoding)
    assert records
    assert not refused
    for size, block in [(2**20, 2**20), (2**20, draw.randint(1, 30)), (draw.randint(2, 30), 16)]:
        monkeypatch.setattr(blocks, "BATCH_BYTES", block)
        scan_in_windows(max(block // 4, 1), monkeypatch)
        found, rejected, _ = read(Csv(separator=separator, quotes=True), path, size, encoding)
        assert found == records
        assert [line for line, _ in rejected] == ragged


@pytest.mark.parametrize("seed", range(100))
def test_noise_is_read_alike_at_any_split_and_refused_where_the_csv_module_does(
    seed, tmp_path, monkeypatch
):
    draw = random.Random(seed)
    text = "x,y\n" + "".join(draw.choices(['"', '"', ",", "a", "\n", "\r", "a,a\n"], k=25))
    path = write(tmp_path / "a.csv", text)
    records, ragged, refused = by_the_csv_module(text, ",", "utf-8")

    def outcome(size):
        try:
            return read(Csv(), path, size)
        except JobFailed as error:
            return str(error)

    whole = outcome(2**20)
    scan_in_windows(draw.choice([1, 2, 3, 7, 99]), monkeypatch)
    assert outcome(draw.randint(2, 12)) == outcome(2**20) == whole
    if isinstance(whole, str):
        assert "never closed" in whole
        assert int(whole.split(":")[-2]) >= refused
    else:
        assert [record for record in whole[0] if record[0] < (refused or 99)] == records
        bad = [line for line, _ in whole[1] if line <= (refused or 99)]
        assert bad == ragged + [refused] * bool(refused)


def test_a_quoted_cell_full_of_records_is_one_cell_at_any_split(tmp_path):
    cell = "1,2\n" * 20_000
    path = write(tmp_path / "a.csv", f'\ufeff"x\n",y\n"{cell}",3\n4,5\n')
    found, _, _ = read(Csv(), path, 9000)
    assert found == [(3, 10, {"x\n": cell, "y": "3"}), (20_004, 80_015, {"x\n": "4", "y": "5"})]


def test_a_record_over_the_limit_fails_alike_at_any_split(tmp_path):
    path = write(tmp_path / "a.csv", 'x,y\n1,2\n"' + "1,2\n" * 5000 + '",3\n')
    for size in (2**20, 3000):
        with pytest.raises(JobFailed, match=r"a\.csv:3: a quote .* not closed within the limit"):
            read(Csv(longest="8KB"), path, size)
    assert len(read(Csv(longest="32KB"), path, 3000)[0]) == 2


def test_a_record_of_a_million_cells_is_refused_before_it_is_cut(tmp_path):
    path = write(tmp_path / "a.csv", f'x,y\n1,"{"," * 1_000_001}"\n{"," * 1_000_001}\n')
    with pytest.raises(JobFailed, match=r"a\.csv:3: .* limit of 1,000,000 separators"):
        read(Csv(), path)


@pytest.mark.parametrize(
    ("start", "piece", "end", "meaning"),
    [
        ('x,y\n1,"', '""', '"', '"'),
        ("x,y\n1,", 'a"', "", 'a"'),
        ('x\ty\n1\t"', 'a""\t', '"', 'a"\t'),
        ('x, y\n1,   "', " a", '"  ', " a"),
        ("x，y\n1，", "ａ", "", "ａ"),
    ],
)
def test_a_long_cell_takes_a_few_times_its_size_whatever_it_holds(
    start, piece, end, meaning, tmp_path, monkeypatch
):
    count = 4_000_000 // len(piece.encode())
    path = write(tmp_path / "a.csv", f"{start}{piece * count}{end}\n")
    scan_in_windows(2**15, monkeypatch)
    tracemalloc.start()
    try:
        ((_, _, row),), _, _ = read(Csv(), path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert row == {"x": "1", "y": (meaning * count).strip(" ")}
    assert peak < 10 * 4_000_000


def test_short_lines_after_a_long_one_come_in_small_batches(tmp_path):
    class Sizes(Mapper):
        def map_batch(self, batch, context):
            context.write(len(batch), None)

    path = write(tmp_path / "a.csv", f"x,y\n1,{'a' * 9_000_000}\n" + f"1,{'a' * 997}\n" * 7000)
    sizes = [size for size, _ in run(Job(Sizes, input_format="csv"), path, split_size=2**30)]
    assert sum(sizes) == 7001
    assert max(sizes) < 4200


def test_a_million_lines_in_a_record_and_too_many_titles_are_refused(tmp_path):
    path = write(tmp_path / "a.csv", 'x,y\n1,"' + "\n" * 1_000_001 + '"\n')
    with pytest.raises(JobFailed, match=r"a\.csv:2: .* within 1,000,000 lines"):
        read(Csv(), path)
    write(path, ",".join(map(str, range(100_001))) + "\n" + "a," * 100_000 + "b\n")
    with pytest.raises(JobFailed, match=r"a\.csv:1: .* limit of 100,000 titles.*columns="):
        read(Csv(), path)
    assert [row for _, _, row in read(Csv(columns=["100000"]), path)[0]] == [{"100000": "b"}]


class Sales(Mapper):
    def map_batch(self, batch, context):
        context.write_batch(batch.values.field("shop"), parse.numbers(batch.values.field("price")))


SALES = 'shop\tnote\tprice\nZoë\t"two\nlines"\t1.5\nAl\t\t2\nZoë\t"a ""b"""\t3\n'


@pytest.mark.parametrize("mapper", [Sales, lambda _, row: [(row["shop"], float(row["price"]))]])
@pytest.mark.parametrize(
    ("name", "encoding"), [("a.tsv", "utf-8"), ("a.tsv.gz", "cp1252"), ("a.tsv", "utf-16")]
)
def test_jobs_read_by_record_and_by_batch(mapper, name, encoding, tmp_path):
    data = SALES.encode(encoding)
    path = write(tmp_path / name, gzip.compress(data) if name.endswith("gz") else data)
    job = Job(mapper, Sum(), input_format="tsv")
    assert dict(run(job, path, encoding=encoding, split_size=9)) == {"Al": 2, "Zoë": 4.5}


def test_columns_picks_titles_in_each_files_own_order(tmp_path):
    write(tmp_path / "a.csv", "k,v,,\n007,NA,,x\n")
    write(tmp_path / "b.csv", "v,w,k\n1,2,3\n")
    found = run(Job(reducers=0), Input(tmp_path, format="csv", columns=["k", "v"]))
    assert [row for _, row in found] == [{"k": "007", "v": "NA"}, {"k": "3", "v": "1"}]


@pytest.mark.parametrize(
    "text", ["x;y\n1,5;2\n", '"x";"y"\n"1,5";2\n', "x\ty\n1,5\t2\n  \n", 'x, y\n"1,5", "2"\n']
)
def test_the_header_shows_how_cells_are_separated(text, tmp_path):
    ((_, _, row),), rejected, _ = read(Csv(), write(tmp_path / "a.csv", text), 6)
    assert (row, rejected) == ({"x": "1,5", "y": "2"}, [])


@pytest.mark.parametrize(
    "text", [",\nx,y\n,\n1,2\n,,,\n", "x,y,,\n1,2,,\n,,,\n", "sep=;\nx;y\n1;2\n", "sep=,\nx,y\n1,2"]
)
@pytest.mark.parametrize("size", [2**20, 3])
def test_what_a_spreadsheet_leaves_round_the_cells_is_passed_over(text, size, tmp_path):
    ((_, _, row),), rejected, _ = read(Csv(), write(tmp_path / "a.csv", text), size)
    assert (row, rejected) == ({"x": "1", "y": "2"}, [])


def test_a_separator_that_is_given_is_the_only_one(tmp_path):
    path = write(tmp_path / "a.csv", "x;y\n1;2\n")
    assert read(Csv(separator=","), path)[0] == [(2, 4, {"x;y": "1;2"})]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("Price, EUR;Name\n2;x\n", {"Price, EUR": "2", "Name": "x"}),
        ("Price, EUR;Name\n1,5;x\n2;y\n", {"Price, EUR": "1,5", "Name": "x"}),
        ('Name;"Price, EUR"\nx;1,5\n', {"Name": "x", "Price, EUR": "1,5"}),
        ('id,"a;b"\n1,"c;d"\n', {"id": "1", "a;b": "c;d"}),
        ("id,a|b\n1,c\n", {"id": "1", "a|b": "c"}),
        ("sep=;\nPrice, EUR;Name\n1,5;x\n", {"Price, EUR": "1,5", "Name": "x"}),
    ],
)
def test_the_records_show_which_of_a_headers_two_separators_is_meant(text, row, tmp_path):
    records, rejected, _ = read(Csv(), write(tmp_path / "a.csv", text), 6)
    assert (records[0][2], rejected) == (row, [])


@pytest.mark.parametrize("form", [Csv, Tsv])
def test_two_separators_that_fit_alike_stop_the_job(form, tmp_path):
    path = write(tmp_path / "a.csv", "Price, EUR;Name\n1,5;x\n")
    with pytest.raises(JobFailed, match=r"a\.csv:1: the separator could be .*separator=';'"):
        read(form(), path)
    assert read(form(separator=";"), path)[0] == [(2, 16, {"Price, EUR": "1,5", "Name": "x"})]


def test_one_ragged_record_does_not_decide_between_two_separators(tmp_path):
    path = write(tmp_path / "a.csv", "Price, EUR;Name\n" + "0,5;Fig\n" * 200 + "4,5;Pear; ripe\n")
    with pytest.raises(JobFailed, match="the separator could be"):
        read(Csv(), path)


def test_stray_quotes_swallow_no_rows_between_bars(tmp_path):
    path = write(tmp_path / "a.csv", 'id|text|n\n1|"hi|1\n2|x|2\n3|12"|3\n')
    with pytest.raises(JobFailed, match="quotes=False"):
        read(Csv(), path)
    assert len(read(Csv(quotes=False), path)[0]) == 3


def test_a_tab_in_the_header_of_tsv_is_its_separator(tmp_path):
    path = write(tmp_path / "a.tsv", "Last, first\tTown\nLee, Ann\tBath\n")
    assert read(Tsv(), path)[0] == [(2, 17, {"Last, first": "Lee, Ann", "Town": "Bath"})]


@pytest.mark.parametrize("size", [2**20, 5])
@pytest.mark.parametrize("last", ['3\tsize 5"', '3"\tc'])
def test_a_stray_quote_in_tsv_swallows_no_rows(last, size, tmp_path):
    path = write(tmp_path / "a.tsv", f'id\ttext\n1\t"Hi, he said\n2\tb\n{last}\n4\tx\n')
    with pytest.raises(JobFailed, match=r"a\.tsv:2: a quote here joins 3 lines.*quotes=False"):
        run(Job(input_format="tsv"), path, split_size=size, skip_bad_records=9)
    assert [line for line, _, _ in read(Tsv(quotes=False), path, size)[0]] == [2, 3, 4, 5]
    assert 3 not in [line for line, _, _ in read(Tsv(quotes=True), path, size)[0]]


@pytest.mark.parametrize("cell", ['"Hi, he said', '"Hi", he said'])
def test_any_misplaced_quote_in_tsv_names_the_option_that_reads_it(cell, tmp_path):
    with pytest.raises(JobFailed, match=r"a\.tsv:2: .*quotes=False"):
        run(Job(input_format="tsv"), write(tmp_path / "a.tsv", f"id\ttext\n1\t{cell}\n2\tb\n"))


def test_tsv_that_pandas_quoted_is_read(tmp_path):
    texts = ["two\nlines", 'say "hi"', "a\tb", '"\n\n"', "list:\n1\t2\nend"]
    rows = [{"a": a, "b": b} for a in texts for b in texts[:2]] + [{"a": "1", "b": texts[-1]}]
    pd.DataFrame(rows).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    assert [row for _, _, row in read(Tsv(), tmp_path / "a.tsv", 40)[0]] == rows


def test_titles_that_are_digits_still_give_a_dict(tmp_path):
    assert read(Csv(), write(tmp_path / "a.csv", "0,1\na,b\n"))[0] == [(2, 4, {"0": "a", "1": "b"})]


def test_without_quotes_a_quote_is_text(tmp_path):
    path = write(tmp_path / "a.tsv", 'x\ty\n"a\t"b" c\n')
    assert read(Tsv(quotes=False), path, 5)[0] == [(2, 4, {"x": '"a', "y": '"b" c'})]


@pytest.mark.parametrize("text", ["", "\n\n", "x,y", "\ufeff"])
def test_a_file_with_no_records_gives_none(text, tmp_path):
    assert read(Csv(), write(tmp_path / "a.csv", text)) == ([], [], [])


def test_a_header_below_many_empty_lines_is_found(tmp_path):
    path = write(tmp_path / "a.csv", "\n" * 100_000 + "x,y\n1,2\n")
    assert read(Csv(), path, 60_000)[0] == [(100_002, 100_004, {"x": "1", "y": "2"})]


def test_a_total_order_samples_whole_records(tmp_path):
    rows = (f'{i * 7919 % 30_000:05},"a,b\nc,d\ne"\n' for i in range(30_000))
    path = write(tmp_path / "a.csv", "k,v\n" + "".join(rows))
    job = Job(lambda _, row: [(row["k"], 1)], partitioner=TotalOrder(), reducers=3)
    found = run(job, Input(path, format="csv"))
    assert [key for key, _ in found] == [f"{i:05}" for i in range(30_000)]


@pytest.mark.parametrize("size", [2**20, 7])
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('x,y\n"a\nb",1\n1,2,3\n', {}, r":4: this record has 3 .* header in line 1 has 2"),
        ('x,y\n"a\nb",1\n"c,2\nd,3\n', {}, r":4: a quote in this record is never closed"),
        ('x,y\n1,2\n"c,2\n"d",3\n', {}, r":3: text follows a closing quote"),
        ('"x,y\n1,2\n', {}, r":1: a quote in this record is never closed"),
        ("x,y,\n1,2,\n3,4,5\n", {}, r":3: column 3 is filled, but has no title"),
        ("Sales,\nx,y\n", {}, r":2: .* If line 1 is a title above the header, remove it"),
        ("x,x\n1,2\n", {}, r":1: .* the title 'x' more than once"),
        (
            "\nx,y\n1,2\n",
            {"columns": ["z"]},
            r":2: the header has no column 'z', only \['x', 'y'\]",
        ),
        (b"\xe9,y\n1,2\n", {}, r":1: not utf-8 text.*--encoding"),
    ],
)
def test_a_fault_names_its_physical_line(content, options, message, size, tmp_path):
    given = Input(write(tmp_path / "a.csv", content), format="csv", **options)
    with pytest.raises(JobFailed, match=r"a\.csv" + message):
        run(Job(), given, split_size=size)


@pytest.mark.parametrize("record", [b'1,"\xe9\n2,3\nb"\n', b'1,"a\n\xe9\nb"\n', b'1,"a\n\xe9"\n'])
@pytest.mark.parametrize("size", [2**20, 5])
def test_a_record_is_never_read_without_one_of_its_lines(record, size, tmp_path):
    path = write(tmp_path / "a.csv", b"x,y\n" + record + b'4,"5"\n')
    with pytest.raises(JobFailed, match=r"a\.csv:2: .*--encoding"):
        run(Job(input_format="csv"), path, split_size=size, skip_bad_records=9)


def test_skipped_records_keep_their_lines(tmp_path):
    path = write(tmp_path / "a.csv", b'x,y\n"a\nb",1\n"\xe9",2\n1\n3,4\n')
    found, rejected, _ = read(Csv(), path, 6)
    assert [line for line, _, _ in found] == [2, 6]
    assert [line for line, _ in rejected] == [4, 5]
