//! A log that cannot give every change is an error, and never a start from now.

use super::*;
use crate::support::{Server, ca_file, wait_until};

#[test]
fn a_sessions_own_format_is_decoded_or_refused() {
    for pair in Pair::from_each(&[MariaDb, MySql80]) {
        pair.change("CREATE TABLE t (id int PRIMARY KEY, v int, j json); INSERT INTO t VALUES (1, 1, JSON_OBJECT('a', 1, 'b', repeat('b', 99)))");
        pair.catch_up();
        let mut settings = vec![
            ("binlog_format = 'STATEMENT'", "in place of its rows"),
            ("binlog_row_image = 'MINIMAL'", "only some columns"),
        ];
        if pair.source.engine == MySql80 {
            settings.push(("binlog_row_value_options = 'PARTIAL_JSON'", "changed part of a JSON"));
            pair.source.connect().exec(&format!(
                "SET binlog_transaction_compression = 1; INSERT INTO t SELECT n + 1, n, '[]' FROM {}",
                numbers(999)
            ));
        }
        for (round, (setting, words)) in settings.into_iter().enumerate() {
            pair.source
                .connect()
                .exec(&format!("SET {setting}; UPDATE t SET j = JSON_REPLACE(j, '$.a', {}) WHERE id = 1", round + 2));
            pair.replicate("", "").fails(1, &[words, "recopy"]);
            pair.assert_same("SELECT id, v FROM t");
            pair.replicate("", "recopy = '*'").ok();
            pair.assert_same("SELECT * FROM t");
        }
    }
}

#[test]
fn mariadbs_log_is_read_compressed_and_until_it_is_purged_or_reset() {
    let Some(server) =
        Server::start(MariaDb, "--log-bin-compress --log-bin-compress-min-len=10 --default-time-zone=+08:00")
    else {
        return;
    };
    let pair = Pair::of(server.db(), Db::sqlite()).start();
    pair.change("SET GLOBAL binlog_checksum = 'NONE'; UPDATE t SET v = v + 1; SET GLOBAL binlog_checksum = 'CRC32'");
    pair.change(
        "TRUNCATE TABLE /* long enough */ t; INSERT INTO t VALUES (7, 7), (8, 8), (9, 9); DELETE FROM t WHERE id < 9",
    );
    pair.catch_up();
    pair.assert_same("SELECT * FROM t");
    // With GTIDs, files that held nothing new may go.
    purge(&pair.source);
    pair.catch_up();
    pair.change("INSERT INTO t VALUES (4, 4)");
    purge(&pair.source);
    pair.replicate("", "").fails(1, &["cannot go on"]);

    pair.change("RESET MASTER");
    let pair = Pair::of(server.db(), Db::sqlite()).start();
    let started = pair.source.value("SELECT unix_timestamp()");
    pair.source.wait_for(&format!("SELECT unix_timestamp() > {started}"), "1");
    pair.change(&format!("RESET MASTER; {}", "UPDATE t SET v = v + 1;".repeat(20)));
    pair.replicate("", "").fails(1, &["cannot go on"]);
    assert_eq!(pair.destination.value("SELECT sum(v) FROM t"), "6");
}

/// The server keeps a file that a connection still reads, or that a checkpoint still needs.
fn purge(db: &Db) {
    wait_until("only a new file is left", || {
        db.exec("FLUSH BINARY LOGS");
        let files = db.cells("SHOW BINARY LOGS");
        let last = files.last().unwrap()[0].clone().unwrap();
        let purged =
            || db.try_exec(&format!("PURGE BINARY LOGS TO '{last}'")).is_ok() && db.rows("SHOW BINARY LOGS").len() == 1;
        (0..20).any(|_| purged())
    });
}

#[test]
fn it_goes_on_after_a_failover_only_with_gtids() {
    for (engine, options) in [(MariaDb, ""), (MySql80, "--gtid-mode=ON --enforce-gtid-consistency"), (MySql57, "")] {
        let Some(primary) = Server::start(engine, options) else { continue };
        let replica = primary.replica();
        let pair = Pair::of(primary.db(), Db::sqlite()).start();
        pair.change("UPDATE t SET v = v + 1");
        pair.catch_up();
        pair.change("INSERT INTO t VALUES (4, 4)");
        let (promoted, name) = (replica.connect(), &pair.source.name);
        promoted.wait_for(&format!("SELECT count(*) FROM {name}.t"), "4");
        promoted.exec(&format!("STOP SLAVE; UPDATE {name}.t SET v = v * 10"));
        let moved =
            Pair { xdb: Xdb::new().link("a", replica.url_of(&pair.source)).link("b", &pair.destination), ..pair };
        if engine == MySql57 {
            moved.replicate("", "").fails(1, &["another server"]);
            purge(&moved.source);
            Pair::of(moved.source, moved.destination).replicate("", "").fails(1, &["no longer has its log"]);
            continue;
        }
        moved.catch_up();
        promoted.exec(&format!("DELETE FROM {}.t WHERE id = 1", moved.source.name));
        moved.catch_up();
        assert_eq!(sorted(&moved.destination, "SELECT * FROM t"), ["2|30", "3|40", "4|40"]);
        // The old primary lacks what has been applied since.
        Pair::of(moved.source, moved.destination).replicate("", "").fails(1, &["lacks the transactions"]);
    }
}

#[test]
fn a_slot_that_was_dropped_or_made_again_is_an_error() {
    for pair in Pair::from_each(&[Postgres, Postgres11]).map(Pair::start) {
        let slot = pair.source.value("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()");
        pair.source.wait_for(&format!("SELECT active FROM pg_replication_slots WHERE slot_name = '{slot}'"), "f");
        pair.change(&format!("INSERT INTO t VALUES (4, 4); SELECT pg_drop_replication_slot('{slot}')"));
        pair.replicate("", "").fails(1, &["is gone"]);
        pair.change(&format!(
            "SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput'); INSERT INTO t VALUES (5, 5)"
        ));
        pair.replicate("", "").fails(1, &["made again"]);
        assert_eq!(pair.destination.count("t"), 3);
    }
}

#[test]
fn a_table_that_was_out_of_the_publication_is_noticed() {
    let Some(pair) = Pair::new(Postgres, Sqlite).map(Pair::start) else { return };
    let name = pair.source.value("SELECT pubname FROM pg_publication");
    pair.change(&format!("ALTER PUBLICATION {name} DROP TABLE t; DELETE FROM t; ALTER PUBLICATION {name} ADD TABLE t"));
    pair.replicate("", "on_ddl = 'accept'").fails(1, &["the log may lack some"]);
    pair.replicate("", "on_ddl = 'recopy'").ok();
    assert_eq!(pair.destination.count("t"), 0);
}

#[test]
fn the_slot_advances_while_only_other_tables_are_busy() {
    for pair in Pair::from_each(&[Postgres, Postgres11]).map(Pair::start) {
        let (mut running, other) = (pair.follow(""), Db::new(pair.source.engine).unwrap());
        other.exec("CREATE TABLE busy AS SELECT * FROM generate_series(1, 10000)");
        let end = other.value("SELECT pg_current_wal_lsn()");
        let is_past =
            format!("pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= '{end}'");
        running.wait_until("the slot is past the other table's rows", || pair.source.count(&is_past) == 1);
    }
}

#[test]
fn the_log_is_read_with_the_links_own_tls() {
    let Some(authority) = ca_file() else { return };
    for pair in Pair::from_each(SOURCES).filter(|pair| !pair.source.engine.is_version(&["mysql57"])).map(Pair::start) {
        let modes = if pair.source.engine.is_mysql() {
            ["ssl-mode=disabled".to_owned(), format!("ssl-mode=verify_identity&ssl-ca={authority}")]
        } else {
            ["sslmode=disable".to_owned(), format!("sslmode=verify-full&sslrootcert={authority}")]
        };
        for parameters in modes {
            pair.change("UPDATE t SET v = v + 1");
            let xdb = Xdb::new().link("a", pair.source.url_with(&parameters)).link("b", &pair.destination);
            xdb.run(&format!("REPLICATE DATABASE {} UNTIL CAUGHT UP", pair.names())).ok();
            pair.assert_same("SELECT * FROM t");
        }
    }
}

#[test]
fn a_rollback_finds_its_own_savepoint_or_stops() {
    let Some(pair) = Pair::new(MariaDb, Sqlite).map(Pair::start) else { return };
    // The log has a rollback only where the transaction has changed a table that cannot roll back.
    let other = Db::new(MariaDb).unwrap();
    other.exec("CREATE TABLE m (n int) ENGINE = MyISAM");
    let roll_back = |first: u32, [outer, inner, target]: [&str; 3]| {
        let insert = |offset| format!("INSERT INTO t VALUES ({}, 0)", first + offset);
        pair.change(&format!(
            "BEGIN; {}; SAVEPOINT {outer}; {}; SAVEPOINT {inner}; INSERT INTO {}.m VALUES (1); ROLLBACK TO {target}; COMMIT",
            insert(0), insert(1), other.schema()
        ));
    };
    roll_back(10, ["`a`", "`a```", "`A`"]);
    pair.catch_up();
    pair.assert_same("SELECT * FROM t");
    roll_back(20, ["`é`", "`inner`", "`e`"]);
    pair.replicate("", "").fails(1, &["which savepoint"]);
    pair.replicate("", "recopy = '*'").ok();
    pair.assert_same("SELECT * FROM t");
}
