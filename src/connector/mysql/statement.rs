//! What a glance at a user's statement tells about its effect on the session.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::syntax::Dialect;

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

/// Comments to skip, then tokens. The inside of `/*! … */` is code, so only its opening is skipped.
fn token_pattern(escape: &str) -> Regex {
    let string = |quote| format!(r"{quote}(?:{escape}{quote}{quote}|[^{quote}])*{quote}");
    let (single, double, name) = (string('\''), string('"'), "`(?:``|[^`])*`");
    let skipped = r"/\*M?![0-9]*|/\*.*?\*/|\*/|\#[^\n]*|--[ \t][^\n]*|--\r?\n";
    let word = r"[0-9A-Za-z_$\x{80}-\x{10FFFF}]";
    let variable = format!(r"@(?:{single}|{double}|{name}|@?(?:{word}|\.)+)");
    let pattern = format!(r"(?s){skipped}|({variable}|{single}|{double}|{name}|{word}+|[(;.])");
    Regex::new(&pattern).expect("the pattern is a constant")
}

static WITH_ESCAPES: LazyLock<Regex> = LazyLock::new(|| token_pattern(r"\\.|"));
static WITHOUT_ESCAPES: LazyLock<Regex> = LazyLock::new(|| token_pattern(""));

pub struct Statement<'a> {
    pub sql: &'a str,
    pattern: &'static Regex,
    /// The first few tokens, in capitals.
    head: Vec<String>,
    /// Several statements, sent as one under another `DELIMITER`.
    compound: bool,
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str, dialect: &Dialect) -> Self {
        let pattern = if dialect.backslash_escapes { &*WITH_ESCAPES } else { &*WITHOUT_ESCAPES };
        let mut statement = Self { sql, pattern, head: Vec::new(), compound: false };
        statement.head = statement.tokens().take(4).map(str::to_ascii_uppercase).collect();
        statement.compound = statement.mentions(";");
        statement
    }

    /// Words, quoted text, variables, and the punctuation that matters here.
    pub fn tokens(&self) -> impl Iterator<Item = &'a str> {
        let sql = self.sql;
        self.spans().map(move |span| &sql[span])
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let is_token = |text: &str| !text.starts_with(['/', '*', '#', '-']);
        self.pattern.find_iter(self.sql).filter(move |found| is_token(found.as_str())).map(|found| found.range())
    }

    /// Anywhere in the text, even in a string.
    pub fn contains(&self, word: &str) -> bool {
        self.sql.as_bytes().windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.contains(word) && self.tokens().any(|token| token.eq_ignore_ascii_case(word))
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.head.get(..words.len()).is_some_and(|head| head == words)
    }

    pub fn is(&self, words: &[&str]) -> bool {
        self.head == words
    }

    pub fn verb_in(&self, verbs: &[&str]) -> bool {
        self.head.first().is_some_and(|verb| verbs.contains(&verb.as_str()))
    }

    pub fn is_query(&self) -> bool {
        !self.compound && self.verb_in(&QUERIES)
    }

    pub fn leaves_session_alone(&self) -> bool {
        !self.compound && [&QUERIES[..], &CHANGES, &INSPECTIONS].iter().any(|verbs| self.verb_in(verbs))
    }

    /// Whether it runs statements that its first words do not show.
    pub fn hides_statements(&self) -> bool {
        self.compound || self.verb_in(&["CALL", "EXECUTE"])
    }

    pub fn may_return_rows(&self) -> bool {
        if self.verb_in(&CHANGES) {
            return self.mentions("RETURNING");
        }
        !self.verb_in(&WITHOUT_ROWS) || self.starts_with(&["SET", "STATEMENT"]) || self.starts_with(&["BEGIN", "NOT"])
    }

    /// Whether a count of no rows is worth reporting.
    pub fn changes_rows(&self) -> bool {
        self.verb_in(&CHANGES) || self.verb_in(&["WITH", "LOAD"])
    }

    /// These report a failure in a row of their result.
    pub fn is_maintenance(&self) -> bool {
        let on_tables = self.head.iter().skip(1).take(2).any(|word| word == "TABLE" || word == "TABLES");
        (self.verb_in(&["OPTIMIZE", "ANALYZE", "REPAIR", "CHECK"]) && on_tables)
            || (self.verb_in(&["ALTER"]) && self.mentions("PARTITION"))
    }

    /// Whether it could lift the server's read-only mode for the statements in it, or for a transaction.
    pub fn asks_to_write(&self) -> bool {
        let lifts = self.mentions("WRITE") || self.contains("tx_read_only") || self.contains("transaction_read_only");
        lifts && (self.compound || self.verb_in(&["SET", "START", "PREPARE", "EXECUTE"]))
    }

    /// The text with `replacement` in place of each call of a function that takes no arguments.
    pub fn with_calls_replaced(&self, function: &str, replacement: &str) -> Cow<'a, str> {
        if !self.contains(function) {
            return self.sql.into();
        }
        let (mut text, mut copied) = (String::new(), 0);
        for span in self.spans().filter(|span| self.sql[span.clone()].eq_ignore_ascii_case(function)) {
            let arguments = self.sql[span.end..].trim_start().strip_prefix('(');
            let after = arguments.and_then(|rest| rest.trim_start().strip_prefix(')'));
            if let Some(after) = after.filter(|_| !self.sql[..span.start].ends_with('.')) {
                text.extend([&self.sql[copied..span.start], replacement]);
                copied = self.sql.len() - after.len();
            }
        }
        (text + &self.sql[copied..]).into()
    }
}

/// A name as a token spells it, without its quotes.
pub fn unquote(token: &str) -> String {
    let inside = |quote: &str| Some(token.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    ["`", "\"", "'"].into_iter().find_map(inside).unwrap_or_else(|| token.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::DRIVER;
    use super::*;

    #[test]
    fn comments_and_strings_hide_their_words() {
        let sql = "-- a\n/* b */ /*!50000 set @`x y` = 'it\\'s; returning', @@a.b = \"c\" */ # d";
        let statement = Statement::new(sql, &DRIVER.dialect);
        assert_eq!(statement.tokens().collect::<Vec<_>>(), ["set", "@`x y`", "'it\\'s; returning'", "@@a.b", "\"c\""]);
        assert!(statement.starts_with(&["SET"]) && !statement.compound && !statement.may_return_rows());
    }

    #[test]
    fn only_real_calls_are_replaced() {
        let statement =
            Statement::new("select row_count ( ), 'row_count()', row_count, d.row_count()", &DRIVER.dialect);
        assert_eq!(
            statement.with_calls_replaced("ROW_COUNT", "3"),
            "select 3, 'row_count()', row_count, d.row_count()"
        );
    }
}
