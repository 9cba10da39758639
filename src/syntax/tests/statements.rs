use super::*;

#[test]
fn a_servers_look_alike_is_left_to_it() {
    for text in [
        "SHOW TABLES LIKE 'a%'",
        "SHOW DATABASES LIKE 'a'",
        "DESCRIBE KEYSPACES",
        "DESCRIBE TABLE x",
        "DESC t c",
        "EXPLAIN (FORMAT JSON) SELECT 1",
        "EXPLAIN QUERY PLAN SELECT 1",
        "EXPLAIN FORMAT=JSON SELECT 1",
        "COPY t FROM 'a'",
        "COPY (SELECT 1) TO STDOUT",
        "COPY (SELECT 1) TO '/a' WITH CSV",
        "CREATE TABLE t (a int)",
        "CREATE TABLE t (LIKE u)",
        "CREATE TABLE t AS SELECT 1 WITH NO DATA",
        "INSERT INTO t (a) VALUES (1)",
        "INSERT LOW_PRIORITY INTO t SELECT 1",
        "INSERT INTO t SELECT 1 RETURNING a",
        "OPTIMIZE LOCAL TABLE t",
        "CREATE SERVER s FOREIGN DATA WRAPPER w OPTIONS (host 'a')",
        "SET xdb = 1",
        "SET a.b = 1",
    ] {
        assert!(matches!(parse(text), Statement::Sql(_)), "{text}");
    }
}

#[test]
fn a_fault_in_a_statement_of_xdbs_is_named_with_its_place() {
    for (text, message) in [
        ("LET a 1", "1:7: expected '=', found 1"),
        ("LET a =", "1:8: expected an expression"),
        ("LET a = 1\nLET b = 2", "2:1: expected the end of the statement"),
        ("CREATE LINK a 'x'", "1:15: expected AS"),
        ("CREATE LINK a AS 'x' OPTIONS (a = 1 b = 2)", "1:37: expected ',' or ')'"),
        ("SET xdb.channels 4", "1:18: expected '='"),
        ("ARCHIVE FROM l.d.t INTO m.d.t", "1:20: expected WHERE"),
        ("ARCHIVE FROM l.d.t WHERE a) OR (b INTO m.d.t", "1:27: this parenthesis closes nothing"),
        ("INSERT INTO t SELECT 1 OPTIONS (a = 1, A = 2)", "1:40: the option a is given twice"),
        ("INSERT INTO t SELECT 1 OPTIONS (a = 1) x", "1:40: expected the end"),
        ("INSERT INTO t SELECT 1 OPTIONS (channels 4)", "1:42: expected '='"),
        ("VERIFY a AGAINST (1)", "1:19: expected a query"),
        ("ASSERT a, b", "1:11: expected a message"),
        ("TASK a AFTER", "1:13: expected a task's name"),
    ] {
        assert_refused(parse_with(text, "none", &[]), message);
    }
}

#[test]
fn an_insert_is_cut_into_its_parts() {
    let text = "INSERT IGNORE INTO `b`.`d`.`t` (`Id`, n) SELECT /*+ h */ `id` FROM a.s.options /*!80000 FOR SHARE */ -- c\n\
                ON CONFLICT (id) DO NOTHING OPTIONS (Channels = -4, f = 'it''s', round = true)";
    let Statement::Insert(insert) = parse(text) else { panic!() };
    assert_eq!(insert.verb, InsertVerb::InsertIgnore);
    let columns: Vec<_> = insert.columns.iter().map(|name| (name.text.as_str(), name.quoted)).collect();
    assert_eq!(columns, [("Id", true), ("n", false)]);
    let options: Vec<_> = insert.options.iter().map(|option| format!("{}={}", option.name, option.value)).collect();
    assert_eq!(options, ["channels=-4", "f=it's", "round=true"]);
    let rendered = |fragment: &Fragment| fragment.render(&dialect("mysql")).unwrap();
    assert_eq!(rendered(&insert.query), "SELECT /*+ h */ `id` FROM s.options /*!80000 FOR SHARE */");
    assert_eq!(rendered(&insert.upsert.unwrap()), "ON CONFLICT (id) DO NOTHING");
    assert!(rendered(&insert.whole).ends_with("-- c\nON CONFLICT (id) DO NOTHING"));
}

#[test]
fn a_lone_subquery_can_be_taken_out() {
    let inner = |text| {
        let Statement::Let { expression, .. } = parse(text) else { panic!() };
        expression.as_subquery().map(|query| query.render(&dialect("mysql")).unwrap())
    };
    assert_eq!(inner("LET a = (SELECT max(id) FROM l.d.t)").as_deref(), Some("SELECT max(id) FROM d.t"));
    assert_eq!(inner("LET a = (SELECT 1) + (SELECT 2)"), None);
}

#[test]
fn an_effect_is_read_from_the_tokens() {
    for (text, effect) in [
        ("(SELECT replace(a, 'b', 'c') FROM t FOR UPDATE)", Effect::Query),
        ("SELECT * FROM t FOR NO KEY UPDATE SKIP LOCKED", Effect::Query),
        ("WITH d AS (DELETE FROM t RETURNING a) SELECT * FROM d", Effect::Other),
        ("WITH d AS (SELECT 1) UPDATE t SET a = 1", Effect::Other),
        ("SELECT 1 INTO @a", Effect::Session),
        ("SELECT 1 INTO t", Effect::Other),
        ("EXPLAIN (ANALYZE) DELETE FROM t", Effect::Other),
        ("EXPLAIN QUERY PLAN DELETE FROM t", Effect::Inspect),
        ("/*!40101 SET NAMES utf8 */", Effect::Session),
        ("SET @a = 1, @@global.b = 2", Effect::Other),
        ("SET STATEMENT a = 1 FOR DELETE FROM t", Effect::Other),
        ("start transaction read only", Effect::Begin),
        ("BEGIN BATCH DELETE FROM t; APPLY BATCH", Effect::Other),
        ("END", Effect::Commit),
        ("ROLLBACK", Effect::Rollback),
        ("ROLLBACK WORK TO s", Effect::Savepoint),
        ("UPDATE t SET a = (SELECT 1 WHERE b)", Effect::Update { has_where: false }),
        ("DELETE FROM t WHERE a", Effect::Delete { has_where: true }),
    ] {
        assert_eq!(sql(parse(text)).effect(), effect, "{text}");
    }
    assert!(sql(parse("CREATE TEMP TABLE t (a int)")).may_change_session());
    assert!(!sql(parse("DELETE FROM t WHERE a = '@'")).may_change_session());
}
