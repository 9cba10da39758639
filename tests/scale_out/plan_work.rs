//! `xdb plan` and `xdb work`.

use serde_json::Value;

use crate::support::*;

fn plan(xdb: &Xdb, splits: usize, sql: &str) -> Outcome {
    let planned = xdb.args(["plan", "--splits", &splits.to_string(), "-c", sql]).with_links().run();
    xdb.write("plan.json", &planned.stdout);
    planned
}

fn work(xdb: &Xdb, split: usize) -> Outcome {
    xdb.args(["work", "plan.json", "--split", &split.to_string()]).with_links().run()
}

fn rows_read(worked: Outcome) -> u64 {
    let report: Value = serde_json::from_str(&worked.stdout).unwrap();
    report["statements"].as_array().unwrap().iter().map(|statement| statement["rows_read"].as_u64().unwrap()).sum()
}

#[test]
fn splits_run_in_any_order_and_any_number_of_times() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(1000);
    to.numbered(0);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let copy = format!("{} WHERE id <= ${{last}} AND id > @first", copy_sql(&from, &to, ""));
    let sql = format!(
        "LET last = 900; USE a; SET @first = 0; {copy} OPTIONS (on_conflict = 'update', max_rows_per_second = 90000)"
    );
    let planned = plan(&xdb, 3, &sql).ok().stdout_has("id <= 900").never_says("127.0.0.1");
    let file: Value = serde_json::from_str(&planned.stdout).unwrap();
    assert_eq!((&file["format"], &file["options"]["max_rows_per_second"]), (&1.into(), &"30000".into()));
    assert_eq!([2, 0, 2, 1].map(|split| rows_read(work(&xdb, split).ok())), [300; 4]);
    to.assert_numbered(900);
    work(&xdb, 3).fails(2, &["no split 3"]);
    xdb.write("plan.json", planned.stdout.replace(r#""format": 1"#, r#""format": 2"#));
    work(&xdb, 0).fails(2, &["newer xdb"]);
}

#[test]
fn more_splits_than_rows_and_null_keys() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(3).exec("UPDATE t SET name = NULL WHERE id = 2");
    to.exec("CREATE TABLE t (id integer PRIMARY KEY, name text)");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    plan(&xdb, 5, &copy_sql(&from, &to, "on_conflict = 'ignore', split_by = 'name'")).ok();
    assert_eq!((0..5).map(|split| rows_read(work(&xdb, split).ok())).sum::<u64>(), 3);
    assert_eq!(to.rows("SELECT * FROM t"), ["1|n1", "2|NULL", "3|n3"]);
}

#[test]
fn what_is_not_safe_to_repeat_or_to_split_is_refused() {
    let (from, to) = (Db::sqlite(), Db::sqlite());
    from.numbered(3);
    to.exec("CREATE TABLE t (id integer PRIMARY KEY, name text); CREATE TABLE keyless (id int, name text)");
    let (xdb, copy) = (Xdb::new().link("a", &from).link("b", &to), copy_sql(&from, &to, ""));
    plan(&xdb, 2, &copy).fails(2, &["not safe to repeat", "on_conflict"]);
    plan(&xdb, 2, "REPLACE INTO b.main.keyless SELECT * FROM a.main.t").fails(2, &["unique key"]);
    plan(&xdb, 2, &format!("{copy} LIMIT 2 OPTIONS (on_conflict = 'ignore')")).fails(2, &["LIMIT"]);
    plan(&xdb, 2, &format!("DELETE FROM a.main.t; {copy}")).fails(2, &["takes exactly one"]);
    from.assert_numbered(3);
}

#[test]
fn exactly_one_split_of_a_verify_finds_a_difference() {
    let Some((left, right)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    left.numbered(400);
    right.numbered(401);
    let xdb = Xdb::new().link("a", &left).link("b", &right);
    for key in ["id", "name"] {
        plan(&xdb, 4, &format!("VERIFY {} AGAINST {} KEY ({key})", left.table("a", "t"), right.table("b", "t"))).ok();
        let worked: Vec<_> = (0..4).map(|split| work(&xdb, split)).collect();
        assert_eq!(worked.iter().filter(|worked| worked.stderr.contains("0 missing, 1 extra, 0 different")).count(), 1);
        assert_eq!(worked.iter().filter(|worked| worked.stderr.contains("equal on both sides")).count(), 3);
        assert_eq!(worked.into_iter().map(rows_read).sum::<u64>(), 801);
    }
}

#[test]
fn cassandra_is_cut_by_token() {
    let Some(db) = Db::new(Engine::Cassandra) else { return };
    db.exec("CREATE TABLE t (id int PRIMARY KEY, name text); CREATE TABLE u (id int PRIMARY KEY, name text)");
    (1..=40).for_each(|id| db.exec(&format!("INSERT INTO t (id, name) VALUES ({id}, 'n{id}')")));
    let (xdb, from, to) = (Xdb::new().link("a", &db), db.table("a", "t"), db.table("a", "u"));
    for (sql, rows) in
        [(format!("INSERT INTO {to} SELECT * FROM {from}"), 40), (format!("VERIFY {from} AGAINST {to}"), 80)]
    {
        plan(&xdb, 3, &sql).ok().stdout_has("token(");
        assert_eq!((0..3).map(|split| rows_read(work(&xdb, split).ok())).sum::<u64>(), rows);
    }
    assert_eq!(db.count("u"), 40);
}
