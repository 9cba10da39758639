//! Files as sources and destinations. The tests in `tests/values` send every kind of value through them.

mod folders;
mod loading;
mod parquet;
mod reading;
mod spellings;
mod standard_input;
mod writing;

use crate::support::*;

/// The names in the working folder, hidden ones included.
fn listing(xdb: &Xdb, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(xdb.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_manuals_examples_run() {
    let db = Db::sqlite();
    db.exec(
        "CREATE TABLE orders (id int PRIMARY KEY, customer text, price decimal(10,2));
         INSERT INTO orders VALUES (1, '张三', 2.5), (2, 'Bo', 10.25)",
    );
    let blocks = include_str!("../../docs/files.md").split("```sql").skip(1);
    let script: String = blocks.map(|block| block.split("```").next().unwrap()).collect();
    let xdb = Xdb::new().link("shop", &db);
    xdb.script(&script).args(["--format", "csv"]).run().ok().stdout_has("repriced\n0\n");
    assert_eq!(db.rows("SELECT * FROM restored"), ["1|张三|2.5", "2|Bo|10.25"]);
    assert!(xdb.read("for-excel.csv").starts_with("\u{feff}id,customer,price\r\n1,张三,"));
}
