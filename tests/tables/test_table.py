import random
import re
from dataclasses import replace

import pytest

from mr_dask import Job, JobFailed, Max, Table
from mr_dask.formats import blocks
from mr_dask.formats.table.format import HEAD_LINES
from pipelines import average
from tests.support import ROOT, python, run, write
from tests.tables.readers import read, scan_in_windows

ANN_BOB = [("Ann", 90), ("Bob", 80)]


def table(**options):
    return replace(average.TABLE, **options)


def pairs(tmp_path, text, **options):
    """What is read, which must be the same when the file is split."""
    path = write(tmp_path / "s.txt", text)
    records, rejected, notes = whole = read(table(**options), path)
    assert read(table(**options), path, len(text) // 3 + 1) == whole
    assert rejected == []
    return [(name, score) for _, name, score in records], notes


@pytest.mark.parametrize(
    "text",
    [
        "Ann 90\nBob 80",
        "Ann, art, 90\nBob ,art ,\t80 \n",
        "Ann,art,90,\nBob,art,80\n,,\n",
        "Ann;art;90;\nBob;art;80;\n",
        "Ann\tart\t90\t\nBob\tart\t80\n\t\t\n",
        "Ann\t\tart\t90\nBob\tart\t80\n",
        "Ann art 90\nBob\tart\t80\n",
        ",Ann,art,90\n,Bob,,80\n",
        "Ann,art,90,late\nBob,art,80,\n",
        '"Ann" "art history" "90"\nBob "" 80\n',
        'Ann, "art, old", " 90 "\nBob,"two\nlines",80\n',
        "Ann,art,90,Bob,art,80\n",
        "Ann art 90\n\ufeffBob art 80\n",
        "Student Name,Score (%)\nAnn,90\nBob,80\n",
        "Student ID,Name,No.,Final score\nS1,Ann,1,90\nS2,Bob,1,80\n",
        "name,grade,score\nAnn,A,90\nBob,B,80\n",
        "name,grade,points\nAnn,A,90\nBob,B,80\n",
        "id,name,grade\n1,Ann,90\n2,Bob,80\n",
        'Ann\t"two\nlines"\t90\nBob\tart\t80\n',
        "score;name\n90;Ann\n80;Bob\n",
        "序号，学生姓名，期末成绩\n1，Ann，90\n2，Bob，80\n",
        "姓 名,语文\nAnn,90\nBob,80\n",
        "name,score,comment\nAnn,90\nBob,80,retake 2\n",
        "name,score,\nAnn,90,late\nBob,80,\n",
        "name,score\nAnn,90\nname,score\nBob,80\n",
        "sep=;\nName;Score\nAnn;90\nBob;80\n",
        "Student scores\nname score\nAnn 90\nBob 80\n",
        "Class 3 results 2024\n\nname subject score\nAnn art 90\nBob art 80\n",
        "Exam results 2024\nname\tsubject\tscore\nAnn\tart\t90\nBob\tart\t80\n",
        "Exam results 2024\nAnn,art,90\nBob,art,80\n",
        '"Final" results\nname,score\nAnn,90\nBob,80\n',
        "\n" * 1000 + "Ann 90\nBob 80\n",
    ],
)
def test_a_table_is_read_however_it_was_typed(text, tmp_path):
    assert pairs(tmp_path, text)[0] == ANN_BOB


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Mark art 90\nGrade art 80\n", [("Mark", 90), ("Grade", 80)]),
        ("Ann art 91,5\nBob art 80\n", [("Ann", 91.5), ("Bob", 80)]),
        ("Ann art 91,5\nBob art 80,25\n", [("Ann", 91.5), ("Bob", 80.25)]),
        ("Lee, Ann;91,5\n", [("Lee, Ann", 91.5)]),
        ("Lee, Ann\t-1\n", [("Lee, Ann", -1)]),
        ('Ann,"91,5"\n', [("Ann", 91.5)]),
        ("name,score\nStudent 1,90\n", [("Student 1", 90)]),
        ("O'Neil 5\"2 90\n", [("O'Neil", 90)]),
        ("Ann\xa0Lee,90\nAnn Lee,80\n", [("Ann Lee", 90), ("Ann Lee", 80)]),
        ("Student art 90\n", [("Student", 90)]),
        ("name,score\n", []),
        (" \n,,\n", []),
    ],
)
def test_names_and_scores_come_out_as_meant(text, wanted, tmp_path):
    assert pairs(tmp_path, text)[0] == wanted


def test_a_title_is_quoted_once_in_the_summary(tmp_path):
    path = write(tmp_path / "s.csv", "期末成绩表,,\n姓名,科目,成绩\nAnn,art,90\nBob,art,80\n")
    _, note = run(average.job, path, split_size=10).notes
    assert note.endswith("s.csv:1: skipped the title '期末成绩表,,'.")


def test_the_summary_names_the_columns_once_for_all_files_that_are_alike(tmp_path):
    for name in "ab":
        write(tmp_path / name, "ID,Student,Age,Score\n1,Ann,17,90\n")
    write(tmp_path / "c", "Bob art 80\n")
    assert run(average.job, tmp_path, split_size=10).notes == (
        "Took column 2 ('Student') for the name, and column 4 ('Score') for the score.",
        "Took column 1 for the name, and column 3 for the score.",
    )


MANY = HEAD_LINES + 10

# A file, the line and the flag that its error names, the same flag as options, and the last record.
ASKED = [
    ("Ann,2301,90\n", 1, "--score-columns", {"value_columns": [3]}, ("Ann", 90)),
    ("Ann art 90\nBob 101 80\n", 2, "--score-columns", {"value_columns": [3]}, ("Bob", 80)),
    ("name,id,Art\nAnn,1,90\n", 1, "--score-columns 3", {"value_columns": ["ART"]}, ("Ann", 90)),
    ("name,id,result\nAnn,1,A\n", 1, "--score-columns", {"value_columns": ["id"]}, ("Ann", 1)),
    ("name,grade,score\nAnn,9,90\n", 1, "--score-columns", {"value_columns": [3]}, ("Ann", 90)),
    ("Name,Grade,Points\nAnn,7,90\n", 1, "--score-columns 3", {"value_columns": [3]}, None),
    ("Name,Math,Grade\nAnn,90,7\n", 1, "--score-columns 2", {"value_columns": [2]}, None),
    ("Name,Score,Final score\nAnn,7,90\n", 1, "--score-columns 3", {"value_columns": [3]}, None),
    ('Cy\tart\t7\nBob\t"art\t80\nAnn\t5"\t90\n', 2, "stray quote", None, None),
    ("Schüler;Punkte\nAnn;90\n", 1, "--header", {"header": True}, ("Ann", 90)),
    ("Nr;Wer;Note\n1;Ann;90\n", 1, "--header", {"key_column": "wer", "value_columns": [3]}, None),
    ("Ann,student,absent\nBob,student,80\n", 1, "is not a number", None, None),
    ("name,2024\nAnn,90\n", 1, "--header or --no-header", {"header": True}, None),
    ("Ann;math;90\nBob,art,80\nCy,art,70\n", 1, "one cell", None, None),
    ("Bob,80\nMean,80\n", 2, "summary", None, None),
    ("Student A,absent\nBob,80\n", 1, "is not a number", None, None),
    ("First name,Last name,Score\nAnn,Lee,90\n", 1, "--name-column", {"key_column": 1}, None),
    ("Course name,Pupil,Score\nart,Ann,90\n", 1, "--name-column", {"key_column": 2}, None),
    ("Ann 91,5\nBob 80,5\n", 1, "--separator", {"separator": " "}, ("Bob", 80.5)),
    ("Test User 1,90\nTest User 2,80\n", 1, "--separator", {"separator": ","}, ("Test User 2", 80)),
    ("Class 3\nBob\t80\nAnn\t90\n", 1, "--separator", {"separator": "\t"}, None),
    ("Bob\t80\n" * MANY + "Ann 90\n", MANY + 1, "--separator space", {"separator": " "}, None),
    (
        "Bob a 80\n" * MANY + "Ann 7 90\n",
        MANY + 1,
        "--score-columns 3",
        {"value_columns": [3]},
        None,
    ),
    ("Bob a 80\n" * MANY + "Ann, a, 90\n", MANY + 1, "ends in a separator", None, None),
    ("Bob;80\nAnn;1,234\n", 2, "--decimal", {"decimal": "."}, ("Ann", 1234)),
    ("Bob;80,5\nAnn;1.234\n", 2, "--decimal", {"decimal": ","}, ("Ann", 1234)),
    ("Ann|art|90\n", 1, "--separator", {"separator": "|"}, None),
    ("Bob art 80\nBob art 70\nMary Ann art 90\n", 3, "4 cells", None, None),
    ("Bob art 80\nAnn,art,90\nCy,art,70\n", 1, "one cell", None, None),
    ("Bob\t80\nMary Ann\t90\nLi Wei\n", 3, "one cell", None, None),
    ("Bob,\nBob,80\n", 1, "the score is empty", None, None),
    ("Bob,80\nTotal,80\n", 2, "--name-column 1", {"key_column": 1}, ("Total", 80)),
    ("姓名,科目,成绩\nBob,art,80\n合计,,80\n", 3, "summary", None, None),
    (",Bob,80\n,Ann,90\n", 1, "--name-column 2", {"key_column": 2}, None),
    ("Bob,80\nname,score\nAnn,90\n", 1, "above the header", None, None),
    ("name,score,rank\nBob,80,2\nAnn,1\n", 3, "2 cells", None, None),
    ("name,score,\nBob,80,\nAnn,91,5\n", 3, "no title", None, None),
    ("name,score\nBob,80\n,90\n", 3, "the name is empty", None, None),
    ("Bob art 80\nAnn art 90 Cy art x\n", 2, "'x' is not a number", None, None),
    ('Bob,80\n"Ann,90\nCy,70\n', 2, "never closed", None, None),
    ('"Ann,90\nCy,70\n', 1, "never closed", None, None),
    ('Bob,80\n"Ann,90\n"Cy",70\n', 2, "closing quote", None, None),
    (",,\n" * MANY + "Ann,art,90\n", MANY + 1, "no whole row", None, None),
    ("姓名,学号,语文\nAnn,1,90\n".encode("gbk"), 1, "--encoding", None, None),
]


@pytest.mark.parametrize(("text", "line", "said", "options", "last"), ASKED, ids=range(len(ASKED)))
def test_doubt_stops_the_job_with_the_line_and_a_flag_that_works(
    text, line, said, options, last, tmp_path
):
    path = write(tmp_path / "s.txt", text)
    for size in (2**20, len(text) // 2):
        with pytest.raises(JobFailed, match=rf"s\.txt:{line}: .*{re.escape(said)}"):
            run(average.job, path, split_size=size)
    if options:
        assert pairs(tmp_path, text, **options)[0][-1] == (last or ("Ann", 90))


def test_a_header_of_years_is_not_taken_for_a_student(tmp_path):
    text = "name,2023,2024\nAnn,90,80\n"
    with pytest.raises(JobFailed, match="--header or --no-header"):
        pairs(tmp_path, text, value_columns=[2, 3])
    found, _ = pairs(tmp_path, text, value_columns=["2023", "2024"], header=True)
    assert found == [("Ann", 90), ("Ann", 80)]


def test_a_file_that_is_one_huge_line_is_refused_before_it_is_cut_into_cells(tmp_path):
    with pytest.raises(JobFailed, match=r"s\.txt:2: the line is over 1 MB"):
        run(average.job, write(tmp_path / "s.txt", "Ann 90\n" + "a,1 " * 300_000))


def test_skipping_bad_records_does_not_skip_a_question(tmp_path):
    with pytest.raises(JobFailed, match="--score-columns"):
        run(average.job, write(tmp_path / "s.csv", "Ann,1,90\n"), skip_bad_records=9)


def random_table(draw):
    """A table's text, its records, and the lines of its bad ones."""
    separator, end = draw.choice(" \t,;，"), draw.choice(["\n", "\r\n", "\r"])
    header = draw.random() < 0.5
    blanks = ["", "", "", " ", "\u3000 ", "\xa0"]

    def typed(cells):
        quoted = (re.search(r'[\s,;，"]', cell) or draw.random() < 0.1 for cell in cells)
        cells = [
            '"' + cell.replace('"', '""') + '"' if quote else cell
            for cell, quote in zip(cells, quoted, strict=True)
        ]
        padded = (draw.choice(blanks) + cell + draw.choice(blanks) for cell in cells)
        return separator.join(padded) + separator * (draw.random() < 0.1) + end

    text = typed(["成绩表"]) * draw.randint(0, 1) + typed(["Name", "Subject", "Score"]) * header
    records, bad = [], []
    for _ in range(draw.choice([12, 12, HEAD_LINES + 20])):
        line, kind = len(text.encode().splitlines()) + 1, draw.random()
        cells, scores = [], []
        for _ in range(2 if kind < 0.1 else 1):
            name = draw.choice(["林一", "Ann", "007", "Lee, Ann", 'Jo "Bo" Kim', "Mark"])
            score = draw.choice(["91", "7", "-2.5", "８０", "66.66666666666667"])
            cells += [name, draw.choice(["art", "语文", f"two{end}lines,1"]), score]
            scores.append((line, name, float(score)))
        if kind > 0.95:
            cells = []
        elif kind > 0.9 and records:
            cells[2:] = draw.choice([["缺考"], [], ["nan"], ["1", "2"]])
            bad.append(line)
        else:
            records += scores
        text += typed(cells)
    return text, records, bad


@pytest.mark.parametrize("seed", range(60))
def test_any_split_gives_the_records_and_lines_that_were_written(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    text, records, bad = random_table(draw)
    encoding = draw.choice(["utf-8", "utf-8-sig", "gb18030"])
    path = write(tmp_path / "s.txt", text.encode(encoding))
    for size, block in [(2**20, 2**20), (len(text) // draw.randint(2, 6), len(text) // 7)]:
        monkeypatch.setattr(blocks, "BATCH_BYTES", block)
        scan_in_windows(max(block // 8, 1), monkeypatch)
        found, rejected, _ = read(table(), path, size, encoding.removesuffix("-sig"))
        assert found == records
        assert [line for line, _ in rejected] == bad


def test_any_job_can_read_a_table_by_record(tmp_path):
    path = write(tmp_path / "a.csv", "Day;Town;Rain (mm)\n1;Bath;2,5\n2;Bath;4\n")
    form = Table(key_words=["town"], value_words=["rain"])
    job = Job(lambda town, rain: [(town, 1 / (rain - 2))], Max(), input_format=form)
    assert dict(run(job, path)) == {"Bath": 2}
    write(path, "Day;Town;Rain (mm)\n1;Bath;2,5\n2;Bath;2\n")
    with pytest.raises(JobFailed, match=r"a\.csv:3: ZeroDivisionError.*\n  record: 2;Bath;2"):
        run(job, path)


def test_the_flags_reach_worker_processes(tmp_path):
    write(tmp_path / "s.txt", "Nr|Wer|Eins|Zwei\n1|Ann|1.000|3,0\n")
    flags = "--header --name-column Wer --score-columns eins,4 --separator | --decimal comma"
    done = python(
        "-m", "pipelines.average", "s.txt", "-", "--workers=1", *flags.split(), cwd=tmp_path
    )
    assert done.stdout == "Ann\t501.5\n", done.stderr


def test_a_format_that_is_no_table_is_refused_and_not_ignored(tmp_path):
    done = python("-m", "pipelines.average", "--input-format", "jsonl", cwd=tmp_path)
    assert done.returncode == 2
    assert "leave out --input-format" in done.stderr


def test_the_sample_is_averaged_without_importing_pandas(tmp_path):
    code = (
        "import sys; from pipelines.average import job\n"
        "print(dict(job.run(sys.argv[1], workers=0)), 'pandas' in sys.modules)"
    )
    done = python("-c", code, ROOT / "data" / "scores.txt", cwd=tmp_path)
    assert done.stdout == "{'小强': 74.0, '小明': 90.0, '小木': 62.0} False\n", done.stderr
