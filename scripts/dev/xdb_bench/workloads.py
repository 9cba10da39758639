"""Every workload and its targets, in the order they run."""

from collections.abc import Callable

from . import archives, databases, replication
from . import contenders as of
from .contenders import Copy
from .datasets import BLOBS, ORDERS, WIDE, Dataset
from .lab import Lab
from .model import FASTEST, Contender, Target, Workload

ONE, TWO, FAR = "xdb", "xdb, 2 channels", "xdb, 20 ms away"


def memory(subject: str = ONE, megabytes: int = 100) -> Target:
    return Target(subject, megabytes, figure="megabytes")


def near_floor(limit: float, *subjects: str) -> list[Target]:
    return [Target(ONE, limit, "floor"), *map(memory, (ONE, *subjects))]


def far_away(name: str, what: str, contenders: Callable[[Lab], list[Contender]], percent: int = 80) -> Workload:
    description = f"{what}, with a 20 ms round trip on both links. The target is {percent}% of the rate"
    return Workload(f"latency-{name}", description, contenders, [Target(FAR, 100 / percent, ONE), memory(FAR)])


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
        near_floor(1.15, TWO),
    ),
    Workload(
        "mariadb-myrocks",
        "Copy `orders` from InnoDB to MyRocks. The floor is `INSERT…SELECT`",
        of.into_myrocks,
        near_floor(1.15),
    ),
    Workload(
        "mysql-mysql",
        "Copy `orders`, with the binary log and `local_infile` on. The floor is `INSERT…SELECT`",
        of.mysql_to_mysql,
        near_floor(1.15, TWO, of.WITHOUT_FILES),
    ),
    Workload(
        "mariadb-postgres",
        "Copy `orders`. The floor is `COPY` from a file",
        of.mariadb_to_postgres,
        near_floor(1.05, TWO),
    ),
    Workload(
        "postgres-postgres",
        "Copy `orders`. The floor is `INSERT…SELECT`, and the pipe is binary",
        of.postgres_to_postgres,
        near_floor(1.05, TWO),
    ),
    Workload(
        "postgres-mariadb",
        "Copy `orders`. The floor is MariaDB's `INSERT…SELECT`",
        of.postgres_to_mariadb,
        near_floor(1.15, TWO),
    ),
    Workload(
        "archive",
        "Move the oldest fifth of `orders` within MariaDB. The floor is `INSERT…SELECT` and `DELETE`",
        of.archive,
        [Target(ONE, 0.4, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-myrocks",
        "The same from InnoDB to MyRocks",
        lambda lab: of.archive(lab, destination="myrocks"),
        [Target(ONE, 0.4, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-family",
        "The same within InnoDB, with three items for each order. pt-archiver runs once for each table",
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
        near_floor(1.5),
    ),
    Workload("start-up", "Start 100 times, and read one row from SQLite", of.start_up, []),
    Workload("join", "Join `orders` on MariaDB and PostgreSQL, and aggregate", of.join, [Target(ONE, 0.69, "DuckDB")]),
    Workload(
        "join-100",
        "Join 100 keys on PostgreSQL with `orders` on MariaDB. The full scan prints `orders` as CSV",
        of.small_join,
        [Target(ONE, 0.1, "xdb, full scan")],
    ),
    Workload("parquet", "Export `orders` from MariaDB", of.parquet, [Target(ONE, 0.35, "DuckDB")]),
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
    Workload(
        "replicate-mariadb",
        "Catch up on 200,000 changes in 40,000 transactions, between two MariaDB servers. The replica has four threads",
        replication.within_mariadb,
        [Target(ONE, 0.5, "native replica"), memory()],
    ),
    Workload(
        "replicate-postgres",
        "The same between two PostgreSQL servers",
        replication.within_postgres,
        [Target(ONE, 0.5, "native subscription"), memory()],
    ),
    Workload(
        "replicate-mysql",
        "The same from MySQL to PostgreSQL. The floor applies ready-made batches of deletes and `COPY`",
        replication.mysql_to_postgres,
        [Target(ONE, 1.5, "floor"), memory()],
    ),
    Workload(
        "replicate-lag",
        "The lag at the 99th percentile, at 2,000 changes a second from MySQL to PostgreSQL",
        replication.lag,
        [Target(ONE, 1)],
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
    far_away("mariadb", "Copy `orders` within MariaDB", lambda lab: of.over_a_network(lab, "mariadb", "mariadb")),
    far_away("mysql", "Copy `orders` from MariaDB to MySQL", lambda lab: of.over_a_network(lab, "mariadb", "mysql")),
    far_away("postgres", "The same into PostgreSQL", lambda lab: of.over_a_network(lab, "mariadb", "postgres")),
    far_away("archive", "`ARCHIVE` within MariaDB", lambda lab: of.archive(lab, is_distant=True), percent=70),
    Workload(
        "mariadb-cassandra",
        "Copy `orders`. The floor is a scan of the source, then the bare driver writing generated rows",
        of.mariadb_to_cassandra,
        [Target(ONE, 1.05, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "cassandra-cassandra",
        "Copy `standard1`, ten blobs of 64 bytes a row. The floor is the bare driver scanning, then writing",
        of.cassandra_to_cassandra,
        [Target(ONE, 1.05, "floor"), memory(megabytes=200)],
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
