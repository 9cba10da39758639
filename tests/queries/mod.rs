//! Queries and expressions that xdb's embedded query engine runs.

mod across_links;
mod differential;
mod expressions;
mod forms;
mod routing;
