//! A table in format 1, which every later release has to read. `format-1/source.sql` made its rows.

use crate::support::Engine::{MariaDb, Postgres};
use crate::support::{Db, Xdb};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet_links/format-1");

#[test]
fn format_1_gives_back_its_types_and_values() {
    let sources = std::fs::read_to_string(format!("{FOLDER}/source.sql")).unwrap();
    for ((engine, name), source) in [(MariaDb, "mysql"), (Postgres, "postgres")].into_iter().zip(sources.split("\n\n"))
    {
        let Some(db) = Db::new(engine) else { continue };
        db.exec(source);
        let (copy, stored) = (db.table("a", "copy"), format!("lake.old.{name}"));
        let xdb = Xdb::new().link("a", &db).link("lake", format!("parquet:{FOLDER}"));
        xdb.run(&format!("CREATE TABLE {copy} LIKE {stored}; INSERT INTO {copy} SELECT * FROM {stored}")).ok();
        assert_eq!(db.rows("SELECT * FROM copy ORDER BY id"), db.rows("SELECT * FROM t ORDER BY id"));
    }
}
