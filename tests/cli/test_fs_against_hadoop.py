"""The same commands through Hadoop's own shell and through ours, on one real HDFS."""

import bz2
import gzip
import random
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from benchmarks import hadoop
from mr_dask import storage
from mr_dask.cli import fs
from mr_dask.storage import site
from tests.stores.files import load, save

pytestmark = pytest.mark.ci

FILES = {
    "a.txt": b"alpha\n",
    "big": b"".join(b"%d\n" % number for number in range(500)),
    "d/_SUCCESS": b"",
    "d/part-0": b"zero",
    "d/part-1": b"one\n\xff",
    "d/sub/.hidden": b"x" * 1280,
    "z/a.gz": gzip.compress(b"a\n", mtime=0) + gzip.compress(b"b\n", mtime=0),
    "z/b.bz2": bz2.compress(b"bzip2\n"),
    "z/c.deflate": zlib.compress(b"deflate\n"),
    "z/unnamed": gzip.compress(b"gzip\n", mtime=0),
}
SCRIPT = """
-ls; -put a.txt; -mkdir in; -mkdir -p in; -mkdir in; -mkdir -p in; -mkdir x/y; -ls; -ls in
-put a.txt; -put a.txt; -put -f a.txt; -put d z big in; -put d in; -put -f d in/; -put nope in
-put a.txt big nope; -put a.txt big a.txt; -put a.txt nope/; -put a.txt nope/a; -put d e; -put d e
-copyFromLocal -t 2 -q 8 -d big b; -put d a.txt; -put -f d a.txt; -mkdir a.txt; -mkdir -p a.txt/b
-ls; -ls .; -ls in/; -ls ./in/../in; -ls -R; -ls -R HOME/in; -ls -h in in/d/sub; -ls -d in a.txt
-ls -C in; -ls -S in/d; -ls -S -r in; -ls -r in; -ls -R -r in; -ls -t; -ls -t -r -C
-ls -q in; -lsr e; -ls ..; -test -r b
-ls URL/user URLHOME/in; -ls hdfs://HOME/in; -ls in/*; -ls in/d/{part,_S}*; -ls in/d/part-[^0]
-ls in/?/part-?; -ls nope; -ls nope*; -ls nope a.txt; -ls -R -d in; -ls -x; -ls -Rh; -ls -- in
-du; -du in; -du -s in; -du -h in; -du -s -h in/* a.txt; -du -v in; -du nope; -dus in; -du a.txt
-cat a.txt in/d/part-*; -cat in/d/*; -cat nope a.txt; -cat; -cat in; -cat -ignoreCrc b
-text in/z/*; -text a.txt in/d/_SUCCESS; -text in; -head b; -tail b; -head a.txt; -tail a.txt
-head in; -tail in; -head nope; -tail nope; -head a.txt b; -tail in/d/_SUCCESS
-test -e in; -test -d in; -test -f in; -test -z in; -test -s in; -test -f b; -test -s b; -test -z b
-test -e nope; -test -z nope; -test -e in/d/part*; -test -e nope*; -test b; -test -e -d b
-touchz t; -touchz t; -touchz b; -touchz in; -touchz nope/t; -touchz t1 t2
-get in/d got; -get in/d got; -get b; -get b; -get -f b; -copyToLocal in/d/part-* got; -get nope
-get a.txt b nope; -get b nope/b; -getmerge in/d m1; -getmerge -nl in/d m2; -getmerge nope m3
-getmerge -nl -skip-empty-file in/d a.txt m4; -getmerge in/d/part-* new/m5; -getmerge b got
-cp b c; -cp b c; -cp -f a.txt c; -cp in in/d; -cp in .; -cp in f; -cp -p a.txt b f; -cp b; -cp b b
-cp file://HERE/big g; -cp b file://HERE/out; -cp b in/*; -cp nope b
-mv c h; -mv h b; -mv h in; -mv t1 t2 in; -mv f in; -mv in in/d; -mv nope x; -mv b nope/b; -mv b b
-mv b file://HERE/moved; -mv e/part-* in/z; -mv t nope/
-rm in; -rm t; -rm t; -rm -f t nope*; -rm -r -skipTrash in/f; -rmr e; -rm -R in/d/*; -rm nope g
-rmdir in; -rmdir in/d; -rmdir b; -rmdir --ignore-fail-on-non-empty in; -rm; -nonsense; ls
-D fs.trash.interval=5 -rm -r in/z; -D fs.trash.interval=5 -rm -skipTrash b; -rm -r .Trash
"""


@pytest.fixture(scope="module")
def server():
    with hadoop.hdfs(conf={"dfs.namenode.file.close.num-committed-allowed": 1}) as url:
        yield url


@pytest.fixture
def differences(server, here, monkeypatch, capfdbinary):
    """Runs commands through each shell from the same start, and lists where they disagree."""
    home, work = f"/user/{site.user()}", here / "work"
    monkeypatch.setenv("XDG_DATA_HOME", str(here / "data"))
    work.mkdir()
    monkeypatch.chdir(work)

    def ours(words):
        capfdbinary.readouterr()
        return fs.main(words), *capfdbinary.readouterr()

    def theirs(words):
        print(*words, sep="\t", file=java.stdin, flush=True)
        code, *streams = java.stdout.readline().rstrip("\n").split(" ")
        return int(code), *map(bytes.fromhex, streams)

    def state():
        with storage.store_of(server) as store:
            tree = store.tree(storage.status(f"{server}/user") or storage.Status("", "file"))
            remote = sorted((one.url, one.kind, one.size) for one in tree)
        return remote, {name: data for name, data in load(str(work)).items() if ".crc" not in name}

    def outcomes(shell, commands):
        storage.remove(f"{server}/user")
        for path in work.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        save(str(work), FILES)
        for command in commands:
            for name, value in {"URL": server, "HOME": home, "HERE": str(work)}.items():
                command = command.replace(name, value)
            code, out, err = shell(["-fs", server, "-Ddfs.replication=1", *command.split()])
            out = re.sub(rb"\d{4}-\d\d-\d\d \d\d:\d\d", b"TIME", out)
            # Scripts look for these two, and no other wording is promised.
            said = re.findall(rb"(?m)^(?:ls|rm|cat|mkdir): `\S+': (?:No such|File ex)", err)
            said = [re.sub(rb"`.*'", b"", line) for line in said]
            yield code, b"" if code == 255 else out, said, state()
        yield load(f"{server}/user")

    def compare(commands):
        expected, found = (list(outcomes(shell, commands)) for shell in (theirs, ours))
        steps = zip([*commands, "contents"], expected, found, strict=True)
        return [step for step in steps if step[1] != step[2]]

    command = hadoop.java_command(str(Path(__file__).with_name("ManyCommands.java")))
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:
        yield compare


def test_every_command_gives_hadoops_output_exit_code_and_files(differences):
    assert differences(re.split(r"; |\n", SCRIPT.strip())) == []


def test_random_commands_do_too(differences):
    rng = random.Random(4)
    paths = ["a", "b", "c", "a/b", "a/d", "b/a", "a/", "d", "d/sub", "d/part-0", "*/part-?", "."]
    forms = [
        *("-mkdir {0}", "-mkdir -p {0}", "-touchz {0}", "-put d {0}", "-put -f a.txt {0}"),
        *("-cp {0} {1}", "-cp {0} {1} {2}", "-mv {0} {1}", "-rm {0}", "-rm -r {0}"),
        *("-ls -R {0}", "-du {0}", "-cat {0}", "-test -d {0}"),
    ]
    commands = [rng.choice(forms).format(*rng.sample(paths, 3)) for _ in range(50)]
    assert differences(["-mkdir -p .", "-put d", *(c for c in commands if c != "-rm -r .")]) == []


def test_new_files_get_the_modes_that_hadoop_gives_under_a_umask(differences):
    masks = ["077", "0002", "000", "u=rwx,g=rx,o=", "a+rwx,go-w,o-r", "u=rwx", "=rx,u+w"]
    steps = ["-mkdir -p {0}/a/b", "-put d a.txt {0}", "-touchz {0}/t", "-cp {0}/d {0}/e"]
    # Or Hadoop's shell would reuse its first client, with the first umask.
    fresh = "-D fs.hdfs.impl.disable.cache=true"
    commands = [
        f"{fresh} -D fs.permissions.umask-mode={mask} {step.format(number)}"
        for number, mask in enumerate(masks)
        for step in steps
    ]
    assert differences(["-mkdir -p .", *commands, "-ls -R"]) == []
