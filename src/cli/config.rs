//! `xdb.toml`: tables `[links.NAME]` and `[vars]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Value};

use super::config_owner::check_may_run_commands;
use crate::connector::LinkSpec;
use crate::error::{Error, Result};
use crate::front::files::text_file;
use crate::session::Session;

const FILE_NAME: &str = "xdb.toml";

type Table = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default)]
    links: BTreeMap<String, Spanned<Table>>,
    #[serde(default)]
    vars: Table,
}

/// Where the config is read from when `./xdb.toml` does not exist.
pub fn user_config() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("xdb").join(FILE_NAME))
}

pub fn load(chosen: Option<&Path>, session: &mut Session) -> Result<()> {
    let found = || [Some(FILE_NAME.into()), user_config()].into_iter().flatten().find(|path: &PathBuf| path.exists());
    let Some(path) = chosen.map(Path::to_owned).or_else(found) else { return Ok(()) };
    let text = text_file(&path)?;
    // A message names the line and never shows it, because it may hold a password.
    let at = |offset: usize, error: Error| {
        let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        error.context(format_args!("{}:{line}", path.display()))
    };
    let config: Config = toml::from_str(&text).map_err(|error| {
        at(error.span().map_or(0, |span| span.start), Error::usage(crate::syntax::mask_passwords(error.message())))
    })?;
    let text_of = |name: &str, value: &Spanned<Value>| match value.get_ref() {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Array(_) | Value::Table(_) => {
            Err(at(value.span().start, Error::usage(format_args!("{name} must be a single value"))))
        }
        // The text is taken as written, so that a decimal keeps its digits.
        _ => Ok(text[value.span()].replace('_', "")),
    };
    for (name, table) in &config.links {
        let at_table = |error: Error| at(table.span().start, error).on_link(name);
        let url = table.get_ref().get("url").ok_or_else(|| at_table(Error::usage("it has no url")))?;
        let mut spec = LinkSpec::new(&text_of("url", url)?, session.clock().time_zone().clone()).map_err(at_table)?;
        for (option, value) in table.get_ref().iter().filter(|(option, _)| *option != "url") {
            spec.set(option, &text_of(option, value)?).map_err(|error| at(value.span().start, error).on_link(name))?;
        }
        if spec.runs_command() && chosen.is_none() {
            check_may_run_commands(&path).map_err(at_table)?;
        }
        session.add_link(name, spec).map_err(at_table)?;
    }
    for (name, value) in &config.vars {
        session.variables.defaults.insert(name.clone(), text_of(name, value)?);
    }
    Ok(())
}
