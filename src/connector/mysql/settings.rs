//! The session variables that xdb reads, and overrides for its own work.

use super::dialect::DIALECT;
use super::flavor::Flavor;
use super::record::Record;

/// This is a year, the most that servers allow.
pub const LONGEST_TIMEOUT: u64 = 31_536_000;

/// This is the servers' default. A writer is idle for as long as its source takes, but must not hold locks for ever.
pub const SHORTEST_IDLE_TIMEOUT: u64 = 28_800;

/// xdb checks some statements by their warnings, so the server must keep enough. This is the servers' old default.
pub const MIN_ERROR_COUNT: u64 = 64;

pub const READ_UNCOMMITTED: &str = "READ-UNCOMMITTED";

/// MariaDB's limits on an idle transaction take precedence over `wait_timeout`.
const IDLE_TRANSACTION_LIMITS: [&str; 3] =
    ["idle_transaction_timeout", "idle_readonly_transaction_timeout", "idle_write_transaction_timeout"];

/// Finds the switches with which MyRocks drops rows that overlap older ones, commits in the middle of a transaction,
/// writes no log, or counts deleted rows that were never there.
pub const ENGINE_SHORTCUTS: &str = "SHOW VARIABLES WHERE Variable_name IN ('rocksdb_bulk_load', \
    'rocksdb_commit_in_the_middle', 'rocksdb_write_disable_wal', 'rocksdb_blind_delete_primary_key')";

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub sql_mode: String,
    pub time_zone: String,
    pub autocommit: bool,
    pub unique_checks: bool,
    pub max_error_count: u64,
    pub net_write_timeout: u64,
    pub wait_timeout: u64,
    pub idle_transaction_limits: [u64; 3],
    pub isolation: String,
    pub sql_select_limit: u64,
    /// The limit on a statement's time, in the server's own unit. Zero is no limit.
    pub time_limit: f64,
    /// Those of [`ENGINE_SHORTCUTS`] that the server has, and whether each is on.
    pub shortcuts: Vec<(String, bool)>,
}

impl Settings {
    /// Returns the query whose row [`Self::updated`] and [`Self::other_charset`] read.
    pub fn select_sql(&self, flavor: Flavor) -> String {
        let isolation = flavor.isolation_variable();
        let time_limit = flavor.time_limit_variable();
        let mut optional: String = self.shortcuts.iter().map(|(name, _)| format!("@@{name} {name}, ")).collect();
        if flavor.is_mariadb_since(10, 3) {
            optional.extend(IDLE_TRANSACTION_LIMITS.map(|name| format!("@@{name} {name}, ")));
        }
        format!(
            "SELECT {optional}@@{isolation} isolation_level, @@sql_mode mode, @@time_zone zone, \
             @@autocommit autocommit, @@max_error_count warnings, @@net_write_timeout timeout, \
             @@unique_checks unique_checks, \
             @@wait_timeout idle, @@sql_select_limit most, @@{time_limit} time_limit, \
             @@character_set_client sent, @@character_set_connection parsed, @@character_set_results received LIMIT 1"
        )
    }

    pub fn updated(&self, record: &Record) -> Self {
        Self {
            sql_mode: record.text("mode"),
            time_zone: record.text("zone"),
            autocommit: record.flag("autocommit"),
            unique_checks: record.flag("unique_checks"),
            max_error_count: record.number("warnings").unwrap_or(0),
            net_write_timeout: record.number("timeout").unwrap_or(LONGEST_TIMEOUT),
            wait_timeout: record.number("idle").unwrap_or(SHORTEST_IDLE_TIMEOUT),
            idle_transaction_limits: IDLE_TRANSACTION_LIMITS.map(|name| record.number(name).unwrap_or(0)),
            isolation: record.text("isolation_level"),
            sql_select_limit: record.number("most").unwrap_or(u64::MAX),
            time_limit: record.number("time_limit").unwrap_or(0.0),
            shortcuts: self.shortcuts.iter().map(|(name, _)| (name.clone(), record.flag(name))).collect(),
        }
    }

    /// Returns the first of the connection's character sets that is not utf8mb4.
    pub fn other_charset(record: &Record) -> Option<String> {
        ["sent", "parsed", "received"].into_iter().map(|name| record.text(name)).find(|charset| charset != "utf8mb4")
    }

    pub fn has_mode(&self, mode: &str) -> bool {
        self.sql_mode.split(',').any(|other| other == mode)
    }

    /// Returns the assignments that turn `old` into these settings.
    pub fn changes_from(&self, old: &Self, flavor: Flavor) -> Vec<String> {
        let pairs = self.assignments(flavor).into_iter().zip(old.assignments(flavor));
        pairs.filter(|(new, old)| new != old).map(|(new, _)| new).collect()
    }

    fn assignments(&self, flavor: Flavor) -> Vec<String> {
        let mut assignments = vec![
            format!("sql_mode = {}", DIALECT.quote_text(&self.sql_mode)),
            format!("time_zone = {}", DIALECT.quote_text(&self.time_zone)),
            format!("autocommit = {}", u8::from(self.autocommit)),
            format!("unique_checks = {}", u8::from(self.unique_checks)),
            format!("max_error_count = {}", self.max_error_count),
            format!("net_write_timeout = {}", self.net_write_timeout),
            format!("wait_timeout = {}", self.wait_timeout),
            format!("sql_select_limit = {}", self.sql_select_limit),
            format!("{} = {}", flavor.time_limit_variable(), self.time_limit),
            format!("{} = {}", flavor.isolation_variable(), DIALECT.quote_text(&self.isolation)),
        ];
        let idle_limits = IDLE_TRANSACTION_LIMITS.iter().zip(self.idle_transaction_limits);
        assignments.extend(idle_limits.map(|(name, seconds)| format!("{name} = {seconds}")));
        assignments.extend(self.shortcuts.iter().map(|(name, is_on)| format!("{name} = {}", u8::from(*is_on))));
        assignments
    }
}
