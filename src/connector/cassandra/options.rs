//! Reads `cassandra://user@host1,host2:9042/keyspace?parameters`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;

use percent_encoding::percent_decode_str;

use super::tls::TlsOptions;
use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 9042;
/// This is the protocol's limit on requests for one connection.
const LARGEST_COUNT: usize = 32_768;
const PARAMETERS: [&str; 8] =
    ["sslmode", "sslrootcert", "sslcert", "sslkey", "local_dc", "connections_per_host", "max_in_flight", "address_map"];

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

#[derive(Debug, Default)]
pub struct UrlOptions {
    pub user: Option<String>,
    pub hosts: Vec<Host>,
    pub keyspace: Option<String>,
    pub tls: TlsOptions,
    pub local_dc: Option<String>,
    pub connections_per_host: Option<NonZeroUsize>,
    pub max_in_flight: Option<NonZeroUsize>,
    /// Each entry has the address that a node announces, and the address at which xdb reaches it.
    pub address_map: Vec<(IpAddr, Host)>,
}

impl Host {
    pub async fn resolve(&self) -> std::io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.name.as_str(), self.port)).await?.collect())
    }
}

impl UrlOptions {
    pub fn parse(url: &str) -> Result<Self> {
        let example = "a Cassandra URL looks like cassandra://user:password@host1,host2:9042/keyspace";
        let (_, rest) = url.split_once("://").ok_or_else(|| Error::usage(example))?;
        let (location, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, location) = location.rsplit_once('@').unwrap_or(("", location));
        let (hosts, keyspace) = location.split_once('/').unwrap_or((location, ""));
        let optional = |text| decode(text).map(|text| Some(text).filter(|text| !text.is_empty()));
        let mut options = Self {
            user: optional(user)?,
            hosts: parse_hosts(hosts).map_err(|error| error.with_hint(example))?,
            keyspace: optional(keyspace.trim_end_matches('/'))?,
            ..Self::default()
        };
        for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            options.set(name, decode(value)?)?;
        }
        options.tls.check()?;
        Ok(options)
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let count = || {
            let count = value.parse::<NonZeroUsize>().ok().filter(|count| count.get() <= LARGEST_COUNT);
            count.ok_or_else(|| Error::usage(format_args!("{name} must be a number from 1 to {LARGEST_COUNT}")))
        };
        match name {
            "sslmode" => self.tls.mode = Some(value.parse()?),
            "sslrootcert" => self.tls.root_certificates = Some(value.into()),
            "sslcert" => self.tls.certificate = Some(value.into()),
            "sslkey" => self.tls.key = Some(value.into()),
            "local_dc" => self.local_dc = Some(value),
            "connections_per_host" => self.connections_per_host = Some(count()?),
            "max_in_flight" => self.max_in_flight = Some(count()?),
            "address_map" => self.address_map.extend(value.split(',').map(parse_mapping).collect::<Result<Vec<_>>>()?),
            _ => {
                return Err(Error::usage(format_args!("unknown URL parameter {name}"))
                    .with_hint(format_args!("a Cassandra URL takes {}", PARAMETERS.join(", ")))
                    .suggesting(name, PARAMETERS));
            }
        }
        Ok(())
    }
}

fn decode(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(String::from).map_err(|_| Error::usage("the link's URL has a %-escape that is not valid UTF-8"))
}

/// A host without a port has the last one that the list gives.
fn parse_hosts(list: &str) -> Result<Vec<Host>> {
    let hosts = list.split(',').map(split_port).collect::<Result<Vec<_>>>()?;
    let shared = hosts.iter().rev().find_map(|(_, port)| *port).unwrap_or(DEFAULT_PORT);
    Ok(hosts.into_iter().map(|(name, port)| Host { name: name.to_owned(), port: port.unwrap_or(shared) }).collect())
}

fn split_port(host: &str) -> Result<(&str, Option<u16>)> {
    let host = host.trim();
    let (name, port) = match host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((name, port)) => (name, Some(port.parse().map_err(|_| Error::usage("a port in the URL is not valid"))?)),
        None => (host, None),
    };
    match name.trim_matches(['[', ']']) {
        "" => Err(Error::usage("a host is missing from the URL")),
        name => Ok((name, port)),
    }
}

fn parse_mapping(entry: &str) -> Result<(IpAddr, Host)> {
    let invalid = || {
        Error::usage(format_args!(
            "address_map: '{entry}' must have the form node_ip=host:port, such as 10.0.0.5=gateway:19042"
        ))
    };
    let (announced, reached) = entry.split_once('=').ok_or_else(invalid)?;
    let announced = split_port(announced)?.0.parse().map_err(|_| invalid())?;
    let (name, port) = split_port(reached)?;
    Ok((announced, Host { name: name.to_owned(), port: port.unwrap_or(DEFAULT_PORT) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_share_the_last_port() {
        let options =
            UrlOptions::parse("cassandra://a%40b@one,[::1],two:1,three:2/Ks?address_map=10.0.0.5=gw:3").unwrap();
        let hosts: Vec<_> = options.hosts.iter().map(|host| (host.name.as_str(), host.port)).collect();
        assert_eq!(hosts, [("one", 2), ("::1", 2), ("two", 1), ("three", 2)]);
        assert_eq!((options.user.as_deref(), options.keyspace.as_deref()), (Some("a@b"), Some("Ks")));
        assert_eq!(options.address_map, [([10, 0, 0, 5].into(), Host { name: "gw".into(), port: 3 })]);
    }

    #[test]
    fn a_bad_url_names_its_fault() {
        for (url, fault) in [
            ("cassandra:host", "looks like"),
            ("cassandra:///ks", "host is missing"),
            ("cassandra://h:x", "port"),
            ("cassandra://h?localdc=a", "unknown URL parameter localdc"),
            ("cassandra://h?max_in_flight=0", "from 1"),
            ("cassandra://h?sslmode=on", "sslmode"),
            ("cassandra://h?sslcert=a.pem", "sslkey"),
            ("cassandra://h?address_map=a=b", "address_map"),
        ] {
            assert!(UrlOptions::parse(url).unwrap_err().message().contains(fault), "{url}");
        }
    }
}
