"""Real `dask scheduler` and `dask worker` processes, and a client, for faults to be done to."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.support import names, parts, python, wait_until, write

VICTIM = Path(__file__).with_name("victim.py")
MAPS = 6


@dataclass
class Host:
    """`enter` is what goes before a command to run it on this host."""

    ip: str = "127.0.0.1"
    enter: list = field(default_factory=list)


class Rig:
    """Each process gets a working folder and a temporary folder of its own."""

    def __init__(self, folder, env=None):
        self.folder, self.env = folder, env or {}
        self.workers, self._started = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            kill(process)

    def start(self, *args, host=None, interpreter=sys.executable, env=None, cwd=None):
        home = self.folder / f"process-{len(self._started)}"
        (home / "tmp").mkdir(parents=True)
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        with (home / "out").open("w") as out, (home / "err").open("w") as err:
            process = subprocess.Popen(
                [*(host or Host()).enter, interpreter, *map(str, args)],
                cwd=cwd or home,
                env={**inherited, "TMPDIR": str(home / "tmp"), **self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and so would its children.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.home = home
        self._started.append(process)
        return process

    def _dask(self, *args, host=None, **how):
        ip = (host or Host()).ip
        listen = ["--host", ip, "--dashboard-address", f"{ip}:0", "--no-dashboard"]
        return self.start("-m", "dask", *args, *listen, host=host, **how)

    def start_scheduler(self, *options, **how):
        file = self.folder / f"scheduler-{len(self._started)}.json"
        self.scheduler = self._dask(
            "scheduler", "--port", 0, "--scheduler-file", file, *options, **how
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), 60)
        self.address = json.loads(file.read_text())["address"]
        return self

    def add_workers(self, count=1, *options, nanny=False, threads=1, wait=True, **how):
        options = ["--nthreads", threads, "--nanny" if nanny else "--no-nanny", *options]
        added = [self._dask("worker", self.address, *options, **how) for _ in range(count)]
        self.workers += added
        for worker in added if wait else ():
            wait_until(lambda worker=worker: "Registered" in said(worker) or worker.poll(), 60)
            assert "Registered" in said(worker), said(worker)
        return added

    def living(self):
        return [worker for worker in self.workers if worker.poll() is None]


def said(process):
    return (process.home / "err").read_text()


def address_of(worker):
    return said(worker).split("Start worker at:")[1].split()[0]


def kill(process):
    """`kill -9` of a process that a rig started, and of its children."""
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.kill()
        process.wait()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Calm:
    """The victim's input, and what a run with no cluster and no fault makes of it."""

    text: str
    parts: dict
    counters: dict

    @classmethod
    def made_in(cls, folder):
        draw = random.Random(0)
        lines = (" ".join(f"w{draw.randrange(3000)}" for _ in range(10)) for _ in range(5000))
        text = "\n".join(lines)
        done = python(VICTIM, write(folder / "in", text), "out", "--workers", 0, cwd=folder)
        assert done.returncode == 0, done.stderr
        counters = json.loads(done.stdout)
        assert any(group.get("Spilled Records") for group in counters.values())
        return cls(text, parts(folder / "out"), counters)


class Trial:
    """The victim in a folder of its own, to be run from its command line."""

    def __init__(self, rig, calm, folder):
        self.rig, self.calm, self.folder = rig, calm, folder
        self.input, self.output = write(folder / "in.txt", calm.text), folder / "outputs" / "out"
        self.gate = folder / "gate"
        self.gate.mkdir()
        self.output.parent.mkdir()
        shutil.copy(VICTIM, folder)

    def start(self, *options, hold=(), **how):
        for point in hold:
            self.hold(point)
        where = [] if "--workers" in options else ["--scheduler", self.rig.address]
        command = ["victim.py", self.input, self.output, "-D", f"gate={self.gate}"]
        self.client = self.rig.start(*command, *where, *options, cwd=self.folder, **how)
        return self

    def hold(self, point):
        (self.gate / point).touch()

    def held_at(self, point):
        """Wait until a task stands at the point, and give the id of its process."""
        wait_until(lambda: not (self.gate / point).exists() or self.client.poll() is not None, 90)
        held = sorted(self.gate.glob(f"{point}.*"), key=os.path.getmtime)
        assert held, said(self.client)
        return int(held[-1].suffix[1:])

    def start_and_hold_the_first_map(self):
        """Maps run in any order. Those after the first stop too, until they are released."""
        self.start(hold=[f"map-{number}" for number in range(MAPS)])
        wait_until(lambda: list(self.gate.glob("*.*")), 90)

    def open_gates(self):
        for gate in self.gate.glob("*-?"):
            gate.unlink(missing_ok=True)
        self.release()

    def release(self, pid="*"):
        for held in self.gate.glob(f"*.{pid}"):
            held.unlink()

    def left(self):
        """What lies beside the output."""
        return [path.name for path in self.output.parent.iterdir() if path != self.output]

    def expect_whole(self, beside=()):
        assert self.client.wait(120) == 0, said(self.client)
        assert parts(self.output) == self.calm.parts
        assert names(self.output) == ["_SUCCESS", *self.calm.parts]
        assert json.loads((self.client.home / "out").read_text()) == self.calm.counters
        self._expect_tidy(beside)

    def expect_failure(self, *words):
        """Returns the message."""
        assert self.client.wait(120) == 1, said(self.client)
        assert "Traceback" not in said(self.client), said(self.client)
        message = said(self.client).partition("Error: ")[2]
        assert message and all(word in message for word in words), said(self.client)
        assert not self.output.exists()
        self._expect_tidy(())
        return message

    def _expect_tidy(self, beside):
        assert self.left() == list(beside)
        assert not list(self.client.home.glob("tmp/mr-dask*"))
        for worker in self.rig.living():
            wait_until(lambda worker=worker: not list(worker.home.glob("tmp/**/mr-dask*")), 20)
