//! What a table keeps when it moves to another engine, and how the report accounts for the rest.

use super::{Pair, Report};
use crate::support::Engine::{MariaDb, MySql, MySql57, Postgres, Postgres11, Sqlite};
use crate::support::MYSQLS;

#[test]
fn names_that_would_clash_become_distinct_and_are_listed() {
    let long = "n".repeat(63);
    let setup = format!(
        "CREATE TABLE one (id int PRIMARY KEY, a int, b int, KEY idx_name (a), KEY {long}a (b), KEY {long}b (a, b));
         CREATE TABLE two (id int PRIMARY KEY, {long}a int, {long}b int, KEY idx_name ({long}a));
         INSERT INTO two VALUES (1, 2, 3)"
    );
    let Some(pair) = Pair::new(MariaDb, Postgres, &setup) else { return };
    let report = pair.copy("");
    assert!(report.has("changed", "index", "idx_name").contains("two_idx_name"));
    report.has("changed", "index", &format!("{long}b"));
    report.has("changed", "column", &format!("{long}a"));
    assert_eq!(pair.to.count("pg_indexes WHERE schemaname = 'public'"), 6);
    assert_eq!(pair.to.rows("SELECT * FROM two"), ["1|2|3"]);
    pair.run("VERIFY", "").ok();
}

#[test]
fn names_are_lowered_for_postgres_unless_that_makes_two_the_same() {
    let setup =
        "CREATE TABLE Orders (Id int PRIMARY KEY, Total int CHECK (Total > 0)); INSERT INTO Orders VALUES (1, 2)";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.from.exec("CREATE TABLE orders (id int)");
    pair.run("COPY", "").fails(1, &["Orders", "same name", "names = 'keep'"]);
    assert!(pair.destination_is_empty());
    pair.copy("EXCEPT (orders)");
    assert_eq!(pair.to.rows("SELECT id, total FROM orders"), ["1|2"]);
    assert!(pair.to.try_exec("INSERT INTO orders VALUES (2, 0)").is_err());
    pair.copy("ONLY (Orders) OPTIONS (names = 'keep')");
    assert_eq!(pair.to.rows(r#"SELECT "Total" FROM "Orders""#), ["2"]);
}

#[test]
fn each_default_keeps_its_meaning() {
    let setup = r"CREATE TABLE t (id int PRIMARY KEY, a varchar(9) DEFAULT 'NULL', b varchar(9) DEFAULT 'now()',
        c varchar(9) DEFAULT NULL, d datetime DEFAULT current_timestamp, e varchar(20) DEFAULT 'it''s a\\b', f decimal(5,2) DEFAULT -1.5,
        g date DEFAULT '2020-02-29', h enum('x', 'y') DEFAULT 'y', i bool DEFAULT true, j varchar(20) DEFAULT 'current_timestamp')";
    for (from, to) in [
        (MariaDb, Postgres),
        (MySql, Postgres),
        (MySql57, Postgres11),
        (MariaDb, Sqlite),
        (MariaDb, MySql),
        (MySql, MariaDb),
    ] {
        let Some(pair) = Pair::new(from, to, setup) else { continue };
        assert_eq!(pair.copy("").left_out(), [""; 0]);
        pair.to.exec("INSERT INTO t (id) VALUES (1)");
        let row =
            pair.to.value("SELECT a, b, e, g, h, j FROM t WHERE c IS NULL AND d > '2026-01-01' AND f = -1.5 AND i");
        assert_eq!(row, r"NULL|now()|it's a\b|2020-02-29|y|current_timestamp");
        assert_eq!(pair.to.count("t WHERE a IS NULL"), 0);
    }
}

#[test]
fn on_update_moves_the_time_only_if_the_row_changed_and_the_column_was_not_set() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int, doc json, twice int AS (n * 2) STORED,
            at datetime NOT NULL DEFAULT current_timestamp ON UPDATE current_timestamp);
        CREATE TABLE u (id int PRIMARY KEY, n int, at datetime NOT NULL DEFAULT current_timestamp ON UPDATE current_timestamp);
        INSERT INTO t (id, n, at) VALUES (1, 1, '2001-01-01'), (2, 1, '2001-01-01'), (3, 1, '2001-01-01'), (4, 1, '2001-01-01');
        INSERT INTO u SELECT id, n, at FROM t";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.copy("").has("changed", "on update", "at");
    for table in ["t", "u"] {
        for change in [
            "n = 1 WHERE id = 1",
            "n = 2, at = at WHERE id = 2",
            "n = 2, at = '2002-02-02' WHERE id = 3",
            "n = 2 WHERE id = 4",
        ] {
            pair.both(&format!("UPDATE {table} SET {change}"), true);
        }
        let years = format!("SELECT least(extract(year FROM at), 2026) FROM {table} ORDER BY id");
        assert_eq!([pair.from.rows(&years), pair.to.rows(&years)], [["2001", "2001", "2002", "2026"]; 2]);
    }
}

#[test]
fn a_counter_goes_on_where_the_sources_stood() {
    let mysql = "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, n int) AUTO_INCREMENT = 1000;
        CREATE TABLE child (id int PRIMARY KEY, t_id bigint unsigned, FOREIGN KEY (t_id) REFERENCES t (id));
        INSERT INTO t VALUES (5, 1); INSERT INTO child VALUES (1, 5)";
    let postgres =
        "CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t VALUES (5, 1); SELECT setval('t_id_seq', 999)";
    let sqlite = "CREATE TABLE t (id INTEGER PRIMARY KEY, n int); INSERT INTO t VALUES (999, 1)";
    let remembering = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, n int); INSERT INTO t VALUES (5, 1), (999, 1); DELETE FROM t WHERE id = 999";
    for (from, setup) in [(MariaDb, mysql), (Postgres, postgres), (Sqlite, sqlite), (Sqlite, remembering)] {
        for to in [MySql, Postgres, Sqlite] {
            let Some(pair) = Pair::new(from, to, setup) else { continue };
            assert_eq!(pair.copy("").left_out(), [""; 0]);
            pair.to.exec("INSERT INTO t (n) VALUES (2)");
            assert_eq!(pair.to.value("SELECT id FROM t WHERE n = 2"), "1000", "{from:?} to {to:?}");
        }
    }
}

#[test]
fn a_counter_whose_values_fit_no_identity_is_listed() {
    let setup =
        "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (18446744073709551000)";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.copy("").has("left out", "counter", "id");
    assert_eq!(pair.to.value("SELECT id FROM t"), "18446744073709551000");
}

#[test]
fn a_unique_key_is_never_silently_stricter_or_weaker() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, email varchar(40) COLLATE utf8mb4_general_ci, code varbinary(40),
        UNIQUE KEY by_email (email), UNIQUE KEY by_code (code(3))); INSERT INTO t VALUES (1, 'a@x', 'abcdef')";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    assert!(pair.copy("").has("changed", "unique index", "by_email").contains("letter case"));
    pair.both("INSERT INTO t VALUES (2, 'a@x', 'new')", false);
    pair.both("INSERT INTO t VALUES (2, 'b@x', 'abcxyz')", false);
    pair.both("INSERT INTO t VALUES (2, 'b@x', 'abdxyz')", true);

    let setup = "CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE, n int, gone boolean);
        CREATE UNIQUE INDEX one_live ON t (n) WHERE NOT gone;
        INSERT INTO t VALUES (1, 'a', 1, true), (2, 'A', 1, true), (3, 'a ', 1, false)";
    for to in [MariaDb, MySql, Sqlite] {
        let Some(pair) = Pair::new(Postgres, to, setup).filter(|_| !to.is_version(&["mysql57"])) else { continue };
        let report = pair.copy("");
        pair.both("INSERT INTO t VALUES (4, 'a', 2, true)", false);
        pair.both("INSERT INTO t VALUES (4, 'á', 1, true)", true);
        if to == Sqlite {
            pair.both("INSERT INTO t VALUES (5, 'b', 1, false)", false);
        } else {
            report.has("left out", "unique index", "one_live");
        }
    }
}

#[test]
fn foreign_keys_are_carried_between_types_and_round_a_cycle() {
    let setup = "CREATE TABLE store (id bigint PRIMARY KEY, manager int); CREATE TABLE staff (id int PRIMARY KEY, store int REFERENCES store ON DELETE CASCADE);
        INSERT INTO store VALUES (1, 1), (2, NULL); INSERT INTO staff VALUES (1, 1), (2, 2);
        ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff";
    for to in [MariaDb, MySql, Sqlite, Postgres] {
        let Some(pair) = Pair::new(Postgres, to, setup) else { continue };
        assert_eq!(pair.copy("").left_out(), [""; 0]);
        pair.both("INSERT INTO staff VALUES (3, 9)", false);
        pair.both("INSERT INTO store VALUES (3, 9)", false);
        pair.both("DELETE FROM store WHERE id = 2", true);
        assert_eq!(pair.to.rows("SELECT id FROM staff"), ["1"]);
    }
}

#[test]
fn a_foreign_key_to_a_parent_that_is_not_unique_or_not_copied_is_listed() {
    let setup = "CREATE TABLE p (id int PRIMARY KEY, n int, KEY (n));
        CREATE TABLE c (id int PRIMARY KEY, n int, p int, CONSTRAINT loose FOREIGN KEY (n) REFERENCES p (n), CONSTRAINT tight FOREIGN KEY (p) REFERENCES p (id));
        INSERT INTO p VALUES (1, 7), (2, 7); INSERT INTO c VALUES (1, 7, 2)";
    for (to, rest, left_out) in [
        (Postgres, "", &["foreign key loose"][..]),
        (Sqlite, "", &["foreign key loose"]),
        (MariaDb, "ONLY (c)", &["foreign key loose", "foreign key tight"]),
    ] {
        let Some(pair) = Pair::new(MariaDb, to, setup) else { continue };
        assert_eq!(pair.copy(rest).left_out(), left_out);
        assert_eq!(pair.to.rows("SELECT * FROM c"), ["1|7|2"]);
    }
}

#[test]
fn orphans_arrive_and_their_key_checks_new_rows() {
    let sqlite = "PRAGMA foreign_keys = OFF; CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE c (id INTEGER PRIMARY KEY, p int REFERENCES P);
        INSERT INTO c VALUES (1, 9)";
    let mysql = "SET foreign_key_checks = 0; CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p int, CONSTRAINT c_p_fkey FOREIGN KEY (p) REFERENCES p (id)); INSERT INTO c VALUES (1, 9)";
    for (from, setup, to) in [(Sqlite, sqlite, Postgres), (Sqlite, sqlite, MySql), (MariaDb, mysql, Postgres)] {
        let Some(pair) = Pair::new(from, to, setup) else { continue };
        assert!(pair.copy("").has("changed", "foreign key", "c_p_fkey").contains("no parent"));
        assert_eq!(pair.to.rows("SELECT * FROM c"), ["1|9"]);
        assert!(pair.to.try_exec("INSERT INTO c VALUES (2, 9)").is_err());
    }
}

#[test]
fn the_types_of_postgres_find_a_place_in_mysql() {
    let setup = "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN year AS int CHECK (VALUE > 1900);
        CREATE TABLE t (id int, title text, mood mood DEFAULT 'ok', born year, tags text[] DEFAULT '{a}', at timestamptz DEFAULT now())
            PARTITION BY RANGE (id);
        CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE t_high PARTITION OF t DEFAULT;
        CREATE INDEX by_title ON t (title); COMMENT ON TABLE t IS 'all of it'; COMMENT ON COLUMN t.id IS 'it''s the id';
        CREATE VIEW titles AS SELECT title FROM t;
        INSERT INTO t VALUES (1, repeat('x', 2000), 'sad', 1999, '{\"a b\",NULL}', '2020-01-01 08:00+08'), (20, 'b', 'ok', NULL, '{}', NULL)";
    for to in MYSQLS.iter().filter(|engine| !engine.is_version(&["mysql57"])) {
        let Some(pair) = Pair::new(Postgres, *to, setup) else { continue };
        let report = pair.copy("OPTIONS (leftovers = 'todo.sql')");
        assert_eq!(report.left_out(), ["view titles"]);
        report.has("changed", "partitioning", "t");
        assert!(pair.xdb.read("todo.sql").contains("CREATE VIEW titles AS"));
        assert_eq!(pair.to.rows("SHOW TABLES"), ["t"]);
        assert_eq!(
            pair.to.value("SELECT json_value(tags, '$[0]'), at FROM t WHERE id = 1"),
            "a b|2020-01-01 00:00:00.000000"
        );
        assert_eq!(pair.to.rows("SHOW INDEX FROM t WHERE Key_name = 'by_title'").len(), 1);
        assert!(
            ["all of it", "it''s the id"].iter().all(|comment| pair.to.value("SHOW CREATE TABLE t").contains(comment))
        );
        pair.both("INSERT INTO t (id, born) VALUES (2, 1800)", false);
        pair.both("INSERT INTO t (id, mood) VALUES (2, 'other')", false);
        pair.run("VERIFY", "").ok();
        pair.to.exec("SET time_zone = '+08:00'; INSERT INTO t (id) VALUES (3)");
        let defaults = "SELECT mood, json_value(tags, '$[0]') FROM t WHERE id = 3 AND abs(timestampdiff(minute, at, utc_timestamp())) < 9";
        assert_eq!(pair.to.value(defaults), "ok|a");
    }
}

#[test]
fn a_zero_date_makes_only_its_own_column_nullable() {
    let setup = "SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, a date NOT NULL, b datetime NOT NULL DEFAULT '0000-00-00 00:00:00', c date NOT NULL);
        INSERT INTO t VALUES (1, '0000-00-00', '2020-00-15 10:00:00', '2020-01-01')";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    pair.run("COPY", "").fails(1, &["table t", "zero_dates"]);
    let report = pair.copy("OPTIONS (zero_dates = 'null', if_exists = 'replace')");
    report.has("changed", "column", "a");
    report.has("left out", "default", "b");
    assert_eq!(pair.to.rows("SELECT * FROM t"), ["1|NULL|NULL|2020-01-01"]);
    assert!(pair.to.try_exec("UPDATE t SET c = NULL").is_err());
    pair.run("VERIFY", "OPTIONS (zero_dates = 'null')").ok();
    pair.run("VERIFY", "").exits(3);
}

#[test]
fn tinyint_1_becomes_a_boolean_only_if_every_value_is_one() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, flag tinyint(1) DEFAULT 1); INSERT INTO t VALUES (1, 0), (2, 2)";
    let Some(pair) = Pair::new(MySql, Postgres, setup) else { return };
    pair.run("COPY", "").fails(1, &["column flag", "booleans = false"]);
    assert!(pair.destination_is_empty());
    pair.copy("OPTIONS (booleans = false)");
    assert_eq!(pair.to.rows("SELECT flag FROM t ORDER BY id"), ["0", "2"]);
    pair.from.exec("UPDATE t SET flag = 1 WHERE id = 2");
    pair.copy("OPTIONS (if_exists = 'replace')");
    assert_eq!(pair.to.rows("SELECT flag::text FROM t ORDER BY id"), ["false", "true"]);
}

#[test]
fn a_dry_run_prints_the_ddl_and_the_report_and_strict_refuses_before_any_write() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, body text, KEY by_id (id), FULLTEXT KEY words (body)); CREATE VIEW v AS SELECT id FROM t";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    let planned = pair.xdb.sql(&pair.statement("COPY", "")).args(["--dry-run", "--format", "jsonl"]).run().ok();
    let planned = planned.stdout_has("CREATE TABLE \"t\"").stdout_has("CREATE INDEX \"by_id\"");
    pair.run("COPY", "OPTIONS (strict = true)").fails(1, &["nothing was written", "index words", "view v"]);
    assert!(pair.destination_is_empty());
    let report = pair.copy("");
    assert_eq!(report.left_out(), ["index words", "view v"]);
    assert_eq!(Report::of(&planned).rows(), report.rows());
}

#[test]
fn an_ordinary_account_copies_and_is_told_what_it_cannot_see() {
    let setup = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int, KEY (n)); INSERT INTO t VALUES (1, 1);
        CREATE TRIGGER secret BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 1";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    let reader = pair.from.account(&[&format!("SELECT ON {}.*", pair.from.name)]);
    let writer = pair.to.account(&["CREATE ON SCHEMA public"]);
    let xdb = crate::support::Xdb::new().link("a", &reader).link("b", &writer);
    let done = xdb.sql(&pair.statement("COPY", "OPTIONS (channels = 3)")).args(["--format", "jsonl"]).run().ok();
    assert!(
        Report::of(&done.stderr_has("on one connection")).has("left out", "trigger", "(unknown)").contains("TRIGGER")
    );
    assert_eq!(pair.to.rows("SELECT * FROM t"), ["1|1"]);
}

#[test]
fn rows_that_a_policy_may_hide_stop_the_copy() {
    let setup = "CREATE TABLE t (id int); INSERT INTO t VALUES (1); ALTER TABLE t ENABLE ROW LEVEL SECURITY";
    let Some(pair) = Pair::new(Postgres, Sqlite, setup) else { return };
    let reader = pair.from.account(&["SELECT ON t"]);
    let xdb = crate::support::Xdb::new().link("a", &reader).link("b", &pair.to);
    xdb.run(&pair.statement("COPY", "")).fails(1, &["public.t", "row security"]);
    assert!(pair.destination_is_empty());
}
