//! Reads the text of `SHOW CREATE TABLE`, for the facts that the rest of the catalog leaves out.

use super::dialect::CATALOG_DIALECT;
use crate::syntax::{TokenKind, TokenList, Tokens};

/// The text is empty if the server did not show it.
pub struct TableDefinition(pub String);

impl TableDefinition {
    fn token_list(&self) -> TokenList<'_> {
        TokenList::new(&self.0, &CATALOG_DIALECT)
    }

    pub fn is_temporary(&self) -> bool {
        self.token_list().tokens().are(0, &["CREATE", "TEMPORARY"])
    }

    pub fn engine(&self) -> String {
        let list = self.token_list();
        let tokens = list.tokens();
        match body_start(tokens).and_then(|open| tokens.closing(open)) {
            Some(close) if tokens.is(close + 1, "ENGINE") => tokens.spelling(close + 3).to_owned(),
            // Under `sql_mode = 'ANSI'` the definition leaves the engine out.
            _ => "InnoDB".to_owned(),
        }
    }

    /// A column's definition starts with its quoted name, and that of a key or a constraint with a keyword.
    pub fn column_count(&self) -> usize {
        let list = self.token_list();
        elements(list.tokens()).iter().filter(|element| element.kind(0) == Some(TokenKind::QuotedName)).count()
    }

    /// MariaDB's JSON is text whose definition ends with `CHECK (json_valid(column))`.
    pub fn has_json_check(&self, column: &str) -> bool {
        let list = self.token_list();
        elements(list.tokens()).iter().any(|element| {
            let check = ["CHECK", "(", "json_valid", "(", element.spelling(0), ")", ")"];
            let ending = element.len().saturating_sub(check.len())..element.len();
            is_named(*element, 0, column) && ending.map(|at| element.spelling(at)).eq(check)
        })
    }

    /// Whether a delete of the parent's row changes this table. A foreign key that is not found is taken to cascade.
    pub fn may_cascade(&self, constraint: &str) -> bool {
        let list = self.token_list();
        let foreign_key = elements(list.tokens()).into_iter().find(|element| {
            element.is(0, "CONSTRAINT") && is_named(*element, 1, constraint) && element.is(2, "FOREIGN")
        });
        foreign_key.is_none_or(|key| {
            (0..key.len()).any(|at| key.are(at, &["ON", "DELETE"]) && key.is_any(at + 2, &["CASCADE", "SET"]))
        })
    }
}

/// Finds the parenthesis before a table's first column. A view has none.
fn body_start(tokens: Tokens<'_>) -> Option<usize> {
    if !tokens.is_any(1, &["TABLE", "TEMPORARY"]) {
        return None;
    }
    (0..tokens.len()).find(|&at| tokens.is_symbol(at, b'('))
}

/// Returns the definitions of the columns, keys and constraints.
fn elements(tokens: Tokens<'_>) -> Vec<Tokens<'_>> {
    let Some(open) = body_start(tokens) else { return Vec::new() };
    let close = tokens.closing(open).unwrap_or(tokens.len());
    let ranges = tokens.split(open + 1..close, |at| tokens.is_symbol(at, b','));
    ranges.into_iter().map(|range| tokens.slice(range)).collect()
}

fn is_named(tokens: Tokens<'_>, at: usize, name: &str) -> bool {
    tokens.identifier(at).is_some_and(|identifier| identifier.text == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_for_deletes_cascades() {
        let text = "CREATE TABLE `c` (`a` int COMMENT 'CONSTRAINT `b` FOREIGN',
            CONSTRAINT `a` FOREIGN KEY (`a`) REFERENCES `ON DELETE CASCADE` (`id`) ON UPDATE CASCADE,
            CONSTRAINT `b` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE SET NULL,
            CONSTRAINT `c``d` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE NO ACTION)";
        let definition = TableDefinition(text.to_owned());
        assert_eq!(["a", "b", "c`d", "unseen"].map(|name| definition.may_cascade(name)), [false, true, false, true]);
    }

    #[test]
    fn columns_checks_and_the_engine_are_found_outside_strings() {
        let text = r#"CREATE TEMPORARY TABLE `t(` (
            `a` enum('x,`y`','\\') /*!80023 INVISIBLE */ CHECK (`a` <> 'it\'s, `b`'),
            "j\" longtext CHECK (json_valid("j\")),
            `k` longtext COMMENT 'CHECK (json_valid(`k`))',
            `l` longtext CHECK (json_valid(`k`)),
            PRIMARY KEY (`a`,`k`(10))
            ) ENGINE=MyISAM COMMENT=') ENGINE=CSV'"#;
        let definition = TableDefinition(text.to_owned());
        assert!(definition.is_temporary());
        assert_eq!(definition.engine(), "MyISAM");
        assert_eq!(definition.column_count(), 4);
        assert_eq!(["a", "j\\", "k", "l"].map(|name| definition.has_json_check(name)), [false, true, false, false]);
    }

    #[test]
    fn a_view_or_a_hidden_definition_has_no_columns() {
        for text in ["", "CREATE ALGORITHM=UNDEFINED VIEW `v` AS select concat(`a`,`b`) AS `c` from `t`"] {
            let definition = TableDefinition(text.to_owned());
            assert!(!definition.is_temporary());
            assert_eq!(definition.column_count(), 0);
            assert_eq!(definition.engine(), "InnoDB");
        }
    }
}
