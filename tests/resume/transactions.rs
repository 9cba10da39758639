//! `--resume` skips a transaction's statements exactly when it committed, by name or on the side.

use super::GATE;
use crate::support::*;

/// Link `a` has three rows, link `b` has the gate, and link `s` is the server.
struct Rig {
    source: Db,
    gate: Db,
    server: Db,
    xdb: Xdb,
}

impl Rig {
    fn each(engines: &[Engine]) -> impl Iterator<Item = Self> {
        Db::each(engines).map(|server| {
            let source = Db::sqlite();
            let gate = Db::sqlite();
            source.numbered(3);
            server.numbered(0);
            Self { xdb: Xdb::new().link("a", &source).link("b", &gate).link("s", &server), source, gate, server }
        })
    }

    fn copy_in(&self) -> String {
        format!("INSERT INTO {} SELECT * FROM a.main.t", self.server.table("s", "t"))
    }

    fn open_gate(&self) {
        self.gate.exec("CREATE TABLE gate (n int)");
    }
}

#[test]
fn a_definition_that_commits_nothing_leaves_the_copy_unfinished() {
    for rig in Rig::each(MYSQLS) {
        let script = format!(
            "USE s; BEGIN; {}; CREATE TEMPORARY TABLE notes (n int); {GATE}; COMMIT; DELETE FROM a.main.t",
            rig.copy_in()
        );
        rig.xdb.script(&script).run().exits(1);
        rig.open_gate();
        rig.xdb.script(&script).arg("--resume").run().ok();
        rig.server.assert_numbered(3);
        assert_eq!(rig.source.count("t"), 0);
    }
}

#[test]
fn a_transaction_lost_before_a_definition_did_not_commit() {
    for rig in Rig::each(&[Engine::MariaDb]) {
        let xdb = rig.xdb.clone().link("other", &rig.server);
        let script = format!(
            "USE s; BEGIN; {}; LET own = (SELECT connection_id()); USE other; KILL ${{own}}; DO sleep(0.3);
             DROP TABLE IF EXISTS {}; USE s; COMMIT",
            rig.copy_in(),
            rig.server.table("s", "old")
        );
        xdb.script(&script).run().fails(1, &["lost inside a transaction"]);
        xdb.script(&script).arg("--resume").run().ok();
        rig.server.assert_numbered(3);
    }
}

#[test]
fn a_failed_statement_that_may_have_committed_leaves_the_transaction_in_doubt() {
    for rig in Rig::each(MYSQLS) {
        rig.server.exec("INSERT INTO t VALUES (1, 'n1')");
        let script = "USE s; BEGIN; UPDATE t SET id = id + 1; LOCK TABLES gate WRITE; UNLOCK TABLES";
        rig.xdb.script(script).run().exits(1);
        rig.server.exec("CREATE TABLE gate (n int)");
        rig.xdb.script(script).arg("--resume").run().fails(1, &["--in-doubt"]);
        rig.xdb.script(script).args(["--resume", "--in-doubt", "skip"]).run().ok();
        assert_eq!(rig.server.value("SELECT id FROM t"), "2");
    }
}

#[test]
fn a_chained_commit_is_a_commit() {
    // PostgreSQL 11 has no `AND CHAIN`.
    for rig in Rig::each(SQL_SERVERS).filter(|rig| !rig.server.engine.is_version(&["postgres11"])) {
        rig.server.exec("INSERT INTO t VALUES (1, 'n1')");
        let script = format!("USE s; BEGIN; UPDATE t SET id = id + 1; COMMIT AND CHAIN; {GATE}; COMMIT");
        rig.xdb.script(&script).run().exits(1);
        rig.open_gate();
        rig.xdb.script(&script.replace("COMMIT AND CHAIN", "BEGIN")).arg("--resume").run().ok();
        assert_eq!(rig.server.value("SELECT id FROM t"), "2");
    }
}

#[test]
fn a_copy_out_of_a_transaction_that_rolled_back_is_the_users_to_judge() {
    for rig in Rig::each(&[Engine::Postgres]) {
        rig.server.exec("INSERT INTO t VALUES (4, 'n4')");
        let script =
            format!("USE s; BEGIN; LOCK TABLE t; INSERT INTO a.main.t SELECT * FROM t; {GATE}; DELETE FROM t; COMMIT");
        rig.xdb.script(&script).run().exits(1);
        rig.open_gate();
        rig.xdb.script(&script).arg("--resume").run().fails(1, &["transaction that did not commit"]);
        assert_eq!(rig.server.count("t"), 1);
        rig.xdb.script(&script).args(["--resume", "--in-doubt", "skip"]).run().ok();
        rig.source.assert_numbered(4);
    }
}
