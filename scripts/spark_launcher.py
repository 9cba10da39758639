"""Runs the splits of an xdb plan as Spark tasks, and prints their reports added up.

    xdb plan --splits 64 -f copy.sql > plan.json
    spark-submit --master spark://master:7077 scripts/spark_launcher.py plan.json

Every worker needs the xdb binary, and a config that defines the plan's links.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext  # type: ignore[import-not-found, unused-ignore]

COUNTERS = ("rows_read", "rows_written", "rows_skipped", "rows_rejected", "rows_deleted")
# A bad plan or config, and a difference that VERIFY found: another try would end the same way.
FINAL_EXIT_CODES = (2, 3)

Report = dict[str, Any]


def run_split(command: list[str], plan: str, split: int) -> Report:
    """Any other failure raises, so that Spark tries the split again."""
    worked = subprocess.run(
        [*command, "work", "-", "--split", str(split)], input=plan, capture_output=True, encoding="utf-8", check=False
    )
    if worked.returncode not in (0, *FINAL_EXIT_CODES):
        raise RuntimeError(f"split {split} exited with {worked.returncode}:\n{worked.stderr}")
    statements = json.loads(worked.stdout)["statements"] if worked.stdout else []
    counts = {counter: sum(statement[counter] for statement in statements) for counter in COUNTERS}
    return {"split": split, "exit_code": worked.returncode, "messages": worked.stderr, **counts}


def add_up(reports: list[Report]) -> Report:
    failures = [report for report in reports if report["exit_code"]]
    return {
        "status": "failed" if failures else "ok",
        "exit_code": min((failure["exit_code"] for failure in failures), default=0),
        "splits": len(reports),
        **{counter: sum(report[counter] for report in reports) for counter in COUNTERS},
        "failures": failures,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("plan", type=Path, help="a file that `xdb plan` printed")
    parser.add_argument("--xdb", default="xdb", help="the binary's path on the workers")
    parser.add_argument("--config", help="the config's path on the workers")
    arguments = parser.parse_args()

    plan = arguments.plan.read_text(encoding="utf-8-sig")
    count = len(json.loads(plan)["splits"])
    command = [arguments.xdb, *(["--config", arguments.config] if arguments.config else [])]
    with SparkContext(conf=SparkConf().setAppName(f"xdb {arguments.plan.name}")) as spark:
        reports = spark.parallelize(range(count), count).map(partial(run_split, command, plan)).collect()
    total = add_up(reports)
    print(json.dumps(total, indent=2))
    return int(total["exit_code"])


if __name__ == "__main__":
    sys.exit(main())
