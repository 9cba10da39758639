//! `VERIFY DATABASE`, and the file of differences.

use super::Pair;
use crate::support::Engine::{MariaDb, Postgres, Sqlite};

#[test]
fn each_table_gets_a_row_and_each_difference_a_line() {
    let setup = "CREATE TABLE Drifted (id int PRIMARY KEY, a int, b text); CREATE TABLE same (n int); CREATE TABLE lost (n int); CREATE TABLE narrow (a int, b int);
        INSERT INTO Drifted VALUES (1, 1, 'x'), (2, 2, 'y'), (3, 3, 'z'); INSERT INTO same VALUES (1), (1)";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.copy("");
    pair.to.exec("DELETE FROM drifted WHERE id = 1; UPDATE drifted SET a = NULL, b = 'a,\"b' WHERE id = 2; INSERT INTO drifted VALUES (4, 4, NULL);
        DROP TABLE lost; ALTER TABLE narrow DROP b; CREATE TABLE new (n int)");
    let sql = pair.statement("VERIFY", "OPTIONS (differences = 'drift.csv')");
    let done = pair.xdb.sql(&sql).args(["--format", "csv"]).run().fails(3, &["3 of 5 tables differ"]);
    for row in [
        "Drifted,different,1,1,1,1",
        "same,equal,2,0,0,0",
        "lost,missing table,,,,",
        "narrow,public.narrow lacks the column b",
        "new,only on the right",
    ] {
        assert!(done.stdout.contains(row), "{row}\n{done}");
    }
    assert_eq!(["rows_missing", "rows_extra", "rows_different"].map(|key| done.total(key)), [1; 3]);
    let file = pair.xdb.read("drift.csv");
    for line in [
        "table,difference,key,column,left,right",
        r#"Drifted,missing,"{""id"":1}",,"{""id"":1,""a"":1,""b"":""x""}","#,
        r#"Drifted,different,"{""id"":2}",a,2,"#,
        r#"Drifted,different,"{""id"":2}",b,y,"a,""b""#,
        r#"Drifted,extra,"{""id"":4}",,,"{""id"":4,""a"":4,""b"":null}""#,
    ] {
        assert!(file.lines().any(|found| found == line), "{line}\n{file}");
    }
    pair.run("VERIFY", "ONLY (same, new)").ok();
}

#[test]
fn the_file_has_every_difference_and_rounding_is_allowed_only_on_request() {
    let Some(pair) = Pair::new(
        Sqlite,
        Postgres,
        "CREATE TABLE p (id int PRIMARY KEY, price text); INSERT INTO p VALUES (1, '1.005')",
    ) else {
        return;
    };
    pair.from.numbered(500);
    pair.to.numbered(0).exec("CREATE TABLE p (id int PRIMARY KEY, price numeric(5,2)); INSERT INTO p VALUES (1, 1.01)");
    let done = pair.xdb.run("VERIFY a.main.t AGAINST b.public.t OPTIONS (differences = 'drift.jsonl')").exits(3);
    assert_eq!((done.total("rows_missing"), pair.xdb.read("drift.jsonl").lines().count()), (500, 500));
    pair.xdb.run("VERIFY a.main.p AGAINST b.public.p OPTIONS (round = true)").ok();
    pair.xdb.run("SET xdb.round = true; VERIFY a.main.p AGAINST b.public.p").exits(3);
    pair.to.exec("UPDATE p SET price = 1");
    pair.xdb.run("VERIFY a.main.p AGAINST b.public.p OPTIONS (round = true)").exits(3);
}
