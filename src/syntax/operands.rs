//! Finds the columns that a variable's value is compared with or stored in, from the tokens around it.

use std::ops::Range;

use super::bound::Bound;
use super::tokens::Tokens;
use super::{Name, template};

/// These end a condition, an assignment or an item of a list.
const BOUNDARIES: [&str; 22] = [
    "AND",
    "OR",
    "XOR",
    "WHERE",
    "ON",
    "HAVING",
    "WHEN",
    "THEN",
    "ELSE",
    "END",
    "SELECT",
    "FROM",
    "SET",
    "JOIN",
    "GROUP",
    "ORDER",
    "LIMIT",
    "UNION",
    "VALUES",
    "RETURNING",
    "USING",
    "CALL",
];
const ZONE_CONVERSIONS: [&str; 3] = ["CONVERT_TZ", "AT", "TIMEZONE"];

/// A variable inside a string.
pub struct Operand {
    pub variable: String,
    /// Names this place among those of its statement.
    pub offset: usize,
    /// Nothing else stands between the quotes.
    pub is_whole_string: bool,
    pub neighbours: Neighbours,
}

pub enum Neighbours {
    /// The names in the expression around it, then those in each wider one, up to its condition or assignment.
    Names(Vec<Vec<Name>>),
    /// It is this value of an `INSERT` that lists no columns, from 0.
    Position(usize),
    /// Its expression names a time zone.
    ZoneConversion,
}

pub(super) fn find(bound: &Bound, code: Tokens<'_>, wanted: impl Fn(&str) -> bool) -> Vec<Operand> {
    let mut operands = Vec::new();
    for (at, token) in code.list.iter().enumerate().filter(|(_, token)| token.is_quoted()) {
        for hole in bound.holes_in(token.range()) {
            let Some(variable) = template::parse(&bound.text[hole.range.clone()]).filter(|found| wanted(found.name))
            else {
                continue;
            };
            operands.push(Operand {
                variable: variable.name.to_owned(),
                offset: hole.range.start,
                is_whole_string: bound.content(*token) == hole.value,
                neighbours: neighbours(bound, code, at),
            });
        }
    }
    operands
}

fn neighbours(bound: &Bound, code: Tokens<'_>, at: usize) -> Neighbours {
    let mut groups = Vec::new();
    let mut inner = at..at + 1;
    loop {
        let expression = expression_around(code, inner);
        if expression.clone().any(|at| converts_zone(code, at)) {
            return Neighbours::ZoneConversion;
        }
        let is_column =
            |at: &usize| code.is_name(*at) && !code.is_symbol(at + 1, b'(') && !code.is_symbol(at + 1, b'.');
        groups.push(expression.clone().filter(is_column).map(|at| bound.name(code.list[at])).collect());
        let is_listed = [b',', b'('].iter().any(|symbol| code.is_symbol(expression.start.wrapping_sub(1), *symbol));
        let brackets = opening(code, expression.start).and_then(|open| Some(open..code.closing(open)? + 1));
        let Some(brackets) = brackets.filter(|brackets| is_listed && !code.starts_query(brackets.start + 1)) else {
            return Neighbours::Names(groups);
        };
        if let Some(inserted) = inserted_column(bound, code, brackets.start, expression.start) {
            return inserted;
        }
        inner = brackets;
    }
}

fn converts_zone(code: Tokens<'_>, at: usize) -> bool {
    code.is_any(at, &ZONE_CONVERSIONS) && (code.is_symbol(at + 1, b'(') || code.are(at + 1, &["TIME", "ZONE"]))
}

/// Widens `inner` up to the nearest commas, keywords or brackets that enclose it.
fn expression_around(code: Tokens<'_>, inner: Range<usize>) -> Range<usize> {
    let Range { mut start, mut end } = inner;
    while let Some(before) = start.checked_sub(1).filter(|before| !is_boundary(code, *before)) {
        if code.is_symbol(before, b'(') {
            break;
        }
        start = if code.is_symbol(before, b')') { opening(code, before).unwrap_or(0) } else { before };
    }
    while end < code.len() && !is_boundary(code, end) && !code.is_symbol(end, b')') {
        end = if code.is_symbol(end, b'(') { code.closing(end).map_or(code.len(), |close| close + 1) } else { end + 1 };
    }
    start..end
}

/// The `AND` of a `BETWEEN` is none.
fn is_boundary(code: Tokens<'_>, at: usize) -> bool {
    if code.is(at, "AND") {
        let mut depth = 0;
        let earlier = (0..at).rev().find(|at| {
            depth += i32::from(code.is_symbol(*at, b')')) - i32::from(code.is_symbol(*at, b'('));
            depth < 0 || (depth == 0 && (code.is(*at, "BETWEEN") || code.is_any(*at, &BOUNDARIES)))
        });
        return !earlier.is_some_and(|earlier| code.is(earlier, "BETWEEN"));
    }
    code.is_symbol(at, b',') || code.is_any(at, &BOUNDARIES)
}

/// The parenthesis that is open at this token.
fn opening(code: Tokens<'_>, at: usize) -> Option<usize> {
    let mut depth = 0;
    (0..at).rev().find(|at| {
        depth += i32::from(code.is_symbol(*at, b')')) - i32::from(code.is_symbol(*at, b'('));
        depth < 0
    })
}

/// For the value that starts at `value`, if the parenthesis at `open` starts a row of an `INSERT … VALUES`.
fn inserted_column(bound: &Bound, code: Tokens<'_>, open: usize, value: usize) -> Option<Neighbours> {
    let values = code.top_level().find(|at| code.is_any(*at, &["VALUES", "VALUE"]))?;
    let starts_row = open > values && (open == values + 1 || code.is_symbol(open - 1, b','));
    if !code.is_any(0, &["INSERT", "REPLACE"]) || !starts_row || opening(code, open).is_some() {
        return None;
    }
    let row = code.slice(open + 1..value);
    let position = row.top_level().filter(|at| row.is_symbol(*at, b',')).count();
    if !code.is_symbol(values - 1, b')') {
        return Some(Neighbours::Position(position));
    }
    let listed = code.list.get(opening(code, values - 1)? + 1 + 2 * position)?;
    Some(Neighbours::Names(vec![vec![bound.name(*listed)]]))
}
