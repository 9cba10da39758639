//! The backslash commands.

use super::shop;
use super::terminal::Terminal;
use crate::support::Xdb;

#[test]
fn commands_show_the_catalog_and_help() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::with_env(&xdb, &[("PAGER", "")]);
    for (input, output) in [
        ("\\?", "\\watch [SECONDS]"),
        ("\\h archive", "ARCHIVE FROM link.db.table"),
        ("\\l", "│ shop │"),
        ("\\l shop", "│ main "),
        ("\\dt", "\\c LINK chooses one"),
        ("\\dt shop.main", "│ line items │"),
        ("\\c shpo", "did you mean shop?"),
        ("\\c shop", "shop.main>"),
        ("\\c main", "shop.main>"),
        ("\\d orders;", "│ customer │"),
        ("\\d order", "did you mean orders?"),
        ("\\conninfo", "server: sqlite 3."),
        ("\\echo 'day ${nothing}'", "variable nothing is not defined"),
        ("SELECT * FROM read_csv('-');", "only a script from -c or -f can read it"),
        ("\\nothing", "there is no command \\nothing"),
        ("\\i", "usage: \\i FILE"),
    ] {
        terminal.expect(input, output);
    }
}

#[test]
fn commands_change_how_and_where_results_are_shown() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("\\c shop");
    terminal.expect("SELECT price FROM orders\\G", "price: 20");
    terminal.expect("SELECT price FROM orders\\g", "│    20 │");
    terminal.run("\\x");
    terminal.expect("SELECT id FROM orders;", "id: 2");
    terminal.run("\\format csv");
    terminal.run("\\timing");
    terminal.expect("SELECT id, price FROM orders;", "2,20\ntime: ");
    terminal.run("\\o out.csv");
    assert!(!terminal.run("SELECT * FROM orders;").contains("张三"));
    terminal.run("\\o");
    terminal.expect("SELECT * FROM orders;", "张三");
    assert_eq!(xdb.read("out.csv"), "id,customer,price\n1,张三,10\n2,,20\n");
}

#[test]
fn a_file_runs_with_the_shells_variables() {
    let (db, xdb) = shop();
    xdb.write("add.sql", "\\c shop\nINSERT INTO orders (customer) VALUES ('${name}')");
    xdb.write("bad.sql", "SELECT 1;\nSELECT * FROM ordrs;\nDELETE FROM orders WHERE id > 0;");
    xdb.write("self.sql", "\\i self.sql");
    let mut terminal = Terminal::start(&xdb);
    terminal.run("\\set name O'Brien");
    terminal.run("\\i add.sql");
    terminal.expect("\\i bad.sql", "bad.sql:2:15");
    terminal.expect("\\i self.sql", "nested more than 16 deep");
    assert_eq!(db.value("SELECT customer FROM orders WHERE id = 3"), "O'Brien");
}

#[test]
fn source_runs_a_file_and_echo_shows_no_secret() {
    let (db, xdb) = shop();
    xdb.write("add one.sql", "INSERT INTO orders (price) VALUES (1);\n\\echo added for ${name} ${db_pass}");
    let mut terminal = Terminal::start(&xdb);
    terminal.run("\\set name Bo");
    terminal.run("\\set db_pass hunter2");
    for input in ["USE shop; source add one.sql", "SOURCE 'add one.sql';", "\\. add one.sql"] {
        terminal.expect(input, "added for Bo ***\n");
    }
    assert_eq!(db.count("orders"), 5);
}

#[test]
fn a_long_value_is_cut_short_only_in_a_table_on_the_terminal() {
    let xdb = Xdb::new();
    let query = "SELECT repeat('x', 600) || 'y' AS v";
    let mut terminal = Terminal::start(&xdb);
    let screen = terminal.run(&format!("{query};"));
    assert!(screen.contains("… [101 more characters]") && screen.contains("1 long value cut short"), "{screen}");
    terminal.expect(&format!("{query}\\G"), "xy");
    terminal.run("\\x auto");
    terminal.expect("SELECT 42 AS v;", "│ 42 │");
    terminal.expect("SELECT repeat('x', 90) AS v;", "v: xxx");
    terminal.run("\\o out.txt");
    terminal.run(&format!("{query};"));
    let whole = format!("│ {}y │", "x".repeat(600));
    assert!(xdb.read("out.txt").contains(&whole));
    xdb.run(query).ok().stdout_has(&whole);
}

#[test]
fn the_last_statement_can_be_edited_and_watched() {
    let (db, xdb) = shop();
    xdb.write("edit.sh", "text=$(sed s/count/sum/ \"$1\"); echo \"$text\" >\"$1\"");
    let mut terminal = Terminal::with_env(&xdb, &[("EDITOR", "sh edit.sh")]);
    terminal.run("SELECT count(price) FROM shop.main.orders;");
    terminal.enter("\\e");
    terminal.wait_for_line("xdb> SELECT sum(price) FROM shop.main.orders;");
    terminal.send("\r");
    terminal.wait_for(" 30 │");
    terminal.wait_for_prompt();
    terminal.enter("\\watch 0.1");
    terminal.wait_for("every 100ms");
    db.exec("UPDATE orders SET price = 50");
    terminal.wait_for(" 100 │");
    terminal.send("\x03");
    assert!(!terminal.wait_for_prompt().contains("error"));
}

#[test]
fn each_input_has_its_own_clock() {
    let (_db, xdb) = shop();
    let mut terminal = Terminal::start(&xdb);
    terminal.run("LET a = now(6);");
    terminal.run("LET b = now(6);");
    terminal.expect("SELECT '${a}' <> '${b}' AS moved;", "true");
}
