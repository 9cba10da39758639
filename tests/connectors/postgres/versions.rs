//! What differs on the oldest and the newest PostgreSQL.

use crate::support::{Db, Engine, Xdb, copy_sql};

#[test]
fn floats_stay_exact_on_postgres_11() {
    let Some((old, new)) = Db::pair(Engine::Postgres11, Engine::Postgres18) else { return };
    let table = "CREATE TABLE t (id int PRIMARY KEY, d float8, r real, ds float8[], p point)";
    old.exec(table);
    new.exec(table);
    let double = "0.30000000000000004";
    new.exec(&format!("INSERT INTO t VALUES (1, {double}, '7.038531e-26', '{{{double}}}', '({double},1)')"));
    let expected = new.rows("SELECT * FROM t");
    let xdb = Xdb::new().link("a", &new).link("b", &old);
    xdb.run(&copy_sql(&new, &old, "on_conflict = 'update'")).ok();
    for setting in ["RESET ALL", "SET extra_float_digits = 1"] {
        new.exec("DELETE FROM t");
        xdb.run(&format!("USE b; {setting}; INSERT INTO a.public.t SELECT * FROM b.public.t")).ok();
        assert_eq!(new.rows("SELECT * FROM t"), expected, "{setting}");
    }
    assert_eq!(xdb.csv("USE b; RESET ALL; SELECT d FROM t"), format!("d\n{double}\n"));
}

#[test]
fn partitions_are_seen_on_postgres_11() {
    let Some((db, cold)) = Db::pair(Engine::Postgres11, Engine::Postgres11) else { return };
    db.numbered(10).exec(
        "CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE) PARTITION BY LIST (id);
         CREATE TABLE part PARTITION OF child DEFAULT",
    );
    cold.exec(
        "CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40)) PARTITION BY RANGE (id);
         CREATE TABLE middle PARTITION OF t DEFAULT PARTITION BY RANGE (id);
         CREATE TABLE leaf PARTITION OF middle DEFAULT;
         CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TRIGGER on_leaf BEFORE INSERT ON leaf FOR EACH ROW EXECUTE FUNCTION f()",
    );
    let xdb = Xdb::new().link("a", &db).link("b", &cold);
    let archive = "ARCHIVE FROM a.public.t WHERE true INTO b.public.t";
    xdb.run(&copy_sql(&db, &cold, "")).ok().stderr_has("on_leaf");
    cold.exec("TRUNCATE t");
    xdb.run("INSERT INTO a.public.child SELECT id FROM a.public.t").ok();
    xdb.run("INSERT INTO b.public.t (id) SELECT id FROM a.public.child OPTIONS (channels = 2, split_by = 'id')").ok();
    assert_eq!(cold.rows("DELETE FROM t RETURNING id").len(), 10);
    xdb.run(archive).fails(1, &["rows of public.child refer", "cascade the delete"]);
    xdb.run(&format!("{archive} OPTIONS (cascade = true)")).ok();
    cold.assert_numbered(10);
}

#[test]
fn an_inherited_transaction_timeout_is_lifted_and_the_users_own_is_kept() {
    let Some((a, b)) = Db::pair(Engine::Postgres18, Engine::Postgres18) else { return };
    let timeout = "current_setting('transaction_timeout')";
    a.numbered(10);
    b.exec(&format!("CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40), writer text DEFAULT {timeout})"));
    for db in [&a, &b] {
        db.exec(&format!("ALTER DATABASE {} SET transaction_timeout = '1h'", db.name));
    }
    let xdb = Xdb::new().link("a", &a).link("b", &b);
    let copy = format!("INSERT INTO b.public.t (id, name) SELECT id, {timeout} FROM a.public.t");
    let own = "USE a; SET transaction_timeout = '2h'; USE b; SET transaction_timeout = '3h';";
    for options in ["", "OPTIONS (channels = 2)", "OPTIONS (chunk_rows = 4)"] {
        for (settings, expected) in [("", "0|0"), (own, "2h|3h")] {
            xdb.run(&format!("{settings} {copy} {options}")).ok();
            assert_eq!(b.rows("DELETE FROM t RETURNING name, writer"), [expected; 10], "{settings} {options}");
        }
    }
    assert_eq!(xdb.csv(&format!("{copy}; USE b; SHOW transaction_timeout")), "transaction_timeout\n1h\n");
}
