//! What is checked before anything is changed.

use super::*;
use crate::support::Server;

/// Runs the statements that the error prints.
fn mend(outcome: &Outcome, db: &Db) {
    let (_, fixes) = outcome.stderr.split_once("to mend the source:").unwrap_or_else(|| panic!("{outcome}"));
    fixes.lines().filter_map(|line| line.split_once(';')).for_each(|(sql, _)| db.exec(sql));
}

#[test]
fn an_ordinary_account_is_told_what_it_lacks() {
    for pair in Pair::from_each(&[SOURCES, OTHER_VERSIONS].concat()) {
        pair.change(
            "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE keyless (v int); INSERT INTO t VALUES (1, 1)",
        );
        let account = pair.source.account(if pair.source.engine.is_mysql() {
            &["SELECT ON *"]
        } else {
            &["SELECT ON t, keyless"]
        });
        let xdb = Xdb::new().link("a", &account).link("b", &pair.destination);
        let replicate = || xdb.run(&format!("REPLICATE DATABASE {} UNTIL CAUGHT UP", pair.names()));
        let outcome = replicate().fails(1, &["REPLICATION", "to mend the source"]);
        assert_eq!(pair.destination.count("sqlite_master"), 0);
        assert!(pair.source.engine.is_mysql() || pair.held() == 0);
        mend(&outcome, &pair.source);
        replicate().ok();
        pair.change("UPDATE t SET v = 2; INSERT INTO keyless VALUES (1); UPDATE keyless SET v = 2");
        xdb.run(&format!("CUT OVER DATABASE {}", pair.names())).ok();
        pair.assert_same("SELECT * FROM t; SELECT * FROM keyless");
    }
}

#[test]
fn a_servers_settings_are_named_with_their_remedies() {
    for (engine, options, words) in [
        (
            MariaDb,
            "--binlog-format=MIXED --binlog-row-image=MINIMAL",
            ["SET GLOBAL binlog_format = 'ROW';", "binlog_row_image is MINIMAL"],
        ),
        (MariaDb, "--skip-log-bin", ["the binary log is off", "log_bin"]),
        (Postgres, "-c wal_level=replica", ["wal_level is replica", "ALTER SYSTEM SET wal_level = logical;"]),
    ] {
        let Some(server) = Server::start(engine, options) else { continue };
        let pair = Pair::of(server.db(), Db::sqlite());
        pair.change("CREATE TABLE t (id int PRIMARY KEY)");
        pair.replicate("", "").fails(1, &words);
        assert_eq!(pair.destination.count("sqlite_master"), 0);
    }
}

#[test]
fn a_table_that_the_log_cannot_give_is_refused() {
    for (engine, table, words) in [
        (MariaDb, "CREATE TABLE t (n int) ENGINE = MyISAM", "ENGINE = InnoDB"),
        (MariaDb, "CREATE TABLE t (n int) WITH SYSTEM VERSIONING", "system versioning"),
        (MariaDb, "CREATE TABLE t (s text COMPRESSED)", "compressed"),
        (Postgres, "CREATE UNLOGGED TABLE t (n int PRIMARY KEY)", "SET LOGGED"),
        (Sqlite, "CREATE TABLE t (n int)", "can be the source"),
    ] {
        let Some(pair) = Pair::new(engine, Sqlite) else { continue };
        pair.change(table);
        pair.replicate("", "").fails(1, &[words]);
    }
}

#[test]
fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let Some(pair) = Pair::new(Postgres, Sqlite) else { return };
    pair.change("CREATE TABLE t (id int PRIMARY KEY)");
    let outcome = pair.xdb.sql(&format!("REPLICATE DATABASE {}", pair.names())).arg("--dry-run").run().ok();
    outcome.stdout_has("CREATE TABLE").stdout_has("Apply the changes of a.public");
    assert_eq!([pair.held(), pair.destination.count("sqlite_master")], [0, 0]);
    pair.xdb.run("REPLICATE DATABASE a.public TO a.public").fails(1, &["own table"]);
}

#[test]
fn a_trigger_in_the_destination_is_refused() {
    let Some(pair) = Pair::new(MariaDb, Sqlite).map(Pair::start) else { return };
    pair.destination.exec("CREATE TRIGGER noisy AFTER DELETE ON t BEGIN SELECT 1; END");
    pair.replicate("", "").fails(1, &["the trigger noisy"]);
}

#[test]
fn another_source_cannot_overwrite_a_replica() {
    for pair in Pair::from_each(&[MariaDb, Postgres]).map(Pair::start) {
        let other = Db::new(pair.source.engine).unwrap();
        other.exec("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (7, 7)");
        // On PostgreSQL both schemas have one name, so the second source finds the first one's state.
        let words = if other.engine == Postgres { "another server or database" } else { "is a replica of" };
        let sql = format!(
            "REPLICATE DATABASE a.{} TO b.main UNTIL CAUGHT UP OPTIONS (if_exists = 'replace', recopy = '*')",
            other.schema()
        );
        Xdb::new().link("a", &other).link("b", &pair.destination).run(&sql).fails(1, &[words]);
        pair.catch_up();
        pair.assert_same("SELECT * FROM t");
    }
}
