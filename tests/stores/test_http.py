"""Input from web servers, well behaved or not."""

import errno
import gzip
import io
import random
import re
import threading
import zlib
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mr_dask import Input, Job, JobFailed, storage
from tests.support import run, write

LINES = [f"{number:09}" for number in range(30_000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()


class Handler(BaseHTTPRequestHandler):
    """Serves `server.content`. `server.quirk(answer)` may change the answer before it is sent."""

    def do_GET(self):
        content = self.server.content
        self.status, self.body, self.span = 200, content, None
        self.fields = {"ETag": f'"{zlib.crc32(content)}"'}
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            self.span = int(asked[1]), int(asked[2]) + 1
            self.take(*self.span)
        self.server.quirk(self)
        self.server.answers.append(self.status)
        self.send_response_only(self.status)
        for name, value in {"Content-Length": len(self.body), **self.fields}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(self.body)

    def take(self, start, end, content=None):
        content = self.server.content if content is None else content
        self.body = content[start:end]
        self.status = 206 if self.body else 416
        span = f"{start}-{start + len(self.body) - 1}" if self.body else "*"
        self.fields["Content-Range"] = f"bytes {span}/{len(content)}"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("mr_dask.tasks.attempt._STORAGE_WAITS", (0, 0, 0))
    with serving(Handler) as server:
        server.content, server.quirk, server.answers = TEXT, correct, []
        yield server


def correct(answer):
    pass


def ignores_ranges(answer):
    answer.status, answer.body = 200, answer.server.content
    answer.fields.pop("Content-Range", None)


def ignores_later_ranges(answer):
    if answer.span and answer.span[0]:
        ignores_ranges(answer)


def shortens_ranges(answer):
    if answer.span:
        answer.take(answer.span[0], min(answer.span[1], answer.span[0] + 30_000))


def tells_no_size(answer):
    ignores_ranges(answer)
    answer.fields = {"Content-Length": None}


def compresses(answer):
    ignores_ranges(answer)
    answer.body, answer.fields["Content-Encoding"] = gzip.compress(answer.body, 1), "gzip"


def compresses_if_allowed(answer):
    if "gzip" in answer.headers.get("Accept-Encoding", "gzip"):
        compresses(answer)


def sends_ranges_of_the_compressed_file(answer):
    compresses(answer)
    if answer.span:
        answer.take(*answer.span, gzip.compress(answer.server.content, 1, mtime=0))


every_quirk = pytest.mark.parametrize(
    "quirk",
    [
        *(correct, ignores_ranges, ignores_later_ranges, shortens_ranges, tells_no_size),
        *(compresses, compresses_if_allowed, sends_ranges_of_the_compressed_file),
    ],
)


def values(source, **options):
    return [value for _, value in run(Job(reducers=0), source, split_size=70_000, **options)]


def test_pythons_own_server_gives_the_right_records(tmp_path):
    write(tmp_path / "a.txt", TEXT)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        assert values(f"{server.url}/a.txt") == values(f"{server.url}/a.txt", workers=2) == LINES
        with pytest.raises(JobFailed, match="does not exist"):
            values(f"{server.url}/b.txt")


@every_quirk
def test_every_format_gives_the_right_records(server, quirk):
    server.quirk, parquet = quirk, io.BytesIO()
    assert values(f"{server.url}/a") == LINES
    server.content = b"n\n" + TEXT
    rows = [{"n": line} for line in LINES]
    assert values(Input(f"{server.url}/a", format="csv")) == rows
    pq.write_table(pa.table({"n": LINES}), parquet, row_group_size=7000)
    server.content = parquet.getvalue()
    assert values(Input(f"{server.url}/a", format="parquet")) == rows
    server.content = b""
    assert values(f"{server.url}/a") == []


@every_quirk
def test_a_stream_gives_what_a_local_file_would_in_two_downloads_at_most(server, quirk):
    rng, server.quirk = random.Random(2), quirk
    with storage.open_file(f"{server.url}/a") as file:
        server.answers.clear()
        for _ in range(30):
            at = rng.choice([file.tell(), rng.randrange(len(TEXT)), len(TEXT) - 3, len(TEXT) + 9])
            size = rng.choice([0, 1, 70_000])
            file.seek(at)
            assert file.read(size) == TEXT[at : at + size]
    # A third answer may be dropped unread, as it is not the range that was asked for.
    assert server.answers.count(200) <= 2 + (quirk is ignores_later_ranges)


def test_only_a_file_that_comes_in_ranges_is_splittable(server):
    for quirk in (correct, compresses_if_allowed, ignores_ranges, compresses):
        server.quirk = quirk
        entry = storage.entry(f"{server.url}/a")
        assert entry.size == len(TEXT)
        assert entry.splittable == (quirk in (correct, compresses_if_allowed))


def test_a_server_that_stops_sending_ranges_is_refused_far_into_a_file(server, monkeypatch):
    monkeypatch.setattr("mr_dask.storage.http._MOST_SKIPPED", 100_000)
    server.quirk = ignores_later_ranges
    with pytest.raises(JobFailed, match="stopped sending ranges"):
        values(f"{server.url}/a")


def test_a_gz_file_that_is_labelled_as_compressed_is_unpacked_once(server):
    server.content = gzip.compress(TEXT)
    server.quirk = lambda answer: answer.fields.update({"Content-Encoding": "gzip"})
    assert values(f"{server.url}/a.gz") == LINES


def sends_another_range(answer):
    answer.take(0, answer.span[1] - answer.span[0])


def sends_less_than_the_range(answer):
    answer.body = answer.body[:1000]


def breaks_off(answer):
    ignores_ranges(answer)
    answer.body, answer.fields["Content-Length"] = answer.body[:1000], len(answer.body)


def breaks_off_compressed(answer):
    compresses(answer)
    answer.body = answer.body[:1000]


def compresses_oddly(answer):
    answer.fields["Content-Encoding"] = "compress"


@pytest.mark.parametrize(
    ("quirk", "reason"),
    [
        (sends_another_range, "Asked for bytes"),
        (sends_less_than_the_range, "the server sent 1000 as"),
        (breaks_off, "not completed"),
        (breaks_off_compressed, "Truncated"),
        (compresses_oddly, "Content-Encoding compress. Download it first"),
        (lambda answer: setattr(answer, "status", 403), "answered 403 Forbidden"),
        (lambda answer: setattr(answer, "status", 503), "answered 503"),
    ],
)
def test_an_answer_that_cannot_be_right_fails_the_job_by_name(server, quirk, reason):
    server.quirk = quirk
    with pytest.raises(JobFailed, match=f"{reason}.*{server.url}/a"):
        values(f"{server.url}/a")


@every_quirk
def test_a_file_that_changes_while_it_is_read_fails_the_job(server, quirk, monkeypatch):
    def open_then_change(url, mode="rb", real=storage.open_file):
        stream = real(url, mode)
        if url.startswith("http:"):
            server.content = TEXT.replace(b"0", b"x")
        return stream

    server.quirk = quirk
    monkeypatch.setattr(storage, "open_file", open_then_change)
    with pytest.raises(JobFailed, match="changed while the job ran"):
        values(f"{server.url}/a")


def test_headers_from_fsspecs_configuration_are_sent(server, monkeypatch):
    def needs_a_token(answer):
        if answer.headers.get("Authorization") != "Bearer dummy":
            answer.status = 401

    server.quirk = needs_a_token
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "Bearer dummy"}})
    assert values(f"{server.url}/a") == LINES


def test_any_other_store_that_ignores_ranges_is_refused(other, disk, monkeypatch):
    from fsspec.implementations.local import LocalFileSystem

    with open(f"{disk}/a", "wb") as file:
        file.write(TEXT)
    monkeypatch.setattr(LocalFileSystem, "cat_file", lambda *_, **__: TEXT)
    with pytest.raises(JobFailed, match="sends the whole file when asked for a range"):
        values(f"{other}/a")
    with pytest.raises(OSError) as caught:
        storage.read_range(f"{other}/a", 5, 10)
    assert caught.value.errno == errno.ENOTSUP


@pytest.mark.parametrize("kind", ["lines", "csv", "parquet"])
def test_more_splits_cost_no_more_downloads_of_a_file_without_ranges(server, kind):
    server.quirk, requests = ignores_ranges, []
    if kind == "parquet":
        pq.write_table(pa.table({"n": LINES}), parquet := io.BytesIO(), row_group_size=1000)
        server.content = parquet.getvalue()
    for split_size in (10**6, 10**4):
        server.answers.clear()
        run(Job(reducers=0), Input(f"{server.url}/a", format=kind), split_size=split_size)
        requests.append(len(server.answers))
    assert requests[0] == requests[1]
