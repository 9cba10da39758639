//! Reads one JSON object from each line. Numbers stay as they are written, and so do nested objects and arrays.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

use super::MAX_COLUMNS;
use super::infer::TypeInference;
use super::input::{Inputs, Lines, for_each_text};
use super::options::FileOptions;
use super::rows::RowBuffer;
use crate::error::Result;
use crate::value::{Members, Value};

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Member<'a> {
    key: Cow<'a, str>,
    json: &'a str,
    /// A string's content, or else the JSON itself.
    content: Cow<'a, str>,
}

fn members<'a>(line: &'a [u8], lines: &Lines<'_>) -> Result<Vec<Member<'a>>> {
    let column = |bytes: usize| String::from_utf8_lossy(&line[..bytes.min(line.len())]).chars().count().max(1);
    let text =
        str::from_utf8(line).map_err(|error| lines.wrong_encoding(lines.number, column(error.valid_up_to() + 1)))?;
    let cause = |error: &serde_json::Error| {
        let text = error.to_string();
        format!(
            "it is not JSON Lines: {:.200}",
            text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause)
        )
    };
    let Members(members) = serde_json::from_str(text.trim_end()).map_err(|error| {
        lines
            .bad_row(lines.number, column(error.column()), cause(&error))
            .with_hint("each line must be one whole object")
    })?;
    let member = |(Text(key), json): (Text<'a>, &'a RawValue)| {
        let json = json.get();
        if !json.starts_with('"') {
            return Ok(Member { key, json, content: json.into() });
        }
        let Text(content) =
            serde_json::from_str(json).map_err(|error| lines.bad_row(lines.number, &key, cause(&error)))?;
        Ok(Member { key, json, content })
    };
    members.into_iter().map(member).collect()
}

fn next_line(lines: &mut Lines<'_>, line: &mut Vec<u8>) -> Result<bool> {
    loop {
        line.clear();
        let found = lines.append(line)?;
        if !found || !line.trim_ascii().is_empty() {
            return Ok(found);
        }
    }
}

/// Every key in the order of its first appearance, and the number of rows.
pub fn read_schema(
    inputs: &Inputs,
    options: &FileOptions,
    limit: Option<u64>,
    check_cancelled: &dyn Fn() -> Result<()>,
) -> Result<(Vec<(String, TypeInference)>, u64)> {
    let mut columns = Vec::<(String, TypeInference)>::new();
    let mut positions = HashMap::new();
    let mut line = Vec::new();
    let mut rows = 0;
    let mut first_error = None;
    let limit = limit.unwrap_or(u64::MAX).max(1);
    for_each_text(inputs, options, &mut |mut lines| {
        while rows < limit && next_line(&mut lines, &mut line)? {
            check_cancelled()?;
            if rows == 0 && (line.trim_ascii().starts_with(b"[") || line.trim_ascii() == b"{") {
                let why = "this is one JSON document, and JSON Lines has one whole object on each line";
                return Err(lines.failure(lines.number, why).with_hint("jq -c '.[]' turns an array into JSON Lines"));
            }
            let members = match members(&line, &lines) {
                Ok(members) => members,
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            rows += 1;
            for Member { key, json, content } in members {
                let at = positions.get(&*key).copied().unwrap_or(columns.len());
                if at == MAX_COLUMNS {
                    return Err(
                        lines.failure(lines.number, format_args!("there are more than {MAX_COLUMNS} different keys"))
                    );
                } else if at == columns.len() {
                    positions.insert(key.to_string(), at);
                    columns.push((key.into_owned(), TypeInference::new(options.spelling())));
                }
                columns[at].1.observe_json(json, &content);
            }
        }
        Ok(rows < limit)
    })?;
    match first_error {
        Some(error) if rows == 0 => Err(error),
        _ => Ok((columns, rows)),
    }
}

pub fn read(
    inputs: &Inputs,
    options: &FileOptions,
    names: &[String],
    wanted: &[usize],
    rows: &mut RowBuffer<'_>,
) -> Result<()> {
    let positions: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let mut line = Vec::new();
    for_each_text(inputs, options, &mut |mut lines| {
        while rows.wants_more() && next_line(&mut lines, &mut line)? {
            match members(&line, &lines).and_then(|members| into_row(members, &positions, &lines)) {
                Ok(row) => {
                    let cells = wanted.iter().map(|at| match &row[*at] {
                        Some(member) if member.json != "null" => Value::Text(&member.content),
                        _ => Value::Null,
                    });
                    rows.push(&lines.file, lines.number, cells)?;
                }
                Err(error) => rows.bad_record(error, &line)?,
            }
        }
        rows.flush().map(|()| rows.wants_more())
    })
}

fn into_row<'a>(
    members: Vec<Member<'a>>,
    positions: &HashMap<&str, usize>,
    lines: &Lines<'_>,
) -> Result<Vec<Option<Member<'a>>>> {
    let mut row: Vec<Option<Member<'a>>> = positions.iter().map(|_| None).collect();
    for member in members {
        let at = *positions
            .get(&*member.key)
            .ok_or_else(|| lines.failure(lines.number, "the file changed while it was read"))?;
        if let Some(earlier) = row[at].replace(member) {
            return Err(lines.bad_row(lines.number, earlier.key, "the object has this key twice"));
        }
    }
    Ok(row)
}
