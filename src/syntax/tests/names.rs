use super::*;

fn tables(fragment: &Fragment) -> String {
    let spell = |name: &TableName| {
        let parts = name.link.iter().chain(&name.database).chain([&name.table]);
        parts.map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
    };
    fragment.tables().iter().map(spell).collect::<Vec<_>>().join(" ")
}

/// `l` is a link, and `a.b.c` a column.
#[test]
fn tables_are_found_where_a_table_can_stand() {
    for (text, expected) in [
        (
            "SELECT a.b.c, d.t.* FROM l.d.t x JOIN d.u ON a.b.c = f(1, a.b.c), v WHERE a.b.c IN (SELECT 1 FROM l.d.w)",
            "l.d.t d.u v l.d.w",
        ),
        (
            "SELECT EXTRACT(day FROM a.b.c), 1 IS DISTINCT FROM a.b.c FROM l.d.t ORDER BY 1, a.b.c FOR UPDATE OF a.b.c",
            "l.d.t",
        ),
        (
            "SELECT * FROM (l.d.t, l.d.u) LEFT JOIN (SELECT a, b FROM l.d.v) s USING (a, b), LATERAL f(x) y",
            "l.d.t l.d.u l.d.v",
        ),
        ("SELECT STRAIGHT_JOIN a FROM l.d.t USE INDEX FOR ORDER BY (i) STRAIGHT_JOIN l.d.u", "l.d.t l.d.u"),
        ("WITH w AS (SELECT * FROM w), x (a) AS (TABLE l.d.t) SELECT * FROM w, x", "w l.d.t"),
        ("WITH RECURSIVE w AS (SELECT 1 UNION SELECT 1 FROM w) SELECT * FROM w", ""),
        ("WITH w AS (SELECT * FROM l.d.u) DELETE FROM l.d.t USING w, l.d.v", "l.d.t l.d.u l.d.v"),
        (
            "INSERT INTO l.d.t WITH w AS (SELECT 1) SELECT * FROM w, l.d.u ON DUPLICATE KEY UPDATE a.b.c = 1, a.b.c = 2",
            "l.d.t l.d.u",
        ),
        ("SELECT 1 FROM l.d.t JOIN l.d.u ON share = 1 JOIN l.d.v ON 1, l.d.w", "l.d.t l.d.u l.d.v l.d.w"),
        ("INSERT LOW_PRIORITY l.d.t (a) VALUES (1), (2)", "l.d.t"),
        ("INSERT OR REPLACE INTO l.d.t VALUES (replace(a, 'x', 'y'))", "l.d.t"),
        ("UPDATE ONLY l.d.t, l.d.u SET a.b.c = 1, b = 2 FROM l.d.v RETURNING a, b", "l.d.t l.d.u l.d.v"),
        ("DELETE x FROM l.d.t x JOIN l.d.u USING (a)", "l.d.t l.d.u"),
        ("DELETE FROM x USING l.d.t AS x, l.d.u", "l.d.t l.d.u"),
        ("DELETE a, b FROM l.d.t USING TIMESTAMP 1 WHERE k = 1", "l.d.t"),
        (
            "MERGE INTO l.d.t USING l.d.u ON a.b.c WHEN MATCHED THEN UPDATE SET a = 1, b = 2 WHEN NOT MATCHED THEN INSERT VALUES (1)",
            "l.d.t l.d.u",
        ),
        (
            "CREATE TABLE IF NOT EXISTS l.d.t (a int REFERENCES l.d.u (a) ON DELETE CASCADE ON UPDATE RESTRICT, LIKE l.d.v)",
            "l.d.t l.d.u l.d.v",
        ),
        ("CREATE VIEW l.d.v AS WITH w AS (SELECT 1) SELECT a.b.c FROM w, l.d.t", "l.d.v l.d.t"),
        ("CREATE UNIQUE INDEX i ON l.d.t USING btree (a)", "l.d.t"),
        ("CREATE TABLE l.d.p PARTITION OF l.d.t FOR VALUES FROM (1) TO (2)", "l.d.p l.d.t"),
        ("CREATE TRIGGER g AFTER UPDATE OF a ON l.d.t BEGIN INSERT INTO log VALUES (a.b.c); END", "l.d.t"),
        ("ALTER TABLE l.d.t ADD a int, RENAME TO l.d.u", "l.d.t l.d.u"),
        ("ALTER SEQUENCE s OWNED BY a.b.c", ""),
        ("DROP TABLE IF EXISTS l.d.t, u CASCADE", "l.d.t u"),
        ("TRUNCATE l.d.t, u", "l.d.t u"),
        ("RENAME TABLE l.d.t TO l.d.u, l.d.v TO l.d.w", "l.d.t l.d.u l.d.v l.d.w"),
        ("LOCK TABLES l.d.t READ, l.d.u WRITE", "l.d.t l.d.u"),
        ("VACUUM (ANALYZE) l.d.t", "l.d.t"),
        ("ANALYZE TABLE l.d.t", "l.d.t"),
        ("GRANT SELECT, UPDATE ON l.d.* TO app", "l.d.*"),
        ("CALL l.d.p(a.b.c)", "l.d.p"),
        ("COMMENT ON COLUMN a.b.c IS 'x'", ""),
        ("COMMENT ON COLUMN l.d.t.c IS 'x'", "l.d.t"),
        ("SHOW CREATE TABLE l.d.t", "l.d.t"),
        ("SHOW INDEX FROM l.d.t", "l.d.t"),
        ("SHOW TABLE STATUS", ""),
        ("EXPLAIN (FORMAT JSON) UPDATE l.d.t SET a.b.c = 1", "l.d.t"),
        ("COPY l.d.t FROM '/x'", "l.d.t"),
        ("SET @a = (SELECT 1 FROM l.d.2024_t)", "l.d.2024_t"),
        ("SELECT l.d.t.c, l.d.t.* FROM l.d.t", "l.d.t"),
    ] {
        let fragment = sql(parse(text));
        assert_eq!(tables(&fragment), expected, "{text}");
        assert_eq!(fragment.render(&dialect("mysql")).unwrap(), text.replace("l.d.", "d."));
        assert!(!fragment.reads_files(), "{text}");
    }
}

#[test]
fn a_name_in_doubt_is_refused() {
    assert_refused(parse_with("FROBNICATE l.d.t", "none", &[]), "1:12: cannot tell whether l.d.t");
    assert_refused(parse_with("SELECT * FROM a.b.c.d", "none", &[]), "at most three parts");
}

#[test]
fn quoted_parts_are_quoted_in_the_way_of_their_server() {
    for rules in RULES {
        let render = |server| render("SELECT `a` FROM \"l\".`D \"b`.\"T``\", l.Db.订单", rules, server, &[]).unwrap();
        assert_eq!(render("mysql"), "SELECT `a` FROM `D \"b`.`T`````, Db.订单");
        assert_eq!(render("postgres"), "SELECT \"a\" FROM \"D \"\"b\".\"T``\", Db.订单");
    }
    let index = render("CREATE INDEX i ON l.main.t (a)", "none", "sqlite", &[]);
    assert_eq!(index.unwrap(), "CREATE INDEX i ON t (a)");
}

#[test]
fn the_engine_gets_standard_quoting() {
    let text = "SELECT 'it\\'s\\n', \"${v}\", 5--1 # note\nFROM \"l\".`d`.t, 'a.csv'";
    let fragment = sql(parse_with(text, "mysql", &[("v", "a\\'")]).unwrap());
    assert_eq!(fragment.render_for_engine().unwrap(), "SELECT 'it''s\n', 'a\\''', 5- -1 FROM \"l\".\"d\".t, 'a.csv'");
    assert!(fragment.reads_files() && sql(parse("SELECT * FROM t JOIN READ_CSV('a')")).reads_files());
    assert_eq!(sql(parse("SELECT E'\\x41\\u4e00\\'', $a$'$a$")).render_for_engine().unwrap(), "SELECT  'A一''', ''''");
}
