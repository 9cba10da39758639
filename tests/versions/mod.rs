//! The everyday jobs on each kind and version of SQL server, under accounts that have only the privileges in
//! `docs/servers.md`. `scripts/dev/test --matrix` runs all the other tests on these versions too.

use crate::support::{Account, Db, Engine, Xdb};

const ROWS: u64 = 60;

/// What the manual asks for, on MySQL and on PostgreSQL.
struct Privileges {
    mysql: &'static [&'static str],
    postgres: &'static [&'static str],
}

const READ: Privileges = Privileges { mysql: &["SELECT ON t"], postgres: &["SELECT ON t"] };
const COPY_INTO: Privileges = Privileges { mysql: &["SELECT, INSERT ON t"], postgres: &["SELECT, INSERT ON t"] };
const UPSERT_INTO: Privileges =
    Privileges { mysql: &["SELECT, INSERT, UPDATE ON t"], postgres: &["SELECT, INSERT, UPDATE ON t"] };
const CREATE_LIKE: Privileges = Privileges { mysql: &["CREATE ON *"], postgres: &["CREATE ON SCHEMA public"] };
const CREATE_AS: Privileges =
    Privileges { mysql: &["CREATE, SELECT, INSERT, ALTER, DROP ON *"], postgres: &["CREATE ON SCHEMA public"] };
const ARCHIVE_FROM: Privileges =
    Privileges { mysql: &["SELECT ON *", "DELETE ON t"], postgres: &["SELECT, UPDATE, DELETE ON t"] };
const ARCHIVE_INTO: Privileges =
    Privileges { mysql: &["SELECT, INSERT, DELETE ON t"], postgres: &["SELECT, INSERT, UPDATE, DELETE ON t"] };

const COPY_DATABASE_FROM: Privileges = Privileges {
    mysql: &["SELECT, SHOW VIEW, TRIGGER, EVENT ON *"],
    postgres: &["SELECT ON ALL TABLES IN SCHEMA public", "SELECT ON ALL SEQUENCES IN SCHEMA public"],
};
const COPY_DATABASE_INTO: Privileges = Privileges { mysql: &["ALL ON *"], postgres: &["CREATE ON SCHEMA public"] };
const SYNC_INTO: Privileges =
    Privileges { mysql: &["SELECT, INSERT, UPDATE, DELETE ON t"], postgres: &["SELECT, INSERT, UPDATE, DELETE ON t"] };

fn account(db: &Db, privileges: &Privileges) -> Account {
    db.account(if db.engine.is_mysql() { privileges.mysql } else { privileges.postgres })
}

/// Creates `t` with a column of each everyday type.
fn create_table(db: &Db) {
    let (time, bytes) = if db.engine.is_mysql() { ("datetime(6)", "blob") } else { ("timestamp", "bytea") };
    db.exec(&format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40), price decimal(10,2), ratio double precision,
                         created {time}, body {bytes})"
    ));
}

fn fill_table(db: &Db) {
    let bytes = if db.engine.is_mysql() { "x'00ff5c'" } else { "'\\x00ff5c'" };
    let row = |id| format!("({id}, 'né{id}😀', {id}.05, 0.30000000000000004e0, '2020-02-29 23:59:59.000001', {bytes})");
    db.exec(&format!("INSERT INTO t VALUES {}", (1..=ROWS).map(row).collect::<Vec<_>>().join(", ")));
}

/// Counts the rows that are as [`fill_table`] wrote them, in the server's own judgement.
fn exact_rows(db: &Db, table: &str) -> u64 {
    let (name, body) = if db.engine.is_mysql() {
        ("hex(name) = hex(concat('né', id, '😀'))", "hex(body) = '00FF5C'")
    } else {
        ("name = concat('né', id, '😀')", "encode(body, 'hex') = '00ff5c'")
    };
    db.count(&format!(
        "{table} WHERE {name} AND {body} AND price = id + 0.05 AND ratio = 0.30000000000000004e0
                   AND created = '2020-02-29 23:59:59.000001'"
    ))
}

fn run_everyday_jobs(from: Engine, to: Engine) {
    let Some((from, to)) = Db::pair(from, to) else { return };
    create_table(&from);
    fill_table(&from);
    create_table(&to);
    let source = from.table("a", "t");
    let destination = to.table("b", "t");
    let run = |on_source: &Privileges, on_destination: &Privileges, sql: &str| {
        let accounts = [account(&from, on_source), account(&to, on_destination)];
        Xdb::new().link("a", &accounts[0]).link("b", &accounts[1]).run(sql).ok();
        // Dropping a PostgreSQL account drops the tables that it has made.
        accounts
    };

    let copy = format!("INSERT INTO {destination} SELECT * FROM {source}");
    run(&READ, &COPY_INTO, &format!("{copy} OPTIONS (channels = 2, chunk_rows = 20)"));
    assert_eq!(exact_rows(&to, "t"), ROWS);
    to.exec("UPDATE t SET name = 'stale' WHERE id < 5");
    run(&READ, &UPSERT_INTO, &format!("{copy} OPTIONS (on_conflict = 'update')"));
    assert_eq!(exact_rows(&to, "t"), ROWS);
    let join = format!("SELECT count(*) FROM {source} x JOIN {destination} y ON x.id = y.id AND x.price = y.price");
    run(&READ, &READ, &format!("VERIFY {source} AGAINST {destination}; ASSERT ({join}) = {ROWS}"));

    let _owner = run(&READ, &CREATE_LIKE, &format!("CREATE TABLE {} LIKE {source}", to.table("b", "empty_copy")));
    assert_eq!(to.count("empty_copy"), 0);
    let _owner = run(&READ, &CREATE_AS, &format!("CREATE TABLE {} AS SELECT * FROM {source}", to.table("b", "made")));
    assert_eq!(exact_rows(&to, "made"), ROWS);

    to.exec("DELETE FROM t");
    let archive = format!("ARCHIVE FROM {source} WHERE id <= 45 INTO {destination} OPTIONS (chunk_rows = 20)");
    run(&ARCHIVE_FROM, &ARCHIVE_INTO, &archive);
    assert_eq!((exact_rows(&from, "t"), exact_rows(&to, "t")), (ROWS - 45, 45));

    to.exec("INSERT INTO t (id) VALUES (60)");
    run(&READ, &SYNC_INTO, &format!("SYNC {source} TO {destination}"));
    assert_eq!((exact_rows(&to, "t"), to.count("t")), (ROWS - 45, ROWS - 45));

    to.exec("DROP TABLE t");
    let counter = if from.engine.is_mysql() { "int AUTO_INCREMENT" } else { "serial" };
    from.exec(&format!(
        "CREATE TABLE child (id {counter} PRIMARY KEY, t bigint, FOREIGN KEY (t) REFERENCES t (id));
         INSERT INTO child (t) VALUES (60)"
    ));
    let copy = format!("COPY DATABASE a.{} TO b.{} OPTIONS (channels = 2)", from.schema(), to.schema());
    let _owner = run(&COPY_DATABASE_FROM, &COPY_DATABASE_INTO, &copy);
    to.exec("INSERT INTO child (t) VALUES (59)");
    assert!(to.try_exec("INSERT INTO child (t) VALUES (1)").is_err());
    assert_eq!((exact_rows(&to, "t"), to.value("SELECT max(id) FROM child").as_str()), (ROWS - 45, "2"));
}

#[test]
fn from_mysql_57_to_postgres_11() {
    run_everyday_jobs(Engine::MySql57, Engine::Postgres11);
}

#[test]
fn from_postgres_11_to_mysql_80() {
    run_everyday_jobs(Engine::Postgres11, Engine::MySql80);
}

#[test]
fn from_mysql_80_to_postgres_18() {
    run_everyday_jobs(Engine::MySql80, Engine::Postgres18);
}

#[test]
fn from_postgres_18_to_mysql_57() {
    run_everyday_jobs(Engine::Postgres18, Engine::MySql57);
}

#[test]
fn round_the_usual_versions() {
    run_everyday_jobs(Engine::MariaDb, Engine::Postgres);
    run_everyday_jobs(Engine::Postgres, Engine::MySql);
    run_everyday_jobs(Engine::MySql, Engine::MariaDb);
}
