//! A `SQL_ASCII` database, which stores any bytes as text.

use crate::support::{Client, Db, Engine, Xdb};

#[test]
fn a_bad_byte_is_reported_with_its_row_and_column() {
    let Some((owner, copy)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    // The database is made again under the same name, so that it is dropped like any other.
    let name = &owner.name;
    copy.exec(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"));
    copy.exec(&format!("DROP DATABASE {name}"));
    copy.exec(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING SQL_ASCII LC_COLLATE 'C' LC_CTYPE 'C'"));
    let db = Client::connect(owner.url());
    let table = "CREATE TABLE t (name text, tags text[], doc jsonb, id int PRIMARY KEY)";
    db.exec(&format!(r#"{table}; INSERT INTO t SELECT 'é😀', '{{é}}', '"é"', generate_series(1, 9)"#));
    copy.exec(table);
    let xdb = Xdb::new().link("a", &owner).link("b", &copy);
    let insert = "INSERT INTO b.public.t SELECT * FROM a.public.t";
    xdb.run(insert).ok();
    assert_eq!(copy.rows("DELETE FROM t RETURNING name, tags, doc"), ["é😀|{é}|\"é\""; 9]);

    for (column, value) in [("doc", r#"E'"caf\xe9"'::jsonb"#), ("tags", r"ARRAY[E'caf\xe9']"), ("name", r"E'caf\xe9'")]
    {
        db.exec(&format!("UPDATE t SET {column} = {value} WHERE id = 7"));
        let place = format!("row (id = 7): column {column} holds the byte 0xe9");
        for statement in [
            insert,
            "COPY (SELECT * FROM a.public.t) TO 'out.csv'",
            "ARCHIVE FROM a.public.t WHERE id > 5 INTO b.public.t",
        ] {
            xdb.run(statement).fails(1, &[&place, r"caf\xe9", "SQL_ASCII"]);
        }
    }
    assert_eq!((db.count("t"), copy.count("t")), (9, 0));
    xdb.run("USE a; SELECT * FROM t").fails(1, &["0xe9", "to see the row and the column"]);
    xdb.run("CREATE TABLE b.public.raw AS SELECT id, convert_to(name::text, 'SQL_ASCII') AS name FROM a.public.t").ok();
    assert_eq!(copy.value("SELECT encode(name, 'hex') FROM raw WHERE id = 7"), "636166e9");
}
