//! MariaDB gets each bulk statement before it has answered the last. So one more statement runs after a failure.

use super::values::{copy, linked};
use crate::support::{Db, Engine};

/// The source has the ids 1 to 12, and each statement takes two rows.
fn copy_in_pairs(destination: &str) -> Option<(Db, Db, String)> {
    let (from, to) = Db::pair(Engine::MariaDb, Engine::MariaDb)?;
    from.exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT seq, NULL FROM seq_1_to_12");
    to.exec(&format!("CREATE TABLE t (id int PRIMARY KEY, {destination})"));
    let sql = format!("{} OPTIONS (batch_rows = 2)", copy(&from, &to));
    Some((from, to, sql))
}

#[test]
fn the_statement_behind_a_deadlock_commits_nothing() {
    let Some((from, to, sql)) = copy_in_pairs("n int") else { return };
    // The server ends the transaction that has written less.
    to.exec("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; BEGIN");
    to.exec("INSERT INTO t SELECT seq, 0 FROM seq_100_to_999; INSERT INTO t VALUES (5, 0)");
    let xdb = linked(&from, &to);
    let mut running = xdb.sql(&sql).arg("--verbose").spawn();
    running.wait_until("it has written two statements", || to.count("t WHERE id < 5") == 4);
    to.exec("INSERT INTO t VALUES (1, 0); ROLLBACK");
    running.wait().fails(1, &["Deadlock", "SET SESSION autocommit = 0"]);
    assert_eq!(to.count("t"), 0);
}

#[test]
fn a_refused_row_is_named_and_the_rows_behind_it_are_stored_once() {
    for (destination, cause) in [("n int UNIQUE", "Duplicate"), ("n int REFERENCES t (id)", "foreign key")] {
        let Some((from, to, sql)) = copy_in_pairs(destination) else { return };
        from.exec("UPDATE t SET n = 1 WHERE id = 2");
        from.exec(&format!("UPDATE t SET n = {} WHERE id = 6", if cause == "Duplicate" { 1 } else { 99 }));
        linked(&from, &to).run(&sql).fails(1, &[cause]);
        assert_eq!(to.count("t"), 0);
        let done = linked(&from, &to).run(&sql.replace("batch_rows", "max_errors = 1, batch_rows")).ok();
        assert_eq!((done.total("rows_written"), done.total("rows_rejected")), (11, 1));
        assert_eq!(to.rows("SELECT count(*), sum(id) FROM t"), ["11|72"]);
    }
}

#[test]
fn the_rows_behind_a_refused_one_put_no_blame_on_its_neighbour() {
    for changes in ["WHEN 5 THEN 7", "WHEN 5 THEN 1 WHEN 6 THEN 99 WHEN 7 THEN 1"] {
        let Some((from, to, sql)) = copy_in_pairs("n int UNIQUE, FOREIGN KEY (n) REFERENCES t (id)") else { return };
        from.exec(&format!("UPDATE t SET n = CASE id {changes} END"));
        linked(&from, &to).run(&sql).fails(1, &["foreign key"]).never_says("row 5").never_says("row 6");
        assert_eq!(to.count("t"), 0);
    }
}

#[test]
fn autocommit_and_an_open_transaction_stay_as_the_user_had_them() {
    let Some((from, to, sql)) = copy_in_pairs("n int") else { return };
    linked(&from, &to).run(&format!("USE b; BEGIN; {sql}; DO 1; ROLLBACK")).ok();
    assert_eq!(to.count("t"), 0);
    linked(&from, &to).run(&format!("USE b; {sql}; DELETE FROM t WHERE id = 1; ROLLBACK")).ok();
    assert_eq!(to.count("t"), 11);
}
