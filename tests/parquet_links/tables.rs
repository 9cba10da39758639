//! A Parquet link as a link like any other.

use super::{NOTES, linked, notes};
use crate::support::Engine::{MariaDb, Postgres};
use crate::support::{Db, Lake, Xdb};

const FILL: &str = "INSERT INTO lake.shop.orders SELECT * FROM hot.main.orders";

#[test]
fn a_table_is_created_filled_queried_and_dropped() {
    for lake in Lake::both() {
        let db = Db::sqlite();
        let xdb = linked(&db, &lake);
        assert_eq!(xdb.run(FILL).ok().total("rows_written"), 60);
        assert_eq!(lake.rows(NOTES), notes(1..=60));
        let folders: Vec<_> =
            lake.objects("shop/orders").iter().map(|name| name.split('/').next().unwrap().to_owned()).collect();
        assert_eq!(folders, ["_xdb", "at_month=2026-01", "at_month=2026-02", "at_month=2026-03"]);
        for (sql, expected) in [
            ("SELECT count(*) FROM lake.shop.orders", "count\n60\n"),
            ("SELECT id FROM lake.shop.orders WHERE at >= '2026-02-28' AND NOT note LIKE '%60'", "id\n59\n"),
            ("SELECT max(id) AS m FROM lake.shop.orders WHERE id IN (3, 7) OR id BETWEEN 4 AND 5", "m\n7\n"),
            ("SELECT count(*) AS n FROM lake.shop.orders l JOIN hot.main.orders h USING (id) WHERE h.id < 4", "n\n3\n"),
            ("USE lake.shop; SELECT note FROM orders WHERE id = 2", "note\nnote 2\n"),
        ] {
            assert_eq!(xdb.csv(sql), expected, "{sql}");
        }
        xdb.run("VERIFY hot.main.orders AGAINST lake.shop.orders").ok();
        xdb.run("SHOW TABLES FROM lake.shop; SHOW DATABASES FROM lake; DESCRIBE lake.shop.orders")
            .ok()
            .stdout_has("price");
        for sql in ["DELETE FROM lake.shop.orders WHERE id = 1", "UPDATE lake.shop.orders SET note = '' WHERE id = 1"] {
            xdb.run(sql).fails(1, &["cannot be updated or deleted"]);
        }
        xdb.run("SYNC hot.main.orders TO lake.shop.orders").fails(1, &["cannot be updated or deleted"]);
        xdb.run("DROP TABLE lake.shop.orders").ok();
        assert_eq!(lake.objects("shop"), [""; 0]);
    }
}

#[test]
fn an_insert_is_whole_or_nothing_and_keeps_keys_unique() {
    let Some(lake) = Lake::folder() else { return };
    let db = Db::sqlite();
    let xdb = linked(&db, &lake);
    xdb.run(&format!("{FILL} WHERE id = 60")).ok();
    xdb.run(&format!("{FILL} OPTIONS (file_size = 100, batch_rows = 5)")).fails(1, &["duplicate key", "id = 60"]);
    xdb.run(&format!("{FILL} WHERE id = 1 UNION ALL SELECT * FROM hot.main.orders WHERE id = 1")).fails(1, &["id = 1"]);
    assert_eq!(lake.rows(NOTES), notes([60]));
    let done = xdb.run(&format!("{FILL} OPTIONS (on_conflict = 'ignore')")).ok();
    assert_eq!([done.total("rows_written"), done.total("rows_skipped")], [59, 1]);
    assert_eq!(lake.rows(NOTES), notes(1..=60));
    xdb.run(
        "TRUNCATE lake.shop.orders; CREATE TABLE lake.shop.few AS SELECT id, note FROM hot.main.orders WHERE id < 3",
    )
    .ok();
    assert_eq!(lake.tables([NOTES, "shop/few:id,note"]), [notes([]), notes(1..3)]);
}

#[test]
fn a_query_for_one_day_or_one_key_reads_little() {
    let Some((db, lake)) = Db::new(Postgres).zip(Lake::bucket()) else { return };
    db.exec(
        "CREATE TABLE t (id int PRIMARY KEY, at timestamptz);
         INSERT INTO t SELECT n, timestamptz '2026-01-01 00:00+00' + n * interval '1 minute' FROM generate_series(0, 139999) n",
    );
    let xdb = Xdb::new().link("hot", &db).link("lake", &lake);
    xdb.run(
        "CREATE TABLE lake.s.months LIKE hot.public.t PARTITION BY month(at); CREATE TABLE lake.s.plain LIKE hot.public.t;
         INSERT INTO lake.s.months SELECT * FROM hot.public.t; INSERT INTO lake.s.plain SELECT * FROM hot.public.t",
    )
    .ok();
    // One request is for the footer, and one for the row group.
    for (sql, expected) in [
        ("SELECT count(*) FROM lake.s.months WHERE at >= '2026-02-03' AND at < '2026-02-04'", "1440"),
        ("SELECT max(id) + 0 FROM lake.s.months WHERE at BETWEEN '2026-01-01 09:00' AND '2026-01-01 09:01'", "61"),
        ("SELECT at FROM lake.s.plain WHERE id = 70000", "2026-02-18"),
    ] {
        let done = xdb.sql(sql).args(["--verbose", "--time-zone", "Asia/Shanghai"]).run().ok().stdout_has(expected);
        assert_eq!(done.stderr.matches("bytes of").count(), 2, "{done}");
    }
}

#[test]
fn small_files_are_merged_and_older_ones_read_a_later_column_as_null() {
    for lake in Lake::both() {
        let db = Db::sqlite();
        let xdb = linked(&db, &lake);
        xdb.run(&format!("{FILL} WHERE id > 2 OPTIONS (chunk_rows = 10)")).ok();
        xdb.run("ALTER TABLE lake.shop.orders ADD COLUMN extra decimal(5,1) NOT NULL").fails(1, &["NULL"]);
        xdb.run("ALTER TABLE lake.shop.orders ADD COLUMN extra decimal(5,1)").ok();
        xdb.run("INSERT INTO lake.shop.orders SELECT *, 1.5 FROM hot.main.orders WHERE id <= 2").ok();
        for files in [9, 3] {
            assert_eq!(lake.files("shop/orders").len(), files);
            assert_eq!(
                xdb.csv("SELECT id, extra FROM lake.shop.orders WHERE id IN (2, 3) ORDER BY id"),
                "id,extra\n2,1.5\n3,\n"
            );
            xdb.run("OPTIMIZE TABLE lake.shop.orders").ok();
        }
        assert_eq!(lake.rows(NOTES), notes(1..=60));
    }
}

#[test]
fn a_whole_database_goes_in_and_comes_out() {
    let Some(((from, back), lake)) = Db::pair(MariaDb, MariaDb).zip(Lake::folder()) else { return };
    super::orders(&from);
    from.exec("CREATE TABLE `odd/name` (kind enum('a', 'b'), n tinyint unsigned, KEY (n)); INSERT INTO `odd/name` VALUES ('b', 255)");
    let xdb = Xdb::new().link("a", &from).link("b", &back).link("lake", &lake);
    xdb.run(&format!("COPY DATABASE a.{} TO lake.shop", from.name)).ok().stdout_has("left out");
    xdb.run("COPY DATABASE lake.shop TO lake.second").ok();
    xdb.run(&format!("COPY DATABASE lake.second TO b.{1}; VERIFY DATABASE a.{0} AGAINST b.{1}", from.name, back.name))
        .ok();
    assert_eq!(lake.rows("second/orders:id,price,at")[0], "10|10.50|2026-01-10 10:00:00");
    assert!(back.value("SHOW CREATE TABLE `odd/name`").contains("enum('a','b')"));
}

#[test]
fn a_damaged_file_or_a_newer_format_is_named() {
    let Some(lake) = Lake::folder() else { return };
    let db = Db::sqlite();
    let xdb = linked(&db, &lake);
    xdb.run(FILL).ok();
    let path = lake.path("shop/orders").join(&lake.files("shop/orders")[0]);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[30] ^= 1;
    for (content, words) in [(&bytes[..], "checksums"), (&bytes[..99], "no footer"), (b"", "no footer")] {
        std::fs::write(&path, content).unwrap();
        xdb.run("SELECT * FROM lake.shop.orders").fails(1, &["at_month=2026-01/part-", words]);
    }
    std::fs::write(lake.path("shop/orders/_xdb/table.json"), r#"{"format": 2}"#).unwrap();
    xdb.run("SELECT * FROM lake.shop.orders").fails(1, &["table.json has format 2", "newer xdb"]);
}

#[test]
fn keys_come_from_the_environment_and_are_never_shown() {
    let Some(lake) = Lake::bucket() else { return };
    let script = format!(
        "CREATE LINK lake AS '{}' OPTIONS (access_key_env = 'K', secret_key_env = 'S'); CREATE TABLE lake.s.t (id int)",
        lake.as_ref()
    );
    let xdb = Xdb::new();
    let with = |secret: &str| xdb.sql(&script).env("K", "xdb-tests").env("S", secret).run();
    with("").fails(1, &["S is not set"]);
    with("wrong-secret").fails(1, &["link lake", "SignatureDoesNotMatch"]).never_says("wrong-secret");
    with("xdb-secret-key").ok();
    let missing = lake.as_ref().replace("s3://xdb/", "s3://missing/");
    xdb.link("lake", missing).run("SELECT * FROM lake.s.t").fails(1, &["NoSuchBucket"]);
}
