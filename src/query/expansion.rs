//! The planner copies a `WITH` query to each place that names it. So a short chain of queries that each name the last
//! one twice would become millions of copies.

use std::ops::ControlFlow;

use sqlparser::ast::{ObjectName, Query, Visit, Visitor};

use crate::error::{Error, Result};

const MAX_COPIES: usize = 10_000;

/// The names must be in one letter case already.
pub fn check(query: &Query) -> Result<()> {
    let mut counter = Counter::default();
    let _ = query.visit(&mut counter);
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
    /// What the outermost query needs.
    copies: usize,
}

struct Scope {
    /// The names of its `WITH` queries, which are the first queries that the visit meets inside it.
    names: Vec<String>,
    /// How many copies each of those needs, for those that have been visited.
    costs: Vec<usize>,
    copies: usize,
}

impl Visitor for Counter {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let names = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone());
        self.open.push(Scope { names: names.collect(), costs: Vec::new(), copies: 0 });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        let copies = self.open.pop().map_or(0, |scope| scope.copies);
        match self.open.last_mut() {
            Some(outer) if outer.costs.len() < outer.names.len() => outer.costs.push(copies),
            Some(outer) => outer.copies = outer.copies.saturating_add(copies),
            None => self.copies = copies,
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        let [part] = &relation.0[..] else { return ControlFlow::Continue(()) };
        let Some(name) = part.as_ident() else { return ControlFlow::Continue(()) };
        let mut visible = self.open.iter().rev().flat_map(|scope| scope.names.iter().zip(&scope.costs));
        let cost = visible.find(|(other, _)| **other == name.value).map(|(_, cost)| *cost);
        if let Some((cost, scope)) = cost.zip(self.open.last_mut()) {
            scope.copies = scope.copies.saturating_add(cost).saturating_add(1);
        }
        ControlFlow::Continue(())
    }
}
