//! What MySQL before 9, and servers with older settings, would do to a value after xdb has checked it.

use super::{copy, create, linked};
use crate::support::{Db, Engine};

fn numbers(json: &str) -> Vec<f64> {
    json.trim_matches(['[', ']']).split(',').map(|number| number.trim().parse().unwrap()).collect()
}

#[test]
fn doubles_in_json_arrive_exactly() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut doubles = vec![0.9187219868413551, f64::MAX, f64::MIN_POSITIVE, 5e-324, 1e23, -1.5e-30, 0.0];
    // Halfway between two shortest decimals, of which the server shows another than Rust does.
    doubles.push(1547136768191796.0 + 0.25);
    doubles.extend((0..20_000).map(|_| rng.f64()));
    doubles.extend((0..20_000).map(|_| f64::from_bits(rng.u64(..))).filter(|double| double.is_finite()));
    let source = Db::sqlite();
    create(&source, "t", "text");
    for (id, chunk) in doubles.chunks(5000).enumerate() {
        source.exec(&format!("INSERT INTO t VALUES ({id}, '{chunk:?}')"));
    }
    for db in Db::each(&[Engine::MySql57, Engine::MySql80, Engine::MySql]) {
        for table in ["t", "again"] {
            create(&db, table, "json");
        }
        linked(&source, &db).run(&copy(&source, "t", &db, "t")).ok();
        linked(&db, &db).run(&copy(&db, "t", &db, "again")).ok();
        for table in ["t", "again"] {
            let rows = db.rows(&format!("SELECT v FROM {table} ORDER BY id"));
            let stored: Vec<_> = rows.iter().flat_map(|row| numbers(row)).collect();
            assert_eq!(stored.len(), doubles.len());
            assert_eq!(doubles.iter().zip(&stored).find(|(sent, stored)| sent != stored), None, "{table}");
        }
    }
}

#[test]
fn only_the_numbers_of_a_document_are_respelled() {
    let Some((source, destination)) = Db::pair(Engine::Postgres, Engine::MySql57) else { return };
    for db in [&source, &destination] {
        create(db, "t", "json");
    }
    let document = r#"{"a": [true, 0.9187219868413551, false, 7], "0.9187219868413551": "0.9187219868413551"}"#;
    source.exec(&format!("INSERT INTO t VALUES (1, '{document}')"));
    let archive = format!("ARCHIVE FROM a.public.t WHERE id = 1 INTO {}", destination.table("b", "t"));
    linked(&source, &destination).run(&archive).ok();
    assert_eq!(destination.value("SELECT v FROM t"), document);
}

#[test]
fn a_created_timestamp_gains_no_default_and_no_on_update() {
    let Some(source) = Db::new(Engine::MySql) else { return };
    source.exec(
        "SET explicit_defaults_for_timestamp = 1;
         CREATE TABLE t (id int PRIMARY KEY, n int, first timestamp NOT NULL, second timestamp(3) NOT NULL);
         CREATE TABLE one (id int, at timestamp, PRIMARY KEY (id, at));
         INSERT INTO t VALUES (1, 0, '2020-01-01 00:00:00', '2020-01-01 00:00:00')",
    );
    for db in Db::each(&[Engine::MySql57, Engine::MySql80, Engine::MariaDb]) {
        let script = format!(
            "USE b; SET explicit_defaults_for_timestamp = 0; CREATE TABLE one LIKE {}; CREATE TABLE t LIKE {};
             CREATE TABLE twin LIKE {}; {}; OPTIMIZE TABLE t, one;
             SELECT @@explicit_defaults_for_timestamp + 0 AS setting",
            source.table("a", "one"),
            source.table("a", "t"),
            db.table("b", "t"),
            copy(&source, "t", &db, "t")
        );
        assert_eq!(linked(&source, &db).csv(&script), "setting\n0\n");
        let columns = db.rows(
            "SELECT is_nullable, column_default, extra FROM information_schema.columns
             WHERE table_schema = DATABASE() AND data_type = 'timestamp'",
        );
        assert_eq!(columns, ["NO|NULL|"; 5]);
        db.exec("UPDATE t SET n = 1");
        assert_eq!(db.count("t WHERE first = second"), 1);
    }
}

#[test]
fn keys_that_differ_by_a_trailing_space_never_merge() {
    let Some(db) = Db::new(Engine::MySql57) else { return };
    for source in Db::each(&[Engine::Postgres, Engine::MySql, Engine::MariaDb, Engine::Sqlite, Engine::Cassandra]) {
        let ty = match source.engine {
            Engine::MariaDb => "varchar(9) COLLATE utf8mb4_nopad_bin",
            Engine::MySql if source.is_mysql57() => continue,
            Engine::MySql => "varchar(9) COLLATE utf8mb4_0900_bin",
            _ => "text",
        };
        source.exec(&format!("CREATE TABLE t (k {ty} PRIMARY KEY, n int); INSERT INTO t (k, n) VALUES ('a', 1)"));
        let xdb = linked(&source, &db);
        let like = |table| format!("CREATE TABLE {} LIKE {}", db.table("b", table), source.table("a", "t"));
        let load = |table, mode| format!("{} OPTIONS (on_conflict = '{mode}')", copy(&source, "t", &db, table));

        // While no key ends in a space the column is text, and it refuses such a key later.
        xdb.run(&format!("{}; {}", like("early"), load("early", "update"))).ok();
        source.exec("INSERT INTO t (k, n) VALUES ('a ', 2)");
        for mode in ["update", "ignore"] {
            xdb.run(&load("early", mode)).fails(1, &["column k", "trailing spaces", "varbinary"]);
        }
        assert_eq!(db.rows("SELECT charset(k), hex(k), n FROM early"), ["utf8mb4|61|1"]);

        let verify = format!("VERIFY {} AGAINST {}", source.table("a", "t"), db.table("b", "late"));
        xdb.run(&format!("{}; {}; {verify}", like("late"), load("late", "update"))).ok();
        assert_eq!(db.rows("SELECT hex(k), n FROM late ORDER BY n"), ["61|1", "6120|2"]);
        db.exec("DROP TABLE early, late");
    }
}
