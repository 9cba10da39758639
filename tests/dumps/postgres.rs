//! The dumps of pg_dump and pg_dumpall.

use std::process::Command;

use super::{LOOKS_LIKE_VARIABLES, assert_same_lines, load, load_verbatim, output_of};
use crate::support::{Client, Db, Engine};

/// A database with a name that `\connect` has to quote, and an encoding of its own.
struct OddDatabase {
    server: Client,
    server_url: String,
    name: String,
    url: String,
}

impl OddDatabase {
    fn beside(db: &Db, encoding: &str) -> Self {
        let server_url = db.url().to_owned();
        let name = format!("{}-It's", db.name);
        let odd = Self { server: db.connect(), url: format!("{server_url}-It%27s"), server_url, name };
        odd.server.exec(&format!(
            "CREATE DATABASE \"{}\" TEMPLATE template0 ENCODING '{encoding}' LC_COLLATE 'C' LC_CTYPE 'C'",
            odd.name
        ));
        odd
    }

    fn remove(&self) -> Result<(), String> {
        self.server.try_exec(&format!("DROP DATABASE IF EXISTS \"{}\"", self.name)).map(drop)
    }
}

impl Drop for OddDatabase {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

fn run_tool(name: &str, url: &str, options: &[&str], input: &[u8]) -> Vec<u8> {
    let program = Engine::Postgres.tools_folder().unwrap().join(name);
    // After `\connect`, the psql of PostgreSQL 11 no longer has the URL's password.
    let password = url::Url::parse(url).unwrap().password().unwrap_or_default().to_owned();
    output_of(Command::new(program).args(options).args(["-d", url]).env("PGPASSWORD", password), input)
}

fn run_natively(url: &str, script: &[u8]) {
    run_tool("psql", url, &["-X", "-v", "ON_ERROR_STOP=1"], script);
}

/// Everything in the database. The key of `\restrict` is random, so it is left out.
fn contents(url: &str) -> Vec<u8> {
    let dump = run_tool("pg_dump", url, &["--create"], b"");
    let has_key = |line: &[u8]| line.starts_with(b"\\restrict") || line.starts_with(b"\\unrestrict");
    dump.split_inclusive(|byte| *byte == b'\n').filter(|line| !has_key(line)).flatten().copied().collect()
}

/// The script is in LATIN1.
fn fill(url: &str, client_encoding: &str) {
    let script = format!(
        r#"SET client_encoding = '{client_encoding}';
        CREATE TABLE "café" (id serial PRIMARY KEY, name text DEFAULT 'é;', data bytea, tags text[], doc jsonb, at timestamptz);
        CREATE TABLE log (item int REFERENCES "café", note text);
        COMMENT ON TABLE log IS 'é; ${{name}}';
        CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS $$
          BEGIN INSERT INTO public.log VALUES (NEW.id, 'é ${{bizdate}}'); RETURN NEW; END $$;
        CREATE TRIGGER logged AFTER INSERT ON "café" FOR EACH ROW EXECUTE PROCEDURE logged();
        CREATE RULE kept AS ON DELETE TO log DO INSTEAD (NOTIFY a; NOTIFY b);
        INSERT INTO "café" (name, data, tags, doc, at) VALUES
          ('{LOOKS_LIKE_VARIABLES}', '\x00ff5c2e', '{{a,"b c",NULL}}', '{{"a": "\n"}}', '2020-01-02 03:04:05+08'),
          (E'é\n\\.\n\\connect x\r\t', decode(repeat('5c2e0a', 100000), 'hex'), NULL, NULL, NULL);
        SELECT lo_from_bytea(4242, '\x00ff');"#
    );
    run_natively(url, &script.chars().map(|character| character as u8).collect::<Vec<_>>());
}

fn assert_loads_as_natively(encoding: &str, client_encoding: &str, options: &[&str]) {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let odd = OddDatabase::beside(&db, encoding);
    if encoding == "SQL_ASCII" {
        run_natively(&odd.url, b"CREATE TABLE plain (a text); INSERT INTO plain VALUES ('\xe9')");
    }
    fill(&odd.url, client_encoding);
    let dumped = run_tool("pg_dump", &odd.url, &[options, &["--create"]].concat(), b"");
    odd.remove().unwrap();
    run_natively(&odd.server_url, &dumped);
    let expected = contents(&odd.url);
    odd.remove().unwrap();
    // The command that follows the dump is back in the link's own database.
    let after = ["-c", "SELECT current_database()", "--format", "csv", "--no-header"];
    load(&odd.server_url, &dumped).args(after).run().ok().stdout_is(&format!("{}\n", db.name));
    assert_same_lines(&contents(&odd.url), &expected);
    assert!(String::from_utf8_lossy(&expected).contains(LOOKS_LIKE_VARIABLES));
}

#[test]
fn a_fresh_dump_gives_the_same_database_as_through_psql() {
    assert_loads_as_natively("UTF8", "LATIN1", &[]);
}

#[test]
fn so_does_a_dump_in_latin1() {
    assert_loads_as_natively("LATIN1", "LATIN1", &[]);
}

#[test]
fn so_does_a_dump_of_bytes_that_have_no_encoding() {
    assert_loads_as_natively("SQL_ASCII", "SQL_ASCII", &["--inserts"]);
}

#[test]
fn the_script_is_split_by_the_settings_of_the_moment() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let script = b"CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a\\');
        SET standard_conforming_strings = off; INSERT INTO t VALUES (2, 'b\\';');
        SET client_encoding = 'SJIS'; INSERT INTO t VALUES (3, '\x95\x5c'); COPY t FROM stdin;\r\n4\t\x95\x5c\r\n\\.\r
        BEGIN; SET client_encoding = 'LATIN1'; INSERT INTO t VALUES (0, '\xe9'); ROLLBACK; INSERT INTO t VALUES (5, '\x95\x5c');
        RESET client_encoding; INSERT INTO t VALUES (6, '\xc3\xa9');";
    load_verbatim(&db, script).run().ok();
    assert_eq!(db.rows("SELECT name FROM t ORDER BY id"), ["a\\", "b';", "表", "表", "表", "é"]);
    let script =
        "SET client_encoding = latin1; INSERT INTO t VALUES (7, 'é'); DO $$BEGIN SET client_encoding = utf8; END$$;
        INSERT INTO t VALUES (8, 'é'); BEGIN; SET LOCAL client_encoding = win1251;";
    load_verbatim(&db, script).run().fails(1, &["cannot follow this change of client_encoding"]);
    assert_eq!(db.rows("SELECT name FROM t WHERE id > 6 ORDER BY id"), ["Ã©", "é"]);
    crate::support::Xdb::new()
        .link("a", &db)
        .run("USE a; BEGIN; USE a.public; ROLLBACK")
        .ok()
        .stderr_has("a ROLLBACK may undo it");
}

#[test]
fn a_copy_that_fails_or_has_no_end_stores_nothing() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec("CREATE TABLE t (id int)");
    let rows: String = (0..50_000).map(|id| format!("{id}\n")).collect();
    let bad_row = format!("\nCOPY t\nFROM stdin;\n{rows}x\n\\.\nINSERT INTO t VALUES (1);");
    load_verbatim(&db, bad_row).run().fails(1, &["dump.sql:50004:", "invalid input syntax"]);
    load_verbatim(&db, format!("\nCOPY t FROM stdin;\n{rows}"))
        .run()
        .fails(1, &["dump.sql:2:", "ends before the line \\."]);
    load_verbatim(&db, "COPY t FROM stdin;\n1\n").run().fails(1, &["ends before the line \\."]);
    assert_eq!(db.count("t"), 0);
}

#[test]
fn a_triggers_warnings_do_not_block_a_long_copy() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec(
        "CREATE TABLE t (a text);
         CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE WARNING 'got %', NEW.a; RETURN NEW; END$$;
         CREATE TRIGGER warn BEFORE INSERT ON t FOR EACH ROW EXECUTE PROCEDURE warn();
         ALTER DATABASE CURRENT_NAME SET log_min_messages = error"
            .replace("CURRENT_NAME", &db.name)
            .as_str(),
    );
    let long = format!("{}\n", "x".repeat(10_000)).repeat(3000);
    let script = format!("COPY t FROM stdin;\n{long}\\.\nCOPY t FROM stdin;\n1\n2\n3\n\\.\n");
    load_verbatim(&db, script).run().ok().stderr_has("dump.sql:3003: got 1").stderr_has("2 more like this");
    assert_eq!(db.count("t"), 3003);
}

#[test]
fn other_backslash_commands_are_refused() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.exec("CREATE TABLE t (id int)");
    for (command, words) in [
        ("\\echo hello", "command \\echo is not allowed"),
        ("\\encoding SQL_ASCII", "command \\encoding is not allowed"),
        ("SELECT 1 \\gset", "command \\gset is not allowed"),
        ("\\connect shop admin", "the name of a database and nothing else"),
        ("\\restrict a\n\\connect postgres", "the only command allowed is \\unrestrict"),
        ("\\restrict a\n\\unrestrict b", "no \\restrict with the key"),
    ] {
        load_verbatim(&db, format!("{command}\nINSERT INTO t VALUES (1);")).run().fails(1, &["dump.sql:", words]);
    }
    assert_eq!(db.count("t"), 0);
}
