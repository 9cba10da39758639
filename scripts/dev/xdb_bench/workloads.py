"""Every workload and its targets, in the order they run."""

from collections.abc import Callable

from . import archives, databases, replication
from . import contenders as of
from .contenders import FAR, NEAR, Copy
from .datasets import BLOBS, ORDERS, WIDE, Dataset
from .lab import Lab
from .model import FASTEST, Contender, Target, Workload

ONE, TWO = "xdb", "xdb, 2 channels"


def memory(subject: str = ONE, megabytes: int = 100) -> Target:
    return Target(subject, megabytes, figure="megabytes")


def near_floor(limit: float, *subjects: str) -> list[Target]:
    return [Target(ONE, limit, "floor"), *map(memory, (ONE, *subjects))]


def far_away(name: str, what: str, contenders: Callable[[Lab], list[Contender]], percent: int = 80) -> Workload:
    description = (
        f"{what}, 20 ms away. Both links have that round trip. The target is {percent}% of the rate on loopback"
    )
    return Workload(f"latency-{name}", description, contenders, [Target(FAR, 100 / percent, NEAR), memory(FAR)])


def tuning(name: str, what: str, contenders: Callable[[Lab], list[Contender]], subject: str = ONE) -> Workload:
    description = f"The default beside other settings: {what}"
    return Workload(f"tuning-{name}", description, contenders, [Target(subject, 1.1, FASTEST)], optional=True)


def batches(source: str, destination: str, dataset: Dataset, *sizes: int) -> Callable[[Lab], list[Contender]]:
    return lambda lab: of.by_hand(Copy(lab, source, destination, dataset), *(f"batch_rows = {it}" for it in sizes))


WORKLOADS = [
    Workload(
        "mariadb-mariadb",
        "Copy, MariaDB to MariaDB. The floor is `INSERT…SELECT`",
        of.mariadb_to_mariadb,
        near_floor(1.15, TWO),
    ),
    Workload(
        "mariadb-myrocks",
        "Copy, InnoDB to MyRocks. The floor is `INSERT…SELECT`",
        of.into_myrocks,
        near_floor(1.15),
    ),
    Workload(
        "mysql-mysql",
        "Copy, MySQL to MySQL. The floor is `INSERT…SELECT`. With `local_infile` off, the target is what xdb 0.1.0 reached",
        of.mysql_to_mysql,
        [*near_floor(1.15, TWO, of.WITHOUT_FILES), Target(of.WITHOUT_FILES, 1.56, "floor")],
    ),
    Workload(
        "mariadb-postgres",
        "Copy, MariaDB to PostgreSQL. The floor is `COPY` from a file",
        of.mariadb_to_postgres,
        near_floor(1.05, TWO),
    ),
    Workload(
        "postgres-postgres",
        "Copy, PostgreSQL to PostgreSQL. The floor is `INSERT…SELECT`, and the pipe is binary",
        of.postgres_to_postgres,
        near_floor(1.05, TWO),
    ),
    Workload(
        "postgres-mariadb",
        "Copy, PostgreSQL to MariaDB. The floor is MariaDB's `INSERT…SELECT`",
        of.postgres_to_mariadb,
        near_floor(1.15, TWO),
    ),
    Workload(
        "archive",
        "Archive a fifth of the rows, within MariaDB. The floor is `INSERT…SELECT` and `DELETE`",
        of.archive,
        [Target(ONE, 0.4, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-myrocks",
        "The same, into MyRocks",
        lambda lab: of.archive(lab, destination="myrocks"),
        [Target(ONE, 0.4, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-family",
        "The same, with three child rows each. pt-archiver runs once for each table",
        archives.families,
        [Target(ONE, 0.6, "pt-archiver, bulk"), memory()],
    ),
    Workload(
        "archive-minio",
        "Archive a fifth of the rows to Parquet on MinIO. The floor is xdb's export to a file, and `DELETE`",
        archives.into_minio,
        [Target(ONE, 2, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "parquet-key",
        "Find one key in Parquet, among ten times the rows",
        archives.one_key,
        [Target(ONE, 1, "DuckDB"), memory(megabytes=200)],
    ),
    Workload(
        "purge",
        "Delete a fifth of the rows in MariaDB. A chunk has 5,000 rows",
        of.purge,
        [Target(ONE, 1, "pt-archiver, purge"), memory()],
    ),
    Workload(
        "dump-mariadb",
        "Load a dump into MariaDB",
        lambda lab: of.load_dump(lab, "mariadb"),
        [Target(ONE, 1, "own client"), memory()],
    ),
    Workload(
        "dump-postgres",
        "Load a dump into PostgreSQL",
        lambda lab: of.load_dump(lab, "postgres"),
        [Target(ONE, 1, "own client"), memory()],
    ),
    Workload(
        "sqlite-sqlite",
        "Copy, SQLite to SQLite. The floor is `ATTACH` and `INSERT…SELECT`",
        of.sqlite_to_sqlite,
        near_floor(1.5),
    ),
    Workload("start-up", "Start 100 times. Each run reads one row from SQLite", of.start_up, []),
    Workload("join", "Join MariaDB with PostgreSQL, and aggregate", of.join, [Target(ONE, 0.69, "DuckDB")]),
    Workload(
        "join-100",
        "Join 100 keys with a table on another server. The full scan prints that table as CSV",
        of.small_join,
        [Target(ONE, 0.1, "xdb, full scan")],
    ),
    Workload("parquet", "Export from MariaDB to Parquet", of.parquet, [Target(ONE, 0.35, "DuckDB")]),
    Workload("verify", "Verify MariaDB against PostgreSQL. The floor is a scan of each", of.verify, [memory()]),
    Workload(
        "database-mariadb",
        "Copy a database, MariaDB to PostgreSQL. It has 20 tables, twice the rows, 60 indexes and 20 foreign keys",
        databases.from_mariadb,
        [Target(ONE, 0.5, "pgloader"), memory()],
    ),
    Workload(
        "database-postgres",
        "The same, within PostgreSQL. `pg_dump` stands for `pg_dump -j2`, `pg_restore -j2` and `ANALYZE`",
        databases.from_postgres,
        [Target(ONE, 1, "pg_dump"), Target(ONE, 1, "pgcopydb"), memory()],
    ),
    Workload(
        "database-small",
        "Copy 2,000 tables of 10 rows. They go from MariaDB to PostgreSQL",
        databases.small_tables,
        [Target(ONE, 1, "pgloader"), memory()],
    ),
    Workload(
        "sync",
        "Sync 1,000 differing rows, within MariaDB",
        databases.sync,
        [Target(ONE, 1, "pt-table-sync"), Target(ONE, 1.2, "xdb, VERIFY"), memory()],
    ),
    Workload(
        "replicate-mariadb",
        "Replicate 200,000 changes, MariaDB to MariaDB. They are 40,000 transactions, and the replica has four threads",
        replication.within_mariadb,
        [Target(ONE, 0.5, "native replica"), memory()],
    ),
    Workload(
        "replicate-postgres",
        "The same, PostgreSQL to PostgreSQL",
        replication.within_postgres,
        [Target(ONE, 0.5, "native subscription"), memory()],
    ),
    Workload(
        "replicate-mysql",
        "The same, MySQL to PostgreSQL. The floor applies ready-made batches of deletes and `COPY`",
        replication.mysql_to_postgres,
        [Target(ONE, 1.5, "floor"), memory()],
    ),
    Workload(
        "replicate-lag",
        "Lag at 2,000 changes a second. It is the 99th percentile, from MySQL to PostgreSQL",
        replication.lag,
        [Target(ONE, 1)],
    ),
    Workload(
        "datax", "Run a DataX job. It copies within MariaDB, as the SQL does", of.datax, [Target("xdb datax", 1.1, TWO)]
    ),
    Workload(
        "wide",
        "Copy 200 columns, with a twentieth of the rows. Both tables are in MariaDB",
        lambda lab: of.mysql_copy(lab, "mariadb", WIDE),
        [memory()],
    ),
    Workload(
        "blobs",
        "Copy 1 MB blobs. There are 200 for each million rows, within MariaDB",
        lambda lab: of.mysql_copy(lab, "mariadb", BLOBS),
        [memory()],
    ),
    far_away("mariadb", "Copy into MariaDB", lambda lab: of.over_a_network(lab, "mariadb", "mariadb")),
    far_away("mysql", "Copy into MySQL", lambda lab: of.over_a_network(lab, "mariadb", "mysql")),
    far_away("postgres", "Copy into PostgreSQL", lambda lab: of.over_a_network(lab, "mariadb", "postgres")),
    far_away("archive", "Archive within MariaDB", lambda lab: of.archive(lab, is_distant=True), percent=70),
    Workload(
        "mariadb-cassandra",
        "Copy, MariaDB to Cassandra. The floor is a scan of the source, then the bare driver writing generated rows",
        of.mariadb_to_cassandra,
        [Target(ONE, 1.05, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "cassandra-cassandra",
        "Copy, Cassandra to Cassandra. A row has ten blobs of 64 bytes. The floor is the bare driver, with a scan and a write",
        of.cassandra_to_cassandra,
        [Target(ONE, 1.05, "floor"), memory(megabytes=200)],
    ),
    Workload(
        "cassandra-cluster",
        "The same on three nodes, with a fifth of the rows. Each node holds every row",
        of.within_cluster,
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
