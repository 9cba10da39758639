//! Long results.

use super::shop;
use super::terminal::Terminal;

/// Shows four lines, and ends at Enter.
const PAGER: (&str, &str) = ("PAGER", "head -n 4; echo MORE; read -r key </dev/tty");

fn numbers(condition: &str) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n {condition}) SELECT i FROM n;")
}

#[test]
fn an_endless_result_shows_at_once_and_ends_quietly_with_the_pager() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::with_env(&xdb, &[PAGER]);
    assert!(!terminal.run("USE shop; SELECT * FROM orders;").contains("MORE"));
    terminal.enter(&numbers(""));
    terminal.wait_for(" 1 │\nMORE");
    terminal.send("\r");
    assert!(!terminal.wait_for_prompt().contains("error"));
    terminal.expect("SELECT * FROM orders;", "(2 rows)");
}

#[test]
fn closing_the_pager_does_not_cancel_a_write() {
    let (db, xdb) = shop();
    let mut terminal = Terminal::with_env(&xdb, &[PAGER]);
    terminal.run("USE shop;");
    let rows = numbers("WHERE i < 20000").replace(';', "");
    terminal.enter(&format!("INSERT INTO orders (price) {rows} RETURNING id;"));
    terminal.wait_for("MORE");
    terminal.send("\r");
    terminal.wait_for_prompt();
    assert_eq!(db.count("orders"), 20_002);
}

#[test]
fn a_pager_that_cannot_run_is_reported_and_then_left_out() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::with_env(&xdb, &[("PAGER", "./no-such-pager")]);
    terminal.run("USE shop;");
    terminal.expect(&numbers("WHERE i < 100"), "cannot be run");
    terminal.expect(&numbers("WHERE i < 100"), "(100 rows)");
}
