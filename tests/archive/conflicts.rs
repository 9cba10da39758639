//! Destinations that already hold a key, change a row, or refuse one.

use super::*;

#[test]
fn a_reused_id_stops_it_and_both_rows_survive() {
    for rig in Rig::with_cassandra() {
        rig.fill("t", 3);
        rig.archive("t", "").ok();
        rig.hot.exec("INSERT INTO t VALUES (2, 50, 'reused'), (4, 40, 'row 4')");
        rig.archive("t", "max_errors = 5").fails(3, &["id = 2", "column age is 50 in the source and 40"]);
        assert_eq!(content(&rig.hot, "t"), ["2|50|reused", "4|40|row 4"]);
        assert_eq!(content(&rig.cold, "t"), as_inserted(1..=3));

        assert_eq!(counts(&rig.archive("t", "on_conflict = 'update'").ok()), [2, 2, 0, 0, 2]);
        assert_eq!(content(&rig.cold, "t"), ["1|40|row 1", "2|50|reused", "3|40|row 3", "4|40|row 4"]);
    }
}

#[test]
fn keys_that_only_the_destination_takes_for_equal() {
    let pairs = [Engine::MariaDb, Engine::MySql, Engine::Sqlite].map(|cold| (Engine::Postgres, cold));
    for rig in Rig::each(pairs) {
        let collation = if rig.cold.engine.is_mysql() { "utf8mb4_general_ci" } else { "NOCASE" };
        rig.hot.exec(
            "CREATE TABLE t (id text COLLATE \"C\" PRIMARY KEY, age int); INSERT INTO t VALUES ('ab', 40), ('AB', 40)",
        );
        rig.cold.exec(&format!("CREATE TABLE t (id varchar(9) COLLATE {collation} NOT NULL PRIMARY KEY, age int)"));
        for options in ["", "on_conflict = 'update'", "max_errors = 5"] {
            rig.archive("t", options).fails(3, &["same key"]);
            assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (2, 0));
        }
        for options in ["chunk_rows = 1", "on_conflict = 'update'"] {
            rig.archive("t", options).fails(3, &["same key"]);
            assert_eq!([&rig.hot, &rig.cold].map(|db| db.value("SELECT id FROM t")), ["ab", "AB"]);
        }
    }
}

#[test]
fn a_second_unique_key_never_costs_the_row_that_is_there() {
    for rig in Rig::each(PAIRS) {
        rig.fill("t", 3);
        rig.cold.exec("CREATE UNIQUE INDEX second ON t (body); INSERT INTO t VALUES (9, 1, 'row 2')");
        for options in ["", "on_conflict = 'update'"] {
            rig.archive("t", options).fails(1, &["id = 2"]);
            assert_eq!(
                (content(&rig.hot, "t"), content(&rig.cold, "t")),
                (as_inserted(1..=3), vec!["9|1|row 2".into()])
            );
        }
        rig.cold.exec("INSERT INTO t VALUES (2, 1, 'older')");
        rig.archive("t", "on_conflict = 'update'").fails(1, &["id = 2"]);
        assert_eq!(content(&rig.cold, "t"), ["2|1|older", "9|1|row 2"]);
    }
}

#[test]
fn a_destination_trigger_that_changes_the_row() {
    for rig in Rig::each(PAIRS) {
        rig.fill("t", 3);
        rig.cold.exec(&crate::torture::corrupting_trigger(rig.cold.engine, "t", "NEW.id = 2"));
        rig.archive("t", "").fails(3, &["id = 2", "column body is 'row 2' in the source and 'corrupt'"]);
        assert_eq!((content(&rig.hot, "t"), rig.cold.count("t")), (as_inserted(1..=3), 0));
    }
}

#[test]
fn triggers_that_swallow_the_insert_or_the_delete() {
    let rig = Rig::new(Db::sqlite(), Db::sqlite());
    rig.fill("t", 3);
    rig.cold.exec("CREATE TRIGGER lose AFTER INSERT ON t WHEN NEW.id = 2 BEGIN DELETE FROM t WHERE id = 2; END");
    rig.archive("t", "").fails(3, &["id = 2", "not there"]);
    rig.cold.exec("DROP TRIGGER lose");
    rig.hot.exec("CREATE TRIGGER keep BEFORE DELETE ON t WHEN OLD.id = 2 BEGIN SELECT RAISE(IGNORE); END");
    rig.archive("t", "").fails(1, &["deleting 3 rows", "deleted 2"]);
    assert_eq!((content(&rig.hot, "t"), rig.cold.count("t")), (as_inserted(1..=3), 0));
}

#[test]
fn a_rejected_row_is_listed_and_never_deleted() {
    for rig in Rig::each(PAIRS) {
        rig.hot.exec(&format!("CREATE TABLE t {COLUMNS}"));
        rig.cold
            .exec("CREATE TABLE t (id int NOT NULL PRIMARY KEY, age int CHECK (age < 99), body varchar(40) NOT NULL)");
        rig.cold.enforce_check("young", "age", "< 99");
        insert(&rig.hot, "t", 1..=30);
        rig.hot.exec("UPDATE t SET age = 99 WHERE id % 3 = 0; UPDATE t SET body = NULL WHERE id = 1");
        rig.archive("t", "").fails(1, &["id = 1", "body"]);
        rig.archive("t", "max_errors = 10").fails(1, &["max_errors"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (30, 0));

        let done = rig.archive("t", "max_errors = '50%', reject_file = 'bad.jsonl', chunk_rows = 8").ok();
        assert_eq!(counts(&done), [30, 19, 0, 11, 19]);
        assert_eq!(content(&rig.cold, "t"), as_inserted((2..=30).filter(|id| id % 3 != 0)));
        assert_eq!((rig.hot.count("t"), rig.xdb.read("bad.jsonl").lines().count()), (11, 11));
        assert_eq!(counts(&rig.archive("t", "max_errors = '50%'").fails(1, &["11 of 11"])), [11, 0, 0, 11, 0]);
    }
}

#[test]
fn a_refused_row_in_storage_without_savepoints_or_transactions() {
    for rig in Rig::alike(&[Engine::MariaDb]) {
        let engines =
            "SELECT engine FROM information_schema.engines WHERE engine IN ('ROCKSDB', 'MyISAM') AND support = 'YES'";
        for engine in rig.cold.rows(engines) {
            rig.fill(&engine, 20);
            rig.cold.exec(&format!("ALTER TABLE {engine} ENGINE = {engine}, ADD CHECK (id <> 15)"));
            rig.archive(&engine, "").fails(1, &["CONSTRAINT"]);
            assert_eq!((rig.hot.count(&engine), rig.cold.count(&engine)), (20, 0));
            assert_eq!(counts(&rig.archive(&engine, "max_errors = 1").ok()), [20, 19, 0, 1, 19]);
            assert_eq!(content(&rig.cold, &engine), as_inserted((1..=20).filter(|id| *id != 15)));
        }
    }
}

#[test]
fn a_delete_that_a_foreign_key_forbids_leaves_no_copy() {
    for rig in Rig::alike(SQL_SERVERS) {
        rig.fill("t", 3);
        rig.hot.exec(
            "CREATE TABLE child (parent int, FOREIGN KEY (parent) REFERENCES t (id)); INSERT INTO child VALUES (2)",
        );
        rig.archive("t", "").fails(1, &["foreign key"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
    }
}
