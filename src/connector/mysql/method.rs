//! The ways to send rows, and which of them a server and a write allow.

use std::collections::HashMap;

use super::flavor::Flavor;
use super::load_file::{self, LoadFile};
use crate::connector::tls::MySqlOffers;
use crate::connector::{TableColumn, TableKind, TablePath, Write};

/// These speak MySQL's protocol, but their `LOAD DATA` may commit by itself.
const OTHER_SERVERS: [&str; 3] = ["TiDB", "OceanBase", "Vitess"];
/// A load that was taken back has cost double. So after one, this many writes go without, as in a search for bad rows.
const WRITES_AFTER_DECLINED_LOAD: u32 = 64;

const TURN_ON_LOCAL_INFILE: &str =
    "with SET GLOBAL local_infile = ON, the destination would write these rows in about half the CPU time";

pub enum Method {
    /// An `INSERT` with a placeholder for each value of each row. It takes any value, on any server.
    Placeholders,
    /// MariaDB runs an `INSERT` of one row for a whole array of them.
    Bulk,
    /// `LOAD DATA LOCAL`, from memory.
    Load(LoadFile),
}

pub struct Methods {
    pub has_bulk: bool,
    /// It is `None` where no setting would allow `LOAD DATA LOCAL`.
    allows_local_files: Option<bool>,
    writes_until_load: u32,
    /// Whether a table may be written by another method than placeholders.
    pub suits_table: HashMap<TablePath, bool>,
}

impl Methods {
    pub fn new(flavor: Flavor, offers: MySqlOffers, version: &str, local_infile: bool) -> Self {
        let is_mysql = !flavor.mariadb && !OTHER_SERVERS.iter().any(|name| version.contains(name));
        Self {
            has_bulk: flavor.mariadb && offers.bulk,
            allows_local_files: (is_mysql && offers.local_files).then_some(local_infile),
            writes_until_load: 0,
            suits_table: HashMap::new(),
        }
    }

    /// Call it once for each write.
    pub fn may_load(&mut self) -> bool {
        self.writes_until_load = self.writes_until_load.saturating_sub(1);
        self.allows_local_files == Some(true) && self.writes_until_load == 0
    }

    pub fn note_declined(&mut self, method: &Method) {
        match method {
            Method::Bulk => self.has_bulk = false,
            Method::Load(_) => self.writes_until_load = WRITES_AFTER_DECLINED_LOAD,
            Method::Placeholders => {}
        }
    }

    pub fn advice(&self, write: &Write) -> Option<&'static str> {
        let would_load = suits_bulk(write) && load_file::charset(write).is_some();
        (self.allows_local_files == Some(false) && would_load).then_some(TURN_ON_LOCAL_INFILE)
    }
}

/// A view may hide a trigger. And a server that does not know the number of rows leaves gaps in the ids that it makes.
pub fn suits_bulk(write: &Write) -> bool {
    let is_written = |(index, column): (usize, &TableColumn)| !column.auto_numbered || write.columns.contains(&index);
    write.table.kind == TableKind::Table && write.table.columns.iter().enumerate().all(is_written)
}
