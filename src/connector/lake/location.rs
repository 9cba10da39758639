//! Where a link's files are, and the keys that open an S3 bucket.

use std::path::PathBuf;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, RetryConfig};
use url::Url;

use super::store::Store;
use crate::connector::{LinkConfig, Secret};
use crate::error::{Error, Result};

const PARAMETERS: [&str; 3] = ["region", "endpoint", "style"];
/// The statement itself retries for much longer, where that is safe.
const REQUEST_RETRIES: usize = 3;

/// The link options that say where the keys come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreLogin {
    pub access_key_env: Option<String>,
    pub secret_key_env: Option<String>,
    pub asks_instance: bool,
}

pub enum Location {
    Folder(PathBuf),
    Bucket { name: String, prefix: Path, region: Option<String>, endpoint: Option<String>, is_virtual_host: bool },
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Location {
    pub fn parse(config: &LinkConfig) -> Result<Self> {
        if let Some(folder) = config.url.strip_prefix("parquet:") {
            let folder = folder.strip_prefix("//").unwrap_or(folder);
            let unnamed = |_| Error::usage("the URL names no folder").with_hint("write it as parquet:/srv/archive");
            return std::path::absolute(folder).map(Self::Folder).map_err(unnamed);
        }
        let url = Url::parse(&config.url).ok().filter(|url| url.host_str().is_some() && url.port().is_none());
        let url = url.ok_or_else(|| {
            Error::usage("the URL names no bucket")
                .with_hint("write it as s3://bucket/prefix?endpoint=https://host:9000")
        })?;
        if !url.username().is_empty() || config.password.is_some() {
            return Err(Error::usage("an S3 URL cannot hold keys")
                .with_hint("name their environment variables in the options access_key_env and secret_key_env"));
        }
        if let Some((name, _)) = url.query_pairs().find(|(name, _)| !PARAMETERS.contains(&name.as_ref())) {
            return Err(Error::usage(format_args!("unknown URL parameter {name}"))
                .with_hint(format_args!("the parameters are {}", PARAMETERS.join(", "))));
        }
        let parameter =
            |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned());
        let is_virtual_host = match parameter("style").as_deref() {
            None | Some("path") => false,
            Some("virtual") => true,
            Some(_) => return Err(Error::usage("the URL parameter style must be path or virtual")),
        };
        Ok(Self::Bucket {
            name: url.host_str().unwrap_or_default().to_owned(),
            prefix: Path::from_url_path(url.path()).map_err(Error::usage)?,
            region: parameter("region"),
            endpoint: parameter("endpoint"),
            is_virtual_host,
        })
    }

    pub fn open(&self, config: &LinkConfig) -> Result<Store> {
        let (name, prefix, region, endpoint, is_virtual_host) = match self {
            Self::Folder(folder) => {
                let folder = resolve(folder);
                let files = LocalFileSystem::new().with_fsync(true);
                let root = Path::from_absolute_path(&folder).map_err(Error::usage)?;
                return Ok(Store::new(Box::new(files), root, Some(folder), Vec::new(), config));
            }
            Self::Bucket { name, prefix, region, endpoint, is_virtual_host } => {
                (name, prefix, region, endpoint, *is_virtual_host)
            }
        };
        let (mut builder, secrets) = with_keys(&config.store_login)?;
        let mut client =
            ClientOptions::new().with_connect_timeout(config.connect_timeout).with_timeout(config.stall_timeout);
        if let Some(region) =
            region.clone().or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"))
        {
            builder = builder.with_region(region);
        }
        let endpoint =
            endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3")).or_else(|| variable("AWS_ENDPOINT_URL"));
        if let Some(endpoint) = endpoint {
            let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url =
                url.ok_or_else(|| Error::usage("the endpoint must be a URL that starts with https:// or http://"))?;
            client = client.with_allow_http(url.scheme() == "http");
            let host_start = if is_virtual_host { format!("://{name}.") } else { "://".to_owned() };
            builder = builder.with_endpoint(url.as_str().trim_end_matches('/').replacen("://", &host_start, 1));
        }
        let bucket = builder
            .with_bucket_name(name)
            .with_virtual_hosted_style_request(is_virtual_host)
            .with_client_options(client)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: REQUEST_RETRIES, ..RetryConfig::default() });
        Ok(Store::new(Box::new(bucket.build().map_err(Error::usage)?), prefix.clone(), None, secrets, config))
    }
}

/// Removes each `..` and symbolic link from the part of the path that exists.
fn resolve(folder: &std::path::Path) -> PathBuf {
    let resolved = |known: &std::path::Path| Some(known.canonicalize().ok()?.join(folder.strip_prefix(known).ok()?));
    folder.ancestors().find_map(resolved).unwrap_or_else(|| folder.to_owned())
}

/// A builder without keys would ask the instance's metadata service, so none is made unless the link says so.
fn with_keys(login: &StoreLogin) -> Result<(AmazonS3Builder, Vec<Secret>)> {
    if login.asks_instance {
        return Ok((AmazonS3Builder::from_env(), Vec::new()));
    }
    let key = |option: &Option<String>, usual: &str| {
        let name = option.as_deref().unwrap_or(usual);
        variable(name).ok_or_else(|| {
            Error::usage(format_args!("the store needs keys, and the environment variable {name} is not set"))
                .with_hint(
                    "set it, or name others in the options access_key_env and secret_key_env. On AWS, \
                 credentials = 'instance' uses the machine's role",
                )
        })
    };
    let access_key = key(&login.access_key_env, "AWS_ACCESS_KEY_ID")?;
    let secret_key = key(&login.secret_key_env, "AWS_SECRET_ACCESS_KEY")?;
    let mut builder = AmazonS3Builder::new().with_access_key_id(&access_key).with_secret_access_key(&secret_key);
    let mut secrets = vec![Secret::new(access_key), Secret::new(secret_key)];
    if let Some(token) = variable("AWS_SESSION_TOKEN").filter(|_| login.access_key_env.is_none()) {
        builder = builder.with_token(&token);
        secrets.push(Secret::new(token));
    }
    Ok((builder, secrets))
}
