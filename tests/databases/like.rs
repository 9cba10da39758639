//! `CREATE TABLE … LIKE … INCLUDING ALL`.

use super::{Pair, Report};
use crate::support::Engine::{MariaDb, MySql, Postgres, Sqlite};

const TABLES: &str = "CREATE TABLE p (id int PRIMARY KEY);
    CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 7, p int, CONSTRAINT small CHECK (n < 10), CONSTRAINT of_p FOREIGN KEY (p) REFERENCES p (id));
    CREATE UNIQUE INDEX one_n ON t (n); INSERT INTO t VALUES (1, 1, NULL)";

#[test]
fn a_table_gets_its_models_indexes_defaults_and_checks_under_names_of_its_own() {
    for (from, to) in
        [(MariaDb, Postgres), (Postgres, MySql), (Postgres, Postgres), (MariaDb, MariaDb), (Sqlite, Sqlite)]
    {
        let Some(pair) = Pair::new(from, to, TABLES).filter(|_| !to.is_version(&["mysql57"])) else { continue };
        for name in ["first", "second"] {
            let sql = format!(
                "CREATE TABLE IF NOT EXISTS {} LIKE {} INCLUDING ALL",
                pair.to.table("b", name),
                pair.from.table("a", "t")
            );
            let left_out = Report::of(&pair.xdb.sql(&sql).args(["--format", "jsonl"]).run().ok()).left_out();
            assert!(left_out.len() == 1 && left_out[0].starts_with("foreign key"), "{left_out:?}");
            pair.to.exec(&format!("INSERT INTO {name} (id) VALUES (1)"));
            pair.xdb.run(&sql).ok();
            assert_eq!(pair.to.rows(&format!("SELECT id, n FROM {name}")), ["1|7"]);
            for n in [7, 10] {
                assert!(
                    pair.to.try_exec(&format!("INSERT INTO {name} (id, n) VALUES (2, {n})")).is_err(),
                    "{n} in {to:?}"
                );
            }
        }
    }
}

#[test]
fn a_plain_like_counts_what_it_left() {
    let Some(pair) = Pair::new(Postgres, Sqlite, TABLES) else { return };
    let done = pair.xdb.run("CREATE TABLE b.main.t LIKE a.public.t").ok();
    done.stderr_has("LIKE left out 1 index, 1 foreign key, 1 check, 1 default of public.t; INCLUDING ALL");
    pair.xdb.run("CREATE TABLE b.main.p LIKE a.public.p").ok().never_says("left out");
}
