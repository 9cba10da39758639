//! A query of xdb's own, as data.

use super::KeyRange;
use crate::connector::{KeyAccess, TablePath};
use crate::syntax::Dialect;

/// A row is selected if it meets `condition`, `range`, `keys` and all the `filters`.
#[derive(Clone, Debug)]
pub struct TableScan {
    /// With no items, the scan only shows how many rows there are.
    pub items: Vec<ScanItem>,
    pub source: ScanSource,
    pub access: KeyAccess,
    /// The user's own text. It is never parsed or changed.
    pub condition: Option<String>,
    pub range: Option<KeyRange>,
    /// A predicate from [`super::SqlRenderer::key_sets`] or [`super::SqlRenderer::key_equals`].
    pub keys: Option<String>,
    /// Predicates that keep their meaning when they are joined by `AND`.
    pub filters: Vec<String>,
    pub group_by: Vec<ScanItem>,
    pub order_by: Vec<SortKey>,
    pub limit: Option<u64>,
    /// The number of rows to skip. It needs a `limit`.
    pub offset: Option<u64>,
    /// The selected rows stay locked until the transaction ends.
    pub locks_rows: bool,
}

#[derive(Clone, Debug)]
pub enum ScanSource {
    Table(TablePath),
    /// A table, and its alias.
    Aliased(TablePath, String),
    /// The rows of a query.
    Query(String),
    /// The text after `FROM`, with any aliases, joins and hints.
    Clause(String),
}

#[derive(Clone, Debug)]
pub enum ScanItem {
    /// A column's name, not yet quoted.
    Column(String),
    Expression(String),
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub item: ScanItem,
    pub descending: bool,
    /// Servers disagree on where NULL goes. `None` leaves it to the server.
    pub nulls_first: Option<bool>,
}

impl TableScan {
    pub fn new(source: ScanSource) -> Self {
        Self {
            items: Vec::new(),
            source,
            access: KeyAccess::default(),
            condition: None,
            range: None,
            keys: None,
            filters: Vec::new(),
            group_by: Vec::new(),
            order_by: Vec::new(),
            limit: None,
            offset: None,
            locks_rows: false,
        }
    }

    /// Reads these columns of every row of a table.
    pub fn of_table<S: Into<String>>(path: &TablePath, columns: impl IntoIterator<Item = S>) -> Self {
        let items = columns.into_iter().map(|name| ScanItem::Column(name.into())).collect();
        Self { items, ..Self::new(ScanSource::Table(path.clone())) }
    }

    /// Sorts by all the items, in ascending order.
    pub fn sorted(self) -> Self {
        let ascending = |item: &ScanItem| SortKey { item: item.clone(), descending: false, nulls_first: None };
        Self { order_by: self.items.iter().map(ascending).collect(), ..self }
    }

    /// Renders everything after the select list, except the lock. `range` is the text of [`Self::range`].
    pub(super) fn clauses(&self, dialect: &Dialect, range: Option<String>) -> String {
        let mut sql = match &self.source {
            ScanSource::Table(path) => format!("FROM {}", path.quoted(dialect)),
            ScanSource::Aliased(path, alias) => {
                format!("FROM {} AS {}", path.quoted(dialect), dialect.quote_name(alias))
            }
            ScanSource::Query(query) => format!("FROM ({query}) AS found"),
            ScanSource::Clause(text) => format!("FROM {text}"),
        };
        if let Some(hint) = &self.access.index_hint {
            sql += &format!(" {hint}");
        }
        let groups = self.group_by.iter().map(|item| item.render(dialect)).collect();
        let order = self.order_by.iter().map(|key| key.render(dialect)).collect();
        for (keyword, parts, separator) in
            [("WHERE", self.predicates(range), " AND "), ("GROUP BY", groups, ", "), ("ORDER BY", order, ", ")]
        {
            if !parts.is_empty() {
                sql += &format!(" {keyword} {}", parts.join(separator));
            }
        }
        if let Some(limit) = self.limit {
            sql += &format!(" LIMIT {limit}");
        }
        if let Some(offset) = self.offset {
            sql += &format!(" OFFSET {offset}");
        }
        sql
    }

    fn predicates(&self, range: Option<String>) -> Vec<String> {
        let mut predicates: Vec<String> = self.condition.iter().map(|condition| format!("({condition})")).collect();
        predicates.extend(range);
        if let Some(keys) = &self.keys {
            // The keys may be joined by OR. A server that has no parentheses is only ever given the keys alone.
            let is_alone = predicates.is_empty() && self.filters.is_empty();
            predicates.push(if is_alone { keys.clone() } else { format!("({keys})") });
        }
        predicates.extend_from_slice(&self.filters);
        predicates
    }
}

impl ScanItem {
    pub(super) fn render(&self, dialect: &Dialect) -> String {
        match self {
            Self::Column(name) => dialect.quote_name(name),
            Self::Expression(sql) => sql.clone(),
        }
    }
}

impl SortKey {
    fn render(&self, dialect: &Dialect) -> String {
        let direction = |descending| if descending { " DESC" } else { "" };
        let item = self.item.render(dialect);
        let key = format!("{item}{}", direction(self.descending));
        match self.nulls_first {
            // Not every server has NULLS FIRST, but each of them sorts false before true.
            Some(first) => format!("({item} IS NULL){}, {key}", direction(first)),
            None => key,
        }
    }
}
