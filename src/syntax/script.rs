//! A script's text, and places in it.

use std::fmt;
use std::sync::Arc;

use super::{Splitter, secrets};
use crate::error::{Error, Place, Result};

/// Lines are counted once for each block of this size, so finding a line's number takes constant time.
const BLOCK: usize = 1024;
const MAX_EXCERPT_CHARS: usize = 1000;
/// A password on one line may follow a keyword on an earlier one, so this many bytes before the line are searched too.
const SECRET_CONTEXT: usize = 1024;

/// A script's name and text. Cheap to clone.
#[derive(Clone)]
pub struct Script(Arc<Source>);

struct Source {
    name: Arc<str>,
    text: String,
    lines_before_block: Vec<usize>,
}

fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

impl Script {
    /// The most bytes that a script may have.
    pub const LARGEST: usize = 512 << 20;

    /// Refuses text past the size limit.
    pub fn new(name: &str, text: &str) -> Result<Self> {
        if text.len() > Self::LARGEST {
            return Err(Error::usage(format_args!("{name} is larger than {} MiB", Self::LARGEST >> 20))
                .with_hint("split it into several scripts"));
        }
        let text = text.trim_start_matches('\u{feff}');
        // Where only some lines end in CRLF, or only lines inside a string, the CR may be data.
        let saved_with_crlf = text.contains(";\r\n") && text.matches("\r\n").count() == count_lines(text.as_bytes());
        let text = if saved_with_crlf { text.replace("\r\n", "\n") } else { text.to_owned() };
        let mut lines_before_block = vec![0];
        lines_before_block.extend(text.as_bytes().chunks(BLOCK).scan(0, |lines, block| {
            *lines += count_lines(block);
            Some(*lines)
        }));
        Ok(Self(Arc::new(Source { name: name.into(), text, lines_before_block })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn splitter(&self) -> Splitter {
        Splitter::new(self.clone())
    }

    /// Splits only this part of the text. Places still count from the script's start.
    pub fn splitter_of(&self, part: std::ops::Range<usize>) -> Splitter {
        let Source { name, text, lines_before_block } = &*self.0;
        let text = text[..part.end].to_owned();
        let source = Source { name: name.clone(), text, lines_before_block: lines_before_block.clone() };
        Splitter::new(Self(Arc::new(source))).starting_at(part.start)
    }

    pub(super) fn line(&self, offset: usize) -> usize {
        let block = offset / BLOCK;
        let within = self.text().as_bytes().get(block * BLOCK..offset).unwrap_or_default();
        1 + self.0.lines_before_block.get(block).copied().unwrap_or_default() + count_lines(within)
    }

    pub(super) fn place(&self, offset: usize) -> Place {
        let text = self.text();
        let (before, after) = text.split_at(text.floor_char_boundary(offset));
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let end = before.len() + after.find('\n').unwrap_or(after.len());
        let context = text.floor_char_boundary(start.saturating_sub(SECRET_CONTEXT));
        let masked = secrets::mask_from(&text[context..end], start - context);
        Place {
            file: self.0.name.clone(),
            line: self.line(before.len()),
            column: 1 + before[start..].chars().count(),
            excerpt: masked.trim_end().chars().take(MAX_EXCERPT_CHARS).collect(),
        }
    }
}

/// Shows only the name, because the text may hold passwords.
impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
