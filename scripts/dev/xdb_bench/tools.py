"""Command lines: xdb's, and each peer's at its best settings."""

import json
import sys
from shlex import join, quote

from .datasets import Dataset
from .lab import Lab, Table
from .process import shell
from .stores import Cassandra, Fingerprint, MySql, Sqlite, Store


def xdb(lab: Lab, sql: str, **links: str) -> str:
    arguments = [f"--link={name}={url}" for name, url in links.items()]
    return join([str(lab.xdb), "--state-dir=out/state", "--format=csv", *arguments, "-c", sql])


def duckdb(sql: str, **stores: Store) -> str:
    attach = ""
    for name, it in stores.items():
        login = f"host={it.host} port={it.port} user={it.user} password={it.password}"
        if isinstance(it, MySql):
            attach += f"ATTACH '{login} database={it.schema} ssl_mode=disabled' AS {name} (TYPE mysql); "
        else:
            attach += f"ATTACH '{login} dbname={it.database} sslmode=disable' AS {name} (TYPE postgres); "
    return join([sys.executable, "-m", "xdb_bench.duck", attach + sql])


def parquet_fingerprint(dataset: Dataset, files: str) -> Fingerprint:
    """DuckDB reads the files, and sums them as PostgreSQL sums a table."""
    text = ", ".join(f"coalesce({name}::text, '~')" for name, _ in dataset.columns)
    query = f"SELECT count(*), sum(('0x' || left(md5(concat_ws('|', {text})), 8))::bigint) FROM '{files}'"
    count, total = shell(duckdb(query)).split(",")
    return int(count), int(total)


def mysql(table: Table) -> MySql:
    assert isinstance(table.store, MySql)
    return table.store


def cassandra(table: Table) -> Cassandra:
    assert isinstance(table.store, Cassandra)
    return table.store


def duckdb_copy(source: Table, destination: Table) -> str:
    return duckdb(f"INSERT INTO b.{destination} SELECT * FROM a.{source}", a=source.store, b=destination.store)


def insert_select(source: Table, destination: Table) -> str:
    if isinstance(source.store, Sqlite):
        sql = f"ATTACH '{source.store.path}' AS a; INSERT INTO {destination} SELECT * FROM a.{source.dataset.name}"
        return destination.store.command(sql)
    return destination.store.command(f"INSERT INTO {destination} SELECT * FROM {source}")


def dump_pipe(source: Table, destination: Table) -> str:
    options = "--single-transaction --no-create-info --no-autocommit --skip-triggers --skip-add-locks --hex-blob"
    dump = f"mariadb-dump {mysql(source).options} {options} {source.store.schema} {source.dataset.name}"
    return f"{dump} | {destination.store.client()} {destination.store.schema}"


def mydumper(source: Table, destination: Table, rows: int) -> str:
    return (
        f"mydumper {mysql(source).login} -B {source.store.schema} -T {source.dataset.name} -o out/dump"
        f" --threads 2 --rows {max(1, rows // 8)} --no-schemas --no-locks\n"
        f"myloader {mysql(destination).login} -B {destination.store.schema} -d out/dump --threads 2 --enable-binlog"
    )


def psql_pipe(source: Table, destination: Table) -> str:
    return (
        f"{source.store.client()} -c 'COPY {source} TO STDOUT (FORMAT binary)' | "
        f"{destination.store.client()} -c 'COPY {destination} FROM STDIN (FORMAT binary)'"
    )


def pgloader(source: Table, destination: Table) -> str:
    job = (
        f"LOAD DATABASE FROM {source.store.url.partition('?')[0]}/{source.store.schema} INTO {destination.store.url}"
        f" WITH data only, workers = 4, concurrency = 1 INCLUDING ONLY TABLE NAMES MATCHING '{source.dataset.name}'"
        f" ALTER SCHEMA '{source.store.schema}' RENAME TO '{destination.store.schema}';"
    )
    return f"echo {quote(job)} >out/job.load; pgloader --root-dir $PWD/out/ out/job.load"


def dsn(table: Table) -> str:
    it = table.store
    return f"h={it.host},P={it.port},u={it.user},p={it.password},D={it.schema},t={table.dataset.name},L=1"


def pt_purge(table: Table, condition: str, chunk_rows: int) -> str:
    options = f"--purge --bulk-delete --limit {chunk_rows} --commit-each --no-version-check --no-check-charset"
    return f"{join(['pt-archiver', '--source', dsn(table), '--where', condition])} {options} --primary-key-only"


def pt_archiver(source: Table, destination: Table, condition: str, *, bulk: bool) -> str:
    options = "--limit 10000 --commit-each --no-version-check --no-check-charset --charset "
    options += "utf8 --bulk-insert --bulk-delete" if bulk else "utf8mb4"
    return (
        f"{join(['pt-archiver', '--source', dsn(source), '--dest', dsn(destination), '--where', condition])} {options}"
    )


def cqlsh_copy(source: Table, destination: Table) -> str:
    steps = (f"COPY {source} TO 'out/rows.csv'", f"COPY {destination} FROM 'out/rows.csv'")
    return "\n".join(
        f"HOME=$PWD/out {source.store.client()} -e {quote(f'{step} WITH NUMPROCESSES=2')}" for step in steps
    )


def datax_job(source: Table, destination: Table, channels: int) -> str:
    def parameters(table: Table) -> dict[str, object]:
        columns = [name for name, _ in table.dataset.columns]
        return {"username": table.store.user, "password": table.store.password, "column": columns}

    def jdbc(it: Store) -> str:
        return f"jdbc:mysql://{it.host}:{it.port}/{it.schema}?useSSL=false"

    tables = [source.dataset.name]
    reader = {**parameters(source), "splitPk": "id", "connection": [{"jdbcUrl": [jdbc(source.store)], "table": tables}]}
    writer = {**parameters(destination), "connection": [{"jdbcUrl": jdbc(destination.store), "table": tables}]}
    content = {
        "reader": {"name": "mysqlreader", "parameter": reader},
        "writer": {"name": "mysqlwriter", "parameter": writer},
    }
    return json.dumps({"job": {"setting": {"speed": {"channel": channels}}, "content": [content]}})
