//! What will be created in the destination, and the report of everything that will differ from the source.

use serde::{Deserialize, Serialize};

use super::{ForeignKeyModel, IndexModel, SchemaObject, TableModel};
use crate::connector::ReferentialAction;
use crate::syntax::Dialect;

#[derive(Clone, Debug, Default)]
pub struct Design {
    pub objects: Vec<SchemaObject>,
    pub findings: Vec<Finding>,
}

/// One row of the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub table: Option<String>,
    pub object: String,
    pub kind: String,
    pub outcome: Outcome,
    pub reason: String,
    /// The source's text for what was left out. A routine may hold a password, so the journal does not store it.
    #[serde(skip)]
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Changed,
    LeftOut,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::LeftOut => "left out",
        }
    }
}

impl Finding {
    pub fn new(outcome: Outcome, table: Option<&str>, kind: &str, object: &str, reason: impl Into<String>) -> Self {
        let table = table.map(str::to_owned);
        Self { table, object: object.to_owned(), kind: kind.to_owned(), outcome, reason: reason.into(), text: None }
    }

    pub fn about(object: &SchemaObject, outcome: Outcome, reason: impl Into<String>) -> Self {
        let text = (outcome == Outcome::LeftOut).then(|| object.text());
        Self { text, ..Self::new(outcome, object.table_name(), &object.kind, &object.name, reason) }
    }
}

impl Design {
    pub fn changed(&mut self, table: &TableModel, kind: &str, object: &str, reason: impl Into<String>) {
        self.findings.push(Finding::new(Outcome::Changed, Some(table.name()), kind, object, reason));
    }

    /// `text` is how the source spells the object.
    pub fn left_out(&mut self, table: &TableModel, kind: &str, object: &str, reason: impl Into<String>, text: &str) {
        let finding = Finding::new(Outcome::LeftOut, Some(table.name()), kind, object, reason);
        self.findings.push(Finding { text: Some(text.to_owned()), ..finding });
    }

    pub fn leave_index(&mut self, table: &TableModel, index: &IndexModel, reason: impl Into<String>) {
        self.left_out(table, index.noun(), &index.name, reason, &index.definition);
    }

    pub fn leave_foreign_key(&mut self, table: &TableModel, key: &ForeignKeyModel, reason: impl Into<String>) {
        self.left_out(table, "foreign key", &key.name(), reason, &key.definition);
    }

    /// Reports all the rest of a table, for a destination that has no more than that.
    pub fn keep_only_columns_and_key(
        &mut self,
        table: &TableModel,
        keeps_not_null: impl Fn(usize) -> bool,
        reason: &str,
    ) {
        for index in table.indexes.iter().filter(|index| index.kind != crate::connector::IndexKind::Primary) {
            self.leave_index(table, index, reason);
        }
        for model in &table.foreign_keys {
            self.leave_foreign_key(table, model, reason);
        }
        for check in &table.checks {
            self.left_out(table, "check", &check.name, reason, &check.expression.text);
        }
        for (index, facts) in table.columns.iter().enumerate() {
            let column = table.column(index);
            let default = facts.default.as_ref().filter(|it| it.tree != Some(super::Expr::Null));
            let parts = [
                ("default", default.map(|it| it.text.as_str())),
                ("generated column", facts.generated.as_ref().map(|it| it.expression.text.as_str())),
                ("counter", facts.counter.map(|_| "")),
                ("on update", facts.updates_to_now.then_some("")),
                ("not null", (!column.nullable && !keeps_not_null(index)).then_some("")),
                ("comment", facts.comment.as_deref()),
            ];
            for (kind, text) in parts.into_iter().filter_map(|(kind, text)| Some((kind, text?))) {
                self.left_out(table, kind, &column.name, reason, text);
            }
        }
        if let Some(comment) = &table.comment {
            self.left_out(table, "comment", table.name(), reason, comment);
        }
    }

    /// Reports a column that gets a type with another meaning or limit.
    pub fn retyped(&mut self, table: &TableModel, column: usize, new_type: &str, consequence: &str) {
        let column = table.column(column);
        let old_type = column.native.as_ref().map_or("", |native| &native.name);
        // A native type may end in a collation, or in a comment for its own driver.
        let old_type = old_type.split(" /* ").next().and_then(|name| name.split(" COLLATE ").next());
        let old_type = old_type.filter(|name| !name.is_empty()).unwrap_or("a column without a type");
        self.changed(table, "column", &column.name, format!("{old_type} became {new_type}{consequence}"));
    }
}

/// Writes `FOREIGN KEY … REFERENCES …`, with its actions. The parent is in the child's database.
pub fn foreign_key_clause(model: &ForeignKeyModel, dialect: &Dialect) -> String {
    let key = &model.key;
    let mut clause = format!(
        "FOREIGN KEY ({}) REFERENCES {} ({})",
        dialect.quote_names(&key.columns),
        dialect.quote_name(&key.parent.name),
        dialect.quote_names(&key.parent_columns)
    );
    for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
        if action != ReferentialAction::NoAction {
            clause += &format!(" ON {event} {}", action.keywords());
        }
    }
    clause
}
