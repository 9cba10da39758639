//! Signals and `--resume`.

use serde_json::json;

use super::{Job, figure};
use crate::support::{Db, Engine};

#[test]
fn an_interrupted_job_resumes_without_running_pre_sql_again() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.numbered(12_000).exec("ANALYZE TABLE t");
    to.numbered(0).exec("CREATE TABLE log (what text)");
    let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).variable("key", "hunter2");
    let job = job.writer("preSql", json!(["INSERT INTO log VALUES ('pre')"]));
    let job = job.writer("postSql", json!(["INSERT INTO log VALUES ('post')"]));
    let blocker = to.connect();
    blocker.exec("BEGIN; INSERT INTO t VALUES (12000, 'in the way')");
    let mut running = job.call().spawn();
    running.wait_until("a chunk is committed", || to.count("t") > 0);
    running.signal(libc::SIGINT);
    running.wait().fails(143, &["--resume"]).never_says("hunter2").never_says("Rows read");
    blocker.exec("ROLLBACK");
    assert_eq!(to.rows("SELECT * FROM log"), ["pre"]);

    let done = job.call().arg("--resume").run().ok();
    to.assert_numbered(12_000);
    assert_eq!(to.rows("SELECT * FROM log"), ["pre", "post"]);
    assert_eq!([figure(&done, "Rows read"), figure(&done, "Rows failed")], ["12000", "0"]);
}

#[test]
fn a_failed_job_resumes_at_its_table_and_other_variables_start_afresh() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.exec("CREATE TABLE t (id int, name text, paid bool, at date); INSERT INTO t (id) VALUES (1), (2), (30)");
    to.exec("CREATE TABLE t (id int CHECK (id < 9), name text, paid bool, at date); CREATE TABLE log (day text)");
    let job =
        Job::new("postgresql-to-mysql").reading(&from).writing(&to).set("/job/setting/errorLimit/record", json!(0));
    let job = job.writer("writeMode", json!("insert")).writer("preSql", json!(["INSERT INTO log VALUES ('$day')"]));
    let resume = |day: &str| job.call().args(["-p", &format!("-Dday={day}"), "--resume"]).run();
    resume("mon").fails(1, &["querySql[1]"]);
    from.exec("UPDATE t SET id = 3 WHERE id = 30");
    assert_eq!(figure(&resume("mon").ok(), "Rows read"), "3");
    assert_eq!(to.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
    resume("tue").ok();
    assert_eq!(to.rows("SELECT * FROM log"), ["mon", "tue"]);
}
