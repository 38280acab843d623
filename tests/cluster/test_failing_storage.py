"""Disks fill up, reads fail, and inputs change while a job runs on a cluster."""

import errno
import subprocess

import pytest

from mr_dask import Job, JobFailed
from mr_dask.formats.lines import Lines
from tests.cluster.rig import Trial
from tests.support import names, parts, run, write


class Flaky(Lines):
    """Fails in the middle of a split, once for each file in `faults`."""

    def __init__(self, faults):
        super().__init__()
        self.faults = faults

    def read(self, piece, reading):
        yield from super().read(piece, reading)
        for fault in self.faults.iterdir():
            fault.unlink()
            raise OSError(errno.EIO, "Input/output error")


def flaky_job(folder, faults):
    for number in range(faults):
        write(folder / "faults" / str(number), "")
    write(folder / "in", "b\na\nb\n")
    return Job(lambda offset, line: [(line, offset)], input_format=Flaky(folder / "faults"))


def test_a_storage_error_that_passes_is_tried_again_and_counted_once(scheduler, here):
    job = flaky_job(here, 1)
    result = job.run("in", "out", client=scheduler, quiet=True)
    assert not names("faults")
    assert result.counters == run(job, "in", "calm").counters
    assert parts("out") == parts("calm") == {"part-r-00000": b"a\t2\nb\t0\nb\t4\n"}


@pytest.mark.ci
def test_a_storage_error_that_lasts_fails_the_job(scheduler, here):
    with pytest.raises(JobFailed, match=r"map task 0: storage failed: .*Input/output error"):
        flaky_job(here, 10).run("in", "new/out", client=scheduler, quiet=True)
    assert len(names("faults")) == 6
    assert not (here / "new").exists()


@pytest.mark.ci
@pytest.mark.parametrize("what", ["scratch", "parts"])
def test_a_full_disk_fails_the_job_and_gets_its_room_back(rig, trial, scheduler, what):
    rig.address, disk = scheduler, trial.output.parent
    size, options = ("1m", []) if what == "scratch" else ("128k", ["--scratch", "elsewhere"])
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], check=True)
    try:
        kind = "map task" if what == "scratch" else "reduce task"
        trial.start(*options).expect_failure(kind, "No space left on device", "--scratch")
        assert not (trial.folder / "elsewhere").exists()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


CHANGES = {
    "removed": lambda path: path.unlink(),
    "cut short": lambda path: path.write_text(path.read_text()[:1000]),
    "grown": lambda path: path.write_text(path.read_text() + " more\n"),
    "rewritten": lambda path: path.write_text(path.read_text().upper()),
}


@pytest.mark.ci
def test_an_input_that_changes_under_a_job_fails_it_by_name(rig, calm, tmp_path):
    rig.start_scheduler().add_workers(1)
    for name, change in CHANGES.items():
        trial = Trial(rig, calm, tmp_path / name)
        trial.start_and_hold_the_first_map()
        change(trial.input)
        trial.open_gates()
        trial.expect_failure("in.txt")
