//! A plain table `t (id, name)` for the tests that are about moving rows, not about their values.

use super::Db;

impl Db {
    /// Creates `t` with the ids from 1 to `rows`, each named `n` and its id.
    pub fn numbered(&self, rows: u64) -> &Self {
        self.exec("CREATE TABLE t (id bigint NOT NULL PRIMARY KEY, name varchar(40))");
        let values: Vec<_> = (1..=rows).map(|id| format!("({id}, 'n{id}')")).collect();
        values.chunks(5000).for_each(|part| self.exec(&format!("INSERT INTO t VALUES {}", part.join(", "))));
        self
    }

    #[track_caller]
    pub fn assert_numbered(&self, rows: u64) {
        let expected: Vec<_> = (1..=rows).map(|id| format!("{id}|n{id}")).collect();
        let found = self.rows("SELECT id, name FROM t ORDER BY id");
        let first_difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((found.len(), first_difference), (expected.len(), None));
    }
}

/// Copies `t` from link `a` to link `b`.
pub fn copy_sql(from: &Db, to: &Db, options: &str) -> String {
    let options = if options.is_empty() { String::new() } else { format!(" OPTIONS ({options})") };
    format!("INSERT INTO {} SELECT * FROM {}{options}", to.table("b", "t"), from.table("a", "t"))
}
