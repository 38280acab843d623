"""Time every feature through every interface, and list them by their cost for each byte.

A command is timed as a whole process. The library, a notebook's kernel and a client of a remote
scheduler are timed once their cluster is up. All interfaces must write the same bytes.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import hadoop, seaweed
from benchmarks.cluster import dask_cluster
from benchmarks.inputs import MB
from benchmarks.timing import CHECKOUT, BenchmarkFailed, compile_bytecode, measure
from benchmarks.wide import data
from benchmarks.wide.features import Feature, features

SMALL = 30_000
MR_DASK = os.path.join(sysconfig.get_path("scripts"), "mr-dask")

# From a feature's title, its input and its output to seconds.
Timer = Callable[[str, str, str], float]


@contextmanager
def command() -> Iterator[Timer]:
    def timer(title: str, source: str, out: str) -> float:
        words = features()[title].words(source, out) or [
            "benchmarks.wide.features",
            title,
            source,
            out,
        ]
        program = [MR_DASK] if words[0] == "mr-dask" else [sys.executable, "-m", words[0]]
        return measure([*program, *words[1:]], Path(out).parent).seconds

    yield timer


@contextmanager
def library(**env: str) -> Iterator[Timer]:
    serve = "from benchmarks.wide.features import *\nfor line in sys.stdin:\n"
    serve += "    print(call(*line[:-1].split('\\0')), flush=True)"
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-c", serve],
            cwd=CHECKOUT,
            env=os.environ | env,
            text=True,
            stdin=pipe,
            stdout=pipe,
            stderr=log,
        ) as process,
    ):

        def timer(*call: str) -> float:
            assert process.stdin and process.stdout
            print("\0".join(call), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                log.seek(0)
                raise BenchmarkFailed(log.read()[-3000:])
            return float(answer)

        yield timer


@contextmanager
def notebook() -> Iterator[Timer]:
    from jupyter_client.manager import start_new_kernel

    manager, kernel = start_new_kernel(cwd=str(CHECKOUT))

    def timer(*call: str) -> float:
        cell = f"from benchmarks.wide.features import call\nseconds = call(*{call!r})"
        wanted = {"seconds": "seconds"}
        reply = kernel.execute_interactive(cell, user_expressions=wanted, output_hook=len)[
            "content"
        ]
        if reply["status"] != "ok":
            raise BenchmarkFailed("\n".join(reply["traceback"]))
        return float(reply["user_expressions"]["seconds"]["data"]["text/plain"])

    try:
        yield timer
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel()


@contextmanager
def scheduler() -> Iterator[Timer]:
    with (
        tempfile.TemporaryDirectory() as folder,
        dask_cluster(Path(folder), os.cpu_count() or 1) as address,
        library(DASK_SCHEDULER_ADDRESS=address) as timer,
    ):
        yield timer


INTERFACES = {"command": command, "library": library, "notebook": notebook, "scheduler": scheduler}


def start_stores(stack: ExitStack, chosen: list[Feature], sizes: list[int]) -> None:
    stores = {feature.store for feature in chosen}
    if "HDFS" in stores:
        os.environ["WIDE_HDFS"] = stack.enter_context(hadoop.hdfs())
    if "S3" in stores:
        os.environ.update(stack.enter_context(seaweed.s3()), WIDE_S3="s3://bucket")
    for store, name in {(feature.store, feature.data) for feature in chosen if feature.store}:
        for source in (data.cached(name, size) for size in sizes):
            far = f"{os.environ[f'WIDE_{store}']}/{source.name}/in"
            subprocess.run([MR_DASK, "fs", "-mkdir", "-p", far], check=True)
            subprocess.run([MR_DASK, "fs", "-put", source / "in.txt", f"{far}/in.txt"], check=True)


def digest(out: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(out.glob("[!.]*"))))).hexdigest()


def run(
    chosen: dict[str, Feature], interfaces: list[str], sizes: list[int]
) -> dict[str, list[float]]:
    """Each feature's seconds: for each interface in turn, on each size."""
    seconds: dict[str, list[float]] = {title: [] for title in chosen}
    digests: dict[tuple[str, int], str] = {}
    with ExitStack() as stack:
        start_stores(stack, list(chosen.values()), sizes)
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()), "out")
        for interface in interfaces:
            with INTERFACES[interface]() as timer:
                for title, size in (("wordcount", sizes[0]), ("text keys", sizes[-1])):
                    timer(title, str(data.cached(features()[title].data, size)), str(out))
                    shutil.rmtree(out)
                for title, feature in chosen.items():
                    for size in sizes:
                        seconds[title].append(
                            timer(title, str(data.cached(feature.data, size)), str(out))
                        )
                        if digests.setdefault((title, size), digest(out)) != digest(out):
                            raise BenchmarkFailed(f"{title}: the {interface} wrote other bytes")
                        shutil.rmtree(out, ignore_errors=True)
                    print(f"{interface:10} {seconds[title][-1]:6.2f} s  {title}", file=sys.stderr)
    return seconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.wide", description=__doc__)
    parser.add_argument("words", nargs="*", help="time only the features with one of these words")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--megabytes", type=float, default=32, help="of the large input (32)")
    args = parser.parse_args(arguments)
    chosen = {t: f for t, f in features().items() if any(w in t for w in args.words or [""])}
    large = round(args.megabytes * MB)
    compile_bytecode()
    try:
        seconds = run(chosen, args.interfaces, [SMALL, large])
    except BenchmarkFailed as failure:
        sys.exit(f"error: {failure}")
    print(f"Seconds on {SMALL // 1000} KB / on {args.megabytes:g} MB.\n")
    print("| feature | ns for each byte |", " | ".join(args.interfaces), "|")
    print("|---" + "|--:" * (1 + len(args.interfaces)) + "|")
    for title, row in sorted(seconds.items(), key=lambda item: -min(item[1][1::2])):
        cells = (f"{small:.2f} / {big:.2f}" for small, big in zip(row[::2], row[1::2], strict=True))
        print(f"| {title} | {min(row[1::2]) / large * 1e9:.0f} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
