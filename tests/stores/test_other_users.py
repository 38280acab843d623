"""What a second user of the machine can do with a job's files. These need root to be that user."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mr_dask import Job, JobFailed
from mr_dask.run.commit import Commit, check_output
from tests.cluster.rig import Host, Rig
from tests.support import ROOT, names, run, write

pytestmark = pytest.mark.ci

STRANGER, MEMBER, TEAM = 4242, 4243, 4244
SECRETS = "".join(f"SECRET {number}\n" for number in range(40_000))


def as_user(user, *groups):
    """What goes before a command to run it as a user, who has a group of the same number."""
    listed = ",".join(map(str, [user, *groups]))
    return ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={listed}"]


def files_with_secrets(folder, user):
    search = subprocess.run([*user, "grep", "-rsl", "SECRET", folder], capture_output=True)
    return sorted(os.fsdecode(search.stdout).split())


@pytest.fixture
def public(monkeypatch):
    """A folder like /tmp, which is the temporary folder too. It has a private input."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o1777)
        monkeypatch.setattr(tempfile, "tempdir", name)
        write(Path(name, "in"), SECRETS).chmod(0o600)
        yield Path(name)
    os.umask(before)


@pytest.mark.parametrize("output", ["out", None])
@pytest.mark.parametrize("scratch", ["scratch", None])
def test_a_second_user_reads_none_of_a_running_jobs_files(public, output, scratch):
    def reducer(key, lines):
        for who, user in [("owner", []), ("stranger", as_user(STRANGER))]:
            yield who, " ".join(files_with_secrets(public, user))

    control = write(public / "control", "SECRET")
    job = Job(lambda _, line: [(0, line)], reducer, files=[public / "in"])
    places = {"output": output and public / output, "scratch": scratch and public / scratch}
    seen = dict(run(job, public / "in", memory_budget="1MB", **places))
    assert "/map-0-" in seen["owner"] and "/file-0" in seen["owner"]
    assert seen["stranger"] == str(control)


def test_a_second_user_reads_an_output_only_if_they_could_read_the_old_one(public):
    run(Job(), public / "in", public / "out")
    assert files_with_secrets(public, as_user(STRANGER)) == [f"{public}/out/part-r-00000"]
    os.chown(public / "out", -1, TEAM)
    (public / "out").chmod(0o750)
    run(Job(), public / "in", public / "out", overwrite=True)
    assert files_with_secrets(public, as_user(STRANGER)) == []
    assert files_with_secrets(public, as_user(MEMBER, TEAM)) == [f"{public}/out/part-r-00000"]


@pytest.mark.parametrize("command", ["mkdir -m 777 s", "mkdir -m 2777 s", "ln -s . s"])
def test_a_scratch_folder_that_a_stranger_made_beforehand_is_refused(public, command):
    subprocess.run([*as_user(STRANGER), *command.split()], cwd=public, check=True)
    with pytest.raises(JobFailed, match=f"another user made {public}/s, .* a folder of your own"):
        run(Job(), public / "in", public / "out", scratch=public / "s/below")
    assert names(public) == ["in", "s"]


def members_worker(public):
    """How to start a worker as MEMBER, who may not be able to reach Python where it is installed.

    So Python and its packages are mounted in `public`, in a mount namespace of the worker's own.
    """
    sources = [sys.base_prefix, ROOT, *(path for path in sys.path if path.endswith("-packages"))]
    home, *packages = places = [public / f"mount-{number}" for number in range(len(sources))]
    steps = []
    for source, place in zip(sources, places, strict=True):
        place.mkdir()
        steps.append(shlex.join(["mount", "--bind", "-o", "ro", str(source), str(place)]))
    script = " && ".join([*steps, 'exec "$@"'])
    return {
        "host": Host(
            enter=["unshare", "--mount", "sh", "-c", script, "sh", *as_user(MEMBER, TEAM)]
        ),
        "interpreter": home / Path(sys.executable).resolve().relative_to(sys.base_prefix),
        "env": {
            "PYTHONHOME": str(home),
            "PYTHONPATH": os.pathsep.join(map(str, packages)),
            "LD_LIBRARY_PATH": str(home / "lib"),
            "HOME": str(public),
            "TMPDIR": str(public),
        },
    }


def test_another_member_of_a_shared_group_can_be_the_worker(public):
    os.umask(0o002)
    team = write(public / "team/in", SECRETS).parent
    os.chown(team, -1, TEAM)
    team.chmod(0o2775)
    (team / "in").chmod(0o640)
    os.chown(team / "in", -1, TEAM)

    def reducer(key, lines, context):
        yield os.getuid(), sum(1 for _ in lines) + len(Path(context.file("in")).read_text())

    job = Job(lambda _, line: [(0, line)], reducer, files=[team / "in"])
    expected = [(MEMBER, 40_000 + len(SECRETS))]
    with Rig(public / "rig") as rig:
        rig.start_scheduler().add_workers(1, **members_worker(public))
        options = {"client": rig.address, "quiet": True, "memory_budget": "1MB"}
        for places in [
            {"output": team / "out"},
            {"output": team / "out", "scratch": team / "scratch", "overwrite": True},
            {"scratch": team / "scratch"},
        ]:
            assert list(job.run(team / "in", **places, **options)) == expected
        (public / "unshared").mkdir()
        with pytest.raises(JobFailed, match=r"run workers as its user.*chmod g\+ws"):
            job.run(team / "in", public / "unshared/out", **options)
    part = (team / "out/part-r-00000").stat()
    assert (part.st_gid, part.st_mode & 0o777) == (TEAM, 0o664)


@pytest.fixture
def become():
    """Makes this process act as a user for the rest of the test."""
    groups = os.getgroups()

    def switch(user, *others):
        os.setgroups(others)
        os.setegid(user)
        os.setresuid(user, user, 0)

    yield switch
    os.setresuid(0, 0, 0)
    os.setegid(0)
    os.setgroups(groups)


def test_parts_that_another_member_wrote_get_the_old_mode_too(public, become):
    os.umask(0o002)
    team = write(public / "team/out/_SUCCESS", "").parent.parent
    write(team / "out/part-r-00000", "old").chmod(0o640)
    for path in (team, *team.rglob("*")):
        os.chown(path, STRANGER, TEAM)
    team.chmod(0o2775)
    part = write(team / "attempt", "new")
    os.chown(part, MEMBER, TEAM)
    become(STRANGER, TEAM)
    with Commit(str(team / "out"), "run", True, None) as commit:
        commit.publish({"part-r-00000": str(part)})
    part = team / "out/part-r-00000"
    assert (part.read_text(), part.stat().st_gid, part.stat().st_mode & 0o777) == (
        "new",
        TEAM,
        0o640,
    )


def test_a_read_only_output_is_refused_before_any_work(public, become):
    write(public / "out/_SUCCESS", "").parent.chmod(0o555)
    become(STRANGER)
    with pytest.raises(JobFailed, match="not overwritten: it is read-only"):
        check_output(str(public / "out"), overwrite=True)
