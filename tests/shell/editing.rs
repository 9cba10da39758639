//! Typing, pasting, confirming, the history, and leaving.

use std::os::unix::fs::PermissionsExt;

use super::shop;
use super::terminal::Terminal;
use crate::support::Xdb;

#[test]
fn a_first_start_says_how_to_add_a_link() {
    let xdb = Xdb::new();
    let mut terminal = Terminal::start(&xdb);
    terminal.wait_for("CREATE LINK shop AS");
    terminal.run("CREATE LINK notes AS 'sqlite:notes.db?mode=rwc'; USE notes;");
    terminal.wait_for_line("notes.main>");
    terminal.send("\x04");
    assert!(terminal.exit().success());
}

#[test]
fn a_statement_runs_at_its_semicolon_and_comes_back_whole() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.expect("SELECT customer || ';' AS c\rFROM shop.main.orders\rWHERE id = 1;", "│ 张三; │");
    terminal.expect("\x1b[A\x7f\x7f2;", "│ NULL │");
    terminal.send("DELETE FROM shop.main.orders\r\x03");
    terminal.wait_for("DELETE");
    terminal.wait_for_prompt();
    terminal.expect("SELECT 40 + count(*) FROM shop.main.orders;", " 42 │");
}

#[test]
fn a_command_does_not_run_the_unfinished_statement_before_it() {
    let (db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("\\c shop");
    terminal.enter("DELETE FROM orders WHERE price > 0\r\\d orders");
    terminal.wait_for("PRIMARY KEY (id)\nshop.main> DELETE FROM orders WHERE price > 0");
    terminal.send("AND id = 2;\r");
    terminal.wait_for("1 row deleted");
    assert_eq!(db.rows("SELECT id FROM orders"), ["1"]);
}

#[test]
fn keywords_are_coloured_unless_no_color_is_set() {
    for (variables, is_plain) in [(&[][..], false), (&[("NO_COLOR", "1")][..], true)] {
        let mut terminal = Terminal::with_env(&Xdb::new(), variables);
        terminal.run("SELECT 1;");
        assert_eq!(terminal.screen().cell(0, 5).unwrap().fgcolor() == vt100::Color::Default, is_plain);
    }
}

#[test]
fn a_pasted_runbook_stops_at_its_first_failure() {
    let runbook = "USE shop;\r-- it's a runbook\rINSERT INTO orders (id) VALUES (3);\rINSERT INTO orders (id) VALUES (3);\r\
                   DELETE FROM orders WHERE id > 0;";
    for (start, end) in [("\x1b[200~", "\x1b[201~"), ("", "")] {
        let (db, xdb) = shop();
        let mut terminal = Terminal::start(&xdb);
        terminal.enter(&format!("{start}{runbook}{end}"));
        terminal.wait_for("UNIQUE");
        terminal.wait_for_prompt();
        terminal.expect("SELECT 40 + count(*) FROM orders;", " 43 │");
        assert_eq!(db.count("orders"), 3);
    }
}

#[test]
fn destructive_statements_ask_first() {
    let (db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("USE shop;");
    for (sql, answer) in [
        ("DROP TABLE orders;", "\r"),
        ("DELETE FROM orders;", "n\r"),
        ("UPDATE orders SET price = 0;", "\x03"),
        ("WITH few AS (SELECT 1 WHERE true) DELETE FROM orders;", "n\r"),
        ("EXPLAIN ANALYZE UPDATE orders SET price = 0;", "n\r"),
    ] {
        terminal.enter(sql);
        terminal.wait_for("on link shop. Run it? [y/N]");
        terminal.send(answer);
        assert!(terminal.wait_for_prompt().contains("nothing was run"));
    }
    assert_eq!(db.value("SELECT sum(price) FROM orders"), "30");
    terminal.enter("DELETE FROM orders;");
    terminal.wait_for("[y/N]");
    terminal.send("y\r");
    terminal.wait_for("2 rows deleted");
    assert_eq!(db.count("orders"), 0);
}

#[test]
fn the_history_lasts_is_private_and_holds_no_password() {
    let xdb = Xdb::new();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("SELECT 6 * 7 AS answer;");
    terminal.run("\\set db_pass hunter2");
    assert!(!terminal.run("\\set").contains("hunter2"));
    terminal.run("CREATE LINK a AS 'mysql://app:hunter2@localhost/shop';");
    terminal.enter("exit");
    assert!(terminal.exit().success());
    let path = xdb.state_dir().join("history");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let history = std::fs::read_to_string(path).unwrap();
    assert!(history.contains("app:***@localhost") && !history.contains("hunter2"), "{history}");
    let mut terminal = Terminal::start(&xdb);
    terminal.expect("\x12answer", " 42 │");
    terminal.expect("\x12LINK", "left out a password");
}

#[test]
fn leaving_rolls_back_and_says_so() {
    let (db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("USE shop; BEGIN; DELETE FROM orders WHERE id = 1;");
    terminal.wait_for_line("shop.main*>");
    terminal.enter("\\q");
    terminal.wait_for("the open transaction on shop was rolled back");
    assert!(terminal.exit().success());
    assert_eq!(db.count("orders"), 2);
}

#[test]
fn losing_the_terminal_ends_the_shell_without_a_panic() {
    let mut terminal = Terminal::start(&Xdb::new());
    terminal.hang_up();
    assert!(matches!(terminal.exit().code(), Some(0 | 129)));
}
