//! Finds the tables to which a delete cascades. The usual catalog shows an account only some of them.

use super::dialect::CATALOG_DIALECT;
use super::failure::none_if_refused;
use super::record::Record;
use super::session::Session;
use crate::connector::TablePath;
use crate::error::{Error, Kind, Result};
use crate::syntax::TokenList;

/// The catalog skipped a table because somebody was altering it.
const TABLE_SKIPPED: u16 = 1684;

pub struct Cascades {
    /// The table's children, and theirs.
    pub tables: Vec<String>,
    pub is_complete: bool,
}

impl Session {
    pub async fn cascades(&mut self, path: &TablePath, engine: &str) -> Result<Cascades> {
        let mut reached = Vec::new();
        let mut waiting = vec![path.clone()];
        let mut is_complete = true;
        while let Some(parent) = waiting.pop() {
            let known = if engine == "INNODB" { self.innodb_children(&parent).await? } else { None };
            let children = match known {
                Some(children) => children,
                None => {
                    is_complete = false;
                    self.visible_children(&parent).await?
                }
            };
            for child in children {
                if !reached.contains(&child) {
                    reached.push(child.clone());
                    waiting.push(child);
                }
            }
        }
        let may_have_children = engine == "INNODB" || engine.starts_with("NDB");
        let is_complete = is_complete || !may_have_children || self.sees_every_table().await?;
        Ok(Cascades { tables: reached.iter().map(TablePath::to_string).collect(), is_complete })
    }

    /// InnoDB's own list is quick, and has every foreign key. Before MySQL 8 it takes the PROCESS privilege, and
    /// spells names as files do. This returns `None` if the list cannot answer.
    async fn innodb_children(&mut self, parent: &TablePath) -> Result<Option<Vec<TablePath>>> {
        let has_file_names = !self.flavor.is_mysql_since(8, 0);
        let database = parent.database.as_deref().unwrap_or_default();
        let is_plain = |name: &str| {
            !has_file_names
                || name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
        };
        if !is_plain(database) || !is_plain(&parent.name) {
            return Ok(None);
        }
        let list = if has_file_names { "INNODB_SYS_FOREIGN" } else { "INNODB_FOREIGN" };
        let hyphen = if has_file_names { "@002d" } else { "-" };
        let name = self.current_dialect().quote_text(&format!("{database}/{}", parent.name).replace('-', hyphen));
        // The two lowest bits are ON DELETE CASCADE and ON DELETE SET NULL.
        let sql = format!(
            "SELECT DISTINCT FOR_NAME FROM information_schema.{list} \
             WHERE TYPE & 3 AND (REF_NAME = {name} OR (@@lower_case_table_names AND LOWER(REF_NAME) = LOWER({name})))"
        );
        let Some(records) = none_if_refused(self.client.query(&sql).await)? else { return Ok(None) };
        let child = |record: &Record| {
            let full_name = record.text("FOR_NAME").replace(hyphen, "-");
            let (database, name) = full_name.split_once('/')?;
            let path = TablePath { database: Some(database.to_owned()), name: name.to_owned() };
            (is_plain(database) && is_plain(name)).then_some(path)
        };
        Ok(records.iter().map(child).collect())
    }

    /// On MariaDB, `REFERENTIAL_CONSTRAINTS` leaves out the tables that the account may only read.
    async fn visible_children(&mut self, parent: &TablePath) -> Result<Vec<TablePath>> {
        let dialect = self.current_dialect();
        let sql = format!(
            "SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME FROM information_schema.KEY_COLUMN_USAGE \
             WHERE REFERENCED_TABLE_SCHEMA = {} AND REFERENCED_TABLE_NAME = {}",
            dialect.quote_text(parent.database.as_deref().unwrap_or_default()),
            dialect.quote_text(&parent.name),
        );
        let constraints = self.client.query(&sql).await?;
        if let Some(skipped) = self.client.warnings().await?.iter().find(|warning| warning.number == TABLE_SKIPPED) {
            return Err(Error::new(
                Kind::Transient,
                format_args!("cannot list the foreign keys that refer to {parent}: {}", skipped.message),
            ));
        }
        let mut children = Vec::new();
        for constraint in constraints {
            let child = TablePath { database: constraint.get("TABLE_SCHEMA"), name: constraint.text("TABLE_NAME") };
            if self.definition(&child).await?.may_cascade(&constraint.text("CONSTRAINT_NAME")) {
                children.push(child);
            }
        }
        Ok(children)
    }

    async fn sees_every_table(&mut self) -> Result<bool> {
        let grants = self.client.query_if_allowed("SHOW GRANTS").await?;
        Ok(grants.iter().filter_map(|grant| grant.at(0)).any(|grant| grants_global_select(&grant)))
    }
}

/// Reads a row of `SHOW GRANTS`.
fn grants_global_select(grant: &str) -> bool {
    let list = TokenList::new(grant, &CATALOG_DIALECT);
    let tokens = list.tokens();
    let is_global = |at: usize| (at..at + 5).map(|at| tokens.spelling(at)).eq(["ON", "*", ".", "*", "TO"]);
    let Some(privileges_end) = (0..tokens.len()).find(|&at| is_global(at)) else { return false };
    (0..privileges_end).any(|at| tokens.is(at, "SELECT") || tokens.are(at, &["ALL", "PRIVILEGES"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_global_grant_shows_every_table() {
        for (grant, expected) in [
            ("GRANT ALL PRIVILEGES ON *.* TO 'app'@'%' WITH GRANT OPTION", true),
            ("GRANT SELECT, PROCESS ON *.* TO `app`@`%`", true),
            ("GRANT USAGE ON *.* TO `SELECT`@`%`", false),
            ("GRANT SELECT ON `shop`.* TO `app`@`%`", false),
        ] {
            assert_eq!(grants_global_select(grant), expected, "{grant}");
        }
    }
}
