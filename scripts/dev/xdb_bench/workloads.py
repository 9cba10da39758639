"""Every workload and its targets, in the order they run."""

from collections.abc import Callable

from . import archives, databases
from . import contenders as of
from .contenders import Copy
from .datasets import BLOBS, ORDERS, WIDE, Dataset
from .lab import Lab
from .model import FASTEST, Contender, Target, Workload

ONE, TWO, FAR = "xdb", "xdb, 2 channels", "xdb, 20 ms away"


def memory(subject: str = ONE, megabytes: int = 100) -> Target:
    return Target(subject, megabytes, figure="megabytes")


def frugal(*subjects: str, share_of_rows: float = 1) -> list[Target]:
    """Client CPU for each row copied is at most half of MariaDB's own time for it, in 100 MB."""
    cpu = [Target(subject, 0.5 * share_of_rows, "floor", "cpu", elsewhere="mariadb-mariadb") for subject in subjects]
    return [*cpu, *map(memory, subjects)]


def tuning(name: str, what: str, contenders: Callable[[Lab], list[Contender]], subject: str = ONE) -> Workload:
    description = f"The default beside other settings: {what}"
    return Workload(f"tuning-{name}", description, contenders, [Target(subject, 1.1, FASTEST)], optional=True)


def batches(source: str, destination: str, dataset: Dataset, *sizes: int) -> Callable[[Lab], list[Contender]]:
    return lambda lab: of.by_hand(Copy(lab, source, destination, dataset), *(f"batch_rows = {it}" for it in sizes))


WORKLOADS = [
    Workload(
        "mariadb-mariadb",
        "Copy `orders`. The floor is `INSERT…SELECT`",
        of.mariadb_to_mariadb,
        [Target(ONE, 0.5, "dump pipe"), Target(TWO, 0.6, "mydumper"), *frugal(ONE, TWO)],
    ),
    Workload(
        "mariadb-postgres",
        "Copy `orders`. The floor is `COPY` from a file",
        of.mariadb_to_postgres,
        [Target(ONE, 0.5, "DuckDB"), Target(ONE, 1.15, "floor"), *frugal(ONE, TWO)],
    ),
    Workload(
        "postgres-postgres",
        "Copy `orders`. The floor is `INSERT…SELECT`, and the pipe is binary",
        of.postgres_to_postgres,
        [Target(ONE, 1.05, "psql pipe"), Target(TWO, 0.9, "psql pipe"), *frugal(ONE, TWO)],
    ),
    Workload(
        "postgres-mariadb",
        "Copy `orders`. The floor is MariaDB's `INSERT…SELECT`",
        of.postgres_to_mariadb,
        [Target(ONE, 0.3, "DuckDB"), *frugal(ONE, TWO)],
    ),
    Workload(
        "archive",
        "Move the oldest fifth of `orders` within MariaDB. The floor is `INSERT…SELECT` and `DELETE`",
        of.archive,
        [Target(ONE, 0.75, "pt-archiver, bulk"), *frugal(ONE, share_of_rows=0.2)],
    ),
    Workload(
        "archive-family",
        "The same, with three items for each order. pt-archiver runs once for each table",
        archives.families,
        [Target(ONE, 0.6, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-minio",
        "Move the oldest fifth of `orders` to Parquet on MinIO. The floor is xdb's export to a file, and `DELETE`",
        archives.into_minio,
        [Target(ONE, 2, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "parquet-key",
        "Find one key in a Parquet table with ten times the rows of `orders`",
        archives.one_key,
        [Target(ONE, 1, "DuckDB"), memory(megabytes=200)],
    ),
    Workload(
        "purge",
        "Delete the oldest fifth of `orders` in MariaDB, in chunks of 5,000 rows",
        of.purge,
        [Target(ONE, 1, "pt-archiver, purge"), memory()],
    ),
    Workload(
        "dump-mariadb",
        "Load a dump of `orders`, beside `mariadb`",
        lambda lab: of.load_dump(lab, "mariadb"),
        [Target(ONE, 1, "own client"), memory()],
    ),
    Workload(
        "dump-postgres",
        "Load a dump of `orders`, beside `psql`",
        lambda lab: of.load_dump(lab, "postgres"),
        [Target(ONE, 1, "own client"), memory()],
    ),
    Workload(
        "sqlite-sqlite",
        "Copy `orders`. The floor is `ATTACH` and `INSERT…SELECT`",
        of.sqlite_to_sqlite,
        [Target(ONE, 2, "floor"), *frugal(ONE)],
    ),
    Workload("start-up", "Start 100 times, and read one row from SQLite", of.start_up, [Target(ONE, 3, "sqlite3")]),
    Workload("join", "Join `orders` on MariaDB and PostgreSQL, and aggregate", of.join, [Target(ONE, 1, "DuckDB")]),
    Workload(
        "join-100",
        "Join 100 keys on PostgreSQL with `orders` on MariaDB. The full scan prints `orders` as CSV",
        of.small_join,
        [Target(ONE, 0.1, "xdb, full scan")],
    ),
    Workload("parquet", "Export `orders` from MariaDB", of.parquet, [Target(ONE, 1, "DuckDB")]),
    Workload("verify", "Compare `orders` on MariaDB and PostgreSQL", of.verify, [memory()]),
    Workload(
        "database-mariadb",
        "Copy 20 tables with twice the rows of `orders`, 60 indexes and 20 foreign keys, from MariaDB to PostgreSQL",
        databases.from_mariadb,
        [Target(ONE, 0.5, "pgloader"), memory()],
    ),
    Workload(
        "database-postgres",
        "The same within PostgreSQL. `pg_dump` stands for `pg_dump -j2`, `pg_restore -j2` and `ANALYZE`",
        databases.from_postgres,
        [Target(ONE, 1, "pg_dump"), Target(ONE, 1, "pgcopydb"), memory()],
    ),
    Workload(
        "database-small",
        "Copy 2,000 tables of 10 rows, from MariaDB to PostgreSQL",
        databases.small_tables,
        [Target(ONE, 1, "pgloader"), memory()],
    ),
    Workload(
        "sync",
        "Repair 1,000 rows of a copy of `orders` within MariaDB",
        databases.sync,
        [Target(ONE, 1, "pt-table-sync"), Target(ONE, 1.2, "xdb, VERIFY"), memory()],
    ),
    Workload("datax", "Copy `orders` within MariaDB, as a job and in SQL", of.datax, [Target("xdb datax", 1.1, TWO)]),
    Workload(
        "wide",
        "Copy 200 columns within MariaDB, with a twentieth of the rows",
        lambda lab: of.mysql_copy(lab, "mariadb", WIDE),
        [memory()],
    ),
    Workload(
        "blobs",
        "Copy 1 MB blobs within MariaDB, 200 for each million rows",
        lambda lab: of.mysql_copy(lab, "mariadb", BLOBS),
        [memory()],
    ),
    Workload(
        "mysql-mysql",
        "Copy `orders`, with the binary log on. The floor is `INSERT…SELECT`",
        lambda lab: [*of.mysql_copy(lab, "mysql"), Copy(lab, "mysql", "mysql").two_channels()],
        frugal(ONE, TWO),
    ),
    Workload(
        "latency-mariadb",
        "Copy `orders` within MariaDB, with a 20 ms round trip on both links. The target is 70% of the rate",
        lambda lab: of.over_a_network(lab, "mariadb", "mariadb"),
        [Target(FAR, 1 / 0.7, ONE)],
    ),
    Workload(
        "latency-postgres",
        "Copy `orders` from MariaDB to PostgreSQL, with a 20 ms round trip on both links",
        lambda lab: of.over_a_network(lab, "mariadb", "postgres"),
        [Target(FAR, 1 / 0.7, ONE)],
    ),
    Workload(
        "mariadb-cassandra",
        "Copy `orders`. The floor is a scan of the source, then the bare driver writing generated rows",
        of.mariadb_to_cassandra,
        [Target(ONE, 1.1, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "cassandra-cassandra",
        "Copy `standard1`, ten blobs of 64 bytes a row. The floor is the bare driver scanning, then writing",
        of.cassandra_to_cassandra,
        [Target(ONE, 1, "floor"), Target(ONE, 0.25, "cqlsh"), memory(megabytes=200)],
    ),
    Workload(
        "tenfold",
        "Copy `orders` within MariaDB, and then ten times the rows",
        of.tenfold,
        [Target("xdb, 10x", 11, ONE), Target("xdb, 10x", 1.2, ONE, "megabytes")],
        optional=True,
    ),
    tuning("batch", "`orders` within MariaDB", batches("mariadb", "mariadb", ORDERS, 200, 1500, 5000)),
    tuning("wide", "200 columns within MariaDB", batches("mariadb", "mariadb", WIDE, 8, 40, 300)),
    tuning("sqlite", "`orders` between SQLite files", batches("sqlite", "sqlite", ORDERS, 1, 20)),
    tuning("chunk", "`orders` within MariaDB, on two channels", of.chunks_by_hand, TWO),
    tuning("archive", "`ARCHIVE`", lambda lab: of.archive(lab, "chunk_rows = 2000", "chunk_rows = 50000")),
    tuning("cassandra", "`standard1` within Cassandra", of.cassandra_by_hand),
]
