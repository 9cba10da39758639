//! Finds the columns that a variable's value is compared with or stored in, from the tokens around it.

use std::cell::LazyCell;
use std::ops::Range;

use super::bound::BoundText;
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
    /// Where the variable starts in its statement. The offset identifies the operand.
    pub offset: usize,
    /// The string holds nothing but the variable.
    pub is_whole_string: bool,
    pub neighbours: Neighbours,
}

pub enum Neighbours {
    /// The names in the expression around the operand, then those in each wider one, up to its condition or assignment.
    Names(Vec<Vec<Name>>),
    /// The operand is at this position, counted from 0, in a row of an `INSERT` that lists no columns.
    Inserted(usize),
    /// The operand is a whole item of the outermost select list.
    Selected(Place),
    /// The operand's expression names a time zone.
    ZoneConversion,
}

/// How many other values of a row come before or after one. A `*` leaves only one of the two known.
#[derive(Clone, Copy)]
pub enum Place {
    FromStart(usize),
    FromEnd(usize),
}

pub(super) fn find(bound: &BoundText, code: Tokens<'_>, wanted: impl Fn(&str) -> bool) -> Vec<Operand> {
    let mut operands = Vec::new();
    let finder = LazyCell::new(|| OperandFinder::new(bound, code));
    for (at, token) in code.list.iter().enumerate().filter(|(_, token)| token.is_quoted()) {
        for placeholder in bound.placeholders_in(token.range()) {
            let variable = template::parse(&bound.text[placeholder.range.clone()]).filter(|found| wanted(found.name));
            operands.extend(variable.map(|variable| Operand {
                variable: variable.name.to_owned(),
                offset: placeholder.range.start,
                is_whole_string: bound.content(*token) == placeholder.value,
                neighbours: finder.neighbours(at),
            }));
        }
    }
    operands
}

pub(super) fn strings(bound: &BoundText, code: Tokens<'_>, wanted: impl Fn(&str) -> bool) -> Vec<Neighbours> {
    let finder = LazyCell::new(|| OperandFinder::new(bound, code));
    let is_wanted = |at: &usize| code.list[*at].is_quoted() && wanted(&bound.content(code.list[*at]));
    (0..code.len()).filter(is_wanted).map(|at| finder.neighbours(at)).collect()
}

pub(super) fn inputs(bound: &BoundText, code: Tokens<'_>) -> Neighbours {
    let finder = OperandFinder::new(bound, code);
    if (0..code.len()).any(|at| finder.converts_zone(at)) {
        return Neighbours::ZoneConversion;
    }
    let list_end = code.top_level().find(|at| code.is(*at, "FROM")).unwrap_or(code.len());
    Neighbours::Names(vec![finder.names(0..list_end), finder.names(0..code.len())])
}

struct OperandFinder<'a> {
    bound: &'a BoundText,
    code: Tokens<'a>,
    /// For each token, the parenthesis that is open when it starts.
    enclosing: Vec<Option<usize>>,
    /// Each alias that `column AS alias` makes, with that column.
    aliases: Vec<(Name, Name)>,
}

impl<'a> OperandFinder<'a> {
    fn new(bound: &'a BoundText, code: Tokens<'a>) -> Self {
        let enclosing = code.enclosing_parentheses();
        let renames_column = |at: &usize| {
            let starts_item = code.is(at - 2, "SELECT") || code.is_symbol(at - 2, b',') || code.is_symbol(at - 2, b'.');
            code.is(*at, "AS") && starts_item && code.is_name(at - 1) && code.is_name(at + 1)
        };
        let pair = |at: usize| (bound.name(code.list[at + 1]), bound.name(code.list[at - 1]));
        Self { bound, code, enclosing, aliases: (2..code.len()).filter(renames_column).map(pair).collect() }
    }

    /// The names among these tokens that may be columns. For an alias, its column is added.
    fn names(&self, tokens: Range<usize>) -> Vec<Name> {
        let code = self.code;
        let is_column =
            |at: &usize| code.is_name(*at) && !code.is_symbol(at + 1, b'(') && !code.is_symbol(at + 1, b'.');
        let mut names: Vec<_> = tokens.filter(is_column).map(|at| self.bound.name(code.list[at])).collect();
        for (alias, column) in &self.aliases {
            let is_among = |wanted: &Name| names.iter().any(|name| name.text.eq_ignore_ascii_case(&wanted.text));
            if is_among(alias) && !is_among(column) {
                names.push(column.clone());
            }
        }
        names
    }

    fn neighbours(&self, at: usize) -> Neighbours {
        let code = self.code;
        if let Some(place) = self.place_in_select_list(at) {
            return Neighbours::Selected(place);
        }
        let mut groups = Vec::new();
        let mut inner = at..at + 1;
        loop {
            let expression = self.expression_around(inner);
            if expression.clone().any(|at| self.converts_zone(at)) {
                return Neighbours::ZoneConversion;
            }
            groups.push(self.names(expression.clone()));
            let is_listed = [b',', b'('].iter().any(|symbol| code.is_symbol(expression.start.wrapping_sub(1), *symbol));
            let brackets = self.enclosing[expression.start].and_then(|open| Some(open..code.closing(open)? + 1));
            let Some(brackets) = brackets.filter(|brackets| is_listed && !code.starts_query(brackets.start + 1)) else {
                return Neighbours::Names(groups);
            };
            if let Some(inserted) = self.inserted_column(brackets.start, expression.start) {
                return inserted;
            }
            inner = brackets;
        }
    }

    /// The position of a string that is a whole item of the outermost select list, with or without an alias.
    fn place_in_select_list(&self, at: usize) -> Option<Place> {
        let code = self.code;
        if self.enclosing[at].is_some() || !code.is_any(0, &["SELECT", "WITH"]) {
            return None;
        }
        let item = self.expression_around(at..at + 1);
        let starts_item = code.is(at.wrapping_sub(1), "SELECT") || code.is_symbol(at.wrapping_sub(1), b',');
        let alias = item.end - at - 1;
        if !starts_item || !(alias <= 1 || (alias == 2 && code.is(at + 1, "AS"))) {
            return None;
        }
        let ends_list = |at: &usize| code.is_any(*at, &["SELECT", "FROM", "WHERE", "UNION"]);
        let is_outermost = |at: &usize| self.enclosing[*at].is_none();
        let start = (0..at).rev().filter(is_outermost).find(ends_list).filter(|start| code.is(*start, "SELECT"))?;
        let end = (at..code.len()).filter(is_outermost).find(ends_list).unwrap_or(code.len());
        let count = |tokens: Range<usize>| {
            let ends_item = |at: usize| at == end || code.is_symbol(at, b',');
            let has_star = tokens.clone().filter(is_outermost).any(|at| code.is_symbol(at, b'*') && ends_item(at + 1));
            if has_star {
                return None;
            }
            Some(tokens.filter(is_outermost).filter(|at| code.is_symbol(*at, b',')).count())
        };
        count(start..at).map(Place::FromStart).or_else(|| count(at..end).map(Place::FromEnd))
    }

    fn converts_zone(&self, at: usize) -> bool {
        let code = self.code;
        code.is_any(at, &ZONE_CONVERSIONS) && (code.is_symbol(at + 1, b'(') || code.are(at + 1, &["TIME", "ZONE"]))
    }

    /// Widens `inner` up to the nearest commas, keywords or brackets that enclose it.
    fn expression_around(&self, inner: Range<usize>) -> Range<usize> {
        let code = self.code;
        let Range { mut start, mut end } = inner;
        while let Some(before) = start.checked_sub(1).filter(|at| !self.is_boundary(*at) && !code.is_symbol(*at, b'('))
        {
            start = if code.is_symbol(before, b')') { self.enclosing[before].unwrap_or(0) } else { before };
        }
        while end < code.len() && !self.is_boundary(end) && !code.is_symbol(end, b')') {
            let last = if code.is_symbol(end, b'(') { code.closing(end) } else { Some(end) };
            end = last.map_or(code.len(), |last| last + 1);
        }
        start..end
    }

    /// The `AND` of a `BETWEEN` is not a boundary.
    fn is_boundary(&self, at: usize) -> bool {
        let code = self.code;
        if !code.is(at, "AND") {
            return code.is_symbol(at, b',') || code.is_any(at, &BOUNDARIES);
        }
        let opening = self.enclosing[at];
        let mut earlier = (opening.unwrap_or(0)..at).rev().filter(|at| self.enclosing[*at] == opening);
        let keyword = earlier.find(|at| code.is(*at, "BETWEEN") || code.is_any(*at, &BOUNDARIES));
        !keyword.is_some_and(|at| code.is(at, "BETWEEN"))
    }

    /// The column that gets the value at `value`, if the parenthesis at `open` starts a row of an `INSERT … VALUES`.
    fn inserted_column(&self, open: usize, value: usize) -> Option<Neighbours> {
        let code = self.code;
        if !code.is_any(0, &["INSERT", "REPLACE"]) || self.enclosing[open].is_some() {
            return None;
        }
        let values = code.top_level().find(|at| code.is_any(*at, &["VALUES", "VALUE"]))?;
        if open != values + 1 && !(open > values && code.is_symbol(open - 1, b',')) {
            return None;
        }
        let row = code.slice(open + 1..value);
        let position = row.top_level().filter(|at| row.is_symbol(*at, b',')).count();
        if !code.is_symbol(values - 1, b')') {
            return Some(Neighbours::Inserted(position));
        }
        let listed = code.list.get(self.enclosing[values - 1]? + 1 + 2 * position)?;
        Some(Neighbours::Names(vec![vec![self.bound.name(*listed)]]))
    }
}
