//! What Tab offers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rustyline::completion::{FilenameCompleter, Pair};

use super::catalog::Listing;
use super::commands::{self, Argument, COMMANDS};
use super::editor::EditorContext;
use super::input::{Call, SOURCE};
use super::position::{self, Expected, Position, TableReference};
use super::{help, input, words};
use crate::connector::{LINK_OPTIONS, Link, TablePath};
use crate::files::{Direction, FILE_OPTIONS};
use crate::output::{Format, escape_controls};
use crate::plan::OPTIONS;
use crate::syntax::Identifier;

/// The candidates, and where the text that they replace starts. Waits no longer than `timeout` for servers.
pub fn candidates(context: &EditorContext, text: &str, cursor: usize, timeout: Duration) -> (usize, Vec<Pair>) {
    let completer = Completer { context, deadline: Instant::now() + timeout };
    let (start, mut found) = completer.at_cursor(text, cursor);
    // The editor prints candidates unescaped, so those with control characters are left out.
    found.retain(|pair| escape_controls(&pair.replacement) == pair.replacement);
    found.sort_by(|left, right| left.display.cmp(&right.display));
    found.dedup_by(|left, right| left.replacement == right.replacement);
    (start, found)
}

struct Completer<'a> {
    context: &'a EditorContext,
    deadline: Instant,
}

fn trim_quotes(name: &str) -> &str {
    name.trim_matches(['"', '`', '[', ']'])
}

/// The words that start with what was typed, in any letter case, each with `suffix` after it.
fn matching<S: AsRef<str>>(typed: &str, words: impl IntoIterator<Item = S>, suffix: &str) -> Vec<Pair> {
    let typed = trim_quotes(typed).to_lowercase();
    let words = words.into_iter().filter(|word| trim_quotes(word.as_ref()).to_lowercase().starts_with(&typed));
    let pair = |word: S| {
        let word = word.as_ref();
        let dot = if suffix == "." { suffix } else { "" };
        Pair { display: format!("{word}{dot}"), replacement: format!("{word}{suffix}") }
    };
    words.map(pair).collect()
}

/// Completes a path that starts at `start`. The added quote stops rustyline from splitting at spaces or escaping them.
fn files(path: &str, start: usize) -> (usize, Vec<Pair>) {
    let quoted = format!("'{path}");
    let found = FilenameCompleter::new().complete_path(&quoted, quoted.len()).ok().filter(|(at, _)| *at == 1);
    (start, found.map(|(_, found)| found).unwrap_or_default())
}

impl Completer<'_> {
    fn at_cursor(&self, text: &str, cursor: usize) -> (usize, Vec<Pair>) {
        let before = &text[..cursor];
        let stem = before.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        if let Some((_, closing)) = [("${", "}"), ("$<", ">")].iter().find(|(opening, _)| stem.ends_with(opening)) {
            return (stem.len(), matching(&before[stem.len()..], &self.context.variables, closing));
        }
        if before.trim_end_matches([' ', '\t']).ends_with('\n') {
            return (cursor, matching("", ["  "], ""));
        }
        let mut at = 0;
        for call in input::calls(before, &self.context.links.dialect()) {
            if call.end == cursor {
                return self.in_command(before, &call);
            }
            at = call.end;
        }
        let (start, found) = self.in_sql(&text[at..], cursor - at);
        (at + start, found)
    }

    fn in_command(&self, before: &str, call: &Call<'_>) -> (usize, Vec<Pair>) {
        let name = call.name;
        let rest = &before[call.name_end..];
        if rest.is_empty() {
            return (call.start + 1, matching(name, COMMANDS.iter().map(|command| command.name), ""));
        }
        let typed = rest.trim_start();
        let start = before.len() - typed.len();
        let complete_after = |keyword: &str| {
            let (at, found) = self.in_sql(&format!("{keyword}{typed}"), keyword.len() + typed.len());
            (start + at.saturating_sub(keyword.len()), found)
        };
        let formats = Format::value_variants().iter().map(|format| commands::format_name(*format));
        match commands::find(name).map_or(Argument::None, |command| command.argument) {
            Argument::File => files(typed, start),
            Argument::Database => complete_after("USE "),
            Argument::Table => complete_after("DESCRIBE "),
            Argument::Format => (start, matching(typed, formats, "")),
            Argument::Topic => (start, matching(typed, help::topics(), "")),
            Argument::Variable => (start, matching(typed, &self.context.variables, " ")),
            Argument::Switch => (start, matching(typed, ["on", "off"], "")),
            Argument::SwitchOrAuto => (start, matching(typed, ["on", "off", "auto"], "")),
            Argument::None | Argument::Text => (start, Vec::new()),
        }
    }

    fn in_sql(&self, text: &str, cursor: usize) -> (usize, Vec<Pair>) {
        let position = position::at(text, cursor, &self.context.links.dialect());
        let typed = &text[position.start..cursor];
        let qualifiers = position.qualifiers.as_slice();
        let keywords = || {
            if typed.is_empty() || !qualifiers.is_empty() {
                return Vec::new();
            }
            let is_lower = typed.chars().any(char::is_lowercase);
            let spelled = words::keywords().map(|word| if is_lower { word.to_lowercase() } else { word.to_owned() });
            let starts_input = text[..position.start].trim().is_empty();
            matching(typed, spelled.chain(starts_input.then(|| SOURCE.to_owned())), " ")
        };
        let columns = || matching(typed, self.columns(&position), "");
        let options = OPTIONS.iter().map(|option| option.name);
        let found = match position.expected {
            Expected::Nothing => Vec::new(),
            Expected::File => return files(&typed[1..], position.start + 1),
            Expected::Option => matching(typed, options, " = "),
            Expected::ExportOption => {
                let file_options = FILE_OPTIONS.iter().filter(|option| option.directions.contains(&Direction::Write));
                matching(typed, options.chain(file_options.map(|option| option.name)), " = ")
            }
            Expected::LinkOption => matching(typed, LINK_OPTIONS, " = "),
            Expected::Database => self.databases(typed, qualifiers, ""),
            Expected::Table => or_else(self.tables(typed, qualifiers), keywords),
            Expected::Operand => or_else(columns(), keywords),
            Expected::Keyword => or_else(keywords(), columns),
        };
        (position.start, found)
    }

    /// Lists names from the catalog, and quotes those that need it.
    fn names(&self, link: &Link, listing: Listing) -> Vec<String> {
        let folds = link.dialect().folds_names;
        let in_use = self.context.links.dialect();
        let is_plain = |c: char| c == '_' || (c.is_alphanumeric() && !(folds && c.is_ascii_uppercase()));
        let is_bare =
            |name: &str| name.chars().all(is_plain) && !name.starts_with(char::is_numeric) && !words::is_keyword(name);
        let names = self.context.catalog.names(link, listing, self.deadline);
        names.into_iter().map(|name| if is_bare(&name) { name } else { in_use.quote_name(&name) }).collect()
    }

    fn databases(&self, typed: &str, qualifiers: &[Identifier], suffix: &str) -> Vec<Pair> {
        let links = &self.context.links;
        let names = match qualifiers {
            [] => links.iter().map(|link| link.name.clone()).collect(),
            [link] => links.find(&link.text).map(|link| self.names(link, Listing::Databases)).unwrap_or_default(),
            _ => Vec::new(),
        };
        matching(typed, names, suffix)
    }

    fn tables(&self, typed: &str, qualifiers: &[Identifier]) -> Vec<Pair> {
        let mut found = self.databases(typed, qualifiers, ".");
        if !qualifiers.is_empty() && !found.is_empty() {
            return found;
        }
        let Some((link, database)) = self.locate(qualifiers) else { return found };
        found.extend(matching(typed, self.names(link, Listing::Tables(database)), ""));
        or_else(found, || {
            if qualifiers.is_empty() { matching(typed, self.names(link, Listing::Databases), ".") } else { Vec::new() }
        })
    }

    /// The link and database that the parts before a table's own name stand for.
    fn locate(&self, qualifiers: &[Identifier]) -> Option<(&Arc<Link>, Option<String>)> {
        let link = match qualifiers {
            [] | [_] => self.context.links.in_use()?,
            [link, _] => self.context.links.find(&link.text)?,
            _ => return None,
        };
        Some((link, qualifiers.last().map(|database| link.dialect().resolve_identifier(database))))
    }

    fn columns(&self, position: &Position) -> Vec<String> {
        let matches_qualifier = |table: &&TableReference| {
            let called = table.alias.as_ref().or(table.name.last().map(|part| &part.text));
            position
                .qualifiers
                .last()
                .is_none_or(|part| called.is_some_and(|name| name.eq_ignore_ascii_case(&part.text)))
        };
        let of_table =
            |table: &TableReference| {
                let (name, qualifiers) = table.name.split_last()?;
                let (link, database) = self.locate(qualifiers)?;
                Some(self.names(
                    link,
                    Listing::Columns(TablePath { database, name: link.dialect().resolve_identifier(name) }),
                ))
            };
        position.tables.iter().filter(matches_qualifier).filter_map(of_table).flatten().collect()
    }
}

fn or_else(found: Vec<Pair>, otherwise: impl FnOnce() -> Vec<Pair>) -> Vec<Pair> {
    if found.is_empty() { otherwise() } else { found }
}
