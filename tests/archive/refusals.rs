//! What it will not start with. Nothing may have been written.

use super::*;

fn refuses(rig: &Rig, source: &str, destination: &str, why: &str) {
    rig.xdb.run(&statement(source, destination, "")).fails(1, &["cannot archive", why]);
}

#[test]
fn tables_and_options_that_cannot_keep_the_promise() {
    for rig in Rig::alike(SQL_ENGINES) {
        rig.fill("t", 3);
        rig.both(
            "CREATE VIEW v AS SELECT * FROM t; CREATE TABLE keyless (id int, age int, body varchar(40));
             CREATE TABLE nullable (id int UNIQUE, age int, body varchar(40));
             CREATE TABLE narrow (id int NOT NULL PRIMARY KEY, age int);
             CREATE TABLE by_age (id int, age int NOT NULL PRIMARY KEY, body varchar(40))",
        );
        let (hot, cold) = (|table| rig.hot.table("hot", table), |table| rig.cold.table("cold", table));
        refuses(&rig, &hot("t"), &hot("t"), "same table");
        refuses(&rig, &hot("t"), &hot("v"), "view");
        refuses(&rig, &hot("v"), &cold("t"), "view");
        refuses(&rig, &hot("keyless"), &cold("t"), "no unique key");
        refuses(&rig, &hot("t"), &cold("nullable"), "no unique key");
        refuses(&rig, &hot("t"), &cold("by_age"), "covers");
        refuses(&rig, &hot("t"), &cold("narrow"), "column body");
        let twin = rig.xdb.clone().link("twin", &rig.hot);
        twin.run(&statement(&hot("t"), &rig.hot.table("twin", "t"), "")).fails(1, &["same table"]);
        for link in ["hot", "cold"] {
            rig.xdb.run(&format!("USE {link}; BEGIN; {}", rig.statement("t", ""))).fails(1, &["transaction is open"]);
        }
        let temporary = format!("USE cold; CREATE TEMPORARY TABLE brief {COLUMNS}");
        rig.xdb
            .run(&format!("{temporary}; {}", statement(&hot("t"), "brief", "")))
            .fails(1, &["cannot archive", "temporary"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
    }
}

#[test]
fn options_that_change_values_and_links_that_cannot_do_it() {
    let rig = Rig::new(Db::sqlite(), Db::sqlite());
    rig.fill("t", 3);
    for option in ["round = true", "zero_dates = 'null'", "on_conflict = 'ignore'"] {
        rig.archive("t", option).fails(1, &["cannot archive"]);
        rig.xdb.run(&format!("SET xdb.{option}; {}", rig.statement("t", ""))).fails(1, &["cannot archive"]);
    }
    let memory = format!("CREATE LINK m AS 'sqlite::memory:'; CREATE TABLE m.main.t {COLUMNS}");
    rig.xdb.run(&format!("{memory}; {}", statement("hot.main.t", "m.main.t", ""))).fails(1, &["in-memory"]);
    let guarded = format!("CREATE LINK r AS '{}' OPTIONS (read_only = true)", rig.hot.url());
    rig.xdb.run(&format!("{guarded}; {}", statement("r.main.t", "cold.main.t", ""))).fails(1, &["read-only"]);
    rig.xdb
        .run("ARCHIVE FROM hot.main.t WHERE id IN (SELECT id FROM cold.main.t) INTO cold.main.t")
        .fails(1, &["link"]);
    assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
}

#[test]
fn a_cascading_foreign_key_needs_consent() {
    for rig in Rig::alike(SQL_ENGINES) {
        rig.fill("t", 3);
        rig.hot.exec(
            "CREATE TABLE child (id int NOT NULL PRIMARY KEY, age int, body varchar(40),
               FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)",
        );
        insert(&rig.hot, "child", 2..=2);
        rig.archive("t", "").fails(1, &["cascade", "child"]);
        let into_child = statement(&rig.hot.table("hot", "t"), &rig.hot.table("hot", "child"), "cascade = true");
        rig.xdb.run(&into_child).fails(1, &["to the destination"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
        rig.archive("t", "cascade = true").ok();
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (0, 3));
    }
}

#[test]
fn a_cascade_that_reaches_the_destination_through_another_table() {
    for rig in Rig::alike(SQL_ENGINES) {
        rig.fill("t", 3);
        for (table, parent) in [("child", "t"), ("grandchild", "child")] {
            rig.hot.exec(&format!(
                "CREATE TABLE {table} (id int NOT NULL PRIMARY KEY, age int, body varchar(40),
                   FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE CASCADE)"
            ));
        }
        insert(&rig.hot, "child", 1..=3);
        let sql = statement(&rig.hot.table("hot", "t"), &rig.hot.table("hot", "grandchild"), "cascade = true");
        rig.xdb.run(&sql).fails(1, &["to the destination"]);
        assert_eq!(rig.hot.count("t"), 3);
    }
}

#[test]
fn a_column_that_the_account_cannot_see() {
    for rig in Rig::alike(MYSQLS) {
        rig.fill("t", 3);
        let user = format!("narrow_{}", fastrand::u32(..));
        rig.hot.exec(&format!(
            "CREATE USER {user} IDENTIFIED BY 'narrow-password'; GRANT SELECT (id, age), DELETE ON t TO {user}"
        ));
        let mut url = url::Url::parse(rig.hot.url()).unwrap();
        url.set_username(&user).and(url.set_password(Some("narrow-password"))).unwrap();
        let outcome = Xdb::new().link("hot", url).link("cold", &rig.cold).run(&rig.statement("t", ""));
        rig.hot.exec(&format!("DROP USER {user}"));
        outcome.fails(1, &["columns that this account cannot read"]);
        assert_eq!(rig.hot.count("t"), 3);
    }
}

#[test]
fn storage_that_cannot_lock_or_does_not_last() {
    for rig in Rig::alike(SQL_SERVERS) {
        rig.fill("t", 3);
        let (source, destination) = if rig.hot.engine.is_mysql() {
            rig.hot.exec(&format!("CREATE TABLE odd {COLUMNS} ENGINE = MyISAM"));
            rig.cold.exec(&format!("CREATE TABLE odd {COLUMNS} ENGINE = MEMORY"));
            ("cannot lock", "MEMORY")
        } else {
            rig.hot.exec(&format!("CREATE TABLE odd {COLUMNS}; CREATE TABLE heir () INHERITS (odd)"));
            rig.cold.exec(&format!("CREATE UNLOGGED TABLE odd {COLUMNS}"));
            ("inheritance", "unlogged")
        };
        refuses(&rig, &rig.hot.table("hot", "odd"), &rig.cold.table("cold", "t"), source);
        refuses(&rig, &rig.hot.table("hot", "t"), &rig.cold.table("cold", "odd"), destination);
    }
}

#[test]
fn cassandra_as_a_source_or_a_fleeting_destination() {
    for rig in Rig::each([INTO_CASSANDRA]) {
        rig.fill("t", 3);
        refuses(&rig, &rig.cold.table("cold", "t"), &rig.hot.table("hot", "t"), "cannot lock");
        rig.archive("t", "ttl = 60").fails(1, &["TTL"]);
        rig.archive("t", "write_consistency = 'ONE'").fails(1, &["below quorum"]);
        rig.archive("t", "read_consistency = 'ONE'").fails(1, &["below quorum"]);
        rig.cold.exec("ALTER TABLE t WITH default_time_to_live = 60");
        rig.archive("t", "").fails(1, &["TTL"]);
        rig.cold.exec(&format!(
            "ALTER TABLE t WITH default_time_to_live = 0; ALTER KEYSPACE {} WITH durable_writes = false",
            rig.cold.name
        ));
        rig.archive("t", "").fails(1, &["durable_writes"]);
        assert_eq!((rig.hot.count("t"), rig.cold.count("t")), (3, 0));
    }
}
