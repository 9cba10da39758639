//! Driver sessions. A session holds a pool of sockets to every node, and all of a link's connections share it.
//! The protocol ties `USE` to a socket, so there is one session for each keyspace that is in use.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use async_trait::async_trait;
use scylla::client::PoolSize;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{ExecutionError, TranslationError};
use scylla::policies::address_translator::{AddressTranslator, UntranslatedPeer};
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::response::query_result::QueryResult;
use scylla::response::{PagingState, PagingStateResponse};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};
use tokio::sync::{Mutex, Semaphore};

use super::authenticator::with_password_command;
use super::clock::Clock;
use super::dialect::quote;
use super::failure::{self, Retries};
use super::options::{Host, UrlOptions};
use super::tls::SslMode;
use super::version;
use crate::connector::{LinkConfig, Secret, SqlLog};
use crate::error::{Error, Kind, Result};

const CASE_SENSITIVE: bool = true;
const WRITES_PER_NODE: usize = 32;
const MAX_WRITES: usize = 256;
/// A node that answers keepalives ends every request itself, well within this.
const LONGEST_REQUEST: Duration = Duration::from_secs(600);
/// Nodes of different versions may never agree on the schema.
const LONGEST_SCHEMA_WAIT: Duration = Duration::from_secs(20);

pub struct Sessions {
    pub config: LinkConfig,
    pub options: UrlOptions,
    by_keyspace: Mutex<HashMap<Option<String>, Arc<Cluster>>>,
}

pub struct Cluster {
    /// Send only prepared statements through this directly. The methods of `Cluster` send the others, and log them.
    pub session: Session,
    sql_log: SqlLog,
    pub keyspace: Option<String>,
    /// This limits the writes in flight, for all channels together.
    pub write_slots: Arc<Semaphore>,
    pub max_in_flight: usize,
    /// The time of the fastest page so far is about the network's round trip.
    pub fastest_page_micros: AtomicUsize,
    prepared: Mutex<HashMap<(String, String), PreparedStatement>>,
}

impl Sessions {
    pub fn new(config: LinkConfig) -> Result<Self> {
        Ok(Self { options: UrlOptions::parse(&config.url)?, config, by_keyspace: Mutex::default() })
    }

    pub async fn get(&self, keyspace: Option<&str>) -> Result<Arc<Cluster>> {
        let key = keyspace.map(str::to_owned);
        let mut open = self.by_keyspace.lock().await;
        if let Some(cluster) = open.get(&key).filter(|cluster| cluster.is_connected()) {
            return Ok(cluster.clone());
        }
        let connect_timeout = self.config.connect_timeout;
        let live_nodes = open.values().flat_map(|cluster| cluster.connected_nodes()).collect();
        let opening = Box::pin(self.open(keyspace, live_nodes));
        let cluster = tokio::time::timeout(connect_timeout, opening).await.map_err(|_| {
            let waited = humantime::format_duration(connect_timeout);
            Error::new(Kind::Disconnected, format_args!("cannot connect: no answer within {waited}"))
        })?;
        let cluster = Arc::new(cluster?);
        open.insert(key, cluster.clone());
        Ok(cluster)
    }

    /// `live_nodes` are those that the link's other sessions reach. The hosts of the URL may have gone down since.
    async fn open(&self, keyspace: Option<&str>, live_nodes: BTreeSet<SocketAddr>) -> Result<Cluster> {
        let contacts = self.contact_points().await?;
        let mut builder = self.builder(&contacts);
        // The driver does not translate the address of a contact point.
        if self.options.address_map.is_empty() {
            builder = builder.known_nodes_addr(live_nodes.iter().filter(|node| !contacts.contains(node)));
        }
        let host_names: Vec<&str> = self.options.hosts.iter().map(|host| host.name.as_str()).collect();
        let tls = self.options.tls.client_config(&host_names)?;
        let session = match builder.clone().tls_context(tls).build().await {
            Err(_) if self.options.tls.mode() == SslMode::Prefer => builder.build().await,
            session => session,
        };
        let session = session.map_err(failure::of_connect)?;
        let local_dc = self.local_dc(&session, &contacts)?;
        session.get_default_execution_profile_handle().clone().map_to_another_profile(self.profile(local_dc));
        if let Some(keyspace) = keyspace {
            self.config.sql_log.record(&format!("USE {}", quote(keyspace)));
            session.use_keyspace(keyspace, CASE_SENSITIVE).await.map_err(failure::of_use)?;
        }
        let automatic = (WRITES_PER_NODE * session.get_cluster_state().get_nodes_info().len()).clamp(1, MAX_WRITES);
        let max_in_flight = self.options.max_in_flight.map_or(automatic, NonZeroUsize::get);
        let cluster = Cluster {
            session,
            sql_log: self.config.sql_log.clone(),
            keyspace: keyspace.map(str::to_owned),
            write_slots: Arc::new(Semaphore::new(max_in_flight)),
            max_in_flight,
            fastest_page_micros: usize::MAX.into(),
            prepared: Mutex::default(),
        };
        version::check_minimum(&cluster).await?;
        Ok(cluster)
    }

    /// One host that resolves is enough.
    async fn contact_points(&self) -> Result<Vec<SocketAddr>> {
        let mut contacts = Vec::new();
        let mut last_error = String::new();
        for host in &self.options.hosts {
            match host.resolve().await {
                Ok(addresses) => contacts.extend(addresses),
                Err(error) => last_error = format!("cannot connect to {}: {error}", host.name),
            }
        }
        if contacts.is_empty() { Err(Error::new(Kind::Disconnected, last_error)) } else { Ok(contacts) }
    }

    fn builder(&self, contacts: &[SocketAddr]) -> SessionBuilder {
        let Self { options, config, .. } = self;
        let mut builder = SessionBuilder::new()
            .known_nodes_addr(contacts)
            // This leaves time for the next contact point when one is silent.
            .connection_timeout(config.connect_timeout / contacts.len().clamp(1, 3) as u32)
            .keepalive_interval(config.stall_timeout / 4)
            .keepalive_timeout(config.stall_timeout)
            .fetch_full_schema_metadata(false)
            .timestamp_generator(Arc::new(Clock))
            .default_execution_profile_handle(self.profile(None).into_handle());
        if let Some(user) = &options.user {
            builder = builder.user(user, config.password.as_ref().map_or("", Secret::expose));
            builder = with_password_command(builder, user, config);
        }
        if let Some(count) = options.connections_per_host {
            builder = builder.pool_size(PoolSize::PerHost(count));
        }
        if !options.address_map.is_empty() {
            builder = builder.address_translator(Arc::new(AddressMap(options.address_map.clone())));
        }
        builder
    }

    /// The driver's own retries are off: they have no pauses, and would write a list twice under one timestamp.
    fn profile(&self, local_dc: Option<String>) -> ExecutionProfile {
        let mut balancing = DefaultPolicy::builder();
        if let Some(name) = local_dc {
            balancing = balancing.prefer_datacenter(name);
        }
        ExecutionProfile::builder()
            .consistency(Consistency::LocalQuorum)
            .request_timeout(Some(LONGEST_REQUEST.max(self.config.stall_timeout)))
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()))
            .load_balancing_policy(balancing.build())
            .build()
    }

    /// `LOCAL_QUORUM` reads see `LOCAL_QUORUM` writes only if both go to one data centre.
    fn local_dc(&self, session: &Session, contacts: &[SocketAddr]) -> Result<Option<String>> {
        let state = session.get_cluster_state();
        let names = state.replica_locator().datacenter_names();
        let choices = format!("the data centres are {}", names.join(", "));
        let at = |contact: &SocketAddr| state.get_nodes_info().iter().find(|node| node.address.ip() == contact.ip());
        match &self.options.local_dc {
            Some(name) if names.contains(name) => Ok(Some(name.clone())),
            Some(name) => {
                Err(Error::failed(format_args!("local_dc: there is no data centre {name}")).with_hint(choices))
            }
            None if names.len() <= 1 => Ok(None),
            None => match contacts.iter().find_map(at) {
                Some(node) => Ok(node.datacenter.clone()),
                None => Err(Error::failed(
                    "the cluster has several data centres, so the link's URL must choose one with local_dc",
                )
                .with_hint(choices)),
            },
        }
    }
}

impl Cluster {
    pub fn is_connected(&self) -> bool {
        self.session.get_cluster_state().get_nodes_info().iter().any(|node| node.is_connected())
    }

    fn connected_nodes(&self) -> Vec<SocketAddr> {
        let state = self.session.get_cluster_state();
        let nodes = state.get_nodes_info().iter().filter(|node| node.is_connected());
        nodes.map(|node| SocketAddr::new(node.address.ip(), node.address.port())).collect()
    }

    /// A node that has just restarted may answer before it knows the newest tables. This waits for it, and returns
    /// whether a request that found something missing is worth sending again.
    pub async fn await_schema(&self) -> bool {
        if self.session.get_cluster_state().get_nodes_info().len() <= 1 {
            return false;
        }
        // Without agreement the second answer stands, whatever it is.
        let _ = tokio::time::timeout(LONGEST_SCHEMA_WAIT, Box::pin(self.session.await_schema_agreement())).await;
        true
    }

    pub async fn query_unpaged(&self, cql: &str) -> Result<QueryResult, ExecutionError> {
        self.sql_log.record(cql);
        self.session.query_unpaged(cql, ()).await
    }

    /// The query is logged only when its first page is requested.
    pub async fn query_page(
        &self,
        statement: Statement,
        position: PagingState,
    ) -> Result<(QueryResult, PagingStateResponse), ExecutionError> {
        if position.as_bytes_slice().is_none() {
            self.sql_log.record(&statement.contents);
        }
        self.session.query_single_page(statement, (), position).await
    }

    /// A prepared statement is logged here, and not each time that it runs.
    pub async fn prepare(&self, cql: &str) -> Result<PreparedStatement> {
        self.sql_log.record(cql);
        let mut retries = Retries::default();
        loop {
            match self.session.prepare(cql).await {
                Ok(statement) => return Ok(statement),
                Err(error) => retries.pause(failure::of_prepare(error)).await?,
            }
        }
    }

    /// A prepared statement remembers where the key is. So `signature` tells apart tables that have had the same name.
    pub async fn prepare_cached(&self, cql: &str, signature: &str) -> Result<PreparedStatement> {
        let key = (cql.to_owned(), signature.to_owned());
        if let Some(statement) = self.prepared.lock().await.get(&key) {
            return Ok(statement.clone());
        }
        let statement = self.prepare(cql).await?;
        self.prepared.lock().await.insert(key, statement.clone());
        Ok(statement)
    }
}

pub fn consistency(level: Option<&str>) -> Result<Consistency> {
    Ok(match level {
        None | Some("LOCAL_QUORUM") => Consistency::LocalQuorum,
        Some("ANY") => Consistency::Any,
        Some("ONE") => Consistency::One,
        Some("TWO") => Consistency::Two,
        Some("THREE") => Consistency::Three,
        Some("QUORUM") => Consistency::Quorum,
        Some("ALL") => Consistency::All,
        Some("LOCAL_ONE") => Consistency::LocalOne,
        Some("EACH_QUORUM") => Consistency::EachQuorum,
        Some(other) => return Err(Error::usage(format_args!("unknown consistency level {other}"))),
    })
}

/// A node that the map leaves out is reached at the address that it announces.
struct AddressMap(Vec<(IpAddr, Host)>);

#[async_trait]
impl AddressTranslator for AddressMap {
    async fn translate_address(&self, peer: &UntranslatedPeer) -> Result<SocketAddr, TranslationError> {
        let announced = peer.untranslated_address();
        let Some((_, host)) = self.0.iter().find(|(ip, _)| *ip == announced.ip()) else { return Ok(announced) };
        let addresses = host.resolve().await.map_err(|error| TranslationError::IoError(Arc::new(error)))?;
        addresses.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or(TranslationError::NoRuleForAddress(announced))
    }
}
