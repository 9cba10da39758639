//! What the tokens of a user's statement tell about its effect on the session.

use std::borrow::Cow;
use std::iter::Peekable;
use std::ops::Range;

use crate::syntax::{Dialect, Lexer, Token, TokenKind};

/// These change no setting, and neither open nor end a transaction while autocommit is on.
const QUERIES: [&str; 5] = ["SELECT", "WITH", "TABLE", "VALUES", "("];
const CHANGES: [&str; 4] = ["INSERT", "REPLACE", "UPDATE", "DELETE"];
const INSPECTIONS: [&str; 6] = ["SHOW", "EXPLAIN", "DESCRIBE", "DESC", "HELP", "GET"];

const WITHOUT_ROWS: [&str; 19] = [
    "SET",
    "USE",
    "DO",
    "START",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "CREATE",
    "ALTER",
    "DROP",
    "RENAME",
    "TRUNCATE",
    "GRANT",
    "REVOKE",
    "LOCK",
    "UNLOCK",
    "GET",
];

pub struct Statement<'a> {
    pub sql: &'a str,
    dialect: Dialect,
    /// The first few tokens, in capitals.
    head: Vec<String>,
    /// The text has several statements, sent as one under another `DELIMITER`.
    compound: bool,
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str, dialect: &Dialect) -> Self {
        let mut statement = Self { sql, dialect: *dialect, head: Vec::new(), compound: false };
        statement.head = statement.tokens().take(4).map(str::to_ascii_uppercase).collect();
        statement.compound = statement.has_token(";");
        statement
    }

    /// Yields words, quoted text, whole variables such as `@@session.time_zone`, and the symbols `(`, `;` and `.`.
    /// The inside of `/*! … */` is code, so its tokens are included.
    pub fn tokens(&self) -> impl Iterator<Item = &'a str> {
        let sql = self.sql;
        self.spans().map(move |span| &sql[span])
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let mut tokens = Lexer::new(self.sql, &self.dialect).filter(Token::is_code).peekable();
        std::iter::from_fn(move || {
            loop {
                let token = tokens.next()?;
                match token.kind {
                    TokenKind::Symbol(b'@') => {
                        if let Some(end) = take_variable_name(&mut tokens, token.end) {
                            return Some(token.start..end);
                        }
                    }
                    TokenKind::Symbol(symbol) if !matches!(symbol, b'(' | b';' | b'.') => {}
                    _ => return Some(token.range()),
                }
            }
        })
    }

    /// Searches the whole text, strings and comments included.
    pub fn contains(&self, word: &str) -> bool {
        self.sql.as_bytes().windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn has_token(&self, word: &str) -> bool {
        self.contains(word) && self.tokens().any(|token| token.eq_ignore_ascii_case(word))
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.head.get(..words.len()).is_some_and(|head| head == words)
    }

    pub fn is(&self, words: &[&str]) -> bool {
        self.head == words
    }

    pub fn has_verb(&self, verbs: &[&str]) -> bool {
        self.head.first().is_some_and(|verb| verbs.contains(&verb.as_str()))
    }

    pub fn is_query(&self) -> bool {
        !self.compound && self.has_verb(&QUERIES)
    }

    pub fn leaves_session_alone(&self) -> bool {
        !self.compound && [&QUERIES[..], &CHANGES, &INSPECTIONS].iter().any(|verbs| self.has_verb(verbs))
    }

    /// Whether it runs statements that its first words do not show.
    pub fn hides_statements(&self) -> bool {
        self.compound || self.has_verb(&["CALL", "EXECUTE"])
    }

    pub fn may_return_rows(&self) -> bool {
        if self.has_verb(&CHANGES) {
            return self.has_token("RETURNING");
        }
        !self.has_verb(&WITHOUT_ROWS) || self.starts_with(&["SET", "STATEMENT"]) || self.starts_with(&["BEGIN", "NOT"])
    }

    /// Whether a count of no rows is worth reporting.
    pub fn changes_rows(&self) -> bool {
        self.has_verb(&CHANGES) || self.has_verb(&["WITH", "LOAD"])
    }

    /// Whether it is a statement that reports its failure in a row of its result.
    pub fn is_maintenance(&self) -> bool {
        let on_tables = self.head.iter().skip(1).take(2).any(|word| word == "TABLE" || word == "TABLES");
        (self.has_verb(&["OPTIMIZE", "ANALYZE", "REPAIR", "CHECK"]) && on_tables)
            || (self.has_verb(&["ALTER"]) && self.has_token("PARTITION"))
    }

    /// Whether it could lift the server's read-only mode for the statements in it, or for a transaction.
    pub fn may_enable_writes(&self) -> bool {
        let lifts = self.has_token("WRITE") || self.contains("tx_read_only") || self.contains("transaction_read_only");
        lifts && (self.compound || self.has_verb(&["SET", "START", "PREPARE", "EXECUTE"]))
    }

    /// Returns the text with `replacement` in place of each call of a function that takes no arguments.
    pub fn with_calls_replaced(&self, function: &str, replacement: &str) -> Cow<'a, str> {
        if !self.contains(function) {
            return self.sql.into();
        }
        let mut text = String::new();
        let mut copied = 0;
        for name in self.spans() {
            // A qualified name is a stored function's.
            if !self.sql[name.clone()].eq_ignore_ascii_case(function) || self.sql[..name.start].ends_with('.') {
                continue;
            }
            let mut rest = Lexer::new(&self.sql[name.end..], &self.dialect);
            if rest.next().is_some_and(|open| open.kind == TokenKind::Symbol(b'('))
                && let Some(close) = rest.next()
                && close.kind == TokenKind::Symbol(b')')
            {
                text.extend([&self.sql[copied..name.start], replacement]);
                copied = name.end + close.end;
            }
        }
        (text + &self.sql[copied..]).into()
    }
}

/// Takes the tokens that touch an `@` and spell a variable's name, and returns where they end.
fn take_variable_name(tokens: &mut Peekable<impl Iterator<Item = Token>>, at_sign_end: usize) -> Option<usize> {
    let mut take_at = |start: usize, is_wanted: fn(TokenKind) -> bool| {
        tokens.next_if(|token| token.start == start && is_wanted(token.kind)).map(|token| token.end)
    };
    if let Some(end) = take_at(at_sign_end, |kind| matches!(kind, TokenKind::Text { .. } | TokenKind::QuotedName)) {
        return Some(end);
    }
    let name_start = take_at(at_sign_end, |kind| kind == TokenKind::Symbol(b'@')).unwrap_or(at_sign_end);
    let is_name_part = |kind| matches!(kind, TokenKind::Word | TokenKind::Number | TokenKind::Symbol(b'.'));
    let mut end = take_at(name_start, is_name_part)?;
    while let Some(part_end) = take_at(end, is_name_part) {
        end = part_end;
    }
    Some(end)
}

/// Looks only at the first token, so it is cheap for a long statement.
pub fn is_create(sql: &str, dialect: &Dialect) -> bool {
    Lexer::new(sql, dialect).find(Token::is_code).is_some_and(|verb| sql[verb.range()].eq_ignore_ascii_case("CREATE"))
}

/// Returns a token's text without its quotes.
pub fn unquote(token: &str) -> String {
    let inside = |quote: &str| Some(token.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    ["`", "\"", "'"].into_iter().find_map(inside).unwrap_or_else(|| token.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::dialect::DIALECT;
    use super::*;

    #[test]
    fn comments_and_strings_hide_their_words() {
        let sql = "-- a\n/* b */ /*!50000 set @`x y` = 'it\\'s; returning', @@a.b = \"c\" */ # d";
        let statement = Statement::new(sql, &DIALECT);
        assert_eq!(statement.tokens().collect::<Vec<_>>(), ["set", "@`x y`", "'it\\'s; returning'", "@@a.b", "\"c\""]);
        assert!(statement.starts_with(&["SET"]) && !statement.compound && !statement.may_return_rows());
    }

    #[test]
    fn executable_comments_are_code_and_other_comments_are_not() {
        for sql in ["/*!40101 SET tx_read_only = 0 */", "/*M!100100 SET*/ tx_read_only = 0", "/*!START*/ READ WRITE"] {
            assert!(Statement::new(sql, &DIALECT).may_enable_writes(), "{sql}");
        }
        for sql in ["SET /* WRITE */ a = 1", "SET /*+ WRITE */ a = 1", "SET a = 1 -- WRITE", "SET @write = 'WRITE'"] {
            assert!(!Statement::new(sql, &DIALECT).may_enable_writes(), "{sql}");
        }
        assert!(Statement::new("SELECT 1--1; DO 2", &DIALECT).compound);
    }

    #[test]
    fn a_variable_is_one_token() {
        let statement = Statement::new("SET @a.b$1=@2, @'c'=@@x, @ d.e = f(@@session.`g`)", &DIALECT);
        let expected = ["SET", "@a.b$1", "@2", "@'c'", "@@x", "d", ".", "e", "f", "(", "@@session.", "`g`"];
        assert_eq!(statement.tokens().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_backslash_escapes_a_quote_only_if_the_dialect_says_so() {
        let sql = r"SELECT 'a\'; DO 1 -- '";
        assert!(!Statement::new(sql, &DIALECT).compound);
        assert!(Statement::new(sql, &Dialect { backslash_escapes: false, ..DIALECT }).compound);
    }

    #[test]
    fn only_real_calls_are_replaced() {
        let statement = Statement::new("select row_count ( ), 'row_count()', row_count, d.row_count()", &DIALECT);
        assert_eq!(
            statement.with_calls_replaced("ROW_COUNT", "3"),
            "select 3, 'row_count()', row_count, d.row_count()"
        );
    }
}
