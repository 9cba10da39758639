//! The source is altered while it is read.

use super::*;

const REWRITE: &str = "ALTER TABLE t ALTER other TYPE bigint";
const RELOAD: &str = "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE t; TRUNCATE t; INSERT INTO t TABLE kept";
const SWAP: &str = "CREATE TABLE new (LIKE t INCLUDING ALL); INSERT INTO new TABLE t;
    ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t";

fn copy_named(from: &Db, to: &Db, options: &str) -> String {
    copy_sql(from, to, options).replace('*', "id, name")
}

#[test]
fn a_table_that_is_rewritten_under_a_shared_snapshot_gives_every_row() {
    for change in [REWRITE, RELOAD, SWAP] {
        let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
        from.numbered(600).exec("ALTER TABLE t ADD other int");
        to.numbered(0);
        let sql = copy_named(&from, &to, &format!("channels = 2, {PACED}"));
        let migrate = || from.exec(&format!("BEGIN; {change}; COMMIT"));
        run_with_change(&links(&from, &to), &sql, &to, migrate).ok().stderr_has("newer snapshot");
        to.assert_numbered(600);
    }
}

#[test]
fn a_partition_that_is_reloaded_under_a_shared_snapshot_gives_every_row() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    from.exec(
        "CREATE TABLE t (id bigint PRIMARY KEY, name text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (500); CREATE TABLE high PARTITION OF t DEFAULT;
         INSERT INTO t SELECT id, 'n' || id FROM generate_series(1, 600) id",
    );
    to.numbered(0);
    let reload =
        || from.exec("BEGIN; CREATE TABLE kept AS TABLE high; TRUNCATE high; INSERT INTO high TABLE kept; COMMIT");
    run_with_change(&links(&from, &to), &copy_sql(&from, &to, &format!("channels = 2, {PACED}")), &to, reload).ok();
    to.assert_numbered(600);
}

/// Starts a rewrite of `t` just before xdb's first read of it reaches the server, and commits it a little later.
fn run_into_a_rewrite(from: &Db, to: &Db, sql: &str) -> (Xdb, Outcome) {
    let proxy = Proxy::new(from);
    proxy.freeze_before("COPY (", 1);
    let xdb = links(&proxy, to);
    let mut running = xdb.sql(sql).spawn();
    running.wait_until("it is about to read", || proxy.sprung());
    let migration = from.connect();
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| migration.exec(&format!("BEGIN; {REWRITE}; SELECT pg_sleep(0.5); COMMIT")));
        from.wait_for(
            "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND mode = 'AccessExclusiveLock'",
            "1",
        );
        proxy.thaw();
        running.wait()
    });
    from.exec("ALTER TABLE t ALTER other TYPE int");
    (xdb, outcome)
}

#[test]
fn a_read_that_waits_for_a_rewrite_gives_every_row() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    let to = Db::sqlite();
    from.numbered(50).exec("ALTER TABLE t ADD other int");
    to.exec("CREATE TABLE t (id bigint NOT NULL PRIMARY KEY, name varchar(40), other int)");
    let query = "SELECT id, name FROM a.public.t";

    run_into_a_rewrite(&from, &to, &format!("INSERT INTO b.main.t (id, name) {query}")).1.ok();
    to.assert_numbered(50);
    let (xdb, outcome) = run_into_a_rewrite(&from, &to, &format!("COPY ({query}) TO 'out.csv'"));
    assert_eq!((outcome.ok().total("rows_written"), xdb.read("out.csv").lines().count()), (50, 51));
    run_into_a_rewrite(&from, &to, &format!("VERIFY ({query}) AGAINST (SELECT id, name FROM b.main.t)")).1.ok();
    let join = "SELECT count(*) * 100 AS found FROM a.public.t x JOIN b.main.t y ON x.id = y.id";
    run_into_a_rewrite(&from, &to, join).1.ok().stdout_has("5000");

    // The archive sees the new type and stops, or finishes ahead of it. It never finds the table empty.
    let (_, outcome) = run_into_a_rewrite(&from, &to, &archive_sql(&from, &to, "id > 0", ""));
    if from.count("t") > 0 {
        outcome.fails(1, &["changed"]);
    }
    to.assert_numbered(50);
}

#[test]
fn a_table_that_is_rewritten_after_the_users_own_snapshot_is_an_error() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    let (to, proxy) = (Db::sqlite(), Proxy::new(&from));
    from.numbered(50).exec("ALTER TABLE t ADD other int");
    to.numbered(0);
    proxy.freeze_before("'go on'", 1);
    let begin = "USE a; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; SELECT 'go on'";
    let mut running = links(&proxy, &to).sql(&format!("{begin}; {}; COMMIT", copy_named(&from, &to, ""))).spawn();
    running.wait_until("it has its snapshot", || proxy.sprung());
    from.exec(REWRITE);
    proxy.thaw();
    running.wait().fails(1, &["public.t was rewritten"]);
}

#[test]
fn a_column_that_changes_between_chunks_is_an_error() {
    let rebuild = "BEGIN; CREATE TABLE new (id int PRIMARY KEY, credit int, debit int, price decimal(10, 2));
        INSERT INTO new SELECT id, credit, debit, price FROM t; DROP TABLE t; ALTER TABLE new RENAME TO t; COMMIT";
    let more_places = "ALTER TABLE t MODIFY price decimal(10, 4); UPDATE t SET price = 1.2345";
    let more_places_in_postgres = "ALTER TABLE t ALTER price TYPE numeric(10, 4); UPDATE t SET price = 1.2345";
    for (engine, columns, change) in [
        (Engine::MariaDb, "*", "ALTER TABLE t MODIFY debit int AFTER credit"),
        (Engine::MySql, "*", "ALTER TABLE t MODIFY debit int AFTER credit"),
        (Engine::MariaDb, "*", more_places),
        (Engine::MySql57, "*", more_places),
        (Engine::Postgres, "*", "ALTER TABLE t ALTER debit TYPE real"),
        (Engine::Postgres, "*", more_places_in_postgres),
        (Engine::Postgres, "id, debit, credit, coalesce(price, price)", more_places_in_postgres),
        (Engine::Sqlite, "*", rebuild),
    ] {
        let Some((from, to)) = Db::pair(engine, engine) else { continue };
        let table = "CREATE TABLE t (id int PRIMARY KEY, debit int, credit int, price decimal(10, 2))";
        let rows: Vec<_> = (1..=600).map(|id| format!("({id}, 100, 7, 1.25)")).collect();
        from.exec(&format!("{table}; INSERT INTO t VALUES {}", rows.join(", ")));
        to.exec(table);
        let sql = copy_sql(&from, &to, PACED).replace('*', columns);
        run_with_change(&links(&from, &to), &sql, &to, || from.exec(change)).fails(1, &["columns changed"]);
        assert_eq!(to.rows("SELECT DISTINCT debit, credit, price FROM t"), ["100|7|1.25"], "{change}");
    }
}

#[test]
fn a_column_that_the_query_does_not_read_may_change() {
    for (from, to) in pairs(&SQL_ENGINES.iter().map(|engine| (*engine, Engine::Sqlite)).collect::<Vec<_>>()) {
        from.numbered(100);
        to.numbered(0);
        let add = || from.exec("ALTER TABLE t ADD COLUMN other int DEFAULT 7");
        run_with_change(&links(&from, &to), &copy_named(&from, &to, PACED), &to, add).ok();
        to.assert_numbered(100);
    }
}

#[test]
fn a_split_key_that_comes_to_sort_differently_is_an_error() {
    // This build of PostgreSQL 11 has no ICU.
    let collation = if Engine::Postgres.is_version(&["postgres11"]) { "ucs_basic" } else { "und-x-icu" };
    for (engine, change) in [
        (Engine::MariaDb, "ALTER TABLE t MODIFY code varchar(9) COLLATE utf8mb4_general_ci NOT NULL"),
        (Engine::Postgres, &format!("ALTER TABLE t ALTER code TYPE varchar(9) COLLATE \"{collation}\"")),
    ] {
        let Some(from) = Db::new(engine) else { continue };
        let (to, bytewise) = (Db::sqlite(), if engine.is_mysql() { "utf8mb4_bin" } else { "\"C\"" });
        let rows: Vec<_> = (0..200).map(|id| format!("('{}{id}', {id})", ["a", "B"][id % 2])).collect();
        from.exec(&format!("CREATE TABLE t (code varchar(9) COLLATE {bytewise} PRIMARY KEY, id int)"));
        from.exec(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
        to.exec("CREATE TABLE t (id int)");
        let (xdb, sql) = (links(&from, &to), copy_sql(&from, &to, PACED).replace('*', "id"));
        // A change that lands just before a chunk's read is found by that read, which has its own message.
        let stopped = run_with_change(&xdb, &sql, &to, || from.exec(change)).exits(1);
        assert!(
            ["collation of", "columns changed after"].iter().any(|cause| stopped.stderr.contains(cause)),
            "{stopped}"
        );
        xdb.script(&sql).arg("--resume").run().fails(2, &["cannot resume", "split key"]);
    }
}

#[test]
fn a_cascading_child_that_appears_during_an_archive_keeps_its_rows() {
    for (from, to) in pairs(
        &[Engine::MariaDb, Engine::MySql, Engine::MySql57, Engine::Postgres, Engine::Sqlite]
            .map(|engine| (engine, Engine::Sqlite)),
    ) {
        from.numbered(600);
        to.numbered(0);
        let add_child = || {
            from.exec("CREATE TABLE child (parent bigint, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE)");
            from.exec("INSERT INTO child VALUES (600)");
        };
        let sql = archive_sql(&from, &to, "id > 0", PACED);
        run_with_change(&links(&from, &to), &sql, &to, add_child).fails(1, &["cascade the delete to", "child"]);
        assert_eq!((from.count("child"), from.count("t") + to.count("t")), (1, 600));
    }
}

#[test]
fn not_null_that_the_server_has_not_proved_is_not_trusted() {
    for (engine, setup) in [
        (Engine::Postgres18, "INSERT INTO t TABLE seed; ALTER TABLE t ADD CONSTRAINT unproven NOT NULL part NOT VALID"),
        (
            Engine::Postgres,
            "ALTER TABLE t ALTER part SET NOT NULL; CREATE TABLE heir () INHERITS (t);
             ALTER TABLE heir ALTER part DROP NOT NULL; INSERT INTO heir TABLE seed",
        ),
    ] {
        // From version 18, a child table cannot drop an inherited `NOT NULL`.
        if engine == Engine::Postgres && engine.is_version(&["postgres18"]) {
            continue;
        }
        let Some(from) = Db::new(engine) else { continue };
        let to = Db::sqlite();
        from.exec(
            "CREATE TABLE seed AS SELECT id, CASE WHEN id > 3 THEN id END AS part FROM generate_series(1, 10) id",
        );
        from.exec(&format!("CREATE TABLE t (id int, part int); {setup}"));
        to.exec("CREATE TABLE t (id int PRIMARY KEY, part int)");
        let (xdb, options) = (links(&from, &to), "split_by = 'part', chunk_rows = 3");
        xdb.run(&copy_sql(&from, &to, options)).ok();
        assert_eq!(to.count("t"), 10);
        to.exec("DELETE FROM t WHERE part IS NULL");
        xdb.run(&format!("VERIFY a.public.t AGAINST b.main.t OPTIONS ({options})")).fails(3, &["3 missing"]);
    }
}

#[test]
fn a_parallel_copy_follows_a_table_that_was_filled_and_swapped_in() {
    let partitions =
        "CREATE TABLE t (LIKE one INCLUDING ALL) PARTITION BY RANGE (id); ALTER TABLE t ATTACH PARTITION one DEFAULT";
    for (setup, swap) in [
        (partitions, "ALTER TABLE t DETACH PARTITION one; ALTER TABLE t ATTACH PARTITION two DEFAULT"),
        (
            "CREATE TABLE t (LIKE one) PARTITION BY RANGE (id); ALTER TABLE t ATTACH PARTITION one FOR VALUES FROM (0) TO (999)",
            "ALTER TABLE t DETACH PARTITION one; ALTER TABLE t ATTACH PARTITION two FOR VALUES FROM (0) TO (999)",
        ),
        ("CREATE VIEW t AS TABLE one", "CREATE OR REPLACE VIEW t AS TABLE two"),
        ("CREATE VIEW t AS TABLE one; CREATE VIEW next AS TABLE two", "DROP VIEW t; ALTER VIEW next RENAME TO t"),
        (
            "CREATE TABLE t (LIKE one); ALTER TABLE one INHERIT t",
            "ALTER TABLE one NO INHERIT t; ALTER TABLE two INHERIT t",
        ),
        (
            "CREATE TABLE t AS TABLE one; CREATE SCHEMA next; CREATE TABLE next.t (LIKE one)",
            "INSERT INTO next.t TABLE one; DROP TABLE t; ALTER TABLE next.t SET SCHEMA public",
        ),
    ] {
        let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
        from.numbered(300)
            .exec(&format!("ALTER TABLE t RENAME TO one; CREATE TABLE two (LIKE one INCLUDING ALL); {setup}"));
        to.numbered(0);
        let sql = copy_sql(&from, &to, &format!("{PACED}, channels = 2, split_by = 'id'"));
        let change = || from.exec(&format!("BEGIN; LOCK t; INSERT INTO two TABLE one; {swap}; COMMIT"));
        run_with_change(&links(&from, &to), &sql, &to, change).ok().stderr_has("newer snapshot");
        to.assert_numbered(300);
    }
}

#[test]
fn a_resume_is_refused_once_the_star_gives_other_columns() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.exec("CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t SELECT seq, 1, 2 FROM seq_1_to_30");
    to.exec("CREATE TABLE t (id int PRIMARY KEY, x int, y int)");
    let xdb = links(&from, &to);
    stop_at(&xdb, &copy_sql(&from, &to, "chunk_rows = 10, sleep = '1h'"), &to, 10);
    from.exec("ALTER TABLE t MODIFY b int AFTER id");
    xdb.script(&copy_sql(&from, &to, "chunk_rows = 10")).arg("--resume").run().fails(2, &["partly done", "columns"]);
    assert_eq!(to.rows("SELECT DISTINCT x, y FROM t"), ["1|2"]);
}
