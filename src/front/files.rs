//! Reads scripts and other text files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Error, Result};
use crate::syntax::Script;

pub fn script_file(path: &Path) -> Result<Script> {
    Script::new(&name_of(path), &text_file(path)?)
}

/// `-` is standard input.
pub fn text_file(path: &Path) -> Result<String> {
    if path == Path::new("-") {
        decode(&name_of(path), Ok(io::stdin()))
    } else if path.metadata().is_ok_and(|file| file.len() > Script::LARGEST as u64) {
        Err(too_large(&name_of(path)))
    } else {
        decode(&name_of(path), File::open(path))
    }
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn too_large(name: &str) -> Error {
    Error::usage(format_args!("{name} is larger than the limit of {} MiB", Script::LARGEST >> 20))
}

/// UTF-8, or UTF-16 with a byte order mark.
fn decode(name: &str, input: io::Result<impl Read>) -> Result<String> {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(Script::LARGEST as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::usage(format_args!("cannot read {name}: {error}")))?;
    if bytes.len() > Script::LARGEST {
        return Err(too_large(name));
    }
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors {
        let line = 1 + text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count();
        return Err(
            Error::usage(format_args!("{name}:{line}: this line is not UTF-8")).with_hint("save the file as UTF-8")
        );
    }
    Ok(text.into_owned())
}
