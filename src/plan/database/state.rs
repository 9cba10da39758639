//! What the journal knows of a `COPY DATABASE`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Place;
use crate::connector::model::Finding;
use crate::error::{Error, Result};
use crate::journal::{Counts, DATABASE_NOTE, Step, digest};
use crate::plan::Options;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Nothing in the destination is this statement's own.
    #[default]
    NotStarted,
    /// Tables are being dropped, emptied or created. None has a copied row.
    Creating,
    Loading,
    /// All the rows are in.
    Loaded,
    /// The indexes and foreign keys are there too, and the rows have been read back.
    Verified,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CopyState {
    pub stage: Stage,
    /// A digest of the source's tables, columns and keys.
    pub source: String,
    /// The destination's tables that existed before, and keep their definitions.
    pub kept: Vec<String>,
    /// The statements that add the foreign keys of those tables again, which were dropped for the load.
    pub detached_keys: Vec<String>,
    /// From `Loaded` on, a digest of the rows that were read for each table.
    pub digests: BTreeMap<String, String>,
    pub counts: Counts,
    /// What was found out by running the DDL, and would not be found by running it again.
    pub findings: Vec<Finding>,
}

/// Journals hold this name, so it must never change.
fn note_name(destination: &Place) -> String {
    format!("{DATABASE_NOTE}{}", digest(&format!("{}\0{}", destination.link.address(), destination.database)))
}

impl CopyState {
    pub fn load(step: &Step, destination: &Place) -> Result<Self> {
        let name = note_name(destination);
        let state: Self = step.note(&name)?.unwrap_or_default();
        // A resume may drop the tables, which by now could be another copy's, and in use.
        if let Some(other) = step.others_note::<Self>(&name)?.filter(|other| other.is_newer)
            && state.stage != Stage::NotStarted
            && other.value.stage != Stage::NotStarted
        {
            return Err(Error::failed(format_args!(
                "cannot resume: run {} has copied into {destination} since",
                other.run
            ))
            .with_hint("start a new run, with if_exists = 'replace' if the tables are to be copied again"));
        }
        Ok(state)
    }

    pub fn save(&self, step: &Step, destination: &Place) -> Result<()> {
        step.save_note(&note_name(destination), self)
    }

    /// Whether the tables are created or emptied now. A snapshot ends with its process, so the rows that an earlier one
    /// copied can stay only if they are all there, or if the source does not change.
    pub fn starts_afresh(&self, options: &Options) -> bool {
        self.stage < Stage::Loading || (self.stage == Stage::Loading && !options.database.is_source_idle)
    }
}
