//! The first copy joins the log without a gap, however often it is interrupted.

use super::*;

const SLOWLY: &str = "channels = 1, chunk_rows = 100, max_rows_per_second = 400";

#[test]
fn changes_during_an_interrupted_copy_arrive_once() {
    for pair in Pair::each(&[(MariaDb, Postgres), (MySql, MariaDb), (Postgres, Postgres)]) {
        pair.change("CREATE TABLE a (k varchar(9) PRIMARY KEY, n int); CREATE INDEX by_n ON a (n); CREATE TABLE b (n int); CREATE TABLE c (n int)");
        ["b", "c"].into_iter().for_each(|table| log_whole_rows(&pair.source, table));
        pair.change(&format!("INSERT INTO a SELECT concat('k', n), n FROM {0}; INSERT INTO b SELECT n FROM {0}; INSERT INTO c SELECT * FROM b", numbers(400)));
        pair.change("INSERT INTO a VALUES ('aa', 0), ('Bb', 0), ('ZZ', 0)");
        let write = || {
            pair.change("UPDATE a SET n = n + 1 WHERE k IN ('aa', 'Bb', 'ZZ'); INSERT INTO b VALUES (0); INSERT INTO c VALUES (0)")
        };
        let loaded = || {
            pair.destination
                .try_exec("SELECT item FROM xdb_replication WHERE content LIKE '%\"unchecked\":\"%'")
                .map_or(0, |it| it.len())
        };
        let mut running = pair.follow(SLOWLY);
        running.wait_until("a table is in", || {
            write();
            loaded() > 0
        });
        running.kill();
        write();
        let mut running =
            pair.xdb.sql(&format!("REPLICATE DATABASE {} UNTIL CAUGHT UP OPTIONS ({SLOWLY})", pair.names())).spawn();
        running.wait_until("another table is in", || {
            write();
            loaded() != 1
        });
        running.wait().ok();
        pair.catch_up();
        pair.assert_same("SELECT * FROM a; SELECT * FROM b; SELECT * FROM c");
        let indexes = if pair.destination.engine.is_mysql() {
            "information_schema.statistics WHERE table_schema = database() AND table_name = 'a'"
        } else {
            "pg_indexes WHERE tablename = 'a'"
        };
        assert_eq!(pair.destination.count(indexes), 2);
    }
}

#[test]
fn a_failed_first_run_leaves_no_slot_or_says_so() {
    let Some(pair) = Pair::new(Postgres, MariaDb) else { return };
    pair.change("CREATE TABLE bad (id int PRIMARY KEY, f float8); INSERT INTO bad VALUES (1, 'NaN')");
    pair.replicate("", "").fails(1, &["column f"]).never_says("still keeps");
    assert_eq!(pair.held(), 0);

    pair.change(&format!("CREATE TABLE good (id int PRIMARY KEY); INSERT INTO good SELECT n FROM {}", numbers(2000)));
    pair.replicate("", "channels = 1")
        .fails(1, &["column f", "still keeps its log for the slot xdb_", "DROP REPLICATION"]);
    pair.change("UPDATE bad SET f = 1; DELETE FROM good WHERE id > 1");
    assert_eq!(pair.catch_up().total("rows_written"), 1);
    pair.assert_same("SELECT * FROM good; SELECT * FROM bad");
}

#[test]
fn tables_that_the_user_has_created_are_filled() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MariaDb)]) {
        let tables = "CREATE TABLE p (id int PRIMARY KEY, v int); CREATE TABLE c (id int PRIMARY KEY, p int, CONSTRAINT tie FOREIGN KEY (p) REFERENCES p (id))";
        pair.change(&format!("{tables}; INSERT INTO p VALUES (1, 1); INSERT INTO c VALUES (1, 1)"));
        pair.destination.exec(tables);
        pair.replicate("", "").fails(1, &["already has tables"]);
        if pair.destination.engine.is_postgres() {
            pair.replicate("", "content = 'rows'").fails(1, &["a foreign key of public.c refers to public.p"]);
            pair.destination.exec("ALTER TABLE c DROP CONSTRAINT tie");
        }
        pair.replicate("", "content = 'rows'").ok();
        pair.change("UPDATE p SET v = 2");
        pair.cut_over().ok();
        pair.assert_same("SELECT * FROM p; SELECT * FROM c");
    }
}
