//! `CUT OVER` and `DROP REPLICATION`.

use super::*;

fn shop(pair: &Pair) {
    let serial = if pair.source.engine.is_mysql() { "int AUTO_INCREMENT" } else { "serial" };
    pair.change(&format!(
        "CREATE TABLE p (id {serial} PRIMARY KEY, v int); CREATE TABLE c (p int, n int PRIMARY KEY, FOREIGN KEY (p) REFERENCES p (id));
         INSERT INTO p (v) VALUES (1); INSERT INTO c VALUES (1, 1)"
    ));
}

#[test]
fn the_destination_is_ready_for_the_application() {
    for pair in Pair::each(&[
        (Postgres, Postgres),
        (MySql, Postgres),
        (MariaDb, MariaDb),
        (Postgres, MySql),
        (Postgres11, Postgres18),
        (MySql57, MySql80),
    ]) {
        shop(&pair);
        let is_family = pair.source.engine.is_mysql() == pair.destination.engine.is_mysql();
        if pair.source.engine.is_mysql() {
            pair.source.exec("CREATE TRIGGER plus BEFORE INSERT ON p FOR EACH ROW SET NEW.v = NEW.v + 100");
        } else {
            pair.source.exec(
                "CREATE FUNCTION plus() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = NEW.v + 100; RETURN NEW; END';
                 CREATE TRIGGER plus BEFORE INSERT ON p FOR EACH ROW EXECUTE PROCEDURE plus()",
            );
        }
        pair.catch_up();
        pair.change("INSERT INTO p (v) VALUES (2), (3); DELETE FROM p WHERE id = 3; UPDATE p SET v = 5 WHERE id = 1");
        pair.cut_over().ok().stderr_has("cut over");
        pair.assert_same("SELECT * FROM p; SELECT * FROM c");
        pair.destination.exec("INSERT INTO p (v) VALUES (4)");
        assert_eq!(pair.destination.rows("SELECT * FROM p WHERE id > 2"), [if is_family { "4|104" } else { "4|4" }]);
        assert!(pair.destination.try_exec("INSERT INTO c VALUES (9, 9)").is_err());
        assert!(!pair.source.engine.is_postgres() || pair.held() == 0);

        pair.replicate("", "").fails(1, &["has been cut over", "DROP REPLICATION"]);
        pair.cut_over().ok();
        pair.xdb.run(&format!("DROP REPLICATION {}", pair.names())).ok();
        assert!(pair.destination.try_exec("SELECT * FROM xdb_replication").is_err());
        pair.replicate("", "").fails(1, &["already has tables"]);
    }
}

#[test]
fn it_fails_while_the_source_is_written_or_the_sides_differ() {
    for pair in Pair::from_each(SOURCES).map(Pair::start) {
        let cut_over = format!("CUT OVER DATABASE {}", pair.names());
        let mut running = pair.xdb.sql(&cut_over).spawn();
        crate::support::wait_until("it ends", || {
            pair.change("UPDATE t SET v = v + 1");
            !running.is_running()
        });
        running.wait().fails(1, &["still being written"]);

        pair.change("BEGIN; INSERT INTO t VALUES (4, 4)");
        pair.cut_over().fails(1, &["still being written", "is open"]);
        pair.change("COMMIT");
        pair.catch_up();

        pair.destination.exec("UPDATE t SET v = -1 WHERE id = 1");
        pair.cut_over().fails(3, &["1 different"]);
        pair.replicate("", "recopy = 't'").ok();
        pair.cut_over().ok();
        pair.assert_same("SELECT * FROM t");
    }
}

#[test]
fn dropping_frees_the_slot_even_if_the_destination_has_lost_its_state() {
    let Some(pair) = Pair::new(Postgres, Sqlite).map(Pair::start) else { return };
    let drop = || pair.xdb.run(&format!("DROP REPLICATION {}", pair.names()));
    assert_eq!(pair.held(), 2);
    drop().ok();
    assert_eq!([pair.held(), pair.destination.count("t")], [0, 3]);
    drop().fails(1, &["there is no replication"]);
    pair.cut_over().fails(1, &["there is no replication"]);

    pair.replicate("", "if_exists = 'replace'").ok();
    pair.destination.exec("DROP TABLE xdb_replication");
    pair.replicate("", "if_exists = 'replace'").fails(1, &["the source has the slot", "DROP REPLICATION"]);
    drop().ok();
    assert_eq!(pair.held(), 0);
}

#[test]
fn the_runbooks_take_a_migration_from_start_to_end() {
    let Some(pair) = Pair::new(MariaDb, Postgres) else { return };
    shop(&pair);
    pair.change("CREATE VIEW totals AS SELECT sum(v) AS total FROM p");
    let xdb = Xdb::new().link("old", &pair.source).link("new", &pair.destination);
    let runbook = |name: &str| {
        let call = xdb.args(["-f", &format!("{}/scripts/{name}.sql", env!("CARGO_MANIFEST_DIR"))]).with_links();
        call.args(["--var", &format!("source={}", pair.source.name), "--var", "destination=shop"])
    };
    let mut running = runbook("replicate").spawn();
    running.wait_for_output("leaves out 1 object");
    pair.change("INSERT INTO p (v) VALUES (2)");
    pair.destination.wait_for("SELECT sum(v) FROM shop.p", "3");
    running.signal(libc::SIGINT);
    running.wait().exits(130);
    runbook("cut-over").run().ok();
    assert!(xdb.read("leftovers.sql").contains("totals"));
}
