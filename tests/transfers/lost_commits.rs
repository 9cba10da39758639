//! A commit whose outcome is unknown, where the destination's keys could give the wrong answer.

use crate::support::{Db, Engine, MYSQLS, Proxy, SQL_SERVERS, Xdb, copy_sql};

#[test]
fn a_key_that_somebody_else_wrote_does_not_prove_a_commit() {
    for to in Db::each(SQL_SERVERS) {
        let from = Db::sqlite();
        from.numbered(30);
        let proxy = Proxy::new(to.numbered(0));
        let xdb = Xdb::new().link("a", &from).link("b", &proxy);
        let copy = copy_sql(&from, &to, "");
        proxy.freeze_before("COMMIT", 1);
        let mut running = xdb.script(&copy).spawn();
        running.wait_until("the commit is sent", || proxy.sprung());
        running.kill();
        proxy.cut();
        proxy.thaw();
        to.exec("INSERT INTO t VALUES (1, 'application')");

        xdb.script(&copy).arg("--resume").run().fails(1, &["not known whether"]);
        to.exec("DELETE FROM t");
        xdb.script(&copy).arg("--resume").run().ok();
        to.assert_numbered(30);
    }
}

#[test]
fn a_key_that_a_trigger_may_have_changed_does_not_disprove_a_commit() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::MariaDb) else { return };
    from.numbered(30);
    // The top bits of uuid_short() come from the server id, and would not always fit a signed key.
    to.numbered(0)
        .exec("CREATE TRIGGER moves BEFORE INSERT ON t FOR EACH ROW SET new.id = uuid_short() & 0xFFFFFFFFFF");
    let proxy = Proxy::new(&to);
    let xdb = Xdb::new().link("a", &from).link("b", &proxy);
    let copy = copy_sql(&from, &to, "channels = 1, chunk_rows = 10");
    proxy.cut_after("COMMIT", 2);
    xdb.script(&copy).run().fails(1, &["not known whether"]);
    to.wait_for("SELECT count(*) FROM t", "20");
    xdb.script(&copy).args(["--resume", "--in-doubt", "skip"]).run().ok();
    assert_eq!(to.count("t"), 30);
}

#[test]
fn a_copy_that_the_users_transaction_cannot_undo_is_not_repeated() {
    for to in Db::each(MYSQLS) {
        let from = Db::sqlite();
        from.numbered(30);
        to.exec("CREATE TABLE t (id bigint, name text) ENGINE = MyISAM");
        let xdb = Xdb::new().link("a", &from).link("b", &to);
        let script = format!("USE b; BEGIN; {}; SELECT * FROM gate; COMMIT", copy_sql(&from, &to, ""));
        xdb.script(&script).run().exits(1);
        to.exec("CREATE TABLE gate (n int)");
        xdb.script(&script).arg("--resume").run().ok();
        to.assert_numbered(30);
    }
}
