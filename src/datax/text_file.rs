//! txtfilereader and txtfilewriter.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value as Json;

use super::job::{Read, Reader, Target, Writer};
use super::json::Node;
use super::sql::{self, Options, Prelude, Sql, step};
use super::{patterns, stream};
use crate::error::Result;
use crate::files::is_draft;

const MAX_FOLDER_DEPTH: usize = 64;

pub fn reader(parameter: &Node, prelude: &mut Prelude) -> Result<Reader> {
    let (steps, width) = columns(&parameter.get("column"))?;
    let mut arguments = layout(parameter, prelude)?;
    arguments.extend(width.map(|width| ("columns", width.to_string())));
    let arguments = sql::list(&arguments, "=>");
    let mut reads = Vec::new();
    let mut seen = BTreeSet::new();
    for node in parameter.get("path").required()?.items() {
        for file in files(&node)?.into_iter().filter(|file| seen.insert(file.clone())) {
            let path =
                file.to_str().ok_or_else(|| node.error(format_args!("the name {} is not UTF-8", file.display())))?;
            let text =
                format!("SELECT * FROM read_csv({}, {arguments})", prelude.literal(&glob::Pattern::escape(path)));
            // Without a list of columns, an empty file has no width to check.
            if width.is_some() || file.metadata().is_ok_and(|metadata| metadata.len() > 0) {
                reads.push(Read {
                    link: None,
                    query: Sql { text, path: node.path.clone() },
                    channels: 1,
                    split_by: None,
                });
            }
        }
    }
    if seen.is_empty() {
        return Err(parameter.get("path").error("no file matches"));
    }
    Ok(Reader { reads, steps, may_reject_rows: true, ..Reader::default() })
}

/// The steps that make a row of a record's fields, and how many fields they need.
fn columns(list: &Node) -> Result<(Vec<String>, Option<u32>)> {
    let columns = list.items();
    if columns.is_empty() || matches!(columns.as_slice(), [only] if !only.is_object() && only.required_text()? == "*") {
        return Ok((Vec::new(), None));
    }
    let mut picked = Vec::new();
    let mut steps = Vec::new();
    let mut width = 1;
    for (at, column) in columns.iter().enumerate() {
        picked.push(match (column.get("index").number::<u16>()?.map(u32::from), column.get("value").exact_text()?) {
            (Some(index), None) => {
                width = width.max(index + 1);
                Json::from(index + 1)
            }
            (None, Some(constant)) => constant.into(),
            _ => return Err(column.error("a column needs either an index or a value")),
        });
        let kind = column.get("type").required_text()?.to_ascii_lowercase();
        steps.extend(stream::cast_step(column, &kind, at, &column.get("format"))?);
    }
    Ok(([vec![step("pick", picked)], steps].concat(), Some(width)))
}

fn layout(parameter: &Node, prelude: &mut Prelude) -> Result<Options> {
    let config = parameter.get("csvReaderConfig");
    let delimiter = character(&config.get("delimiter"))?.or(character(&parameter.get("fieldDelimiter"))?);
    let quote = character(&config.get("textQualifier"))?.unwrap_or_else(|| "\"".to_owned());
    let mut arguments = vec![
        ("header", "false".to_owned()),
        ("delimiter", prelude.literal(delimiter.as_deref().unwrap_or(","))),
        ("quote", prelude.literal(if config.get("useTextQualifier").flag_or(true)? { &quote } else { "" })),
        ("trim", config.get("trimWhitespace").flag_or(true)?.to_string()),
        (
            "empty_rows",
            if config.get("skipEmptyRecords").flag_or(true)? { "'skip_blank'" } else { "'keep'" }.to_owned(),
        ),
        ("null", parameter.get("nullFormat").exact_text()?.map_or("NULL".to_owned(), |text| prelude.literal(&text))),
    ];
    if parameter.get("skipHeader").flag_or(false)? {
        arguments.push(("skip_rows", "1".to_owned()));
    }
    arguments.extend(escape(&config, prelude)?);
    arguments.extend(encoding_options(parameter, &["gzip", "bzip2", "zip"])?);
    if config.get("useComments").flag_or(false)? {
        arguments.push(("comment", prelude.literal(character(&config.get("comment"))?.as_deref().unwrap_or("#"))));
    }
    let ending = config.get("recordDelimiter");
    if ending.exact_text()?.is_some_and(|text| !matches!(text.as_str(), "\n" | "\r" | "\r\n")) {
        return Err(ending.error("records must end with a line break"));
    }
    Ok(arguments)
}

fn character(node: &Node) -> Result<Option<String>> {
    let text = node.exact_text()?.map(|text| if text == "\\t" { "\t".to_owned() } else { text });
    if text.as_ref().is_some_and(|text| text.chars().count() != 1) {
        return Err(node.error("it must be one character"));
    }
    Ok(text)
}

fn escape(config: &Node, prelude: &mut Prelude) -> Result<Option<(&'static str, String)>> {
    match config.get("escapeMode").number::<u8>()? {
        None | Some(1) => Ok(None),
        Some(2) => Ok(Some(("escape", prelude.literal("\\")))),
        Some(_) => Err(config.get("escapeMode").error("expected 1 for doubled quotes, or 2 for backslashes")),
    }
}

fn encoding_options(parameter: &Node, compressions: &[&str]) -> Result<Options> {
    let encoding = parameter.get("encoding");
    let compress = parameter.get("compress");
    let compression = compress.text()?.map(|name| name.trim().to_ascii_lowercase());
    if compression.as_ref().is_some_and(|name| !compressions.contains(&name.as_str())) {
        return Err(
            compress.error(format_args!("this compression is not supported; use one of {}", compressions.join(", ")))
        );
    }
    let encoding = encoding.text()?.map(|name| ("encoding", sql::string(name.trim())));
    Ok(encoding.into_iter().chain([("compression", sql::string(compression.as_deref().unwrap_or("none")))]).collect())
}

/// Lists the files that a path matches. Folders are searched recursively, `*` matches `/` too, and `?` matches at most
/// one character.
fn files(node: &Node) -> Result<Vec<PathBuf>> {
    let path = node.required_text()?.trim().to_owned();
    let wildcard = path.find(['*', '?']);
    let root = wildcard.map_or(path.as_str(), |at| &path[..path[..at].rfind('/').map_or(0, |slash| slash + 1)]);
    let mut found = Vec::new();
    walk(Path::new(root), 0, &mut found).map_err(|why| node.error(why))?;
    if wildcard.is_some() {
        let pattern = regex::escape(&path).replace(r"\*", ".*").replace(r"\?", ".?");
        let pattern = Regex::new(&format!("(?s)^{pattern}$")).map_err(|error| node.error(error))?;
        found.retain(|file| pattern.is_match(&file.to_string_lossy()));
    }
    // A killed writer leaves a draft behind. Reading it would duplicate rows of the finished file.
    found.retain(|file| !is_draft(file));
    found.sort();
    Ok(found)
}

fn walk(path: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<(), String> {
    let place = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let failure = |error| format!("cannot read {}: {error}", place.display());
    if !place.metadata().map_err(failure)?.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(format!("folders are nested more than {MAX_FOLDER_DEPTH} deep"));
    }
    for entry in place.read_dir().map_err(failure)? {
        walk(&path.join(entry.map_err(failure)?.file_name()), depth + 1, found)?;
    }
    Ok(())
}

pub fn writer(parameter: &Node, reads: usize, prelude: &mut Prelude) -> Result<Writer> {
    let folder = parameter.get("path").required_text()?;
    let name = parameter.get("fileName").required_text()?;
    let stem = format!("{}/{name}", folder.trim_end_matches('/'));
    let mode = parameter.get("writeMode");
    let existing_files_option = match mode.required_text()?.trim() {
        "append" => None,
        "truncate" => Some("replace_prefix"),
        "nonConflict" => Some("refuse_prefix"),
        other => return Err(mode.error(format_args!("'{other}' is not valid; use truncate, append or nonConflict"))),
    };
    let mut writer = formatting(parameter, prelude)?;
    writer.steps.splice(..0, date_format(parameter)?);
    writer.options.extend(encoding_options(parameter, &["gzip", "bzip2"])?);
    for at in 0..reads {
        let path =
            prelude.assign("file", format!("{} || replace(uuid(), '-', '_')", sql::string(&format!("{stem}__"))));
        let mut options = vec![("create_folder", "true".to_owned())];
        if at == 0
            && let Some(option) = existing_files_option
        {
            options.push((option, prelude.literal(&stem)));
        }
        writer.targets.push(Target::File { path: format!("'${{{path}}}'"), options });
    }
    Ok(writer)
}

/// `truncate` deletes once the first file is written, which is before the other inputs are read.
pub fn refuse_truncating_input(from: &Node, to: &Node) -> Result<()> {
    let mode = to.get("writeMode");
    if mode.required_text()?.trim() != "truncate" {
        return Ok(());
    }
    let folder = to.get("path").required_text()?;
    let name = to.get("fileName").required_text()?;
    let Ok(folder) = Path::new(&folder).canonicalize() else { return Ok(()) };
    let stem = folder.join(name);
    let is_deleted = |file: &Path| {
        file.parent() == stem.parent()
            && file.as_os_str().as_encoded_bytes().starts_with(stem.as_os_str().as_encoded_bytes())
    };
    for node in from.get("path").items() {
        if let Some(file) = files(&node)?.iter().find(|file| file.canonicalize().is_ok_and(|real| is_deleted(&real))) {
            return Err(mode.error(format_args!("truncate would delete {}, which the job reads", file.display())));
        }
    }
    Ok(())
}

/// The writer's pattern applies to every kind of date, so its step must come after those of the transformers.
fn date_format(parameter: &Node) -> Result<Option<String>> {
    let new = patterns::strftime(&parameter.get("dateFormat"))?;
    let old = patterns::strftime(&parameter.get("format"))?;
    Ok(new.or(old).map(|pattern| step("format_dates", [pattern.into()])))
}

/// The file options for rows that `join` has made into lines.
pub fn line_options(header: &[String]) -> Options {
    vec![("format", "'csv'".to_owned()), ("header", (!header.is_empty()).to_string()), ("quote", "''".to_owned())]
}

fn formatting(parameter: &Node, prelude: &mut Prelude) -> Result<Writer> {
    let format = parameter.get("fileFormat");
    let delimiter = parameter.get("fieldDelimiter");
    let stated_null = parameter.get("nullFormat").exact_text()?;
    let null = stated_null.as_deref().unwrap_or("null");
    let header = parameter.get("header").items().iter().map(Node::exact_text).collect::<Result<Vec<_>>>()?;
    let header: Vec<_> = header.into_iter().map(Option::unwrap_or_default).collect();
    let base64 = parameter.get("byteEncoding").text()?.is_some_and(|name| name.eq_ignore_ascii_case("base64"));
    let mut writer =
        Writer { steps: vec![step("text", [if base64 { "base64" } else { "utf8" }.into()])], ..Writer::default() };
    match format.text()?.as_deref().unwrap_or("text") {
        "text" => {
            let delimiter = delimiter.exact_text()?.unwrap_or_else(|| ",".to_owned());
            let exactness = if stated_null.is_some() { "loose" } else { "exact" };
            writer.steps.push(step("join", [delimiter.as_str().into(), null.into(), exactness.into()]));
            if !header.is_empty() {
                writer.steps.push(step("rename", [header.join(&delimiter).into()]));
            }
            writer.options = line_options(&header);
        }
        "csv" => {
            let config = parameter.get("csvWriterConfig");
            let delimiter = character(&config.get("delimiter"))?.or(character(&delimiter)?);
            writer.options = vec![
                ("format", "'csv'".to_owned()),
                ("header", (!header.is_empty()).to_string()),
                ("delimiter", prelude.literal(delimiter.as_deref().unwrap_or(","))),
                ("null", prelude.literal(null)),
            ];
            if let Some(quote) = character(&config.get("textQualifier"))? {
                writer.options.push(("quote", prelude.literal(&quote)));
            }
            if config.get("forceQualifier").flag_or(false)? {
                writer.options.push(("force_quote", "true".to_owned()));
            }
            writer.options.extend(escape(&config, prelude)?);
            if !header.is_empty() {
                writer.steps.push(step("rename", header.into_iter().map(Json::from)));
            }
        }
        other => return Err(format.error(format_args!("the format {other} is not supported; use text or csv"))),
    }
    let ending = parameter.get("lineDelimiter").exact_text()?;
    writer.options.extend(ending.map(|ending| ("line_end", prelude.literal(&ending))));
    Ok(writer)
}
