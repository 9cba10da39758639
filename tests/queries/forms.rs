//! The clauses and functions that MySQL and PostgreSQL users type, and the errors that they get.

use crate::support::*;

fn with_table() -> Xdb {
    let xdb = Xdb::new();
    xdb.write("t.csv", "a,b,s\n1,10,x\n1,20,y\n2,30,\n");
    xdb
}

/// Each case is a query, and its rows with `|` between them.
#[track_caller]
fn assert_rows(xdb: &Xdb, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(sql, expected)| {
        let done = xdb.sql(sql).args(["--format", "csv", "--no-header", "--time-zone", "UTC"]).run();
        let rows = done.stdout.lines().collect::<Vec<_>>().join("|");
        (done.code != 0 || rows != *expected).then(|| format!("{sql}: {rows} {}", done.stderr))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn set_operations_subqueries_and_groupings() {
    assert_rows(
        &with_table(),
        &[
            ("SELECT * FROM (VALUES (1), (1), (1)) v EXCEPT ALL SELECT 1", "1|1"),
            ("SELECT * FROM (VALUES (1), (1), (1)) v INTERSECT ALL SELECT 1", "1"),
            ("SELECT (SELECT count(*) FROM 't.csv' x WHERE x.b < t.b) FROM 't.csv' t ORDER BY b", "0|1|2"),
            (
                "SELECT (SELECT b FROM 't.csv' x WHERE x.a = t.a ORDER BY b DESC LIMIT 1) FROM 't.csv' t ORDER BY b",
                "20|20|30",
            ),
            ("SELECT a, sum(b) FROM 't.csv' GROUP BY a WITH ROLLUP", "1,30|2,30|,60"),
            ("SELECT sum(b) FROM 't.csv' GROUP BY a, b WITH ROLLUP", "10|20|30|30|30|60"),
            ("SELECT b FROM 't.csv' WHERE a AND NOT sign(b - 20)", "20"),
            ("SELECT lpad('hi', 15 - b, 'x') || '.' FROM 't.csv' ORDER BY b", "xxxhi.|.|."),
            ("SELECT count(DISTINCT a, s) FROM 't.csv'", "2"),
            ("SELECT b FROM 't.csv' ORDER BY b DESC FETCH FIRST 1 ROW ONLY", "30"),
            ("SELECT GROUP_CONCAT(s ORDER BY s DESC SEPARATOR '-') FROM 't.csv'", "y-x"),
            ("SELECT json_agg(b ORDER BY b) FROM 't.csv'", "\"[10, 20, 30]\""),
            ("SELECT array_agg(b ORDER BY b) FROM 't.csv'", "\"{10,20,30}\""),
            ("SELECT variance(b) FROM 't.csv'", "100"),
            ("SELECT b FROM 't.csv' WHERE b = ANY(ARRAY[20, 5])", "20"),
        ],
    );
}

#[test]
fn functions_give_the_answer_of_the_server_whose_spelling_they_are() {
    assert_rows(
        &Xdb::new(),
        &[
            ("SELECT 10^2, CAST('abc' AS CHAR(1)), 7 DIV 2, MOD(-7, 2), TRUNCATE(1.29, 1)", "8,a,3,-1,1.2"),
            ("SELECT TRUNCATE(9007199254740993, 0), TRUNCATE(1.29e0, 1), sign(-2.5)", "9007199254740993,1.2,-1"),
            ("SELECT extract(hour FROM TIMESTAMP '2024-01-03 05:00:00' - TIMESTAMP '2024-01-01 00:00:00')", "5"),
            (
                r#"SELECT JSON_EXTRACT('{"a": [1, 2]}', '$.a[1]'), '{"a": "x"}' ->> 'a', '{"a": "x"}' ->> '$.a'"#,
                "2,x,x",
            ),
            ("SELECT JSON_OBJECT('a', 1)", r#""{""a"": 1}""#),
            ("SELECT TIMESTAMPDIFF(MONTH, '2024-01-31', '2024-02-29'), LAST_DAY('2024-02-01')", "0,2024-02-29"),
            (
                "SELECT to_char(DATE '2024-02-29', 'DD Mon YYYY'), to_date('29/02/2024', 'DD/MM/YYYY')",
                "29 Feb 2024,2024-02-29",
            ),
            (
                "SELECT STR_TO_DATE('29/02/2024', '%d/%m/%Y'), WEEK('2024-01-07'), DAYOFWEEK('2024-01-07')",
                "2024-02-29,1,1",
            ),
            (
                "SELECT DAYNAME('2024-01-07'), CONVERT_TZ('2024-01-01 20:00:00', '+00:00', '+08:00')",
                "Sunday,2024-01-02 04:00:00",
            ),
            ("SELECT LOCATE('b', 'abc'), UCASE('é'), HEX('a'), HEX(255), FIELD('b', 'a', 'b')", "2,É,61,FF,2"),
            ("SELECT md5('a'), left(sha2('a', 256), 8)", "0cc175b9c0f1b6a831c399e269772661,ca978112"),
            ("SELECT 'abc' REGEXP '^A', '5%' LIKE '5!%' ESCAPE '!', '5x' LIKE '5!%' ESCAPE '!'", "true,true,false"),
        ],
    );
    Xdb::new().run("SELECT 10^2").ok().stderr_has("power(");
}

#[test]
fn a_clause_that_cannot_be_honoured_is_refused_by_name() {
    let db = Db::sqlite();
    db.numbered(1);
    let xdb = with_table().link("a", &db);
    let t = db.table("a", "t");
    for (rest, name) in [
        ("PARTITION (p0), 't.csv' f", "PARTITION"),
        (", 't.csv' f FOR UPDATE", "FOR UPDATE"),
        ("TABLESAMPLE BERNOULLI (1), 't.csv' f", "TABLESAMPLE"),
        (", 't.csv' f ORDER BY a FETCH FIRST 1 ROW WITH TIES", "WITH TIES"),
    ] {
        assert_ne!(xdb.run(&format!("SELECT id FROM {t} {rest}")).stderr_has(name).stdout_is("").code, 0);
    }
    assert_eq!(xdb.csv(&format!("SELECT t.* FROM {t} JOIN 't.csv' f ON f.b = 10")), "id,name\n1,n1\n");
}

#[test]
fn bytes_join_with_the_uuid_that_they_spell() {
    const ID: &str = "0191b2c3-d4e5-4f60-8a7b-9c0d1e2f3a4b";
    let Some((my, pg)) = Db::pair(Engine::MySql, Engine::Postgres) else { return };
    my.exec(&format!("CREATE TABLE t (id binary(16) PRIMARY KEY); INSERT INTO t VALUES (x'{}')", ID.replace('-', "")));
    pg.exec(&format!("CREATE TABLE t (id uuid PRIMARY KEY); INSERT INTO t VALUES ('{ID}')"));
    let [left, right] = [my.table("my", "t"), pg.table("pg", "t")];
    assert_rows(
        &Xdb::new().link("my", &my).link("pg", &pg),
        &[
            (&format!("SELECT y.id FROM {left} x JOIN {right} y ON x.id = y.id"), ID),
            (&format!("SELECT count(*) FROM {right} WHERE id NOT IN (SELECT id FROM {left})"), "0"),
        ],
    );
}

#[test]
fn errors_name_the_place_and_speak_of_sql_types() {
    let xdb = Xdb::new();
    xdb.write("f.csv", "id,price\n1,2.5\n2,n/a\n");
    let words = ["f.csv, line 3", "column price", "'n/a'", "text"];
    xdb.run("SELECT price * 2 FROM 'f.csv'").fails(1, &words).never_says("Utf8").never_says("Int64");
    xdb.run("SELECT id,\n  price,\n  prize + 1\nFROM 'f.csv'").fails(1, &[":3:3:", "prize"]);
    xdb.run("SELECT soundex(price) FROM 'f.csv'").fails(1, &["soundex", "query("]).never_says("cosh");
}

#[test]
fn an_outer_joins_shared_column_has_the_key_of_whichever_side_is_there() {
    let xdb = Xdb::new();
    for (name, text) in [("a", "id,x\n1,a\n2,b\n"), ("b", "y,id\nc,2\nd,3\n"), ("c", "id\n3\n")] {
        xdb.write(&format!("{name}.csv"), text);
    }
    assert_rows(
        &xdb,
        &[
            ("SELECT * FROM 'b.csv' LEFT JOIN 'a.csv' USING (id) ORDER BY id", "2,c,b|3,d,"),
            ("SELECT id, a.id FROM 'a.csv' RIGHT JOIN 'b.csv' USING (id) ORDER BY 1", "2,2|3,"),
            (
                "SELECT * FROM 'a.csv' FULL JOIN 'b.csv' USING (id) FULL JOIN 'c.csv' USING (id) ORDER BY id",
                "1,a,|2,b,c|3,,d",
            ),
            ("SELECT y FROM 'a.csv' FULL JOIN 'b.csv' USING (id) WHERE id > 1 ORDER BY id DESC", "d|c"),
            ("SELECT id, count(*) FROM 'a.csv' FULL JOIN 'b.csv' USING (id) GROUP BY id ORDER BY id", "1,1|2,1|3,1"),
            ("SELECT x FROM 'a.csv' JOIN 'b.csv' USING (id) WHERE id = 2", "b"),
            ("SELECT * FROM 'a.csv' NATURAL LEFT JOIN 'b.csv' ORDER BY x", "1,a,|2,b,c"),
        ],
    );
    for sql in ["SELECT * FROM 'b.csv' NATURAL LEFT JOIN 'a.csv'", "SELECT id FROM 'a.csv' NATURAL FULL JOIN 'b.csv'"] {
        xdb.run(sql).fails(1, &["shared columns", "join with ON"]);
    }
}

#[test]
fn intervals_compare_by_their_length() {
    assert_rows(
        &with_table(),
        &[
            ("SELECT INTERVAL '96 hours' > INTERVAL '3 days', INTERVAL '1 month' > INTERVAL '40 days'", "true,false"),
            (
                "SELECT b FROM 't.csv' WHERE TIMESTAMP '2024-01-16' - TIMESTAMP '2024-01-01' > b * INTERVAL '1 day'",
                "10",
            ),
            ("SELECT b FROM 't.csv' WHERE b * INTERVAL '12 hours' BETWEEN INTERVAL '6 days' AND '10 days'", "20"),
            ("SELECT b FROM 't.csv' ORDER BY a * INTERVAL '1 day' - b * INTERVAL '3 hours'", "30|20|10"),
            ("SELECT DATE_ADD(DATE '2024-01-01', INTERVAL t.b DAY) FROM 't.csv' t WHERE a = 2", "2024-01-31"),
        ],
    );
}

#[test]
fn a_filter_that_is_simplified_after_its_pushdown_still_applies() {
    for db in Db::each(SQL_ENGINES) {
        db.exec("CREATE TABLE t (k int); INSERT INTO t VALUES (1), (NULL)");
        let sql = format!("SELECT count(*) FROM {}, 't.csv' WHERE k IN (k, 5) AND b = 10", db.table("a", "t"));
        assert_rows(&with_table().link("a", &db), &[(&sql, "1")]);
    }
}
