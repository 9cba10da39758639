//! The readers and writers for MySQL and PostgreSQL.

use serde_json::json;

use super::{Job, figure};
use crate::support::{Db, Engine, MYSQLS, Proxy};

#[test]
fn mysql_to_postgresql_with_a_condition_and_statements_around_it() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.exec(
        "SET sql_mode = '';
         CREATE TABLE t (id bigint unsigned, `order` text, price decimal(9, 3), created datetime(6), flags bit(4), day date);
         INSERT INTO t VALUES (18446744073709551615, 'a', 1.004, '2026-12-24 10:30:00.123456', b'1010', '2026-12-24'),
             (2, NULL, NULL, '0000-00-00', NULL, '2026-12-24'), (3, 'other day', 1, NULL, NULL, '2026-12-23')",
    );
    to.exec(
        r#"CREATE TABLE t (id numeric, "Order" text, origin text, nothing int, price numeric(9, 2), created timestamp,
                           flags bit(4));
           CREATE TABLE log (name text, rows int);
           INSERT INTO t (id, origin) VALUES (0, 'kept'), (1, 'shop')"#,
    );
    Job::new("mysql-to-postgresql").reading(&from).writing(&to).variable("day", "2026-12-24").both_ways(|_| {
        assert_eq!(
            to.rows("SELECT * FROM t ORDER BY id"),
            [
                "0|NULL|kept|NULL|NULL|NULL|NULL",
                "2|NULL|shop|NULL|NULL|NULL|NULL",
                "18446744073709551615|a|shop|NULL|2.01|2026-12-24 10:30:00.123456|1010"
            ]
        );
        assert_eq!(to.rows("DELETE FROM log RETURNING *"), ["t|3"]);
    });
}

#[test]
fn postgresql_queries_update_mysql() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    from.exec(
        "CREATE TABLE t (id int, name text, paid bool, at timestamptz);
         INSERT INTO t VALUES (1, 'a', true, '2026-12-24 10:30:00.6+00'), (2, 'b', NULL, NULL), (3, 'c', false, NULL)",
    );
    for to in Db::each(MYSQLS) {
        to.exec("CREATE TABLE t (id int PRIMARY KEY, name text, paid tinyint(1), at datetime, note text)");
        to.exec("INSERT INTO t (id, name, note) VALUES (3, 'old', 'kept')");
        Job::new("postgresql-to-mysql").reading(&from).writing(&to).both_ways(|_| {
            let first = format!("1|a|1|2026-12-24 10:30:0{}|NULL", u8::from(to.engine != Engine::MariaDb));
            assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), [&first, "2|b|NULL|NULL|NULL", "3|C|0|NULL|kept"]);
            to.exec("DELETE FROM t WHERE id < 3; UPDATE t SET name = 'old'");
        });
    }
}

#[test]
fn each_write_mode_treats_a_duplicate_key_in_its_way() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MySql) else { return };
    from.numbered(2);
    to.exec("CREATE TABLE t (id bigint PRIMARY KEY, name text, note text)");
    let cases = [
        ("insert", "1|old|kept", "1"),
        ("INSERT IGNORE", "1|old|kept", "0"),
        ("Replace", "1|n1|NULL", "0"),
        ("update(id)", "1|n1|kept", "0"),
    ];
    for (mode, first, failed) in cases {
        to.exec("DELETE FROM t; INSERT INTO t VALUES (1, 'old', 'kept')");
        let done = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("writeMode", json!(mode)).run().ok();
        assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), [first, "2|n2|NULL"], "{mode}");
        assert_eq!(figure(&done, "Rows failed"), failed, "{mode}");
    }
}

#[test]
fn a_text_split_key_gives_each_row_once() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.exec(
        "CREATE TABLE t (id int, name varchar(9) COLLATE utf8mb4_general_ci, KEY (name));
         INSERT INTO t SELECT seq, concat(elt(1 + seq % 5, 'a', 'A', 'é', '世', NULL), seq % 100) FROM seq_1_to_12000;
         ANALYZE TABLE t",
    );
    to.exec("CREATE TABLE t (id int, name varchar(9))");
    Job::new("mysql-to-mysql").reading(&from).writing(&to).reader("splitPk", json!("`name`")).run().ok();
    let all = "SELECT id, name FROM t ORDER BY id";
    assert!(to.rows(all) == from.rows(all));
}

#[test]
fn table_ranges_over_several_connections() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    let tables = ["t_08", "t_09", "t_10", "u_1_old", "u_2_old", "v"];
    for (id, table) in tables.iter().enumerate() {
        from.exec(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, name text); INSERT INTO {table} VALUES ({id}, '{table}')"
        ));
        to.exec(&format!("CREATE TABLE part{id} (id int, name text); INSERT INTO part{id} VALUES (9, 'stale')"));
    }
    to.exec("CREATE TABLE t (id int PRIMARY KEY, name text)");
    let job = Job::new("mysql-shards").reading(&from).writing(&to);
    let done = job.both_ways(|_| {
        assert_eq!(to.rows("SELECT name FROM t ORDER BY id"), tables);
        to.exec("DELETE FROM t");
    });
    assert_eq!(figure(&done, "Rows read"), "6");

    job.writer("connection/0/table", json!(["part[0-5]"])).writer("preSql", json!(["TRUNCATE @table"])).run().ok();
    for (id, table) in tables.iter().enumerate() {
        assert_eq!(to.value(&format!("SELECT name FROM part{id}")), *table);
    }
}

#[test]
fn the_first_url_that_answers_and_passes_the_probe_is_read() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    let down = Proxy::new(&from);
    let stale = Db::new(Engine::MariaDb).unwrap();
    down.refuse(true);
    from.numbered(3).exec("CREATE TABLE delay (seconds int); INSERT INTO delay VALUES (0)");
    stale.numbered(1).exec("CREATE TABLE delay (seconds int); INSERT INTO delay VALUES (60)");
    to.numbered(0);
    let server = "jdbc:mysql://${from_host}:${from_port}";
    let urls = [
        format!("jdbc:mysql://{}/{}", down.address(), from.name),
        format!("{server}/{}", stale.name),
        format!("{server}/{}", from.name),
    ];
    let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).reader("connection/0/jdbcUrl", json!(urls));
    job.reader("preSql", json!(["SELECT seconds FROM delay"])).run().ok().stderr_has("trying the next address");
    to.assert_numbered(3);
}

#[test]
fn session_statements_reach_every_channel() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.numbered(5);
    to.exec(
        "CREATE TABLE t (id bigint PRIMARY KEY, name text, tag text);
         CREATE TRIGGER tagged BEFORE INSERT ON t FOR EACH ROW SET NEW.tag = @tag",
    );
    let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("session", json!(["SET @tag = 'w'"]));
    job.reader("session", json!(["SET @most = 2"])).reader("where", json!("id <= @most")).run().ok();
    assert_eq!(to.rows("SELECT * FROM t ORDER BY id"), ["1|n1|w", "2|n2|w"]);
}

#[test]
fn values_convert_as_in_datax() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.exec("CREATE TABLE t (id int); INSERT INTO t VALUES (1); SET sql_mode = ''");
    from.exec("ALTER TABLE t ADD zero datetime NOT NULL DEFAULT '0000-00-00'");
    let cases = [
        ("zero", "datetime", "NULL"),
        ("''", "int", "NULL"),
        ("'42'", "int", "42"),
        ("1.255", "decimal(5, 2)", "1.26"),
        ("2.5", "int", "3"),
        ("86400000", "datetime", "1970-01-02 08:00:00"),
        ("TIMESTAMP '1970-01-02 08:00:00'", "bigint", "86400000"),
        ("TIMESTAMP '2026-12-24 10:30:00'", "date", "2026-12-24"),
        ("TIMESTAMP '2026-12-24 10:30:00.25'", "text", "2026-12-24 10:30:00.25"),
        ("'20261224'", "date", "2026-12-24"),
        ("'世界'", "blob", "世界"),
        ("CAST('世界' AS BINARY)", "text", "世界"),
    ];
    let columns: Vec<_> = cases.iter().enumerate().map(|(at, (_, ty, _))| format!("c{at} {ty}")).collect();
    to.exec(&format!("CREATE TABLE t ({})", columns.join(", ")));
    let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).set("/common/column/timeZone", json!("GMT+8"));
    job.reader("column", json!(cases.map(|(value, ..)| value))).writer("column", json!(["*"])).run().ok();
    assert_eq!(to.value("SELECT * FROM t"), cases.map(|(.., expected)| expected).join("|"));
}

#[test]
fn a_dry_run_checks_and_touches_nothing() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.numbered(3);
    to.numbered(1);
    let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("preSql", json!(["DELETE FROM t"]));
    job.call().arg("--dry-run").run().ok().never_says("Rows read");
    let job = job.set("/job/setting/dryRun", json!(true));
    job.both_ways(|_| to.assert_numbered(1)).stderr_has("nothing was copied");
    job.reader("where", json!("nothing = 1")).run().fails(1, &["nothing"]);
}

#[test]
fn what_is_ignored_gets_a_warning() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.numbered(2);
    to.numbered(0);
    let job = || {
        let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("writeMode", json!("replace"));
        job.reader("fetchSize", json!(10)).writer("presql", json!(["DELETE FROM t"]))
    };
    let by_query =
        job().reader("connection/0/table", json!([])).reader("connection/0/querySql", json!(["SELECT * FROM t"]));
    by_query.run().fails(
        0,
        &[
            "reader.parameter.splitPk: it cannot be used",
            "reader.parameter.column: this key is ignored",
            "reader.parameter.fetchSize: this key is ignored",
            "writer.parameter.presql: this key is ignored",
        ],
    );
    job().reader("splitPk", json!("id + 1")).run().ok().stderr_has("splitPk: it cannot be used");
    job().reader("column", json!(["DISTINCT id", "name"])).run().ok().stderr_has("one reader");
    to.assert_numbered(2);
}

#[test]
fn a_password_is_neither_printed_nor_stored() {
    const PASSWORD: &str = "s3@c/r'et$x";
    let Some((from, to)) = Db::pair(Engine::Postgres, Engine::MariaDb) else { return };
    from.exec(&format!(
        "CREATE ROLE {0} LOGIN PASSWORD $${PASSWORD}$$; CREATE TABLE t (id int, name text, paid bool, at date);
         INSERT INTO t VALUES (1); GRANT SELECT ON t TO {0}",
        from.name
    ));
    to.exec("CREATE TABLE t (id int PRIMARY KEY, name text, paid bool, at date)");
    let job = Job::new("postgresql-to-mysql").reading(&from).writing(&to);
    let job = job.reader("username", json!(from.name)).reader("password", json!(PASSWORD));
    let done = job.run();
    let script = job.script();
    from.exec(&format!("DROP TABLE t; DROP ROLE {}", from.name));
    done.ok().never_says("s3@c");
    assert_eq!(to.count("t"), 1);
    assert!(script.contains("password_env = 'DATAX_READER_PASSWORD'") && !script.contains("s3"), "{script}");
    for file in job.xdb.state_dir().read_dir().unwrap() {
        let stored = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(memchr::memmem::find(&stored, b"s3@c").is_none());
    }
}
