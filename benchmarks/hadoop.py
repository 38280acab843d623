"""Real Hadoop, for benchmarks and tests: its local runner, Streaming, `hadoop fs` and HDFS.

Needs Java 17 or newer and Maven. The first use fetches the jars and compiles `java/` into the
cache; `python -m benchmarks.hadoop` does so ahead of time.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import cache

SOURCES = Path(__file__).parent / "java"
JOBS = {
    "wordcount": "WordCount",
    "average": "Average",
    "max_temperature": "MaxTemperature",
    "sort": "Sort",
}
# By default the local runner runs one task at a time, and its client looks up every five seconds.
TUNING = {
    "mapreduce.local.map.tasks.maximum": os.cpu_count(),
    "mapreduce.local.reduce.tasks.maximum": os.cpu_count(),
    "mapreduce.client.completion.pollinterval": 50,
    "mapreduce.client.progressmonitor.pollinterval": 50,
    "io.file.buffer.size": 128 * 1024,
}
# The jobs' garbage is short-lived; of the collectors, this one with a small nursery was fastest.
JVM_OPTIONS = ("-XX:+UseParallelGC", "-Xmn64m")

Argument = str | Path


def _build(command: Sequence[Argument]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def jars() -> list[Path]:
    """Hadoop's jars and those that they need."""
    pom = SOURCES / "pom.xml"

    def fetch(folder: Path) -> None:
        goal = "dependency:copy-dependencies"
        _build(["mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={folder}"])

    return sorted(cache.once(f"hadoop/jars-{cache.fingerprint([pom])}", fetch).glob("*.jar"))


def classpath() -> str:
    """Hadoop and our compiled jobs, for `java -cp`."""
    libraries = os.pathsep.join(map(str, jars()))

    def compile_into(folder: Path) -> None:
        _build(["javac", "-cp", libraries, "-d", folder, *SOURCES.glob("*.java")])
        for resource in ("core-site.xml", "log4j.properties"):
            shutil.copy(SOURCES / resource, folder)

    version = cache.fingerprint(sorted(SOURCES.glob("*.*")))
    return f"{cache.once(f'hadoop/classes-{version}', compile_into)}{os.pathsep}{libraries}"


def java_command(main: str, *arguments: Argument) -> list[str]:
    """The command line that runs the class `main` with Hadoop at hand."""
    return ["java", *JVM_OPTIONS, "-cp", classpath(), main, *map(str, arguments)]


def _defines(settings: Mapping[str, object]) -> list[str]:
    return [f"-D{name}={value}" for name, value in settings.items()]


def job_command(
    name: str,
    source: Argument,
    output: Argument,
    reducers: int = 1,
    conf: Mapping[str, object] | None = None,
) -> list[str]:
    """One of `JOBS` on the local runner. It writes what the pipeline of that name writes."""
    settings = {**TUNING, "mapreduce.job.reduces": reducers, **(conf or {})}
    return java_command(JOBS[name], *_defines(settings), source, output)


def streaming_command(arguments: Sequence[Argument]) -> list[str]:
    """`hadoop jar hadoop-streaming.jar ARGUMENTS` on the local runner.

    Run it in a folder of its own: the local runner unpacks shipped files into the current one.
    """
    main = "org.apache.hadoop.streaming.HadoopStreaming"
    return java_command(main, *_defines(TUNING), *arguments)


def fs_command(arguments: Sequence[Argument]) -> list[str]:
    """`hadoop fs ARGUMENTS`."""
    return java_command("org.apache.hadoop.fs.FsShell", *arguments)


@contextmanager
def hdfs(datanodes: int = 1, conf: Mapping[str, object] | None = None) -> Iterator[str]:
    """Run an empty HDFS (a MiniDFSCluster) on loopback, and yield `hdfs://127.0.0.1:PORT`."""
    settings = [f"{name}={value}" for name, value in (conf or {}).items()]
    with tempfile.TemporaryDirectory(prefix="hdfs-") as folder:
        log = Path(folder, "log")
        command = java_command("MiniHdfs", Path(folder, "data"), str(datanodes), *settings)
        pipe = subprocess.PIPE
        # Leaving the block closes the server's standard input, which is its sign to stop.
        with (
            log.open("w") as errors,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, cwd=folder) as server,
        ):
            assert server.stdout
            url = server.stdout.readline().decode().strip()
            if not url:
                raise RuntimeError(f"HDFS did not start:\n{log.read_text()[-4000:]}")
            yield url


if __name__ == "__main__":
    print(classpath())
