//! Nothing removes the rows of a table whose copy rejected some, or may still be running.

use crate::support::*;

/// Runs each statement after a copy of `s` that rejects the row with id 2.
#[track_caller]
fn assert_guarded(db: &Db, refused: &[&str], allowed: &[&str]) {
    let copy = Db::sqlite();
    copy.exec("CREATE TABLE t (id int CHECK (id <> 2))");
    let xdb = Xdb::new().link("a", db).link("b", &copy);
    let run = |statement: &str| {
        let statement = statement.replace("{db}", db.schema());
        xdb.run(&format!("USE a; INSERT INTO b.main.t SELECT id FROM s OPTIONS (max_errors = 1); {statement}"))
    };
    for statement in refused {
        run(statement).fails(1, &["refused", "rejected 1 row"]);
        assert_eq!(db.value("SELECT name FROM s WHERE id = 2"), "b");
    }
    for statement in allowed {
        assert_eq!(run(statement).ok().total("rows_rejected"), 1);
    }
}

#[test]
fn mysql_keeps_a_rejected_row() {
    for db in Db::each(MYSQLS) {
        db.exec(
            "CREATE TABLE s (id int PRIMARY KEY, name text, KEY i (name(1)))
                 PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (10), PARTITION q VALUES LESS THAN (20));
             CREATE TABLE x (id int PRIMARY KEY, name text, KEY i (name(1))); INSERT INTO s VALUES (1, 'a'), (2, 'b')",
        );
        let refused = [
            "ALTER TABLE s DROP PARTITION p",
            "ALTER TABLE s TRUNCATE PARTITION p",
            "ALTER TABLE s EXCHANGE PARTITION p WITH TABLE x",
            "ALTER TABLE s DROP name",
            "DROP DATABASE {db}",
            "CREATE OR REPLACE TABLE s (id int)",
            "CREATE OR REPLACE DATABASE {db}",
            "EXECUTE IMMEDIATE 'TRUNCATE s'",
        ];
        let allowed = ["ALTER TABLE s DROP INDEX i", "ALTER TABLE x DROP name", "DROP DATABASE IF EXISTS {db}_other"];
        assert_guarded(&db, &refused, &allowed);
    }
}

#[test]
fn postgres_keeps_a_rejected_row() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2); CREATE TABLE x (id int);
         CREATE TABLE s (id int REFERENCES parent ON DELETE CASCADE, name text DEFAULT '') PARTITION BY RANGE (id);
         CREATE TABLE p PARTITION OF s FOR VALUES FROM (0) TO (10); INSERT INTO s VALUES (1, 'a'), (2, 'b');
         CREATE SCHEMA other",
    );
    let refused = [
        "ALTER TABLE s DETACH PARTITION p",
        "DROP TABLE p",
        "TRUNCATE x, p",
        "DELETE FROM parent",
        "ALTER TABLE s DROP COLUMN name",
        "DROP SCHEMA other, public CASCADE",
        "MERGE INTO s USING parent ON s.id = parent.id WHEN MATCHED THEN DELETE",
        "DO $$ BEGIN DELETE FROM s; END $$",
        "BEGIN; ALTER TABLE s RENAME TO old; DROP TABLE old; COMMIT",
    ];
    let allowed = [
        "MERGE INTO x USING s ON s.id = x.id WHEN MATCHED THEN DELETE",
        "ALTER TABLE s ALTER name DROP DEFAULT",
        "BEGIN; DELETE FROM x; DROP TABLE IF EXISTS absent; DROP SCHEMA other; COMMIT",
    ];
    // PostgreSQL 11 has no `MERGE`.
    assert_guarded(&db, &refused, &allowed[usize::from(db.engine.is_version(&["postgres11"]))..]);
}

#[test]
fn sqlite_and_cassandra_keep_a_rejected_row() {
    for db in Db::each(&[Engine::Sqlite, Engine::Cassandra]) {
        db.exec("CREATE TABLE s (id int PRIMARY KEY, name text); INSERT INTO s (id, name) VALUES (2, 'b')");
        let mut refused = vec!["ALTER TABLE s DROP name"];
        if db.engine == Engine::Cassandra {
            refused.extend(["DROP KEYSPACE {db}", "BEGIN BATCH DELETE FROM s WHERE id = 2; APPLY BATCH"]);
        }
        assert_guarded(&db, &refused, &["ALTER TABLE s ADD note text"]);
    }
}

#[test]
fn a_flow_cannot_remove_rows_beside_their_copy() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Sqlite) else { return };
    from.numbered(4);
    to.numbered(0).exec("CREATE TABLE old (id bigint NOT NULL PRIMARY KEY, name varchar(40))");
    let xdb = Xdb::new().link("a", &from).link("b", &to);
    let archive = |condition: &str| format!("ARCHIVE FROM t WHERE {condition} INTO b.main.old");
    let copy = "TASK back_up ON a; INSERT INTO b.main.t SELECT * FROM t";
    for removal in [&archive("id < 3"), "ALTER TABLE t DROP PARTITION p", &format!("DROP DATABASE {}", from.name)] {
        let flow = format!("{copy}; TASK clean AFTER START ON a; {removal}");
        xdb.script(&flow).run().fails(2, &["task clean could remove rows from t before task back_up"]);
    }
    from.assert_numbered(4);
    let first = archive("id = 1");
    let second = archive("id = 2");
    let flow = format!("{copy}; TASK one ON a; {first}; TASK two AFTER back_up ON a; {second}");
    xdb.script(&flow).arg("--dry-run").run().ok();
    xdb.script(&format!("{copy}; TASK one ON a; {first}")).run().ok();
    assert_eq!((from.count("t"), to.count("t"), to.count("old")), (3, 4, 1));
}
