//! The `dx_` transformers, and the options that they compile to.

use serde_json::json;

use super::{Job, figure};
use crate::support::{Db, Engine, Xdb};

#[test]
fn each_transformer_changes_its_column() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.exec("CREATE TABLE t (id int, name text)");
    from.exec("INSERT INTO t VALUES (1, '你好，世界-xdb'), (2, 'ab'), (3, NULL), (4, 'x'), (5, 'filtered')");
    to.exec("CREATE TABLE t (id int, part text, masked text, padded text, hash text)");
    let hashes = from.rows("SELECT upper(md5(coalesce(name, ''))) FROM t WHERE id < 4 ORDER BY id");
    let job = Job::new("transformers").reading(&from).writing(&to);
    let done = job.both_ways(|_| {
        assert_eq!(
            to.rows("SELECT id, part, masked, padded FROM t ORDER BY id"),
            ["1|，世界|你***世界-xdb|你好，世界", "2||a***|abaab", "3|NULL|NULL|ababa"]
        );
        assert_eq!(to.rows("SELECT hash FROM t ORDER BY id"), hashes);
        to.exec("DELETE FROM t");
    });
    let labels = ["Rows read", "Rows failed", "Rows transformed", "Transforms failed", "Rows filtered"];
    assert_eq!(labels.map(|label| figure(&done, label)), ["5", "1", "3", "1", "1"]);
    assert_eq!(job.rejects()[0]["row"]["id"], 4);
}

#[test]
fn a_filter_drops_the_rows_that_match() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.exec("CREATE TABLE t (id int, name text); INSERT INTO t VALUES (9, 'ab'), (10, 'abc'), (11, NULL)");
    to.exec("CREATE TABLE t (id int, name text)");
    let cases = [
        (0, "<", "10", "10,11"),
        (0, ">=", "10", "9"),
        (1, "like", "a.", "10,11"),
        (1, "not like", "a.", "9"),
        (1, "=", "null", "9,10"),
        (1, "!=", "ab", "9"),
        (1, ">", "ab", "9,11"),
    ];
    for (column, operator, value, kept) in cases {
        let filter = json!([{"name": "dx_filter", "parameter": {"columnIndex": column, "paras": [operator, value]}}]);
        let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("preSql", json!(["DELETE FROM t"]));
        job.set("/job/content/0/transformer", filter).run().ok();
        assert_eq!(to.value("SELECT group_concat(id ORDER BY id) FROM t"), kept, "{operator} {value}");
    }
}

#[test]
fn the_manuals_statements_run() {
    let manual = include_str!("../../docs/transforms.md");
    let script = manual.split("```sql\n").nth(1).unwrap().split("```").next().unwrap();
    let db = Db::sqlite();
    Xdb::new().link("cold", &db).run(script).ok();
    assert_eq!(db.rows("SELECT id, code, length(word) FROM samples ORDER BY id"), ["1|0001|8", "2|0002|8", "3|0003|8"]);
}

#[test]
fn a_new_table_and_a_split_are_transformed_too() {
    let from = Db::sqlite();
    let to = Db::sqlite();
    from.numbered(2);
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let options = r#"transform = 'digest(2, "sha1", "lower"), substr(2, 0, 6)'"#;
    xdb.run(&format!("CREATE TABLE b.main.t AS SELECT * FROM a.main.t OPTIONS ({options})")).ok();
    let expected = ["1|40b3ea", "2|402434"];
    assert_eq!(to.rows("SELECT * FROM t"), expected);

    to.exec("DROP TABLE t; CREATE TABLE t (id INTEGER NOT NULL PRIMARY KEY, name TEXT)");
    let copy = format!("INSERT INTO b.main.t SELECT * FROM a.main.t OPTIONS (on_conflict = 'update', {options})");
    xdb.write("plan.json", xdb.args(["plan", "--splits", "1", "-c", &copy]).with_links().run().ok().stdout);
    xdb.args(["work", "plan.json", "--split", "0"]).with_links().run().ok();
    assert_eq!(to.rows("SELECT * FROM t"), expected);
}
