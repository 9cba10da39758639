//! Gives an error of planning its place in the script, and says why a file's column is text where that is the cause.

use datafusion::common::{DataFusionError, Location};
use sqlparser::tokenizer::Span;

use super::errors::span_of;
use super::mentions::Mentions;
use super::tables::Tables;
use crate::error::Error;
use crate::syntax::Fragment;

/// `calls` has the name and the place of each call of a function in the query.
pub fn explain(
    error: DataFusionError,
    written: Option<&Fragment>,
    calls: &[(String, Span)],
    tables: &Tables,
    mentions: &Mentions,
) -> Error {
    let start = span_of(&error).map(|span| span.start);
    let mut error = Error::from(error);
    let start = start.or_else(|| only_call_named_in(error.message(), calls));
    let is_about_text = error.message().split(|next: char| !next.is_alphanumeric()).any(|word| word == "text");
    if is_about_text && error.hint().is_none() {
        let mut causes: Vec<_> =
            tables.text_causes.iter().filter(|cause| mentions.all.contains(&cause.column.to_lowercase())).collect();
        causes.sort_by_key(|cause| !error.message().contains(&cause.column.to_lowercase()));
        if let Some(cause) = causes.first() {
            error = error.with_hint(cause);
        }
    }
    match written.zip(start).and_then(|(written, start)| written.place_for_engine(start.line, start.column)) {
        Some(place) => error.at(place),
        None => error,
    }
}

fn only_call_named_in(message: &str, calls: &[(String, Span)]) -> Option<Location> {
    let is_named = |name: &str| message.starts_with(&format!("{name} ")) || message.contains(&format!("'{name}'"));
    match calls.iter().filter(|(name, _)| is_named(name)).collect::<Vec<_>>()[..] {
        [(_, span)] => Some(span.start.into()),
        _ => None,
    }
}
