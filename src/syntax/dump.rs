//! Recognizes a dump by the comments that its tool writes at the top and at the end.

use super::{Position, Script};
use crate::error::Result;

/// A dump's header is within this many bytes of its start.
pub const DUMP_HEADER_BYTES: usize = 512;

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// No server has this version. mariadb-dump opens with a command for its own client in such a comment.
pub(super) const SANDBOX_MARKS: [&str; 2] = ["/*M!999999", "/*!999999"];

const HEADERS: [&str; 5] = [
    "-- MySQL dump",
    "-- MariaDB dump",
    "-- phpMyAdmin SQL Dump",
    "-- PostgreSQL database dump",
    "-- PostgreSQL database cluster dump",
];

/// A tool that writes the first comment of a pair writes the second when it has finished.
const FOOTERS: [(&str, &str); 3] = [
    ("-- Server version\t", "-- Dump completed"),
    ("-- Dumped by pg_dump version", "-- PostgreSQL database dump complete"),
    ("-- PostgreSQL database cluster dump", "-- PostgreSQL database cluster dump complete"),
];

/// A template replaces these with no `LET` or `--var` to ask for it, so the user may not expect the change.
const REPLACED_UNASKED: [&str; 8] = ["$${", "$$<", "${env:", "$<env:", "${bizdate", "$<bizdate", "${rows_", "$<rows_"];

pub(super) fn is_header(line: &[u8]) -> bool {
    HEADERS.iter().any(|header| line.starts_with(header.as_bytes()))
}

pub fn starts_like_dump(text: &[u8]) -> bool {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let is_sandbox_line = |line: &[u8]| SANDBOX_MARKS.iter().any(|mark| line.starts_with(mark.as_bytes()));
    let lines = lines.filter(|line| !line.is_empty() && *line != b"--" && !is_sandbox_line(line));
    // Below the user's own comments, a sentence that only starts like a header does not count.
    let is_whole_header = |line: &[u8]| {
        let rest = HEADERS.iter().find_map(|header| line.strip_prefix(header.as_bytes()));
        rest.is_some_and(|rest| rest.trim_ascii().first().is_none_or(u8::is_ascii_digit))
    };
    let mut comments = lines.take_while(|line| line.starts_with(b"--") || line.starts_with(b"#"));
    comments.next().is_some_and(is_header) || comments.any(is_whole_header)
}

/// Refuses a dump whose rows would change unnoticed if it ran as a template. Returns a warning for any other dump.
pub fn check_dump_as_template(script: &Script) -> Result<Option<String>> {
    let text = script.text();
    if !starts_like_dump(text.as_bytes()) {
        return Ok(None);
    }
    let found = REPLACED_UNASKED.iter().filter_map(|spelling| Some((text.find(spelling)?, spelling)));
    if let Some((offset, spelling)) = found.min() {
        let message = format_args!("this script is a dump, and xdb would replace the text that starts with {spelling}");
        return Err(Position { script: script.clone(), offset }.error(message).with_hint(
            "run xdb with --verbatim to load the dump as it is, or with --template to fill in its variables",
        ));
    }
    Ok(Some(format!(
        "{} is a dump, but it runs as a template, with xdb's variables and statements; --verbatim loads it as it is",
        script.name()
    )))
}

/// Follows the comments between statements, to tell whether a dump was cut short.
#[derive(Default)]
pub(super) struct Footers {
    awaited: [bool; FOOTERS.len()],
    /// The footer of a dump that another one followed before it had ended.
    skipped: Option<&'static str>,
}

impl Footers {
    pub fn note(&mut self, comment: &[u8]) {
        for (awaited, (opening, footer)) in self.awaited.iter_mut().zip(FOOTERS) {
            if comment.starts_with(footer.as_bytes()) {
                *awaited = false;
            } else if comment.starts_with(opening.as_bytes()) && std::mem::replace(awaited, true) {
                self.skipped = Some(footer);
            }
        }
    }

    pub fn missing(&self) -> Option<&'static str> {
        self.skipped.or(self.awaited.iter().position(|awaited| *awaited).map(|at| FOOTERS[at].1))
    }
}
