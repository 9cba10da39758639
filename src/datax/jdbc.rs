//! JDBC URLs, as the URLs of links.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::job::Address;
use super::json::Node;
use super::sql;
use crate::error::Result;
use crate::syntax::Dialect;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
/// These tune a Java driver, or ask for what xdb always does.
const SILENTLY_IGNORED: &str = "useunicode characterencoding autoreconnect failoveronreadonly rewritebatchedstatements \
    rewritebatchedinserts tinyint1isbit yearisdatetype zerodatetimebehavior allowmultiqueries allowpublickeyretrieval \
    usecursorfetch useserverprepstmts cacheprepstmts stringtype tcpkeepalive requiressl verifyservercertificate";

pub struct Jdbc {
    /// There is one address for each host.
    pub addresses: Vec<Address>,
    pub database: String,
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn encode_user(name: &str) -> String {
    encode(name).replace('/', "%2F")
}

/// No message repeats the URL, which may hold a password.
pub fn parse(node: &Node, scheme: &str, user: &str, dialect: &Dialect) -> Result<Jdbc> {
    let url = node.required_text()?;
    let parts = url.trim().strip_prefix("jdbc:").and_then(|rest| rest.split_once("://"));
    let matches_scheme =
        |kind: &str| kind.split(':').next().is_some_and(|it| it == scheme || (it, scheme) == ("mariadb", "mysql"));
    let Some((_, rest)) = parts.filter(|(kind, _)| matches_scheme(kind)) else {
        return Err(node.error(format_args!("expected jdbc:{scheme}://host:port/database")));
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
    if !hosts.chars().all(|c| c.is_alphanumeric() || "-_.:,[]".contains(c)) || hosts.split(',').any(str::is_empty) {
        return Err(node.error("expected host:port after the two slashes"));
    }
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let pairs: Vec<_> = pairs.map(|(name, value)| (name, decode(value))).collect();
    let (query, template) = translate(node, scheme, &pairs, dialect)?;
    let user = encode_user(user);
    let database = decode(database);
    let address =
        |host| Address { url: format!("{scheme}://{user}@{host}/{}{query}", encode(&database)), ..template.clone() };
    Ok(Jdbc { addresses: hosts.split(',').map(address).collect(), database })
}

/// Returns the query of the link's URL, and the rest of its address.
fn translate(node: &Node, scheme: &str, pairs: &[(&str, String)], dialect: &Dialect) -> Result<(String, Address)> {
    let find = |wanted: &str| pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value);
    let is = |name, wanted: &str| find(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
    let mut kept = Vec::new();
    let mut address = Address::default();
    for (name, value) in pairs {
        match (scheme, name.to_ascii_lowercase().as_str()) {
            (_, "usessl" | "ssl") if find("sslMode").is_some() => {}
            ("mysql", "sslmode") => kept.push(("ssl-mode", value.to_ascii_lowercase())),
            ("mysql", "usessl") if is("useSSL", "false") => kept.push(("ssl-mode", "disabled".to_owned())),
            ("mysql", "usessl") if is("verifyServerCertificate", "true") => {
                kept.push(("ssl-mode", "verify_ca".to_owned()))
            }
            ("mysql", "usessl") if is("requireSSL", "true") => kept.push(("ssl-mode", "required".to_owned())),
            ("mysql", "usessl") => {}
            ("mysql", "requiressl") if is("requireSSL", "true") && find("useSSL").or(find("sslMode")).is_none() => {
                kept.push(("ssl-mode", "required".to_owned()));
            }
            ("mysql", "sessionvariables") => {
                address.session = Some(sql::statement(node, &format!("SET {value}"), dialect)?)
            }
            ("postgresql", "ssl") if is("ssl", "false") => {}
            ("postgresql", "ssl") => kept.push(("sslmode", "verify-full".to_owned())),
            ("postgresql", "sslmode" | "sslrootcert" | "sslcert" | "sslkey" | "options") => {
                kept.push((*name, value.clone()))
            }
            ("postgresql", "applicationname") => kept.push(("application_name", value.clone())),
            ("postgresql", "currentschema") => {
                address.session = Some(sql::statement(node, &format!("SET search_path TO {value}"), dialect)?);
            }
            (_, "connecttimeout") if let Ok(count @ 1_u32..) = value.parse() => {
                let unit = if scheme == "mysql" { "ms" } else { "s" };
                address.options.push(("connect_timeout", format!("'{count}{unit}'")));
            }
            (_, known) if SILENTLY_IGNORED.split(' ').any(|ignored| ignored == known) => {}
            (_, "servertimezone" | "connectiontimezone") => {
                node.warn(format_args!("{name} is ignored; --time-zone sets the zone that dates convert in"));
            }
            _ => node.warn(format_args!("the parameter {name} is ignored")),
        }
    }
    let query: Vec<_> = kept.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
    Ok((if query.is_empty() { String::new() } else { format!("?{}", query.join("&")) }, address))
}
