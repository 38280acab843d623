"""Each process on a host of its own: a network namespace, with a folder that no other host sees."""

import secrets
import subprocess

import pytest

from tests.cluster.rig import Host, address_of, said
from tests.support import wait_until

pytestmark = pytest.mark.ci


class Network:
    """A switch in a namespace of its own, so that nothing here reaches the machine's network."""

    def __init__(self, private):
        self.private, self.name, self.spaces = private, f"mr-dask-{secrets.token_hex(4)}", []
        self._space(self.name)
        self._ip(f"-n {self.name} link add switch type bridge")
        self._ip(f"-n {self.name} link set switch up")

    def _ip(self, words):
        subprocess.run(["ip", *words.split()], check=True)

    def _space(self, name):
        self._ip(f"netns add {name}")
        self.spaces.append(name)

    def host(self):
        number = len(self.spaces)
        space, ip = f"{self.name}-{number}", f"10.77.0.{number}"
        self._space(space)
        self._ip(f"-n {space} link add eth0 type veth peer name port{number} netns {self.name}")
        self._ip(f"-n {self.name} link set port{number} master switch up")
        self._ip(f"-n {space} address add {ip}/24 dev eth0")
        self._ip(f"-n {space} link set eth0 up")
        self._ip(f"-n {space} link set lo up")
        # `ip netns exec` gives each command its own mounts.
        own_disk = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
        return Host(ip, ["ip", "netns", "exec", space, "sh", "-c", own_disk, self.private])

    def plug(self, host, state):
        self._ip(f"-n {self.name} link set port{host.ip.rpartition('.')[2]} {state}")

    def close(self):
        for space in self.spaces:
            self._ip(f"netns delete {space}")


@pytest.fixture
def network(rig, tmp_path):
    (private := tmp_path / "private").mkdir()
    network = Network(private)
    try:
        rig.env = {
            "TMPDIR": str(private),
            "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "5s",
            "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s",
            "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
        }
        rig.start_scheduler(host=network.host())
        for host in (network.host(), network.host()):
            rig.add_workers(1, host=host)[0].host = host
        yield network
    finally:
        network.close()


def test_many_hosts_write_the_same_bytes_and_are_checked_first(rig, trial, network):
    laptop, workers = network.host(), [address_of(worker) for worker in rig.workers]
    shared = trial.output

    trial.start("--scratch", network.private, host=laptop)
    trial.expect_failure(*workers, f"does not see the scratch folder {network.private}", "mounts")

    trial.output = network.private / "out"
    message = trial.start(host=laptop).expect_failure(*workers, "does not see the folder of the")
    assert "Put the output in" in message

    command = ["victim.py", trial.input, "-", "--scheduler", rig.address]
    printing = rig.start(*command, host=laptop, cwd=trial.folder)
    assert printing.wait(60) == 1
    assert "temporary folder of a job with no output. Give --scratch" in said(printing)
    printing = rig.start(*command, "--scratch", shared.parent, host=laptop, cwd=trial.folder)
    assert printing.wait(60) == 0, said(printing)
    assert (printing.home / "out").read_bytes().startswith(b"".join(trial.calm.parts.values()))

    trial.output = shared
    trial.start(host=laptop).expect_whole()


@pytest.mark.parametrize(("point", "returns"), [("map-2", "during"), ("write-1", "after")])
def test_a_worker_that_is_cut_off_and_finishes_late_does_no_harm(
    rig, trial, network, point, returns
):
    pid = trial.start(hold=[point], host=network.host()).held_at(point)
    (lost,) = (worker for worker in rig.workers if worker.pid == pid)
    network.plug(lost.host, "down")
    trial.hold(point)
    assert trial.held_at(point) != pid
    if returns == "during":
        trial.release(pid)
        # The mark of a running task goes when an attempt ends: here, the old one.
        wait_until(lambda: not list(trial.output.parent.rglob(f"running-{point}")))
        assert list(trial.output.parent.rglob(f"{point}-*"))
    else:
        trial.release(trial.held_at(point))
        trial.expect_whole()
        trial.release(pid)
    network.plug(lost.host, "up")
    lost.wait(90)
    trial.release()
    trial.expect_whole()
