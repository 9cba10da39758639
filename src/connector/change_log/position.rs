//! A place in a server's log.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Destinations store this under the names of its fields, so none may be renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    /// Whose log the offset is in.
    pub server: String,
    /// There is none where the offset counts from the start of the whole log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<LogFile>,
    pub offset: u64,
    /// The transactions up to here, in the server's notation: a set of GTIDs, or a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactions: Option<String>,
    /// Some of those transactions may be after the offset, as they can be after a failover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_approximate: bool,
    /// Reading has to start here, at a transaction that is prepared and has not yet committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_from: Option<Box<LogPosition>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogFile {
    /// It ends with the file's number, after a dot.
    pub name: String,
    /// In seconds since 1970. A log that is reset uses its names again.
    pub created: Option<u32>,
}

impl LogFile {
    pub fn number(&self) -> u64 {
        self.name.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
    }
}

impl LogPosition {
    /// Orders the positions of one server.
    pub fn coordinates(&self) -> (u64, u64) {
        (self.file.as_ref().map_or(0, LogFile::number), self.offset)
    }

    pub fn has_reached(&self, other: &Self) -> bool {
        self.server == other.server && self.coordinates() >= other.coordinates()
    }
}

/// It is spelled as the server's own tools spell it.
impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{}:{}", file.name, self.offset),
            None => write!(f, "{:X}/{:X}", self.offset >> 32, self.offset as u32),
        }
    }
}
