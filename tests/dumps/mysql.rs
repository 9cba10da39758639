//! The dumps of mariadb-dump and mysqldump.

use std::process::Command;

use url::Url;

use super::{LOOKS_LIKE_VARIABLES, assert_same_lines, load, load_verbatim, output_of};
use crate::support::{Db, Engine, MYSQLS};

/// The server's own client or dump tool, logged in.
fn tool(db: &Db, name: &str) -> Option<Command> {
    let url = Url::parse(db.url()).unwrap();
    let mut command = Command::new(db.engine.tools_folder()?.join(name));
    command.args(["--no-defaults", "-h", url.host_str()?, "-u", url.username()]).arg(format!("-P{}", url.port()?));
    command.env("MYSQL_PWD", url.password()?);
    Some(command)
}

fn run_natively(db: &Db, script: &[u8]) -> Option<()> {
    output_of(tool(db, "mysql")?.args(["--comments", "--default-character-set=utf8mb4"]), script);
    Some(())
}

fn dump(db: &Db, options: &[&str]) -> Option<Vec<u8>> {
    let mut command = tool(db, "mysqldump")?;
    if db.engine != Engine::MariaDb {
        // A server refuses the transaction ids that it has already run.
        command.arg("--set-gtid-purged=OFF");
    }
    Some(output_of(command.args(options).args(["--routines", "--events", "--databases", &db.name]), b""))
}

/// Everything in the database, with the server's checksums.
fn contents(db: &Db) -> Option<Vec<u8>> {
    // On MySQL 5.7, `CHECKSUM TABLE` differs between equal tables that hold JSON.
    let checksums = db.connect().rows("CHECKSUM TABLE log; SELECT crc32(data) FROM items ORDER BY id").join("\n");
    Some([dump(db, &["--skip-comments", "--hex-blob", "--skip-extended-insert"])?, checksums.into_bytes()].concat())
}

fn fill(db: &Db) -> Option<()> {
    let every_byte: String = (0..=255).map(|byte| format!("{byte:02x}")).collect();
    let script = format!(
        "USE {};
         CREATE TABLE items (id int AUTO_INCREMENT PRIMARY KEY, name text, old varchar(20) CHARACTER SET latin1,
           data longblob, flags bit(8), place point, doc json, at timestamp NULL, kind enum('é', 'b;')) COMMENT 'é; ${{a}}';
         CREATE TABLE log (item int, note text, FOREIGN KEY (item) REFERENCES items (id));
         CREATE VIEW named AS SELECT id, concat(name, '${{name}}') AS label FROM items;
         DELIMITER //
         CREATE TRIGGER logged AFTER INSERT ON items FOR EACH ROW BEGIN
           -- It's a comment; with a quote.
           INSERT INTO log VALUES (NEW.id, '${{bizdate}}');
         END//
         SET @usual = @@sql_mode, sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'//
         CREATE FUNCTION folder() RETURNS text DETERMINISTIC BEGIN RETURN 'c:\\\\a;b'; END//
         SET sql_mode = @usual//
         CREATE PROCEDURE count_items(OUT n int) BEGIN SELECT count(*) INTO n FROM items; SELECT ROW_COUNT(); END//
         CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO BEGIN DELETE FROM log; END//
         DELIMITER ;
         INSERT INTO items VALUES
           (1, '{LOOKS_LIKE_VARIABLES}', 'café', X'{every_byte}', 200, Point(1.5, -2), '{{\"a\": \"é\"}}', '2020-01-02 03:04:05', 'é'),
           (2, 'a\\\\''; b\\r\\n😀\\0', NULL, repeat(X'{every_byte}', 9000), 39, NULL, NULL, NULL, 'b;'),
           (3, '', '', X'bf5c27', 92, NULL, NULL, NULL, NULL);",
        db.name
    );
    run_natively(db, script.as_bytes())
}

fn assert_loads_as_natively(db: &Db, options: &[&str]) -> Option<()> {
    let dumped = dump(db, options)?;
    assert!(str::from_utf8(&dumped).is_err());
    let emptied = format!("DROP DATABASE {}", db.name);
    db.exec(&emptied);
    run_natively(db, &dumped)?;
    let expected = contents(db)?;
    db.exec(&emptied);
    let done = load(db.engine.server_url()?, &dumped).run().ok();
    assert_eq!((done.statements().len(), done.total("rows_written")), (1, 6));
    assert_same_lines(&contents(db)?, &expected);
    assert_eq!(db.connect().value("SELECT name FROM items WHERE id = 1"), LOOKS_LIKE_VARIABLES);
    Some(())
}

#[test]
fn a_fresh_dump_gives_the_same_database_as_through_the_servers_own_client() {
    for db in Db::each(MYSQLS) {
        if fill(&db).is_some() {
            assert_loads_as_natively(&db, &[]);
            assert_loads_as_natively(&db, &["--default-character-set=latin1", "--skip-extended-insert"]);
        }
    }
}

#[test]
fn names_definitions_and_routines_may_be_in_the_scripts_character_set() {
    let script = b"SET NAMES latin1;
        CREATE TABLE `caf\xe9` (a varchar(9) CHARACTER SET utf8mb4 DEFAULT '\xe9\x80', b blob, c text CHARACTER SET utf8mb4);
        DELIMITER ;;
        CREATE TRIGGER filled BEFORE INSERT ON `caf\xe9` FOR EACH ROW BEGIN SET NEW.b = '\xe8'; END;;
        DELIMITER ;
        INSERT INTO `caf\xe9` (c) VALUES ('\xc3\xa9');
        SELECT * FROM `th\xe9`;";
    for db in Db::each(MYSQLS) {
        load_verbatim(&db, script).run().fails(1, &["dump.sql:7:", "thé"]);
        assert_eq!(db.rows("SELECT a, hex(b), c FROM `café`"), ["é€|E8|Ã©"]);
    }
}

#[test]
fn a_routine_keeps_its_bytes_and_its_character_set() {
    for db in Db::each(MYSQLS) {
        let script = b"SET NAMES latin1;\nCREATE FUNCTION f() RETURNS blob DETERMINISTIC RETURN _binary '\xe9';";
        load_verbatim(&db, script).run().ok();
        let routine = "information_schema.routines WHERE routine_schema = database()";
        assert_eq!(db.rows(&format!("SELECT hex(f()), character_set_client FROM {routine}")), ["E9|latin1"]);
    }
}

#[test]
fn a_character_may_end_in_a_backslash() {
    for db in Db::each(MYSQLS) {
        db.exec("CREATE TABLE t (id int, name text CHARACTER SET utf8mb4)");
        let script = b"SET NAMES gbk; INSERT INTO t VALUES (1, '\xd5\x5c'); INSERT INTO t VALUES (2, ';');
            SET NAMES sjis; INSERT INTO t VALUES (3, '\x95\x5c'); SET NAMES big5; INSERT INTO t VALUES (4, '\xb3\x5c');";
        load_verbatim(&db, script).run().ok();
        assert_eq!(db.rows("SELECT name FROM t ORDER BY id"), ["誠", ";", "表", "許"]);
    }
}

#[test]
fn the_script_is_split_by_the_sql_mode_of_the_moment() {
    for db in Db::each(MYSQLS) {
        let script = r"CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a\';');
            /*!40101 SET sql_mode = 'NO_BACKSLASH_ESCAPES' */; INSERT INTO t VALUES (2, 'b\'); INSERT INTO t VALUES (3, ';');
            SET sql_mode = ''; UPDATE t SET id = id + 1; INSERT INTO t VALUES (9, concat('\';', ROW_COUNT()))";
        load_verbatim(&db, script).run().ok();
        assert_eq!(db.rows("SELECT name FROM t ORDER BY id"), ["a';", r"b\", ";", "';3"]);
    }
}

#[test]
fn an_error_of_xdbs_own_is_no_warning_of_the_next_statement() {
    for db in Db::each(MYSQLS) {
        let script = "CREATE TABLE t (n int);\nDELIMITER $$\nCREATE FUNCTION f() RETURNS int READS SQL DATA BEGIN
            DECLARE v int; DECLARE EXIT HANDLER FOR NOT FOUND RETURN NULL; SELECT n INTO v FROM t; RETURN v; END $$";
        load_verbatim(&db, script).run().ok().never_says("xdb_probe");
    }
}

#[test]
fn repeated_warnings_are_counted() {
    for db in Db::each(MYSQLS) {
        let inserts: String = (0..1500).map(|id| format!("INSERT INTO t VALUES ('abc{id}');\n")).collect();
        let script = format!("SET sql_mode = ''; CREATE TABLE t (a varchar(2)); BEGIN;\n{inserts}COMMIT; SET @a = 1;");
        let done = load_verbatim(&db, script).arg("-q").run().ok();
        let done = done.stderr_has("dump.sql:2: Warning 1265").stderr_has("1,499 more like this");
        assert_eq!((done.stderr.matches("Warning 1265").count(), db.count("t")), (2, 1500));
    }
}
