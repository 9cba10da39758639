"""Times xdb against its peers, and prints a Markdown table with each target."""

import argparse
import contextlib
import os
import re
import signal
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from shlex import join
from statistics import median

from . import chart, report, tools
from .lab import ROOT, Lab
from .model import Contender, Workload
from .process import Cost, Failure, measure, shell
from .workloads import WORKLOADS


def absolute(text: str) -> Path:
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(prog="scripts/dev/bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="WORKLOAD", help="names, or patterns such as 'mariadb-*'")
    add("--list", action="store_true", help="list the workloads")
    add("--rows", type=positive, default=1_000_000, help="rows in the main table (%(default)s)")
    add("--runs", type=positive, default=3, help="runs of each contender (%(default)s)")
    add("--all", action="store_true", help="add the slow peers that have no target, tenfold and tuning-*")
    add("--skip", action="append", default=[], metavar="PATTERN", help="leave out these workloads or contenders")
    add("--xdb", type=absolute, metavar="PATH", help="use this binary, and do not build one")
    add("--floor", type=absolute, metavar="PATH", help="the cassandra_floor example, if it is not built beside xdb")
    add("--timeout", type=positive, default=900, metavar="SECONDS", help="for one run (%(default)s)")
    add("--write", action="store_true", help="put the results in docs/performance.md and its chart")
    options = parser.parse_intermixed_args()
    for pattern in options.names:
        if not any(fnmatch(workload.name, pattern) for workload in WORKLOADS):
            parser.error(f"no workload matches {pattern}; see --list")
    if options.xdb and not os.access(options.xdb, os.X_OK):
        parser.error(f"{options.xdb} is not a program")
    defaults = [workload for workload in WORKLOADS if options.all or options.list or not workload.optional]
    named = [workload for workload in WORKLOADS if matches(workload.name, options.names)]
    return options, [workload for workload in named or defaults if not matches(workload.name, options.skip)]


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run_once(contender: Contender, lab: Lab, timeout: float, retries: int = 5) -> Cost:
    lab.clear_files()
    contender.prepare()
    try:
        cost, output = measure(contender.command, timeout)
    except Failure as failure:
        if not (retries and contender.known_race and contender.known_race in str(failure)):
            raise
        progress(f"{contender.name}: {contender.known_race}; running it again")
        return run_once(contender, lab, timeout, retries - 1)
    contender.check(output)
    return replace(cost, wall=float(output)) if contender.prints_its_seconds else cost


def run(workload: Workload, lab: Lab, options: argparse.Namespace) -> dict[str, Cost | None]:
    try:
        everyone = workload.contenders(lab)
    except (Failure, OSError, ValueError) as failure:
        progress(f"{workload.name}: set-up failed: {failure}")
        return {"set-up": None}
    contenders = [it for it in everyone if (options.all or not it.optional) and not matches(it.name, options.skip)]
    costs: dict[str, list[Cost]] = {contender.name: [] for contender in contenders}
    for number in range(1, options.runs + 1):
        for contender in list(contenders):
            label = f"{workload.name}, run {number}, {contender.name}"
            try:
                cost = run_once(contender, lab, options.timeout)
            except (Failure, OSError, ValueError) as failure:
                progress(f"{label}: failed: {failure}")
                contenders.remove(contender)
                costs[contender.name].clear()
            else:
                progress(f"{label}: {cost.wall:.2f} s, {cost.cpu:.2f} s of CPU, {cost.megabytes:.0f} MB")
                costs[contender.name].append(cost)
    return {name: medians(runs) if runs else None for name, runs in costs.items()}


def medians(runs: list[Cost]) -> Cost:
    return Cost(median(it.wall for it in runs), median(it.cpu for it in runs), median(it.megabytes for it in runs))


def versions(lab: Lab) -> str:
    commands = {
        "xdb": join([str(lab.xdb), "--version"]),
        "MariaDB": lab.open("mariadb", "none").command("SELECT version()"),
        "MySQL": lab.open("mysql", "none").command("SELECT version()"),
        "PostgreSQL": lab.open("postgres", "none").command("SHOW server_version"),
        "SQLite": "sqlite3 --version",
        "DuckDB": tools.duckdb("SELECT version()"),
        "mydumper": "mydumper --version",
        "pt-archiver": "pt-archiver --version",
        "pgloader": "pgloader --version",
        "pgcopydb": "pgcopydb --version",
        "cqlsh": "cqlsh --version",
    }
    found = []
    for name, command in commands.items():
        with contextlib.suppress(Failure):
            if number := re.search(r"\d+(\.\d+)+", shell(command)):
                found.append(f"{name} {number[0]}")
    return ", ".join(found)


def main() -> int:
    options, workloads = parse_arguments()
    if options.list:
        print("\n".join(f"{workload.name:21} {workload.description}" for workload in workloads))
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: report.Results = {}
    with (
        tempfile.TemporaryDirectory(prefix="xdb-bench.") as folder,
        contextlib.chdir(folder),
        Lab(options.rows, options.xdb, options.floor, Path(folder)) as lab,
    ):
        # An interrupted run still reports the workloads that it finished.
        with contextlib.suppress(KeyboardInterrupt):
            for workload in workloads:
                results[workload.name] = run(workload, lab, options)
                progress(report.rows(workload, results))
        finished = workloads[: len(results)]
        print(f"\n{report.table(finished, results)}", flush=True)
        if options.write:
            command = ["scripts/dev/bench", f"--rows={options.rows}", f"--runs={options.runs}", *options.names]
            command += ["--all"] * options.all + [f"--skip={pattern}" for pattern in options.skip]
            page = report.page(finished, results, join(command), options.rows, options.runs, versions(lab))
            report.write(ROOT / "docs/performance.md", page)
            (ROOT / "docs/performance.svg").write_text(chart.svg(results, options.rows))
    return int(finished != workloads or any(None in costs.values() for costs in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
