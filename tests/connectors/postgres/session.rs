//! Connecting to PostgreSQL, and the user's own statements on it.

use super::values::{is_postgres_11, pair};
use crate::support::{Db, Engine, Xdb, ca_file};

fn one() -> Option<(Db, Xdb)> {
    let db = Db::new(Engine::Postgres)?;
    let xdb = Xdb::new().link("a", &db);
    Some((db, xdb))
}

#[test]
fn statements_give_what_psql_would() {
    let Some((db, xdb)) = one() else { return };
    db.exec(&format!("CREATE TABLE t (id int, r {})", if is_postgres_11() { "int4range" } else { "int4multirange" }));
    assert_eq!(xdb.csv("USE a; SELECT * FROM t"), "id,r\n");
    assert_eq!(xdb.csv("USE a; DELETE FROM t RETURNING id"), "id\n");
    assert_eq!(xdb.csv("USE a; SELECT 1.50 AS n, NULL AS z, '' AS e, ARRAY[1] AS a"), "n,z,e,a\n1.50,,\"\",{1}\n");
    xdb.run("USE a; DO $a$ BEGIN RAISE NOTICE $b$x;y$b$; RAISE WARNING 'w%', 1; END $a$")
        .ok()
        .stderr_has("x;y")
        .stderr_has("w1");
    xdb.run("USE a; SELECT idd FROM t").fails(1, &["\"idd\" does not exist", "Perhaps you meant"]);
    xdb.run("USE a; COPY t FROM STDIN").fails(1, &["not supported"]);
    xdb.run("USE a; SET client_encoding = 'LATIN1'").fails(1, &["UTF8"]);
    xdb.run("USE a; BEGIN; SET LOCAL work_mem = '8MB'; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; COMMIT").ok();
}

#[test]
fn variables_follow_the_sessions_quoting_rules() {
    let Some((_db, xdb)) = one() else { return };
    for conforming in ["on", "off"] {
        let sql = format!("USE a; SET standard_conforming_strings = {conforming}; SELECT '${{p}}' AS p");
        xdb.sql(&sql).args(["--format", "csv", "--var", r"p=D:\new\it's"]).run().ok().stdout_is("p\nD:\\new\\it's\n");
    }
}

#[test]
fn the_session_takes_the_runs_zone_or_the_links() {
    let Some((db, xdb)) = one() else { return };
    let noon = "SELECT '2020-01-01 12:00+00'::timestamptz AS t";
    for (zone, clock) in [("Asia/Shanghai", "20:00:00+08"), ("+05:30", "17:30:00+05:30"), ("-03:00", "09:00:00-03")] {
        let expected = format!("t\n2020-01-01 {clock}\n");
        let run =
            xdb.sql(&format!("USE a; RESET ALL; {noon}")).args(["--format", "csv", &format!("--time-zone={zone}")]);
        run.run().ok().stdout_is(&expected);
        assert_eq!(
            xdb.csv(&format!("CREATE LINK z AS '{}' OPTIONS (time_zone = '{zone}'); USE z; {noon}", db.url())),
            expected
        );
    }
}

#[test]
fn tls_follows_the_url() {
    let (Some((db, _)), Some(ca)) = (one(), ca_file()) else { return };
    let run = |parameters: &str| {
        let xdb = Xdb::new().link("a", db.url_with(parameters));
        xdb.sql("USE a; SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()").args(["--format", "csv"]).run()
    };
    run("sslmode=disable").ok().stdout_is("ssl\n0\n");
    run("sslmode=require").ok().stdout_is("ssl\n1\n");
    run(&format!("sslmode=verify-full&sslrootcert={ca}")).ok().stdout_is("ssl\n1\n");
    run("sslmode=verify-full").fails(1, &["certificate"]);
    run("sslmode=verify-ca&sslrootcert=missing.pem").fails(1, &["missing.pem"]);
    run("sslmod=require").fails(2, &["sslmod", "did you mean sslmode"]);
}

#[test]
fn a_wrong_password_is_reported_and_never_shown() {
    let Some((db, _)) = one() else { return };
    let mut url = url::Url::parse(db.url()).unwrap();
    url.set_password(Some("wr0ng-secret")).unwrap();
    Xdb::new().link("a", url).run("USE a; SELECT 1").fails(1, &["password authentication failed"]).never_says("wr0ng");
}

#[test]
fn the_server_enforces_a_read_only_link() {
    let Some((db, xdb)) = one() else { return };
    db.exec("CREATE TABLE t (id int); CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING id'");
    let link = format!("CREATE LINK r AS '{}' OPTIONS (read_only = true); USE r", db.url());
    for first in ["SELECT 1", "RESET ALL", "SET default_transaction_read_only = off", "BEGIN READ WRITE"] {
        xdb.run(&format!("{link}; {first}; SELECT f()")).fails(1, &["read-only"]);
    }
    assert_eq!(db.count("t"), 0);
}

#[test]
fn further_connections_get_the_sessions_settings() {
    let Some((a, b, xdb)) = pair() else { return };
    a.exec(
        "CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY); INSERT INTO s.t SELECT generate_series(1, 40);
         GRANT USAGE ON SCHEMA s TO pg_monitor; GRANT SELECT ON s.t TO pg_monitor;
         CREATE FUNCTION s.log_in() RETURNS text LANGUAGE sql AS $$SELECT set_config('app.hidden', 'yes', false)$$",
    );
    b.exec("CREATE TABLE t (id int PRIMARY KEY)");
    xdb.run(
        "USE a.s; SET app.most = 30; SELECT set_config('app.least', '11', false), log_in(); SET ROLE pg_monitor;
         INSERT INTO b.public.t SELECT id FROM t
         WHERE id BETWEEN current_setting('app.least')::int AND current_setting('app.most')::int
           AND current_setting('app.hidden') = 'yes' AND current_user = 'pg_monitor'
         OPTIONS (channels = 3, chunk_rows = 5)",
    )
    .ok();
    assert_eq!(b.rows("SELECT min(id), max(id), count(*) FROM t"), ["11|30|20"]);
    xdb.run(
        "USE a; CREATE TEMP TABLE t AS SELECT 99 AS id; INSERT INTO b.public.t SELECT * FROM t OPTIONS (channels = 2)",
    )
    .ok();
    assert_eq!(b.count("t WHERE id = 99"), 1);
}

#[test]
fn optimize_vacuums_or_says_why_not() {
    let Some((db, xdb)) = one() else { return };
    db.exec("CREATE TABLE t AS SELECT generate_series(1, 7) AS id");
    let optimize = "OPTIMIZE TABLE a.public.t";
    xdb.run(&format!("USE a; SET ROLE pg_monitor; {optimize}")).fails(1, &["skipping"]);
    db.exec("BEGIN; LOCK t");
    xdb.run(&format!("USE a; SET lock_timeout = 50; {optimize}")).fails(1, &["lock timeout"]);
    db.exec("COMMIT");
    assert_eq!(xdb.csv(&format!("USE a; {optimize}; SHOW lock_timeout")), "lock_timeout\n0\n");
    assert_eq!(db.value("SELECT reltuples::int FROM pg_class WHERE relname = 't'"), "7");
    xdb.run("OPTIMIZE TABLE a.public.missing").fails(1, &["does not exist"]);
}

#[test]
fn an_interrupt_stops_the_statement_on_the_server() {
    let Some((db, xdb)) = one() else { return };
    let sleeping = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let mut running = xdb.sql("USE a; SELECT pg_sleep(600)").spawn();
    running.wait_until("it sleeps", || db.count(sleeping) == 1);
    running.signal(libc::SIGINT);
    running.wait().exits(130);
    db.wait_for(&format!("SELECT count(*) FROM {sleeping}"), "0");
}

#[test]
fn a_variable_stays_text_when_the_quoting_rules_change_unseen() {
    let Some((db, xdb)) = one() else { return };
    db.exec(
        "CREATE TABLE t (v text); CREATE TABLE kept AS SELECT 1 AS id; CREATE TABLE switch (state text);
         CREATE FUNCTION switch(state text) RETURNS text LANGUAGE sql
           AS $$SELECT set_config('standard_conforming_strings', state, false)$$",
    );
    let value = r"a\'); DELETE FROM kept; --";
    for change in [
        "UPDATE pg_settings SET setting = 'off' WHERE name = 'standard_conforming_strings'",
        "INSERT INTO switch VALUES (switch('off'))",
        "SET standard_conforming_strings = off; INSERT INTO switch VALUES (switch('on'))",
    ] {
        for values in ["('${v}')", "(N'${v}')", "(text'${v}')", "(''\n'${v}')", "(E'${v}')"] {
            let script = format!("USE a; {change}; INSERT INTO t VALUES {values}");
            xdb.sql(&script).args(["--var", &format!("v={value}")]).run().ok();
            assert_eq!(db.rows("DELETE FROM t RETURNING v"), [value], "{script}");
            assert_eq!(db.count("kept"), 1, "{script}");
        }
    }
    // The script's own backslash must not move a quote either.
    let script = r"USE a; INSERT INTO switch VALUES (switch('off')); INSERT INTO t VALUES ('\'), ('${v}')";
    xdb.sql(script).args(["--var", "v=); DELETE FROM kept; --"]).run().ok();
    assert_eq!(db.rows("SELECT v FROM t ORDER BY length(v)"), ["\\", "); DELETE FROM kept; --"]);
    assert_eq!(db.count("kept"), 1);
}

#[test]
fn the_library_gets_notices_and_leaves_the_logger_alone() {
    struct Quiet;

    impl log::Log for Quiet {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            false
        }

        fn log(&self, _: &log::Record<'_>) {}

        fn flush(&self) {}
    }

    let Some((db, xdb)) = one() else { return };
    let mut session = xdb::Session::open(Some(xdb.state_dir())).unwrap();
    session.add_link("a", db.url()).unwrap();
    let script = "USE a; DO $$ BEGIN RAISE INFO 'i'; RAISE NOTICE 'a \"n\"'; RAISE WARNING 'w'; END $$";
    assert_eq!(session.run(script).unwrap().notices, ["i", "a \"n\"", "w"]);
    log::set_logger(&Quiet).unwrap();
    assert_eq!(session.run(script).unwrap().notices, ["i", "a \"n\"", "w"]);
}
