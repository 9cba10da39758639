"""The workloads that copy whole databases, and repair a copy."""

import os
from functools import cache
from shlex import join, quote
from urllib.parse import urlsplit

from . import tools
from .datasets import ORDERS
from .lab import Lab
from .model import Contender, expect
from .process import shell
from .stores import Postgres, Store

TABLES = 20
SMALL_TABLES = 2000
DRIFTED_ROWS = 1000


class OwnDatabase(Postgres):
    """A whole PostgreSQL database, since some peers copy nothing less."""

    def __init__(self, lab: Lab, role: str, schema: str = "public") -> None:
        self.server = lab.open("postgres", "public")
        name = f"xdb_bench_{os.getpid()}_{role}"
        super().__init__(urlsplit(self.server.url)._replace(path=f"/{name}").geturl(), schema)
        lab.callback(self.drop)

    def create(self) -> None:
        self.drop()
        self.server.run(f"CREATE DATABASE {self.database}; CHECKPOINT")

    def drop(self) -> None:
        self.server.run(f"DROP DATABASE IF EXISTS {self.database}")

    def count_keys(self) -> str:
        """Gives the number of indexes, and of foreign keys."""
        indexes = f"SELECT count(*) FROM pg_indexes WHERE schemaname = '{self.schema}'"
        return self.run(f"SELECT ({indexes}), count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated")


def table_sizes(lab: Lab) -> list[int]:
    """As in most databases, a few tables have most of the rows: the nth has an nth of the first's."""
    first = 2 * lab.rows / sum(1 / rank for rank in range(1, TABLES + 1))
    return [max(1, round(first / rank)) for rank in range(1, TABLES + 1)]


def fill_shop(lab: Lab, store: Store, orders: str) -> None:
    """Each table has some rows of `orders`, two indexes besides its key, and a foreign key to the next smaller table."""
    columns = ", ".join(f"{name} {store.type_for(kind)}" for name, kind in ORDERS.columns)
    sizes = table_sizes(lab)
    for number in reversed(range(TABLES)):
        table, parent = (f"{store.schema}.t{it}" for it in (number, min(number + 1, TABLES - 1)))
        store.run(
            f"CREATE TABLE {table} ({columns}, parent bigint, PRIMARY KEY (id));"
            f"INSERT INTO {table} SELECT o.*, id % {sizes[-1]} + 1 FROM {orders} o WHERE id <= {sizes[number]};"
            f"CREATE INDEX t{number}_customer ON {table} (customer); CREATE INDEX t{number}_parent ON {table} (parent);"
            f"ALTER TABLE {table} ADD FOREIGN KEY (parent) REFERENCES {parent} (id);"
            + (f"VACUUM (FREEZE, ANALYZE) {table}" if isinstance(store, Postgres) else f"ANALYZE TABLE {table}")
        )


@cache
def shop_fingerprints(lab: Lab) -> list[tuple[int, int]]:
    return [lab.source("postgres", ORDERS).fingerprint(f"WHERE id <= {size}") for size in table_sizes(lab)]


def copy_of_shop(lab: Lab, name: str, command: str, copy: OwnDatabase) -> Contender:
    def check(_: str) -> None:
        expect([copy.fingerprint(ORDERS, f"t{number}") for number in range(TABLES)], shop_fingerprints(lab))
        expect(copy.count_keys(), f"{3 * TABLES}\t{TABLES}")

    return Contender(name, command, check, copy.create)


def xdb_copy(lab: Lab, source: Store, copy: Store, options: str = "OPTIONS (verify = false)") -> str:
    return tools.xdb(lab, f"COPY DATABASE a.{source.schema} TO b.{copy.schema} {options}", a=source.url, b=copy.url)


def pgloader(source: Store, copy: Store) -> str:
    job = (
        f"LOAD DATABASE FROM {source.url.partition('?')[0]}/{source.schema} INTO {copy.url}"
        " WITH workers = 4, concurrency = 1, max parallel create index = 4, prefetch rows = 10000"
        " CAST type datetime to timestamp;"
    )
    return f"echo {quote(job)} >out/job.load; pgloader --root-dir $PWD/out/ out/job.load"


def from_mariadb(lab: Lab) -> list[Contender]:
    source = lab.store("mariadb", "shop")
    fill_shop(lab, source, str(lab.source("mariadb", ORDERS)))
    copy = OwnDatabase(lab, "copy", source.schema)
    return [
        copy_of_shop(lab, "xdb", xdb_copy(lab, source, copy), copy),
        copy_of_shop(lab, "xdb, verified", xdb_copy(lab, source, copy, ""), copy),
        copy_of_shop(lab, "pgloader", pgloader(source, copy), copy),
    ]


def from_postgres(lab: Lab) -> list[Contender]:
    source, copy = OwnDatabase(lab, "shop"), OwnDatabase(lab, "copy")
    source.create()
    source.create_table(ORDERS)
    source.load(ORDERS, lab.generated(ORDERS).script)
    fill_shop(lab, source, ORDERS.name)
    source.run(f"DROP TABLE {ORDERS.name}")
    old, new = quote(source.url), quote(copy.url)
    dump = f"pg_dump -j2 -Fd -Z0 -f out/dump {old}; pg_restore -j2 -d {new} out/dump; vacuumdb -q -j2 -Z -d {new}"
    clone = f"pgcopydb clone --source {old} --target {new} --dir $PWD/out/clone --table-jobs 2 --index-jobs 2"
    return [
        copy_of_shop(lab, "xdb", xdb_copy(lab, source, copy), copy),
        copy_of_shop(lab, "pg_dump", dump, copy),
        copy_of_shop(lab, "pgcopydb", clone, copy),
    ]


def small_tables(lab: Lab) -> list[Contender]:
    source = lab.store("mariadb", "small")
    rows = ", ".join(f"({number}, 'name {number}')" for number in range(1, 11))
    with (lab.folder / "small.sql").open("w") as script:
        for number in range(SMALL_TABLES):
            script.write(f"CREATE TABLE t{number} (id int PRIMARY KEY, name varchar(20));")
            script.write(f"INSERT INTO t{number} VALUES {rows};\n")
    shell(f"{source.client()} {source.schema} <small.sql")
    copy = OwnDatabase(lab, "copy", source.schema)

    def check(_: str) -> None:
        count = "format('SELECT count(*) FROM %I WHERE name = ''name '' || id', tablename) FROM pg_tables"
        counts = copy.run(f"SELECT {count} WHERE schemaname = '{copy.schema}' \\gexec")
        expect((counts.split(), copy.count_keys()), (["10"] * SMALL_TABLES, f"{SMALL_TABLES}\t0"))

    return [
        Contender("xdb", xdb_copy(lab, source, copy), check, copy.create),
        Contender("pgloader", pgloader(source, copy), check, copy.create),
    ]


def sync(lab: Lab) -> list[Contender]:
    """The drift is spread over the whole table: a third each of changed, missing and extra rows."""
    source, copy = lab.source("mariadb", ORDERS), lab.table("mariadb", ORDERS, "drifted")
    shell(tools.insert_select(source, copy))
    step = max(3, 3 * lab.rows // DRIFTED_ROWS)
    expected = source.fingerprint()

    def drift() -> None:
        copy.store.run(
            f"UPDATE {copy} SET count = -1 WHERE id % {step} = 0; DELETE FROM {copy} WHERE id % {step} = 1;"
            f"INSERT INTO {copy} (id) SELECT id + {lab.rows} FROM {source} WHERE id % {step} = 2"
        )

    def check(_: str) -> None:
        expect(copy.fingerprint(), expected)

    def xdb(statement: str) -> str:
        return tools.xdb(lab, statement, a=source.store.url, b=copy.store.url)

    peer = ["pt-table-sync", "--execute", "--no-version-check", "--no-check-slave", "--charset=utf8mb4"]
    peer += [tools.dsn(table).removesuffix(",L=1") for table in (source, copy)]
    return [
        Contender("xdb", xdb(f"SYNC a.{source} TO b.{copy}"), check, drift),
        Contender("xdb, VERIFY", xdb(f"VERIFY a.{source} AGAINST b.{copy}"), check),
        # Its exit code 2 says that it found differences.
        Contender("pt-table-sync", f"{join(peer)} || [ $? = 2 ]", check, drift),
    ]
