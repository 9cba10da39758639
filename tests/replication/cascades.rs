//! The effects of foreign keys arrive, whether or not the log has them.

use super::*;

const FAMILY: &str = "CREATE TABLE a (id int PRIMARY KEY);
    CREATE TABLE b (a int, n int, at timestamp DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP, PRIMARY KEY (a, n),
      FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE c (id int PRIMARY KEY, a int, n int, FOREIGN KEY (a, n) REFERENCES b (a, n) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE d (a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE SET NULL);
    CREATE TABLE tree (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)";
const QUERIES: &str = "SELECT * FROM a; SELECT a, n FROM b; SELECT a, n FROM b WHERE at > '2002-01-01'; SELECT * FROM c; SELECT * FROM d; SELECT * FROM tree";

#[test]
fn random_changes_to_a_family_leave_the_two_sides_equal() {
    let mut random = fastrand::Rng::with_seed(1);
    for pair in
        Pair::each(&[(MariaDb, MariaDb), (MariaDb, Postgres), (MySql80, Sqlite), (MySql57, Sqlite), (MySql, Sqlite)])
    {
        pair.change(FAMILY);
        for _ in 0..3 {
            for _ in 0..250 {
                let (a, other, n, id) = (random.u8(..5), random.u8(..5), random.u8(..2), random.u8(..9));
                let statements = [
                    format!("INSERT INTO a VALUES ({a})"),
                    format!("INSERT INTO b (a, n) SELECT id, {n} FROM a WHERE id = {a}"),
                    format!("REPLACE INTO c VALUES ({id}, {a}, {n})"),
                    format!("INSERT INTO d VALUES ({a})"),
                    format!("INSERT INTO tree VALUES ({id}, NULLIF({other}, 0))"),
                    format!("UPDATE a SET id = {other} WHERE id = {a}"),
                    format!("DELETE FROM a WHERE id = {a}"),
                    format!("DELETE FROM b WHERE a = {a} AND n = {n}"),
                    format!("DELETE FROM tree WHERE id = {id}"),
                ];
                // The server refuses some, for a missing parent or a key that is taken.
                let _ = pair.source.try_exec(&statements[random.usize(..statements.len()).min(random.usize(..20))]);
            }
            pair.catch_up();
            pair.assert_same(QUERIES);
        }
    }
}

#[test]
fn a_session_without_foreign_key_checks_cascades_nothing() {
    for pair in Pair::from_each(&[MariaDb, MySql80, MySql]) {
        pair.change(&format!("{FAMILY}; INSERT INTO a VALUES (1), (2); INSERT INTO b (a, n) VALUES (1, 1), (2, 1)"));
        pair.catch_up();
        pair.change("DELETE FROM a WHERE id = 1; SET foreign_key_checks = 0; DELETE FROM a WHERE id = 2");
        pair.catch_up();
        assert_eq!(pair.destination.rows("SELECT a FROM b"), ["2"]);
    }
}

#[test]
fn a_child_that_spells_its_parent_differently_goes_with_it() {
    for pair in Pair::each(&[(MariaDb, Postgres), (MariaDb, MariaDb)]) {
        pair.change(
            "CREATE TABLE p (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY);
             CREATE TABLE c (id int PRIMARY KEY, k varchar(9) COLLATE utf8mb4_general_ci, FOREIGN KEY (k) REFERENCES p (k) ON DELETE CASCADE ON UPDATE CASCADE);
             INSERT INTO p VALUES ('ae'), ('b'), ('ø'); INSERT INTO c VALUES (1, 'ae'), (2, 'AE '), (3, 'aé'), (4, 'B'), (5, 'ø')",
        );
        pair.catch_up();
        pair.change("DELETE FROM p WHERE k = 'ae'; UPDATE p SET k = 'x' WHERE k = 'b'");
        pair.catch_up();
        assert_eq!(sorted(&pair.destination, "SELECT * FROM c"), ["4|x", "5|ø"]);
    }
}

#[test]
fn a_child_that_is_copied_later_does_not_get_a_cascade_twice() {
    let Some(pair) = Pair::new(MariaDb, Sqlite) else { return };
    pair.change(&format!(
        "{FAMILY}; INSERT INTO a VALUES (1); INSERT INTO b (a, n) VALUES (1, 1); INSERT INTO c VALUES (1, 1, 1)"
    ));
    pair.catch_up();
    pair.change("DELETE FROM a; INSERT INTO a VALUES (1); INSERT INTO b (a, n) VALUES (1, 2)");
    pair.replicate("", "recopy = 'b'").ok().stderr_has("copying b, c");
    pair.assert_same(QUERIES);
}

#[test]
fn a_child_is_refused_without_its_cascading_parent() {
    for pair in Pair::each(&[(MariaDb, Sqlite), (MariaDb, Cassandra)]) {
        pair.change(FAMILY);
        pair.replicate("ONLY (b)", "").fails(1, &["foreign key does to b", "replicate a too"]);
        if pair.destination.engine == Cassandra {
            pair.replicate("ONLY (a, b)", "").fails(1, &["cannot find those rows"]);
        }
    }
}

const CHAIN: &str = "CREATE TABLE p (id int PRIMARY KEY);
    CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE k (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE n (id int PRIMARY KEY, p int UNIQUE, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE g (id int PRIMARY KEY, n int, FOREIGN KEY (n) REFERENCES n (p) ON UPDATE CASCADE);
    INSERT INTO p VALUES (1), (2), (3), (4), (5); INSERT INTO c SELECT id, id FROM p; INSERT INTO k SELECT id FROM p;
    INSERT INTO n VALUES (1, 1); INSERT INTO g VALUES (1, 1)";

#[test]
fn cascades_keep_their_place_among_other_changes() {
    for pair in Pair::from_each(&[MariaDb, MySql57, MySql80]) {
        pair.change(CHAIN);
        pair.catch_up();
        for statements in [
            "BEGIN; DELETE FROM p WHERE id = 1; DELETE FROM n WHERE id = 1; COMMIT",
            "UPDATE p SET id = 9 WHERE id = 2; DELETE p, c FROM p STRAIGHT_JOIN c ON c.p = p.id WHERE p.id = 3",
            "DELETE p, k FROM p STRAIGHT_JOIN k ON k.p = p.id WHERE p.id = 4",
            "ALTER TABLE c COMMENT 'a'; DELETE FROM p WHERE id = 5; ALTER TABLE c COMMENT 'b'",
        ] {
            pair.change(statements);
            pair.replicate("", "on_ddl = 'accept'").ok();
            pair.assert_same("SELECT * FROM p; SELECT * FROM c; SELECT * FROM k; SELECT * FROM n; SELECT * FROM g");
        }
    }
}

#[test]
fn a_generated_column_that_a_cascade_changes_is_never_left_stale() {
    let Some(pair) = Pair::new(MariaDb, Sqlite) else { return };
    pair.change(
        "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
         CREATE TABLE c (id int PRIMARY KEY, pid int, h text AS (md5(pid)), FOREIGN KEY (pid) REFERENCES p (id) ON DELETE SET NULL);
         INSERT INTO c (id, pid) VALUES (1, 1)",
    );
    pair.catch_up();
    pair.change("DELETE FROM p");
    pair.replicate("", "").fails(1, &["generated column", "recopy"]);
    pair.replicate("", "recopy = 'c'").ok();
    pair.assert_same("SELECT * FROM c");
}
