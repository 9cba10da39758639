//! Finds the tables that a view is made of.

use std::collections::BTreeSet;

use super::dialect::DIALECT;
use super::session::Session;
use crate::connector::TablePath;
use crate::error::Result;
use crate::syntax::TokenList;

impl Session {
    /// Returns the engines of its tables, through any depth of views, as far as the account can see them.
    pub async fn engines_under_view(&mut self, view: &TablePath) -> Result<Vec<String>> {
        let mut waiting = vec![(view.database.clone().unwrap_or_default(), view.name.clone())];
        let (mut seen, mut engines) = (BTreeSet::from_iter(waiting.clone()), Vec::new());
        while !waiting.is_empty() {
            let dialect = self.current_dialect();
            let describe = |(database, name): (String, String)| {
                let (database, name) = (dialect.quote_text(&database), dialect.quote_text(&name));
                let which = format!("WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name}");
                format!(
                    "SELECT ENGINE FROM information_schema.TABLES {which} AND ENGINE IS NOT NULL; \
                     SELECT VIEW_DEFINITION FROM information_schema.VIEWS {which}"
                )
            };
            let sql = waiting.drain(..).map(describe).collect::<Vec<_>>().join("; ");
            for found in self.client.query_all(&sql).await?.chunks(2) {
                let [tables, views] = found else { continue };
                engines.extend(tables.iter().filter_map(|table| table.at(0)));
                let names = views.iter().filter_map(|view| view.at(0)).flat_map(|definition| named_tables(&definition));
                waiting.extend(names.filter(|name| seen.insert(name.clone())));
            }
        }
        Ok(engines)
    }
}

/// The server stores each table's name with its database. A column with an alias looks the same, and names no table.
fn named_tables(definition: &str) -> Vec<(String, String)> {
    let list = TokenList::new(definition, &DIALECT);
    let tokens = list.tokens();
    let may_start_table =
        |at: usize| tokens.is_symbol(at, b'(') || tokens.is_any(at, &["FROM", "JOIN", "STRAIGHT_JOIN"]);
    let starts = (1..tokens.len()).filter(|at| may_start_table(at - 1) && tokens.is_symbol(at + 1, b'.'));
    starts.filter_map(|at| Some((tokens.identifier(at)?.text, tokens.identifier(at + 2)?.text))).collect()
}
