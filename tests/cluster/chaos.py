"""Run a job on a real cluster again and again, with seeded faults at seeded moments.

    python -m tests.cluster.chaos --runs 50 --seed 0

A job that loses only workers must write the bytes and counters of a calm run. Any other must do
that, or fail clearly and leave nothing. A killed client's next run must succeed.
"""

import argparse
import os
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

from tests.cluster.rig import Calm, Rig, Trial, kill
from tests.support import names, parts

WORKERS = 2


def kill_a_worker(trial, draw):
    if living := trial.rig.living():
        kill(draw.choice(living))
    trial.rig.add_workers(1, threads=draw.choice([1, 3]), wait=False)


def kill_all_workers(trial, draw):
    for worker in trial.rig.living():
        kill(worker)
    trial.rig.add_workers(WORKERS, wait=False)


def freeze_a_worker(trial, draw):
    if living := trial.rig.living():
        worker = draw.choice(living)
        worker.send_signal(signal.SIGSTOP)
        time.sleep(draw.uniform(0.1, 0.6))
        worker.send_signal(signal.SIGCONT)


def retire_a_worker(trial, draw):
    if living := trial.rig.living():
        worker = draw.choice(living)
        worker.terminate()
        worker.wait(60)
    trial.rig.add_workers(1, wait=False)


def kill_the_scheduler(trial, draw):
    kill(trial.rig.scheduler)


def kill_the_client(trial, draw):
    kill(trial.client)


def interrupt_the_client(trial, draw):
    trial.client.send_signal(signal.SIGINT)


def change_the_input(trial, draw):
    draft = trial.input.with_name("draft")
    draft.write_text(trial.calm.text.upper())
    os.replace(draft, trial.input)


SURVIVABLE = [kill_a_worker, kill_a_worker, kill_all_workers, freeze_a_worker, retire_a_worker]
FATAL = [kill_the_scheduler, kill_the_client, interrupt_the_client, change_the_input]


def heal(rig):
    if not hasattr(rig, "scheduler") or rig.scheduler.poll() is not None:
        for worker in rig.living():
            kill(worker)
        rig.start_scheduler()
    for worker in rig.living()[WORKERS:]:
        kill(worker)
    rig.add_workers(WORKERS - len(rig.living()))


def one_run(rig, calm, seed):
    """Returns a line that says what was done, and how the job ended."""
    draw = random.Random(seed)
    faults = draw.choices(SURVIVABLE, k=draw.randint(1, 2))
    fatal = draw.choice(FATAL) if draw.random() < 0.4 else None
    faults[-1] = fatal or faults[-1]
    point = draw.choice([f"{kind}-{n}" for kind in ("map", "reduce", "write") for n in range(3)])
    heal(rig)
    trial = Trial(rig, calm, rig.folder / f"run-{seed}")
    # The faults begin when the job reaches a point, and then race it.
    trial.start("-D", "pace=0.08", hold=[point]).held_at(point)
    trial.release()
    for fault in faults:
        time.sleep(draw.uniform(0, 0.12))
        fault(trial, draw)
    status = trial.client.wait(120)
    if status == 0 or not fatal:
        trial.expect_whole()
    elif trial.output.exists():  # The client was stopped after its commit.
        assert fatal in (kill_the_client, interrupt_the_client)
        assert (parts(trial.output), names(trial.output)[0]) == (calm.parts, "_SUCCESS")
    elif fatal is kill_the_client:
        left = trial.left()
        trial.start().expect_whole(beside=left)
    else:
        trial.expect_failure()
    done = ", ".join(fault.__name__ for fault in faults)
    return f"seed {seed}: at {point}, {done}: exit {status}"


def chaos(folder, seeds):
    calm = Calm.made_in(folder)
    with Rig(folder / "rig") as rig:
        for seed in seeds:
            print(one_run(rig, calm, seed), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    options = parser.parse_args()
    kept = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"After a failure, the logs stay in {kept}.")
    chaos(kept, range(options.seed, options.seed + options.runs))
    shutil.rmtree(kept)
    print(f"{options.runs} runs in a row passed.")
