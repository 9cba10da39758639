//! The client, the source and the destination are in different time zones.

use super::*;

const SIX_HOURS: &str = "LET cutoff = now() - INTERVAL 6 HOUR";
const ZONES: [&str; 3] = ["UTC", "Asia/Shanghai", "America/Los_Angeles"];

/// Rows 1 to 3 are ten minutes, five hours and seven hours old. The link `a` is in the zone `+03:00`.
fn aged_rows(db: &Db, column_type: &str) -> (Xdb, String) {
    db.exec(&format!("CREATE TABLE t (id int PRIMARY KEY, at {column_type})"));
    for (id, minutes) in [(1, 10), (2, 300), (3, 420)] {
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
        let zone = if db.engine.is_mysql() { "" } else { "+0000" };
        db.exec(&format!("INSERT INTO t (id, at) VALUES ({id}, '{}{zone}')", at.strftime("%F %T")));
    }
    let options = if db.engine == Engine::Cassandra { "" } else { "OPTIONS (time_zone = '+03:00')" };
    (Xdb::new(), format!("CREATE LINK a AS '{}' {options}", db.url()))
}

fn instant_type(engine: Engine) -> &'static str {
    match engine {
        Engine::Cassandra => "timestamp",
        _ if engine.is_mysql() => "timestamp NULL",
        _ => "timestamptz",
    }
}

fn ids(xdb: &Xdb, zone: &str, sql: &str) -> Outcome {
    xdb.sql(sql).args(["--format", "csv"]).env("TZ", zone).run().ok()
}

#[test]
fn a_cutoff_archives_the_same_rows_from_any_zone() {
    for zone in ZONES {
        for from in Db::each(SQL_SERVERS) {
            let (to, (xdb, link)) = (Db::sqlite(), aged_rows(&from, instant_type(from.engine)));
            to.exec("CREATE TABLE t (id int NOT NULL PRIMARY KEY, at text)");
            let archive = archive_sql(&from, &to, "at < '${cutoff}'", "");
            ids(&xdb.link("b", &to), zone, &format!("{link}; {SIX_HOURS}; {archive}")).never_says("time_zone");
            assert_eq!((to.rows("SELECT id FROM t"), from.count("t")), (vec!["3".to_owned()], 2), "{zone}");
        }
    }
}

#[test]
fn a_moment_is_followed_through_expressions_and_other_variables() {
    for db in Db::each(SQL_SERVERS) {
        let (xdb, link) = aged_rows(&db, instant_type(db.engine));
        let t = db.table("a", "t");
        for (variables, query) in [
            (SIX_HOURS, format!("SELECT id FROM {t} x WHERE id > 0 AND '${{cutoff}}' > x.at")),
            (SIX_HOURS, format!("SELECT id FROM (SELECT id, at AS due FROM {t}) x WHERE due < '${{cutoff}}'")),
            (SIX_HOURS, format!("SELECT id FROM {t} WHERE at BETWEEN '2020-01-01' AND '${{cutoff}}'")),
            (
                SIX_HOURS,
                format!("SELECT id FROM {t} WHERE coalesce(at, at) < least(TIMESTAMP '${{cutoff}}', '2037-01-01')"),
            ),
            (SIX_HOURS, format!("SELECT id FROM {t} WHERE at < '${{cutoff}}' AND id IN (SELECT id FROM b.main.ids)")),
            (SIX_HOURS, format!("LET n = (SELECT sum(id) FROM {t} WHERE at < '${{cutoff}}'); SELECT ${{n}} AS id")),
            (
                "LET start = now(); LET cutoff = '${start}' - INTERVAL 6 HOUR",
                format!("SELECT id FROM {t} WHERE at < '${{cutoff}}'"),
            ),
            ("LET cutoff = utc_timestamp() - INTERVAL 6 HOUR", format!("SELECT id FROM {t} WHERE at < '${{cutoff}}'")),
        ] {
            let other = Db::sqlite();
            other.exec("CREATE TABLE ids AS SELECT 1 AS id UNION SELECT 3");
            let sql = format!("{link}; {variables}; {query}");
            ids(&xdb.clone().link("b", &other), "Asia/Shanghai", &sql).stdout_is("id\n3\n").never_says("time_zone");
        }
    }
}

#[test]
fn a_moment_is_stored_as_that_instant() {
    for db in Db::each(&[Engine::MariaDb, Engine::Postgres, Engine::Cassandra]) {
        let (xdb, link) = aged_rows(&db, instant_type(db.engine));
        let t = db.table("a", "t");
        let listless = if db.engine == Engine::Cassandra { "(id, at)" } else { "" };
        let script = format!(
            "{link}; LET at = now(); INSERT INTO {t} (at, id) VALUES ('${{at}}', 4);
             INSERT INTO {t} {listless} VALUES (5, '${{at}}'); UPDATE {t} SET at = '${{at}}' WHERE id = 1"
        );
        xdb.sql(&script).args(["--now", "2026-03-01 08:00", "--time-zone", "Asia/Shanghai"]).run().ok();
        let midnight = if db.engine.is_mysql() { "'2026-03-01 00:00:00'" } else { "'2026-03-01 00:00:00+0000'" };
        let filtering = if db.engine == Engine::Cassandra { "ALLOW FILTERING" } else { "" };
        assert_eq!(db.count(&format!("t WHERE at = {midnight} {filtering}")), 3);
    }
}

#[test]
fn a_watermark_from_one_link_selects_the_rows_after_it_on_another() {
    let routes = [
        (Engine::Postgres, Engine::MariaDb, "timestamp NULL"),
        (Engine::Postgres, Engine::MySql, "timestamp NULL"),
        (Engine::Postgres, Engine::MySql, "datetime"),
        (Engine::MariaDb, Engine::Postgres, "timestamptz"),
        (Engine::Cassandra, Engine::MySql, "timestamp NULL"),
    ];
    for (origin, receiver, column_type) in routes {
        let Some((marks, rows)) = Db::pair(origin, receiver) else { continue };
        let (xdb, link) = aged_rows(&rows, column_type);
        let (_, other_link) = aged_rows(&marks, instant_type(origin));
        marks.exec("DELETE FROM t WHERE id = 1");
        let script = format!(
            "{link}; {}; LET mark = (SELECT max(at) FROM {}); SELECT id FROM {} WHERE at > '${{mark}}'",
            other_link.replace("LINK a", "LINK marks").replace("+03:00", "-07:00"),
            marks.table("marks", "t"),
            rows.table("a", "t"),
        );
        ZONES.iter().for_each(|zone| drop(ids(&xdb, zone, &script).stdout_is("id\n1\n")));
    }
}

#[test]
fn a_watermark_without_a_zone_is_warned_of_until_its_reader_is_in_utc() {
    let Some((marks, rows)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    let (xdb, link) = aged_rows(&rows, "timestamptz");
    aged_rows(&marks, "datetime");
    let xdb = xdb.link("marks", &marks);
    let script = format!(
        "{link}; LET mark = (SELECT max(at) FROM {} WHERE id > 1); SELECT id FROM a.public.t WHERE at > '${{mark}}'",
        marks.table("marks", "t")
    );
    ids(&xdb, "UTC", &script).stderr_has("mark has no time zone").stderr_has("time_zone = '+00:00' on link a");
    ids(&xdb, "Asia/Shanghai", &script.replace("+03:00", "+00:00")).stdout_is("id\n1\n").never_says("time_zone");
}

#[test]
fn where_the_zone_cannot_be_known_the_text_stays_and_xdb_warns() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let (xdb, link) = aged_rows(&db, "timestamp NULL");
    db.exec("CREATE TABLE wall (at datetime, label text); CREATE PROCEDURE echo(at datetime) SELECT at");
    for (statement, warns) in [
        ("CALL echo('${cutoff}')", true),
        ("SELECT * FROM wall WHERE at < '${cutoff}'", true),
        ("SELECT * FROM t WHERE at < '${day}'", true),
        ("SELECT * FROM t WHERE at < '${midnight}'", true),
        ("SELECT * FROM t WHERE at < '${bizdate} 12:00:00'", true),
        ("INSERT INTO wall (label) VALUES ('${bizdate}')", false),
        ("SELECT * FROM t WHERE CONVERT_TZ(at, '+03:00', '+08:00') < '${cutoff}'", false),
    ] {
        let script = format!(
            "{link}; USE a; {SIX_HOURS}; LET day = current_date; LET midnight = date_trunc('day', now()); {statement}"
        );
        let apart = ids(&xdb, "Asia/Shanghai", &script);
        let warning = [" in UTC+08:00, but link a is in UTC+03:00", "time_zone on link a"];
        assert_eq!(warning.iter().all(|words| apart.stderr.contains(words)), warns, "{apart}");
        ids(&xdb, "Europe/Istanbul", &script).never_says("time_zone");
    }
    let call = xdb.sql(&format!("{link}; USE a; {SIX_HOURS}; CALL echo('${{cutoff}}')"));
    call.args(["--now", "2026-03-01 06:00", "--time-zone", "+08:00"]).run().ok().stdout_has("2026-03-01 00:00:00");
}

#[test]
fn a_time_that_is_computed_from_a_moment_is_one_too() {
    let Some((marks, rows)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    let (xdb, link) = aged_rows(&marks, "timestamp NULL");
    aged_rows(&rows, "timestamptz");
    let (xdb, t) = (xdb.link("b", &rows), marks.table("a", "t"));
    for cutoff in [
        format!("(SELECT max(at) - INTERVAL 6 HOUR FROM {t})"),
        format!("(SELECT coalesce(max(at), '1970-01-02') FROM {t} WHERE id = 2) - INTERVAL 1 HOUR"),
        "least('${newest}', now()) - INTERVAL 6 HOUR".to_owned(),
        "greatest('${newest}', now() - INTERVAL 1 HOUR) - INTERVAL 6 HOUR".to_owned(),
    ] {
        let variables = format!("{link}; LET newest = (SELECT max(at) FROM {t}); LET cutoff = {cutoff}");
        let queries = [&t, "b.public.t"].map(|table| format!("SELECT id FROM {table} WHERE at < '${{cutoff}}'"));
        ids(&xdb, "Asia/Shanghai", &format!("{variables}; {}", queries.join("; "))).stdout_is("id\n3\nid\n3\n");
    }
}

#[test]
fn sqlite_keeps_its_instants_in_utc() {
    let Some((server, file)) = Db::pair(Engine::MariaDb, Engine::Sqlite) else { return };
    let (xdb, link) = aged_rows(&server, "timestamp NULL");
    let (xdb, t) = (xdb.link("b", &file), server.table("a", "t"));
    ids(&xdb, "UTC", &format!("{link}; CREATE TABLE b.main.t AS SELECT * FROM {t}"));
    for zone in ZONES {
        ids(&xdb, zone, &format!("{SIX_HOURS}; SELECT id FROM b.main.t WHERE at < '${{cutoff}}'")).stdout_is("id\n3\n");
    }
    let newer =
        format!("LET mark = (SELECT max(at) FROM b.main.t WHERE id > 1); SELECT id FROM {t} WHERE at > '${{mark}}'");
    ids(&xdb, "Asia/Shanghai", &format!("{link}; {newer}")).stdout_is("id\n1\n");
}

#[test]
fn a_moment_that_a_query_selects_is_stored_as_that_instant() {
    let Some((db, other)) = Db::pair(Engine::MariaDb, Engine::Sqlite) else { return };
    let (xdb, link) = aged_rows(&db, "timestamp NULL");
    other.exec("CREATE TABLE ids AS SELECT 4 AS id");
    let t = db.table("a", "t");
    let script = format!(
        "{link}; LET at = now(); INSERT INTO {t} SELECT *, '${{at}}' AS at FROM b.main.ids;
         INSERT INTO {t} (at, id) SELECT '${{at}}', id + 1 FROM b.main.ids; INSERT INTO {t} SELECT 6, '${{at}}'"
    );
    xdb.link("b", &other).sql(&script).args(["--now", "2026-03-01 08:00", "--time-zone", "Asia/Shanghai"]).run().ok();
    assert_eq!(db.count("t WHERE at = '2026-03-01 00:00:00'"), 3);
}

#[test]
fn a_join_warns_where_it_reads_a_time_in_another_zone_than_the_server_would() {
    let Some((db, other)) = Db::pair(Engine::MariaDb, Engine::Sqlite) else { return };
    let (xdb, link) = aged_rows(&db, "timestamp NULL");
    other.exec("CREATE TABLE ids AS SELECT 3 AS id");
    let (xdb, t) = (xdb.link("b", &other), db.table("a", "t"));
    for query in [
        format!("SELECT t.id FROM {t} t JOIN b.main.ids i ON i.id = t.id WHERE at < '2026-01-01 12:00:00'"),
        format!(
            "SELECT t.id FROM (SELECT id, coalesce(at, at) AS due FROM {t}) t JOIN b.main.ids i ON i.id = t.id WHERE due < '${{mark}}'"
        ),
    ] {
        let script = format!("{link}; LET mark = (SELECT max(at) FROM {t}); {query}");
        ids(&xdb, "Asia/Shanghai", &script).stderr_has("xdb runs this query itself").stderr_has("UTC+03:00");
        ids(&xdb, "Europe/Istanbul", &script).never_says("notice");
    }
}

#[test]
fn a_resumed_run_keeps_the_moment() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let (xdb, link) = aged_rows(&db, "timestamp NULL");
    let script = format!("{link}; USE a; {SIX_HOURS}; DELETE FROM gate; DELETE FROM t WHERE at < '${{cutoff}}'");
    xdb.script(&script).env("TZ", "Asia/Shanghai").run().fails(1, &["gate"]);
    db.exec("CREATE TABLE gate (id int)");
    xdb.script(&script).arg("--resume").run().ok();
    assert_eq!(db.rows("SELECT id FROM t"), ["1", "2"]);
}
