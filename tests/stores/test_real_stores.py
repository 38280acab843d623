"""Jobs and real clients on a real HDFS and a real S3 server."""

import bz2
import errno
import gzip
import http.client
import lzma
import os
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from benchmarks import seaweed
from benchmarks.cluster import dask_cluster
from mr_dask import Input, Job, JobFailed, Sum, storage
from mr_dask.cli.fs import main as fs
from mr_dask.config import CODECS
from mr_dask.storage import site
from tests.cluster.rig import Calm, Rig, Trial
from tests.stores.files import load, save
from tests.support import ROOT, python, run, wait_until, write

pytestmark = pytest.mark.ci

MR_DASK = str(Path(sys.executable).with_name("mr-dask"))
TEXT = b"".join(b"w%d w%d\n" % (n % 1009, n % 13) for n in range(20_000))


@pytest.fixture(params=["hdfs", "s3"])
def remote(request):
    return request.getfixturevalue(request.param)


def word_count(**options):
    def words(key, line):
        return [(word, 1) for word in line.split()]

    return Job(mapper=words, reducer=Sum(), reducers=2, **options)


def test_every_output_format_and_codec_gives_the_bytes_of_a_local_run(remote, disk):
    inputs = {"a": TEXT, "b.gz": gzip.compress(TEXT), "c.bz2": bz2.compress(TEXT), "empty": b""}
    for home in (disk, remote):
        save(f"{home}/in", inputs | {"d.xz": lzma.compress(TEXT)})
    expected = list(run(word_count(), f"{disk}/in"))
    kinds = [{}, {"output_format": "parquet"}, *({"compression": codec} for codec in CODECS)]
    for number, options in enumerate(kinds):
        for home in (disk, remote):
            result = run(word_count(**options), f"{home}/in", f"{home}/{number}", split_size=70_000)
            assert list(result) == expected
        assert load(f"{remote}/{number}") == load(f"{disk}/{number}")
    assert list(run(word_count(), f"{remote}/in", scratch=remote)) == expected


def test_a_result_with_no_output_goes_when_its_script_ends(remote, tmp_path):
    script = f"import mr_dask; kept = mr_dask.Job().run([(1, 2)], scratch={remote!r}, workers=0)"
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert storage.names(remote) == []


def test_every_input_format_reads_as_it_does_locally(remote, disk):
    def show(key, value):
        yield repr(value), 1

    rows = range(3000)
    inputs = {
        "csv": b"n,text\n" + b"".join(b'%d,"a\nb"\n' % n for n in rows),
        "jsonl": b"".join(b'{"n": %d}\n' % n for n in rows),
        "whole": TEXT,
    }
    run(word_count(output_format="parquet"), save(f"{disk}/in", {"a": TEXT}), f"{disk}/parquet")
    storage.copy(f"{disk}/parquet", f"{remote}/parquet")
    for home in (disk, remote):
        save(home, inputs)
    for name in (*inputs, "parquet"):
        here, there = (
            list(run(Job(mapper=show), Input(f"{home}/{name}", format=name), split_size=4000))
            for home in (disk, remote)
        )
        assert here == there and here


def test_real_workers_spill_read_side_files_and_write_the_same_bytes(hdfs, s3, disk, tmp_path):
    def mapper(key, line, context):
        yield line[::-1], Path(context.file("side")).read_text() if key == 0 else line * 20

    def result(source, side, target, **options):
        job = Job(mapper=mapper, reducers=3, files={"side": f"{side}/side"})
        output = f"{target}/out-{len(storage.names(target))}"
        done = job.run(f"{source}/in", output, quiet=True, memory_budget="1MB", **options)
        return load(output), done.counters

    for home in (disk, hdfs, s3):
        save(home, {"in/a": TEXT, "in/b": TEXT, "side": b"side"})
    expected = result(disk, disk, disk, workers=0)
    assert expected[1]["Map-Reduce Framework"]["Spilled Records"]
    s3a = s3.replace("s3://", "s3a://")
    with dask_cluster(tmp_path) as address:
        assert result(hdfs, s3, hdfs, client=address, scratch=s3) == expected
        assert result(s3a, hdfs, s3a, client=address) == expected
    assert result(s3, s3, s3, workers=2, scratch=hdfs) == expected
    assert [storage.names(home, prefix) for home in (hdfs, s3) for prefix in ".m"] == [[]] * 4


@pytest.fixture
def hadoop_home(remote, tmp_path):
    """The environment of a user whose `hadoop` is mr-dask, and whose default store is remote."""
    site_xml = f"<name>fs.defaultFS</name><value>{storage.split(remote)[0]}</value>"
    write(
        tmp_path / "core-site.xml",
        f"<configuration><property>{site_xml}</property></configuration>",
    )
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/hadoop").symlink_to(MR_DASK)
    path = os.pathsep.join([str(tmp_path / "bin"), os.path.dirname(MR_DASK), os.environ["PATH"]])
    return {"HADOOP_CONF_DIR": str(tmp_path), "PATH": path}


TUTORIAL = """
hadoop fs -mkdir -p wc/input
hadoop fs -put books/* wc/input
hadoop jar hadoop-streaming.jar -input wc/input -output wc/out -mapper "tr ' ' '\\n'" \
    -reducer "uniq -c"
python -m pipelines.wordcount $ROOT/user/$NAME/wc/input $ROOT/user/$NAME/wc/counts
hadoop fs -mv wc/counts wc/moved
hadoop fs -cat 'wc/out/part-*' 'wc/moved/part-*'
hadoop fs -rm -r -skipTrash wc
"""


def test_a_tutorials_commands_run_unchanged(hadoop_home, remote, tmp_path):
    save(str(tmp_path / "books"), {"1": b"b a\n", "2": b"a\n"})
    root = storage.split(remote)[0]
    env = {**os.environ, **hadoop_home, "ROOT": root, "NAME": site.user(), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(["sh", "-ec", TUTORIAL], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.decode().split() == ["2", "a", "1", "b", "a", "2", "b", "1", "Deleted", "wc"]
    assert not storage.entry(f"{root}/user/{site.user()}/wc")


@pytest.mark.parametrize("remote", ["hdfs"], indirect=True)
def test_an_unmodified_mrjob_job_runs_with_mr_dask_as_its_hadoop(hadoop_home, tmp_path):
    script = ROOT / "benchmarks/peers/mrjob_wordcount.py"
    write(tmp_path / "in.txt", TEXT)
    hadoop = ["--hadoop-bin", MR_DASK, "--hadoop-streaming-jar", "hadoop-streaming.jar"]
    inline, ours = (
        python(script, "--no-conf", *options, "in.txt", cwd=tmp_path, env=hadoop_home)
        for options in (["-r", "inline"], ["-r", "hadoop", *hadoop])
    )
    assert ours.returncode == 0, ours.stderr
    assert sorted(ours.stdout.splitlines()) == sorted(inline.stdout.splitlines()) != []
    assert "Map input records=20000" in ours.stderr


def test_rm_uses_the_trash_of_an_hdfs_that_has_one(hdfs):
    save(hdfs, {"a": b"kept", "b": b"gone"})
    assert fs(["-rm", f"{hdfs}/a"]) == fs(["-rm", "-skipTrash", f"{hdfs}/b"]) == 0
    root, path = storage.split(hdfs)
    assert load(hdfs) == {}
    assert load(f"{root}/user/{site.user()}/.Trash/Current{path}") == {"a": b"kept"}


def test_hdfs_errors_are_one_line_with_the_errno_that_fits(hdfs, monkeypatch):
    save(hdfs, {"in": b"a\n"})
    for name, code in [("in/a", errno.ENOTDIR), ("a:b", errno.EINVAL), ("no/a", errno.ENOENT)]:
        with pytest.raises(OSError) as caught:
            storage.open_file(f"{hdfs}/{name}", "wb")
        assert caught.value.errno == code and "apache" not in str(caught.value)
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    with pytest.raises(JobFailed, match=r"^Cannot write in .*Permission denied: user=guest.*$"):
        run(Job(), f"{hdfs}/in", f"{hdfs}/out")


def test_a_name_node_that_is_down_is_an_error_that_may_pass():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError) as caught:
            storage.entry(f"hdfs://127.0.0.1:{unheard.getsockname()[1]}/in")
    assert not storage.lasts(caught.value)


def test_a_name_node_that_never_answers_is_given_up_and_lets_ctrl_c_through(tmp_path, monkeypatch):
    monkeypatch.setattr("mr_dask.storage.hdfs._ANSWER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, Rig(tmp_path) as rig:
        url = f"hdfs://127.0.0.1:{silent.getsockname()[1]}/in"
        client = rig.start("-m", "pipelines.wordcount", url, tmp_path / "out", cwd=ROOT)
        silent.settimeout(60)
        with silent.accept()[0]:
            client.send_signal(signal.SIGINT)
            assert client.wait(30) == 1
        for ask in (storage.entry, storage.entries, storage.open_file):
            with pytest.raises(TimeoutError, match=f"no answer .*{url}"):
                ask(url)


def test_a_task_that_outlives_its_job_leaves_no_object_behind(s3, tmp_path):
    def keys():
        with storage.store_of(s3) as store:
            found = store.call("list_objects_v2", Prefix=storage.split(s3)[1][1:] + "/.out")
        return [about["Key"] for about in found.get("Contents", ())]

    with Rig(tmp_path / "rig") as rig:
        rig.start_scheduler().add_workers(1)
        trial = Trial(rig, Calm("a b", {}, {}), tmp_path / "job")
        trial.output = f"{s3}/out"
        trial.start(hold=["write-1"]).held_at("write-1")
        (hidden,) = storage.names(s3, ".out")
        rig.scheduler.send_signal(signal.SIGSTOP)  # The worker is never told to stop.
        trial.client.terminate()
        assert trial.client.wait(60) == 1
        assert not keys()
        save(s3, {f"{hidden}/attempts/late": b""})  # Or the wait could end before the part lands.
        trial.release()
        wait_until(lambda: not keys())


@pytest.fixture
def relay(s3, monkeypatch):
    """Stands before the S3 server. `calls` lists the requests; `fault` may give one a status.

    `missing` is the status for a key that does not exist.
    """
    server_address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.calls.append((self.command, self.path))
            if status := server.fault(self.command, self.path):
                code = b"AccessDenied" if status == 403 else b"Fault"
                data = b"<Error><Code>%s</Code><Message>made to fail</Message></Error>" % code
                headers = [("Content-Length", len(data))]
            else:
                connection = http.client.HTTPConnection(server_address)
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                status, data, headers = answer.status, answer.read(), answer.getheaders()
                connection.close()
                if status == 404 != server.missing:
                    status, data = server.missing, b"<Error><Code>AccessDenied</Code></Error>"
                    headers = [("Content-Length", len(data))]
                elif answer.chunked:
                    headers = [("Content-Length", len(data))]
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.fault, server.block_on_close = [], lambda *_: None, False
        server.missing = 404
        for name, value in seaweed.environment(f"http://127.0.0.1:{server.server_port}").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # So that the retries seen are the tasks'.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("method", "path"), [("GET", "/in"), ("PUT", "/reduce-1-")])
def test_a_storage_error_that_passes_changes_nothing(s3, relay, method, path):
    save(s3, {"in": TEXT})
    calm, faults = run(word_count(), f"{s3}/in", f"{s3}/calm"), [500, 502]
    relay.fault = lambda *call: call[0] == method and path in call[1] and faults and faults.pop()
    assert run(word_count(), f"{s3}/in", f"{s3}/out").counters == calm.counters
    assert load(f"{s3}/out") == load(f"{s3}/calm") and not faults


@pytest.mark.parametrize(
    ("path", "status", "tries"),
    [("/reduce-1-", 403, 1), ("/reduce-1-", 500, 4), ("/out/part-r-00001", 507, 1)],
)
def test_a_storage_error_that_lasts_fails_the_job_and_keeps_the_old_output(
    s3, relay, path, status, tries
):
    files = {"in": TEXT, "out/_SUCCESS": b"", "out/part-r-00000": b"old"}
    save(s3, files)
    relay.fault = lambda *call: call[0] == "PUT" and path in call[1] and status
    with pytest.raises(JobFailed, match=f"made to fail.*{path}"):
        run(word_count(), f"{s3}/in", f"{s3}/out", overwrite=True)
    assert sum(call[0] == "PUT" and path in call[1] for call in relay.calls) == tries
    assert load(s3) == files


def test_reading_takes_few_calls(s3, relay):
    save(s3, {"big": bytes(2**25), **{f"small/{n}": b"line\n" for n in range(20)}})
    relay.calls.clear()
    assert len(list(run(Job(), f"{s3}/small"))) == 20
    assert len(relay.calls) <= 3 * 20 + 5
    relay.calls.clear()
    with storage.open_file(f"{s3}/big") as file:
        assert sum(map(len, iter(lambda: file.read(4096), b""))) == 2**25
    assert len(relay.calls) <= 12


@pytest.mark.parametrize("secret", ["wrong-secret", "wrong-secret\n"])
@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_keys_fail_the_job_and_are_not_shown(s3, tmp_path, name, secret):
    save(s3, {"in": b"a\n"})
    command = ["-m", "pipelines.wordcount", f"{s3}/in", f"{s3}/out"]
    done = python(*command, cwd=tmp_path, env={name: secret, "AWS_MAX_ATTEMPTS": "1"})
    assert done.returncode == 1 and s3 in done.stderr and "Traceback" not in done.stderr
    assert "The input" not in done.stderr  # As in "The input ... does not exist".
    assert not any(key in done.stderr for key in ("wrong-secret", seaweed.KEY, seaweed.SECRET))


def test_a_misspelt_bucket_is_not_made(s3):
    with pytest.raises(JobFailed, match=r"Cannot write in s3://misspelt.*bucket does not exist"):
        run(Job(), save(s3, {"in": b"a\n"}), "s3://misspelt/out")


def test_large_objects_are_copied_in_parts_and_failed_uploads_vanish(s3, monkeypatch):
    monkeypatch.setattr("mr_dask.storage.s3._COPIED_PART", 5 * 2**20)
    data = TEXT * 70
    storage.rename(save(f"{s3}/a", {"f": data}), f"{s3}/b")
    with pytest.raises(ZeroDivisionError), storage.open_file(f"{s3}/b/f", "wb") as file:
        file.write(data[1:])
        raise ZeroDivisionError
    assert len(data) > 10 * 2**20 and load(s3) == {"b/f": data}
    with storage.store_of(s3) as store:
        assert not store.call("list_multipart_uploads").get("Uploads")


def test_a_folder_of_more_keys_than_one_call_takes_is_listed_and_removed(s3):
    storage.for_each(lambda n: storage.open_file(f"{s3}/many/{n}", "wb").close(), range(1005))
    assert len(storage.entries(f"{s3}/many")) == 1005
    storage.remove(f"{s3}/many")
    assert storage.names(s3) == []


def test_an_empty_object_with_a_folders_name_does_not_hide_the_folder(s3, monkeypatch):
    from mr_dask.storage.s3 import S3

    save(s3, {"in/a": b"a\n"})
    real = S3._head
    # SeaweedFS cannot hold both, as S3 does.
    marked = {f"{s3}/in": storage.Status(f"{s3}/in", "file")}
    monkeypatch.setattr(S3, "_head", lambda store, url: marked.get(url) or real(store, url))
    assert list(run(Job(), f"{s3}/in")) == [(0, "a")]


@pytest.fixture(params=["SeaweedFS's policy", "AWS's answers"])
def confined(request, s3, monkeypatch):
    """The folder of a user who may use nothing else in the bucket. It holds `in/a`."""
    home = f"s3://bucket/{seaweed.HOME}/{storage.basename(s3)}"
    storage.remove(f"s3://bucket/{seaweed.HOME}")
    save(home, {"in/a": b"a b a\n", "in/empty": b""})
    save(s3, {"in": b"not hers\n"})
    if request.param == "SeaweedFS's policy":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", seaweed.CONFINED_KEY)
        return home

    def outside(method, path):
        url = urlsplit(path)
        query, key = parse_qs(url.query, True), url.path.removeprefix("/bucket").lstrip("/")
        if "delete" in query:  # The keys are in the body.
            return None
        name = key or query.get("prefix", [""])[0]
        return (("uploads" in query and not key) or not name.startswith(f"{seaweed.HOME}/")) and 403

    relay = request.getfixturevalue("relay")
    relay.fault, relay.missing = outside, 403
    return home


def test_a_user_who_is_confined_to_a_prefix_can_work_in_it(confined, capfd):
    counts, top = [("a", 2), ("b", 1)], storage.parent(confined)
    assert list(run(word_count(), top, recursive=True)) == counts
    assert list(run(word_count(), f"{top}/*/in/{{a,b}}")) == counts
    for source in ("in", "in/*", "in/a"):
        for output in (f"{top}/out", f"{confined}/new/out"):
            assert list(run(word_count(), f"{confined}/{source}", output, overwrite=True)) == counts
    assert list(run(word_count(), f"{confined}/in", f"{top}/apart", scratch=top)) == counts
    for command in ("-mkdir {0}/d", "-mv {0}/out {0}/d", "-ls {0}", "-rm -r {0}/d {0}/apart"):
        assert fs(command.format(top).split()) == 0, capfd.readouterr().err
    assert storage.names(top) == [storage.basename(confined)]
    with pytest.raises(JobFailed, match="does not exist"):
        run(Job(), f"{confined}/misspelt")
    with pytest.raises(FileNotFoundError):
        storage.read_range(f"{confined}/misspelt", 0, 1)
    storage.remove(confined)
    assert list(run(Job(), [(1, 2)], f"{top}/first")) == [(1, 2)]


def test_what_lies_outside_a_users_prefix_is_denied_and_not_called_missing(confined, s3):
    for source, output in [(f"{s3}/in", None), (f"{s3}/no", None), (f"{confined}/in", f"{s3}/out")]:
        with pytest.raises(JobFailed, match="what their policy allows") as caught:
            run(Job(), source, output)
        assert "not exist" not in str(caught.value)


def test_an_object_that_is_listed_but_forbidden_is_not_called_missing(s3, relay):
    save(s3, {"in": b"a\n"})
    relay.fault = lambda method, path: path.endswith("/in") and 403
    with pytest.raises(PermissionError):
        storage.entry(f"{s3}/in")


def test_a_server_that_ignores_ranges_is_refused_for_large_objects_only(s3, monkeypatch):
    from s3fs import S3FileSystem

    async def without_range(*arguments, real=S3FileSystem._call_s3, Range=None, **options):
        return await real(*arguments, **options)

    save(s3, {"small": TEXT, "large": TEXT * 60})
    monkeypatch.setattr(S3FileSystem, "_call_s3", without_range)
    expected = list(run(word_count(), f"{s3}/small"))
    assert list(run(word_count(), f"{s3}/small", split_size=70_000)) == expected != []
    with pytest.raises(JobFailed, match="sends the whole file when asked for a range"):
        run(word_count(), f"{s3}/large")
