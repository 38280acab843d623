import bz2
import os
import re
import subprocess
import sys
import sysconfig
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mr_dask.cli import main
from tests.support import names, parts, write

LIB = "org.apache.hadoop.mapred.lib."
MR_DASK = Path(sysconfig.get_path("scripts"), "mr-dask")
GBK = "数据".encode("gbk")

LAUNCH_SCRIPT = """\
$HADOOP jar /opt/hadoop/contrib/streaming/hadoop-streaming.jar \\
    -input pages/ -output out-$(date +%Y) \\
    -mapper "extract.sh . . $ENCODING" -reducer "merge.sh" \\
    -file script/extract.sh -file script/merge.sh -file tools/tidy.py -file conf/*.conf \\
    -jobconf mapred.job.name=extract -jobconf mapred.map.tasks=8 -jobconf mapred.reduce.tasks=3
"""
TIDY = """\
import re, sys
dull = {word for name in sys.argv[2:] for word in open(name, encoding="utf-8").read().split()}
for line in sys.stdin.buffer:
    for word in re.sub("<.*?>", " ", line.decode(sys.argv[1])).split():
        if word not in dull:
            sys.stdout.buffer.write(word.encode(sys.argv[1]) + b"\\t1\\n")
"""
MERGE = """\
#!/bin/sh
echo "reporter:counter:Site,${WHERE:-worker},1" >&2
LC_ALL=C awk -F '\\t' '{ n[$1] += $2 } END { for (w in n) print w "\\t" n[w] }' | LC_ALL=C sort
"""


def java_hash(key):
    code = 1
    for byte in memoryview(key).cast("b"):
        code = 31 * code + byte
    return code & 0x7FFFFFFF


def test_a_launch_script_runs_on_a_real_scheduler_through_a_link_named_hadoop(here, scheduler):
    words = ["数据", "河流", "harbour", "fig", "山"]
    for number in range(2):
        page = "".join(f"<p>the {word} 的</p>\n" * (i + 1) for i, word in enumerate(words))
        write(here / "pages" / f"{number}.html", page.encode("gbk") * 20)
    write(here / "script/extract.sh", f'#!/bin/sh\n"{sys.executable}" $1/tidy.py $3 $2/*.conf\n')
    write(here / "script/merge.sh", MERGE)
    write(here / "tools/tidy.py", TIDY)
    write(here / "conf/en.conf", "the")
    write(here / "conf/zh.conf", "的")
    (here / "hadoop").symlink_to(MR_DASK)
    variables = {"HADOOP": "./hadoop", "ENCODING": "gbk", "DASK_SCHEDULER_ADDRESS": scheduler}
    variables["WHERE"] = "client"
    done = subprocess.run(
        ["sh", "-c", LAUNCH_SCRIPT], env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    expected = {f"part-0000{number}": b"" for number in range(3)}
    for word, count in sorted((word.encode("gbk"), 40 * (i + 1)) for i, word in enumerate(words)):
        expected[f"part-0000{java_hash(word) % 3}"] += b"%b\t%d\n" % (word, count)
    (output,) = here.glob("out-*")
    assert parts(output) == expected
    assert b"(8/8 tasks)" in done.stderr
    assert b"\t\tworker=%d\n" % sum(map(bool, expected.values())) in done.stderr


def test_the_embedded_cluster_runs_a_job_without_importing_pandas(here):
    write(here / "in", "LongValueSum:a\t1\nValueHistogram:b\tx\nDoubleValueSum:c\t1e9\n")
    code = "import sys, mr_dask.cli; print(mr_dask.cli.main(), 'pandas' in sys.modules)"
    words = [
        "streaming",
        "-input",
        "in",
        "-output",
        "out",
        "-mapper",
        "cat",
        "-reducer",
        "aggregate",
    ]
    words += ["-partitioner", LIB + "KeyFieldBasedPartitioner", "-Dnum.key.fields.for.partition=1"]
    words += [f"-Dmapred.output.key.comparator.class={LIB}KeyFieldBasedComparator"]
    words += ["-Dmapred.text.key.comparator.options=-k1.1n"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.stdout == "0 False\n", done.stderr
    assert parts("out") == {"part-00000": b"c\t1.0E9\na\t1\nb\t1\t1\t1\t1\t1.0\t0.0\n"}


def test_version_starts_with_hadoops(capsys):
    assert main(["version"]) == 0
    assert re.search(r"[\d.]+", capsys.readouterr().out)[0] == "3.5.0"


@pytest.mark.parametrize("words", [[], ["archive"], ["jar"], ["jar", "examples.jar", "wordcount"]])
def test_other_commands_and_jars_are_refused(words, capsys):
    assert main(words) == 1
    assert " ".join(words[-2:-1]) in capsys.readouterr().err


def test_help_lists_both_kinds_of_option(streaming):
    ran = streaming("-help")
    assert (ran.status, "-cmdenv" in ran.out, "--scheduler" in ran.out) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("-mapper com.example.Tokenize", "com.example.Tokenize"),
        ("-mapper cat -combiner com.example.Adder", "com.example.Adder"),
        ("-mapper cat -D mapred.reducer.class=com.example.Adder", "com.example.Adder"),
        ("-mapper cat -partitioner com.example.HashPartitioner", "com.example.HashPartitioner"),
        ("-inputformat SequenceFileAsTextInputFormat", "SequenceFileAsTextInputFormat"),
        (f"-outputformat {LIB}MultipleTextOutputFormat", "MultipleTextOutputFormat"),
        ("-inputreader StreamXmlRecordReader,begin=a", "StreamXmlRecordReader"),
        ("-libjars extra.jar", "extra.jar"),
        ("-io typedbytes", "typedbytes"),
        ("-D mapred.output.value.groupfn.class=G", "mapred.output.value.groupfn.class"),
        ("-mapper cat -D mapred.output.key.comparator.class=a.Cmp", "a.Cmp"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=Lzo", "Lzo"),
        ("-D mapred.reduce.tasks=many", "mapreduce.job.reduces"),
        ("-D stream.non.zero.exit.is.failure=no", "stream.non.zero.exit.is.failure"),
        (
            f"-partitioner {LIB}KeyFieldBasedPartitioner -Dmapred.text.key.partitioner.options=-k0",
            "-k0",
        ),
        ("-mapper python3 map.py", "'map.py' is not an option"),
        ("-mapper -reducer cat", "-mapper needs a value"),
        ("-mapper ''", "a command is empty"),
        ("-cmdenv NAME", "NAME=VALUE"),
        ("-file absent.py", "absent.py does not exist"),
        ("-cacheFile in.txt", "PATH#LINK"),
        ("-files in.txt#a,.#a", "both be shipped as 'a'"),
        ("-reducer cat", "-mapper cat"),
        ("--binary", "--format parquet"),
        ("--format xml", "xml"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(words, named, streaming, here):
    ran = streaming(words, "a\n")
    assert (ran.status, names(here)) == (1, ["in.txt"])
    assert named in ran.err


def test_a_job_that_cannot_start_exits_with_5(streaming, here):
    write(here / "in/sub/a", "a\n")
    write(here / "a.snappy", "a\n")
    for paths in (
        "absent -output out",
        "in -output out",
        "in/sub -output in",
        "a.snappy -output out",
    ):
        assert streaming(f"-mapper cat -input {paths}").status == 5


def test_options_come_in_any_order_and_the_stronger_property_wins(streaming):
    tuning = "-D mapred.job.queue.name=etl -D mapreduce.map.java.opts=-Xmx2g -jt local -background"
    words = f"--mapper cat {tuning} -D mapreduce.job.reduces=6 -D mapred.reduce.tasks=5"
    assert len(streaming(words, "a\n").parts) == 5
    assert len(streaming(f"{words} -D mapreduce.job.reduces=4", "a\n").parts) == 4
    assert len(streaming(f"-jobconf mapreduce.job.reduces=3 {words}", "a\n").parts) == 3
    assert (
        len(streaming(f"-numReduceTasks 2 {words} -jobconf mapred.reduce.tasks=3", "a\n").parts)
        == 2
    )


def test_a_conf_file_gives_properties_and_the_default_store(streaming, here):
    import fsspec

    setting = "<property><name>{}</name><value>{}</value></property>".format
    settings = setting("fs.defaultFS", "memory://store") + setting("greeting", "hello")
    write(here / "site.xml", f"<configuration>{settings}</configuration>")
    store = fsspec.filesystem("memory")
    store.pipe({"/store/in/a": b"a\n", "/store/list": b"listed\n"})
    try:
        words = "-conf site.xml -input /in -output /out -cacheFile /list#list"
        ran = streaming(
            f"{words} -Dmapred.map.tasks=1 -mapper 'sh -c \"cat - list; echo $greeting\"'"
        )
        assert ran.status == 0, ran.err
        assert store.cat("/store/out/part-00000") == b"a\t\nhello\t\nlisted\t\n"
    finally:
        store.rm("/store", recursive=True)


def test_commands_get_variables_whole(streaming):
    words = [
        "-cmdenv",
        "A=two words",
        "-D",
        "mapreduce.map.env=B=1,C=$B:2",
        "-D",
        "long=" + "x" * 200_000,
    ]
    ran = streaming([*words, "-mapper", "printenv A B C"], "a\n")
    assert ran.text == b"1\t\n1:2\t\ntwo words\t\n"


def test_pythons_own_locale_does_not_reach_commands(streaming, monkeypatch):
    monkeypatch.setenv("LC_CTYPE", "C.UTF-8")
    for name in ("LANG", "LC_ALL"):
        monkeypatch.delenv(name, raising=False)
    assert streaming("-mapper 'grep ^.'", GBK + b"\xff\n").text == GBK + b"\xff\t\n"


@pytest.mark.parametrize(
    ("codec", "ending", "read"), [("DefaultCodec", ".deflate", zlib), ("BZip2Codec", ".bz2", bz2)]
)
def test_output_is_compressed(codec, ending, read, streaming):
    codec = f"org.apache.hadoop.io.compress.{codec}"
    words = f"-D mapred.output.compress=true -D mapred.output.compression.codec={codec}"
    ran = streaming(f"{words} -mapper cat", "a\t1\n")
    assert read.decompress(ran.parts["part-00000" + ending]) == b"a\t1\n"


@pytest.mark.parametrize(
    "more",
    ["", "-reducer cat", "-combiner cat", "-reducer NONE", "-inputformat KeyValueTextInputFormat"],
)
def test_like_pipe_adds_no_tab_and_keeps_one_that_was_there(more, streaming):
    data = b"\na\nb\t\nc\t1\n"
    assert streaming(f"-mapper cat {more} --like-pipe", data).text == data
    assert streaming(f"-mapper cat {more}", data).text == b"\t\na\t\nb\t\nc\t1\n"


def test_parquet_has_text_columns_in_every_part(streaming):
    ran = streaming("-mapper cat -reducer cat -numReduceTasks 3 --format parquet", "é\t1\t2\n")
    assert len(ran.parts) == 3
    assert {pq.read_schema(f"out/{name}") for name in ran.parts} == {
        pa.schema({"key": "string", "value": "string"})
    }
    assert pq.read_table("out").to_pylist() == [{"key": "é", "value": "1\t2"}]
    streaming("-reducer NONE --format parquet", "a\n")
    assert pq.read_table("out").to_pylist() == [{"key": 0, "value": "a"}]


def test_parquet_holds_other_bytes_only_as_binary(streaming):
    ran = streaming("-mapper cat --format parquet", GBK + b"\t1\n")
    assert (ran.status, "--binary" in ran.err) == (1, True)
    streaming("-mapper cat --format parquet --binary", GBK + b"\t1\n")
    assert pq.read_table("out").to_pylist() == [{"key": GBK, "value": b"1"}]


def test_check_finds_a_combiner_that_changes_the_result_and_writes_nothing(streaming, here):
    write(here / "in.txt", "a\t1\nb\t1\n" * 20)
    write(here / "sum.awk", '{ n[$1] += $2 } END { for (k in n) print k "\\t" n[k] }')
    write(here / "count.awk", '{ n[$1]++ } END { for (k in n) print k "\\t" n[k] }')
    words = "-input in.txt -output out -files sum.awk,count.awk --check -mapper cat"
    words += " -reducer 'awk -f sum.awk'"
    good = streaming(f"{words} -combiner 'awk -f sum.awk'")
    assert good.status == 0, good
    bad = streaming(words.replace("-f sum", "-f count") + " -combiner 'awk -f count.awk'")
    assert (bad.status, "combiner" in bad.out) == (1, True), bad
    assert names(here) == ["count.awk", "in.txt", "sum.awk"]


def test_trace_shows_each_step_and_needs_no_output(streaming, here):
    write(here / "in.txt", "fig\t1\nplum\t2\n")
    ran = streaming("-input in.txt -mapper 'tr a-z A-Z' -reducer 'sed s/I/o/' --trace-key FIG")
    assert (ran.status, names(here)) == (0, ["in.txt"])
    assert "FIG" in ran.out
    assert "PLUM" not in ran.out


def test_the_sites_job_properties_count_and_the_command_line_wins(streaming, here, monkeypatch):
    site = {"mapred.reduce.tasks": 2, "mapreduce.map.env": "A=1", "mapreduce.map.env.A": "$A,2"}
    xml = "".join(f'<property name="{name}" value="{value}"/>' for name, value in site.items())
    write(here / "conf/mapred-site.xml", f"<configuration>{xml}</configuration>")
    monkeypatch.setenv("HADOOP_HOME", str(here))
    ran = streaming("-mapper 'printenv A'", "")
    assert (ran.text, len(ran.parts)) == (b"1,2\t\n", 2)
    assert len(streaming("-mapper cat -numReduceTasks 1", "").parts) == 1


SUM_BY_LAST_FIELD = """\
{ n = $NF; sub(/\\t[^\\t]*$/, ""); if (NR > 1 && $0 != key) { print key "\\t" sum; sum = 0 } }
{ key = $0; sum += n }
END { print key "\\t" sum }
"""


@pytest.mark.parametrize("combiner", ["cat", "'awk -f sum.awk'"])
@pytest.mark.parametrize(
    "more",
    [
        "",
        "--like-pipe",
        f"-Dmapred.output.key.comparator.class={LIB}KeyFieldBasedComparator "
        "-Dmapred.text.key.comparator.options='-k2,2 -k1,1'",
    ],
)
def test_a_combiner_keeps_a_key_of_many_fields_and_the_property_is_named(
    combiner, more, streaming, here
):
    write(here / "sum.awk", SUM_BY_LAST_FIELD)
    for name in "12":
        write(here / "in" / name, "a\tx\t1\na\ty\t2\nb\tx\t3\na\tx\t4\n")
    words = "-input in -output out --overwrite --quiet -mapper cat -reducer 'awk -f sum.awk'"
    words += f" -D stream.num.map.output.key.fields=2 {more}"
    plain = streaming(words).text
    assert sorted(plain.splitlines()) == [b"a\tx\t10", b"a\ty\t4", b"b\tx\t6"]
    ran = streaming(f"{words} -combiner {combiner}")
    assert (ran.text, "-D stream.num.reduce.output.key.fields=" in ran.err) == (plain, True)
    ran = streaming(f"{words} -combiner {combiner} -D stream.num.reduce.output.key.fields=2")
    assert (ran.text, ran.err) == (plain, "")
