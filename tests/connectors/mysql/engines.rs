//! MyRocks, which shares most of X-Engine's limits.

use super::values::linked;
use crate::support::{Db, Engine, copy_sql};

#[test]
fn max_errors_works_without_savepoints() {
    let Some(to) = Db::new(Engine::MariaDb) else { return };
    let from = Db::sqlite();
    to.exec("CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40), CHECK (id % 1000 <> 7)) ENGINE = ROCKSDB");
    from.numbered(3000);
    // The small batches put a refused row after statements that have succeeded.
    for options in ["batch_rows = 4", "batch_rows = 9999", "chunk_rows = 700, channels = 2", "on_conflict = 'ignore'"] {
        to.exec("DELETE FROM t; INSERT INTO t VALUES (20, 'older')");
        let xdb = linked(&from, &to);
        xdb.run(&copy_sql(&from, &to, "max_errors = 2")).fails(1, &["max_errors"]);
        assert_eq!(to.count("t"), 1);
        let done = xdb.run(&copy_sql(&from, &to, &format!("max_errors = 4, {options}"))).ok();
        let skipped = u64::from(options.contains("ignore"));
        let counts = ["rows_written", "rows_skipped", "rows_rejected"].map(|name| done.total(name));
        assert_eq!(counts, [2996, skipped, 4 - skipped], "{options}");
        assert_eq!((to.count("t"), to.count("t WHERE name = concat('n', id)")), (2997, 2996));
    }
}

#[test]
fn a_transaction_that_is_too_large_names_chunk_rows() {
    let Some(to) = Db::new(Engine::MariaDb) else { return };
    let from = Db::sqlite();
    from.numbered(100);
    to.numbered(0).exec("ALTER TABLE t ENGINE = ROCKSDB");
    let run = |options| {
        linked(&from, &to).run(&format!("USE b; SET rocksdb_max_row_locks = 50; {}", copy_sql(&from, &to, options)))
    };
    run("").fails(1, &["chunk_rows"]);
    run("chunk_rows = 20").ok();
    to.assert_numbered(100);
}

#[test]
fn a_text_key_gets_a_type_that_myrocks_can_index() {
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.exec("CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('A')");
    let xdb = linked(&from, &to);
    let like = format!("CREATE TABLE {} LIKE a.public.t", to.table("b", "t"));
    let upsert = copy_sql(&from, &to, "on_conflict = 'update'");
    xdb.run(&format!("{like} ENGINE = ROCKSDB; {upsert}")).ok();
    from.exec("INSERT INTO t VALUES ('a ')");
    xdb.run(&upsert).fails(1, &["trailing spaces"]);
    assert_eq!(to.rows("SELECT hex(k) FROM t ORDER BY 1"), ["41", "61"]);
    xdb.run(&format!("USE b; DROP TABLE t; SET default_storage_engine = ROCKSDB; {like}; {upsert}")).ok();
    assert_eq!(to.rows("SELECT hex(k) FROM t ORDER BY 1"), ["41", "61", "6120"]);
}

/// The server has no X-Engine, and creates the same columns in InnoDB.
#[test]
fn a_key_for_x_engine_has_a_collation_from_its_list() {
    let Some((from, to)) = Db::pair(Engine::MySql80, Engine::MySql80) else { return };
    from.exec(
        "CREATE TABLE t (a varchar(9) COLLATE utf8mb4_unicode_ci, b varchar(9) COLLATE utf8mb4_0900_ai_ci,
           c varchar(9) COLLATE latin1_swedish_ci, d varchar(9) COLLATE utf8mb4_0900_bin,
           e varchar(9) COLLATE utf8mb4_unicode_ci, PRIMARY KEY (a, b, c, d))",
    );
    let like = format!("CREATE TABLE t LIKE {} ENGINE=XENGINE", from.table("a", "t"));
    linked(&from, &to).run(&format!("USE b; SET sql_mode = ''; {like}")).ok();
    assert_eq!(
        to.rows(
            "SELECT collation_name FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY column_name"
        ),
        ["utf8mb4_bin", "utf8mb4_0900_ai_ci", "latin1_bin", "utf8mb4_bin", "utf8mb4_unicode_ci"]
    );
}

#[test]
fn the_shortcuts_of_myrocks_lose_and_double_no_row() {
    let Some(to) = Db::new(Engine::MariaDb) else { return };
    let from = Db::sqlite();
    from.numbered(40);
    let (xdb, create) = (linked(&from, &to), "CREATE OR REPLACE TABLE t (id bigint, name varchar(40)");
    for setting in ["rocksdb_bulk_load", "rocksdb_commit_in_the_middle"] {
        let set = format!("USE b; SET {setting} = 1, rocksdb_bulk_load_size = 5");
        to.exec(&format!("{create}, PRIMARY KEY (id)) ENGINE = ROCKSDB; INSERT INTO t VALUES (33, 'older')"));
        xdb.run(&format!("{set}; {}", copy_sql(&from, &to, "batch_rows = 2"))).fails(1, &["Duplicate"]);
        assert_eq!(to.count("t"), 1);
        to.exec(&format!("{create}, CHECK (id <> 33)) ENGINE = ROCKSDB"));
        let copy = copy_sql(&from, &to, "max_errors = 1");
        assert_eq!(xdb.csv(&format!("{set}; {copy}; SELECT @@{setting} kept")).trim_end(), "kept\n1");
        assert_eq!(to.rows("SELECT count(*), count(DISTINCT id) FROM t"), ["39|39"]);
    }
}
