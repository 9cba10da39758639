use super::*;

#[test]
fn a_statement_that_fails_or_does_harm_the_second_time_is_not_safe_to_repeat() {
    for text in [
        "CREATE TABLE t (a int)",
        "CREATE TABLE temp (a int)",
        "CREATE UNIQUE INDEX i ON t (a)",
        "CREATE KEYSPACE k WITH replication = {}",
        "CREATE PROCEDURE p() CREATE TABLE IF NOT EXISTS t (a int)",
        "CREATE OR REPLACE TABLE t AS SELECT a + 1 AS a FROM t",
        "DROP TABLE t",
        "ALTER TABLE IF EXISTS t ADD a int",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS a int, DROP b",
        "ALTER TABLE t ALTER a TYPE int USING a * 100",
        "ALTER TABLE t CHANGE a b int",
        "ALTER TABLE t DETACH PARTITION p",
        "ALTER TABLE t SET SCHEMA s",
        "RENAME TABLE a TO b",
        "DELETE FROM t LIMIT 1",
    ] {
        assert!(!sql(parse(text)).is_safe_to_repeat(), "{text}");
    }
    for text in [
        "CREATE TABLE IF NOT EXISTS t (a int)",
        "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS i ON t (a)",
        "CREATE TEMPORARY TABLE t (a int)",
        "CREATE OR REPLACE VIEW v AS SELECT 1",
        "DROP MATERIALIZED VIEW IF EXISTS v",
        "ALTER TABLE t ENGINE = InnoDB",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS a int, ALTER b DROP NOT NULL",
        "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4",
        "TRUNCATE t",
        "DELETE FROM t WHERE note = 'limit'",
    ] {
        assert!(sql(parse(text)).is_safe_to_repeat(), "{text}");
    }
}

#[test]
fn a_removal_names_what_it_removes() {
    for (text, expected) in [
        ("ALTER TABLE s DROP PARTITION p", "s"),
        ("ALTER TABLE s ADD b int, DROP a", "s"),
        ("ALTER TABLE x EXCHANGE PARTITION p WITH TABLE s", "x s"),
        ("ALTER IGNORE TABLE s ADD UNIQUE (a)", "s"),
        ("ALTER TABLE s ENGINE = BLACKHOLE", "s"),
        ("CREATE OR REPLACE TABLE x AS SELECT * FROM s", "x"),
        ("MERGE INTO x USING s ON x.a = s.a WHEN MATCHED THEN DELETE", "x"),
        ("DROP SCHEMA IF EXISTS a, \"B\" CASCADE", "databases a B"),
        ("DO $$ BEGIN TRUNCATE s; END $$", "words do begin truncate s end"),
        ("ALTER TABLE s DROP INDEX i, ALTER a DROP DEFAULT", "none"),
        ("ALTER TABLE s ADD FOREIGN KEY (a) REFERENCES x ON DELETE CASCADE", "none"),
        ("MERGE INTO x USING s ON x.a = s.a WHEN MATCHED THEN UPDATE SET a = 1", "none"),
        ("CREATE OR REPLACE VIEW v AS SELECT * FROM s", "none"),
    ] {
        let statement = sql(parse(text));
        let found = match statement.removal() {
            Some(Removal::Tables(tables)) => tables.iter().map(|name| &*name.table.text).collect::<Vec<_>>().join(" "),
            Some(Removal::Databases(names)) => format!("databases {}", names.join(" ")),
            Some(Removal::Words(words)) => format!("words {}", words.join(" ")),
            Some(Removal::Everything) => "everything".to_owned(),
            None => "none".to_owned(),
        };
        assert_eq!(found, expected, "{text}");
    }
}
