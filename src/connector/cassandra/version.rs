//! What xdb needs of the server's version.

use super::cluster::Cluster;
use crate::error::{Error, Result};

/// The driver needs protocol 4, which came with 2.2. Both it and xdb read `system_schema`, which came with 3.0.
const OLDEST_MAJOR: u32 = 3;
/// Since this version, `writetime()` and `ttl()` answer for each element of a non-frozen value.
const ELEMENT_METADATA_MAJOR: u32 = 5;

/// `version` is what is known of the server's version.
pub fn too_old(version: &str) -> Error {
    Error::failed(format_args!("the server is Cassandra {version}, and xdb needs {OLDEST_MAJOR}.0 or later"))
}

pub async fn check_minimum(cluster: &Cluster) -> Result<()> {
    // The driver has read the keyspaces already, so a server that is new enough costs no request.
    if cluster.session.get_cluster_state().get_keyspace("system_schema").is_some() {
        return Ok(());
    }
    match version_if_before(cluster, OLDEST_MAJOR).await? {
        Some(version) => Err(too_old(&version)),
        None => Ok(()),
    }
}

/// An older server refuses some of these `columns`, and for others it answers NULL, as if they had no TTL.
pub async fn check_element_metadata(cluster: &Cluster, columns: &[String]) -> Result<()> {
    let Some(version) = version_if_before(cluster, ELEMENT_METADATA_MAJOR).await? else { return Ok(()) };
    let columns = columns.join(", ");
    let message = format!("Cassandra {version} does not report them for non-frozen columns: {columns}");
    Err(Error::failed(message).with_hint(format_args!(
        "this needs Cassandra {ELEMENT_METADATA_MAJOR}.0; copy those columns in a second statement, without preserve"
    )))
}

async fn version_if_before(cluster: &Cluster, major: u32) -> Result<Option<String>> {
    let version = cluster.local_setting("release_version").await?;
    let found = version.split('.').next().and_then(|number| number.parse::<u32>().ok());
    Ok(found.is_some_and(|found| found < major).then_some(version))
}
