//! What `xdb runs` shows of attempts, and of a statement that has not ended.

use crate::support::*;

fn list(xdb: &Xdb, id: &[&str]) -> Outcome {
    xdb.args(["runs", "--format", "csv"]).args(id).run().ok()
}

#[test]
fn each_attempt_and_the_rows_so_far_are_shown() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(50);
    to.numbered(0).exec("ALTER TABLE t ADD CONSTRAINT not_yet CHECK (id <> 25)");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let flow = |options| format!("TASK copy;\n{}", copy_sql(&from, &to, options));
    xdb.script(&flow("chunk_rows = 10")).run().fails(1, &["not_yet"]);
    to.exec("ALTER TABLE t DROP CONSTRAINT not_yet");

    let mut running = xdb.script(&flow("chunk_rows = 10, sleep = '1h'")).arg("--resume").spawn();
    running.wait_until("a third chunk is committed", || to.count("t") == 30);
    running.wait_until("it is listed", || list(&xdb, &[]).stdout.contains(",\"\",running,30,0,"));
    running.kill();
    list(&xdb, &[]).stdout_has(",\"\",killed,30,0,").stdout_has(",copy,killed,30,0,");
    list(&xdb, &["1"]).stdout_has("\n2,INSERT INTO b.public.t SELECT").stdout_has(",killed,30,0,0.00,");

    xdb.script(&flow("chunk_rows = 10")).arg("--resume").run().ok();
    let listed = list(&xdb, &[]).stdout_has(",\"\",ok,50,0,").stdout_has("not_yet");
    listed
        .stdout_has("(attempt 1),failed,20,0,")
        .stdout_has("(attempt 2),killed,10,0,")
        .stdout_has("(attempt 3),ok,20,0,");
    list(&xdb, &["1"]).stdout_has("),failed,20,0,").stdout_has("),killed,10,0,").stdout_has("),ok,20,0,");
    to.assert_numbered(50);
}

#[test]
fn a_killed_archive_shows_the_rows_that_it_moved() {
    let from = Db::sqlite();
    let to = Db::sqlite();
    from.numbered(30);
    to.numbered(0);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let archive = "ARCHIVE FROM a.main.t WHERE true INTO b.main.t OPTIONS (chunk_rows = 10, sleep = '1h')";
    let mut running = xdb.script(archive).spawn();
    running.wait_until("a chunk is listed", || list(&xdb, &[]).stdout.contains(",running,10,10,"));
    running.kill();
    list(&xdb, &[]).stdout_has(",killed,10,10,");
}
