//! SQLite's own ways: files, affinities, conflict clauses, locks and settings.

use crate::support::{Db, Xdb};

const COPY: &str = "INSERT INTO b.main.t SELECT * FROM a.main.t";
const THOUSANDS: &str = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 30000)";

/// A source and a destination, as links `a` and `b`.
fn pair(source_sql: &str, destination_sql: &str) -> (Db, Db, Xdb) {
    let (source, destination) = (Db::sqlite(), Db::sqlite());
    source.exec(source_sql);
    destination.exec(destination_sql);
    let xdb = Xdb::new().link("a", &source).link("b", &destination);
    (source, destination, xdb)
}

#[test]
fn a_file_is_created_only_on_request() {
    let create = "CREATE TABLE a.main.t (id)";
    let xdb = Xdb::new().link("a", "sqlite:new.db");
    xdb.run(create).fails(1, &["new.db", "no such file", "mode=rwc"]);
    assert!(!xdb.path("new.db").exists());
    let xdb = Xdb::new().link("a", "sqlite:new%20shop.db?mode=rwc");
    xdb.run(create).ok();
    assert!(xdb.path("new shop.db").exists());
    Xdb::new().link("a", "sqlite:x.db?cache=shared").run(create).fails(2, &["unknown URL parameter cache"]);
    let xdb = Xdb::new().link("a", "sqlite:notes.txt");
    xdb.write("notes.txt", "These are only some notes.");
    xdb.run(create).fails(1, &["not a database"]);
    assert_eq!(xdb.read("notes.txt"), "These are only some notes.");
}

#[test]
fn the_defaults_are_those_of_sqlites_own_shell() {
    let (_a, _b, xdb) = pair("CREATE TABLE t (name)", "PRAGMA journal_mode = WAL");
    assert_eq!(xdb.csv("USE a; PRAGMA foreign_keys"), "foreign_keys\n0\n");
    assert_eq!(xdb.csv("USE a; PRAGMA journal_mode"), "journal_mode\ndelete\n");
    assert_eq!(xdb.csv("USE b; PRAGMA journal_mode"), "journal_mode\nwal\n");
    xdb.run(r#"SELECT "nmae" FROM a.main.t"#).fails(1, &["no such column"]);
}

#[test]
fn a_read_only_link_changes_nothing() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id); INSERT INTO t VALUES (1)");
    let link = format!("CREATE LINK r AS '{}' OPTIONS (read_only = true); USE r;", db.url());
    assert_eq!(Xdb::new().csv(&format!("{link} SELECT * FROM t")), "id\n1\n");
    Xdb::new().run(&format!("{link} PRAGMA query_only = 0; DELETE FROM t")).fails(1, &["read"]);
    assert_eq!(db.count("t"), 1);
}

#[test]
fn each_cell_keeps_its_storage_class() {
    let table = "CREATE TABLE t (i INTEGER, s TEXT, x);";
    let rows =
        "INSERT INTO t VALUES (1, '007', '1'), ('n/a', x'41', 1), (2.5, CAST(x'e900ff' AS TEXT), 1.0), (x'', '', NULL)";
    let (source, destination, xdb) = pair(&format!("{table} {rows}"), table);
    xdb.run(&format!("{COPY}; CREATE TABLE b.main.made AS SELECT * FROM a.main.t")).ok();
    let show = |db: &Db, table| db.rows(&format!("SELECT quote(i), typeof(s), hex(s), quote(x) FROM {table}"));
    assert_eq!(show(&destination, "t"), show(&source, "t"));
    assert_eq!(show(&destination, "made"), show(&source, "t"));
}

#[test]
fn a_declared_type_in_the_source_is_not_trusted() {
    let (_a, destination, xdb) =
        pair("CREATE TABLE t (v ANY) STRICT; INSERT INTO t VALUES ('007')", "CREATE TABLE t (v ANY)");
    xdb.run(COPY).fails(1, &["column v", "007"]);
    destination.exec("DROP TABLE t; CREATE TABLE t (v ANY) STRICT");
    xdb.run(&format!("{COPY}; CREATE TABLE b.main.made AS SELECT * FROM a.main.t")).ok();
    assert_eq!(destination.value("SELECT quote(t.v), quote(made.v) FROM t, made"), "'007'|'007'");
}

#[test]
fn no_row_is_dropped_replaced_or_renumbered_in_silence() {
    let (_a, destination, xdb) = pair("CREATE TABLE t (id, v); INSERT INTO t VALUES (1, 'a'), (NULL, 'a')", "");
    let trigger = "(id, v); CREATE TRIGGER quiet BEFORE INSERT ON t BEGIN SELECT RAISE(IGNORE); END";
    for (definition, words) in [
        ("(id INTEGER PRIMARY KEY, v)", "NULL"),
        ("(id TEXT PRIMARY KEY, v) WITHOUT ROWID", "NULL"),
        ("(id, v UNIQUE ON CONFLICT IGNORE)", "UNIQUE"),
        ("(id, v UNIQUE ON CONFLICT REPLACE)", "UNIQUE"),
        ("(id NOT NULL ON CONFLICT REPLACE DEFAULT 9, v)", "NULL"),
        ("(id INT, v INT) STRICT", "not a number"),
        (trigger, "trigger"),
    ] {
        destination.exec(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {definition}"));
        xdb.run(COPY).fails(1, &[words]);
        assert_eq!(destination.count("t"), 0, "{definition}");
    }
}

#[test]
fn conflicts_are_ignored_or_updated_on_request() {
    let (source, destination, xdb) = pair(
        &format!("CREATE TABLE t AS {THOUSANDS} SELECT id, id AS v FROM n LIMIT 2000"),
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v UNIQUE CHECK (v <> 0)); INSERT INTO t VALUES (700, -1)",
    );
    xdb.run(COPY).fails(1, &["row 700", "UNIQUE"]);
    let done = xdb.run(&format!("{COPY} OPTIONS (on_conflict = 'ignore')")).ok();
    assert_eq!((done.total("rows_written"), done.total("rows_skipped")), (1999, 1));
    assert_eq!(destination.value("SELECT v FROM t WHERE id = 700"), "-1");
    xdb.run(&format!("{COPY} OPTIONS (on_conflict = 'update')")).ok();
    assert_eq!(destination.count("t WHERE id = v"), 2000);

    source.exec("DELETE FROM t; INSERT INTO t VALUES (5000, 1)");
    xdb.run(&format!("{COPY} OPTIONS (on_conflict = 'update')")).fails(1, &["UNIQUE"]);
    xdb.run("REPLACE INTO b.main.t SELECT * FROM a.main.t").ok();
    assert_eq!(destination.value("SELECT id FROM t WHERE v = 1"), "5000");
    source.exec("UPDATE t SET id = 6000, v = 0");
    xdb.run("INSERT IGNORE INTO b.main.t SELECT * FROM a.main.t").fails(1, &["CHECK"]);
}

#[test]
fn generated_columns_are_left_out_and_triggers_keep_their_own_conflict_rules() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, twice AS (id * 2), kind TEXT);";
    let (_a, destination, xdb) = pair(
        &format!("{table} INSERT INTO t VALUES (0, 'x'), (5, 'x')"),
        &format!(
            "{table} CREATE TABLE kinds (kind PRIMARY KEY);
             CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO kinds VALUES (new.kind); END"
        ),
    );
    xdb.run(COPY).ok();
    assert_eq!(destination.rows("SELECT * FROM t"), ["0|0|x", "5|10|x"]);
    assert_eq!(destination.count("kinds"), 1);
}

#[test]
fn two_links_to_one_file_do_not_deadlock() {
    let db = Db::sqlite();
    db.exec(&format!(
        "CREATE TABLE t AS {THOUSANDS} SELECT id, hex(randomblob(100)) AS v FROM n; CREATE TABLE u (id, v)"
    ));
    let xdb = Xdb::new().link("a", &db).link("b", "sqlite:alias.db");
    std::os::unix::fs::symlink(db.path(), xdb.path("alias.db")).unwrap();
    xdb.run("INSERT INTO b.main.u SELECT * FROM a.main.t").ok();
    assert_eq!(db.count("t JOIN u USING (id, v)"), 30_000);
}

#[test]
fn an_in_memory_database_is_shared_within_its_link_and_attaches_real_files() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id); INSERT INTO t VALUES (1), (2)");
    let xdb = Xdb::new().link("a", &db).link("m", "sqlite::memory:").link("other", "sqlite::memory:");
    let fill = "CREATE TABLE m.main.t AS SELECT * FROM a.main.t;";
    assert_eq!(xdb.csv(&format!("{fill} SELECT count(*) AS n FROM m.main.t JOIN a.main.t u USING (id)")), "n\n2\n");
    xdb.run(&format!("{fill} SELECT * FROM other.main.t")).fails(1, &["no such table"]);
    xdb.run(&format!("{fill} USE m; ATTACH 'kept.db' AS kept; CREATE TABLE kept.t AS SELECT * FROM t")).ok();
    let kept = crate::support::Client::connect(&format!("sqlite:{}", xdb.path("kept.db").display()));
    assert_eq!(kept.count("t"), 2);
}

#[test]
fn further_connections_get_pragmas_attached_files_and_temporary_rows() {
    let (source, destination, xdb) =
        pair("CREATE TABLE t (v); INSERT INTO t VALUES ('a'), ('A')", "CREATE TABLE t (v)");
    let attach = format!("ATTACH '{}' AS more; PRAGMA case_sensitive_like = ON;", source.path().display());
    let xdb = xdb.link("m", "sqlite:own.db?mode=rwc");
    let chunked = "INSERT INTO b.main.t SELECT * FROM m.more.t WHERE v LIKE 'a' OPTIONS (channels = 2)";
    xdb.run(&format!("USE m; {attach} {chunked}")).ok();
    assert_eq!(destination.rows("SELECT v FROM t"), ["a"]);
    let joined =
        "USE a; CREATE TEMP TABLE x AS SELECT 'a' AS v; SELECT count(*) AS n FROM a.temp.x JOIN b.main.t USING (v)";
    assert_eq!(xdb.csv(joined), "n\n1\n");
}

#[test]
fn a_wait_for_a_lock_ends_at_the_stall_timeout() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id); BEGIN IMMEDIATE");
    let link = format!("CREATE LINK a AS '{}' OPTIONS (stall_timeout = '200ms');", db.url());
    Xdb::new().run(&format!("{link} INSERT INTO a.main.t VALUES (1)")).fails(1, &["locked", "stall_timeout"]);
}

#[test]
fn an_interrupt_stops_a_statement_and_a_wait_for_a_lock() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t (id); BEGIN IMMEDIATE");
    let endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT count(*) FROM n";
    for sql in [endless, "INSERT INTO t VALUES (1)"] {
        let link = format!("CREATE LINK a AS '{}' OPTIONS (stall_timeout = '1h'); USE a;", db.url());
        let mut running = Xdb::new().sql(&format!("{link} SELECT 40 + 2; {sql}")).spawn();
        running.wait_for_output("42");
        running.signal(libc::SIGINT);
        running.wait().exits(130);
    }
}

#[test]
fn chunks_cover_keys_of_every_storage_class_once() {
    let table = "CREATE TABLE t (k NOT NULL PRIMARY KEY);";
    let keys =
        "(-9e999), (0.1), (5e-324), (7), (9007199254740993), (''), ('7'), ('a''b'), ('a' || char(0) || 'b'), ('b'),
                (CAST(x'61e9' AS TEXT)), (x''), (x'61')";
    let (source, destination, xdb) = pair(&format!("{table} INSERT INTO t VALUES {keys}"), table);
    xdb.run(&format!("{COPY} OPTIONS (chunk_rows = 1, channels = 2); VERIFY a.main.t AGAINST b.main.t")).ok();
    let show = |db: &Db| db.rows("SELECT typeof(k), hex(k) FROM t ORDER BY k");
    assert_eq!(show(&destination), show(&source));
}

#[test]
fn archive_refuses_what_could_lose_rows() {
    let table = "CREATE TABLE t (id INTEGER PRIMARY KEY);";
    let (source, destination, xdb) = pair(&format!("{table} INSERT INTO t VALUES (1)"), table);
    let xdb = xdb.link("same", "sqlite:hard.db").link("m", "sqlite::memory:");
    std::fs::hard_link(source.path(), xdb.path("hard.db")).unwrap();
    let archive = |link| format!("ARCHIVE FROM a.main.t WHERE id > 0 INTO {link}.main.t");
    xdb.run(&archive("same")).fails(1, &["cannot archive"]);
    xdb.run(&format!("USE m; {table} {}", archive("m"))).fails(1, &["in-memory"]);
    source.exec("CREATE TABLE child (id REFERENCES T ON DELETE CASCADE); INSERT INTO child VALUES (1)");
    xdb.run(&archive("b")).fails(1, &["child"]);
    source.exec("DROP TABLE child");
    xdb.run(&archive("b")).ok();
    assert_eq!((source.count("t"), destination.count("t")), (0, 1));
}

#[test]
fn optimize_gives_space_back() {
    let db = Db::sqlite();
    db.exec("CREATE TABLE t AS SELECT zeroblob(1000000) AS v; DELETE FROM t");
    Xdb::new().link("a", &db).run("OPTIMIZE TABLE a.main.t").ok();
    assert!(db.path().metadata().unwrap().len() < 100_000);
}

#[test]
fn a_name_that_is_not_utf8_is_an_error() {
    let db = Db::sqlite();
    db.exec(
        "CREATE TABLE t (v); PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = 'CREATE TABLE t (caf' || x'e9' || ')'",
    );
    Xdb::new().link("a", &db).run("SELECT * FROM a.main.t").fails(1, &["UTF-8"]).never_says("panicked");
}

#[test]
fn a_pause_between_chunks_is_pointed_out_where_there_are_none() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(2);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    xdb.run("CREATE TABLE b.main.t AS SELECT * FROM a.main.t OPTIONS (sleep = '1h')")
        .ok()
        .stderr_has("no effect without chunk_rows");
}
