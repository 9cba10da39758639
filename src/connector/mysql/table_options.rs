//! The engine and the collation that a new table will have, from the user's table options or the server's defaults.

use super::engine::StorageEngine;
use super::statement::{Statement, unquote};
use crate::connector::NewTable;
use crate::syntax::Dialect;

pub struct TableOptions {
    pub engine: StorageEngine,
    /// This is only a character set where the options name no collation, and is empty where it is not known.
    pub collation: String,
}

impl TableOptions {
    pub fn of(table: &NewTable, dialect: &Dialect) -> Self {
        let options = Statement::new(table.table_options.as_deref().unwrap_or_default(), dialect);
        let words: Vec<&str> = options.tokens().filter(|token| *token != "=").collect();
        let value_of = |option: &str| {
            let pair = words.windows(2).find(|pair| pair[0].eq_ignore_ascii_case(option))?;
            Some(unquote(pair[1]).to_ascii_lowercase())
        };
        let engine = value_of("ENGINE").or_else(|| table.defaults.engine.clone());
        let collation = ["COLLATE", "CHARSET", "SET"].into_iter().find_map(value_of);
        Self {
            engine: engine.map_or(StorageEngine::InnoDb, |name| StorageEngine::named(&name)),
            collation: collation.or_else(|| table.defaults.collation.clone()).unwrap_or_default(),
        }
    }

    pub fn is_utf8mb4(&self) -> bool {
        self.collation.starts_with("utf8mb4")
    }
}
