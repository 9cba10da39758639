//! Finds out what a logged statement does to the replicated tables.

use std::collections::HashMap;

use super::super::dialect::DIALECT;
use super::event::Query;
use crate::syntax::{Dialect, TokenList, Tokens};

/// These change rows, and the log has only their text. A stored function's call is logged as `SELECT` or `DO`.
const CHANGES_ROWS: [&str; 9] = ["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL", "WITH"];
const ANSI_QUOTES: u64 = 1 << 2;
/// MariaDB then takes names in square brackets.
const MSSQL: u64 = 1 << 10;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
const MODIFIERS: [&str; 17] = [
    "ONLINE",
    "IGNORE",
    "OR",
    "REPLACE",
    "UNIQUE",
    "FULLTEXT",
    "SPATIAL",
    "VECTOR",
    "LOCAL",
    "NO_WRITE_TO_BINLOG",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "INTO",
    "IF",
    "EXISTS",
    "NOT",
];
/// Clauses of `ALTER TABLE` that change no row, column or key.
const HARMLESS_CLAUSES: [&[&str]; 8] = [
    &["ALGORITHM"],
    &["LOCK"],
    &["FORCE"],
    &["AUTO_INCREMENT"],
    &["ENABLE", "KEYS"],
    &["DISABLE", "KEYS"],
    &["ADD", "PARTITION"],
    &["ANALYZE", "PARTITION"],
];
const ADDS_INDEX: [&str; 4] = ["INDEX", "KEY", "FULLTEXT", "SPATIAL"];

/// The replicated tables, by the names that the log uses.
pub struct Names {
    database: String,
    tables: HashMap<String, usize>,
    ignores_case: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Truncates(usize),
    AddsIndex(usize),
    /// There is at least one table.
    Alters(Vec<usize>),
    /// It may change any table, through a view, a trigger or a function.
    Unknown,
}

impl Names {
    pub fn new<'a>(database: &str, tables: impl Iterator<Item = &'a str>, ignores_case: bool) -> Self {
        let mut names = Self { database: String::new(), tables: HashMap::new(), ignores_case };
        names.database = names.fold(database).into_owned();
        names.tables = tables.enumerate().map(|(index, name)| (names.fold(name).into_owned(), index)).collect();
        names
    }

    fn fold<'a>(&self, name: &'a str) -> std::borrow::Cow<'a, str> {
        if self.ignores_case { name.to_lowercase().into() } else { name.into() }
    }

    /// A statement is in its client's character set, so a name that is not UTF-8 could be any name beyond ASCII.
    fn may_be(&self, logged: &str, ours: &str) -> bool {
        self.fold(logged) == ours || (logged.contains(char::REPLACEMENT_CHARACTER) && !ours.is_ascii())
    }

    pub fn find(&self, database: &[u8], table: &[u8]) -> Option<usize> {
        let [database, table] = [database, table].map(|name| str::from_utf8(name).ok().map(|name| self.fold(name)));
        self.tables.get(&*table.filter(|_| database.is_some_and(|name| name == self.database))?).copied()
    }

    pub fn effect(&self, query: &Query) -> Effect {
        let dialect = Dialect {
            double_quoted_strings: query.mode & ANSI_QUOTES == 0,
            bracket_names: query.mode & MSSQL != 0,
            backslash_escapes: query.mode & NO_BACKSLASH_ESCAPES == 0,
            ..DIALECT
        };
        let list = TokenList::new(&query.sql, &dialect);
        let mut tokens = list.tokens();
        if tokens.are(0, &["SET", "STATEMENT"]) {
            let start = tokens.top_level().find(|at| tokens.is(*at, "FOR")).map_or(0, |at| at + 1);
            tokens = tokens.slice(start..tokens.len());
        }
        let statement = Statement { names: self, tokens, query };
        match statement.effect() {
            Effect::Alters(tables) if tables.is_empty() => Effect::None,
            effect => effect,
        }
    }
}

struct Statement<'a> {
    names: &'a Names,
    tokens: Tokens<'a>,
    query: &'a Query,
}

impl Statement<'_> {
    fn effect(&self) -> Effect {
        let tokens = self.tokens;
        let verb = tokens.keyword(0);
        let noun_at = self.past_modifiers(1);
        let name = self.past_modifiers(noun_at + 1);
        let after_any = |words: &[&str]| {
            let starts = tokens.top_level().filter(|at| tokens.is_any(*at, words) || tokens.is_symbol(*at, b','));
            starts.flat_map(|at| self.tables_at(self.past_modifiers(at + 1))).collect()
        };
        // The statement leaves an existing table or database as it is.
        let is_guarded = (noun_at..name).any(|at| tokens.is(at, "NOT"));
        match (verb.as_str(), tokens.keyword(noun_at).as_str()) {
            (verb, _) if CHANGES_ROWS.contains(&verb) => self.effect_on_rows(noun_at),
            // The assembler passes one on only if it cannot tell which savepoint is meant.
            ("ROLLBACK", _) => Effect::Unknown,
            ("TRUNCATE", noun) => match self.tables_at(if noun == "TABLE" { name } else { 1 })[..] {
                [] => Effect::None,
                _ if self.query.uses_temporary_table || self.query.sql.contains(char::REPLACEMENT_CHARACTER) => {
                    Effect::Unknown
                }
                [table, ..] => Effect::Truncates(table),
            },
            ("ALTER", "TABLE") => self.effect_of_alter(name),
            ("CREATE", _) if is_guarded => Effect::None,
            ("CREATE", "TABLE") => Effect::Alters(self.tables_at(name)),
            ("DROP" | "RENAME" | "REPAIR", "TABLE" | "TABLES") => Effect::Alters(after_any(&["TABLE", "TABLES", "TO"])),
            ("CREATE", "INDEX") => {
                after_any(&["ON"]).first().map_or(Effect::None, |table: &usize| Effect::AddsIndex(*table))
            }
            ("DROP", "INDEX") => Effect::Alters(after_any(&["ON"])),
            ("DROP" | "CREATE", "DATABASE" | "SCHEMA") if self.is_our_database(name) => {
                Effect::Alters(self.names.tables.values().copied().collect())
            }
            _ => Effect::None,
        }
    }

    fn effect_on_rows(&self, target: usize) -> Effect {
        let tokens = self.tokens;
        let is_qualifier = |at: usize| tokens.is_symbol(at + 1, b'.');
        // Tools write their heartbeats and checksums as statements, into databases of their own.
        if tokens.is_any(0, &["INSERT", "REPLACE"]) && is_qualifier(target) && !self.is_our_database(target) {
            return Effect::None;
        }
        let names_ours = (0..tokens.len()).any(|at| is_qualifier(at) && self.is_our_database(at));
        if names_ours || self.names.may_be(&self.query.database, &self.names.database) {
            Effect::Unknown
        } else {
            Effect::None
        }
    }

    fn effect_of_alter(&self, name: usize) -> Effect {
        let tokens = self.tokens;
        let mut tables = self.tables_at(name);
        let clauses =
            tokens.split(tokens.name_end(name).min(tokens.len())..tokens.len(), |at| tokens.is_symbol(at, b','));
        let adds_index = |at: usize| tokens.is(at, "ADD") && tokens.is_any(at + 1, &ADDS_INDEX);
        let is_harmless = |clause: &std::ops::Range<usize>| {
            // A table option needs no comma before it, and a new engine or character set is not harmless.
            let has_more = clause.clone().any(|at| tokens.is_any(at, &["ENGINE", "CONVERT", "REMOVE"]));
            !has_more
                && (adds_index(clause.start) || HARMLESS_CLAUSES.iter().any(|words| tokens.are(clause.start, words)))
        };
        if clauses.iter().all(is_harmless) {
            let is_indexed = clauses.iter().any(|clause| adds_index(clause.start));
            return tables.first().filter(|_| is_indexed).map_or(Effect::None, |table| Effect::AddsIndex(*table));
        }
        // Another table can be renamed, or swapped with a partition.
        let names_table = |at: &usize| {
            tokens.is_any(*at, &["TABLE", "RENAME"])
                || tokens.follows(*at, &["RENAME"]) && tokens.is_any(*at, &["TO", "AS"])
        };
        tables.extend(
            tokens.top_level().filter(|at| *at > name).filter(names_table).flat_map(|at| self.tables_at(at + 1)),
        );
        Effect::Alters(tables)
    }

    fn past_modifiers(&self, mut at: usize) -> usize {
        while self.tokens.is_any(at, &MODIFIERS) {
            at += 1;
        }
        at
    }

    fn is_our_database(&self, at: usize) -> bool {
        self.tokens.identifier(at).is_some_and(|name| self.names.may_be(&name.text, &self.names.database))
    }

    /// Returns the replicated tables that the name which starts here may stand for.
    fn tables_at(&self, at: usize) -> Vec<usize> {
        // `.t` is a table of the current database.
        let at = at + usize::from(self.tokens.is_symbol(at, b'.'));
        let (is_ours, at) = if self.tokens.is_symbol(at + 1, b'.') {
            (self.is_our_database(at), at + 2)
        } else {
            (self.names.may_be(&self.query.database, &self.names.database), at)
        };
        let Some(name) = self.tokens.identifier(at).filter(|_| is_ours) else { return Vec::new() };
        self.names
            .tables
            .iter()
            .filter(|(ours, _)| self.names.may_be(&name.text, ours))
            .map(|(_, index)| *index)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;

    #[test]
    fn each_statement_is_judged_by_the_tables_that_it_names() {
        let names = Names::new("shop", ["a", "b"].into_iter(), false);
        for (database, sql, effect) in [
            ("shop", "/* x */ truncate `b`", Truncates(1)),
            ("", "TRUNCATE TABLE shop.a", Truncates(0)),
            ("other", "TRUNCATE a", None),
            ("shop", "TRUNCATE A", None),
            ("shop", "/*!40000 ALTER TABLE a DISABLE KEYS */", None),
            ("shop", "ALTER TABLE a ADD INDEX (x, y), ALGORITHM = INPLACE", AddsIndex(0)),
            ("shop", "CREATE UNIQUE INDEX i ON b (a)", AddsIndex(1)),
            ("shop", "ALTER IGNORE TABLE a ADD UNIQUE (x)", Alters(vec![0])),
            ("shop", "ALTER TABLE a AUTO_INCREMENT = 5 ENGINE = BLACKHOLE", Alters(vec![0])),
            ("shop", "SET STATEMENT x = 1 FOR ALTER TABLE IF EXISTS a ADD c int", Alters(vec![0])),
            ("shop", "ALTER TABLE other.t EXCHANGE PARTITION p WITH TABLE b", Alters(vec![1])),
            ("shop", "ALTER TABLE t RENAME TO a", Alters(vec![0])),
            ("shop", "ALTER TABLE t ADD a int, ADD b int", None),
            ("", "RENAME TABLE shop.a TO shop.old, x.y TO shop.b", Alters(vec![0, 1])),
            ("shop", "DROP TABLE IF EXISTS `t`,`b` /* generated by server */", Alters(vec![1])),
            ("shop", "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS a", None),
            ("shop", "CREATE TABLE IF NOT EXISTS a (x int)", None),
            ("shop", "CREATE OR REPLACE TABLE a (x int)", Alters(vec![0])),
            ("shop", "CREATE TABLE c LIKE a", None),
            ("shop", "ALTER USER a IDENTIFIED BY 'b'", None),
            ("shop", "DELETE FROM a_view", Unknown),
            ("", "UPDATE other.t, shop.a SET a.x = 1", Unknown),
            ("shop", "REPLACE INTO percona.checksums SELECT 1 FROM shop.a", None),
        ] {
            let query =
                Query { database: database.to_owned(), sql: sql.to_owned(), uses_temporary_table: false, mode: 0 };
            assert_eq!(names.effect(&query), effect, "{sql}");
        }
    }
}
