//! `CREATE TABLE … LIKE` and `AS` on servers whose defaults and limits differ from the source's.

use super::values::{copy, linked};
use crate::support::{Db, Engine};

const ALL_VERSIONS: &[Engine] = &[Engine::MariaDb, Engine::MySql, Engine::MySql57, Engine::MySql80];

fn like(from: &Db, to: &Db) -> String {
    format!("CREATE TABLE {} LIKE {}", to.table("b", "t"), from.table("a", "t"))
}

#[test]
fn collations_of_mysql_8_get_their_nearest_in_5_7() {
    let Some((from, to)) = Db::pair(Engine::MySql80, Engine::MySql57) else { return };
    from.exec(
        "CREATE TABLE t (k varchar(9) PRIMARY KEY, name text, exact varchar(9) COLLATE utf8mb4_0900_as_cs,
           old varchar(9) CHARSET utf8mb3, e enum('a', 'b'));
         INSERT INTO t VALUES ('k', 'Ann', 'Ann', 'Ann', 'b')",
    );
    linked(&from, &to).run(&format!("{}; {}", like(&from, &to), copy(&from, &to))).ok();
    assert_eq!(to.value("SELECT name = 'ANN', exact = 'ANN', old = 'ANN', e FROM t"), "1|0|1|b");
}

#[test]
fn text_from_another_engine_joins_with_the_databases_own() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    from.exec("CREATE TABLE t (k text PRIMARY KEY, a varchar(9), b text); INSERT INTO t VALUES ('😀', '😀', '😀')");
    for to in Db::each(ALL_VERSIONS) {
        let made = format!("CREATE TABLE {} AS SELECT * FROM a.public.t", to.table("b", "made"));
        for collation in ["utf8mb4_unicode_ci", "latin1_swedish_ci"] {
            to.exec(&format!("ALTER DATABASE {} COLLATE {collation}; DROP TABLE IF EXISTS t, made", to.name));
            linked(&from, &to).run(&format!("{}; {}; {made}", like(&from, &to), copy(&from, &to))).ok();
            assert_eq!(to.rows("SELECT * FROM t, made"), [["😀"; 6].join("|")]);
            if collation.starts_with("utf8mb4") {
                to.exec("CREATE TABLE own (v varchar(9)); INSERT INTO own VALUES ('😀')");
                assert_eq!(to.count("own JOIN t ON v = t.k AND v = t.a AND v = t.b JOIN made ON v = made.a"), 1);
            }
        }
    }
}

#[test]
fn many_short_columns_fit_in_innodb() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    for (count, length, widened) in [(39, 50, 0), (41, 50, 1), (150, 63, 141)] {
        let columns: Vec<_> = (0..count).map(|at| format!("c{at} varchar({length})")).collect();
        let values = vec![format!("repeat('😀', {length})"); count].join(", ");
        from.exec(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, {}); INSERT INTO t VALUES (1, {values})",
            columns.join(", ")
        ));
        for to in Db::each(ALL_VERSIONS) {
            linked(&from, &to).run(&format!("{}; {}", like(&from, &to), copy(&from, &to))).ok();
            assert_eq!(to.rows("SELECT * FROM t"), from.rows("SELECT * FROM t"));
            let changed =
                "information_schema.columns WHERE table_schema = DATABASE() AND character_maximum_length = 64";
            assert_eq!(to.count(changed), widened);
        }
    }
}

#[test]
fn a_generated_invisible_key_is_copied_and_archived() {
    let Some(from) = Db::new(Engine::MySql80) else { return };
    from.exec("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (n int, name text)");
    for to in Db::each(&[ALL_VERSIONS, &[Engine::Postgres, Engine::Sqlite]].concat()) {
        from.exec("INSERT INTO t VALUES (7, 'a'), (7, 'a')");
        let xdb = linked(&from, &to);
        xdb.run(&format!("{}; {} OPTIONS (chunk_rows = 1)", like(&from, &to), copy(&from, &to))).ok();
        assert_eq!(to.rows("SELECT n, name FROM t"), ["7|a"; 2]);
        if to.engine.is_mysql() && !to.is_mysql57() {
            assert_eq!(to.rows("SELECT * FROM t"), ["7|a"; 2]);
        }
        to.exec("DELETE FROM t");
        let all = "SELECT my_row_id, n, name FROM t ORDER BY 1";
        let before = from.rows(all);
        xdb.run(&format!("ARCHIVE FROM {} WHERE n = 7 INTO {}", from.table("a", "t"), to.table("b", "t"))).ok();
        assert_eq!((from.count("t"), to.rows(all)), (0, before));
    }
}
