//! Tests of the module as a whole, under each server's real rules.

mod effects;
mod grammar;
mod names;
mod properties;
mod queries;
mod secrets;
mod splitting;
mod statements;
mod variables;
mod verbatim;

use super::*;
use crate::connector::DRIVERS;
use crate::error::{Kind, Result};

fn dialect(engine: &str) -> Dialect {
    match engine {
        "none" => Dialect::STANDARD,
        "mysql without escapes" => Dialect { backslash_escapes: false, ..dialect("mysql") },
        _ => DRIVERS.iter().find(|known| known.name == engine).unwrap().dialect,
    }
}

const RULES: [&str; 6] = ["none", "mysql", "mysql without escapes", "postgres", "sqlite", "cassandra"];

struct Values<'a>(&'a [(&'a str, &'a str)]);

impl Variables for Values<'_> {
    fn lookup(&self, name: &str) -> Binding {
        match self.0.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Binding::Text((*value).to_owned()),
            None if name == "nothing" => Binding::Null,
            None => Binding::Undefined,
        }
    }

    fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| (*name).to_owned()).collect()
    }
}

fn split(text: &str, rules: &str) -> Result<Vec<StatementText>> {
    let mut splitter = Script::new("s.sql", text)?.splitter();
    std::iter::from_fn(|| splitter.next(&dialect(rules)).transpose()).collect()
}

fn parse_with(text: &str, rules: &str, values: &[(&str, &str)]) -> Result<Statement> {
    split(text, rules)?[0].parse(&Values(values))
}

#[track_caller]
fn parse(text: &str) -> Statement {
    parse_with(text, "none", &[]).unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[track_caller]
fn sql(statement: Statement) -> Fragment {
    match statement {
        Statement::Sql(fragment) | Statement::Insert(Insert { whole: fragment, .. }) => fragment,
        other => panic!("{other:?}"),
    }
}

/// The first statement, split by `rules`, as `server` gets it.
fn render(text: &str, rules: &str, server: &str, values: &[(&str, &str)]) -> Result<String> {
    sql(parse_with(text, rules, values)?).render(&dialect(server))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.expect_err(words);
    assert_eq!(error.kind(), Kind::Usage);
    assert!(error.to_string().contains(words), "expected {words:?} in: {error}");
}
