//! The tables to which a delete cascades. The usual catalog shows an account only some of them.

use super::failure::unless_refused;
use super::session::Session;
use super::statement::{Statement, unquote};
use super::wire::Record;
use crate::connector::TablePath;
use crate::error::{Error, Kind, Result};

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
    /// spells names as files do. `None` if it cannot answer.
    async fn innodb_children(&mut self, parent: &TablePath) -> Result<Option<Vec<TablePath>>> {
        let has_file_names = self.flavor.mariadb || self.flavor.version < (8, 0);
        let database = parent.database.as_deref().unwrap_or_default();
        let is_plain = |name: &str| {
            !has_file_names
                || name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
        };
        if !is_plain(database) || !is_plain(&parent.name) {
            return Ok(None);
        }
        let (list, hyphen) = if has_file_names { ("INNODB_SYS_FOREIGN", "@002d") } else { ("INNODB_FOREIGN", "-") };
        let name = self.rules().quote_text(&format!("{database}/{}", parent.name).replace('-', hyphen));
        // The two lowest bits are ON DELETE CASCADE and ON DELETE SET NULL.
        let sql = format!(
            "SELECT DISTINCT FOR_NAME FROM information_schema.{list} \
             WHERE TYPE & 3 AND (REF_NAME = {name} OR (@@lower_case_table_names AND LOWER(REF_NAME) = LOWER({name})))"
        );
        let Some(records) = unless_refused(self.wire.records(&sql).await)? else { return Ok(None) };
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
        let dialect = self.rules();
        let sql = format!(
            "SELECT DISTINCT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME FROM information_schema.KEY_COLUMN_USAGE \
             WHERE REFERENCED_TABLE_SCHEMA = {} AND REFERENCED_TABLE_NAME = {}",
            dialect.quote_text(parent.database.as_deref().unwrap_or_default()),
            dialect.quote_text(&parent.name),
        );
        let constraints = self.wire.records(&sql).await?;
        if let Some(skipped) = self.wire.warnings().await?.iter().find(|warning| warning.number == TABLE_SKIPPED) {
            return Err(Error::new(Kind::Transient, format_args!("cannot list the foreign keys: {}", skipped.message)));
        }
        let mut children = Vec::new();
        for constraint in constraints {
            let child = TablePath { database: constraint.get("TABLE_SCHEMA"), name: constraint.text("TABLE_NAME") };
            let definition = self.definition(&child).await?;
            let tokens: Vec<&str> = Statement::new(&definition, &dialect).tokens().collect();
            if may_cascade(&tokens, &constraint.text("CONSTRAINT_NAME")) {
                children.push(child);
            }
        }
        Ok(children)
    }

    async fn sees_every_table(&mut self) -> Result<bool> {
        let grants = self.wire.records_if_allowed("SHOW GRANTS").await?;
        let is_global = |grant: &String| {
            let privileges = grant.split_once(" ON *.* TO ").map_or("", |(privileges, _)| privileges);
            privileges.contains("ALL PRIVILEGES") || privileges.contains("SELECT")
        };
        Ok(grants.iter().filter_map(|grant| grant.at(0)).any(|grant| is_global(&grant)))
    }
}

/// Reads the tokens of a table's definition. A foreign key that is not found there is taken to cascade.
fn may_cascade(tokens: &[&str], constraint: &str) -> bool {
    let mut clauses = tokens.split(|token| *token == "CONSTRAINT").skip(1);
    let found = clauses.find(|clause| matches!(clause, [name, "FOREIGN", ..] if unquote(name) == constraint));
    found.is_none_or(|clause| clause.windows(3).any(|words| matches!(words, ["ON", "DELETE", "CASCADE" | "SET"])))
}

#[cfg(test)]
mod tests {
    use super::super::DRIVER;
    use super::*;

    #[test]
    fn only_a_rule_for_deletes_cascades() {
        let definition = "CREATE TABLE `c` (`a` int COMMENT 'CONSTRAINT `b` FOREIGN',
            CONSTRAINT `a` FOREIGN KEY (`a`) REFERENCES `ON DELETE CASCADE` (`id`) ON UPDATE CASCADE,
            CONSTRAINT `b` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE SET NULL,
            CONSTRAINT `c``d` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE NO ACTION)";
        let tokens: Vec<&str> = Statement::new(definition, &DRIVER.dialect).tokens().collect();
        assert_eq!(["a", "b", "c`d", "unseen"].map(|name| may_cascade(&tokens, name)), [false, true, false, true]);
    }
}
