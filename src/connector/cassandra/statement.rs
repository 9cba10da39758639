//! What the tokens of a CQL statement tell about it.

use super::dialect::DIALECT;
use crate::syntax::{TokenKind, TokenList, Tokens};

fn with_tokens<T>(cql: &str, inspect: impl FnOnce(Tokens<'_>) -> T) -> T {
    // The server ends a line comment at a carriage return too. A read-only link relies on seeing the same first word.
    let cql = cql.replace('\r', "\n");
    inspect(TokenList::new(&cql, &DIALECT).tokens())
}

/// In CQL, the first word says whether a statement writes.
pub fn only_reads(cql: &str) -> bool {
    with_tokens(cql, |tokens| tokens.is_any(0, &["SELECT", "DESCRIBE", "DESC", "LIST"]))
}

/// Returns the keyspace of a `USE` statement, as the server would read it.
pub fn used_keyspace(cql: &str) -> Option<String> {
    with_tokens(cql, |tokens| {
        if !tokens.is(0, "USE") {
            return None;
        }
        let token = tokens.list.get(1)?;
        let spelling = tokens.spelling(1);
        match token.kind {
            TokenKind::Word | TokenKind::Number => Some(spelling.to_ascii_lowercase()),
            TokenKind::QuotedName if token.closed && spelling.starts_with('"') => Some(tokens.identifier(1)?.text),
            _ => None,
        }
    })
}

pub fn calls_aggregate(cql: &str) -> bool {
    with_tokens(cql, |tokens| {
        (0..tokens.len())
            .any(|at| tokens.is_spelled(at, &["COUNT", "SUM", "AVG", "MIN", "MAX"]) && tokens.is_symbol(at + 1, b'('))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_after_the_comments_says_whether_a_statement_reads() {
        for cql in ["select* from t", "/* a */ -- b\n // c\r DESC t", "LIST ROLES"] {
            assert!(only_reads(cql), "{cql}");
        }
        for cql in ["", "/* select */ DROP TABLE t", "-- a\rTRUNCATE t /*\nSELECT */", "selected", "'select'"] {
            assert!(!only_reads(cql), "{cql}");
        }
    }

    #[test]
    fn use_folds_a_bare_keyspace_and_keeps_a_quoted_one() {
        for (cql, expected) in [
            ("USE Shop;", Some("shop")),
            ("/* a */ use /* b */\"Shop\"", Some("Shop")),
            ("USE", None),
            ("USE \"Shop", None),
            ("TRUNCATE shop", None),
        ] {
            assert_eq!(used_keyspace(cql).as_deref(), expected, "{cql}");
        }
    }

    #[test]
    fn an_aggregate_is_a_call() {
        assert!(calls_aggregate("SELECT Count (*) FROM t"));
        assert!(calls_aggregate("SELECT system.max(a) FROM t"));
        assert!(!calls_aggregate("SELECT count, discount(a) FROM t WHERE b = 'sum(c)'"));
    }
}
