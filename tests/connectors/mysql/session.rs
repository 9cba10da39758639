//! Logging in to MySQL and MariaDB, and the user's own statements there.

use super::values::{copy, linked, pairs};
use crate::support::{Db, Engine, MYSQLS, Proxy, Xdb, ca_file};

fn csv(db: &Db, sql: &str) -> String {
    Xdb::new().link("a", db).csv(&format!("USE a; {sql}"))
}

#[test]
fn tls_follows_the_url() {
    let Some(ca) = ca_file() else { return };
    for db in Db::each(MYSQLS) {
        let xdb = |parameters: &str| Xdb::new().link("a", db.url_with(parameters));
        let version = |parameters: &str| xdb(parameters).csv("USE a; SHOW SESSION STATUS LIKE 'Ssl_version'");
        assert!(version(&format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}")).contains("TLS"));
        assert!(version("ssl-mode=required").contains("TLS"));
        assert!(!version("ssl-mode=disabled").contains("TLS"));
        xdb("ssl-mode=verify_ca").run("USE a; SELECT 1").fails(1, &["certificate"]);
        xdb("ssl-mode=verify_ca&ssl-ca=missing.pem").run("USE a; SELECT 1").fails(1, &["missing.pem"]);
        xdb("ssl-mod=required").run("USE a; SELECT 1").fails(2, &["ssl-mod", "did you mean ssl-mode"]);
    }
}

#[test]
fn a_failed_login_names_the_cause_and_not_the_password() {
    for db in Db::each(MYSQLS) {
        let mut url = url::Url::parse(db.url()).unwrap();
        url.set_password(Some("wr0ng-secret")).unwrap();
        Xdb::new().link("a", url).run("USE a; SELECT 1").fails(1, &["link a", "Access denied"]).never_says("wr0ng");
        let silent = Proxy::new(&db);
        silent.freeze();
        let link = format!("CREATE LINK a AS '{}' OPTIONS (connect_timeout = '200ms')", silent.url());
        Xdb::new().run(&format!("{link}; USE a; SELECT 1")).fails(1, &["timed out"]);
    }
}

#[test]
fn a_read_only_link_changes_nothing() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (2)");
        to.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
        let link = format!("CREATE LINK b AS '{}' OPTIONS (read_only = true); USE b", to.url());
        let xdb = Xdb::new().link("a", &from);
        for sql in [
            "DELETE FROM t",
            "DROP TABLE t",
            "START TRANSACTION READ WRITE; DELETE FROM t; COMMIT",
            "SET SESSION TRANSACTION READ WRITE; DELETE FROM t",
            &copy(&from, &to),
        ] {
            xdb.run(&format!("{link}; {sql}")).exits(1);
        }
        assert_eq!(xdb.csv(&format!("{link}; SELECT * FROM t")), "n\n1\n");
    }
}

#[test]
fn statements_mean_what_they_do_in_the_servers_client() {
    for db in Db::each(MYSQLS) {
        db.exec(
            "CREATE TABLE t (f float, d date, at datetime(3), span time, b bit(9), s varchar(3) COLLATE utf8mb4_bin);
             SET sql_mode = ''; INSERT INTO t VALUES (16777216, '0000-00-00', '2020-01-02', '-100:00:01', 257, 'é')",
        );
        assert_eq!(
            csv(&db, "SELECT 0 || 1 a, @@time_zone = @@global.time_zone b, @@sql_mode = @@global.sql_mode c"),
            "a,b,c\n1,1,1\n"
        );
        assert_eq!(
            csv(&db, "SELECT * FROM t"),
            "f,d,at,span,b,s\n16777216,0000-00-00,2020-01-02 00:00:00.000,-100:00:01,257,é\n"
        );
        assert_eq!(csv(&db, "SELECT f, s FROM t WHERE FALSE"), "f,s\n");
        assert_eq!(csv(&db, "SET NAMES latin1; SELECT HEX('é😀') h, s FROM t"), "h,s\nC3A9F09F9880,é\n");
        assert!(
            csv(&db, "SELECT * FROM t; ALTER TABLE t ADD more int; SELECT * FROM t WHERE FALSE").ends_with("s,more\n")
        );
        db.exec("CREATE PROCEDURE two() BEGIN SELECT 1 a; SELECT 'x' b, 2 c; END");
        let results = csv(&db, "CALL two()");
        assert!(results.starts_with("a\n1\n") && results.ends_with("b,c\nx,2\n"), "{results}");
    }
}

#[test]
fn the_last_statements_counts_and_warnings_are_still_there() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (n int)");
        assert_eq!(csv(&db, "INSERT INTO t VALUES (1), (2), (3); SELECT ROW_COUNT()"), "ROW_COUNT()\n3\n");
        assert!(
            csv(&db, "SELECT SQL_CALC_FOUND_ROWS n FROM t LIMIT 1; SELECT FOUND_ROWS() found").ends_with("found\n3\n")
        );
        assert!(csv(&db, "SET @x = 1 / 0; SHOW WARNINGS").contains("Warning,1365,Division by 0"));
        let warned = Xdb::new().link("a", &db).run("USE a; SELECT 1 / 0; SELECT 2; SET @y = 3").ok();
        assert_eq!(warned.stderr.matches("Division by 0").count(), 1, "{warned}");
    }
}

#[test]
fn a_script_knows_whether_it_ends_in_a_transaction() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (n int)");
        let xdb = Xdb::new().link("a", &db);
        for (sql, code) in [
            ("BEGIN; INSERT INTO t VALUES (1)", 1),
            ("SET autocommit = 0; INSERT INTO t VALUES (2)", 1),
            ("BEGIN; COMMIT AND CHAIN; INSERT INTO t VALUES (3)", 1),
            ("SET autocommit = 0; INSERT INTO t VALUES (4); COMMIT", 0),
            ("BEGIN; INSERT INTO t VALUES (5); CREATE TABLE commits (n int)", 0),
            ("SET autocommit = 0; INSERT INTO t VALUES (6); SET autocommit = 1", 0),
        ] {
            xdb.run(&format!("USE a; {sql}")).exits(code);
        }
        assert_eq!(db.rows("SELECT * FROM t"), ["4", "5", "6"]);
    }
}

#[test]
fn a_failure_in_a_result_row_fails_the_statement() {
    for db in Db::each(MYSQLS) {
        let xdb = Xdb::new().link("a", &db);
        for verb in ["OPTIMIZE", "OPTIMIZE LOCAL", "ANALYZE", "CHECK", "REPAIR"] {
            xdb.run(&format!("USE a; {verb} TABLE missing")).fails(1, &["missing"]);
        }
        db.exec("CREATE TABLE t (n int); BEGIN; SELECT * FROM t");
        xdb.run("USE a; OPTIMIZE TABLE t").fails(1, &["Lock wait timeout"]);
        db.exec("COMMIT");
        xdb.run("USE a; OPTIMIZE TABLE t").ok();
    }
}

#[test]
fn other_connections_get_settings_and_variables_by_value() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4)");
        to.exec("CREATE TABLE t (id int PRIMARY KEY, seen text)");
        let set = r"SET @big = 18446744073709551615, @exact = 1.50, @rough = 0.1e0, @`odd name` = _latin1 x'E95C',
                        @bytes = x'00ff', @once = UUID(), @nothing = NULL, time_zone = '+05:30',
                        div_precision_increment = 7, timestamp = 86400, sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'";
        let seen = "CONCAT_WS('/', @big, @exact, @rough + 0.2, HEX(@`odd name`), CHARSET(@`odd name`), HEX(@bytes),
                              CHARSET(@bytes), @once, @nothing IS NULL, 1 / 3, NOW())";
        let insert = format!(
            "INSERT INTO {} SELECT id, {seen} FROM t OPTIONS (channels = 2, chunk_rows = 1)",
            to.table("b", "t")
        );
        let shown = linked(&from, &to).csv(&format!("USE a; {set}; {insert}; SELECT {seen} seen"));
        assert_eq!(shown, format!("seen\n{}\n", to.value("SELECT DISTINCT seen FROM t")));
    }
}

#[test]
fn a_temporary_table_hides_the_real_one_from_a_parallel_copy() {
    for (from, to) in pairs() {
        from.exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        to.exec("CREATE TABLE t (id int PRIMARY KEY)");
        let temporary = "CREATE TEMPORARY TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7), (8)";
        linked(&from, &to).run(&format!("USE a; {temporary}; {} OPTIONS (channels = 2)", copy(&from, &to))).ok();
        assert_eq!(to.rows("SELECT * FROM t"), ["7", "8"]);
    }
}

#[test]
fn a_transfer_works_under_any_sql_mode() {
    for (from, to) in pairs() {
        from.exec(r"CREATE TABLE t (k varchar(9) PRIMARY KEY, c char(4), e enum('a\\b', 'c'), d date, j json)");
        from.exec(r"SET sql_mode = ''; INSERT INTO t VALUES ('\\''', '', 1, 0, '[]'), ('x\\', 'p', 2, 0, NULL)");
        let mut modes = vec!["ANSI,NO_BACKSLASH_ESCAPES", "TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH"];
        modes.extend((from.engine == Engine::MariaDb).then_some("ORACLE,EMPTY_STRING_IS_NULL"));
        for mode in modes {
            let set = format!("USE a; SET sql_mode = '{mode}'; USE b; SET sql_mode = '{mode}'");
            let like =
                format!("DROP TABLE IF EXISTS t; CREATE TABLE {} LIKE {}", to.table("b", "t"), from.table("a", "t"));
            linked(&from, &to).run(&format!("{set}; {like}; {} OPTIONS (chunk_rows = 1)", copy(&from, &to))).ok();
            // In Oracle mode, the server creates a DATETIME when it is asked for a DATE.
            let stored = "SELECT k, c, e, LEFT(d, 10), j FROM t";
            assert_eq!(to.rows(stored), from.rows(stored), "{mode}");
        }
    }
}

#[test]
fn a_variable_stays_text_however_the_escapes_are_switched() {
    let value = r"a\'); DELETE FROM kept; -- ";
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (v text); CREATE TABLE kept AS SELECT 1 AS id");
        db.exec("CREATE FUNCTION reset_mode() RETURNS int DETERMINISTIC BEGIN SET sql_mode = ''; RETURN 1; END");
        let run = |change: &str| {
            let script =
                format!("USE a; SET sql_mode = 'NO_BACKSLASH_ESCAPES';\n{change} INSERT INTO t VALUES ('${{v}}')");
            Xdb::new().link("a", &db).sql(&script).args(["--var", &format!("v={value}")]).run()
        };
        let prepared = "PREPARE s FROM 'SET sql_mode = DEFAULT'; EXECUTE s;";
        for change in ["", "SELECT reset_mode();", prepared, "DELIMITER //\nSET sql_mode = '';"] {
            run(change).ok();
        }
        assert_eq!(db.rows("SELECT v FROM t"), [value; 4]);
        assert_eq!(db.count("kept"), 1);
    }
}

#[test]
fn other_clients_commits_are_not_taken_for_changed_settings() {
    let Some(db) = Db::new(Engine::MySql) else { return };
    db.exec("CREATE TABLE t (id int)");
    let script = format!("USE a; PREPARE s FROM 'SET sql_mode = DEFAULT'; {}", "EXECUTE s;".repeat(10));
    let mut running = Xdb::new().link("a", &db).sql(&script).spawn();
    while running.is_running() {
        db.exec("INSERT INTO t VALUES (1)");
    }
    running.wait().ok();
}
