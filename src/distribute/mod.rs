//! `xdb plan` and `xdb work`: one statement cut into splits that any scheduler can run on any machines, in any order
//! and any number of times.

mod plan;
mod splits;
mod work;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use plan::plan;
pub use work::work;

use crate::connector::{OnConflict, SessionState};
use crate::error::{Error, Result};
use crate::session::Session;

/// A released format is read by every later release. Add fields with defaults, or raise this and migrate in `parse`.
const FORMAT: u32 = 1;
pub const MAX_SPLITS: u32 = 65_536;

/// The JSON of [`Contents`], with the secrets taken out. Links are named and never described.
#[derive(Serialize)]
pub struct PlanFile(serde_json::Value);

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    /// The planning run's frozen clock, with its zone.
    clock: String,
    /// Each link's database, settings and user variables, where the script changed them.
    sessions: BTreeMap<String, SessionState>,
    options: BTreeMap<String, String>,
    #[serde(flatten)]
    task: Task,
    splits: Vec<Split>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Task {
    Transfer { source: Query, destination: Destination },
    Verify { left: Query, right: Query, key: Vec<String> },
}

/// SQL as its server gets it, with the variables resolved.
#[derive(Serialize, Deserialize)]
struct Query {
    link: String,
    sql: String,
    /// Whether a table or `*` chose the order of its columns.
    star: bool,
}

#[derive(Serialize, Deserialize)]
struct Destination {
    link: String,
    database: Option<String>,
    table: String,
    columns: Vec<String>,
    on_conflict: OnConflict,
}

/// With no ranges, it has nothing to do.
#[derive(Default, Serialize, Deserialize)]
struct Split {
    ranges: Vec<Range>,
}

/// With no predicate, every row.
#[derive(Default, Serialize, Deserialize)]
struct Range {
    /// For the source, or the left side.
    predicate: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    right_predicate: Option<String>,
    /// Of the rows read, compare those whose key's digest leaves the first number when divided by the second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    share: Option<(u64, std::num::NonZeroU64)>,
}

impl PlanFile {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let invalid = |error| not_a_plan(name, error);
        match serde_json::from_str::<Header>(text).map_err(invalid)?.format {
            FORMAT => serde_json::from_str(text).map(Self).map_err(invalid),
            other => Err(Error::usage(format_args!("{name} has plan format {other}, which is from a newer xdb"))),
        }
    }

    fn new(contents: &Contents, session: &Session) -> Result<Self> {
        let mut json = serde_json::to_value(contents).map_err(Error::failed)?;
        for variable in session.secrets.redact_secrets(&mut json) {
            let Some(variable) = variable else {
                return Err(Error::usage("a setting holds a password, and a plan must not store one")
                    .with_hint("put it in a variable, and give that to each worker"));
            };
            session
                .frontend
                .notice(&format!("the plan does not hold the secret {variable}, so give it to each worker"));
        }
        Ok(Self(json))
    }

    /// Takes the secrets from the worker's own variables.
    fn contents(&self, name: &str, session: &Session) -> Result<Contents> {
        let mut json = self.0.clone();
        session.secrets.restore(&mut json, &session.variables).map_err(|error| error.context(name))?;
        serde_json::from_value(json).map_err(|error| not_a_plan(name, error))
    }
}

fn not_a_plan(name: &str, error: serde_json::Error) -> Error {
    Error::usage(format_args!("{name} is not a plan from xdb plan: {error}"))
}
