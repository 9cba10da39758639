//! The clauses of a query that is ready for its server, found by token offsets, so that xdb can add key bounds or
//! columns while every other byte stays as the user wrote it.

use std::ops::Range;

use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::Parser;

use super::{Dialect, Identifier, Lexer, Name, Position, Script, Token, TokenKind, TokenList, Tokens};

const MODIFIERS: [&str; 11] = [
    "ALL",
    "DISTINCT",
    "DISTINCTROW",
    "HIGH_PRIORITY",
    "STRAIGHT_JOIN",
    "SQL_SMALL_RESULT",
    "SQL_BIG_RESULT",
    "SQL_BUFFER_RESULT",
    "SQL_CACHE",
    "SQL_NO_CACHE",
    "SQL_CALC_FOUND_ROWS",
];
/// Keywords and functions that may precede a parenthesis and never merge rows. Any other could be an aggregate.
const SCALARS: &str = "AND OR NOT IN IS LIKE BETWEEN CASE WHEN THEN ELSE AS FROM ROW INTERVAL CAST CONVERT COALESCE \
    NULLIF IF IFNULL IIF ISNULL GREATEST LEAST CONCAT CONCAT_WS LOWER UPPER TRIM LTRIM RTRIM LEFT RIGHT LPAD RPAD \
    SUBSTR SUBSTRING SUBSTRING_INDEX REPLACE REVERSE REPEAT LENGTH CHAR_LENGTH OCTET_LENGTH INSTR POSITION HEX UNHEX \
    ENCODE DECODE MD5 SHA1 SHA2 CRC32 TO_BASE64 FROM_BASE64 ABS SIGN ROUND FLOOR CEIL CEILING TRUNC TRUNCATE MOD POWER \
    DATE TIME DATETIME TIMESTAMP YEAR MONTH DAY HOUR EXTRACT DATE_ADD DATE_SUB DATEDIFF DATE_FORMAT DATE_TRUNC \
    STRFTIME TO_CHAR TO_TIMESTAMP FROM_UNIXTIME UNIX_TIMESTAMP CONVERT_TZ JSON_EXTRACT JSON_UNQUOTE JSON_OBJECT \
    TO_JSON TO_JSONB CHAR VARCHAR BINARY DECIMAL NUMERIC ST_ASTEXT ST_ASBINARY TOKEN TTL WRITETIME TOJSON TODATE \
    TOTIMESTAMP TOUNIXTIMESTAMP";
/// sqlparser drops its tree recursively, so a longer item could overflow the stack.
const MAX_PARSED_ITEM_TOKENS: usize = 500;

/// One `SELECT`, with no set operation or `WITH` around it.
#[derive(Clone, Debug)]
pub struct Select {
    script: Script,
    sql: String,
    dialect: Dialect,
    code: Vec<Token>,
    /// The clauses, as ranges of `code` without their keywords. One that is absent is empty, where it would stand.
    list: Range<usize>,
    source: Range<usize>,
    condition: Range<usize>,
    items: Vec<SelectItem>,
    table: Option<(Option<Name>, Name)>,
}

#[derive(Clone, Debug)]
pub enum SelectItem {
    /// `*` or `t.*`.
    Star { qualifier: Option<String> },
    /// `text` leaves out the alias. `column` is set where the expression is only a column, qualified or not.
    Expression { text: String, column: Option<Name> },
}

/// Whether a `*` or a `TABLE t`, at any depth of a query, might choose columns. When unsure, it says yes.
pub fn may_select_star(sql: &str, dialect: &Dialect) -> bool {
    const BEFORE_STAR: [&str; 5] = ["SELECT", "DISTINCT", "ALL", ",", "."];
    const AFTER_STAR: [&str; 7] = [",", "FROM", "EXCEPT", "EXCLUDE", "REPLACE", "RENAME", "ILIKE"];
    const BEFORE_TABLE: [&str; 7] = ["(", ")", "UNION", "INTERSECT", "EXCEPT", "ALL", "DISTINCT"];
    let list = TokenList::new(sql, dialect);
    let tokens = list.tokens();
    (0..tokens.len()).any(|at| {
        if tokens.is_symbol(at, b'*') {
            tokens.is_spelled(at.wrapping_sub(1), &BEFORE_STAR) || tokens.is_spelled(at + 1, &AFTER_STAR)
        } else {
            tokens.is(at, "TABLE") && (at == 0 || tokens.is_spelled(at - 1, &BEFORE_TABLE))
        }
    })
}

/// Whether a clause that comes after `WHERE` starts here. Most of these words may also name a column.
fn starts_tail(tokens: Tokens, at: usize) -> bool {
    let next = |keywords: &[&str]| tokens.is_any(at + 1, keywords);
    match tokens.keyword(at).as_str() {
        "GROUP" | "ORDER" => next(&["BY"]) && !tokens.follows(at, &["FOR"]),
        "HAVING" | "LIMIT" => true,
        "OFFSET" => tokens.kind(at + 1) == Some(TokenKind::Number) || tokens.is_symbol(at + 1, b'('),
        "FETCH" => next(&["FIRST", "NEXT"]),
        "WINDOW" => tokens.is(at + 2, "AS"),
        "FOR" => next(&["UPDATE", "SHARE", "NO", "KEY"]),
        "LOCK" => next(&["IN"]),
        "ALLOW" => next(&["FILTERING"]),
        "PER" => next(&["PARTITION"]),
        "BYPASS" => next(&["CACHE"]),
        "USING" => next(&["TIMEOUT"]),
        _ => false,
    }
}

impl Select {
    pub fn find(sql: &str, dialect: &Dialect) -> Option<Self> {
        let all: Vec<_> = Lexer::new(sql, dialect).collect();
        let code: Vec<_> = all.iter().copied().filter(Token::is_code).collect();
        let tokens = Tokens { text: sql, list: &code };
        let top: Vec<_> = tokens.top_level().collect();
        let is_compound =
            |&at: &usize| tokens.is_any(at, &["UNION", "INTERSECT", "EXCEPT", "INTO"]) || tokens.is_symbol(at, b';');
        if !tokens.is(0, "SELECT") || top.iter().any(is_compound) || all.iter().any(|token| !token.closed) {
            return None;
        }
        let first =
            |wanted: &dyn Fn(usize) -> bool, end| top.iter().copied().find(|&at| at < end && wanted(at)).unwrap_or(end);
        let tail = first(&|at| starts_tail(tokens, at), code.len());
        let filter = first(&|at| tokens.is(at, "WHERE"), tail);
        let from = first(&|at| tokens.starts_from_clause(at), filter);
        let mut list = first(&|at| at > 0 && !tokens.is_any(at, &MODIFIERS), from)..from;
        // Text added inside `/*! … */` might not be run.
        let versioned = all.iter().rfind(|token| token.kind == TokenKind::CodeEnd).map(|token| token.start);
        if tokens.is(list.start, "ON") {
            list.start = tokens.closing(list.start + 1)? + 1;
        }
        if list.is_empty() || versioned.is_some_and(|end| end > tokens.span(list.clone()).start) {
            return None;
        }
        let source = (from + 1).min(filter)..filter;
        let condition = (filter + 1).min(tail)..tail;
        let script = Script::new("query", "").ok()?;
        let mut select = Self {
            script,
            sql: sql.to_owned(),
            dialect: *dialect,
            code,
            list,
            source,
            condition,
            items: Vec::new(),
            table: None,
        };
        let items = select.tokens().split(select.list.clone(), |at| select.tokens().is_symbol(at, b','));
        select.items = items.into_iter().map(|item| select.item(item)).collect::<Option<_>>()?;
        select.table = select.only_table();
        Some(select)
    }

    fn tokens(&self) -> Tokens<'_> {
        Tokens { text: &self.sql, list: &self.code }
    }

    fn name(&self, at: usize) -> Option<Name> {
        let Identifier { text, quoted } = self.tokens().identifier(at)?;
        Some(Name { text, quoted, position: Position { script: self.script.clone(), offset: 0 } })
    }

    /// The column, where `range` is nothing but a column's name.
    fn column(&self, range: Range<usize>) -> Option<Name> {
        const VALUES: [&str; 9] = [
            "NULL",
            "TRUE",
            "FALSE",
            "CURRENT_DATE",
            "CURRENT_TIME",
            "CURRENT_TIMESTAMP",
            "CURRENT_USER",
            "LOCALTIME",
            "LOCALTIMESTAMP",
        ];
        let tokens = self.tokens();
        let is_literal = tokens.is_any(range.start, &VALUES) || tokens.source(range.clone()).starts_with("0x");
        let is_column = tokens.is_name(range.start) && tokens.name_end(range.start) == range.end && !is_literal;
        if is_column { self.name(range.end - 1) } else { None }
    }

    fn item(&self, mut range: Range<usize>) -> Option<SelectItem> {
        let tokens = self.tokens();
        let last = range.clone().next_back()?;
        if tokens.is_symbol(last, b'*') {
            let qualifier = (range.len() > 2).then(|| tokens.source(range.start..last - 1).to_owned());
            return Some(SelectItem::Star { qualifier });
        }
        if range.len() > 2 && tokens.follows(last, &["AS"]) {
            range.end -= 2;
        } else if self.ends_in_bare_alias(range.clone()) {
            range.end -= 1;
        }
        Some(SelectItem::Expression { text: tokens.source(range.clone()).to_owned(), column: self.column(range) })
    }

    /// Only a grammar can tell `a + b c` from `a + INTERVAL b DAY`.
    fn ends_in_bare_alias(&self, item: Range<usize>) -> bool {
        if !(2..=MAX_PARSED_ITEM_TOKENS).contains(&item.len()) || self.column(item.clone()).is_some() {
            return false;
        }
        let grammar: &dyn sqlparser::dialect::Dialect =
            if self.dialect.backtick_names { &MySqlDialect {} } else { &PostgreSqlDialect {} };
        let parsed = Parser::new(grammar).try_with_sql(self.tokens().source(item)).and_then(|mut parser| {
            let item = parser.parse_select_item()?;
            parser.expect_token(&sqlparser::tokenizer::Token::EOF).map(|_| item)
        });
        matches!(parsed, Ok(sqlparser::ast::SelectItem::ExprWithAlias { .. }))
    }

    fn has_join(&self) -> bool {
        let source = self.tokens().slice(self.source.clone());
        let joins = |at| source.is_any(at, &["JOIN", "STRAIGHT_JOIN"]) && !source.follows(at, &["FOR"]);
        source.top_level().any(|at| joins(at) || source.is_symbol(at, b','))
    }

    fn only_table(&self) -> Option<(Option<Name>, Name)> {
        let tokens = self.tokens();
        let start = self.source.start + usize::from(tokens.is(self.source.start, "ONLY"));
        let end = tokens.name_end(start);
        // `t AS x (a, b)` gives the table's columns other names.
        let renames_columns =
            tokens.is_symbol(end + 1 + usize::from(tokens.is(end, "AS")), b'(') && !tokens.is(end, "PARTITION");
        let calls = tokens.is_symbol(end, b'(');
        if self.source.is_empty()
            || self.has_join()
            || calls
            || (renames_columns && end + 1 < self.source.end)
            || tokens.is(start, "DUAL")
        {
            return None;
        }
        match end - start {
            1 => Some((None, self.name(start)?)),
            3 => Some((Some(self.name(start)?), self.name(start + 2)?)),
            _ => None,
        }
    }

    /// Whether `*` chooses some of its columns, alone or as in `* EXCLUDE (a)`.
    pub fn has_star(&self) -> bool {
        let tokens = self.tokens();
        let is_star = |at| {
            tokens.is_symbol(at, b'*')
                && (at == self.list.start || tokens.is_symbol(at - 1, b',') || tokens.is_symbol(at - 1, b'.'))
        };
        tokens.slice(self.list.clone()).top_level().any(|at| is_star(self.list.start + at))
    }

    pub fn items(&self) -> &[SelectItem] {
        &self.items
    }

    /// The database and name of its table, where `FROM` has exactly one.
    pub fn table(&self) -> Option<(Option<&Name>, &Name)> {
        self.table.as_ref().map(|(database, table)| (database.as_ref(), table))
    }

    fn clause(&self, range: &Range<usize>) -> Option<&str> {
        (!range.is_empty()).then(|| self.tokens().source(range.clone()))
    }

    /// The text after `FROM`, with any alias and hints.
    pub fn source(&self) -> Option<&str> {
        self.clause(&self.source)
    }

    /// The text after `WHERE`.
    pub fn condition(&self) -> Option<&str> {
        self.clause(&self.condition)
    }

    /// The columns that a top-level `AND` term of the condition compares with `=` or `IN`.
    pub fn pinned_columns(&self) -> Vec<Name> {
        let tokens = self.tokens();
        let is_alternative = |at| tokens.is_any(at, &["OR", "XOR", "CASE"]) || tokens.is_symbol(at, b'|');
        if tokens.split(self.condition.clone(), is_alternative).len() > 1 {
            return Vec::new();
        }
        let mut in_between = false;
        let terms = tokens.split(self.condition.clone(), |at| {
            in_between |= tokens.is(at, "BETWEEN");
            tokens.is(at, "AND") && !std::mem::take(&mut in_between)
        });
        let pinned = |term: Range<usize>| {
            let end = tokens.name_end(term.start);
            if tokens.is_symbol(end, b'=') || tokens.is(end, "IN") { self.column(term.start..end) } else { None }
        };
        terms.into_iter().filter_map(pinned).collect()
    }

    /// Whether the condition calls this function.
    pub fn condition_calls(&self, function: &str) -> bool {
        let tokens = self.tokens();
        self.condition.clone().any(|at| tokens.is(at, function) && tokens.is_symbol(at + 1, b'('))
    }

    fn is_distinct(&self) -> bool {
        (0..self.list.start).any(|at| self.tokens().is_any(at, &["DISTINCT", "DISTINCTROW"]))
    }

    fn tail_has(&self, keywords: &[&str]) -> bool {
        let tail = self.tokens().slice(self.condition.end..self.code.len());
        // `PER PARTITION LIMIT` does not count, because it gives the same rows however the partitions are split.
        tail.top_level().any(|at| tail.is_any(at, keywords) && !tail.follows(at, &["PARTITION"]))
    }

    /// Whether it has `DISTINCT` or `GROUP BY`, so that another column could change which rows it gives.
    pub fn merges_rows(&self) -> bool {
        self.is_distinct() || self.tail_has(&["GROUP"])
    }

    /// Whether its select list has a function that could merge rows, or give several for one.
    pub fn calls_unknown_function(&self) -> bool {
        let tokens = self.tokens();
        self.list.clone().any(|at| {
            let is_scalar = SCALARS.split(' ').any(|scalar| tokens.is(at, scalar));
            tokens.is_name(at) && tokens.is_symbol(at + 1, b'(') && !is_scalar
        })
    }

    /// Why running it once for each key range might not give the same rows: a join, `LIMIT`, `DISTINCT`,
    /// `GROUP BY`, `ORDER BY`, a window, an aggregate or a function that could be one, an assignment.
    pub fn obstacle_to_splitting(&self) -> Option<&'static str> {
        let tokens = self.tokens();
        let assigns = |at| tokens.is_symbol(at, b':') && tokens.is_symbol(at + 1, b'=');
        [
            (self.has_join(), "a join"),
            (self.table.is_none(), "a source that is not one table"),
            (self.tail_has(&["LIMIT", "OFFSET", "FETCH"]) || tokens.has_any(&["ROWNUM"]), "LIMIT"),
            (self.is_distinct(), "DISTINCT"),
            (self.tail_has(&["GROUP", "HAVING"]), "GROUP BY"),
            (self.tail_has(&["ORDER"]), "ORDER BY"),
            (self.list.clone().any(|at| tokens.is(at, "OVER")), "a window"),
            (self.calls_unknown_function(), "an aggregate, or a function that could be one"),
            ((0..tokens.len()).any(assigns), "an assignment to a user variable"),
            (tokens.has_any(&["TABLESAMPLE"]), "TABLESAMPLE"),
        ]
        .into_iter()
        .find_map(|(found, obstacle)| found.then_some(obstacle))
    }

    /// Replaces `bytes` with `text`. A space is added where `text` would touch a keyword, as in `SELECT*FROM`.
    fn replacing(&self, bytes: Range<usize>, text: &str) -> String {
        let before = &self.sql[..bytes.start];
        let after = &self.sql[bytes.end..];
        let space = |needed| if needed { " " } else { "" };
        let lead = space(before.ends_with(char::is_alphabetic) && !text.starts_with(' '));
        [before, lead, text, space(after.starts_with(char::is_alphabetic)), after].concat()
    }

    /// The query with `(condition) AND predicate`. CQL has no `OR` and takes no parentheses there.
    pub fn with_predicate(&self, predicate: &str, parenthesize: bool) -> String {
        let span = self.tokens().span(self.condition.clone());
        match self.condition() {
            Some(condition) if parenthesize => self.replacing(span, &format!("({condition}) AND {predicate}")),
            Some(condition) => self.replacing(span, &format!("{condition} AND {predicate}")),
            None => {
                let end = self.tokens().span(0..self.condition.start).end;
                self.replacing(end..end, &format!(" WHERE {predicate}"))
            }
        }
    }

    /// The query with `items` appended to its select list.
    pub fn with_more_items(&self, items: &str) -> String {
        self.with_items(&format!("{}, {items}", self.tokens().source(self.list.clone())))
    }

    /// The query with `items` in place of its select list.
    pub fn with_items(&self, items: &str) -> String {
        self.replacing(self.tokens().span(self.list.clone()), items)
    }
}
