"""DuckDB as a command: runs its argument, and prints the last result with commas. It downloads nothing."""

import importlib
import sys
from importlib.resources import files


def main(sql: str) -> None:
    connection = importlib.import_module("duckdb").connect(
        config={"autoinstall_known_extensions": False, "preserve_insertion_order": False}
    )
    connection.execute("SET enable_progress_bar = false")
    for engine in ("mysql", "postgres"):
        if f"(TYPE {engine})" in sql:
            for version in files(f"duckdb_extension_{engine}_scanner").joinpath("extensions").iterdir():
                connection.execute(f"LOAD '{version}/{engine}_scanner.duckdb_extension'")
    for row in connection.execute(sql).fetchall():
        print(*row, sep=",")


if __name__ == "__main__":
    main(sys.argv[1])
