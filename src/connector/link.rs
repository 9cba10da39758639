//! A named database and the one connection that it keeps. Further connections get that one's settings by value.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::login::Login;
use super::{
    Capabilities, Connection, Connector, Driver, Lease, LinkSpec, Read, Remote, RowSink, Secret, SessionState, Spool,
    SqlLog, SqlRenderer, Table, TablePath,
};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::syntax::{Dialect, Name};

/// A connection that has been idle for longer is checked before use: a statement sent down a dead one would have
/// an unknown outcome.
const TRUSTED_IDLE: Duration = Duration::from_millis(100);

pub(super) type Slot = Option<(Box<dyn Connection>, Instant)>;

pub struct Link {
    pub name: String,
    /// The link as it was declared.
    pub spec: LinkSpec,
    /// The URL without its parameters, and with what a service or an option file adds to the place.
    location: String,
    shared: Arc<Shared>,
    main: Arc<tokio::sync::Mutex<Slot>>,
    known: Mutex<Known>,
}

/// What a link has in common with its forks.
struct Shared {
    login: Mutex<Login>,
    /// The tasks that are killing abandoned connections on the server.
    kills: Mutex<Vec<JoinHandle<Result<()>>>>,
    /// The abandoned connections whose end the server did not confirm.
    unconfirmed: Arc<Mutex<Vec<Arc<dyn Remote>>>>,
}

impl Shared {
    fn new(login: Login) -> Arc<Self> {
        Arc::new(Self { login: Mutex::new(login), kills: Mutex::default(), unconfirmed: Arc::default() })
    }
}

/// What outlives the main connection.
#[derive(Default)]
struct Known {
    dialect: Option<Dialect>,
    state: Option<SessionState>,
    /// The user has run a statement since `state` was recorded.
    state_may_be_stale: bool,
    in_transaction: bool,
    lost_transaction: bool,
    lost_data: Option<String>,
    left_behind: Option<String>,
}

impl Link {
    /// Checks the URL. Nothing connects until the first use.
    pub fn new(name: &str, mut spec: LinkSpec) -> Result<Arc<Self>> {
        spec.config.sql_log = SqlLog::for_link(name);
        let mut config = spec.config.clone();
        let completed = (spec.driver.logins.complete)(&mut config).map_err(|error| error.on_link(name))?;
        let location = completed.unwrap_or_else(|| spec.config.url.split('?').next().unwrap_or_default().to_owned());
        let login = Login::new(spec.driver, config).map_err(|error| error.on_link(name))?;
        Ok(Arc::new(Self {
            name: name.to_owned(),
            spec,
            location,
            shared: Shared::new(login),
            main: Arc::default(),
            known: Mutex::default(),
        }))
    }

    /// The same link with the same settings, on a connection of its own.
    pub fn fork(&self) -> Arc<Self> {
        self.fork_with(self.shared.clone())
    }

    /// A fork for work that runs beside this link's. It waits only for the connections that it has killed itself.
    pub fn fork_independent(&self) -> Arc<Self> {
        let login = lock(&self.shared.login).clone();
        self.fork_with(Shared::new(login))
    }

    fn fork_with(&self, shared: Arc<Shared>) -> Arc<Self> {
        let state = self.state().map(|state| SessionState { private: None, ..state });
        let known = Known { dialect: Some(self.dialect()), state, ..Known::default() };
        Arc::new(Self {
            name: self.name.clone(),
            spec: self.spec.clone(),
            location: self.location.clone(),
            shared,
            main: Arc::default(),
            known: Mutex::new(known),
        })
    }

    pub fn driver(&self) -> &'static Driver {
        self.spec.driver
    }

    pub fn capabilities(&self) -> &'static Capabilities {
        &self.spec.driver.capabilities
    }

    pub fn take_notices(&self) -> Vec<String> {
        self.connector().take_notices()
    }

    pub fn renderer(&self) -> Box<dyn SqlRenderer> {
        self.connector().renderer(self.dialect())
    }

    /// The database's file, if it is a file that a reader and a writer cannot both hold.
    pub fn exclusive_file(&self) -> Option<PathBuf> {
        self.connector().exclusive_file()
    }

    /// See [`Connector::file_store`].
    pub fn file_store(&self) -> Option<Arc<super::lake::Store>> {
        self.connector().file_store()
    }

    fn connector(&self) -> Arc<dyn Connector> {
        lock(&self.shared.login).connector.clone()
    }

    /// Where the link points, with no secret in it. Journals hold this text, so it must never change for a link that
    /// a release accepted.
    pub fn address(&self) -> String {
        match (self.exclusive_file(), &self.spec.config.ssh) {
            (Some(file), _) => file.display().to_string(),
            (None, Some(ssh)) => format!("ssh {ssh} {}", self.location),
            (None, None) => self.location.clone(),
        }
    }

    /// Whether the two links name one host or file. One server can have other names, which this does not see.
    pub fn same_place(&self, other: &Self) -> bool {
        self.place() == other.place()
    }

    /// A host is taken to be the same one from every machine, except that each machine has its own loopback address.
    fn place(&self) -> String {
        let address = self.address();
        let host = address.split_once("://").and_then(|(_, rest)| rest.rsplit('@').next()?.split('/').next());
        let host = host.unwrap_or(&address);
        let is_loopback = ["localhost", "127.", "[::1]"].iter().any(|start| host.starts_with(start));
        match &self.spec.config.ssh {
            Some(ssh) if is_loopback => format!("{} {host}", ssh.host()),
            _ => host.to_owned(),
        }
    }

    /// The server's rules if it has been asked, and otherwise its driver's.
    pub fn dialect(&self) -> Dialect {
        lock(&self.known).dialect.unwrap_or(self.driver().dialect)
    }

    /// Whether the user has a transaction open.
    pub fn in_transaction(&self) -> bool {
        lock(&self.known).in_transaction
    }

    /// Whether a connection was lost inside a transaction, and no `ROLLBACK` has acknowledged it.
    pub fn lost_transaction(&self) -> bool {
        lock(&self.known).lost_transaction
    }

    pub fn forget_lost_transaction(&self) {
        let mut known = lock(&self.known);
        known.lost_transaction = false;
        known.lost_data = None;
    }

    pub fn state(&self) -> Option<SessionState> {
        lock(&self.known).state.clone()
    }

    /// Records the main connection's settings, for the connections that come after it.
    pub async fn remember_state(self: &Arc<Self>) -> Result<()> {
        let state = self.main().await?.capture_state().await?;
        let mut known = lock(&self.known);
        known.state = Some(state);
        known.state_may_be_stale = false;
        Ok(())
    }

    /// Any statement can change a setting, through a function or a trigger, without looking as if it did.
    pub fn mark_state_stale(&self) {
        lock(&self.known).state_may_be_stale = true;
    }

    /// Call it before work that may open more connections.
    pub async fn refresh_state(self: &Arc<Self>) -> Result<()> {
        let is_stale = lock(&self.known).state_may_be_stale;
        if is_stale { self.remember_state().await } else { Ok(()) }
    }

    /// Continues on a new connection, with settings that were recorded earlier.
    pub async fn adopt_state(self: &Arc<Self>, mut state: SessionState) -> Result<()> {
        *self.main.lock().await = None;
        {
            let mut known = lock(&self.known);
            known.left_behind = state.private.take();
            known.state = Some(state);
        }
        // The settings may change the quoting rules, which only a connection can tell.
        self.main().await.map(drop)
    }

    /// What the adopted settings' own connection had, and this one lacks.
    pub fn left_behind(&self) -> Option<String> {
        lock(&self.known).left_behind.clone()
    }

    /// What only the main connection can see, if anything.
    pub fn private_data(&self) -> Option<String> {
        let known = lock(&self.known);
        if known.in_transaction {
            Some("an open transaction".to_owned())
        } else {
            known.state.as_ref()?.private.clone()
        }
    }

    pub fn set_password(&self, password: Secret) -> Result<()> {
        let mut login = lock(&self.shared.login);
        *login = login.with_password(password)?;
        Ok(())
    }

    /// Names this link in an error.
    pub fn with_link_name(&self, error: Error) -> Error {
        error.on_link(&self.name)
    }

    pub fn path(&self, database: Option<&Name>, table: &Name) -> TablePath {
        let dialect = self.dialect();
        TablePath { database: database.map(|name| dialect.resolve(name)), name: dialect.resolve(table) }
    }

    /// The link's own connection, opened or reopened if need be. Waits while another lease holds it.
    pub async fn main(self: &Arc<Self>) -> Result<Lease> {
        let mut slot = self.main.clone().lock_owned().await;
        if let Some((mut connection, idle_since)) = slot.take() {
            if idle_since.elapsed() < TRUSTED_IDLE || connection.ping().await.is_ok() {
                return Ok(Lease::new(self.clone(), connection, slot));
            }
            self.connection_lost();
        }
        self.report_loss()?;
        let connection = self.connect().await.map_err(|error| self.with_link_name(error))?;
        lock(&self.known).dialect = Some(connection.dialect());
        Ok(Lease::new(self.clone(), connection, slot))
    }

    /// Another connection with the link's settings. It closes with its lease.
    pub async fn extra(&self) -> Result<Lease> {
        self.fork().main().await
    }

    /// Waits until the server has ended every connection that this link and its forks abandoned. After `Ok`, none
    /// of them can still commit or hold a lock.
    pub async fn await_killed_connections(&self) -> Result<()> {
        let kills = std::mem::take(&mut *lock(&self.shared.kills));
        let mut outcome = Ok(());
        for kill in kills {
            outcome = outcome.and(kill.await.unwrap_or_else(|error| Err(Error::failed(error))));
        }
        outcome.map_err(|error| self.with_link_name(error))
    }

    /// Like [`Link::await_killed_connections`], but also asks again about each connection whose end was never confirmed.
    pub async fn confirm_all_killed(&self) -> Result<()> {
        // Whatever fails here is among the unconfirmed.
        let _ = self.await_killed_connections().await;
        let unconfirmed = std::mem::take(&mut *lock(&self.shared.unconfirmed));
        unconfirmed.into_iter().for_each(|remote| self.kill_on_server(remote));
        self.await_killed_connections().await
    }

    /// Returns the server's reason if it cannot run this query. A server with all of SQL is not asked.
    pub async fn query_refusal(self: &Arc<Self>, sql: &str) -> Result<Option<Error>> {
        if self.capabilities().relational_queries {
            return Ok(None);
        }
        let refusal = self.main().await?.query_refusal(sql).await?;
        Ok(refusal.map(|error| self.with_link_name(error)))
    }

    /// A missing table is an error that suggests the nearest name.
    pub async fn table(self: &Arc<Self>, path: &TablePath) -> Result<Table> {
        let mut connection = self.main().await?;
        if let Some(table) = connection.table(path).await? {
            return Ok(table);
        }
        let others = connection.tables(path.database.as_deref()).await.unwrap_or_default();
        Err(self.with_link_name(path.missing().suggesting(&path.name, others.iter().map(|(name, _)| name))))
    }

    /// Reads without holding the main connection while `out` is busy, so that any number of scans, and a writer,
    /// can use the link at once. Rows that only the main connection can see go through a temporary file.
    pub async fn scan(self: &Arc<Self>, read: &Read, out: &mut dyn RowSink) -> Result<()> {
        if self.private_data().is_none() {
            return self.extra().await?.read(read, out).await;
        }
        let mut spool = Spool::new()?;
        self.main().await?.read(read, &mut spool).await?;
        spool.replay()?.send_to(out).await
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let has_password = lock(&self.shared.login).has_password;
        if !has_password && let Some(password) = self.spec.stored_password()? {
            self.set_password(password)?;
        }
        let mut login = lock(&self.shared.login).clone();
        let is_first = !login.has_succeeded;
        let mut connection = login.connect().await?;
        if is_first {
            *lock(&self.shared.login) = login;
        }
        if let Some(state) = self.state() {
            connection.restore_state(&state).await?;
        }
        Ok(connection)
    }

    /// Without this error, a statement that was meant for a lost temporary table could change the real table of that name.
    fn report_loss(&self) -> Result<()> {
        let mut known = lock(&self.known);
        if known.lost_transaction {
            let error = Error::failed("the connection was lost inside a transaction, and the transaction with it");
            return Err(self.with_link_name(error.with_hint("run ROLLBACK to continue")));
        }
        match known.lost_data.take() {
            Some(what) => {
                Err(self.with_link_name(Error::failed(format_args!("the connection was lost, and with it {what}"))))
            }
            None => Ok(()),
        }
    }

    pub(super) fn connection_returned(&self, connection: &dyn Connection) {
        let mut known = lock(&self.known);
        known.dialect = Some(connection.dialect());
        known.in_transaction = connection.in_transaction();
    }

    pub(super) fn connection_abandoned(&self, connection: Box<dyn Connection>) {
        self.connection_lost();
        let remote = connection.remote();
        drop(connection);
        self.kill_on_server(remote);
    }

    fn kill_on_server(&self, remote: Arc<dyn Remote>) {
        let limit = self.spec.config.connect_timeout;
        let unconfirmed = self.shared.unconfirmed.clone();
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let kill = runtime.spawn(async move {
            let ended = tokio::time::timeout(limit, remote.terminate()).await;
            let silence = |_| Err(Error::failed("the server did not confirm that it ended the old connection"));
            ended.unwrap_or_else(silence).inspect_err(|_| lock(&unconfirmed).push(remote))
        });
        lock(&self.shared.kills).push(kill);
    }

    fn connection_lost(&self) {
        let mut known = lock(&self.known);
        known.lost_transaction = std::mem::take(&mut known.in_transaction);
        known.lost_data = known.state.as_mut().and_then(|state| state.private.take());
    }
}
