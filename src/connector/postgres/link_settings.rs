//! The settings that a link depends on: applying them, and keeping them through the user's statements.

use super::literal::quote;
use super::session::Session;
use super::statement::Words;
use crate::error::{Error, Result};

/// Call it on a new connection. These are not sent with the login, because a pooler would refuse or ignore them.
pub async fn apply(session: &mut Session) -> Result<()> {
    let set = |(name, value): &(&str, &str)| format!("SET {name} TO {};", quote(value));
    let sql: String = wanted(session).iter().map(set).collect();
    session.command(&sql).await?;
    keep_pooler_tag(session).await
}

/// Learns the quoting rules after a user's statement, and undoes any change to what the link depends on.
pub async fn keep(session: &mut Session, words: &Words) -> Result<()> {
    if words.may_reset_link_settings() {
        apply_after_reset(session).await?;
    }
    keep_pooler_tag(session).await?;
    let settings =
        ["standard_conforming_strings", "client_encoding", "transaction_read_only", "default_transaction_read_only"];
    let [conforming, encoding, read_only, read_only_by_default] = session.show(settings).await?;
    session.backslash_escapes = conforming == "off";
    if encoding != "UTF8" {
        session.command("SET client_encoding TO 'UTF8'").await?;
        return Err(Error::failed("client_encoding must stay UTF8, so xdb has set it back")
            .with_hint("remove this statement; the server converts text to and from UTF8 by itself"));
    }
    if session.server.read_only && (read_only != "on" || read_only_by_default != "on") {
        session.command("SET default_transaction_read_only TO on; SET TRANSACTION READ ONLY").await?;
        return Err(Error::failed("the link is read-only, and a statement cannot make it writable"));
    }
    Ok(())
}

pub async fn keep_pooler_tag(session: &mut Session) -> Result<()> {
    let Some(tag) = session.pooler_tag.clone() else { return Ok(()) };
    let [name] = session.show(["application_name"]).await?;
    if let Some(sql) = tag.add_to(&name) {
        session.command(&sql).await?;
    }
    Ok(())
}

fn wanted(session: &Session) -> Vec<(&'static str, &str)> {
    let mut settings = vec![("TimeZone", session.server.time_zone.as_str())];
    if session.server.read_only {
        settings.push(("default_transaction_read_only", "on"));
    }
    if session.version.rounds_floats() {
        settings.push(("extra_float_digits", "3"));
    }
    if session.pooler_tag.is_some() {
        // The login asks for these, but behind a pooler a reset goes back to the server's defaults.
        settings.extend([("DateStyle", "ISO, MDY"), ("client_encoding", "UTF8")]);
    }
    settings
}

/// A setting that the user has set, and not reset, stays.
async fn apply_after_reset(session: &mut Session) -> Result<()> {
    let row = |(name, value): &(&str, &str)| format!("('{name}', {})", quote(value));
    let rows = wanted(session).iter().map(row).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT set_config(name, value, false) FROM (VALUES {rows}) AS wanted (name, value)
         JOIN pg_settings USING (name) WHERE source <> 'session'"
    );
    session.command(&sql).await.map(drop)
}
