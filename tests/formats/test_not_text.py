"""Files in codecs and formats that are not read are refused as what they are."""

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from mr_dask import Input, Job, JobFailed
from mr_dask.config import Settings
from mr_dask.formats.base import Reading
from mr_dask.formats.lines import Lines
from mr_dask.formats.listing import list_files
from tests.support import run, write

JOB = Job(reducers=0)
TABLE = pa.table({"word": [f"fig {n}\n" for n in range(500)]})


@pytest.mark.parametrize("form", ["lines", "keyvalue", "nlines", "csv", "table", "jsonl", "whole"])
def test_an_ending_is_enough(form, here):
    kinds = {"a.snappy": "Snappy", "a.LZ4": "LZ4", "a.lzo": "LZO", "a.lzo_deflate": "LZO"}
    for name, kind in (kinds | {"a.snappy.orc": "an ORC", "a.csv.br": "Brotli"}).items():
        write(here / name, "1\n")
        with pytest.raises(JobFailed, match=f"^{name} is not text but {kind}"):
            run(JOB, Input(name, format=form))


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "zstd"])
@pytest.mark.parametrize("decode", [True, False])
def test_every_piece_of_an_orc_file_with_no_ending_names_it(codec, decode, here):
    pa.orc.write_table(TABLE, "000000_0", compression=codec)
    form = Lines(decode=decode)
    (file,) = list_files(["000000_0"], False, print)
    for piece in [file, *form.cut(file, 200, Settings())]:
        with pytest.raises(JobFailed, match="is not text but an ORC file"):
            list(form.read(piece, Reading("utf-8", print, print)))


def test_an_lz4_frame_is_known_by_its_first_bytes(here):
    write(here / "in", pa.compress(b"fig\n", "lz4", asbytes=True))
    with pytest.raises(JobFailed, match="is not text but LZ4"):
        run(JOB, "in")


def test_what_only_looks_alike_is_read(here):
    pq.write_table(TABLE, "x.snappy.parquet")
    assert len(run(JOB, Input("x.snappy.parquet", format="parquet"))) == 500
    write(here / "a.snappy", b"\0\xff")
    assert [v for _, v in run(JOB, Input("a.snappy", format="whole", decode=False))] == [b"\0\xff"]
    write(here / "a.orc/hosts.br", "ORC\nORCHARD\n")
    assert [line for _, line in run(JOB, "a.orc")] == ["ORC", "ORCHARD"]
