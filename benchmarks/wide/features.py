"""The list of features. `python -m benchmarks.wide.features TITLE IN OUT` is one as a script."""

import os
import runpy
import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).parent.parent / "scripts"
_FIELDS = "org.apache.hadoop.mapred.lib.KeyFieldBased"


@dataclass(frozen=True)
class Feature:
    """`command` is a module or `mr-dask` with its arguments. Without one, it is in `jobs.JOBS`.

    With a `store`, `{far}` is a folder there whose `in` holds the input.
    """

    data: str
    command: str = ""
    store: str = ""

    def words(self, source: str, out: str) -> list[str]:
        far = f"{os.environ.get(f'WIDE_{self.store}')}/{Path(source).name}"
        places = {"in": source, "out": out, "far": far, "new": f"{far}/{time.time_ns()}"}
        places |= {"python": sys.executable, "scripts": str(SCRIPTS)}
        return [word.format_map(places) for word in shlex.split(self.command)]


def _pipeline(
    name: str, data: str, more: str = "", paths: str = "{in} {out}", store: str = ""
) -> Feature:
    return Feature(data, f"pipelines.{name} {paths} --reducers 2 --quiet {more}", store)


def _streaming(data: str, options: str) -> Feature:
    return Feature(
        data, f"mr-dask streaming -input {{in}} -output {{out}} -numReduceTasks 2 {options}"
    )


_WORDS = "-files {scripts}/words.py,{scripts}/totals.py -mapper '{python} words.py'"
COMMANDS = {
    "wordcount": _pipeline("wordcount", "words"),
    **{
        f"wordcount, {title}": _pipeline("wordcount", data)
        for title, data in {
            "five keys": "few_keys",
            "distinct keys": "distinct_keys",
            "one hot key": "hot_key",
            "1 MB lines": "long_lines",
            "Chinese": "chinese",
            "CRLF": "crlf",
            "7 KB files": "small_files",
            **{f"one {codec} file": codec for codec in ("gzip", "bzip2", "xz", "zstd")},
        }.items()
    },
    "wordcount, GBK": _pipeline("wordcount", "gbk", "--encoding gbk"),
    "wordcount, map only": _pipeline("wordcount", "words", "--reducers 0"),
    "average": _pipeline("average", "scores"),
    "average, quoted CSV": _pipeline("average", "quoted_scores"),
    "average, decimal commas": _pipeline("average", "decimal_scores"),
    "max_temperature": _pipeline("max_temperature", "weather"),
    "sort": _pipeline("sort", "keyed_lines"),
    "sort, URLs": _pipeline("sort", "urls"),
    "sort, to Parquet": _pipeline("sort", "sales", "--format parquet"),
    **{
        f"sort, to {codec}": _pipeline("sort", "sales", f"--compression {codec}")
        for codec in ("gzip", "bzip2", "xz", "zstd")
    },
    "grep (a chain)": _pipeline("grep", "words", r"--pattern '\b[a-f]\w+'"),
    "inverted_index": _pipeline("inverted_index", "small_files"),
    "join": _pipeline("join", "stations", paths="{in}/names {in}/readings {out}"),
    "top_n (secondary sort)": _pipeline("top_n", "scores"),
    "pagerank (a loop, on 1/16 of the size)": _pipeline("pagerank", "links"),
    "Streaming, cat": _streaming("sales", "-mapper cat -reducer cat"),
    "Streaming, key fields": _streaming(
        "sales",
        f"-mapper cat -reducer cat -partitioner {_FIELDS}Partitioner "
        "-D stream.num.map.output.key.fields=2 -D num.key.fields.for.partition=1 "
        f"-D mapreduce.job.output.key.comparator.class={_FIELDS}Comparator "
        "-D 'mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr'",
    ),
    "Streaming, scripts": _streaming("words", _WORDS + " -reducer '{python} totals.py'"),
    "Streaming, scripts and combiner": _streaming(
        "words", _WORDS + " -combiner '{python} totals.py' -reducer '{python} totals.py'"
    ),
    "Streaming, aggregate": _streaming(
        "sales", "-mapper \"sed -e s/^/DoubleValueSum:/ -e 's/\t.*\t/\t/'\" -reducer aggregate"
    ),
    "fs -cp": Feature("words", "mr-dask fs -cp {in} {out}"),
    **{
        f"{store}: {title}": feature
        for store in ("HDFS", "S3")
        for title, feature in {
            "fs -put": Feature("words", "mr-dask fs -put {in} {new}", store),
            "fs -get": Feature("words", "mr-dask fs -get {far}/in {out}", store),
            "wordcount": _pipeline("wordcount", "words", "", "{far}/in {new}", store),
            "sort": _pipeline("sort", "keyed_lines", "", "{far}/in {new}", store),
        }.items()
    },
}


def features() -> dict[str, Feature]:
    from benchmarks.wide.jobs import JOBS

    return COMMANDS | {title: Feature(data) for title, (data, _) in JOBS.items()}


def call(title: str, source: str, out: str) -> float:
    """Run a feature in this process, and return its seconds."""
    began = time.perf_counter()
    if title not in COMMANDS:
        from benchmarks.wide.jobs import JOBS

        JOBS[title][1](Path(source), out)
        return time.perf_counter() - began
    sys.argv = COMMANDS[title].words(source, out)
    try:
        if sys.argv[0] == "mr-dask":
            from mr_dask.cli import main

            sys.exit(main())
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise RuntimeError(f"{title}: {end.code}") from None
    return time.perf_counter() - began


if __name__ == "__main__":
    call(*sys.argv[1:])
