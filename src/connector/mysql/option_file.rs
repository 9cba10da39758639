//! Reads the client's groups of a MySQL option file, such as `~/.my.cnf`.

use std::path::{Path, PathBuf};

use crate::connector::login::{ClientFile, FileSetting, Line};
use crate::error::{Error, Result};

const GROUPS: [&str; 5] = ["client", "client-server", "client-mariadb", "mysql", "mariadb-client"];
/// The mysql client has the same limit.
const MAX_INCLUDE_DEPTH: usize = 10;

#[derive(Default)]
pub struct OptionFile {
    /// An option that has no `=` has an empty value.
    options: Vec<FileSetting>,
}

impl OptionFile {
    /// A missing file has no options.
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = Self::default();
        file.add_file(path, 0)?;
        Ok(file)
    }

    /// Returns the last option that has one of these names.
    pub fn last(&self, names: &[&str]) -> Option<&FileSetting> {
        self.options.iter().rfind(|option| names.contains(&option.name.as_str()))
    }

    /// An empty value takes back an earlier one.
    pub fn get(&self, name: &str) -> Option<&FileSetting> {
        self.last(&[name]).filter(|option| !option.value.is_empty())
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        let Some(file) = ClientFile::read(path)? else { return Ok(()) };
        if file.is_world_writable {
            return Err(Error::usage(format_args!("{} is not used, because every user may change it", path.display())));
        }
        let suffix = std::env::var("MYSQL_GROUP_SUFFIX").unwrap_or_default().to_ascii_lowercase();
        let mut group = None;
        for (text, line) in file.lines() {
            if let Some(directive) = text.strip_prefix('!') {
                if depth == MAX_INCLUDE_DEPTH {
                    return Err(line.error(format_args!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")));
                }
                for included in included_files(directive, path, &line)? {
                    self.add_file(&included, depth + 1)?;
                }
            } else if let Some(name) = line.section(text)? {
                group = Some(name.to_ascii_lowercase());
            } else if let Some(group) = &group {
                if GROUPS.contains(&group.as_str())
                    || group.strip_suffix(&suffix).is_some_and(|base| GROUPS.contains(&base))
                {
                    self.options.push(option(text, line));
                }
            } else {
                return Err(line.error("this option needs a group above it, such as [client]"));
            }
        }
        Ok(())
    }
}

/// A relative path starts in the folder of the file that names it.
fn included_files(directive: &str, from: &Path, line: &Line) -> Result<Vec<PathBuf>> {
    let (word, name) = directive.trim_start().split_once(char::is_whitespace).unwrap_or_default();
    let path = from.parent().unwrap_or(from).join(name.trim());
    match word {
        "include" => Ok(vec![path]),
        "includedir" => {
            let entries = std::fs::read_dir(&path)
                .map_err(|error| line.error(format_args!("cannot read the folder {}: {error}", path.display())))?;
            let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
            files.sort();
            Ok(files)
        }
        _ => Err(line.error("expected !include FILE or !includedir FOLDER")),
    }
}

fn option(text: &str, line: Line) -> FileSetting {
    let text = without_comment(text);
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let name = name.trim_ascii().to_ascii_lowercase().replace('_', "-");
    let name = name.strip_prefix("loose-").unwrap_or(&name).to_owned();
    let value = value.trim_ascii();
    let unquoted = ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    FileSetting { name, value: unescape(unquoted.unwrap_or(value)), line }
}

/// Outside quotes, `#` starts a comment even in the middle of a word.
fn without_comment(text: &str) -> &str {
    let mut quote = None;
    let mut is_escaped = false;
    for (at, next) in text.char_indices() {
        match next {
            '#' if quote.is_none() => return &text[..at],
            '\'' | '"' if quote.is_none() => quote = Some(next),
            _ if quote == Some(next) && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && next == '\\' && !is_escaped;
    }
    text
}

/// A backslash that starts no known escape stays, as in a Windows path.
fn unescape(value: &str) -> String {
    let mut plain = String::new();
    let mut characters = value.chars();
    while let Some(next) = characters.next() {
        if next != '\\' {
            plain.push(next);
            continue;
        }
        match characters.next() {
            Some('n') => plain.push('\n'),
            Some('t') => plain.push('\t'),
            Some('r') => plain.push('\r'),
            Some('b') => plain.push('\u{8}'),
            Some('s') => plain.push(' '),
            Some(escaped @ ('"' | '\'' | '\\')) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
            None => plain.push('\\'),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each expected value is what `my_print_defaults` gives.
    #[test]
    fn a_value_means_what_it_does_to_the_mysql_client() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (written, value) in [
            ("  two words  ", "two words"),
            ("ab#cd", "ab"),
            (r#""ab#cd" # why"#, "ab#cd"),
            (r#"'a"b=c'"#, r#"a"b=c"#),
            (r##""a\"#b""##, r##"a"#b"##),
            (r"a\sb\\c\d\", r"a b\c\d\"),
            ("it's#1", "it's#1"),
            ("\"", "\""),
            ("a;b", "a;b"),
        ] {
            std::fs::write(file.path(), format!("[client]\npassword={written}\n")).unwrap();
            assert_eq!(OptionFile::read(file.path()).unwrap().get("password").unwrap().value, value);
        }
    }
}
