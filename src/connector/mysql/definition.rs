//! Reads the text of `SHOW CREATE TABLE`, for the facts that the rest of the catalog leaves out.

use super::dialect::CATALOG_DIALECT;
use crate::syntax::{TokenList, Tokens};

/// The text is empty if the server did not show it.
#[derive(Default)]
pub struct TableDefinition(pub String);

/// A definition's text, with its versioned comments.
#[derive(Default)]
pub struct DefinitionParts<'a> {
    /// The columns, and then the keys and constraints.
    pub elements: Vec<&'a str>,
    /// Everything after them.
    pub options: &'a str,
}

impl TableDefinition {
    fn token_list(&self) -> TokenList<'_> {
        TokenList::new(&self.0, &CATALOG_DIALECT)
    }

    pub fn parts(&self) -> DefinitionParts<'_> {
        let list = self.token_list();
        let tokens = list.tokens();
        let Some((open, close)) = body_start(tokens).and_then(|open| Some((open, tokens.closing(open)?))) else {
            return DefinitionParts::default();
        };
        let ranges = tokens.split(open + 1..close, |at| tokens.is_symbol(at, b','));
        let text = |range: std::ops::Range<usize>| {
            self.0[tokens.list[range.start - 1].end..tokens.list[range.end].start].trim()
        };
        DefinitionParts { elements: ranges.into_iter().map(text).collect(), options: &self.0[tokens.list[close].end..] }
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

    /// A key or a constraint starts with one of these keywords. Under `sql_quote_show_create = 0`, a column's name has
    /// quotes only if it needs them, as a keyword does.
    pub fn column_count(&self) -> usize {
        const NOT_COLUMNS: [&str; 11] = [
            "PRIMARY",
            "UNIQUE",
            "KEY",
            "INDEX",
            "FULLTEXT",
            "SPATIAL",
            "VECTOR",
            "CONSTRAINT",
            "FOREIGN",
            "CHECK",
            "PERIOD",
        ];
        let is_column = |element: &&Tokens<'_>| {
            let is_constraint = element.is_any(0, &NOT_COLUMNS);
            // These two words are not reserved on every server, so a column may have them as its name.
            let is_name = element.is_any(0, &["VECTOR", "PERIOD"]) && !element.is_any(1, &["KEY", "INDEX", "FOR"]);
            !is_constraint || is_name
        };
        let list = self.token_list();
        elements(list.tokens()).iter().filter(is_column).count()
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
    fn columns_are_counted_without_their_quotes() {
        let text = "CREATE TABLE t (id int, `key` int, period date, 1st int, PRIMARY KEY (id), PERIOD FOR p (a, b))";
        assert_eq!(TableDefinition(text.to_owned()).column_count(), 4);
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
