//! Tab, and `xdb completions`.

use super::shop;
use super::terminal::Terminal;
use crate::support::{Db, Engine, Proxy, Xdb, wait_until};

#[test]
fn tab_completes_what_belongs_at_the_cursor() {
    let (_db, xdb) = shop();
    xdb.write("night run.sql", "");
    let mut terminal = Terminal::start(&xdb);
    terminal.run("\\set cutoff 1");
    for (keys, line) in [
        ("sele", "select"),
        ("SELECT * FROM sh", "FROM shop."),
        ("SELECT * FROM shop.", "FROM shop.main."),
        ("SELECT * FROM shop.main.or", "shop.main.orders"),
        ("SELECT * FROM shop.main.li", "shop.main.\"line items\""),
        ("SELECT * FROM shop.main.orders AS o WHERE o.cu", "o.customer"),
        ("SELECT  FROM shop.main.orders\x01\x1bf\x06pr", "SELECT price FROM shop.main.orders"),
        ("SELECT '${cu", "'${cutoff}"),
        ("INSERT INTO t SELECT 1 OPTIONS (round = true, chan", "channels ="),
        ("CREATE LINK a AS 'x' OPTIONS (read_", "read_only ="),
        ("SET xdb.max_err", "xdb.max_errors ="),
        ("SELECT * FROM 'nig", "'night run.sql"),
        ("\\i nig", "\\i night run.sql"),
        ("sour", "source"),
        ("source nig", "source night run.sql"),
        ("DESCRIBE 'nig", "'night run.sql"),
        ("\\dt+ shop.main.or", "\\dt+ shop.main.orders"),
        ("\\x a", "\\x auto"),
        ("\\conn", "\\conninfo"),
        ("\\tim", "\\timing"),
        ("\\format mar", "\\format markdown"),
        ("\\c s", "\\c shop"),
    ] {
        terminal.completes(keys, line);
    }
    terminal.run("USE shop; CREATE TABLE refunds (reason TEXT);");
    terminal.completes("\\d ref", "\\d refunds");
    terminal.completes("SELECT 1 FROM orders o, refunds r WHERE r.", "r.reason");
    terminal.completes("UPDATE orders SET cu", "SET customer");
}

#[test]
fn a_dead_link_does_not_freeze_typing() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let proxy = Proxy::new(&db);
    proxy.freeze();
    let xdb = Xdb::new();
    let mut terminal = Terminal::start(&xdb);
    terminal.run(&format!("CREATE LINK dead AS '{}' OPTIONS (connect_timeout = '1h');", proxy.url()));
    terminal.send("SELECT * FROM dead.\tstill_typing");
    terminal.wait_for_line("xdb> SELECT * FROM dead.still_typing");
    wait_until("the catalog was asked for", || proxy.connections() > 0);
}

#[test]
fn completions_are_printed_for_each_shell() {
    for shell in ["bash", "zsh", "fish"] {
        Xdb::new().args(["completions", shell]).run().ok().stdout_has("dry-run");
    }
}
