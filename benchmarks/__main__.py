"""Time mr_dask beside its peers, check that all write the same, and print the tables as Markdown.

Needs Linux, Java, Maven and `pip install -r benchmarks/requirements.txt`. Inputs (10 GB at scale 1)
and Hadoop's jars are kept in the user's cache folder, under mr-dask.
"""

import argparse
import sys
from pathlib import Path

from benchmarks import cache
from benchmarks.race import race
from benchmarks.report import markdown
from benchmarks.results import Results, describe_machine, find_versions
from benchmarks.timing import BenchmarkFailed, compile_bytecode
from benchmarks.workloads import ENGINES, WORKLOADS


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    for option, table in (("--workloads", WORKLOADS), ("--engines", ENGINES)):
        names = list(table)
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--repeats", type=int, default=3, help="turns for each engine; the best counts (3)")
    add("--scale", type=float, default=1, help="a factor for the size of the inputs (1)")
    add(
        "--json", type=Path, default=cache.root() / "results.json", help="raw figures (%(default)s)"
    )
    add("--no-run", action="store_true", help="report on the figures that --json already holds")
    add("--chart", type=Path, help="also draw a chart, in this .svg or .png file")
    options = parser.parse_args(arguments)
    if options.repeats < 1 or options.scale <= 0:
        parser.error("--repeats and --scale must be above 0")
    if not any(set(WORKLOADS[name].engines) & set(options.engines) for name in options.workloads):
        parser.error("none of these engines runs any of these workloads")
    return options


def run(options: argparse.Namespace) -> Results:
    plan = {
        name: [engine for engine in WORKLOADS[name].engines if engine in options.engines]
        for name in options.workloads
    }
    with_hadoop = any("hadoop" in engine for engines in plan.values() for engine in engines)
    results = Results(describe_machine(), find_versions(with_hadoop), options.scale)
    compile_bytecode()
    for name in filter(plan.get, plan):
        workload = WORKLOADS[name]
        commands = {engine: ENGINES[engine].command for engine in plan[name]}
        source = workload.input(options.scale)
        for done in race(
            name, workload.job, source, commands, ordered=workload.ordered, repeats=options.repeats
        ):
            results.runs.append(done)
            results.save(options.json)
            cost = done.cost
            figures = f"{cost.seconds:6.2f} s {cost.cpu_seconds:6.2f} CPU s {cost.peak_mb:5.0f} MB"
            print(f"{name:20} {done.engine:17} {figures}", file=sys.stderr)
    return results


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    try:
        results = Results.load(options.json) if options.no_run else run(options)
        print(markdown(results))
        if options.chart:
            from benchmarks.chart import draw  # Only a chart needs Matplotlib.

            draw(results, options.chart)
    except (BenchmarkFailed, FileNotFoundError) as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()
