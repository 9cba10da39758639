//! Rows that do not arrive, and `errorLimit`.

use serde_json::{Value, json};

use super::{Job, figure};
use crate::support::{Db, Engine};

/// Of ten rows, xdb refuses the one with a long name, and the server the one with the id 7.
fn two_dirty_rows() -> Option<(Db, Db)> {
    let (from, to) = Db::pair(Engine::MariaDb, Engine::MariaDb)?;
    from.numbered(10).exec("UPDATE t SET name = 'too long' WHERE id = 3");
    to.exec("CREATE TABLE t (id bigint PRIMARY KEY, name varchar(4), CHECK (id <> 7)); CREATE TABLE log (id int)");
    Some((from, to))
}

fn job(from: &Db, to: &Db, limit: Value) -> Job {
    let job = Job::new("mysql-to-mysql").reading(from).writing(to).set("/job/setting/errorLimit", limit);
    job.writer("preSql", json!(["DELETE FROM t", "DELETE FROM log"]))
        .writer("postSql", json!(["INSERT INTO log VALUES (1)"]))
}

#[test]
fn with_no_limit_they_pass_but_are_counted_and_kept() {
    let Some((from, to)) = two_dirty_rows() else { return };
    for channels in [1, 2] {
        let job = job(&from, &to, Value::Null).set("/job/setting/speed/channel", json!(channels));
        let done = job.run().ok().stderr_has("2 rows dirty and not copied: see job.");
        assert_eq!([figure(&done, "Rows read"), figure(&done, "Rows failed")], ["10", "2"]);
        assert_eq!(to.value("SELECT group_concat(id ORDER BY id) FROM t"), "1,2,4,5,6,8,9,10");
        let rows: Vec<_> = job.rejects().iter().map(|reject| reject["row"].clone()).collect();
        assert_eq!(rows, [json!({"id": 3, "name": "too long"}), json!({"id": 7, "name": "n7"})]);
    }
}

#[test]
fn a_limit_decides_the_exit_code_and_whether_post_sql_runs() {
    let Some((from, to)) = two_dirty_rows() else { return };
    let cases = [
        (json!({"record": 0}), false),
        (json!({"record": 1}), false),
        (json!({"record": 2}), true),
        (json!({"percentage": 0.19}), false),
        (json!({"percentage": 0.2}), true),
        (json!({"record": 2, "percentage": 0.01}), true),
    ];
    for (limit, passes) in cases {
        let job = job(&from, &to, limit.clone());
        let done = job.run().exits(i32::from(!passes));
        assert_eq!((to.count("log") == 1, done.stderr.contains("Rows read")), (passes, passes), "{limit}");
        assert_eq!(job.run_script().code == 0, passes, "{limit}");
    }
}

#[test]
fn a_limit_counts_over_all_the_tables() {
    let Some((from, to)) = two_dirty_rows() else { return };
    let queries = json!(["SELECT * FROM t WHERE id <= 5", "SELECT * FROM t WHERE id > 5"]);
    let job = job(&from, &to, json!({"record": 1})).reader("connection/0/table", Value::Null);
    job.reader("connection/0/querySql", queries).run().fails(1, &["job.setting.errorLimit", "2 of 10 rows were dirty"]);
}

#[test]
fn a_job_whose_every_row_is_dirty_fails_and_an_empty_one_does_not() {
    let Some((from, to)) = two_dirty_rows() else { return };
    let dirty = job(&from, &to, Value::Null).reader("where", json!("id IN (3, 7)"));
    dirty.run().fails(1, &["2 of 2 rows were dirty", ".rejects.jsonl"]);
    assert_eq!((dirty.rejects().len(), to.count("log")), (2, 0));

    let empty = job(&from, &to, Value::Null).reader("where", json!("id < 0"));
    assert_eq!(figure(&empty.run().ok(), "Rows read"), "0");
    assert_eq!(empty.files(""), ["job.json"]);
}
