//! What the connections of one link share.

use std::sync::OnceLock;

use super::endpoint::Endpoint;
use super::flavor::Flavor;
use super::zone::ZoneCache;
use crate::connector::LinkConfig;
use crate::error::Result;

pub struct Server {
    pub config: LinkConfig,
    pub endpoint: Endpoint,
    /// The first connection sets it.
    pub flavor: OnceLock<Flavor>,
    pub zones: ZoneCache,
}

impl Server {
    pub fn new(config: LinkConfig) -> Result<Self> {
        let endpoint = Endpoint::new(&config)?;
        Ok(Self { config, endpoint, flavor: OnceLock::new(), zones: ZoneCache::default() })
    }
}
