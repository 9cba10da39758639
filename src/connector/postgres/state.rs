//! Captures a session's settings by value, and applies them to another connection.

use serde::Deserialize;

use super::link_settings;
use super::literal::quote;
use super::session::{Session, Status};
use super::setting_tracker::SETS_CUSTOM;
use crate::connector::SessionState;
use crate::error::Result;

#[derive(Deserialize)]
struct Setting {
    name: String,
    value: String,
}

pub async fn capture(session: &mut Session) -> Result<SessionState> {
    if session.settings.reuse_captured || session.status == Status::Failed {
        return Ok(session.settings.last_captured.clone());
    }
    let names = session.settings.custom_names.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
    let pattern = quote(SETS_CUSTOM);
    // The role comes last, since it may lack the right to set the others.
    let query = format!(
        "SELECT name, current_setting(name) AS value FROM (
           SELECT 1 AS step, name FROM pg_settings WHERE source = 'session'
             AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
           UNION SELECT 2, name FROM (
             SELECT unnest(ARRAY[{names}]::text[])
             UNION SELECT replace((regexp_matches(prosrc, {pattern}, 'g'))[1], '\"', '') FROM pg_proc WHERE oid >= 16384
           ) AS custom (name)
           WHERE current_setting(name, true) IS NOT NULL AND name NOT IN (SELECT name FROM pg_settings)
           UNION SELECT 3, 'session_authorization' FROM pg_stat_get_activity(pg_backend_pid())
             WHERE pg_get_userbyid(usesysid) <> session_user
           UNION SELECT 4, 'role'
         ) AS changed ORDER BY step, name"
    );
    let mut settings: Vec<Setting> = session.records(&query).await?;
    if session.server.read_only {
        // This one belongs to the link, which may be writable by the time that the run is resumed.
        settings.retain(|setting| setting.name != "default_transaction_read_only");
    }
    let set =
        |Setting { name, value }: &Setting| format!("SELECT set_config({}, {}, false)", quote(name), quote(value));
    let private = "CASE WHEN pg_my_temp_schema() = 0 THEN NULL
        WHEN EXISTS (SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()) THEN 'a temporary table'
        WHEN EXISTS (SELECT FROM pg_proc WHERE pronamespace = pg_my_temp_schema()) THEN 'a temporary function' END";
    let state = SessionState { statements: settings.iter().map(set).collect(), private: session.value(private).await? };
    session.settings.last_captured = state.clone();
    Ok(state)
}

pub async fn restore(session: &mut Session, state: &SessionState) -> Result<()> {
    let mut sql = state.statements.join("; ");
    if session.server.read_only {
        sql.push_str("; SET default_transaction_read_only TO on");
    }
    session.command(&sql).await?;
    link_settings::keep_pooler_tag(session).await?;
    session.settings.note_custom_names(&sql);
    session.settings.reuse_captured = false;
    session.settings.last_captured = SessionState { private: None, ..state.clone() };
    session.backslash_escapes = session.show(["standard_conforming_strings"]).await? == ["off"];
    Ok(())
}
