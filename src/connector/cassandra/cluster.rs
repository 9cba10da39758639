//! Driver sessions. A session holds a pool of sockets to every node, and all of a link's connections share it.
//! The protocol ties `USE` to a socket, so there is one session for each keyspace that is in use.

use std::collections::HashMap;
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
use scylla::errors::TranslationError;
use scylla::policies::address_translator::{AddressTranslator, UntranslatedPeer};
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::statement::Consistency;
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::{Mutex, Semaphore};

use super::address::{Address, Host};
use super::clock::Clock;
use super::failure::{self, Retries};
use super::tls::SslMode;
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Kind, Result};

const WRITES_PER_NODE: usize = 32;
const MAX_WRITES: usize = 256;
/// A node that answers keepalives ends every request itself, well within this.
const LONGEST_REQUEST: Duration = Duration::from_secs(600);

pub struct Sessions {
    pub config: LinkConfig,
    pub address: Address,
    by_keyspace: Mutex<HashMap<Option<String>, Arc<Cluster>>>,
}

pub struct Cluster {
    pub session: Session,
    pub keyspace: Option<String>,
    /// Room for writes in flight, for all channels together.
    pub write_slots: Arc<Semaphore>,
    pub max_in_flight: usize,
    /// The microseconds of the quickest page so far, which is about the network's round trip.
    pub quickest_page: AtomicUsize,
    prepared: Mutex<HashMap<(String, String), PreparedStatement>>,
}

impl Sessions {
    pub fn new(config: LinkConfig) -> Result<Self> {
        Ok(Self { address: Address::parse(&config.url)?, config, by_keyspace: Mutex::default() })
    }

    pub async fn get(&self, keyspace: Option<&str>) -> Result<Arc<Cluster>> {
        let key = keyspace.map(str::to_owned);
        let mut open = self.by_keyspace.lock().await;
        if let Some(cluster) = open.get(&key).filter(|cluster| cluster.is_connected()) {
            return Ok(cluster.clone());
        }
        let patience = self.config.connect_timeout;
        let cluster = tokio::time::timeout(patience, Box::pin(self.open(keyspace))).await.map_err(|_| {
            let waited = humantime::format_duration(patience);
            Error::new(Kind::Disconnected, format_args!("cannot connect: no answer within {waited}"))
        })?;
        let cluster = Arc::new(cluster?);
        open.insert(key, cluster.clone());
        Ok(cluster)
    }

    async fn open(&self, keyspace: Option<&str>) -> Result<Cluster> {
        let contacts = self.contact_points().await?;
        let builder = self.builder(&contacts);
        let tls = self.address.tls.client_config(&self.address.hosts)?;
        let session = match builder.clone().tls_context(tls).build().await {
            Err(_) if self.address.tls.mode() == SslMode::Prefer => builder.build().await,
            session => session,
        };
        let session = session.map_err(failure::of_connect)?;
        let local_dc = self.local_dc(&session, &contacts)?;
        session.get_default_execution_profile_handle().clone().map_to_another_profile(self.profile(local_dc));
        if let Some(keyspace) = keyspace {
            session.use_keyspace(keyspace, true).await.map_err(failure::of_use)?;
        }
        let automatic = (WRITES_PER_NODE * session.get_cluster_state().get_nodes_info().len()).clamp(1, MAX_WRITES);
        let max_in_flight = self.address.max_in_flight.map_or(automatic, NonZeroUsize::get);
        Ok(Cluster {
            session,
            keyspace: keyspace.map(str::to_owned),
            write_slots: Arc::new(Semaphore::new(max_in_flight)),
            max_in_flight,
            quickest_page: usize::MAX.into(),
            prepared: Mutex::default(),
        })
    }

    /// One host that resolves is enough.
    async fn contact_points(&self) -> Result<Vec<SocketAddr>> {
        let (mut contacts, mut fault) = (Vec::new(), String::new());
        for host in &self.address.hosts {
            match host.resolve().await {
                Ok(addresses) => contacts.extend(addresses),
                Err(error) => fault = format!("cannot connect to {}: {error}", host.name),
            }
        }
        if contacts.is_empty() { Err(Error::new(Kind::Disconnected, fault)) } else { Ok(contacts) }
    }

    fn builder(&self, contacts: &[SocketAddr]) -> SessionBuilder {
        let (address, config) = (&self.address, &self.config);
        let mut builder = SessionBuilder::new()
            .known_nodes_addr(contacts)
            // Leaves time for the next contact point when one is silent.
            .connection_timeout(config.connect_timeout / contacts.len().clamp(1, 3) as u32)
            .keepalive_interval(config.stall_timeout / 4)
            .keepalive_timeout(config.stall_timeout)
            .fetch_full_schema_metadata(false)
            .timestamp_generator(Arc::new(Clock))
            .default_execution_profile_handle(self.profile(None).into_handle());
        if let Some(user) = &address.user {
            builder = builder.user(user, config.password.as_ref().map_or("", Secret::expose));
        }
        if let Some(count) = address.connections_per_host {
            builder = builder.pool_size(PoolSize::PerHost(count));
        }
        if !address.address_map.is_empty() {
            builder = builder.address_translator(Arc::new(AddressMap(address.address_map.clone())));
        }
        builder
    }

    /// The driver's own retries are off: they have no pauses, and would repeat a list under one timestamp.
    fn profile(&self, local_dc: Option<String>) -> ExecutionProfile {
        let balancing = local_dc.into_iter().fold(DefaultPolicy::builder(), |all, dc| all.prefer_datacenter(dc));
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
        match &self.address.local_dc {
            Some(name) if names.contains(name) => Ok(Some(name.clone())),
            Some(name) => {
                Err(Error::failed(format_args!("local_dc: there is no data centre {name}")).with_hint(choices))
            }
            None if names.len() <= 1 => Ok(None),
            None => match contacts.iter().find_map(at) {
                Some(node) => Ok(node.datacenter.clone()),
                None => Err(Error::failed("the URL needs local_dc to choose a data centre").with_hint(choices)),
            },
        }
    }
}

impl Cluster {
    pub fn is_connected(&self) -> bool {
        self.session.get_cluster_state().get_nodes_info().iter().any(|node| node.is_connected())
    }

    pub async fn prepare(&self, cql: &str) -> Result<PreparedStatement> {
        let mut retries = Retries::default();
        loop {
            match self.session.prepare(cql).await {
                Ok(statement) => return Ok(statement),
                Err(error) => retries.pause(failure::of_prepare(error)).await?,
            }
        }
    }

    /// `shape` tells apart the tables that have had one name, since a statement remembers where the key is.
    pub async fn prepare_once(&self, cql: &str, shape: &str) -> Result<PreparedStatement> {
        let key = (cql.to_owned(), shape.to_owned());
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
