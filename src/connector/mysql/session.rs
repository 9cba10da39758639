//! One connection: the user's settings, xdb's overrides of them, and the state of its transaction.
//!
//! xdb's own work needs other settings than the user's. They are changed when the purpose changes, not after each
//! call, so a loop of small chunks pays no round trips for them, and the user's next statement never sees them.

use std::sync::Arc;

use super::failure::{self, Attempt, Failure, TRANSACTION_IN_PROGRESS, UNKNOWN_SAVEPOINT};
use super::locks::Locking;
use super::remote::{Thread, ask};
use super::run::Diagnostics;
use super::state::Traces;
use super::wire::{Record, Wire};
use super::write::Pace;
use super::{DRIVER, Server};
use crate::connector::{Transaction, Watchdog};
use crate::error::{Error, Kind, Result};
use crate::syntax::Dialect;

/// A year, the most that servers allow.
const LONGEST_TIMEOUT: u64 = 31_536_000;

/// The servers' default. A writer is idle for as long as its source takes, but must not hold locks for ever.
const SHORTEST_IDLE_TIMEOUT: u64 = 28_800;

/// Whatever does not fit is an error, in any row of any engine, and whatever a table can hold is accepted.
const WRITE_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES";

/// These decide how the user's own upsert clause is read, so a write keeps them.
const SYNTAX_MODES: [&str; 5] =
    ["ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE", "SIMULTANEOUS_ASSIGNMENT"];

const MAX_WARNINGS: u64 = 65_535;
/// The servers' old default.
const FEWEST_WARNINGS: u64 = 64;
pub const READ_UNCOMMITTED: &str = "READ-UNCOMMITTED";
/// MariaDB's limits on an idle transaction, which win over `wait_timeout`.
const IDLE_TRANSACTION_LIMITS: [&str; 3] =
    ["idle_transaction_timeout", "idle_readonly_transaction_timeout", "idle_write_transaction_timeout"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub mariadb: bool,
    pub version: (u32, u32),
}

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub sql_mode: String,
    pub time_zone: String,
    pub autocommit: bool,
    pub max_error_count: u64,
    net_write_timeout: u64,
    wait_timeout: u64,
    idle_transaction_limits: [u64; 3],
    pub isolation: String,
    pub sql_select_limit: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    User,
    /// The user's query, whose rows may wait behind a pager.
    Browsing,
    /// xdb's reads and statements. They may hold the user's filter, so its zone and `sql_mode` stay.
    Own,
    Writing {
        instants: bool,
    },
}

pub struct Session {
    pub wire: Wire,
    pub server: Arc<Server>,
    pub flavor: Flavor,
    pub max_packet: usize,
    pub system_zone: String,
    pub user: Settings,
    /// What the server has now.
    pub applied: Settings,
    pub in_transaction: bool,
    /// The server ended the transaction after an error, and the caller has not yet rolled back.
    pub rolled_back: bool,
    pub diagnostics: Diagnostics,
    pub traces: Traces,
    pub pace: Pace,
    pub locking: Locking,
}

impl Flavor {
    fn of(version: &str) -> Self {
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        Self {
            mariadb: version.contains("MariaDB"),
            version: (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
        }
    }

    fn isolation_variable(self) -> &'static str {
        let is_renamed = self.version >= if self.mariadb { (11, 1) } else { (8, 0) };
        if is_renamed { "transaction_isolation" } else { "tx_isolation" }
    }
}

impl Settings {
    fn has_mode(&self, mode: &str) -> bool {
        self.sql_mode.split(',').any(|other| other == mode)
    }

    fn assignments(&self, flavor: Flavor) -> Vec<String> {
        let text = |text: &str| DRIVER.dialect.quote_text(text);
        let mut assignments = vec![
            format!("sql_mode = {}", text(&self.sql_mode)),
            format!("time_zone = {}", text(&self.time_zone)),
            format!("autocommit = {}", u8::from(self.autocommit)),
            format!("max_error_count = {}", self.max_error_count),
            format!("net_write_timeout = {}", self.net_write_timeout),
            format!("wait_timeout = {}", self.wait_timeout),
            format!("sql_select_limit = {}", self.sql_select_limit),
            format!("{} = {}", flavor.isolation_variable(), text(&self.isolation)),
        ];
        let idle_limits = IDLE_TRANSACTION_LIMITS.iter().zip(self.idle_transaction_limits);
        assignments.extend(idle_limits.map(|(name, seconds)| format!("{name} = {seconds}")));
        assignments
    }
}

impl Session {
    pub async fn open(server: Arc<Server>) -> Result<Self> {
        let mut driver = server.endpoint.log_in().await?;
        let sql = "SELECT CONNECTION_ID() id, VERSION() version, @@max_allowed_packet packet, @@system_time_zone zone, \
                   @@sql_mode mode, FIND_IN_SET('IGNORE_SPACE', @@global.sql_mode) = 0 foreign_mode LIMIT 1";
        let facts = ask(&mut driver, sql).await?.ok_or_else(|| Error::failed("the server did not describe itself"))?;
        let thread = Thread::of(&mut driver, &server.endpoint, facts.number("id").unwrap_or(0)).await?;
        let mut session = Self {
            wire: Wire::new(driver, Watchdog::new(Arc::new(thread), server.config.stall_timeout)),
            flavor: *server.flavor.get_or_init(|| Flavor::of(&facts.text("version"))),
            max_packet: facts.number("packet").unwrap_or(1 << 20),
            system_zone: facts.text("zone"),
            user: Settings::default(),
            applied: Settings::default(),
            in_transaction: false,
            rolled_back: false,
            diagnostics: Diagnostics::default(),
            traces: Traces::default(),
            pace: Pace::default(),
            locking: Locking::default(),
            server,
        };
        // The driver always asks for IGNORE_SPACE, which makes names such as `count` and `position` reserved words.
        if facts.flag("foreign_mode") {
            let modes = facts.text("mode");
            let modes: Vec<&str> = modes.split(',').filter(|mode| *mode != "IGNORE_SPACE").collect();
            session.wire.execute(&format!("SET sql_mode = {}", DRIVER.dialect.quote_text(&modes.join(",")))).await?;
        }
        if let Some(zone) = &session.server.config.time_zone {
            let zone = if zone.eq_ignore_ascii_case("UTC") { "+00:00" } else { zone };
            let set = session.wire.execute(&format!("SET time_zone = {}", DRIVER.dialect.quote_text(zone))).await;
            set.map_err(|failure| {
                let error = failure.error.context("link option time_zone");
                error.with_hint("a server knows zone names once its time zone tables are loaded; '+08:00' always works")
            })?;
        }
        session.learn_settings().await?;
        Ok(session)
    }

    pub fn rules(&self) -> Dialect {
        Dialect {
            backslash_escapes: !self.user.has_mode("NO_BACKSLASH_ESCAPES"),
            double_quoted_strings: !self.user.has_mode("ANSI_QUOTES"),
            ..DRIVER.dialect
        }
    }

    /// Reads the user's settings, which must be the ones applied. Returns the character set that the user chose, if
    /// that had to be undone: all of xdb's text is UTF-8, and any other choice would garble it.
    pub async fn learn_settings(&mut self) -> Result<Option<String>> {
        let guard = if self.server.config.read_only { "SET SESSION TRANSACTION READ ONLY; " } else { "" };
        let isolation = self.flavor.isolation_variable();
        let has_idle_limits = self.flavor.mariadb && self.flavor.version >= (10, 3);
        let idle_limits = IDLE_TRANSACTION_LIMITS.iter().filter(|_| has_idle_limits);
        let idle_limits: String = idle_limits.map(|name| format!("@@{name} {name}, ")).collect();
        let sql = format!(
            "{guard}SELECT {idle_limits}@@{isolation} isolation_level, @@sql_mode mode, @@time_zone zone, \
             @@autocommit autocommit, @@max_error_count warnings, @@net_write_timeout timeout, \
             @@wait_timeout idle, @@sql_select_limit most, \
             @@character_set_client sent, @@character_set_connection parsed, @@character_set_results received LIMIT 1"
        );
        let record = self.wire.record(&sql).await?;
        let charsets = ["sent", "parsed", "received"].map(|name| record.text(name));
        if let Some(other) = charsets.into_iter().find(|charset| charset != "utf8mb4") {
            let repaired = self.wire.record(&format!("SET NAMES utf8mb4; {sql}")).await?;
            self.adopt(&repaired);
            return Ok(Some(other));
        }
        self.adopt(&record);
        Ok(None)
    }

    fn adopt(&mut self, record: &Record) {
        self.user = Settings {
            sql_mode: record.text("mode"),
            time_zone: record.text("zone"),
            autocommit: record.flag("autocommit"),
            max_error_count: record.number("warnings").unwrap_or(0),
            net_write_timeout: record.number("timeout").unwrap_or(LONGEST_TIMEOUT),
            wait_timeout: record.number("idle").unwrap_or(SHORTEST_IDLE_TIMEOUT),
            idle_transaction_limits: IDLE_TRANSACTION_LIMITS.map(|name| record.number(name).unwrap_or(0)),
            isolation: record.text("isolation_level"),
            sql_select_limit: record.number("most").unwrap_or(u64::MAX),
        };
        self.applied = self.user.clone();
    }

    pub async fn settle_for(&mut self, purpose: Purpose) -> Result<()> {
        let wanted = self.settings_for(purpose);
        if wanted != self.applied {
            let pairs = wanted.assignments(self.flavor).into_iter().zip(self.applied.assignments(self.flavor));
            let changes: Vec<String> = pairs.filter(|(new, old)| new != old).map(|(new, _)| new).collect();
            self.wire.execute(&format!("SET SESSION {}", changes.join(", "))).await?;
            self.applied = wanted;
        }
        // xdb's own statements may leave warnings too.
        self.diagnostics.stale |= !matches!(purpose, Purpose::User | Purpose::Browsing);
        Ok(())
    }

    pub fn settings_for(&self, purpose: Purpose) -> Settings {
        let mut settings = self.user.clone();
        if purpose == Purpose::User {
            return settings;
        }
        settings.net_write_timeout = LONGEST_TIMEOUT;
        if purpose == Purpose::Browsing {
            return settings;
        }
        settings.sql_select_limit = u64::MAX;
        settings.wait_timeout = settings.wait_timeout.max(SHORTEST_IDLE_TIMEOUT);
        settings.idle_transaction_limits = [0; 3];
        // A server that cannot send to xdb is not idle, so silence takes both limits.
        if let Some(seconds) = self.locking.silence_seconds {
            settings.wait_timeout = seconds;
            settings.net_write_timeout = seconds;
        }
        // The one level shows rows that may never commit, and the other makes a plain read lock the application's.
        if [READ_UNCOMMITTED, "SERIALIZABLE"].contains(&settings.isolation.as_str()) {
            settings.isolation = "REPEATABLE-READ".to_owned();
        }
        if self.flavor.mariadb {
            settings.max_error_count = settings.max_error_count.max(FEWEST_WARNINGS);
        }
        // xdb's own reads must not open a transaction that nobody ends. Turning autocommit on would commit one.
        settings.autocommit = !self.in_transaction || self.applied.autocommit;
        if let Purpose::Writing { instants } = purpose {
            let kept = SYNTAX_MODES.into_iter().filter(|mode| self.user.has_mode(mode));
            settings.sql_mode = kept.chain([WRITE_MODE]).collect::<Vec<_>>().join(",");
            // Only where it is needed, since defaults and triggers take their NOW() from the zone too.
            if instants {
                settings.time_zone = "+00:00".to_owned();
            }
            // MySQL keeps enough by default, and wants a privilege for this.
            if self.flavor.mariadb {
                settings.max_error_count = MAX_WARNINGS;
            }
        }
        settings
    }

    /// The driver hides the protocol's flag, and MySQL has no variable for it.
    pub async fn learn_transaction(&mut self) -> Result<()> {
        self.in_transaction = if self.flavor.mariadb {
            self.wire.record("SELECT @@in_transaction inside LIMIT 1").await?.flag("inside")
        } else if self.applied.autocommit {
            !self.fails_with("SAVEPOINT xdb_probe; RELEASE SAVEPOINT xdb_probe", UNKNOWN_SAVEPOINT).await?
        } else {
            let probe = format!("SET @@{0} = @@{0}", self.flavor.isolation_variable());
            self.fails_with(&probe, TRANSACTION_IN_PROGRESS).await?
        };
        Ok(())
    }

    async fn fails_with(&mut self, sql: &str, number: u16) -> Result<bool> {
        match self.wire.execute(sql).await {
            Ok(_) => Ok(false),
            Err(failure) if failure.is_refusal() => Ok(failure.is(&[number])),
            Err(failure) => Err(failure.error),
        }
    }

    /// Ends one of xdb's own calls. A deadlock, among other errors, takes the whole transaction with it.
    pub async fn conclude<T>(&mut self, attempt: Attempt<T>) -> Result<T> {
        let may_end = |failure: &Failure| failure.is_refusal() && failure.error.kind() != Kind::BadRow;
        if self.in_transaction && attempt.as_ref().is_err_and(may_end) {
            self.learn_transaction().await?;
            self.rolled_back = !self.in_transaction;
        }
        Ok(attempt?)
    }

    /// Work that went on after the server's rollback would commit by itself.
    pub fn check_not_rolled_back(&self) -> Result<()> {
        if self.rolled_back {
            return Err(Error::new(Kind::Transient, "the server rolled the whole transaction back after an error"));
        }
        Ok(())
    }

    pub async fn step(&mut self, step: Transaction) -> Result<()> {
        if matches!(step, Transaction::Begin | Transaction::Rollback) {
            self.rolled_back = false;
        }
        self.check_not_rolled_back()?;
        // A transaction keeps the isolation level and the limits that it starts with.
        let own = self.settings_for(Purpose::Own);
        let needs_settings = self.applied.wait_timeout < own.wait_timeout || self.applied.isolation != own.isolation;
        if step == Transaction::Begin && needs_settings {
            self.settle_for(Purpose::Own).await?;
        }
        // START TRANSACTION would release the user's table locks.
        let by_autocommit = step == Transaction::Begin && self.traces.table_locks;
        let sql = match step {
            Transaction::Begin if by_autocommit => "SET autocommit = 0".to_owned(),
            Transaction::Begin => "START TRANSACTION".to_owned(),
            Transaction::Commit => "COMMIT AND NO CHAIN NO RELEASE".to_owned(),
            Transaction::Rollback => "ROLLBACK AND NO CHAIN NO RELEASE".to_owned(),
            Transaction::Savepoint(level) => format!("SAVEPOINT xdb_{level}"),
            Transaction::Release(level) => format!("RELEASE SAVEPOINT xdb_{level}"),
            Transaction::RollbackTo(level) => format!("ROLLBACK TO xdb_{level}; RELEASE SAVEPOINT xdb_{level}"),
        };
        let mut attempt = self.wire.execute(&sql).await;
        if step == Transaction::Commit {
            attempt = attempt.map_err(failure::of_commit);
        }
        self.conclude(attempt).await?;
        self.applied.autocommit &= !by_autocommit;
        match step {
            Transaction::Begin => self.in_transaction = true,
            Transaction::Commit | Transaction::Rollback => {
                self.in_transaction = false;
                self.lift_lock_limits().await;
            }
            _ => {}
        }
        Ok(())
    }
}
