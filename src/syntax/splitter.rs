//! Cuts a script into statements.

use std::ops::Range;

use super::blocks::BlockTracker;
use super::dump::SANDBOX_MARKS;
use super::{Dialect, Lexer, Position, Script, StatementText, Token, TokenKind};
use crate::error::{Error, Result};

const SEMICOLON: &str = ";";
pub(super) const MAX_DELIMITER_BYTES: usize = 16;

/// Takes one statement at a time, because `USE` changes the rules for the next. Handles `DELIMITER` itself.
#[derive(Clone, Debug)]
pub struct Splitter {
    script: Script,
    at: usize,
    delimiter: String,
}

/// What ended a segment of the script.
enum Ending {
    Delimiter,
    EndOfText,
    /// The text ends inside a quote, a comment or a body.
    Open(Error),
}

impl Splitter {
    pub(super) fn new(script: Script) -> Self {
        Self { script, at: 0, delimiter: SEMICOLON.to_owned() }
    }

    /// Starts with the delimiter that an earlier script left in force.
    pub fn with_delimiter(mut self, delimiter: &str) -> Self {
        if !delimiter.is_empty() {
            delimiter.clone_into(&mut self.delimiter);
        }
        self
    }

    pub(super) fn starting_at(self, at: usize) -> Self {
        Self { at, ..self }
    }

    /// The same splitter, for which the script ends at this offset.
    pub fn up_to(&self, end: usize) -> Self {
        self.script.splitter_of(self.at..end).with_delimiter(&self.delimiter)
    }

    /// Where the text that has not been split yet begins.
    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn delimiter(&self) -> &str {
        &self.delimiter
    }

    /// Skips empty statements. An unclosed string or comment is an error.
    pub fn next(&mut self, dialect: &Dialect) -> Result<Option<StatementText>> {
        while self.at < self.script.text().len() {
            match self.next_segment(dialect)? {
                (_, Ending::Open(error)) => return Err(error),
                (Some(range), _) => {
                    return Ok(Some(StatementText { script: self.script.clone(), range, dialect: *dialect }));
                }
                (None, _) => {}
            }
        }
        Ok(None)
    }

    /// Whether the last statement has its delimiter, or the text has an error that more typing cannot fix.
    pub fn ends_complete(mut self, dialect: &Dialect) -> bool {
        while self.at < self.script.text().len() {
            match self.next_segment(dialect) {
                Ok((_, Ending::Open(_)) | (Some(_), Ending::EndOfText)) => return false,
                Ok(_) => {}
                Err(_) => return true,
            }
        }
        true
    }

    fn error(&self, offset: usize, message: impl std::fmt::Display) -> Error {
        Position { script: self.script.clone(), offset }.error(message)
    }

    /// Reads past the next delimiter. Returns the statement before it, unless there are only comments.
    fn next_segment(&mut self, dialect: &Dialect) -> Result<(Option<Range<usize>>, Ending)> {
        let script = self.script.clone();
        let text = script.text();
        let mut lexer = Lexer::new(text, dialect);
        let mut tracker = BlockTracker::new(dialect.blocks);
        lexer.seek(std::mem::replace(&mut self.at, text.len()));
        let mut range = None::<Range<usize>>;
        let mut has_code = false;
        let mut versioned = None;
        let ending = loop {
            let start = lexer.next_start();
            if let Some(length) = self.delimiter_length(&text[start..], &tracker) {
                self.at = start + length;
                break Ending::Delimiter;
            }
            if !has_code && let Some(length) = self.preamble_length(text, start)? {
                lexer.seek(start + length);
                continue;
            }
            let Some(token) = lexer.next().map(|token| self.cut_at_delimiter(text, token)) else {
                break self.ending_at_end_of_text(range.as_ref(), &tracker, versioned);
            };
            lexer.seek(token.end);
            match token.kind {
                _ if !token.closed => break Ending::Open(self.unclosed(text, token, dialect)),
                TokenKind::Comment => self.check_line_end(text, token.range())?,
                TokenKind::CodeStart => versioned = Some(start),
                TokenKind::CodeEnd => versioned = None,
                _ => {}
            }
            self.check_characters(text, token)?;
            tracker.feed(text, token);
            has_code |= token.is_code();
            if !matches!(token.kind, TokenKind::Comment | TokenKind::Symbol(b';')) {
                range = Some(range.map_or(start, |range| range.start)..token.end);
            }
        };
        Ok((if has_code { range } else { None }, ending))
    }

    /// Under another delimiter, a semicolon still ends a statement that cannot have a body, as it would on the server.
    fn delimiter_length(&self, rest: &str, tracker: &BlockTracker) -> Option<usize> {
        if self.delimiter == SEMICOLON {
            (rest.starts_with(';') && tracker.missing_end().is_none()).then_some(1)
        } else if rest.starts_with(&self.delimiter) {
            Some(self.delimiter.len())
        } else {
            (rest.starts_with(';') && !tracker.is_compound()).then_some(1)
        }
    }

    /// `END$$` is a word and a delimiter.
    fn cut_at_delimiter(&self, text: &str, token: Token) -> Token {
        if token.kind != TokenKind::Word || self.delimiter == SEMICOLON {
            return token;
        }
        let end = token.range().find(|&at| text.as_bytes()[at..].starts_with(self.delimiter.as_bytes()));
        Token { end: end.unwrap_or(token.end), ..token }
    }

    /// Skips what may stand between statements in any dialect: `DELIMITER`, the byte order mark of a joined file, and a
    /// comment in another server's style. These are not SQL, and no server gets them, so the lexer does not read them.
    fn preamble_length(&mut self, text: &str, start: usize) -> Result<Option<usize>> {
        const COMMAND: &str = "DELIMITER";
        let rest = &text[start..];
        let line = || rest.split('\n').next().unwrap_or_default();
        if rest.starts_with('\u{feff}') {
            return Ok(Some('\u{feff}'.len_utf8()));
        } else if SANDBOX_MARKS.iter().any(|mark| rest.starts_with(mark)) {
            return Ok(rest.find("*/").map(|length| length + 2));
        } else if ["#", "//", "--"].iter().any(|mark| rest.starts_with(mark)) {
            self.check_line_end(text, start..start + line().len())?;
            return Ok(Some(line().len()));
        }
        let is_command = rest.split_at_checked(COMMAND.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(COMMAND) && !after.starts_with(|next: char| next.is_alphanumeric() || next == '_')
        });
        if !is_command {
            return Ok(None);
        }
        let argument = line()[COMMAND.len()..].trim_start();
        let spelling = argument.split_whitespace().next().unwrap_or_default();
        let delimiter = spelling.trim_matches(['\'', '"', '`']);
        if delimiter.is_empty() || delimiter.len() > MAX_DELIMITER_BYTES {
            let cause = format_args!("DELIMITER needs 1 to {MAX_DELIMITER_BYTES} characters on its line, such as $$");
            return Err(self.error(start, cause));
        }
        delimiter.clone_into(&mut self.delimiter);
        Ok(Some(line().len() - argument.len() + spelling.len()))
    }

    /// Text pasted from a web page or a log holds characters that cannot be seen. At a NUL, SQLite stops reading.
    fn check_characters(&self, text: &str, token: Token) -> Result<()> {
        let spelling = &text[token.range()];
        let found = match token.kind {
            TokenKind::Comment | TokenKind::Hint => spelling.match_indices('\0').next(),
            TokenKind::Word | TokenKind::Symbol(_) => {
                spelling.match_indices(|it: char| it.is_control() || it.is_whitespace() || it == '\u{200b}').next()
            }
            _ => None,
        };
        let Some((at, character)) = found else { return Ok(()) };
        let message = format!("the script has the invisible character {} here", character.escape_unicode());
        Err(self.error(token.start + at, message).with_hint("delete it, or put a plain space in its place"))
    }

    /// Servers disagree on whether a lone CR ends a comment, so the SQL after it could be skipped silently.
    fn check_line_end(&self, text: &str, comment: Range<usize>) -> Result<()> {
        let spelling = &text[comment.clone()];
        if !spelling.starts_with("/*") && spelling.trim_end().contains('\r') {
            return Err(self
                .error(comment.start, "this comment's line ends in a carriage return alone")
                .with_hint("save the script with LF or CRLF line ends"));
        }
        Ok(())
    }

    fn ending_at_end_of_text(
        &self,
        range: Option<&Range<usize>>,
        tracker: &BlockTracker,
        versioned: Option<usize>,
    ) -> Ending {
        match (versioned, range, tracker.missing_end()) {
            (Some(start), ..) => Ending::Open(self.error(start, "this comment is never closed")),
            (_, Some(range), Some(missing_end)) if self.delimiter == SEMICOLON => {
                Ending::Open(self.error(range.start, format_args!("this statement's body never reaches {missing_end}")))
            }
            _ => Ending::EndOfText,
        }
    }

    fn unclosed(&self, text: &str, token: Token, dialect: &Dialect) -> Error {
        let what = match token.kind {
            TokenKind::Text { .. } => "string",
            TokenKind::QuotedName => "quoted name",
            TokenKind::DollarText => "dollar-quoted string",
            _ => "comment",
        };
        let error = self.error(token.start, format_args!("this {what} is never closed"));
        if !text.contains("\\'") {
            error
        } else if dialect.backslash_escapes {
            error.with_hint("on the link in use a backslash escapes a quote: write \\\\ for a backslash")
        } else {
            error.with_hint("a backslash does not escape a quote here: write '', or USE the link first")
        }
    }
}
