"""The tables that get moved. Rows are generated here, so what a copy should hold does not depend on any server."""

import hashlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

Cell = int | str | bytes | None
Row = tuple[Cell, ...]


@dataclass(frozen=True)
class Dataset:
    name: str
    # Names and MySQL types; the first column is the primary key.
    columns: tuple[tuple[str, str], ...]
    # Its size, as a multiple of --rows.
    share: float
    # None where examples/cassandra_floor.rs alone makes the rows.
    row: Callable[[int], Row] | None

    def rows(self, count: int) -> Iterator[Row]:
        assert self.row, f"{self.name} exists only on Cassandra"
        return map(self.row, range(1, count + 1))


FIRST_OF_OCTOBER = datetime(2026, 10, 1, tzinfo=UTC).replace(tzinfo=None)
STATUSES = ("paid", "shipped", "returned", "已完成")


def order_time(number: int) -> str:
    return str(FIRST_OF_OCTOBER + timedelta(seconds=6 * number))


def md5(number: int) -> str:
    return hashlib.md5(b"%d" % number).hexdigest()


def order(number: int) -> Row:
    cents = number * 7919 % 1_000_000
    return (
        number,
        f"{cents // 100}.{cents % 100:02}",
        number % 17,
        order_time(number),
        f"customer-{number * 31 % 50_000}@example.org",
        STATUSES[number % 4],
        f"{md5(number)} it's {md5(-number)}" if number % 10 else None,
    )


def wide_row(number: int) -> Row:
    return (number, *(number * at % 99_991 if at % 2 else f"v{number + at}" for at in range(1, 200)))


ORDERS = Dataset(
    "orders",
    (
        ("id", "bigint"),
        ("price", "decimal(10,2)"),
        ("count", "int"),
        ("trx_time", "datetime"),
        ("customer", "varchar(40)"),
        ("status", "varchar(12)"),
        ("note", "varchar(200)"),
    ),
    1,
    order,
)
TENFOLD = replace(ORDERS, name="tenfold", share=10)
WIDE = Dataset(
    "wide",
    (("id", "bigint"), *((f"c{at}", "int" if at % 2 else "varchar(12)") for at in range(1, 200))),
    0.05,
    wide_row,
)
BLOBS = Dataset(
    "blobs",
    (("id", "bigint"), ("body", "longblob")),
    0.0002,
    lambda number: (number, random.Random(number).randbytes(1_000_000)),
)
STANDARD1 = Dataset("standard1", (("key", "longblob"), *((f'"C{at}"', "longblob") for at in range(10))), 1, None)
