"""The workloads that follow a log. Each has a source and a destination of its own, with the logs on."""

from collections.abc import Callable
from dataclasses import replace

from . import tools
from .datasets import ORDERS
from .lab import Lab, Table
from .model import Contender, expect
from .process import shell
from .stores import MySql, Postgres, Store

CHANGED = replace(ORDERS, name="changed", share=0.2)
SCHEMA = "shop"
MYSQL_OPTIONS = "--innodb-buffer-pool-size=1G --loose-innodb-log-file-size=512M --loose-innodb-redo-log-capacity=512M"
POSTGRES_OPTIONS = "-c shared_buffers=512MB -c wal_retrieve_retry_interval=10"
BATCH_KEYS = 10_000


class Server:
    """A private server, which lasts as long as the lab."""

    def __init__(self, lab: Lab, engine: str, name: str, primary: "Server | None" = None) -> None:
        self.engine, self.folder = engine, lab.folder / "servers" / name
        options = POSTGRES_OPTIONS if engine == "postgres" else MYSQL_OPTIONS
        followed = primary.folder if primary else ""
        self.url = lab.start_servers(name, [engine], PRIVATE=1, LOGS=1, OPTIONS=options, PRIMARY=followed)

    def store(self, schema: str = SCHEMA) -> Store:
        return Postgres(self.url, schema) if self.engine == "postgres" else MySql(self.url, schema)


class Source:
    """A table that is changed in rounds. Each transaction inserts two rows, updates two, and deletes one."""

    def __init__(self, lab: Lab, server: Server) -> None:
        self.lab, self.table, self.rounds = lab, Table(server.store(), CHANGED), 0
        self.rows, self.transactions = lab.size(CHANGED), lab.rows // 25
        self.table.store.create()
        self.table.store.create_table(CHANGED)
        self.table.store.load(CHANGED, lab.generated(CHANGED).script)

    def keys(self, n: str) -> list[str]:
        """The two that transaction `n` inserts, the two that it updates, and the one that it deletes."""
        rows = self.rows
        updated = [f"1 + ({n} * {step}) % {rows}" for step in (7919, 104729)]
        return [f"{rows} + 2 * {n} + 1", f"{rows} + 2 * {n} + 2", *updated, f"{rows} + 2 * ({n} - 5000) + 1"]

    def transaction(self, note: str) -> str:
        first, second, *updated, deleted = self.keys("n")
        row = f"9.99, 1, '2026-01-01', 'customer-1', 'new', {note}"
        updates = "".join(f"UPDATE {self.table} SET price = (n % 9000) / 100.0 WHERE id = {key}; " for key in updated)
        return (
            f"INSERT INTO {self.table} VALUES ({first}, {row}), ({second}, {row}); {updates}"
            f"DELETE FROM {self.table} WHERE id = {deleted}; COMMIT;"
        )

    def loop(self, count: int, note: str, pause: str = "") -> str:
        """A command that runs the next transactions."""
        store, start = self.table.store, self.rounds * self.transactions
        self.rounds += 1
        body, last = self.transaction(note), start + count - 1
        if isinstance(store, Postgres):
            loop = f"FOR i IN {start}..{last} LOOP n := i; {body} END LOOP"
            return store.command(
                f"SET synchronous_commit = off; DO $$ DECLARE n int8; BEGIN {loop}; END $$; CHECKPOINT"
            )
        return store.command(
            f"SET GLOBAL innodb_flush_log_at_trx_commit = 0, sync_binlog = 0; SET sql_log_bin = 0;"
            f"DROP PROCEDURE IF EXISTS {SCHEMA}.work;\nDELIMITER //\n"
            f"CREATE PROCEDURE {SCHEMA}.work() BEGIN DECLARE n bigint DEFAULT {start}; "
            f"WHILE n <= {last} DO START TRANSACTION; {body} SET n = n + 1; {pause} END WHILE; END//\nDELIMITER ;\n"
            f"SET sql_log_bin = 1, @started = unix_timestamp(now(6)); CALL {SCHEMA}.work()"
        )

    def contender(self, name: str, command: str, copy: Table, reference: Callable[[], object]) -> Contender:
        """Every contender applies the same rounds. The first to need one makes it."""
        applied = 0

        def prepare() -> None:
            nonlocal applied
            applied += 1
            if applied > self.rounds:
                shell(self.loop(self.transactions, "repeat('x', 60)"))

        return Contender(name, command, lambda _: expect(copy.fingerprint(), reference()), prepare)

    def replicate(self, copy: Table, ending: str = "UNTIL CAUGHT UP") -> str:
        statement = f"REPLICATE DATABASE a.{SCHEMA} TO b.{copy.store.schema} {ending}"
        return tools.xdb(self.lab, statement, a=self.table.store.url, b=copy.store.url)


def within_mariadb(lab: Lab) -> list[Contender]:
    primary = Server(lab, "mariadb", "mariadb-source")
    replica = Server(lab, "mariadb", "mariadb-destination", primary)
    source, native, copy = Source(lab, primary), Table(replica.store(), CHANGED), Table(replica.store("copy"), CHANGED)
    position = source.table.store.command("SELECT @@gtid_binlog_pos")
    catch_up = f"{native.store.client()} <<<\"START SLAVE; SELECT MASTER_GTID_WAIT('$({position})'); STOP SLAVE\""
    shell(catch_up)
    native.store.run("SET GLOBAL slave_parallel_threads = 4, slave_parallel_mode = optimistic")
    shell(source.replicate(copy))
    expected = source.table.fingerprint
    return [
        source.contender("xdb", source.replicate(copy), copy, expected),
        source.contender("native replica", catch_up, native, expected),
    ]


def within_postgres(lab: Lab) -> list[Contender]:
    primary, other = Server(lab, "postgres", "postgres-source"), Server(lab, "postgres", "postgres-destination")
    source, native, copy = Source(lab, primary), Table(other.store(), CHANGED), Table(other.store("copy"), CHANGED)
    native.store.create()
    native.store.create_table(CHANGED)
    source.table.store.run(f"CREATE PUBLICATION native FOR TABLE {source.table}")
    native.store.run(f"CREATE SUBSCRIPTION native CONNECTION '{source.table.store.url}' PUBLICATION native")

    def wait_for(condition: str) -> str:
        return f"DO 'BEGIN WHILE ({condition}) IS NOT TRUE LOOP PERFORM pg_sleep(0.01); END LOOP; END';"

    native.store.run(wait_for("SELECT bool_and(srsubstate = ''r'') FROM pg_subscription_rel"))
    native.store.run("ALTER SUBSCRIPTION native DISABLE")
    newest = source.table.store.command(f"SELECT max(id) FROM {source.table}")
    arrival = wait_for(f"SELECT max(id) = $({newest}) FROM {native}")
    steps = f"ALTER SUBSCRIPTION native ENABLE; {arrival} ALTER SUBSCRIPTION native DISABLE"
    shell(source.replicate(copy))
    expected = source.table.fingerprint
    return [
        source.contender("xdb", source.replicate(copy), copy, expected),
        source.contender("native subscription", f'{native.store.client()} <<<"{steps}"', native, expected),
    ]


def mysql_to_postgres(lab: Lab) -> list[Contender]:
    """The floor applies the net changes from files, which are made from xdb's copy off the clock."""
    destination = Server(lab, "postgres", "postgres-of-mysql")
    source = Source(lab, Server(lab, "mysql", "mysql-source"))
    copy, plain = Table(destination.store("copy"), CHANGED), Table(destination.store("plain"), CHANGED)
    shell(source.replicate(copy))
    plain.store.create()
    plain.store.run(f"CREATE TABLE {plain} (LIKE {copy} INCLUDING ALL); INSERT INTO {plain} TABLE {copy}")

    def write_batches() -> None:
        start = (source.rounds - 1) * source.transactions
        touched = f"unnest(ARRAY[{', '.join(source.keys('n'))}]) AS id"
        numbers = f"generate_series({start}::int8, {start + source.transactions - 1}) n"
        keys = copy.store.run(f"SELECT id FROM {numbers}, {touched} GROUP BY id ORDER BY min(n)").split()
        with (lab.folder / "out/batches.sql").open("w") as script:
            for first in range(0, len(keys), BATCH_KEYS):
                chosen = f"id = ANY ('{{{','.join(keys[first : first + BATCH_KEYS])}}}')"
                rows = copy.store.run(f"COPY (SELECT * FROM {copy} WHERE {chosen}) TO STDOUT")
                script.write(
                    f"BEGIN; DELETE FROM {plain} WHERE {chosen}; COPY {plain} FROM STDIN;\n{rows}\n\\.\nCOMMIT;\n"
                )

    def sums(table: Table) -> str:
        return table.store.run(f"SELECT count(*), sum(id), sum(price), sum(char_length(note)) FROM {table}")

    def check(_: str) -> None:
        expect(sums(copy), sums(source.table))

    ours = replace(source.contender("xdb", source.replicate(copy), copy, copy.fingerprint), check=check)
    floor = source.contender("floor", f"{plain.store.client()} <out/batches.sql", plain, copy.fingerprint)
    return [ours, replace(floor, prepare=write_batches)]


def lag(lab: Lab) -> list[Contender]:
    """Each inserted row has the source's time. A session on the destination notes every 10 ms which rows it can see."""
    source = Source(lab, Server(lab, "mysql", "mysql-busy"))
    copy = Table(Server(lab, "postgres", "postgres-behind").store("copy"), CHANGED)
    shell(source.replicate(copy))
    per_second, count = 400, min(4000, source.transactions)

    def prepare() -> None:
        start = source.rounds * source.transactions
        pause = f"DO SLEEP(GREATEST(0, @started + (n - {start}) / {per_second} - unix_timestamp(sysdate(6))));"
        first, last = source.rows + 2 * start + 1, source.rows + 2 * (start + count)
        watch = (
            "CREATE TEMP TABLE seen (newest int8, at float8); DO $$ BEGIN LOOP PERFORM pg_sleep(0.01); "
            f"INSERT INTO seen SELECT max(id), extract(epoch FROM clock_timestamp()) FROM {copy}; "
            f"EXIT WHEN EXISTS (SELECT FROM seen WHERE newest >= {last}); END LOOP; END $$; "
            "SELECT percentile_cont(0.99) WITHIN GROUP (ORDER BY "
            f"(SELECT min(at) FROM seen WHERE newest >= id) - note::float8) FROM {copy} WHERE id >= {first}"
        )
        (lab.folder / "out/write.sh").write_text(source.loop(count, "unix_timestamp(sysdate(6))", pause))
        (lab.folder / "out/watch.sh").write_text(copy.store.command(watch))

    command = f"{source.replicate(copy, '')} & sleep 1; bash out/write.sh & bash out/watch.sh; kill %1; wait %1 || [ $? = 143 ]"

    def check(_: str) -> None:
        expect(copy.fingerprint()[0], source.table.fingerprint()[0])

    return [Contender("xdb", command, check, prepare, prints_its_seconds=True)]
