"""The workloads that archive families, and that write and read Parquet links."""

import importlib
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from . import tools
from .datasets import ORDERS, Dataset, order_time
from .lab import Lab, Table
from .model import Contender, expect
from .process import shell

ITEMS = Dataset("items", (("id", "bigint"), ("order_id", "bigint"), ("sku", "varchar(20)"), ("amount", "int")), 3, None)
ACCESS_KEY, SECRET_KEY = "xdb-tests", "xdb-secret-key"


@dataclass(frozen=True)
class Prefix:
    """A folder in the bucket that `scripts/dev/servers` makes. pyarrow looks after it, and not xdb."""

    endpoint: str
    path: str

    def files(self) -> Any:
        return importlib.import_module("pyarrow.fs").S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            scheme="http",
            endpoint_override=urlsplit(self.endpoint).netloc,
        )

    def empty(self) -> None:
        self.files().delete_dir_contents(self.path, missing_dir_ok=True)

    def download(self, folder: str) -> None:
        copy_files = importlib.import_module("pyarrow.fs").copy_files
        copy_files(self.path, os.path.abspath(folder), source_filesystem=self.files())

    def xdb(self, lab: Lab, sql: str, source: str) -> str:
        url = f"s3://{self.path}?region=us-east-1&endpoint={self.endpoint}"
        return (
            f"AWS_ACCESS_KEY_ID={ACCESS_KEY} AWS_SECRET_ACCESS_KEY={SECRET_KEY} {tools.xdb(lab, sql, a=source, b=url)}"
        )


def families(lab: Lab) -> list[Contender]:
    """pt-archiver takes the items first, by the range of their orders' ids, which is its quickest way."""
    whole, last = lab.source("mariadb", ORDERS), lab.rows // 5
    hot, cold = (lab.store("mariadb", role) for role in ("hot_family", "cold_family"))
    orders, items = Table(hot, ORDERS), Table(hot, ITEMS)
    tables = [orders, items, Table(cold, ORDERS), Table(cold, ITEMS)]
    old, old_items = f"trx_time <= '{order_time(last)}'", f"order_id <= {last}"
    all_items = (
        f"(SELECT 3 * o.id + n.n AS id, o.id AS order_id, concat('sku-', o.id % 997) AS sku, n.n AS amount FROM {whole} o,"
        " (SELECT 0 AS n UNION ALL SELECT 1 UNION ALL SELECT 2) n) i"
    )
    expected = [
        fingerprint
        for side in ("NOT", "")
        for fingerprint in (
            whole.fingerprint(f"WHERE {side} {old}"),
            hot.fingerprint(ITEMS, f"{all_items} WHERE {side} {old_items}"),
        )
    ]
    for table in tables:
        table.store.create_table(table.dataset)
    cold.run(f"CREATE INDEX of_order ON {tables[3]} (order_id)")
    hot.run(f"ALTER TABLE {items} ADD FOREIGN KEY (order_id) REFERENCES {orders} (id)")

    def prepare() -> None:
        hot.run(
            "SET foreign_key_checks = 0;"
            + "".join(f"TRUNCATE {table};" for table in tables)
            + f"INSERT INTO {orders} SELECT * FROM {whole}; INSERT INTO {items} SELECT * FROM {all_items} ORDER BY id;"
            f"ANALYZE TABLE {orders}, {items}"
        )

    def check(_: str) -> None:
        expect([table.fingerprint() for table in tables], expected)

    statement = f"ARCHIVE FROM a.{orders} WHERE {old} INTO b.{tables[2]} WITH CHILDREN"
    peer = [
        tools.pt_archiver(items, tables[3], old_items, bulk=True),
        tools.pt_archiver(orders, tables[2], old, bulk=True),
    ]
    return [
        Contender("xdb", tools.xdb(lab, statement, a=hot.url, b=cold.url), check, prepare),
        Contender("pt-archiver, bulk", "\n".join(peer), check, prepare),
    ]


def into_minio(lab: Lab) -> list[Contender]:
    whole, hot = lab.source("mariadb", ORDERS), lab.table("mariadb", ORDERS, "hot")
    prefix = Prefix(os.environ["XDB_TEST_MINIO"], f"xdb/bench-{os.getpid()}")
    lab.callback(prefix.empty)
    old = f"trx_time <= '{order_time(lab.rows // 5)}'"
    postgres = lab.source("postgres", ORDERS)
    expected = postgres.fingerprint(f"WHERE {old}"), whole.fingerprint(f"WHERE NOT {old}")

    def prepare() -> None:
        prefix.empty()
        hot.empty()
        hot.store.run(f"INSERT INTO {hot} SELECT * FROM {whole}; ANALYZE TABLE {hot}")

    def check_files(_: str) -> None:
        expect((tools.parquet_fingerprint(ORDERS, "out/**/*.parquet"), hot.fingerprint()), expected)

    def check_bucket(output: str) -> None:
        prefix.download("out/bucket")
        check_files(output)

    floor = f"COPY (SELECT * FROM a.{hot} WHERE {old}) TO 'out/orders.parquet'; DELETE FROM a.{hot} WHERE {old}"
    archive = f"ARCHIVE FROM a.{hot} WHERE {old} INTO b.shop.orders OPTIONS (create_tables = true)"
    return [
        Contender("floor", tools.xdb(lab, floor, a=hot.store.url), check_files, prepare),
        Contender("xdb", prefix.xdb(lab, archive, hot.store.url), check_bucket, prepare),
    ]


def one_key(lab: Lab) -> list[Contender]:
    """The table has ten copies of `orders`, each with the next range of ids."""
    orders, lake = lab.source("mariadb", ORDERS), f"parquet:{lab.folder}/lake"
    columns = ", ".join(name for name, _ in ORDERS.columns[1:])
    fill = f"CREATE TABLE b.shop.orders LIKE a.{orders};" + "".join(
        f"INSERT INTO b.shop.orders SELECT id + {copy * lab.rows} AS id, {columns} FROM a.{orders};"
        for copy in range(10)
    )
    lab.clear_files()
    shell(tools.xdb(lab, fill, a=orders.store.url, b=lake))
    number = lab.rows // 3
    expected = orders.store.run(f"SELECT customer FROM {orders} WHERE id = {number}")
    query = f"SELECT customer FROM {{}} WHERE id = {7 * lab.rows + number}"

    def check(output: str) -> None:
        expect(output.splitlines()[-1:], [expected])

    return [
        Contender("xdb", tools.xdb(lab, query.format("b.shop.orders"), b=lake), check),
        Contender("DuckDB", tools.duckdb(query.format("'lake/shop/orders/**/*.parquet'")), check),
    ]
