//! streamreader, which makes rows up, and streamwriter, which prints them.

use serde_json::Value as Json;

use super::job::{Read, Reader, Target, Writer};
use super::json::Node;
use super::patterns;
use super::setting::Setting;
use super::sql::{Prelude, Sql, step};
use crate::error::Result;
use crate::value::{Batch, Column, Recipe, Transform, Type, Value};

/// If the writer has as many `tables` as there are channels, each channel's rows go to a table of their own.
pub fn reader(
    parameter: &Node,
    channels: u64,
    tables: usize,
    setting: &Setting,
    prelude: &mut Prelude,
) -> Result<Reader> {
    let count = parameter.get("sliceRecordCount");
    let slice = count.positive()?.ok_or_else(|| count.error("this key is required, and must be at least 1"))?;
    let mut items = Vec::new();
    let mut steps = Vec::new();
    for (at, column) in parameter.get("column").required()?.items().iter().enumerate() {
        let kind = column.get("type").text()?.unwrap_or_else(|| "string".to_owned()).to_ascii_lowercase();
        let value = column.get("value");
        let random = column.get("random");
        let pattern = column.get("dateFormat");
        let expression = match value.text()? {
            Some(text) => {
                check_constant(&value, &text, cast_step(column, &kind, 0, &pattern)?, setting)?;
                steps.extend(cast_step(column, &kind, at, &pattern)?);
                prelude.literal(&text)
            }
            None if random.is_given() => {
                let cast = cast_step(column, &kind, at, &value)?;
                // A random value of any other kind has its type already.
                if matches!(kind.as_str(), "date" | "bytes") {
                    steps.extend(cast);
                }
                random_value(&random, &kind, &pattern)?
            }
            None => return Err(column.error("a column needs the key value or the key random")),
        };
        items.push(format!("{expression} AS column{}", at + 1));
    }
    let (reads, channels) = if tables as u64 == channels { (tables, 1) } else { (1, channels) };
    let rows = slice.checked_mul(channels).filter(|rows| i64::try_from(*rows).is_ok());
    let text = format!(
        "SELECT {} FROM generate_rows({})",
        items.join(", "),
        rows.ok_or_else(|| count.error("this number is too large"))?
    );
    let read = |_| Read {
        link: None,
        query: Sql { text: text.clone(), path: parameter.path.clone() },
        channels,
        split_by: None,
    };
    Ok(Reader { reads: (0..reads).map(read).collect(), steps, ..Reader::default() })
}

/// The step that converts the text in column `at`, counted from 0, to one of DataX's types.
pub fn cast_step(column: &Node, kind: &str, at: usize, pattern: &Node) -> Result<Option<String>> {
    let name = match kind {
        "string" => return Ok(None),
        "long" => "integer",
        "double" => "decimal",
        "bool" | "boolean" => "boolean",
        "date" | "bytes" => kind,
        _ => {
            return Err(column
                .get("type")
                .error(format_args!("'{kind}' is not valid; use string, long, double, boolean, date or bytes")));
        }
    };
    let pattern = if kind == "date" { patterns::strftime(pattern)? } else { None };
    Ok(Some(step(name, [Json::from(at + 1)].into_iter().chain(pattern.map(Json::from)))))
}

/// Runs the steps on a single text value.
fn apply_steps(text: &str, steps: &[String]) -> Result<Batch, String> {
    let recipe = Recipe::parse(&steps.join(", "))?;
    let mut batch = Batch::of_text(1, [[Some(text.to_owned())]]);
    let transform = Transform::new(&recipe, &[Column::new("", Type::TEXT)], &jiff::tz::TimeZone::UTC)?;
    match transform.and_then(|transform| transform.apply(&mut batch).refusals.pop()) {
        Some(refusal) => Err(refusal.reason.replace(" in column 1", "")),
        None => Ok(batch),
    }
}

fn check_constant(node: &Node, text: &str, step: Option<String>, setting: &Setting) -> Result<()> {
    apply_steps(text, &setting.steps().into_iter().chain(step).collect::<Vec<_>>())
        .map(drop)
        .map_err(|why| node.error(why))
}

fn random_value(node: &Node, kind: &str, pattern: &Node) -> Result<String> {
    let text = node.required_text()?;
    let bound = |text: &str| {
        text.trim().parse::<i64>().ok().filter(|number| *number >= 0).or_else(|| {
            if kind != "date" {
                return None;
            }
            let step = cast_step(node, kind, 0, pattern).ok().flatten()?;
            match apply_steps(text.trim(), &[step]).ok()?.get(0, 0) {
                Value::DateTime(micros) | Value::Instant(micros) => Some(micros / 1000),
                _ => None,
            }
        })
    };
    let bounds = text.split_once(',').and_then(|(low, high)| Some((bound(low)?, bound(high)?)));
    let Some((low, high)) = bounds.filter(|(low, high)| low <= high || matches!(kind, "bool" | "boolean")) else {
        return Err(node.error("expected \"low,high\": two numbers that are not negative, the lower one first"));
    };
    let span = i128::from(high) - i128::from(low) + 1;
    let whole = format!("{low} + CAST(floor(random() * {span}e0) AS BIGINT)");
    Ok(match kind {
        "long" | "date" => whole,
        "double" => format!("{low}e0 + random() * {span}e0"),
        "bool" | "boolean" => format!("random() * {}e0 >= {low}e0", i128::from(low) + i128::from(high)),
        _ => format!("random_text({whole})"),
    })
}

pub fn writer(parameter: &Node, reads: usize, prelude: &mut Prelude) -> Result<Writer> {
    let delimiter = parameter.get("fieldDelimiter").exact_text()?.unwrap_or_else(|| "\t".to_owned());
    let file = parameter.get("path").text()?.zip(parameter.get("fileName").text()?);
    let prints = parameter.get("print").flag_or(true)?;
    let path = match &file {
        Some((folder, name)) => prelude.literal(&format!("{}/{name}", folder.trim_end_matches('/'))),
        None if prints => "'-'".to_owned(),
        None => "'/dev/null'".to_owned(),
    };
    let target = |at| {
        let mut options = super::text_file::line_options(&[]);
        options.push(("compression", "'none'".to_owned()));
        if file.is_some() {
            options.push((if at == 0 { "create_folder" } else { "append" }, "true".to_owned()));
        }
        Target::File { path: path.clone(), options }
    };
    let steps = vec![step("join", [delimiter.into(), "null".into(), "loose".into()])];
    let steps = if file.is_some() || prints { steps } else { vec![step("pick", ["-".into()])] };
    Ok(Writer { targets: (0..reads).map(target).collect(), steps, ..Writer::default() })
}
