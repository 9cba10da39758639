//! MariaDB's bulk execution and MySQL's `LOAD DATA LOCAL` store what `INSERT` stores, and refuse what it refuses.

use super::values::{copy, linked};
use crate::support::{Db, Engine, Outcome, Server, Xdb};

/// The last one has `local_infile` off.
const SERVERS: &[Engine] = &[Engine::MariaDb, Engine::MySql, Engine::MySql57, Engine::MySql80];
const LOAD: &str = "LOAD DATA LOCAL";
const SEVERAL_ROWS: &str = "?),(?";

fn pairs() -> impl Iterator<Item = (Db, Db)> {
    SERVERS.iter().filter_map(|engine| Db::pair(*engine, *engine))
}

fn run_verbosely(xdb: &Xdb, sql: &str) -> Outcome {
    xdb.sql(sql).arg("--verbose").run()
}

fn loads(db: &Db) -> bool {
    db.engine != Engine::MariaDb && db.count("(SELECT 1) one WHERE @@local_infile") == 1
}

/// Each case is the type of `v`, whether a file can hold it, and its values.
const VALUES: &[(&str, bool, &str)] = &[
    ("text", true, r"_utf8mb4 0x5c4e | 'NULL' | '' | _utf8mb4 0x095c0a0d001a5c | _utf8mb4 0xefbbbf61 | '😀 ' | NULL"),
    ("varchar(9) CHARACTER SET latin1", true, "'plain' | 'é€' | NULL"),
    ("varchar(9) CHARACTER SET gbk", true, "_gbk 0xd55c | 'a'"),
    ("blob", true, "0x5c4e | 0xf05c | 0xe909 | 0x0aff00 | '' | NULL"),
    ("enum('2', '1', '')", true, "'1' | '2' | ''"),
    ("set('2', '1')", true, "'1' | '2,1' | ''"),
    ("year", true, "0 | 2000 | 1901"),
    ("bigint unsigned", true, "0 | 18446744073709551615 | 9223372036854775807"),
    ("float", true, "0.1 | 3.4028234e38 | 1e-45 | 16777217"),
    ("double", true, "0.1e0 + 0.2e0 | 1.7976931348623157e308 | 5e-324"),
    ("time(6)", true, "'-838:59:59' | '-00:00:00.000001'"),
    ("datetime(3)", true, "'0000-00-00' | '2020-02-31' | '9999-12-31 23:59:59.999'"),
    ("json", true, r#"'{"a": [1, "é"]}' | JSON_QUOTE(_utf8mb4 0x5c0a) | 'null' | NULL"#),
    ("bit(8)", false, "5 | 53 | 0"),
    ("point", true, "POINT(1, 2) | NULL"),
];

#[test]
fn each_method_stores_the_same_values_under_any_mode() {
    for (from, to) in pairs() {
        from.exec("SET sql_mode = 'ALLOW_INVALID_DATES'");
        for (ty, is_loadable, values) in VALUES {
            let rows: Vec<_> = values.split(" | ").enumerate().map(|(id, value)| format!("({value}, {id})")).collect();
            let create = format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {ty}, id int PRIMARY KEY)");
            from.exec(&format!("{create}; INSERT INTO t VALUES {}", rows.join(", ")));
            for mode in ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"] {
                to.exec(&create);
                let sql = format!("USE b; SET sql_mode = '{mode}'; {}", copy(&from, &to));
                let log = run_verbosely(&linked(&from, &to), &sql).ok().stderr;
                let is_fast = to.engine == Engine::MariaDb || (loads(&to) && *is_loadable);
                assert_eq!(log.contains(SEVERAL_ROWS), !is_fast, "{ty} on {:?}: {log}", to.engine);
                let exact = if ["float", "double"].contains(ty) { "v * 1e0" } else { "v" };
                let check = format!("SELECT id, HEX(CAST({exact} AS BINARY)) FROM t ORDER BY id");
                assert_eq!(to.rows(&check), from.rows(&check), "{ty} on {:?} under '{mode}'", to.engine);
            }
        }
    }
}

#[test]
fn what_a_load_would_let_pass_is_refused_with_its_row() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int, v varchar(9)); INSERT INTO t VALUES (1, 'a'), (2, 'é😀'), (3, 'a')");
        to.exec("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (3)");
        let insert = copy(&from, &to).replace(" SELECT", " (id, v) SELECT");
        for (columns, words, kept) in [
            ("v varchar(9) UNIQUE", "Duplicate entry 'a'", Some("1 2")),
            ("v varchar(9), FOREIGN KEY (id) REFERENCES parent (id)", "foreign key", Some("1 3")),
            ("v varchar(9) CHARACTER SET gbk", "v", Some("1 3")),
            ("v varchar(9), needed int NOT NULL", "needed", None),
        ] {
            to.exec(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, {columns})"));
            linked(&from, &to).run(&insert).fails(1, &[words]);
            assert_eq!(to.count("t"), 0);
            if let Some(kept) = kept {
                let done = linked(&from, &to).run(&format!("{insert} OPTIONS (max_errors = 1)")).ok();
                assert_eq!(done.total("rows_rejected"), 1);
                assert_eq!(to.rows("SELECT id FROM t ORDER BY id").join(" "), kept, "{columns}");
            }
        }
    }
}

#[test]
fn a_row_is_named_where_the_server_names_none() {
    for (from, to) in pairs() {
        let rows: Vec<_> = (1..=5000).map(|n| format!("({n}, {})", if n == 4321 { 7 } else { 1 })).collect();
        from.exec(&format!("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES {}", rows.join(",")));
        to.exec("CREATE TABLE parent (n int PRIMARY KEY); INSERT INTO parent VALUES (1)");
        to.exec("CREATE TABLE t (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES parent (n))");
        linked(&from, &to).run(&copy(&from, &to)).fails(1, &["row 4321:", "error 1452"]);
        assert_eq!(to.count("t"), 0);
    }
}

#[test]
fn a_load_with_a_harmless_note_is_sent_again_and_stored_once() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7)");
        to.exec("CREATE TABLE t (n int, third decimal(4,1) AS (n / 3) STORED)");
        let sql = format!("{} OPTIONS (batch_rows = 2)", copy(&from, &to).replace(" SELECT", " (n) SELECT"));
        let done = run_verbosely(&linked(&from, &to), &sql).ok();
        assert_eq!(done.stderr.contains("ROLLBACK TO xdb_load"), loads(&to), "{done}");
        assert_eq!(to.rows("SELECT count(*), sum(n) FROM t"), ["7|28"]);
    }
}

#[test]
fn triggers_run_once_and_generated_ids_have_no_gaps() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9), (10)");
        let sql = format!("{} OPTIONS (batch_rows = 5)", copy(&from, &to).replace(" SELECT", " (n) SELECT"));
        to.exec("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int)");
        linked(&from, &to).run(&sql).ok();
        assert_eq!(to.count("t WHERE id = n"), 10);

        to.exec("DROP TABLE t; CREATE TABLE t (n int); CREATE TABLE audit (n int)");
        to.exec("CREATE TRIGGER noted BEFORE INSERT ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.n)");
        run_verbosely(&linked(&from, &to), &sql).ok().never_says(LOAD);
        assert_eq!((to.count("t"), to.count("audit")), (10, 10));
    }
}

#[test]
fn a_slow_write_says_what_local_infile_would_gain() {
    let Some((from, to)) = Db::pair(Engine::MySql80, Engine::MySql80) else { return };
    from.exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)");
    let (source, destination) = (from.table("a", "t"), to.table("b", "t"));
    let databases = format!("DATABASE a.{} TO b.{}", from.schema(), to.schema());
    let statements = [
        copy(&from, &to),
        format!("SYNC {source} TO {destination}"),
        format!("RESTORE FROM {source} WHERE id > 0 INTO {destination}"),
        format!("COPY {databases} OPTIONS (content = 'rows')"),
        format!("REPLICATE {databases} UNTIL CAUGHT UP OPTIONS (content = 'rows', deletes = false)"),
        format!("ARCHIVE FROM {source} WHERE id > 0 INTO {destination} OPTIONS (lock_timeout = '30s')"),
    ];
    for sql in statements {
        to.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, n int)");
        to.exec("BEGIN; INSERT INTO t VALUES (1, 1)");
        let xdb = linked(&from, &to);
        let mut running = xdb.sql(&sql).spawn();
        let waits = format!("information_schema.processlist WHERE time > 5 AND info LIKE 'INSERT%{}%'", to.schema());
        running.wait_until("it counts as slow", || from.count(&waits) == 1);
        to.exec("ROLLBACK");
        running.wait().ok().stderr_has("SET GLOBAL local_infile = ON");
    }
}

#[test]
fn the_server_never_gets_a_file_that_it_asks_for() {
    for db in Db::each(&[Engine::MariaDb, Engine::MySql]) {
        db.exec("CREATE TABLE t (line text)");
        let xdb = Xdb::new().link("a", &db);
        xdb.write("secret.txt", "hunter2\n");
        let refusal = if db.value("SELECT @@local_infile") == "1" { "xdb never sends one" } else { "is disabled" };
        xdb.run("USE a; LOAD DATA LOCAL INFILE 'secret.txt' INTO TABLE t").fails(1, &[refusal]);
        assert_eq!(db.count("t"), 0);
    }
}

#[test]
fn a_binary_log_of_statements_gets_plain_inserts() {
    let Some(server) = Server::start(Engine::MariaDb, "--binlog-format=STATEMENT") else { return };
    let (from, to) = (server.db(), server.db());
    from.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3), (4), (5)");
    to.exec("CREATE TABLE t (n int)");
    linked(&from, &to).run(&format!("{} OPTIONS (batch_rows = 2)", copy(&from, &to))).ok();
    assert_eq!(to.rows("SELECT count(*), sum(n) FROM t"), ["5|15"]);
}

#[test]
fn a_bulk_statement_that_is_prepared_again_after_a_rebuild_loses_no_row() {
    if let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) {
        let rows: Vec<_> = (1..=12).map(|id| format!("({id}, 'row {id}')")).collect();
        let create = "CREATE TABLE t (id int PRIMARY KEY, v text)";
        from.exec(&format!("{create}; INSERT INTO t VALUES {}", rows.join(", ")));
        to.exec(create);
        let sql = format!("{} OPTIONS (chunk_rows = 3, sleep = '150ms')", copy(&from, &to));
        let xdb = linked(&from, &to);
        let mut running = xdb.sql(&sql).spawn();
        while running.is_running() {
            to.exec("ALTER TABLE t FORCE");
        }
        running.wait().ok();
        assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), from.rows("SELECT * FROM t ORDER BY id"));
    }
}
