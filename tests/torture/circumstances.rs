//! What a round of runs meets besides its faults: an account, the defaults of its sessions, and the client's zone.

use super::Side;
use super::application::TABLE;
use crate::support::*;

const CLIENT_ZONES: [&str; 3] = ["UTC", "Asia/Shanghai", "America/Los_Angeles"];
const SERVER_ZONES: [&str; 3] = ["+00:00", "+09:00", "-05:00"];
const LEVELS: [&str; 4] = ["READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
const SQL_MODES: [&str; 4] = ["", "ANSI", "TRADITIONAL", "NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"];

#[derive(Debug, Default)]
pub struct Circumstances {
    pub client_zone: &'static str,
    /// Statements that go before the round's own.
    pub preamble: String,
    pub is_superuser: bool,
}

/// An account with what the manual asks for, and no more.
pub fn least_privileged(db: &Db, is_source: bool) -> Option<Account> {
    let grants = match (db.engine, is_source) {
        (Engine::Sqlite | Engine::Cassandra, _) => return None,
        (Engine::Postgres, true) => vec![format!("SELECT, UPDATE, DELETE ON {TABLE}")],
        (_, true) => vec!["SELECT ON *".to_owned(), format!("DELETE ON {TABLE}")],
        (_, false) => vec![format!("SELECT, INSERT, DELETE ON {TABLE}")],
    };
    Some(db.account(&grants.iter().map(String::as_str).collect::<Vec<_>>()))
}

impl Circumstances {
    pub fn draw(sides: &[Side; 2], random: &mut fastrand::Rng) -> Self {
        let preamble = sides.iter().zip(["hot", "cold"]).map(|(side, link)| set_defaults(side, link, random)).collect();
        Self { preamble, client_zone: random.choice(CLIENT_ZONES).unwrap(), is_superuser: random.u8(..4) == 0 }
    }
}

/// A shared MySQL server has no defaults for one database or account, so there the script sets them.
fn set_defaults(side: &Side, link: &str, random: &mut fastrand::Rng) -> String {
    let level = random.choice(LEVELS).unwrap();
    if side.db.engine == Engine::Postgres {
        side.db.exec(&format!("ALTER DATABASE {} SET default_transaction_isolation = '{level}'", side.db.name));
    }
    if !side.db.engine.is_mysql() {
        return String::new();
    }
    let scope = if side.server.is_some() { "GLOBAL" } else { "SESSION" };
    let (zone, mode) = (random.choice(SERVER_ZONES).unwrap(), random.choice(SQL_MODES).unwrap());
    let settings = format!(
        "SET {scope} TRANSACTION ISOLATION LEVEL {level};
         SET {scope} time_zone = '{zone}', sql_mode = '{mode}', autocommit = {};",
        random.u8(..2)
    );
    if side.server.is_none() {
        return format!("USE {link}; {settings}");
    }
    side.db.exec(&settings);
    String::new()
}
