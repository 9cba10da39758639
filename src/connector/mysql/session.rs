//! One connection's state, with the user's settings and xdb's overrides of them.
//!
//! xdb's own work needs other settings than the user's. They are changed when the purpose changes, not after each
//! call, so a loop of small chunks pays no round trips for them, and the user's next statement never sees them.

use std::collections::HashMap;
use std::sync::Arc;

use super::client::{Client, query_all_unwatched};
use super::diagnostics::Diagnostics;
use super::dialect::DIALECT;
use super::engine::StorageEngine;
use super::flavor::Flavor;
use super::insert_size::InsertSizer;
use super::json::Parser;
use super::method::Methods;
use super::remote::ServerThread;
use super::server::Server;
use super::session_changes::SessionChanges;
use super::settings::{
    ENGINE_SHORTCUTS, LONGEST_TIMEOUT, MIN_ERROR_COUNT, READ_UNCOMMITTED, SHORTEST_IDLE_TIMEOUT, Settings,
};
use crate::connector::{TablePath, Watchdog};
use crate::error::{Error, Result};
use crate::syntax::Dialect;

/// Under this mode, a value that does not fit is an error in any row of any engine, and any other is accepted.
const WRITE_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES";

/// These decide how the user's own upsert clause is read, so a write keeps them.
const SYNTAX_MODES: [&str; 5] =
    ["ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE", "SIMULTANEOUS_ASSIGNMENT"];

const MAX_ERROR_COUNT: u64 = 65_535;

/// What the connection is about to do, which decides its settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    UserStatement,
    /// The user's query, whose rows may wait behind a pager.
    UserQuery,
    /// xdb's reads and statements. They may hold the user's filter, so its zone and `sql_mode` stay.
    Internal,
    Write {
        has_timestamps: bool,
    },
}

/// The timeouts of a transaction that locks the application's rows.
#[derive(Default)]
pub struct LockTimeouts {
    /// The server ends the connection once xdb has been silent for this long.
    pub silence_seconds: Option<u64>,
    /// The session's own `innodb_lock_wait_timeout`, while another is in force.
    pub saved_wait_seconds: Option<u64>,
}

pub struct Session {
    pub client: Client,
    pub server: Arc<Server>,
    pub flavor: Flavor,
    pub max_packet: usize,
    pub system_zone: String,
    /// The settings that the user's statements run under.
    pub user_settings: Settings,
    /// The settings that the server has now.
    pub applied_settings: Settings,
    pub in_transaction: bool,
    /// xdb began the transaction, and no statement of the user's runs in it.
    pub owns_transaction: bool,
    /// The server ended the transaction after an error, and the caller has not yet rolled back.
    pub rolled_back: bool,
    /// The last write went to a view, whose tables the account may not be able to see.
    pub wrote_to_view: bool,
    pub diagnostics: Diagnostics,
    pub changes: SessionChanges,
    pub insert_sizer: InsertSizer,
    pub methods: Methods,
    /// The first write of JSON to MySQL finds this out.
    pub json_parser: Option<Parser>,
    pub lock_timeouts: LockTimeouts,
    /// Whether the binary log records statements. It is `None` again after each statement of the user's.
    pub logs_statements: Option<bool>,
    /// The limit on a statement's time that the server or the account gave this session.
    inherited_time_limit: f64,
    /// Each table's engine, as it was when the table was last described.
    pub engines: HashMap<TablePath, StorageEngine>,
    /// The server refused xdb's own work for being read-only. After a switchover, a new connection reaches another.
    pub found_read_only: bool,
}

impl Session {
    pub async fn open(server: Arc<Server>) -> Result<Self> {
        let sql_log = &server.config.sql_log;
        let mut connection = server.endpoint.log_in().await?;
        let sql = format!(
            "{ENGINE_SHORTCUTS}; SELECT CONNECTION_ID() id, VERSION() version, @@max_allowed_packet packet, \
             @@system_time_zone zone, @@local_infile local_infile LIMIT 1"
        );
        let mut records = query_all_unwatched(&mut connection, sql_log, &sql).await?;
        let facts =
            records.pop().ok_or_else(|| Error::failed("the server returned no row when asked for its version"))?;
        let shortcuts = records.iter().filter_map(|record| Some((record.at(0)?, false))).collect();
        let flavor = Flavor::parse(&facts.text("version"));
        flavor.check_supported()?;
        let id = facts.number("id").unwrap_or(0);
        let thread = ServerThread::identify(&mut connection, &server.endpoint, sql_log, id).await?;
        let watchdog = Watchdog::new(Arc::new(thread), server.config.stall_timeout);
        let mut session = Self {
            methods: Methods::new(flavor, connection.offers, &facts.text("version"), facts.flag("local_infile")),
            client: Client::new(connection, watchdog, sql_log.clone()),
            flavor: *server.flavor.get_or_init(|| flavor),
            max_packet: facts.number("packet").unwrap_or(1 << 20),
            system_zone: facts.text("zone"),
            user_settings: Settings { shortcuts, ..Settings::default() },
            applied_settings: Settings::default(),
            in_transaction: false,
            owns_transaction: false,
            rolled_back: false,
            wrote_to_view: false,
            diagnostics: Diagnostics::default(),
            changes: SessionChanges::default(),
            insert_sizer: InsertSizer::default(),
            json_parser: None,
            lock_timeouts: LockTimeouts::default(),
            logs_statements: None,
            inherited_time_limit: 0.0,
            engines: HashMap::new(),
            found_read_only: false,
            server,
        };
        if let Some(zone) = &session.server.config.time_zone {
            let zone = if zone.eq_ignore_ascii_case("UTC") { "+00:00" } else { zone };
            let set = session.client.execute(&format!("SET time_zone = {}", DIALECT.quote_text(zone))).await;
            set.map_err(|failure| {
                let error = failure.error.context("link option time_zone");
                error.with_hint("use an offset such as '+08:00', or load the server's time zone tables")
            })?;
        }
        session.load_settings().await?;
        session.inherited_time_limit = session.user_settings.time_limit;
        Ok(session)
    }

    pub fn current_dialect(&self) -> Dialect {
        Dialect {
            backslash_escapes: !self.user_settings.has_mode("NO_BACKSLASH_ESCAPES"),
            double_quoted_strings: !self.user_settings.has_mode("ANSI_QUOTES"),
            ..DIALECT
        }
    }

    /// Reads the user's settings, which must be the ones applied. Returns the character set that the user chose, if
    /// that had to be undone: all of xdb's text is UTF-8, and any other choice would garble it.
    pub async fn load_settings(&mut self) -> Result<Option<String>> {
        let read_only = if self.server.config.read_only { "SET SESSION TRANSACTION READ ONLY; " } else { "" };
        let sql = format!("{read_only}{}", self.user_settings.select_sql(self.flavor));
        let mut record = self.client.query_row(&sql).await?;
        let other_charset = Settings::other_charset(&record);
        if other_charset.is_some() {
            record = self.client.query_row(&format!("SET NAMES utf8mb4; {sql}")).await?;
        }
        self.user_settings = self.user_settings.updated(&record);
        self.applied_settings = self.user_settings.clone();
        Ok(other_charset)
    }

    pub async fn apply_settings(&mut self, purpose: Purpose) -> Result<()> {
        if matches!(purpose, Purpose::UserStatement | Purpose::UserQuery) {
            (self.owns_transaction, self.logs_statements) = (false, None);
        } else {
            // xdb's own statements may leave warnings too.
            self.diagnostics.stale = true;
        }
        self.change_settings(self.settings_for(purpose), None).await
    }

    /// `assignment` sets one more variable in the same round trip.
    pub async fn change_settings(&mut self, wanted: Settings, assignment: Option<String>) -> Result<()> {
        if wanted != self.applied_settings || assignment.is_some() {
            let mut changes = wanted.changes_from(&self.applied_settings, self.flavor);
            changes.extend(assignment);
            self.client.execute(&format!("SET SESSION {}", changes.join(", "))).await?;
            self.applied_settings = wanted;
        }
        Ok(())
    }

    pub fn settings_for(&self, purpose: Purpose) -> Settings {
        let mut settings = self.user_settings.clone();
        if purpose == Purpose::UserStatement {
            return settings;
        }
        settings.net_write_timeout = LONGEST_TIMEOUT;
        if purpose == Purpose::UserQuery {
            return settings;
        }
        settings.sql_select_limit = u64::MAX;
        // The limit would count the time that a read waits for its destination. One that the user has set stays.
        if settings.time_limit == self.inherited_time_limit {
            settings.time_limit = 0.0;
        }
        settings.wait_timeout = settings.wait_timeout.max(SHORTEST_IDLE_TIMEOUT);
        settings.idle_transaction_limits = [0; 3];
        settings.shortcuts.iter_mut().for_each(|(_, is_on)| *is_on = false);
        // A server that is blocked while it sends to xdb is not idle, so both timeouts are needed.
        if let Some(seconds) = self.lock_timeouts.silence_seconds {
            settings.wait_timeout = seconds;
            settings.net_write_timeout = seconds;
        }
        // The first level shows rows that may never commit. The second makes a read lock the application's rows.
        if [READ_UNCOMMITTED, "SERIALIZABLE"].contains(&settings.isolation.as_str()) {
            settings.isolation = "REPEATABLE-READ".to_owned();
        }
        if self.flavor.mariadb {
            settings.max_error_count = settings.max_error_count.max(MIN_ERROR_COUNT);
        }
        // xdb's own reads must not open a transaction that nobody ends. Turning autocommit on would commit one.
        settings.autocommit = !self.in_transaction || self.applied_settings.autocommit;
        if let Purpose::Write { has_timestamps } = purpose {
            let kept = SYNTAX_MODES.into_iter().filter(|mode| self.user_settings.has_mode(mode));
            settings.sql_mode = kept.chain([WRITE_MODE]).collect::<Vec<_>>().join(",");
            // Without it, MariaDB answers one duplicate in a new table by dropping the earlier rows, with no warning.
            settings.unique_checks = true;
            // The zone changes only where it must, since defaults and triggers take their NOW() from it too.
            if has_timestamps {
                settings.time_zone = "+00:00".to_owned();
            }
            // MySQL keeps enough warnings by default, and needs a privilege for this setting.
            if self.flavor.mariadb {
                settings.max_error_count = MAX_ERROR_COUNT;
            }
        }
        settings
    }

    pub async fn selected_database(&mut self) -> Result<Option<String>> {
        Ok(self.client.query_row("SELECT DATABASE() LIMIT 1").await?.at(0))
    }
}
