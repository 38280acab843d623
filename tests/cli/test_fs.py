"""`mr-dask fs` on the local disk, and above all that it loses nothing by surprise."""

import errno
import gzip
import io
import lzma
import os
import subprocess
import sys

import pytest

from mr_dask import storage
from mr_dask.cli.fs import main
from mr_dask.errors import JobRefused
from mr_dask.storage.site import load as load_site
from mr_dask.streaming import site
from tests.stores.files import load, save
from tests.support import write

FILES = {"in/_SUCCESS": b"", "in/a": b"a\n", "in/b": b"b", "in/sub/c": b"c\n"}


@pytest.fixture
def fs(tmp_path, monkeypatch, capfdbinary):
    """Runs a command in a folder that holds FILES. Gives its exit code, output and errors."""
    monkeypatch.chdir(save(str(tmp_path / "work"), FILES))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in ("HADOOP_CONF_DIR", "HADOOP_HOME"):
        monkeypatch.delenv(name, raising=False)

    def run(command):
        code = main(command.replace("HERE", os.getcwd()).split())
        out, err = capfdbinary.readouterr()
        return code, out, err.decode()

    return run


def files():
    return load(os.getcwd())


def trashed():
    return sorted(load(os.environ["XDG_DATA_HOME"]).values())


@pytest.mark.parametrize(
    "command", ["-rm -r in", "-rmr HERE/in", "-rm -r -skipTrash i*", "-fs file:/// -rm -R -f in/"]
)
def test_what_a_bare_path_removes_goes_to_the_trash(fs, command):
    code, _, said = fs(command)
    assert (code, files()) == (0, {})
    assert load(said.split("to trash at: ")[1].strip()) == {n[3:]: d for n, d in FILES.items()}


def test_the_trash_keeps_each_version_and_file_urls_bypass_it(fs):
    for content in (b"1", b"2"):
        save(os.getcwd(), {"x": content})
        assert fs("-rm x")[0] == 0
    assert fs("-rm -r file://HERE/in")[:2] == (0, f"Deleted file://{os.getcwd()}/in\n".encode())
    assert (files(), trashed()) == ({}, [b"1", b"2"])


def test_a_trash_out_of_reach_is_replaced_by_one_beside_the_file(fs, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", os.path.abspath("in/a"))
    assert fs("-rm in/b")[0] == 0
    assert not os.path.exists("in/b")
    assert list(load(os.path.abspath("in/.mr-dask-trash")).values()) == [b"b"]


def test_a_folder_that_holds_the_trash_is_not_removed(fs):
    code, _, said = fs("-rm -r ..")
    assert (code, files()) == (1, FILES) and "holds the trash" in said


@pytest.mark.parametrize("command", ["-put -f", "-get -f", "-cp -f", "-getmerge"])
def test_a_local_file_that_is_replaced_goes_to_the_trash(fs, command):
    assert fs(f"{command} in/a in/b")[0] == 0
    assert (files(), trashed()) == (FILES | {"in/b": b"a\n"}, [b"b"])


@pytest.mark.parametrize(
    "command",
    [
        *("-put -f in/a in/a", "-put -f in/* in", "-get -f in .", "-cp -f in/a link/a"),
        *("-cp in link/sub", "-mv in in/sub", "-mv in/a in/b", "-mv in/a nope/", "-put in/a in/b"),
        *("-getmerge in in/a", "-getmerge nope in/a", "-touchz in/a", "-rm in", "-rmdir in"),
    ],
)
def test_a_command_that_would_lose_data_is_refused(fs, command):
    os.symlink("in", "link")
    code, _, said = fs(command)
    os.unlink("link")
    assert (code, files(), trashed()) == (1, FILES, []) and said.startswith(command.split()[0][1:])


def test_links_are_removed_as_links_and_never_followed_in_circles(fs):
    os.symlink("..", "in/sub/up")
    code, _, said = fs("-put in copy")
    assert code == 1 and "link to a folder that holds it" in said
    assert fs("-ls -R -C in")[1].split()[-1] == b"in/sub/up"
    assert fs("-rm -r file://HERE/in/sub/up")[0] == 0
    assert files() == FILES | {"copy/a": b"a\n", "copy/b": b"b", "copy/sub/c": b"c\n"}


def test_a_copy_that_fails_keeps_the_old_file_and_leaves_no_draft(fs, monkeypatch):
    def fill_disk(source, target):
        save(storage.parent(target), {storage.basename(target): b"half"})
        raise OSError(errno.ENOSPC, "No space left on device", target)

    monkeypatch.setattr(storage, "copy_file", fill_disk)
    assert fs("-put -f in/a in/b") == (1, b"", "put: `in/b': No space left on device\n")
    assert files() == FILES


def test_files_move_between_stores_and_merge_in_order(fs, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xff")))
    for command in ["-mkdir -p R/x", "-put in R/x", "-put - R/x/in/z", "-mv R/x/in R/y"]:
        assert fs(command.replace("R", "local://HERE/r")) == (0, b"", "")
    assert fs("-getmerge -nl -skip-empty-file local://HERE/r/y merged")[0] == 0
    assert fs("-cat merged")[1] == b"a\n\nb\n\xff\n"
    assert fs("-du -s in/b local://HERE/r/y/sub")[1].split()[::3] == [b"1", b"2"]
    assert "Does not match" in fs("-mv in local://HERE/z")[2]


def test_p_keeps_times_and_permissions(fs):
    os.chmod("in/a", 0o750)
    os.utime("in/a", (1000, 2000))
    assert fs("-put -p in/a kept")[0] == 0
    assert (os.stat("kept").st_mode & 0o777, os.stat("kept").st_mtime) == (0o750, 2000)


def test_text_decodes_and_names_what_it_cannot(fs):
    packed = {"1.xz": lzma.compress(b"x"), "2": gzip.compress(b"g"), "3": b"SEQ\x06", "4": b"p"}
    save(os.path.abspath("z"), packed | {"5.gz": gzip.compress(b"")[:-3]})
    code, out, said = fs("-text z/*")
    assert (code, out) == (1, b"xgp") and "SequenceFile" in said and "5.gz': It is cut" in said


def test_names_are_listed_as_their_bytes(fs):
    save(os.getcwd(), {os.fsdecode(b"odd[1]/caf\xe9"): b"", "odd1/no": b""})
    assert fs("-ls -C odd[1]") == (0, b"odd[1]/caf\xe9\n", "")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        *(("-test -d in", 0), ("-test -z in/a", 1), ("-rm -f nope", 0), ("-ls nope*", 1)),
        *(("", 255), ("-chmod 1 in", 255), ("-rm -rf in", 255), ("-head in/a in/b", 255)),
        *(("-conf nope.xml -ls", 1), ("-ls s3://key:hunter2@bucket/", 1), ("-help", 0)),
    ],
)
def test_exit_codes_are_hadoops(fs, command, code):
    found, _, said = fs(command)
    assert found == code and "hunter2" not in said


def test_a_reader_that_leaves_early_causes_no_traceback(here):
    write(here / "big", b"line\n" * 500_000)
    script = '"$0" -c "from mr_dask.cli import main; main()" fs -cat big | head -1'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True)
    assert (done.stdout, done.stderr) == (b"line\n", b"")


def xml(properties, final=False):
    rows = (
        f"<property><name>{name}</name><value>{value}</value><final>{str(final).lower()}</final>"
        "</property>"
        for name, value in properties.items()
    )
    return f"<configuration>{''.join(rows)}</configuration>"


def test_the_default_store_comes_from_core_site_then_conf_then_options(fs, tmp_path, monkeypatch):
    write(tmp_path / "hadoop/etc/hadoop/core-site.xml", xml({"fs.default.name": "hdfs://a:1/"}))
    write(tmp_path / "final/core-site.xml", xml({"fs.defaultFS": "hdfs://f:1"}, final=True))
    conf = [str(write(tmp_path / "c.xml", xml({"fs.defaultFS": "${h}:2", "h": "${env.NN:-b}"})))]
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "hadoop"))
    monkeypatch.setenv("HADOOP_USER_NAME", "me")
    assert site.resolve("in", load_site()) == "hdfs://a:1/user/me/in"
    assert site.resolve("/in", load_site(conf)) == "hdfs://b:2/in"
    assert site.resolve("file:/in", load_site(conf)) == "file:/in"
    assert fs("-fs local:// -cat HERE/in/b")[:2] == (0, b"b")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "final"))
    assert site.default_fs(load_site(conf)) == "hdfs://f:1"
    assert site.default_fs(load_site(conf, {"fs.defaultFS": "s3a://bucket"})) == "s3a://bucket"


def test_s3a_settings_that_would_be_ignored_are_refused(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(JobRefused, match="AWS_ENDPOINT_URL"):
        site.resolve("s3a://bucket/in", {"fs.s3a.endpoint": "http://127.0.0.1:1"})


@pytest.mark.parametrize("command", ["-getmerge in/a /dev/stdout", "-get -f in/a /dev/stdout"])
def test_a_copy_to_standard_output_keeps_what_a_log_already_holds(fs, command):
    os.write(1, b"earlier\n")
    assert fs(command)[:2] == (0, b"earlier\na\n")
