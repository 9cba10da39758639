//! The backslash commands that pg_dump and pg_dumpall write. They are for the client, and no server gets them.

use crate::error::{Error, Result};

/// The tools write this line before a `\connect` whose name needs quotes, so that the name's bytes pass as they are.
pub(super) const BEFORE_CONNECT: &[u8] = b"\\encoding SQL_ASCII";

pub(super) enum ClientCommand {
    Restrict(String),
    Unrestrict(String),
    Connect(String),
}

pub(super) fn parse(line: &[u8]) -> Result<ClientCommand> {
    let line = line.trim_ascii();
    let (name, argument) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    let argument = || {
        let text = str::from_utf8(argument.trim_ascii());
        text.map_err(|_| Error::failed("what follows this backslash command is not UTF-8"))
    };
    match name {
        b"\\restrict" => Ok(ClientCommand::Restrict(argument()?.to_owned())),
        b"\\unrestrict" => Ok(ClientCommand::Unrestrict(argument()?.to_owned())),
        b"\\connect" | b"\\c" => database_name(argument()?).map(ClientCommand::Connect).ok_or_else(|| {
            Error::failed("\\connect takes the name of a database and nothing else")
                .with_hint("the server and the login are always the link's")
        }),
        _ => Err(refusal(line)),
    }
}

/// `text` starts at the backslash. Only the command's name is shown, because its arguments may hold a password.
pub(super) fn refusal(text: &[u8]) -> Error {
    const MAX_NAME_BYTES: usize = 20;
    let letters = text.iter().skip(1).take(MAX_NAME_BYTES).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let name = String::from_utf8_lossy(text.get(..1 + letters.max(1)).unwrap_or(text));
    Error::failed(format_args!("the backslash command {} is not allowed here", name.trim_end())).with_hint(
        "a verbatim script may have \\connect, \\restrict and \\unrestrict, each on its own line between statements",
    )
}

/// Reads `name`, `"Name"`, or `-reuse-previous=on "dbname='a name'"`.
fn database_name(argument: &str) -> Option<String> {
    let argument = argument.strip_prefix("-reuse-previous=on ").unwrap_or(argument).trim_start();
    let word = match argument.strip_prefix('"') {
        Some(quoted) => unquote(quoted, '"', '"')?,
        None if argument.starts_with('-') || argument.contains([' ', '\t', '"', '\'', '`', '\\']) => return None,
        None => argument.trim_end_matches(';').to_owned(),
    };
    let name = match word.strip_prefix("dbname=") {
        Some(value) if value.starts_with('\'') => unquote(&value[1..], '\'', '\\')?,
        Some(value) if !value.contains([' ', '\t', '\\']) => value.to_owned(),
        // psql reads these as connection strings, which can name another server.
        _ if word.contains('=') || word.contains("://") => return None,
        _ => word,
    };
    if name.is_empty() { None } else { Some(name) }
}

/// `text` follows the opening quote, and must end with the closing one.
fn unquote(text: &str, quote: char, escape: char) -> Option<String> {
    let mut characters = text.strip_suffix(quote)?.chars();
    let mut value = String::new();
    while let Some(character) = characters.next() {
        if character == escape {
            value.push(characters.next().filter(|next| *next == quote || *next == escape)?);
        } else if character == quote {
            return None;
        } else {
            value.push(character);
        }
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connect_names_a_database_and_never_a_server() {
        for (argument, name) in [
            ("shop", Some("shop")),
            (r#""Shop.1""#, Some("Shop.1")),
            (r#"-reuse-previous=on "dbname='my-shop'""#, Some("my-shop")),
            (r#"-reuse-previous=on "dbname='a \'b\' \\ ""c"" =d'""#, Some(r#"a 'b' \ "c" =d"#)),
            (r#""dbname='shop' host='other'""#, None),
            (r#""dbname=shop host=other""#, None),
            ("postgres://other/shop", None),
            ("shop admin", None),
            (r#""shop" "admin""#, None),
            ("", None),
        ] {
            assert_eq!(database_name(argument).as_deref(), name, "{argument}");
        }
    }
}
