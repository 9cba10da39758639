"""What workloads share. Each table is made when it is first asked for, and everything is dropped at the end."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from shlex import join, quote

from .datasets import Dataset
from .process import Failure, shell
from .stores import Cassandra, Fingerprint, Generated, MyRocks, MySql, Postgres, Sqlite, Store

ROOT = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Table:
    store: Store
    dataset: Dataset

    def __str__(self) -> str:
        return f"{self.store.schema}.{self.dataset.name}"

    def empty(self) -> None:
        self.store.empty(self.dataset)

    def fingerprint(self, where: str = "") -> Fingerprint:
        return self.store.fingerprint(self.dataset, f"{self} {where}".strip())


def build(*targets: str) -> Path:
    """Gives the folder of the release build."""
    print(f"building {' '.join(targets)}", flush=True)
    shell(f"cd {quote(str(ROOT))} && cargo build --quiet --locked --release {' '.join(targets)}")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


class Lab(contextlib.ExitStack):
    """Commands run in `folder`, where they may write under `out/`."""

    def __init__(self, rows: int, xdb: Path | None, floor: Path | None, folder: Path) -> None:
        super().__init__()
        self.rows, self.folder, self._floor = rows, folder, floor
        self.xdb = xdb or build("--bins", "--examples") / "xdb"
        self._stores: dict[tuple[str, str], Store] = {}
        self._tables: dict[tuple[str, str, str], Table] = {}
        self._generated: dict[str, Generated] = {}

    @cached_property
    def floor(self) -> Path:
        found = self._floor or self.xdb.parent / "examples/cassandra_floor"
        return found if found.exists() else build("--example", "cassandra_floor") / "examples/cassandra_floor"

    @cached_property
    def cluster(self) -> str:
        return self.start_servers("cluster", [f"cassandra_node{number}" for number in (1, 2, 3)])

    def start_servers(self, folder: str, names: list[str], **settings: object) -> str:
        """They last as long as the lab. Returns the URL of the first."""
        # PostgreSQL runs under an account of its own.
        self.folder.chmod(0o755)
        settings |= {"DIR": self.folder / "servers" / folder}
        variables = [f"XDB_SERVERS_{key}={value}" for key, value in settings.items()]
        servers = join(["env", *variables, f"{ROOT}/scripts/dev/servers"])
        self.callback(shell, f"{servers} crash {join(names)}")
        shell(f"{servers} up {join(names)}")
        return shell(f'eval "$({servers} env {names[0]})"; echo "$XDB_TEST_{names[0].upper()}"')

    def size(self, dataset: Dataset) -> int:
        return max(2, round(self.rows * dataset.share))

    def clear_files(self) -> None:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        (self.folder / "out").mkdir()

    def store(self, engine: str, role: str) -> Store:
        if (engine, role) not in self._stores:
            store = self.open(engine, f"xdb_bench_{os.getpid()}_{role}")
            store.create()
            self.callback(drop, store)
            self._stores[engine, role] = store
        return self._stores[engine, role]

    def open(self, engine: str, schema: str) -> Store:
        if engine == "sqlite":
            return Sqlite(self.folder / f"{schema}.db")
        if engine == "myrocks":
            return MyRocks(os.environ["XDB_TEST_MARIADB"], f"{schema}_rocks")
        if engine == "cluster":
            return Cassandra(self.cluster, schema, self.floor, replicas=3)
        url = os.environ[f"XDB_TEST_{engine.upper()}"]
        if engine == "cassandra":
            return Cassandra(url, schema, self.floor)
        return Postgres(url, schema) if engine == "postgres" else MySql(url, schema)

    def generated(self, dataset: Dataset) -> Generated:
        if dataset.name not in self._generated:
            script = self.folder / f"{dataset.name}.sql"
            self._generated[dataset.name] = Generated.write(dataset, self.size(dataset), script)
        return self._generated[dataset.name]

    def table(self, engine: str, dataset: Dataset, role: str = "dst") -> Table:
        """In the role `src` it is loaded, and must never be changed."""
        key = (engine, dataset.name, role)
        if key not in self._tables:
            table = Table(self.store(engine, role), dataset)
            table.store.create_table(dataset)
            if role == "src" and isinstance(table.store, Cassandra):
                shell(f"{table.store.floor} write {table} {self.size(dataset)}")
            elif role == "src":
                table.store.load(dataset, self.generated(dataset).script)
            self._tables[key] = table
        return self._tables[key]

    def source(self, engine: str, dataset: Dataset) -> Table:
        return self.table(engine, dataset, "src")


def drop(store: Store) -> None:
    try:
        store.drop()
    except Failure as failure:
        print(f"{store.schema} is left behind: {failure}")
