"""Who takes part in each kind of workload, and how their results are checked."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from shlex import quote

from . import tools
from .datasets import ORDERS, STANDARD1, TENFOLD, Dataset, order_time
from .lab import Lab, Table
from .latency import distant
from .model import Contender, expect
from .process import shell
from .stores import Cassandra, Fingerprint

NEAR, FAR = "xdb on loopback", "xdb, 20 ms away"
WITHOUT_FILES = "xdb, local_infile off"


class Copy:
    """One table into an empty one."""

    def __init__(self, lab: Lab, source: str, destination: str, dataset: Dataset = ORDERS) -> None:
        self.lab, self.dataset, self.rows = lab, dataset, lab.size(dataset)
        self.source, self.destination = lab.source(source, dataset), lab.table(destination, dataset)

    @cached_property
    def expected(self) -> Fingerprint:
        if self.dataset.row is None:
            return self.rows, self.source.fingerprint()[1]
        return self.lab.generated(self.dataset).fingerprints[self.destination.store.hash]

    def contender(self, name: str, command: str, *, optional: bool = False) -> Contender:
        expected = self.expected
        return Contender(
            name, command, lambda _: expect(self.destination.fingerprint(), expected), self.destination.empty, optional
        )

    def peer(self, name: str, tool: Callable[[Table, Table], str], *, optional: bool = False) -> Contender:
        return self.contender(name, tool(self.source, self.destination), optional=optional)

    def xdb(self, name: str = "xdb", options: str = "", route: Callable[[str], str] = str) -> Contender:
        # Cassandra sorts its columns, so those of another engine's table must be named.
        reordered = isinstance(self.destination.store, Cassandra) and not isinstance(self.source.store, Cassandra)
        columns = f"({', '.join(column for column, _ in self.dataset.columns)})" if reordered else ""
        sql = f"INSERT INTO b.{self.destination} {columns} SELECT * FROM a.{self.source} {options}"
        links = {"a": route(self.source.store.url), "b": route(self.destination.store.url)}
        return self.contender(name, tools.xdb(self.lab, sql, **links))

    def two_channels(self) -> Contender:
        return self.xdb("xdb, 2 channels", "OPTIONS (channels = 2)")


def mysql_copy(lab: Lab, engine: str, dataset: Dataset = ORDERS) -> list[Contender]:
    copy = Copy(lab, engine, engine, dataset)
    return [copy.peer("floor", tools.insert_select), copy.xdb(), copy.peer("dump pipe", tools.dump_pipe)]


def mariadb_to_mariadb(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "mariadb", "mariadb")
    mydumper = copy.contender("mydumper", tools.mydumper(copy.source, copy.destination, copy.rows))
    return [
        *mysql_copy(lab, "mariadb"),
        copy.two_channels(),
        # Its two loaders sometimes deadlock as they start on the empty table.
        replace(mydumper, known_race="Deadlock found"),
        copy.peer("DuckDB", tools.duckdb_copy, optional=True),
    ]


def into_myrocks(lab: Lab) -> list[Contender]:
    """Both write in one transaction, which takes more row locks than MyRocks allows by default."""
    copy = Copy(lab, "mariadb", "myrocks")
    copy.destination.store.run("SET GLOBAL rocksdb_max_row_locks = 1 << 30")
    lab.callback(copy.destination.store.run, "SET GLOBAL rocksdb_max_row_locks = DEFAULT")
    return [copy.peer("floor", tools.insert_select), copy.xdb()]


def mysql_to_mysql(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "mysql", "mysql")
    off, on = (copy.destination.store.command(f"SET GLOBAL local_infile = {it}") for it in ("OFF", "ON"))
    lab.callback(shell, on)
    without_files = copy.contender(WITHOUT_FILES, f"{off}; {copy.xdb().command}; {on}")
    return [*mysql_copy(lab, "mysql"), copy.two_channels(), without_files]


def mariadb_to_postgres(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "mariadb", "postgres")
    client = copy.destination.store.client()
    shell(f"{client} -c 'COPY {lab.source('postgres', ORDERS)} TO STDOUT' >orders.tsv")
    return [
        copy.contender("floor", f"{client} -c 'COPY {copy.destination} FROM STDIN' <orders.tsv"),
        copy.xdb(),
        copy.two_channels(),
        copy.peer("DuckDB", tools.duckdb_copy),
        copy.peer("pgloader", tools.pgloader, optional=True),
    ]


def postgres_to_postgres(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "postgres", "postgres")
    return [
        copy.peer("floor", tools.insert_select),
        copy.xdb(),
        copy.two_channels(),
        copy.peer("psql pipe", tools.psql_pipe),
        copy.peer("DuckDB", tools.duckdb_copy, optional=True),
    ]


def postgres_to_mariadb(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "postgres", "mariadb")
    return [
        Copy(lab, "mariadb", "mariadb").peer("floor", tools.insert_select),
        copy.xdb(),
        copy.two_channels(),
        copy.peer("DuckDB", tools.duckdb_copy),
    ]


def sqlite_to_sqlite(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "sqlite", "sqlite")
    return [copy.peer("floor", tools.insert_select), copy.xdb()]


def warmed(*contenders: Contender) -> list[Contender]:
    """Runs each once off the clock. Until the JVM has compiled a contender's paths, they take up to twice as long."""
    for contender in contenders:
        contender.prepare()
        shell(contender.command)
    return list(contenders)


def beside_the_driver(copy: Copy) -> list[Contender]:
    floor = tools.cassandra(copy.source).floor
    bare = copy.contender("floor", f"{floor} scan {copy.source} key; {floor} write {copy.destination} {copy.rows}")
    return warmed(bare, copy.xdb())


def cassandra_to_cassandra(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "cassandra", "cassandra", STANDARD1)
    return [*beside_the_driver(copy), copy.peer("cqlsh", tools.cqlsh_copy)]


def within_cluster(lab: Lab) -> list[Contender]:
    return beside_the_driver(Copy(lab, "cluster", "cluster", replace(STANDARD1, share=0.2)))


def mariadb_to_cassandra(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "mariadb", "cassandra")
    write = f"{tools.cassandra(copy.destination).floor} write {copy.destination}"
    scan = copy.source.store.command(f"SELECT * FROM {copy.source}")
    return warmed(copy.contender("floor", f"{scan} >/dev/null; {write} {copy.rows}"), copy.xdb())


def over_a_network(lab: Lab, source: str, destination: str) -> list[Contender]:
    copy = Copy(lab, source, destination)
    return [copy.xdb(NEAR), copy.xdb(FAR, route=distant)]


def by_hand(copy: Copy, *settings: str) -> list[Contender]:
    return [copy.xdb(), *(copy.xdb(setting, f"OPTIONS ({setting})") for setting in settings)]


def chunks_by_hand(lab: Lab) -> list[Contender]:
    copy, sizes = Copy(lab, "mariadb", "mariadb"), (lab.rows // 50 + 1, lab.rows // 2 + 1)
    others = [copy.xdb(f"chunk_rows = {rows}", f"OPTIONS (channels = 2, chunk_rows = {rows})") for rows in sizes]
    return [copy.two_channels(), *others]


def cassandra_by_hand(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "cassandra", "cassandra", STANDARD1)

    def in_flight(count: int) -> Contender:
        return copy.xdb(f"max_in_flight = {count}", route=lambda url: f"{url}?max_in_flight={count}")

    default, *others = by_hand(copy, "channels = 1", "batch_rows = 10")
    return [*warmed(default), *others, in_flight(4), in_flight(64)]


def tenfold(lab: Lab) -> list[Contender]:
    once, ten = Copy(lab, "mariadb", "mariadb"), Copy(lab, "mariadb", "mariadb", TENFOLD)
    floors = [once.peer("floor", tools.insert_select), ten.peer("floor, 10x", tools.insert_select)]
    return [*floors, once.xdb(), ten.xdb("xdb, 10x")]


def datax(lab: Lab) -> list[Contender]:
    copy = Copy(lab, "mariadb", "mariadb")
    (lab.folder / "job.json").write_text(tools.datax_job(copy.source, copy.destination, channels=2))
    job = f"XDB_STATE_DIR=out/state {quote(str(lab.xdb))} datax job.json"
    return [copy.two_channels(), copy.contender("xdb datax", job)]


def archive(lab: Lab, *settings: str, destination: str = "mariadb", is_distant: bool = False) -> list[Contender]:
    """With `settings`, xdb meets itself under each of them, and no peer."""
    whole, hot = lab.source("mariadb", ORDERS), lab.table("mariadb", ORDERS, "hot")
    cold = lab.table(destination, ORDERS)
    old = f"trx_time <= '{order_time(lab.rows // 5)}'"
    expected = whole.fingerprint(f"WHERE {old}"), whole.fingerprint(f"WHERE NOT {old}")

    def prepare() -> None:
        cold.empty()
        hot.empty()
        hot.store.run(f"INSERT INTO {hot} SELECT * FROM {whole}; ANALYZE TABLE {hot}")

    def contender(name: str, command: str, *, optional: bool = False) -> Contender:
        return Contender(
            name, command, lambda _: expect((cold.fingerprint(), hot.fingerprint()), expected), prepare, optional
        )

    def xdb(name: str, options: str = "", route: Callable[[str], str] = str) -> Contender:
        statement = f"ARCHIVE FROM a.{hot} WHERE {old} INTO b.{cold} {options}"
        return contender(name, tools.xdb(lab, statement, a=route(hot.store.url), b=route(cold.store.url)))

    if is_distant:
        return [xdb(NEAR), xdb(FAR, route=distant)]
    if settings:
        return [xdb("xdb"), *(xdb(setting, f"OPTIONS ({setting})") for setting in settings)]
    in_sql = f"INSERT INTO {cold} SELECT * FROM {hot} WHERE {old}; DELETE FROM {hot} WHERE {old}"
    return [
        contender("floor", hot.store.command(in_sql)),
        xdb("xdb"),
        contender("pt-archiver, bulk", tools.pt_archiver(hot, cold, old, bulk=True)),
        contender("pt-archiver, by row", tools.pt_archiver(hot, cold, old, bulk=False), optional=True),
    ]


def purge(lab: Lab) -> list[Contender]:
    whole, hot = lab.source("mariadb", ORDERS), lab.table("mariadb", ORDERS, "hot")
    old = f"trx_time <= '{order_time(lab.rows // 5)}'"
    expected = whole.fingerprint(f"WHERE NOT {old}")
    chunk_rows = 5000

    def prepare() -> None:
        hot.empty()
        hot.store.run(f"INSERT INTO {hot} SELECT * FROM {whole}; ANALYZE TABLE {hot}")

    statement = f"DELETE FROM a.{hot} WHERE {old} OPTIONS (chunk_rows = {chunk_rows})"
    commands = {
        "xdb": tools.xdb(lab, statement, a=hot.store.url),
        "pt-archiver, purge": tools.pt_purge(hot, old, chunk_rows),
    }
    return [
        Contender(name, it, lambda _: expect(hot.fingerprint(), expected), prepare) for name, it in commands.items()
    ]


def load_dump(lab: Lab, engine: str) -> list[Contender]:
    """The dump is of the destination itself, so that it has that table's name."""
    copy = Copy(lab, engine, engine)
    table, store = copy.destination, copy.destination.store
    table.empty()
    shell(tools.insert_select(copy.source, table))
    if engine == "postgres":
        url, client = store.url, store.client()
        shell(f"pg_dump --data-only --table {table} {quote(url)} >dump.sql")
    else:
        address, _, parameters = store.url.partition("?")
        url, client = f"{address}/{store.schema}?{parameters}", f"{store.client()} {store.schema}"
        shell(f"mariadb-dump {tools.mysql(table).options} --no-create-info {store.schema} {ORDERS.name} >dump.sql")
    load = f"{quote(str(lab.xdb))} --state-dir=out/state {quote(url)} -f dump.sql"
    return [copy.contender("xdb", load), copy.contender("own client", f"{client} <dump.sql")]


def query(name: str, command: str, expected: str) -> Contender:
    return Contender(name, command, lambda output: expect(output.replace(",", "\t"), expected))


def start_up(lab: Lab) -> list[Contender]:
    store = lab.store("sqlite", "empty")
    store.run("CREATE TABLE t (n); INSERT INTO t VALUES (7)")
    commands = {
        "sqlite3": f"{store.client()} -header 'SELECT n FROM t'",
        "xdb": tools.xdb(lab, "SELECT n FROM a.main.t", a=store.url),
    }
    answers = "\n".join(["n\n7"] * 100)
    return [query(name, f"for _ in {{1..100}}; do {command}; done", answers) for name, command in commands.items()]


def join(lab: Lab) -> list[Contender]:
    left, right = lab.source("mariadb", ORDERS), lab.source("postgres", ORDERS)
    sql = (
        f"SELECT l.status, count(*), sum(r.price) FROM a.{left} l JOIN b.{right} r ON r.id = l.id"
        " GROUP BY l.status ORDER BY 3"
    )
    expected = left.store.run(f"SELECT status, count(*), sum(price) FROM {left} GROUP BY status ORDER BY 3")
    return [
        query("xdb", f"{tools.xdb(lab, sql, a=left.store.url, b=right.store.url)} | tail -n +2", expected),
        query("DuckDB", tools.duckdb(sql, a=left.store, b=right.store), expected),
    ]


def small_join(lab: Lab) -> list[Contender]:
    orders, few = lab.source("mariadb", ORDERS), lab.store("postgres", "few")
    keys = [str(1 + at * lab.rows // 100) for at in range(100)]
    few.run(f"CREATE TABLE picks AS SELECT DISTINCT unnest(ARRAY[{','.join(keys)}])::bigint AS id; ANALYZE picks")
    sql = f"SELECT o.* FROM b.{few.schema}.picks p JOIN a.{orders} o ON o.id = p.id ORDER BY o.id"
    expected = orders.store.run(f"SELECT id, price FROM {orders} WHERE id IN ({','.join(keys)}) ORDER BY id")
    scan = tools.xdb(lab, f"SELECT * FROM a.{orders}", a=orders.store.url)
    return [
        query("xdb", f"{tools.xdb(lab, sql, a=orders.store.url, b=few.url)} | tail -n +2 | cut -d, -f1,2", expected),
        query("xdb, full scan", f"{scan} | wc -l", str(lab.rows + 1)),
    ]


def parquet(lab: Lab) -> list[Contender]:
    orders = lab.source("mariadb", ORDERS)
    sql = f"COPY (SELECT * FROM a.{orders}) TO 'out/orders.parquet'"

    def check(_: str) -> None:
        expect(tools.parquet_fingerprint(ORDERS, "out/orders.parquet"), lab.generated(ORDERS).fingerprints["md5"])

    return [
        Contender("xdb", tools.xdb(lab, sql, a=orders.store.url), check),
        Contender("DuckDB", tools.duckdb(sql, a=orders.store), check),
    ]


def verify(lab: Lab) -> list[Contender]:
    """The tables are equal, so the exit code is xdb's whole answer."""
    left, right = lab.source("mariadb", ORDERS), lab.source("postgres", ORDERS)
    scans = "; ".join(f"{side.store.command(f'SELECT * FROM {side}')} | wc -l" for side in (left, right))
    statement = tools.xdb(lab, f"VERIFY a.{left} AGAINST b.{right}", a=left.store.url, b=right.store.url)
    return [query("floor", scans, f"{lab.rows}\n{lab.rows}"), Contender("xdb", statement, lambda _: None)]
