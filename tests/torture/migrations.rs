//! Changes to a table's definition, each with the statement that undoes it.

use super::application::TABLE;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Migration {
    Rewrite,
    Reorder,
    Retype,
    Reload,
    NewChild,
}

impl Migration {
    /// The statements that make the change, and those that undo it.
    fn statements(self, engine: Engine) -> [String; 2] {
        let alter = |change: &str| format!("ALTER TABLE {TABLE} {change}");
        let to_end = |column: &str, declared: &str| {
            format!(
                "{}; UPDATE {TABLE} SET moved = {column}; {}; {};",
                alter(&format!("ADD moved {declared}")),
                alter(&format!("DROP {column}")),
                alter(&format!("RENAME moved TO {column}"))
            )
        };
        let atomically = |work: String| match engine {
            Engine::Sqlite => format!("BEGIN IMMEDIATE; {work} COMMIT"),
            Engine::Postgres => format!("BEGIN; LOCK {TABLE}; {work} COMMIT"),
            _ => format!("LOCK TABLES {TABLE} WRITE; {work} UNLOCK TABLES"),
        };
        let rest_to_end = to_end("version", "int") + &to_end("body", "varchar(40)") + &to_end("at", time_type(engine));
        match (self, engine) {
            (Self::Rewrite, Engine::Sqlite) => ["VACUUM".to_owned(), String::new()],
            (Self::Rewrite, Engine::Postgres) => [alter("ALTER version TYPE int USING version + 0"), String::new()],
            (Self::Rewrite, _) => [alter("FORCE, ALGORITHM = COPY"), String::new()],
            (Self::Reorder, Engine::Sqlite | Engine::Postgres) => {
                [to_end("is_old", "int"), rest_to_end].map(atomically)
            }
            (Self::Reorder, _) => [alter("MODIFY is_old int AFTER version"), alter("MODIFY is_old int AFTER id")],
            (Self::Retype, Engine::Sqlite) => [to_end("at", "blob"), to_end("at", time_type(engine))].map(atomically),
            (Self::Retype, Engine::Postgres) => [alter("ALTER version TYPE real"), alter("ALTER version TYPE int")],
            (Self::Retype, _) => [alter("MODIFY version float"), alter("MODIFY version int")],
            (Self::Reload, _) => {
                let empty = if engine == Engine::Sqlite { "DELETE FROM" } else { "TRUNCATE" };
                let reload = format!(
                    "CREATE TEMPORARY TABLE kept AS SELECT * FROM {TABLE}; {empty} {TABLE};
                     INSERT INTO {TABLE} SELECT * FROM kept; DROP TABLE kept;"
                );
                [atomically(reload), String::new()]
            }
            (Self::NewChild, _) => [
                format!("CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES {TABLE} (id) ON DELETE CASCADE)"),
                "DROP TABLE child".to_owned(),
            ],
        }
    }

    /// Makes the change, waits for `finish`, and undoes the change.
    pub fn around<T>(self, db: &Db, lock: impl Fn(&mut dyn FnMut()), finish: impl FnOnce() -> T) -> T {
        let [change, undo] = self.statements(db.engine);
        let mut children = 0;
        lock(&mut || {
            run(db, &change);
            children = if self == Self::NewChild { add_children(db) } else { 0 };
        });
        let outcome = finish();
        assert!(self != Self::NewChild || db.count("child") == children, "the rows of a child table are lost");
        if !undo.is_empty() {
            lock(&mut || run(db, &undo));
        }
        outcome
    }
}

pub fn time_type(engine: Engine) -> &'static str {
    match engine {
        Engine::Sqlite => "text",
        Engine::Postgres => "timestamptz",
        Engine::Cassandra => "timestamp",
        _ => "timestamp NULL",
    }
}

/// The server may choose the migration to end a deadlock with xdb.
fn run(db: &Db, sql: &str) {
    while let Err(error) = db.try_exec(sql) {
        assert!(error.to_lowercase().contains("deadlock"), "{sql}: {error}");
        db.exec("ROLLBACK");
    }
}

/// The application never deletes these rows, but the archive may get to one first.
fn add_children(db: &Db) -> u64 {
    let parents = db.rows(&format!("SELECT id FROM {TABLE} WHERE id % 3 = 0 ORDER BY id DESC LIMIT 3"));
    parents.iter().filter(|id| db.try_exec(&format!("INSERT INTO child VALUES ({id})")).is_ok()).count() as u64
}
