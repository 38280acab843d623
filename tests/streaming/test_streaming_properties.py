"""A property that changes results is honoured or refused, by Python jobs and Streaming alike."""

import re

import pyarrow as pa
import pyarrow.orc
import pytest

from mr_dask import Job
from mr_dask.api.properties import REFUSALS
from mr_dask.config import names_of
from tests.support import ROOT, python, write

REFUSED = [(alias, r) for r in REFUSALS for name in r.names for alias in names_of(name)]


def test_a_python_job_refuses_each_by_either_name_when_it_is_made():
    for name, refusal in REFUSED:
        with pytest.raises(ValueError, match=f"{re.escape(name)}.*{re.escape(refusal.instead)}"):
            Job(conf={name: 7})
        for value in ("", *refusal.harmless):
            assert Job(conf={name: value}).spec.conf[name] == value


def test_streaming_refuses_those_that_it_does_not_honour(streaming):
    for name in (name for name, refusal in REFUSED if not refusal.streaming_accepts):
        ran = streaming(f"-mapper cat -D {name}=7", "a\n")
        assert (ran.status, name in ran.err) == (1, True)


def test_every_property_that_streaming_reads_is_known_to_python_jobs():
    def named(*files):
        text = "".join((ROOT / "mr_dask" / file).read_text(encoding="utf-8") for file in files)
        return set(re.findall(r'"((?:mapred|mapreduce|fs|num)(?:\.\w+)+)"', text))

    read = named("streaming/translate.py", "streaming/selection.py", "streaming/shipping.py")
    honoured = named("api/spec.py", "formats/__init__.py", "formats/lines.py")
    # These only describe the job: its key types, and where it writes.
    described = {name for name in read if name.endswith(("key.class", "outputdir"))}
    # These only size splits, which Hadoop's newer interface does without them, as Python jobs do.
    sizes = {"mapreduce.job.maps", "fs.local.block.size"}
    assert read - honoured - described - {name for name, _ in REFUSED} == sizes


def test_a_scripts_command_line_gives_a_usage_error(here):
    write(here / "in", "a\n")
    option = "-Dmapred.linerecordreader.maxlength=5"
    done = python("-m", "pipelines.wordcount", "in", "out", option, cwd=here)
    assert (done.returncode, "line.maxlength=5" in done.stderr) == (2, True)


def test_compression_and_its_codec_may_be_set_apart():
    on, codec = {"mapred.output.compress": True}, {"mapred.output.compression.codec": "GzipCodec"}
    assert Job(conf=on).replace(conf=codec).spec.compression == "gzip"
    assert Job(conf=codec).replace(conf=on).spec.compression == "gzip"
    assert Job(conf=codec).spec.compression is None


def test_streaming_takes_a_record_delimiter_for_plain_text_only(streaming):
    words = "-D textinputformat.record.delimiter=; -mapper cat"
    assert streaming(words, "b;a").text == b"a\t\nb\t\n"
    ran = streaming(f"{words} -inputformat KeyValueTextInputFormat", "b;a")
    assert (ran.status, "record.delimiter" in ran.err) == (1, True)


@pytest.mark.parametrize("name", ["a.orc", "000000_0"])
def test_streaming_does_not_read_orc_as_text(name, streaming):
    pa.orc.write_table(pa.table({"a": [1]}), name)
    ran = streaming(f"-input {name} -output out -mapper cat")
    assert (ran.status > 0, f"{name} is not text but an ORC file" in ran.err) == (True, True)
