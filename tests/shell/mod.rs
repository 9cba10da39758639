//! The shell, driven through a pseudo-terminal.

mod catalog;
mod commands;
mod completion;
mod editing;
mod escapes;
mod paging;
mod servers;
mod terminal;

use crate::support::{Db, Xdb};

/// Link `shop`, with two small tables.
fn shop() -> (Db, Xdb) {
    let db = Db::sqlite();
    db.exec(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, price INT);
         INSERT INTO orders VALUES (1, '张三', 10), (2, NULL, 20);
         CREATE TABLE \"line items\" (quantity INT)",
    );
    let xdb = Xdb::new().link("shop", &db);
    (db, xdb)
}
