//! `UPDATE` and `DELETE` with `OPTIONS`.

use crate::support::*;

fn counters(db: &Db) {
    db.numbered(50).exec("ALTER TABLE t ADD n int NOT NULL DEFAULT 0");
}

#[test]
fn each_row_is_changed_once() {
    for db in Db::each(SQL_ENGINES) {
        counters(&db);
        let xdb = Xdb::new().link("a", &db);
        let t = db.table("a", "t");
        xdb.write("f.csv", (1..=20).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
        xdb.run(&format!("UPDATE {t} SET n = n + 1 WHERE id > 10 OR id = 1 OPTIONS (chunk_rows = 7)")).ok();
        xdb.run(&format!("UPDATE {t} SET n = n + 2 WHERE id IN (SELECT id FROM 'f.csv') OPTIONS (chunk_rows = 3)"))
            .ok();
        assert_eq!(db.rows("SELECT n, count(*) FROM t GROUP BY n ORDER BY n"), ["1|30", "2|9", "3|11"]);
        let deleted = xdb.sql(&format!("DELETE FROM {t} WHERE n < 3 OPTIONS (chunk_rows = 7)")).run().ok();
        assert_eq!((deleted.total("rows_deleted"), db.count("t")), (39, 11));
    }
}

#[test]
fn what_chunks_would_get_wrong_is_refused() {
    for db in Db::each(SQL_ENGINES) {
        db.numbered(3);
        let xdb = Xdb::new().link("a", &db);
        for (sql, cause) in [
            ("UPDATE t SET id = id + 9", "assigns to its key"),
            ("DELETE FROM t WHERE id < (SELECT max(id) FROM t)", "also reads"),
            ("BEGIN; DELETE FROM t", "a transaction is open"),
            ("DELETE FROM t LIMIT 1", "LIMIT"),
        ] {
            let refused = xdb.run(&format!("USE a; {sql} OPTIONS (chunk_rows = 1)")).stderr_has(cause);
            assert_ne!(refused.code, 0);
        }
        db.assert_numbered(3);
        let plain = xdb.sql("USE a; SET xdb.chunk_rows = 1; DELETE FROM t WHERE id > 1").arg("--verbose").run().ok();
        plain.stderr_has("DELETE FROM t WHERE id > 1");
    }
}

#[test]
fn max_runtime_stops_between_chunks_and_resume_goes_on() {
    for db in Db::each(SQL_ENGINES) {
        counters(&db);
        let xdb = Xdb::new().link("a", &db);
        let sql = format!(
            "UPDATE {} SET n = n + 1 OPTIONS (chunk_rows = 20, sleep = '1h', max_runtime = '2s')",
            db.table("a", "t")
        );
        xdb.sql(&sql).run().exits(4);
        assert!(db.count("t WHERE n = 1") <= 20);
        while xdb.sql(&sql).arg("--resume").run().code == 4 {}
        assert_eq!(db.count("t WHERE n = 1"), 50);
    }
}

#[test]
fn an_update_whose_commit_is_unknown_stops_in_doubt() {
    for db in Db::each(SQL_SERVERS) {
        counters(&db);
        let proxy = Proxy::new(&db);
        let xdb = Xdb::new().link("a", proxy.url());
        let sql = format!("UPDATE {} SET n = n + 1 OPTIONS (chunk_rows = 10)", db.table("a", "t"));
        proxy.cut_after("COMMIT", 2);
        xdb.sql(&sql).run().fails(1, &["in doubt", "id = 11", "id = 20"]);
        xdb.sql(&sql).arg("--resume").run().fails(1, &["in doubt"]);
        db.wait_for("SELECT sum(n) FROM t", "20");
        xdb.sql(&sql).args(["--resume", "--in-doubt", "skip"]).run().ok();
        assert_eq!(db.count("t WHERE n = 1"), 50);
    }
}
