"""No other user reaches the cluster that a job starts for itself."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest
from distributed.comm import CommClosedError, connect

from mr_dask.cluster.private import SCHEME, SharedSecret
from tests.support import python, wait_until, write

WAITING = """
import os, time
from mr_dask import Job

def wait(key, value):
    open("started", "w").close()
    while not os.path.exists("stop"):
        time.sleep(0.02)
    yield key, value

print(*Job(wait).run([(1, 2)], quiet=True, {}))
"""
PLACES = ["", "workers=2", pytest.param("memory_limit='1GB'", marks=pytest.mark.ci)]


@pytest.fixture(params=PLACES)
def ports(request, rig, tmp_path):
    """Every port that a running job listens on. The job must be unharmed afterwards."""
    job = rig.start(write(tmp_path / "job.py", WAITING.format(request.param)), cwd=tmp_path)
    wait_until((tmp_path / "started").exists, 60)
    own = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
    found = {c.laddr.port for p in own for c in p.net_connections() if c.status == "LISTEN"}
    assert len(found) >= 2
    yield found
    (tmp_path / "stop").touch()
    assert job.wait(60) == 0
    assert [(job.home / name).read_text() for name in ("out", "err")] == ["(1, 2)\n", ""]


def test_another_secret_is_turned_away_at_every_port(ports):
    async def knock(port):
        stranger = SharedSecret().get_connection_args("client")
        with pytest.raises(CommClosedError, match="no part of this cluster"):
            await connect(f"{SCHEME}://127.0.0.1:{port}", **stranger)

    for port in ports:
        asyncio.run(knock(port))


# It loads all that it needs before it gives up root, as this checkout may be private.
SECOND_USER = """
import asyncio, os, socket, sys
from distributed.core import rpc

async def answers(port):
    try:
        async with rpc(f"tcp://127.0.0.1:{port}", timeout=2) as server:
            return "type" in await asyncio.wait_for(server.identity(), 3)
    except Exception:
        return False

def hears(port):
    '''All that a port says to one who sends its own words back.'''
    with socket.create_connection(("127.0.0.1", port), 10) as line:
        heard = b""
        while data := line.recv(1024):
            heard += data
            line.sendall(data)
        return len(heard)

plain, *ports = map(int, sys.argv[1:])
asyncio.run(answers(plain))
os.setgroups([]), os.setgid(65534), os.setuid(65534)
print(asyncio.run(answers(plain)), {(asyncio.run(answers(p)), hears(p)) for p in ports})
"""


@pytest.mark.ci
@pytest.mark.skipif(os.geteuid(), reason="only root can become another user")
def test_a_second_user_who_reaches_a_plain_scheduler_reaches_no_port_of_a_job(ports, scheduler):
    command = [sys.executable, "-c", SECOND_USER, scheduler.rpartition(":")[2], *map(str, ports)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == "True {(False, 64)}\n", done.stderr


def test_local_jobs_run_where_dask_requires_encryption(tmp_path):
    script = """
from mr_dask import Job
for how in ({"workers": 1}, {}, {"memory_limit": "1GB", "workers": 1}):
    print(*Job().run([(1, 2)], quiet=True, **how))
"""
    env = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME": "tls",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": "elsewhere.pem",
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": "elsewhere.pem",
    }
    done = python("-c", script, cwd=tmp_path, env=env)
    assert (done.stdout, done.stderr) == ("(1, 2)\n" * 3, "")
