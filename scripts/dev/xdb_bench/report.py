"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from .model import FASTEST, Target, Workload
from .process import Cost

# By workload, then contender. None is a failure.
Results = dict[str, dict[str, Cost | None]]

HEADER = "| Workload | Contender | Wall s | CPU s | Peak MB | Targets |\n|---|---|--:|--:|--:|---|"
BEGIN, END = "<!-- scripts/dev/bench --write replaces what follows -->", "<!-- end of the measured part -->"


def verdict(target: Target, cost: Cost, workload: str, results: Results) -> str:
    measured, limit = getattr(cost, target.figure), f"{target.limit:.3g}"
    if not target.reference:
        amount = f"{measured:.0f} MB" if target.figure == "megabytes" else f"{measured:.2f} s"
        text = f"{amount}, at most {limit}"
    else:
        name = target.reference
        label = {"wall": "", "megabytes": "memory "}[target.figure]
        costs = results.get(workload, {})
        fastest = min(filter(None, costs.values()), key=lambda it: it.wall, default=None)
        reference = fastest if target.reference == FASTEST else costs.get(target.reference)
        if reference is None:
            return f"{label}at most {limit} of {name}: not measured"
        measured /= reference.megabytes if target.figure == "megabytes" else reference.wall
        text = f"{label}{measured:.2f} of {name}, at most {limit}"
    return f"{text}: {'met' if measured <= target.limit else '**missed**'}"


def rows(workload: Workload, results: Results) -> str:
    lines = []
    for name, cost in results[workload.name].items():
        cells = "**failed** | | |"
        if cost:
            verdicts = (verdict(it, cost, workload.name, results) for it in workload.targets if it.subject == name)
            cells = f"{cost.wall:.2f} | {cost.cpu:.2f} | {cost.megabytes:.0f} | {'; '.join(verdicts)}"
        lines.append(f"| {workload.name} | {name} | {cells} |")
    return "\n".join(lines)


def table(workloads: Sequence[Workload], results: Results) -> str:
    return "\n".join([HEADER, *(rows(workload, results) for workload in workloads)])


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{gibibytes:.0f} GiB of memory, {platform.freedesktop_os_release()['PRETTY_NAME']}"
    )


def page(workloads: Sequence[Workload], results: Results, command: str, size: int, runs: int, versions: str) -> str:
    descriptions = "\n".join(f"| {workload.name} | {workload.description} |" for workload in workloads)
    return f"""\
## Results

{table(workloads, results)}

## Method

Measured by `{command}` on {hardware()}.
The servers share those cores with the client, over loopback and without TLS. Only ratios within this table carry over
to another machine.

{versions}.

Each figure is the median of {runs} interleaved run{"s" if runs > 1 else ""} of the whole process, start-up included.
CPU is the client's user and system time, and peak memory is that of its largest process. DuckDB runs inside Python,
whose start-up counts. Before each copy the destination is emptied and keeps its primary key; afterwards its row count
and a checksum of every value are compared with the source's. A floor is the server's own work, with as little client
as possible.

`orders` has {size:,} rows of about 130 bytes.

| Workload | What it does |
|---|---|
{descriptions}
"""


def write(path: Path, measured: str) -> None:
    """Keeps whatever the file says outside the markers."""
    before, _, rest = (path.read_text() if path.exists() else "# Performance").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    path.write_text(f"{before.rstrip()}\n\n{BEGIN}\n\n{measured}\n{END}{after}")
