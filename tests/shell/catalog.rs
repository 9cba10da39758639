//! `\d`, and the commands that list what a link has.

use super::shop;
use super::terminal::Terminal;
use crate::support::{Db, Engine, Xdb};

const SERVERS: &[Engine] = &[
    Engine::MariaDb,
    Engine::MySql,
    Engine::MySql57,
    Engine::MySql80,
    Engine::Postgres,
    Engine::Postgres11,
    Engine::Postgres18,
];

/// A shell with link `a` in use.
struct Shell {
    xdb: Xdb,
    terminal: Terminal,
}

impl Shell {
    fn on(url: impl AsRef<str>) -> Self {
        let xdb = Xdb::new().link("a", url);
        let mut terminal = Terminal::start(&xdb);
        terminal.run("\\c a");
        Self { xdb, terminal }
    }

    /// The output goes through a file, which has no width and no height.
    #[track_caller]
    fn output(&mut self, command: &str) -> String {
        self.terminal.run("\\o out.txt");
        let screen = self.terminal.run(command);
        assert!(!screen.contains("error"), "{screen}");
        self.xdb.read("out.txt")
    }

    #[track_caller]
    fn shows(&mut self, command: &str, parts: &[&str]) -> String {
        let output = self.output(command);
        for part in parts {
            assert!(output.contains(part), "no {part:?} in:\n{output}");
        }
        output
    }

    #[track_caller]
    fn csv(&mut self, command: &str) -> String {
        self.terminal.run("\\format csv");
        self.output(command)
    }
}

fn create_family(db: &Db) {
    db.exec(
        "CREATE TABLE parent (a int NOT NULL, b int NOT NULL, PRIMARY KEY (b, a));
         CREATE TABLE child (id integer PRIMARY KEY, x int, y int, state varchar(9) DEFAULT 'fresh',
           CONSTRAINT to_parent FOREIGN KEY (y, x) REFERENCES parent (b, a) ON DELETE CASCADE ON UPDATE SET NULL);
         CREATE UNIQUE INDEX pair ON child (state, x);
         CREATE VIEW recent AS SELECT id FROM child",
    );
    db.exec(if db.engine.is_mysql() {
        "CREATE TRIGGER stamp BEFORE INSERT ON child FOR EACH ROW SET NEW.x = 1"
    } else if db.engine.is_postgres() {
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TRIGGER stamp BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION f()"
    } else {
        "CREATE TRIGGER IF NOT EXISTS main.stamp BEFORE INSERT ON child BEGIN SELECT 1; END"
    });
}

#[track_caller]
fn check_family(shell: &mut Shell) -> String {
    let reference = "(y, x) REFERENCES parent (b, a) ON DELETE CASCADE ON UPDATE SET NULL\n";
    shell.shows("\\d parent", &["PRIMARY KEY (b, a)\n", &format!("child {reference}")]);
    shell.shows("\\d recent", &["recent (view)", "│ id "]);
    shell.shows("\\di pa*", &["PRIMARY KEY (b, a)", "UNIQUE (state, x)"]);
    let sizes = shell.shows("\\dt+", &["│ estimated_rows │"]);
    assert!(sizes.lines().any(|line| line.contains("parent") && line.contains(" KiB")), "{sizes}");
    shell.shows("\\d child", &["fresh", "PRIMARY KEY (id)\n", "pair: UNIQUE (state, x)\n", reference])
}

#[test]
fn a_table_is_described_with_its_keys_and_triggers() {
    for db in Db::each(SERVERS).chain([Db::sqlite()]) {
        create_family(&db);
        let child = check_family(&mut Shell::on(&db));
        assert!(child.contains("Triggers:\n  stamp: BEFORE INSERT") && !child.contains("Note:"), "{child}");
        assert!(!Shell::on(&db).output("\\d parent").contains("Note:"));
    }
}

#[test]
fn an_account_that_only_reads_sees_the_keys_and_is_told_of_hidden_triggers() {
    for db in Db::each(SERVERS) {
        create_family(&db);
        let account = db.account(&[if db.engine.is_mysql() { "SELECT ON *" } else { "SELECT ON parent, child" }]);
        let mut shell = Shell::on(&account);
        let child = check_family(&mut shell);
        let expected = if db.engine.is_mysql() { "lacks the TRIGGER privilege" } else { "stamp: BEFORE INSERT" };
        assert!(child.contains(expected), "{child}");
        let info = shell.shows("\\conninfo", &["user: xdb_", &format!("database: {}", db.schema())]);
        assert!(!info.contains("ordinary"), "{info}");
    }
}

#[test]
fn each_engines_own_kinds_of_index_are_shown() {
    if let Some(db) = Db::new(Engine::MySql80) {
        db.exec("CREATE TABLE t (a int, s text, KEY p (s(5), a DESC) INVISIBLE, KEY e ((a + 1)), FULLTEXT f (s))");
        let parts = ["p: (s(5), a DESC) (not used by queries)", "e: ((`a` + 1))", "f: (s) USING FULLTEXT"];
        Shell::on(&db).shows("\\d t", &parts);
    }
    // A foreign key to a partitioned table needs PostgreSQL 12.
    if let Some(db) = Db::new(Engine::Postgres18) {
        db.exec(
            "CREATE SCHEMA other;
             CREATE TABLE other.p (id int PRIMARY KEY) PARTITION BY RANGE (id);
             CREATE TABLE other.p1 PARTITION OF other.p DEFAULT;
             CREATE TABLE t (a int REFERENCES other.p, s text);
             CREATE INDEX e ON t (lower(s), a DESC) INCLUDE (s) WHERE a > 0;
             CREATE INDEX h ON t USING hash (a)",
        );
        let parts = ["e: (lower(s), a DESC) INCLUDE (s) WHERE a > 0", "h: (a) USING hash", "REFERENCES other.p (id)"];
        assert!(!Shell::on(&db).shows("\\d t", &parts).contains("p1"));
    }
    let db = Db::sqlite();
    db.exec(
        "CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE t (a REFERENCES p, s, UNIQUE (s, a));
         CREATE INDEX \"e(\" ON t (substr(s, 1, 2), a DESC) WHERE a > 0",
    );
    let parts = ["e(: (substr(s, 1, 2), a DESC) WHERE a > 0", "UNIQUE (s, a)", "(a) REFERENCES p (id)"];
    Shell::on(&db).shows("\\d t", &parts);
}

#[test]
fn a_cassandra_key_shows_its_partition_and_its_order() {
    let Some(db) = Db::new(Engine::Cassandra) else { return };
    db.exec(
        "CREATE TABLE t (a int, b int, c int, s int STATIC, v int, PRIMARY KEY ((b, a), c))
           WITH CLUSTERING ORDER BY (c DESC);
         CREATE INDEX by_v ON t (v)",
    );
    let mut shell = Shell::on(&db);
    shell.shows("\\d t", &["PRIMARY KEY ((b, a), c DESC)", "by_v: (v)", "static"]);
    shell.shows("\\conninfo", &["server: cassandra "]);
    assert_eq!(shell.csv("\\di"), "table,index,definition\nt,by_v,(v)\n");
    assert!(shell.csv("\\dt+ t").starts_with("table,kind,estimated_rows,data,indexes\nt,table,"));
}

#[test]
fn patterns_choose_links_schemas_and_tables() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec(
        "CREATE TABLE orders (); CREATE TABLE \"Order.s\" (); CREATE VIEW order_view AS SELECT 1;
         CREATE SCHEMA a; CREATE TABLE a.old_orders (); CREATE SCHEMA sales; CREATE TABLE sales.orders ()",
    );
    let mut shell = Shell::on(&db);
    shell.terminal.run("\\set schema sales");
    for (command, expected) in [
        ("\\dt ORDER?", "table,kind\norders,table\n"),
        ("\\dt \"Order.\"*", "table,kind\nOrder.s,table\n"),
        ("\\dt \"order*\"", "table,kind\n"),
        ("\\dt sales", "table,kind\norders,table\n"),
        ("\\dt ${schema}.*", "table,kind\norders,table\n"),
        ("\\dt a.sales", "table,kind\norders,table\n"),
        ("\\dt a.old*", "table,kind\nold_orders,table\n"),
        ("\\dt a.*.orders", "database,table,kind\npublic,orders,table\nsales,orders,table\n"),
        ("\\dv", "table,kind\norder_view,view\n"),
        ("\\dn s*", "database\nsales\n"),
        ("\\dn a.pub*", "database\npublic\n"),
    ] {
        assert_eq!(shell.csv(command), expected, "{command}");
    }
    shell.terminal.expect("\\dt a.salse.*", "did you mean sales?");
    shell.terminal.expect("\\di salse.*", "did you mean sales?");
    shell.terminal.expect("\\d nothing*", "no table matches nothing*");
    shell.terminal.run("\\format table");
    shell.shows("\\d *.orders", &["a.public.orders (table)", "a.sales.orders (table)"]);
}

#[test]
fn a_format_for_programs_gets_only_the_columns_of_describe() {
    let (db, xdb) = shop();
    assert_eq!(Shell::on(&db).csv("\\d orders"), xdb.csv("DESCRIBE shop.main.orders"));
}
