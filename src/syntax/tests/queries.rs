use super::*;

fn select(text: &str) -> Select {
    Select::find(text, &dialect("mysql")).unwrap()
}

#[test]
fn a_predicate_joins_the_whole_condition() {
    for (text, expected) in [
        (
            "SELECT a FROM t WHERE a OR b IS NULL -- c\nFOR UPDATE",
            "SELECT a FROM t WHERE (a OR b IS NULL) AND k < 5 -- c\nFOR UPDATE",
        ),
        ("SELECT*FROM`t`LIMIT 1", "SELECT*FROM`t` WHERE k < 5 LIMIT 1"),
        ("SELECT a FROM t WHERE'a'", "SELECT a FROM t WHERE ('a') AND k < 5"),
    ] {
        assert_eq!(select(text).with_predicate("k < 5", true), expected);
    }
    let filtered = select("SELECT a FROM t WHERE b > 1 ALLOW FILTERING").with_predicate("k < 5", false);
    assert_eq!(filtered, "SELECT a FROM t WHERE b > 1 AND k < 5 ALLOW FILTERING");
    assert_eq!(select("SELECT*FROM t").with_items("k"), "SELECT k FROM t");
    assert_eq!(select("SELECT DISTINCT a FROM t").with_more_items("k"), "SELECT DISTINCT a, k FROM t");
}

#[test]
fn items_lose_their_aliases() {
    let query = select(
        "SELECT d.t.*, t.`a` b, a + 1 AS c, f(a, b) d, a + INTERVAL b DAY, NULL, NOT a FROM d.t x FORCE INDEX (i)",
    );
    let spell = |item: &SelectItem| match item {
        SelectItem::Star { qualifier } => format!("{qualifier:?}"),
        SelectItem::Expression { text, column } => format!("{text}|{}", column.as_ref().map_or("", |name| &name.text)),
    };
    let items: Vec<_> = query.items().iter().map(spell).collect();
    assert_eq!(items, ["Some(\"d.t\")", "t.`a`|a", "a + 1|", "f(a, b)|", "a + INTERVAL b DAY|", "NULL|", "NOT a|"]);
    assert_eq!(query.table().map(|(database, table)| (&*database.unwrap().text, &*table.text)), Some(("d", "t")));
    assert_eq!(query.source(), Some("d.t x FORCE INDEX (i)"));
}

#[test]
fn only_a_row_by_row_query_can_be_split() {
    for (rest, obstacle) in [
        ("a, upper(b) FROM t WHERE c IN (SELECT max(c) FROM u) FOR UPDATE", None),
        ("a FROM t, u", Some("a join")),
        ("a FROM (SELECT 1) t", Some("a source that is not one table")),
        ("a FROM t LIMIT 1", Some("LIMIT")),
        ("DISTINCT a FROM t", Some("DISTINCT")),
        ("a FROM t GROUP BY a", Some("GROUP BY")),
        ("a FROM t ORDER BY a", Some("ORDER BY")),
        ("rank() OVER w FROM t", Some("a window")),
        ("abs(mine(a)) FROM t", Some("an aggregate, or a function that could be one")),
        ("@n := @n + 1 FROM t", Some("an assignment to a user variable")),
    ] {
        assert_eq!(select(&format!("SELECT {rest}")).obstacle_to_splitting(), obstacle, "{rest}");
    }
    assert!(Select::find("SELECT 1 UNION SELECT 2", &dialect("mysql")).is_none());
}

#[test]
fn a_column_is_pinned_only_by_a_term_that_every_row_meets() {
    let pinned = |condition| {
        let columns = select(&format!("SELECT * FROM t WHERE {condition}")).pinned_columns();
        columns.into_iter().map(|name| name.text).collect::<Vec<_>>()
    };
    assert_eq!(pinned("a = 1 AND b BETWEEN 1 AND c = 1 AND t.d IN (1) AND e >= 1"), ["a", "d"]);
    assert!(pinned("a = 1 AND b = 1 OR c").is_empty());
    assert!(select("SELECT * FROM t WHERE TOKEN(a) > 1").condition_calls("token"));
}

#[test]
fn only_a_star_in_the_code_selects_columns() {
    for (text, selects_star) in [
        ("SELECT a FROM t UNION SELECT * FROM u", true),
        ("WITH c AS (SELECT t.* FROM t) SELECT a FROM c", true),
        ("SELECT DISTINCT ON (a) * /* all */ FROM t", true),
        ("SELECT 'it\\'s' UNION (TABLE t)", true),
        ("/* every column */ TABLE t", true),
        ("SELECT count(*), a * b FROM t", false),
        ("SELECT 'a, *' /* A sentence. */ FROM t", false),
    ] {
        assert_eq!(may_select_star(text, &dialect("mysql")), selects_star, "{text}");
    }
}
