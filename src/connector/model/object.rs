//! One object of a database, as the statements that create it.

use super::Finding;
use crate::syntax::{Dialect, TokenList};

/// When an object is created. The rows are copied after `Tables`, and verified before `Programs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The tables, and the types, sequences and functions that they may need.
    Tables,
    Indexes,
    ForeignKeys,
    /// Counters and statistics.
    Statistics,
    /// Views, triggers, and whatever else could change or hide rows.
    Programs,
}

#[derive(Clone, Debug)]
pub struct SchemaObject {
    /// Other objects refer to this one by its id. Objects that share an id are parts of one.
    pub id: String,
    /// Such as `index` or `view`.
    pub kind: String,
    pub name: String,
    /// The id of the object that this one is a part of, such as a trigger's table.
    pub part_of: Option<String>,
    /// The ids of the objects that must be created first.
    pub needs: Vec<String>,
    pub phase: Phase,
    /// They name no database. Running one again does no harm, or fails because its object exists.
    pub statements: Vec<String>,
    /// What to run instead if the server refuses the first statement.
    pub fallback: Option<Fallback>,
    /// The statement that drops it, if it is not dropped with a table.
    pub drop: Option<String>,
    /// A refusal fails the copy. Any other object is then left out, and reported.
    pub is_required: bool,
    /// A [`super::TableModel`] accounts for it, so it needs no report of its own when tables are designed.
    pub is_modelled: bool,
    /// It is carried only if another object needs it.
    pub is_on_demand: bool,
    /// Its statements are the source's own, and were not designed.
    pub is_native: bool,
    /// Why no server can be given it.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Fallback {
    pub statement: String,
    /// How the object then differs from the source's.
    pub change: String,
}

#[derive(Clone, Debug, Default)]
pub struct NativeSchema {
    pub database: String,
    /// The product and its version, in the driver's own terms.
    pub server: String,
    /// The clauses that follow the database's name when it is created.
    pub database_options: String,
    pub objects: Vec<SchemaObject>,
    /// What the server may be hiding from this account.
    pub hidden: Vec<Finding>,
}

/// The id of a table or a view.
pub fn relation_id(name: &str) -> String {
    format!("relation {name}")
}

impl SchemaObject {
    pub fn new(phase: Phase, kind: &str, name: &str, statement: impl Into<String>) -> Self {
        let is_relation = matches!(kind, "table" | "view" | "materialized view" | "foreign table" | "virtual table");
        Self {
            id: if is_relation { relation_id(name) } else { format!("{kind} {name}") },
            kind: kind.to_owned(),
            name: name.to_owned(),
            part_of: None,
            needs: Vec::new(),
            phase,
            statements: vec![statement.into()],
            fallback: None,
            drop: None,
            is_required: false,
            is_modelled: false,
            is_on_demand: false,
            is_native: false,
            obstacle: None,
        }
    }

    pub fn table(name: &str, statement: impl Into<String>) -> Self {
        Self::new(Phase::Tables, "table", name, statement).required().modelled()
    }

    /// Makes it a part of a table or a view.
    pub fn on(self, table: &str) -> Self {
        Self { id: format!("{} on {table}", self.id), part_of: Some(relation_id(table)), ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn modelled(self) -> Self {
        Self { is_modelled: true, ..self }
    }

    pub fn is_relation(&self) -> bool {
        self.id == relation_id(&self.name)
    }

    /// The table or view that it is, or is a part of.
    pub fn table_name(&self) -> Option<&str> {
        let parent = self.part_of.as_ref().and_then(|id| id.strip_prefix(&relation_id("")));
        parent.or(self.is_relation().then_some(&self.name))
    }

    /// Its statements, as a script.
    pub fn text(&self) -> String {
        self.statements.join(";\n")
    }
}

/// Finds the ids of those `relations` that a view or a trigger reads or writes, for a server that does not record it.
pub fn relations_used_by(sql: &str, dialect: &Dialect, relations: &[String]) -> Vec<String> {
    let list = TokenList::new(sql, dialect);
    let tokens = list.tokens();
    let starts = (0..tokens.len()).filter(|at| tokens.is_any(*at, &["FROM", "JOIN", "INTO", "UPDATE"]));
    let names = starts.filter_map(|at| tokens.identifier(tokens.name_end(tokens.past_open_parentheses(at + 1)) - 1));
    let found = names.filter_map(|name| crate::value::find_name(relations.iter().map(String::as_str), &name.text));
    found.map(|index| relation_id(&relations[index])).collect()
}

/// Whether the text has `database.` or a quoted form of that, in a string or a body too.
pub fn names_database(text: &str, database: &str) -> bool {
    text.match_indices(database).any(|(start, _)| {
        let is_own_word = !text[..start].ends_with(|before: char| before.is_alphanumeric() || before == '_');
        is_own_word && text[start + database.len()..].trim_start_matches(['`', '"']).starts_with('.')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_named_only_by_a_whole_word_before_a_dot() {
        assert!(names_database("FROM `shop`.`t`", "shop") && names_database("'shop.t'", "shop"));
        assert!(!names_database("FROM workshop.t JOIN shop s", "shop"));
    }
}
