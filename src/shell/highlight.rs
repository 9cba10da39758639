//! Colours an input as it is typed.

use console::Style;

use super::input;
use super::words::is_keyword;
use crate::syntax::{Dialect, Lexer, TokenKind};

pub fn colored(text: &str, dialect: &Dialect) -> String {
    let mut out = String::new();
    let mut at = 0;
    for call in input::calls(text, dialect) {
        color_sql(&text[at..call.start], dialect, &mut out);
        let (name, argument) = text[call.start..call.end].split_at(call.name_end - call.start);
        out += &format!("{}{argument}", Style::new().cyan().apply_to(name));
        at = call.end;
    }
    color_sql(&text[at..], dialect, &mut out);
    out
}

fn color_sql(sql: &str, dialect: &Dialect, out: &mut String) {
    let mut at = 0;
    for token in Lexer::new(sql, dialect) {
        let spelling = &sql[token.range()];
        let plain = Style::new();
        let style = match token.kind {
            TokenKind::Word if spelling.contains("${") || spelling.contains("$<") => plain.yellow(),
            TokenKind::Word if is_keyword(spelling) && !sql[..token.start].ends_with('.') => plain.blue().bold(),
            TokenKind::Number => plain.magenta(),
            TokenKind::Text { .. } | TokenKind::DollarText => plain.green(),
            TokenKind::Comment | TokenKind::Hint => plain.dim(),
            _ => continue,
        };
        *out += &format!("{}{}", &sql[at..token.start], style.apply_to(spelling));
        at = token.end;
    }
    *out += &sql[at..];
}
