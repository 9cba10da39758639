//! The names under which the journal finds earlier work. Released journals hold them, so the text behind each one
//! must never change: a half-filled table whose note is not found would pass for a finished one.

use std::collections::BTreeMap;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

/// A table, as its database and its name.
pub type TableName<'a> = (Option<&'a str>, &'a str);

/// A table, as its server's id and its own id within that server.
pub type TableIdentity<'a> = (&'a str, Option<&'a str>);

/// A short name for text that must be recognised later, but not stored.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Which rows a transfer copies, how it cuts them into chunks, and where it writes them.
pub fn transfer_work(
    split: Option<&str>,
    query: Option<&str>,
    addresses: &[String],
    destination: TableName<'_>,
    columns: &[usize],
) -> String {
    let query = query.map(with_plain_strings);
    let split = optional(split);
    let query = optional(query.as_deref());
    let destination = table(destination);
    let addresses = texts(addresses);
    let columns = list(columns.iter().map(usize::to_string));
    digest(&format!("({split}, {query}, {addresses}, {destination}, {columns})"))
}

/// The note in which `CREATE TABLE … AS` says how full its table is.
pub fn created_table(address: &str, name: TableName<'_>) -> String {
    format!("table {}", digest(&format!("({}, {})", text(address), table(name))))
}

/// The two tables of an `ARCHIVE`.
pub fn archive_pair(source: TableIdentity<'_>, destination: TableIdentity<'_>) -> String {
    let identity = |(server, table): TableIdentity<'_>| format!("({}, {})", text(server), optional(table));
    digest(&format!("archive ({}, {})", identity(source), identity(destination)))
}

/// The lock that a job holds while it runs.
pub fn job_lock(job: &str, inputs: &BTreeMap<String, String>, addresses: &[String]) -> String {
    let inputs: Vec<_> = inputs.iter().map(|(name, value)| format!("{}: {}", text(name), text(value))).collect();
    digest(&format!("({}, {{{}}}, {})", text(job), inputs.join(", "), texts(addresses)))
}

/// The part of a DataX job's name that stands for its parameters.
pub fn job_parameters<'a>(parameters: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    digest(&list(parameters.map(|(name, value)| format!("({}, {})", text(name), text(value)))))
}

/// The key is made from a query's plain strings, so this undoes `Dialect::escape_string_prefix`.
fn with_plain_strings(query: &str) -> String {
    // Few queries have such a string, so most are spared compiling the pattern.
    if !query.contains("/**/") {
        return query.to_owned();
    }
    let escape_string = Regex::new(r"/\*\*/(?:E((?:'[^']*'\s*)+)|e')").expect("the pattern is a constant");
    let plain = |found: &Captures<'_>| found.get(1).map_or("'".to_owned(), |text| text.as_str().replace(r"\\", r"\"));
    escape_string.replace_all(query, plain).into_owned()
}

fn table((database, name): TableName<'_>) -> String {
    format!("TablePath {{ database: {}, name: {} }}", optional(database), text(name))
}

fn optional(value: Option<&str>) -> String {
    value.map_or_else(|| "None".to_owned(), |value| format!("Some({})", text(value)))
}

fn texts(values: &[String]) -> String {
    list(values.iter().map(|value| text(value)))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// Quotes, backslashes, and characters that print nothing by themselves are escaped. An apostrophe is not.
fn text(value: &str) -> String {
    let mut quoted = String::from('"');
    for character in value.chars() {
        match character {
            '\'' => quoted.push(character),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_strings_keep_the_key_of_plain_ones() {
        let key = |query| transfer_work(None, Some(query), &[], (None, "t"), &[0]);
        assert_eq!(key(r"SELECT /**/E'a\\''b\\', E'\\', /**/e'c\\'"), key(r"SELECT 'a\''b\', E'\\', 'c\\'"));
    }

    const AWKWARD: &str = "it's \"a\\b\"\n\t\r\0\x7f é e\u{301} \u{a0}\u{200b} 订单 🙂";

    /// Each expected text is what the first release hashed.
    #[test]
    fn each_key_is_the_digest_of_its_released_text() {
        assert_eq!(digest("abc"), "ba7816bf8f01cfea414140de5dae2223");
        assert_eq!(text(AWKWARD), r#""it's \"a\\b\"\n\t\r\0\u{7f} é e\u{301} \u{a0}\u{200b} 订单 🙂""#);

        let addresses = ["mysql://a@h/d".to_owned(), "/data/b.db".to_owned()];
        assert_eq!(
            transfer_work(Some("`id`"), None, &addresses, (Some("main"), "t"), &[0, 2]),
            digest(
                r#"(Some("`id`"), None, ["mysql://a@h/d", "/data/b.db"], TablePath { database: Some("main"), name: "t" }, [0, 2])"#
            )
        );
        assert_eq!(
            created_table("/data/b.db", (None, "t")),
            format!("table {}", digest(r#"("/data/b.db", TablePath { database: None, name: "t" })"#))
        );
        assert_eq!(
            archive_pair(("postgres:1", Some("5/7")), ("s", None)),
            digest(r#"archive (("postgres:1", Some("5/7")), ("s", None))"#)
        );

        let inputs = BTreeMap::from([("a".to_owned(), "1".to_owned()), ("b".to_owned(), String::new())]);
        assert_eq!(job_lock("/j.sql", &inputs, &[]), digest(r#"("/j.sql", {"a": "1", "b": ""}, [])"#));
        assert_eq!(job_lock("j", &BTreeMap::new(), &[]), digest(r#"("j", {}, [])"#));
        assert_eq!(job_parameters(inputs.iter()), digest(r#"[("a", "1"), ("b", "")]"#));
    }
}
