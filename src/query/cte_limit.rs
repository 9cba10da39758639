//! The planner copies a `WITH` query to each place that names it. So a short chain of queries that each name the last
//! one twice would become millions of copies.

use sqlparser::ast::{ObjectName, Query};

use super::walk::{Node, walk_query};
use crate::error::{Error, Result};

const MAX_COPIES: usize = 10_000;

/// The names must be in one letter case already. The query is not changed.
pub fn check(query: &mut Query) -> Result<()> {
    let mut counter = Counter::default();
    walk_query(query, &mut |node| match node {
        Node::EnterQuery(query) => counter.enter_query(query),
        Node::LeaveQuery => counter.leave_query(),
        Node::TableName(name) => counter.count_reference(name),
        _ => {}
    });
    if counter.copies <= MAX_COPIES {
        return Ok(());
    }
    let message = format!(
        "the query is too large: a WITH query is copied to each place that names it, and the limit is {MAX_COPIES} copies"
    );
    Err(Error::failed(message).with_hint("store a WITH query that is named several times in a table, and read that"))
}

#[derive(Default)]
struct Counter {
    /// The queries that the visit is inside, outermost first.
    open: Vec<Scope>,
    /// The number of copies that the outermost query needs.
    copies: usize,
}

struct Scope {
    /// The names of its `WITH` queries, which are the first queries that the visit meets inside it.
    names: Vec<String>,
    /// How many copies each of those needs, for those that have been visited.
    costs: Vec<usize>,
    copies: usize,
}

impl Counter {
    fn enter_query(&mut self, query: &Query) {
        let names = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone());
        self.open.push(Scope { names: names.collect(), costs: Vec::new(), copies: 0 });
    }

    fn leave_query(&mut self) {
        let copies = self.open.pop().map_or(0, |scope| scope.copies);
        match self.open.last_mut() {
            Some(outer) if outer.costs.len() < outer.names.len() => outer.costs.push(copies),
            Some(outer) => outer.copies = outer.copies.saturating_add(copies),
            None => self.copies = copies,
        }
    }

    fn count_reference(&mut self, table: &ObjectName) {
        let [part] = &table.0[..] else { return };
        let Some(name) = part.as_ident() else { return };
        let mut visible = self.open.iter().rev().flat_map(|scope| scope.names.iter().zip(&scope.costs));
        let Some((_, &cost)) = visible.find(|(other, _)| **other == name.value) else { return };
        if let Some(scope) = self.open.last_mut() {
            scope.copies = scope.copies.saturating_add(cost).saturating_add(1);
        }
    }
}
