//! The destination is altered, emptied or replaced while it is written.

use super::*;

#[test]
fn a_column_that_changes_between_chunks_is_an_error_and_can_be_resumed() {
    for (engine, change) in [
        (Engine::MariaDb, "ALTER TABLE t MODIFY price decimal(10, 1)"),
        (Engine::MySql, "ALTER TABLE t MODIFY price decimal(10, 1)"),
        (Engine::Postgres, "ALTER TABLE t ALTER price TYPE numeric(10, 1)"),
        (Engine::Postgres, "ALTER TABLE t ALTER id TYPE bigint, ALTER price TYPE numeric(10, 1)"),
    ] {
        let Some((from, to)) = Db::pair(engine, engine) else { continue };
        let table = "CREATE TABLE t (id int PRIMARY KEY, price decimal(10, 2))";
        let rows: Vec<_> = (1..=300).map(|id| format!("({id}, {})", if id < 300 { "1.5" } else { "1.25" })).collect();
        from.exec(&format!("{table}; INSERT INTO t VALUES {}", rows.join(", ")));
        to.exec(table);
        let (xdb, sql) = (links(&from, &to), copy_sql(&from, &to, PACED));
        run_with_change(&xdb, &sql, &to, || to.exec(change)).fails(1, &["columns or keys of", "changed"]);
        to.exec(&change.replace("(10, 1)", "(12, 4)"));
        xdb.script(&copy_sql(&from, &to, "chunk_rows = 100")).arg("--resume").run().ok();
        assert_eq!(to.value("SELECT count(*), min(price) FROM t"), "300|1.2500");
    }
}

#[test]
fn a_type_of_the_same_size_never_takes_anothers_bits() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    from.exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 600), 100");
    for sql in [copy_sql(&from, &to, PACED), archive_sql(&from, &to, "id > 0", PACED)] {
        to.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, n int)");
        let retype = || to.exec("ALTER TABLE t ALTER n TYPE real");
        run_with_change(&links(&from, &to), &sql, &to, retype).fails(1, &["changed"]);
        assert_eq!(to.rows("SELECT DISTINCT n FROM t"), ["100"]);
    }
}

#[test]
fn an_archive_stops_when_its_destination_comes_to_keep_no_rows_on_disk() {
    for (engine, change, reason) in [
        (Engine::MariaDb, "ALTER TABLE t ENGINE = MEMORY", ["MEMORY", "storage"]),
        (Engine::MySql, "ALTER TABLE t ENGINE = MEMORY", ["MEMORY", "storage"]),
        (Engine::Postgres, "ALTER TABLE t SET UNLOGGED", ["unlogged"; 2]),
    ] {
        let Some((from, to)) = Db::pair(engine, engine) else { continue };
        from.numbered(600);
        to.numbered(0);
        let mut left = 0;
        let alter = || {
            to.exec(change);
            left = from.count("t");
        };
        let stopped =
            run_with_change(&links(&from, &to), &archive_sql(&from, &to, "id > 0", PACED), &to, alter).exits(1);
        assert!(reason.iter().any(|word| stopped.stderr.contains(word)), "{stopped}");
        // One chunk may have been past its checks.
        assert!(from.count("t") >= left - 10);
    }
}

#[test]
fn a_resume_is_refused_if_the_committed_rows_have_gone() {
    let keyed = "CREATE TABLE t (id bigint PRIMARY KEY, name text)";
    let keyless = "CREATE TABLE t (id bigint, name text)";
    let on_sql = SQL_ENGINES.iter().flat_map(|engine| [(*engine, keyed), (*engine, keyless)]);
    for (engine, table) in on_sql.chain([(Engine::Cassandra, keyed)]) {
        let Some((from, to)) = Db::pair(Engine::Sqlite, engine) else { continue };
        from.numbered(100);
        to.exec(table);
        let xdb = links(&from, &to);
        let options = "channels = 1, chunk_rows = 30, sleep = '1h', max_runtime = '3s'";
        xdb.script(&copy_sql(&from, &to, options)).run().exits(4);
        to.exec(&format!("DROP TABLE t; {table}"));
        let resume = || xdb.script(&copy_sql(&from, &to, "channels = 1, chunk_rows = 30")).arg("--resume");
        resume().run().fails(1, &["cannot resume", "30 rows were committed", "recreated"]);
        assert_eq!(to.count("t"), 0);
        resume().args(["--in-doubt", "skip"]).run().ok();
        assert_eq!(to.count("t"), 70);
    }
}

#[test]
fn a_destination_that_is_truncated_during_a_copy_is_an_error() {
    for (from, to) in pairs(&[(Engine::Sqlite, Engine::MariaDb), (Engine::Sqlite, Engine::Postgres)]) {
        from.numbered(200);
        to.numbered(0);
        let truncate = || {
            wait_until("xdb has seen its first chunk", || to.count("t") > 10);
            to.exec("TRUNCATE t");
        };
        run_with_change(&links(&from, &to), &copy_sql(&from, &to, PACED), &to, truncate).fails(1, &["emptied"]);
    }
}

#[test]
fn an_application_may_consume_the_rows_as_they_arrive() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(100);
    to.numbered(0);
    let consume = || {
        wait_until("xdb has seen its first chunk", || to.count("t") > 10);
        to.exec("DELETE FROM t WHERE id <= 20");
    };
    run_with_change(&links(&from, &to), &copy_sql(&from, &to, PACED), &to, consume).ok();
    assert_eq!(to.count("t"), 80);
}

#[test]
fn a_trigger_on_the_destination_is_named() {
    for (from, to) in pairs(&SQL_ENGINES.iter().map(|engine| (Engine::Sqlite, *engine)).collect::<Vec<_>>()) {
        from.exec("CREATE TABLE t (id int, body text); INSERT INTO t VALUES (1, 'kept')");
        to.exec("CREATE TABLE t (id int, body text)");
        let (xdb, sql) = (links(&from, &to), copy_sql(&from, &to, ""));
        xdb.run(&sql).ok().never_says("trigger");
        to.exec(&crate::torture::corrupting_trigger(to.engine, "t", "NEW.id = 1"));
        xdb.run(&sql).ok().stderr_has("(corrupt) may change the rows");
    }
}

#[test]
fn a_partition_that_is_emptied_is_noticed_although_the_first_row_stays() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::Postgres) else { return };
    from.numbered(400);
    to.exec(
        "CREATE TABLE t (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
         CREATE TABLE first PARTITION OF t FOR VALUES FROM (0) TO (11); CREATE TABLE rest PARTITION OF t DEFAULT",
    );
    let empty = || {
        wait_until("the second partition has rows", || to.count("rest") > 0);
        to.exec("TRUNCATE rest");
    };
    run_with_change(&links(&from, &to), &copy_sql(&from, &to, PACED), &to, empty)
        .fails(1, &["not all of them are there"]);
}
