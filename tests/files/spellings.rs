//! Dates, numbers and delimiters as other programs write them.

use crate::support::*;

#[test]
fn stated_spellings_load_and_the_error_names_the_option() {
    for db in Db::each(SQL_ENGINES) {
        let timestamp = if db.engine.is_mysql() { "datetime" } else { "timestamp" };
        db.exec(&format!("CREATE TABLE t (day date, at {timestamp}, price decimal(9, 2), note varchar(20))"));
        let xdb = Xdb::new().link("a", &db);
        let insert = |from: &str| xdb.run(&format!("INSERT INTO {} SELECT * FROM {from}", db.table("a", "t")));
        xdb.write("f.csv", "day;at;price;note\n31/01/2026;01/02/2026 10:30;1.200,75;31/01/2026\n");
        if db.engine != Engine::Sqlite {
            insert("'f.csv'").fails(1, &["line 2", "date_format"]);
            insert("read_csv('f.csv', date_format => '%d/%m/%Y', timestamp_format => '%d/%m/%Y %H:%M')")
                .fails(1, &["decimal =>"]);
        }
        let options =
            "date_format => '%d/%m/%Y', timestamp_format => '%d/%m/%Y %H:%M', decimal => ',', thousands => '.'";
        insert(&format!("read_csv('f.csv', {options})")).ok();
        for (row, cause) in [("31/01/26;;;", "%d/%m/%Y"), ("30/02/2026;;;", "%d/%m/%Y"), (";;1.5;", "thousands")] {
            xdb.write("bad.csv", format!("day;at;price;note\n{row}\n"));
            insert(&format!("read_csv('bad.csv', {options})")).fails(1, &["line 2", cause]);
        }
        assert_eq!(db.rows("SELECT * FROM t"), ["2026-01-31|2026-02-01 10:30:00|1200.75|31/01/2026"]);
    }
}

#[test]
fn stated_spellings_give_types_in_a_query() {
    let xdb = Xdb::new();
    xdb.write("f.csv", "day,id,price\n20260131,20260131,\"1,200.75\"\n20260201,7,3\n");
    let file = "read_csv('f.csv', date_format => '%Y%m%d', thousands => ',')";
    let sql = format!("SELECT max(day) + 1 AS day, sum(id) AS id, sum(price) AS price FROM {file}");
    assert_eq!(xdb.csv(&sql), "day,id,price\n2026-02-02,20260138,1203.75\n");
    xdb.run("SELECT sum(price) FROM 'f.csv'").fails(1, &["line 2", "thousands"]);
    xdb.write("g.csv", "day\n2026/01/31\n");
    xdb.run("SELECT * FROM 'g.csv' WHERE day + 1 > current_date").fails(1, &["date_format"]);
    xdb.run("SELECT * FROM read_csv('g.csv', date_format => 'YYYY/MM/DD')").stderr_has("%Y, %m and %d");
}

#[test]
fn long_and_unprintable_delimiters_go_both_ways() {
    let xdb = Xdb::new();
    for (delimiter, line) in [("|@|", "\"x|@\"|@|y|z"), ("\\x01", "x|@\u{1}y|z")] {
        xdb.run(&format!("COPY (SELECT 'x|@' AS a, 'y|z' AS b) TO 'f.csv' OPTIONS (delimiter = '{delimiter}')")).ok();
        assert_eq!(xdb.read("f.csv").lines().nth(1), Some(line));
        assert_eq!(xdb.csv(&format!("SELECT * FROM read_csv('f.csv', delimiter => '{delimiter}')")), "a,b\nx|@,y|z\n");
    }
}
