//! Parquet links, in a folder and on MinIO.

mod archiving;
mod interruptions;
mod released_format;
mod tables;

use crate::support::{Db, Lake, Xdb};

/// Sixty orders, one for each day from the first of January.
fn orders(db: &Db) {
    let time = if db.engine.is_postgres() { "timestamp" } else { "datetime" };
    let row = |id: i64| {
        let day = jiff::civil::date(2026, 1, 1) + jiff::Span::new().days(id - 1);
        format!("({id}, 'note {id}', {id}.50, '{day} 10:00:00')")
    };
    db.exec(&format!(
        "CREATE TABLE orders (id int NOT NULL PRIMARY KEY, note varchar(20), price decimal(10,2), at {time});
         INSERT INTO orders VALUES {}",
        (1..=60).map(row).collect::<Vec<_>>().join(", ")
    ));
}

/// Links `hot` and `lake`, with an empty `lake.shop.orders` that is partitioned by month.
fn linked(db: &Db, lake: &Lake) -> Xdb {
    orders(db);
    let xdb = Xdb::new().link("hot", db).link("lake", lake);
    xdb.run(&format!("CREATE TABLE lake.shop.orders LIKE {} PARTITION BY month(at)", db.table("hot", "orders"))).ok();
    xdb
}

fn archive(db: &Db, condition: &str, options: &str) -> String {
    let options = if options.is_empty() { String::new() } else { format!("OPTIONS ({options})") };
    format!("ARCHIVE FROM {} WHERE {condition} INTO lake.shop.orders {options}", db.table("hot", "orders"))
}

fn notes(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    let mut rows: Vec<_> = ids.into_iter().map(|id| format!("{id}|note {id}")).collect();
    rows.sort();
    rows
}

const NOTES: &str = "shop/orders:id,note";
