"""Each engine through its own client: creating, loading, emptying and checking tables."""

import hashlib
import itertools
import sqlite3
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from urllib.parse import unquote, urlsplit

from .datasets import Cell, Dataset, Row
from .process import Failure, shell

# The number of rows, and the sum of a 32-bit hash of each row's text.
Fingerprint = tuple[int, int]


def row_text(row: Iterable[Cell]) -> bytes:
    return b"|".join([b"~" if cell is None else cell if type(cell) is bytes else str(cell).encode() for cell in row])


def md5_prefix(text: bytes) -> int:
    return int.from_bytes(hashlib.md5(text).digest()[:4])


def literal(cell: Cell) -> str:
    if isinstance(cell, str):
        return "'" + cell.replace("'", "''") + "'"
    if isinstance(cell, bytes):
        return f"x'{cell.hex()}'"
    return "NULL" if cell is None else str(cell)


@dataclass(frozen=True)
class Generated:
    """A data set's rows as INSERT statements in a file, with their fingerprint under each hash."""

    script: Path
    fingerprints: dict[str, Fingerprint]

    @staticmethod
    def write(dataset: Dataset, count: int, script: Path) -> "Generated":
        crc = md5 = 0
        rows = dataset.rows(count)
        per_statement = max(1, int(2000 * min(dataset.share, 1)))
        with script.open("w", encoding="utf-8") as out:
            out.write("BEGIN;\n")
            while part := list(itertools.islice(rows, per_statement)):
                texts = list(map(row_text, part))
                crc += sum(map(zlib.crc32, texts))
                md5 += sum(map(md5_prefix, texts))
                out.write(f"INSERT INTO {dataset.name} VALUES {','.join(map(values, part))};\n")
            out.write("COMMIT;\n")
        return Generated(script, {"crc": (count, crc), "md5": (count, md5)})


def values(row: Row) -> str:
    return f"({','.join(map(literal, row))})"


class Store(ABC):
    """A database, schema, keyspace or file of the benchmark's own."""

    hash = "crc"

    def __init__(self, url: str, schema: str) -> None:
        parts = urlsplit(url)
        self.url, self.schema = url, schema
        self.host, self.port, self.database = parts.hostname, parts.port, parts.path.lstrip("/")
        self.user, self.password = unquote(parts.username or ""), unquote(parts.password or "")

    @abstractmethod
    def client(self) -> str:
        """A command that runs its standard input."""

    @abstractmethod
    def fingerprint(self, dataset: Dataset, rows: str) -> Fingerprint:
        """`rows` is a table, and on a SQL engine may go on with WHERE."""

    def command(self, sql: str) -> str:
        return f"{self.client()} <<<{quote(sql)}"

    def run(self, sql: str) -> str:
        return shell(self.command(sql))

    def create(self) -> None:
        self.run(f"CREATE SCHEMA {self.schema}")

    def drop(self) -> None:
        self.run(f"DROP SCHEMA {self.schema}")

    def type_for(self, mysql_type: str) -> str:
        return mysql_type

    def create_table(self, dataset: Dataset) -> None:
        columns = ", ".join(f"{name} {self.type_for(kind)}" for name, kind in dataset.columns)
        self.run(f"CREATE TABLE {self.schema}.{dataset.name} ({columns}, PRIMARY KEY ({dataset.columns[0][0]}))")

    def load(self, dataset: Dataset, script: Path) -> None:
        shell(f"{self.client()} <{quote(str(script))}")

    def empty(self, dataset: Dataset) -> None:
        self.run(f"TRUNCATE {self.schema}.{dataset.name}")


def parse_fingerprint(output: str) -> Fingerprint:
    count, total = output.split()
    return int(count), int(total)


class MySql(Store):
    def __init__(self, url: str, schema: str) -> None:
        super().__init__(urlsplit(url)._replace(path="", query="ssl-mode=disabled").geturl(), schema)
        self.login = (
            f"--host={self.host} --port={self.port} --user={quote(self.user)} --password={quote(self.password)}"
        )
        self.options = f"--no-defaults {self.login} --skip-ssl --default-character-set=utf8mb4 --max-allowed-packet=64M"

    def client(self) -> str:
        return f"mariadb {self.options} --batch --quick --skip-column-names"

    def load(self, dataset: Dataset, script: Path) -> None:
        shell(f"{self.client()} {self.schema} <{quote(str(script))}")
        self.run(f"ANALYZE TABLE {self.schema}.{dataset.name}")

    def fingerprint(self, dataset: Dataset, rows: str) -> Fingerprint:
        text = ", ".join(f"IFNULL(CAST({name} AS BINARY), '~')" for name, _ in dataset.columns)
        return parse_fingerprint(
            self.run(f"SELECT count(*), IFNULL(sum(CRC32(CONCAT_WS('|', {text}))), 0) FROM {rows}")
        )


class MyRocks(MySql):
    def create_table(self, dataset: Dataset) -> None:
        super().create_table(dataset)
        self.run(f"ALTER TABLE {self.schema}.{dataset.name} ENGINE = ROCKSDB")


class Postgres(Store):
    hash = "md5"

    def __init__(self, url: str, schema: str) -> None:
        super().__init__(urlsplit(url)._replace(query="sslmode=disable").geturl(), schema)

    def client(self) -> str:
        return f"PGOPTIONS=--search_path={self.schema} psql {quote(self.url)} -XqAt -F $'\\t' -v ON_ERROR_STOP=1"

    def drop(self) -> None:
        self.run(f"DROP SCHEMA {self.schema} CASCADE")

    def type_for(self, mysql_type: str) -> str:
        return mysql_type.replace("datetime", "timestamp")

    def load(self, dataset: Dataset, script: Path) -> None:
        super().load(dataset, script)
        self.run(f"VACUUM (FREEZE, ANALYZE) {dataset.name}")

    def fingerprint(self, dataset: Dataset, rows: str) -> Fingerprint:
        text = " || '|' || ".join(f"coalesce({name}::text, '~')" for name, _ in dataset.columns)
        hashed = f"('x' || left(md5({text}), 8))::bit(32)::bigint"
        return parse_fingerprint(self.run(f"SELECT count(*), coalesce(sum({hashed}), 0) FROM {rows}"))


class Sqlite(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(f"sqlite:{path}", "main")
        self.path = path

    def client(self) -> str:
        return f"sqlite3 -bail {quote(str(self.path))}"

    def create(self) -> None:
        self.path.touch()

    def drop(self) -> None:
        self.path.unlink()

    def type_for(self, mysql_type: str) -> str:
        return mysql_type.replace("bigint", "integer")

    def empty(self, dataset: Dataset) -> None:
        self.run(f"DELETE FROM {dataset.name}; VACUUM")

    def fingerprint(self, dataset: Dataset, rows: str) -> Fingerprint:
        cells = ", ".join(f"printf('%.2f', {name})" if "decimal" in kind else name for name, kind in dataset.columns)
        with closing(sqlite3.connect(self.path)) as connection:
            hashes = [zlib.crc32(row_text(row)) for row in connection.execute(f"SELECT {cells} FROM {rows}")]
        return len(hashes), sum(hashes)


class Cassandra(Store):
    def __init__(self, url: str, schema: str, floor: Path, replicas: int = 1) -> None:
        super().__init__(url, schema)
        self.replicas = replicas
        self.floor = f"{quote(str(floor))} {quote(url)}"

    def client(self) -> str:
        return f"cqlsh {self.host} {self.port} -u {quote(self.user)} -p {quote(self.password)} --request-timeout=300"

    def run(self, sql: str) -> str:
        return shell(f"{self.floor} cql {quote(sql)}")

    def create(self) -> None:
        replication = f"{{'class': 'SimpleStrategy', 'replication_factor': {self.replicas}}}"
        self.run(f"CREATE KEYSPACE {self.schema} WITH replication = {replication}")

    def drop(self) -> None:
        self.run(f"DROP KEYSPACE {self.schema}")

    def type_for(self, mysql_type: str) -> str:
        name = mysql_type.partition("(")[0]
        return {"datetime": "timestamp", "longblob": "blob"}.get(name, name)

    def empty(self, dataset: Dataset) -> None:
        """TRUNCATE flushes first, and after a large load can time out while the flush goes on."""
        try:
            super().empty(dataset)
        except Failure:
            super().empty(dataset)

    def fingerprint(self, dataset: Dataset, rows: str) -> Fingerprint:
        cells = ", ".join(f"CAST({name} AS text)" if "decimal" in kind else name for name, kind in dataset.columns)
        return parse_fingerprint(shell(f"{self.floor} digest {rows} {dataset.columns[0][0]} {quote(cells)}"))
