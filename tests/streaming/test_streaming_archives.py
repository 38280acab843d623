import gzip
import io
import tarfile
import zipfile

import pytest

from mr_dask.errors import JobRefused
from mr_dask.streaming import archives
from tests.support import names, write

LINK, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE


def tar(*members):
    """Each is (name, content) or (name, type, target)."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size = len(rest[0])
            archive.addfile(info, io.BytesIO(rest[0]))
    return stream.getvalue()


def zipped(**contents):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return stream.getvalue()


def test_an_environment_keeps_its_links_and_can_be_run(streaming, here):
    members = [("./", tarfile.DIRTYPE, ""), ("./bin/cat", LINK, "/bin/cat"), ("lib/a", b"1\n")]
    members += [("lib/large", bytes(20 * 2**20))]
    members += [
        ("lib/b", HARD, "lib/a"),
        ("lib64", LINK, "lib"),
        ("lib/c", b"old\n"),
        ("lib/c", b"2\n"),
    ]
    write(here / "env.tar.gz", tar(*members))
    words = "-archives env.tar.gz#env -mapper 'env/bin/cat env/lib64/b env/lib/c'"
    assert streaming(f"{words} -reducer env/bin/cat", "").text == b"1\t\n2\t\n"


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.tgz", lambda outside: tar(("../outside/x", b"x"))),
        ("a.tgz", lambda outside: tar((f"{outside}/x", b"x"))),
        ("a.tgz", lambda outside: tar(("up", LINK, outside), ("up/x", b"x"))),
        ("a.tgz", lambda outside: tar(("up/x", LINK, "y"), ("up", LINK, outside))),
        ("a.tgz", lambda outside: tar(("x", LINK, f"{outside}/kept"), ("x", b"x"))),
        ("a.tgz", lambda outside: tar(("x", HARD, f"{outside}/kept"), ("x", b"x"))),
        ("a.tgz", lambda outside: tar(("x", tarfile.FIFOTYPE, ""))),
        ("a.tgz", lambda outside: tar(("x", bytes(range(256)) * 99))[:-99]),
        ("a.zip", lambda outside: zipped(**{"../outside/x": "x"})),
        ("a.zip", lambda outside: b"no archive"),
    ],
)
def test_a_bad_archive_is_refused_and_writes_nothing_outside(name, make, streaming, here):
    kept = write(here / "outside/kept", "kept")
    data = make(str(here / "outside"))
    with pytest.raises(JobRefused, match=name):
        archives.unpack(io.BytesIO(data), name, archives.MAX_BYTES, here / "folder")
    assert (names(here / "outside"), kept.read_text()) == (["kept"], "kept")
    write(here / name, data)
    ran = streaming(f"-archives {name} -mapper cat", "a\n")
    assert (ran.status, f"The archive {name} is not unpacked" in ran.err) == (1, True)


def test_an_archive_past_the_limit_is_refused_by_its_header(streaming, here):
    info = tarfile.TarInfo("huge")
    info.size = archives.MAX_BYTES + 1
    write(here / "a.tgz", gzip.compress(info.tobuf()))
    assert "over 4,294,967,296 bytes" in streaming("-archives a.tgz -mapper cat", "a\n").err
    info.type = tarfile.XHDTYPE
    write(here / "a.tgz", gzip.compress(info.tobuf()))
    assert "a header is longer" in streaming("-archives a.tgz -mapper cat", "a\n").err
    write(here / "a.zip", zipped(a="x" * 600, b="x" * 600))
    words = "-archives a.zip -mapper cat -D stream.archive.max.bytes="
    assert [streaming(f"{words}{limit}", "a\n").status for limit in (1199, 1200)] == [1, 0]


def test_too_many_members_are_refused(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 5)
    with pytest.raises(JobRefused, match="over 5 files"):
        archives.unpack(io.BytesIO(zipped(**dict.fromkeys("abcdef", ""))), "a.zip", 9, None)
