//! Between two servers of one family, the servers' own dumps of the schema are the same.

use std::process::Command;

use regex::Regex;
use url::Url;

use super::Pair;
use crate::support::Db;
use crate::support::Engine::{MariaDb, MySql, MySql57, MySql80, Postgres, Postgres11, Postgres18, Sqlite};

const MYSQL: &str = "
    CREATE TABLE parent (id int unsigned AUTO_INCREMENT PRIMARY KEY, name varchar(20) CHARACTER SET latin1 NOT NULL COMMENT 'who''s this',
        kind enum('a', 'b,c') DEFAULT 'a', flags bit(3) DEFAULT b'101', spot point NOT NULL, body text, twice bigint AS (length(name) * 2) STORED,
        at timestamp(3) NOT NULL DEFAULT current_timestamp(3) ON UPDATE current_timestamp(3),
        UNIQUE KEY by_name (name(5), kind), KEY by_at (at) COMMENT 'recent', SPATIAL KEY (spot), FULLTEXT KEY (body))
        AUTO_INCREMENT = 50 ROW_FORMAT = DYNAMIC COLLATE utf8mb4_unicode_ci COMMENT 'the parents';
    CREATE TABLE child (n int, id int AUTO_INCREMENT, parent int unsigned, PRIMARY KEY (n, id), KEY (id), CONSTRAINT positive CHECK (n / 2 > 0),
        CONSTRAINT of_parent FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
    CREATE TABLE log (at date NOT NULL, note varchar(9), KEY (note)) PARTITION BY RANGE (year(at)) (PARTITION old VALUES LESS THAN (2020), PARTITION new VALUES LESS THAN MAXVALUE);
    INSERT INTO parent (id, name, spot) VALUES (1, 'é', point(1, 2)); INSERT INTO child VALUES (1, 1, 1);
    CREATE FUNCTION double_it(n int) RETURNS int DETERMINISTIC BEGIN RETURN n * 2; END;
    CREATE VIEW z_names AS SELECT name, double_it(id) AS n FROM parent; CREATE VIEW a_names AS SELECT name FROM z_names;
    SET sql_mode = 'PIPES_AS_CONCAT';
    CREATE PROCEDURE note(IN what varchar(9)) BEGIN INSERT INTO log VALUES ('2021-01-01', what || '!'); END;
    CREATE TRIGGER noted AFTER INSERT ON child FOR EACH ROW BEGIN CALL note('child'); END;
    CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM log";

const POSTGRES: &str = r#"
    CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE TYPE pair AS (a int, b mood[]);
    CREATE DOMAIN year AS int NOT NULL DEFAULT 2000 CONSTRAINT recent CHECK (VALUE > 1900); CREATE SEQUENCE tickets START 7 CACHE 1 CYCLE MAXVALUE 99;
    CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2'; REVOKE ALL ON FUNCTION twice FROM PUBLIC;
    CREATE TABLE "Parent" (id serial PRIMARY KEY, number bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5), email citext UNIQUE DEFERRABLE,
        mood mood DEFAULT 'sad', pair pair, born year, name text COLLATE "C" CHECK (twice(length(name)) < 99), during int4range,
        EXCLUDE USING gist (during WITH &&)) WITH (fillfactor = 70);
    ALTER TABLE "Parent" ALTER name SET STATISTICS 50, ALTER name SET STORAGE EXTERNAL, ADD CONSTRAINT late CHECK (id < 1000) NOT VALID;
    CREATE INDEX by_name ON "Parent" (lower(name) text_pattern_ops DESC) INCLUDE (born) WHERE mood = 'sad';
    COMMENT ON TABLE "Parent" IS 'the parents'; COMMENT ON COLUMN "Parent".name IS 'a \ b'; COMMENT ON INDEX by_name IS 'sad ones';
    CREATE TABLE log (id serial, at date NOT NULL, parent int REFERENCES "Parent" ON DELETE CASCADE, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
    CREATE TABLE log_old PARTITION OF log FOR VALUES FROM (MINVALUE) TO ('2020-01-01'); CREATE TABLE log_new PARTITION OF log DEFAULT;
    CREATE INDEX ON log (parent); CREATE INDEX only_old ON log_old (at);
    CREATE TABLE animal (name text NOT NULL, CHECK (name <> '')); CREATE UNLOGGED TABLE scratch (n int); CREATE TABLE dog (tricks int) INHERITS (animal);
    INSERT INTO "Parent" (email, name, pair) VALUES ('A@x', 'Ann', '(1,{sad})'); INSERT INTO log (at, parent) VALUES ('2019-01-01', 1), ('2021-01-01', 1);
    INSERT INTO animal VALUES ('cat'); INSERT INTO dog VALUES ('rex', 2); SELECT nextval('tickets');
    CREATE FUNCTION parents() RETURNS SETOF "Parent" LANGUAGE sql AS 'SELECT * FROM "Parent"';
    CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, INITCOND = '0');
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO scratch VALUES (NEW.id); RETURN NEW; END$$;
    CREATE TRIGGER noted AFTER INSERT ON log FOR EACH ROW EXECUTE FUNCTION note();
    CREATE VIEW z_names WITH (security_barrier) AS SELECT id, name, total(born) FROM "Parent" GROUP BY id; CREATE VIEW a_names AS SELECT name FROM z_names;
    CREATE MATERIALIZED VIEW counts AS SELECT count(*) FROM log; CREATE UNIQUE INDEX ON counts (count);
    CREATE RULE keep AS ON DELETE TO scratch DO INSTEAD NOTHING; CREATE STATISTICS together ON born, name FROM "Parent";
    ALTER TABLE animal ENABLE ROW LEVEL SECURITY; CREATE POLICY cats ON animal FOR SELECT USING (name = 'cat');
    GRANT SELECT, UPDATE (name) ON "Parent" TO pg_monitor; ALTER TABLE scratch OWNER TO pg_monitor;
    ALTER TABLE log_old DISABLE TRIGGER noted; COMMENT ON SCHEMA public IS 'it''s ours'; GRANT CREATE ON SCHEMA public TO pg_monitor"#;

fn dump(db: &Db) -> Option<String> {
    let url = Url::parse(db.url()).unwrap();
    let tools = db.engine.tools_folder()?;
    let mut command = Command::new(tools.join(if db.engine.is_postgres() { "pg_dump" } else { "mysqldump" }));
    if db.engine.is_postgres() {
        command.args(["--schema-only", db.url()]);
    } else {
        command.args([
            "--no-defaults",
            "--no-data",
            "--routines",
            "--events",
            "--skip-comments",
            "-h127.0.0.1",
            "-uxdb",
            "-pxdb",
        ]);
        command
            .args((db.engine != MariaDb).then_some("--set-gtid-purged=OFF"))
            .arg(format!("-P{}", url.port().unwrap()))
            .arg(&db.name);
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let dump = String::from_utf8(output.stdout).unwrap().replace(&db.name, "DATABASE");
    Some(Regex::new(r"(?m)^\\(un)?restrict .*").unwrap().replace_all(&dump, "").into_owned())
}

#[track_caller]
fn assert_same_dumps(pair: &Pair) {
    let Some((ours, theirs)) = dump(&pair.from).zip(dump(&pair.to)) else { return };
    let difference = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
    assert_eq!((difference, ours.len()), (None, theirs.len()), "{:?}", pair.from.engine);
}

#[test]
fn mysql_and_mariadb_keep_their_whole_schema() {
    for engine in [MariaDb, MySql, MySql57] {
        let Some(pair) = Pair::new(engine, engine, MYSQL) else { continue };
        for options in ["", "OPTIONS (if_exists = 'replace')"] {
            assert_eq!(pair.copy(options).rows().len(), 0);
            assert_same_dumps(&pair);
        }
        pair.to.exec("INSERT INTO child (n, parent) VALUES (2, 1)");
        assert_eq!(pair.to.rows("SELECT note FROM log"), ["child!"]);
    }
}

#[test]
fn another_product_or_version_of_mysql_gets_the_programs_too() {
    for (from, to) in [(MariaDb, MySql), (MySql, MariaDb), (MySql57, MySql80), (MySql80, MySql57)] {
        let Some(pair) = Pair::new(from, to, MYSQL) else { continue };
        let left_out = pair.copy("").left_out();
        assert!(
            left_out.is_empty() || to.is_version(&["mysql57"]) && left_out == ["check positive"],
            "{from:?} to {to:?}: {left_out:?}"
        );
        pair.run("VERIFY", "").ok();
        pair.both("INSERT INTO parent (name, spot) VALUES ('É', point(1, 2))", false);
        pair.both("INSERT INTO child (n, parent) VALUES (2, 9)", false);
        pair.both("INSERT INTO child (n, parent) VALUES (2, 1)", true);
        assert_eq!(pair.to.rows("SELECT note, name FROM log, a_names"), ["child!|é"]);
    }
}

#[test]
fn postgres_keeps_its_whole_schema() {
    for engine in [Postgres, Postgres11, Postgres18] {
        // These versions are built without the extensions.
        let setup = if engine.is_version(&["postgres"]) {
            POSTGRES.to_owned()
        } else {
            POSTGRES.replace("CREATE EXTENSION citext;", "").replace("citext", "text")
        };
        let Some(pair) = Pair::new(engine, engine, &setup) else { continue };
        for options in ["", "OPTIONS (if_exists = 'replace')"] {
            let report = pair.copy(options);
            assert_eq!(report.rows(), [(); 0].map(|()| serde_json::Value::Null));
            assert_same_dumps(&pair);
        }
        pair.run("VERIFY", "").ok();
        let insert = r#"INSERT INTO "Parent" (name) VALUES ('Bo') RETURNING id, number, nextval('tickets')"#;
        assert_eq!([pair.from.value(insert), pair.to.value(insert)], ["2|15|8"; 2]);
        assert_eq!(
            pair.to.value("SELECT (TABLE counts), (SELECT count(*) FROM animal), (SELECT count(*) FROM scratch)"),
            "2|2|0"
        );
    }
}

#[test]
fn a_schema_copied_within_its_database_stands_by_itself() {
    let Some(pair) =
        Pair::new(Postgres, Postgres, &POSTGRES.replace("CREATE EXTENSION citext;", "").replace("citext", "text"))
    else {
        return;
    };
    pair.from.exec("CREATE FUNCTION named() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.log'");
    let done = pair.xdb.sql("COPY DATABASE a.public TO a.second EXCEPT (dog)").args(["--format", "jsonl"]).run().ok();
    assert!(super::Report::of(&done).has("changed", "function", "named").contains("still names public"));
    pair.from.exec(
        "DROP SCHEMA public CASCADE; SET search_path = second; INSERT INTO log (at, parent) VALUES ('2022-01-01', 1)",
    );
    assert_eq!(pair.from.value("SELECT name, n, (SELECT mood FROM parents()) FROM a_names, scratch"), "Ann|3|sad");
}

#[test]
fn sqlite_keeps_its_whole_schema() {
    let setup = "CREATE TABLE [a b] (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT COLLATE NOCASE UNIQUE ON CONFLICT IGNORE, any, half AS (id / 2));
        CREATE TABLE child (id TEXT PRIMARY KEY, parent INT REFERENCES [a b] DEFERRABLE INITIALLY DEFERRED) WITHOUT ROWID, STRICT;
        CREATE UNIQUE INDEX partial ON child (lower(id)) WHERE parent > 0; PRAGMA user_version = 7;
        INSERT INTO [a b] VALUES (1, 'x', x'00'), (2, 'y', '1'), (9, 'z', 1.5); DELETE FROM [a b] WHERE id = 9; INSERT INTO child VALUES ('k', 1);
        CREATE VIEW names AS SELECT name FROM [a b]; CREATE TRIGGER noted AFTER INSERT ON CHILD BEGIN DELETE FROM [a b]; END";
    let Some(pair) = Pair::new(Sqlite, Sqlite, setup) else { return };
    for options in ["", "OPTIONS (if_exists = 'replace')"] {
        assert_eq!(pair.copy(options).rows().len(), 0);
        for sql in [
            "SELECT name, sql FROM sqlite_schema ORDER BY 1",
            "PRAGMA user_version",
            "SELECT * FROM sqlite_sequence",
            "SELECT quote(any), half FROM [a b]",
        ] {
            assert_eq!(pair.from.rows(sql), pair.to.rows(sql));
        }
    }
    pair.from.exec("CREATE VIRTUAL TABLE words USING fts5(body); CREATE TRIGGER indexed AFTER INSERT ON child BEGIN INSERT INTO words VALUES (NEW.id); END");
    assert_eq!(pair.copy("OPTIONS (if_exists = 'replace')").left_out(), ["trigger indexed", "virtual table words"]);
}

#[test]
fn an_older_postgres_gets_tables_that_it_can_create() {
    let setup = "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a * 2) STORED); INSERT INTO t VALUES (2)";
    let Some(pair) = Pair::new(Postgres18, Postgres11, setup) else { return };
    assert_eq!(pair.copy("").left_out(), ["generated column b"]);
    assert_eq!(pair.to.rows("TABLE t"), ["2|4"]);
}

#[test]
fn an_event_that_works_on_the_source_is_disabled_in_the_copy() {
    let Some(pair) = Pair::new(MariaDb, MariaDb, "CREATE TABLE t (n int)") else { return };
    pair.from.exec(&format!(
        "CREATE EVENT purging ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM {}.t",
        pair.from.name
    ));
    assert!(pair.copy("").has("changed", "event", "purging").contains("disabled"));
    assert_eq!(
        pair.to.value("SELECT status FROM information_schema.EVENTS WHERE event_schema = database()"),
        "DISABLED"
    );
}

#[test]
fn what_a_designed_table_lacks_is_reported() {
    let setup = r#"CREATE SEQUENCE wheel MAXVALUE 5 CYCLE; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TABLE t (id int PRIMARY KEY, c int DEFAULT nextval('wheel'), s text COLLATE "C", p int REFERENCES t DEFERRABLE);
        CREATE UNIQUE INDEX by_s ON t (s COLLATE "POSIX"); CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING;
        CREATE TRIGGER calls BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
        CREATE TABLE log (n int) PARTITION BY RANGE (n); CREATE TABLE log1 PARTITION OF log (CONSTRAINT small CHECK (n < 9)) DEFAULT"#;
    let Some(pair) = Pair::new(Postgres, Postgres, setup) else { return };
    let like = "CREATE TABLE b.public.alike LIKE a.public.t INCLUDING ALL";
    let report = super::Report::of(&pair.xdb.sql(like).args(["--format", "jsonl"]).run().ok());
    assert_eq!(report.left_out(), ["foreign key t_p_fkey", "trigger calls", "rule keep", "counter c"]);
    report.has("changed", "collation", "s");
    report.has("changed", "unique index", "by_s");
    pair.to.exec("INSERT INTO alike (id, c) VALUES (1, NULL); DROP TABLE alike");
    assert_eq!(pair.copy("ONLY (t) EXCEPT (f)").left_out(), ["trigger calls"]);

    let Some(pair) = Pair::new(Postgres, Sqlite, setup) else { return };
    let report = pair.copy("");
    report.has("left out", "check", "small");
    assert!(report.has("changed", "foreign key", "t_p_fkey").contains("deferred"));
    let Some(pair) = Pair::new(MariaDb, Postgres, "CREATE TABLE t (price decimal(5,2) unsigned)") else { return };
    pair.copy("");
    pair.both("INSERT INTO t VALUES (-1)", false);
}
