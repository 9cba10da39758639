//! What the words of a user's statement tell about its effect. The driver hides the server's command tag, so the words
//! stand in for it.

use super::dialect::DIALECT;
use super::session::Status;
use crate::syntax::{Lexer, TokenKind};

/// A statement's unquoted words, in capitals.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(sql: &str) -> Self {
        // The server ends a line comment at a carriage return too.
        let sql = sql.replace('\r', "\n");
        let words = Lexer::new(&sql, &DIALECT).filter(|token| token.kind == TokenKind::Word);
        Self(words.map(|token| sql[token.range()].to_ascii_uppercase()).collect())
    }

    fn at(&self, position: usize) -> &str {
        self.0.get(position).map_or("", String::as_str)
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|other| other == word)
    }

    fn has_pair(&self, first: &str, second: &str) -> bool {
        self.0.windows(2).any(|pair| pair == [first, second])
    }

    pub fn commits(&self) -> bool {
        matches!((self.at(0), self.at(1)), ("COMMIT" | "END", _) | ("PREPARE", "TRANSACTION"))
    }

    pub fn status_after(&self, before: Status) -> Status {
        match self.at(0) {
            "BEGIN" | "START" => Status::Open,
            "ROLLBACK" | "ABORT" | "COMMIT" | "END" if self.has("TO") || self.has_pair("AND", "CHAIN") => Status::Open,
            "ROLLBACK" | "ABORT" => Status::Idle,
            _ if self.commits() => Status::Idle,
            _ => before,
        }
    }

    pub fn may_return_rows(&self) -> bool {
        matches!(self.at(0), "SELECT" | "WITH" | "VALUES" | "TABLE" | "FETCH" | "EXECUTE") || self.has("RETURNING")
    }

    pub fn changes_rows(&self, returned_rows: bool) -> bool {
        match self.at(0) {
            "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "COPY" => true,
            "WITH" | "SELECT" | "EXECUTE" => !returned_rows,
            "CREATE" => self.has("TABLE") && self.has("SELECT"),
            _ => false,
        }
    }

    pub fn may_change_settings(&self) -> bool {
        !matches!(self.at(0), "INSERT" | "UPDATE" | "DELETE" | "MERGE")
            || self.has("SET_CONFIG")
            || self.has("PG_SETTINGS")
    }

    pub fn may_reset_link_settings(&self) -> bool {
        let names = "ALL ZONE TIMEZONE DATESTYLE CLIENT_ENCODING EXTRA_FLOAT_DIGITS DEFAULT_TRANSACTION_READ_ONLY";
        let resets = match self.at(0) {
            "RESET" | "DISCARD" => true,
            "SET" => self.has("DEFAULT") || self.has_pair("ZONE", "LOCAL"),
            _ => false,
        };
        resets && names.split(' ').any(|name| self.has(name))
    }

    pub fn copies_through_client(&self) -> bool {
        self.at(0) == "COPY"
            && ["STDIN", "STDOUT"].iter().any(|end| self.has_pair("FROM", end) || self.has_pair("TO", end))
    }

    /// Whether the statement's effect lasts only until its transaction ends.
    pub fn ends_with_transaction(&self) -> bool {
        matches!((self.at(0), self.at(1)), ("BEGIN" | "START", _) | ("SET", "LOCAL" | "TRANSACTION" | "CONSTRAINTS"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_quoted_names_hold_no_words() {
        for (sql, expected) in [
            ("/* a /* nested */ b */ begin", "BEGIN"),
            ("-- note\rcommit", "COMMIT"),
            (r#"(select 'to', $x$ to $x$, "to", 1 from t)"#, "SELECT FROM T"),
            ("select pg_catalog.set_config('unclosed to", "SELECT PG_CATALOG SET_CONFIG"),
        ] {
            assert_eq!(Words::of(sql).0.join(" "), expected);
        }
    }

    #[test]
    fn the_words_tell_whether_the_transaction_stays_open() {
        for (sql, expected) in [
            ("ROLLBACK TO s", Status::Open),
            ("commit and chain", Status::Open),
            ("COMMIT AND NO CHAIN", Status::Idle),
            ("ROLLBACK -- to s", Status::Idle),
            ("PREPARE TRANSACTION 'x'", Status::Idle),
            (r"SELECT E'\' commit'", Status::Open),
        ] {
            assert_eq!(Words::of(sql).status_after(Status::Open), expected, "{sql}");
        }
    }
}
