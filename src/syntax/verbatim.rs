//! Cuts a server's own script into parts, as its own client does. The script is bytes, and arrives piece by piece.

use super::blocks::BlockTracker;
use super::client_command::{self, BEFORE_CONNECT, ClientCommand};
use super::dump::{self, BYTE_ORDER_MARK, Footers, SANDBOX_MARKS};
use super::splitter::MAX_DELIMITER_BYTES;
use super::tokens::matches_any;
use super::{Dialect, DoubleByte, Lexer, Token, TokenKind};
use crate::error::{Error, Result};

const DELIMITER_COMMAND: &[u8] = b"DELIMITER";
const UTF_16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// How the server reads a script now. The script's own statements can change it.
#[derive(Clone, Copy, Debug)]
pub struct ScriptRules {
    pub dialect: Dialect,
    pub double_byte: Option<DoubleByte>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    /// One `INSERT`, `REPLACE`, `UPDATE` or `DELETE`. The rules are the same after it.
    ChangesRows,
    /// `COPY … FROM STDIN`. Its rows follow it in the script.
    CopyIn,
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// White space, a comment, or a command that the splitter has dealt with.
    Nothing,
    /// The SQL is the first `length` bytes of the part. The rest is its delimiter.
    Statement { length: usize, kind: StatementKind },
    /// `\connect`, with the name of a database.
    Connect(String),
}

/// A part, and the number of bytes that it takes.
type Cut = (Part, usize);

/// The text that is left of a script, as far as it has arrived.
#[derive(Clone, Copy)]
pub struct Unsplit<'a> {
    pub text: &'a [u8],
    /// No more text will follow.
    pub is_all: bool,
}

impl<'a> Unsplit<'a> {
    /// The text from this offset to the end of its line, with the line feed. `None` if the end has not arrived.
    fn line_from(self, offset: usize) -> Option<&'a [u8]> {
        let rest = self.text.get(offset..).unwrap_or_default();
        match memchr::memchr(b'\n', rest) {
            Some(at) => Some(&rest[..=at]),
            None => self.is_all.then_some(rest),
        }
    }
}

pub struct VerbatimSplitter {
    delimiter: Vec<u8>,
    /// The key of the `\restrict` that is in force.
    restriction: Option<String>,
    is_dump: bool,
    footers: Footers,
}

impl Default for VerbatimSplitter {
    fn default() -> Self {
        Self { delimiter: b";".to_vec(), restriction: None, is_dump: false, footers: Footers::default() }
    }
}

impl VerbatimSplitter {
    /// Cuts off the part at the start of the text. Returns `None` if that needs more text, or if the script is over.
    pub fn next(&mut self, rest: Unsplit<'_>, rules: &ScriptRules) -> Result<Option<Cut>> {
        let text = rest.text;
        let blank = text.len() - text.trim_ascii_start().len();
        if text.is_empty() {
            return if rest.is_all { self.check_complete().map(|()| None) } else { Ok(None) };
        } else if blank > 0 {
            return Ok(Some((Part::Nothing, blank)));
        } else if text.starts_with(BYTE_ORDER_MARK) {
            return Ok(Some((Part::Nothing, BYTE_ORDER_MARK.len())));
        } else if UTF_16_MARKS.iter().any(|mark| text.starts_with(mark)) {
            return Err(Error::failed("the script is in UTF-16, which no server reads").with_hint("save it as UTF-8"));
        } else if SANDBOX_MARKS.iter().any(|mark| text.starts_with(mark.as_bytes())) {
            return match memchr::memmem::find(text, b"*/") {
                Some(length) => Ok(Some((Part::Nothing, length + 2))),
                None if rest.is_all => Err(cut_short("a comment")),
                None => Ok(None),
            };
        }
        let sets_delimiter = text.split_at_checked(DELIMITER_COMMAND.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(DELIMITER_COMMAND) && after.first().is_none_or(u8::is_ascii_whitespace)
        });
        if !sets_delimiter && !text.starts_with(b"--") && !text.starts_with(b"\\") {
            return self.statement(rest, rules);
        }
        let Some(line) = rest.line_from(0) else { return Ok(None) };
        if sets_delimiter {
            self.set_delimiter(&line[DELIMITER_COMMAND.len()..])?;
        } else if line.starts_with(b"--") {
            self.note_comment(line)?;
        } else {
            return self.command(line, rest);
        }
        Ok(Some((Part::Nothing, line.len())))
    }

    fn check_complete(&self) -> Result<()> {
        let Some(footer) = self.footers.missing() else { return Ok(()) };
        Err(Error::failed(format_args!("the dump is cut short: it ends without its last line, \"{footer}\""))
            .with_hint("make the dump again; if you shortened it on purpose, add that line at its end"))
    }

    fn note_comment(&mut self, comment: &[u8]) -> Result<()> {
        // Servers disagree on whether a lone CR ends a comment, so the SQL after it could be skipped silently.
        if comment.trim_ascii_end().contains(&b'\r') {
            return Err(Error::failed("this comment's line ends in a carriage return alone")
                .with_hint("save the script with LF or CRLF line ends"));
        }
        self.is_dump |= dump::is_header(comment);
        self.footers.note(comment);
        Ok(())
    }

    fn set_delimiter(&mut self, argument: &[u8]) -> Result<()> {
        let delimiter = match argument.trim_ascii().split(u8::is_ascii_whitespace).next().unwrap_or_default() {
            [b'\'', inside @ .., b'\''] | [b'"', inside @ .., b'"'] | [b'`', inside @ .., b'`'] => inside,
            bare => bare,
        };
        if delimiter.is_empty() || delimiter.len() > MAX_DELIMITER_BYTES {
            let cause = format_args!("DELIMITER needs 1 to {MAX_DELIMITER_BYTES} characters on its line, such as $$");
            return Err(Error::failed(cause));
        }
        self.delimiter = delimiter.to_vec();
        Ok(())
    }

    fn command(&mut self, line: &[u8], rest: Unsplit<'_>) -> Result<Option<Cut>> {
        if line.trim_ascii_end() == BEFORE_CONNECT {
            let Some(next_line) = rest.line_from(line.len()) else { return Ok(None) };
            if next_line.starts_with(b"\\connect ") {
                return Ok(Some((Part::Nothing, line.len())));
            }
        }
        // A dump restricts its client, so that text from a server that cannot be trusted does not become a command.
        let part = match (client_command::parse(line)?, self.restriction.take()) {
            (ClientCommand::Connect(database), None) => Part::Connect(database),
            (ClientCommand::Restrict(key), None) => {
                self.restriction = Some(key);
                Part::Nothing
            }
            (ClientCommand::Unrestrict(key), Some(expected)) if key == expected => Part::Nothing,
            (ClientCommand::Unrestrict(_), _) => {
                return Err(Error::failed("no \\restrict with the key of this \\unrestrict is in force"));
            }
            (_, Some(_)) => return Err(Error::failed("after \\restrict, the only command allowed is \\unrestrict")),
        };
        Ok(Some((part, line.len())))
    }

    fn statement(&self, rest: Unsplit<'_>, rules: &ScriptRules) -> Result<Option<Cut>> {
        let text = rest.text;
        let mut lexer = Lexer::verbatim(text, rules);
        let mut seen = SeenTokens::new(&rules.dialect);
        let is_semicolon = self.delimiter == b";";
        loop {
            let start = lexer.next_start();
            let ahead = &text[start..];
            let is_delimiter = ahead.first() == self.delimiter.first() && ahead.starts_with(&self.delimiter);
            if is_delimiter && !(is_semicolon && seen.blocks.missing_end().is_some()) {
                return seen.cut(start + self.delimiter.len(), rest);
            }
            let Some(mut token) = lexer.next() else { break };
            if token.end == text.len() && !rest.is_all {
                return Ok(None);
            }
            match token.kind {
                _ if !token.closed => return Err(cut_short("a string, a quoted name or a comment")),
                TokenKind::Comment if start == 0 => return Ok(Some((Part::Nothing, token.end))),
                // Older versions of MySQL read `\N` as NULL.
                TokenKind::Symbol(b'\\') if ahead.starts_with(b"\\N") => {}
                TokenKind::Symbol(b'\\') => return Err(client_command::refusal(ahead)),
                // `END$$` is a word and a delimiter.
                TokenKind::Word if !is_semicolon => {
                    token.end = token.range().find(|at| text[*at..].starts_with(&self.delimiter)).unwrap_or(token.end);
                    lexer.seek(token.end);
                }
                _ => {}
            }
            seen.add(token, &text[token.range()]);
        }
        if !rest.is_all {
            return Ok(None);
        }
        // What is left of an `INSERT` can be valid SQL, with fewer rows.
        if self.is_dump || seen.is_in_versioned_code {
            return Err(cut_short("a statement"));
        }
        seen.cut(text.len(), rest)
    }
}

fn cut_short(inside: &str) -> Error {
    Error::failed(format_args!("the script ends inside {inside} that starts on this line or after it"))
        .with_hint("check that the file is complete")
}

/// What the tokens of a statement have shown so far.
struct SeenTokens<'a> {
    blocks: BlockTracker<'a>,
    kind: StatementKind,
    /// The end of the last token that is not a comment.
    end: usize,
    has_code: bool,
    is_in_versioned_code: bool,
    is_copy: bool,
    previous_word: &'a str,
}

impl<'a> SeenTokens<'a> {
    fn new(dialect: &Dialect) -> Self {
        Self {
            blocks: BlockTracker::new(dialect.blocks),
            kind: StatementKind::Other,
            end: 0,
            has_code: false,
            is_in_versioned_code: false,
            is_copy: false,
            previous_word: "",
        }
    }

    fn add(&mut self, token: Token, spelling: &'a [u8]) {
        match token.kind {
            TokenKind::Comment => return,
            TokenKind::CodeStart => self.is_in_versioned_code = true,
            TokenKind::CodeEnd => self.is_in_versioned_code = false,
            TokenKind::Symbol(b';') => self.kind = StatementKind::Other,
            _ => {}
        }
        self.end = token.end;
        // Nearly all the tokens of a dump are values of an `INSERT`, and they tell nothing more.
        if self.kind == StatementKind::ChangesRows || !token.is_code() {
            return;
        }
        self.has_code = true;
        let word = str::from_utf8(spelling).unwrap_or_default();
        if token.start == 0 && matches_any(word, &["INSERT", "REPLACE", "UPDATE", "DELETE"]) {
            self.kind = StatementKind::ChangesRows;
        }
        self.is_copy |= token.start == 0 && matches_any(word, &["COPY"]);
        if self.is_copy && matches_any(self.previous_word, &["FROM"]) && matches_any(word, &["STDIN"]) {
            self.kind = StatementKind::CopyIn;
        }
        self.previous_word = word;
        self.blocks.feed_code(token.kind, word);
    }

    /// `end` is past the delimiter.
    fn cut(&self, mut end: usize, rest: Unsplit<'_>) -> Result<Option<Cut>> {
        if !self.has_code {
            return Ok(Some((Part::Nothing, end)));
        }
        if self.kind == StatementKind::CopyIn {
            let Some(line) = rest.line_from(end) else { return Ok(None) };
            let after = line.trim_ascii();
            if !after.is_empty() && !after.starts_with(b"--") {
                return Err(Error::failed("COPY … FROM stdin must end its line, and its rows must start on the next"));
            }
            end += line.len();
        }
        Ok(Some((Part::Statement { length: self.end, kind: self.kind }, end)))
    }
}
