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
MISSED = "**missed**"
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
    return f"{text}: {'met' if measured <= target.limit else MISSED}"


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


def summary(workload: Workload, results: Results) -> str:
    """xdb beside the floor and the fastest peer. A limit on memory shows only if it is missed."""
    costs = {name: cost for name, cost in results[workload.name].items() if cost}
    subject = workload.targets[0].subject if workload.targets else "xdb"
    if subject not in costs:
        return f"| {workload.title} | **failed** | | | | |"
    peers = [(cost.wall, name) for name, cost in costs.items() if not name.startswith(("xdb", "floor"))]
    peer = "{:.2f}, {}".format(*min(peers)) if peers else ""
    floor = f"{costs['floor'].wall:.2f}" if "floor" in costs else ""
    verdicts = [
        text if it.subject == subject else f"{it.subject}: {text}"
        for it in workload.targets
        if it.subject in costs
        and ((text := verdict(it, costs[it.subject], workload.name, results)).endswith(MISSED) or it.figure == "wall")
    ]
    ours = f"{costs[subject].wall:.2f} | {costs[subject].megabytes:.0f}"
    return f"| {workload.title} | {ours} | {floor} | {peer} | {'; '.join(verdicts)} |"


def page(workloads: Sequence[Workload], results: Results, command: str, size: int, runs: int, versions: str) -> str:
    lines = "\n".join(summary(workload, results) for workload in workloads)
    return f"""\
| Workload | xdb, s | MB | Floor, s | Best peer, s | Target |
|---|--:|--:|--:|---|---|
{lines}

## Method

`{command}` measured these on {hardware()}.
The servers share those cores, over loopback and without TLS, so only the ratios carry over to another machine.
Each figure is the median of {runs} interleaved run{"s" if runs > 1 else ""} of the whole process, and MB is its peak memory.
After each run, the servers' own checksums must agree. The main table has {size:,} rows of about 130 bytes.
`scripts/dev/bench --list` describes each workload and its floor, and a run prints every contender's time, CPU and memory.

{versions}.
"""


def write(path: Path, measured: str) -> None:
    """Keeps whatever the file says outside the markers."""
    before, _, rest = (path.read_text() if path.exists() else "# Performance").partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    path.write_text(f"{before.rstrip()}\n\n{BEGIN}\n\n{measured}\n{END}{after}")
