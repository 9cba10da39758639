//! `xdb plan` and `xdb work`: one statement cut into splits that any scheduler can run on any machines, in any order
//! and any number of times.

mod cut;
mod plan;
mod work;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use plan::plan;
pub use work::work;

use crate::connector::{OnConflict, SessionState};
use crate::error::{Error, Result};

/// A released format is read by every later release. Add fields with defaults, or raise this and migrate in `parse`.
const FORMAT: u32 = 1;
pub const MOST_SPLITS: u32 = 65_536;

/// Links are named and never described, so the file holds no secret.
#[derive(Serialize, Deserialize)]
pub struct PlanFile {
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
        let invalid = |error| Error::usage(format_args!("{name} is not a plan from xdb plan: {error}"));
        match serde_json::from_str::<Header>(text).map_err(invalid)?.format {
            FORMAT => serde_json::from_str(text).map_err(invalid),
            other => Err(Error::usage(format_args!("{name} has plan format {other}, which is from a newer xdb"))),
        }
    }
}
