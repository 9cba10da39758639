//! An application that writes to the source while xdb works, and the ledger of what it was told had committed.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

pub const TABLE: &str = "t";
/// The application picks among this many of the first rows, which are those that an archive has in flight.
const FRONT: u32 = 12;
/// Old rows are an hour older than this, and the others up to an hour younger than when the test started.
pub const CUTOFF: &str = "now() - INTERVAL 2 HOUR";
static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub version: u32,
    pub is_old: bool,
    pub is_deleted: bool,
}

pub type Ledger = BTreeMap<u32, Entry>;

pub struct Application {
    pub client: Client,
    pub ledger: Ledger,
    pub longest_wait: Duration,
    engine: Engine,
    next_id: u32,
    random: fastrand::Rng,
}

pub fn body(id: u32, version: u32) -> String {
    format!("{id} é {version}")
}

fn written_at(is_old: bool) -> Timestamp {
    *STARTED - SignedDuration::from_hours(if is_old { 3 } else { 0 })
}

/// The test's own sessions are in UTC.
fn time_literal(is_old: bool) -> String {
    written_at(is_old).strftime("'%F %T'").to_string()
}

impl Application {
    pub fn new(source: &Db, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self {
            client: source.connect(),
            ledger: Ledger::new(),
            longest_wait: Duration::ZERO,
            engine: source.engine,
            next_id: 0,
            random,
        }
    }

    /// Rows come in threes, and only the middle one ever changes. A chunk whose every row changes while its commit
    /// is in doubt cannot be recovered, by design: xdb then keeps both versions and stops.
    pub fn insert(&mut self, threes: u32) {
        let ids = self.next_id..self.next_id + 3 * threes;
        let rows: Vec<_> =
            ids.clone().map(|id| format!("({id}, 1, 0, '{}', {})", body(id, 0), time_literal(true))).collect();
        self.client.exec(&format!("INSERT INTO {TABLE} (id, is_old, version, body, at) VALUES {}", rows.join(", ")));
        self.next_id = ids.end;
        self.ledger.extend(ids.map(|id| (id, Entry { version: 0, is_old: true, is_deleted: false })));
    }

    pub fn act(&mut self, stays_in_front: bool) {
        let limit = if stays_in_front { FRONT } else { 1_000 };
        let rows = self
            .client
            .rows(&format!("SELECT id FROM {TABLE} WHERE is_old = 1 AND id % 3 = 1 ORDER BY id LIMIT {limit}"));
        let Some(id) = self.random.choice(&rows).map(|id| id.parse().unwrap()) else { return };
        let before = self.ledger[&id];
        let after = match self.random.u8(..20) {
            0 => return self.insert(1),
            1 | 2 => Entry { is_deleted: true, ..before },
            3 | 4 => Entry { version: before.version + 1, is_old: false, ..before },
            _ => Entry { version: before.version + 1, ..before },
        };
        let Entry { version, is_old, is_deleted } = after;
        let change = if is_deleted {
            format!("DELETE FROM {TABLE}")
        } else {
            format!(
                "UPDATE {TABLE} SET is_old = {}, version = {version}, body = '{}', at = {}",
                u8::from(is_old),
                body(id, version),
                time_literal(is_old)
            )
        };
        let count = if self.engine.is_mysql() { "; SELECT 1 FROM dual WHERE ROW_COUNT() = 1" } else { " RETURNING 1" };
        let started = Instant::now();
        let answer = self.client.try_exec(&format!("{change} WHERE id = {id}{count}"));
        self.longest_wait = self.longest_wait.max(started.elapsed());
        match answer {
            Ok(changed) if changed.is_empty() => {}
            Ok(_) => drop(self.ledger.insert(id, after)),
            Err(error) => assert!(error.to_lowercase().contains("deadlock"), "{error}"),
        }
    }

    pub fn start_over(&mut self) {
        self.client.exec(&format!("DELETE FROM {TABLE}"));
        self.ledger.clear();
    }
}

/// Each row's version, by its id.
fn versions(db: &Db) -> BTreeMap<u32, u32> {
    let seconds = match db.engine {
        Engine::Sqlite => "unixepoch(at)",
        Engine::Cassandra => "toUnixTimestamp(at) / 1000",
        _ if db.engine.is_mysql() => "UNIX_TIMESTAMP(at)",
        _ => "extract(epoch FROM at)::bigint",
    };
    let parse = |row: &Vec<Option<String>>| {
        let [id, version, is_old, at] = [0, 1, 2, 3].map(|at| row[at].as_ref().unwrap().parse::<u32>().unwrap());
        let is_whole =
            row[4] == Some(body(id, version)) && is_old <= 1 && i64::from(at) == written_at(is_old == 1).as_second();
        assert!(is_whole, "row {id} is corrupt: {row:?}");
        (id, version)
    };
    db.cells(&format!("SELECT id, version, is_old, {seconds}, body FROM {TABLE}")).iter().map(parse).collect()
}

/// After any run of an archive, however it ended: each row's last content is in at least one of the tables.
pub fn audit_nothing_lost(ledger: &Ledger, source: &Db, destination: &Db) {
    let hot = versions(source);
    let cold = destination.rows(&format!("SELECT id, version, body FROM {TABLE}"));
    for (id, Entry { version, .. }) in ledger.iter().filter(|(_, entry)| !entry.is_deleted) {
        let copy = format!("{id}|{version}|{}", body(*id, *version));
        assert!(hot.get(id) == Some(version) || cold.contains(&copy), "row {id} is lost at version {version}");
    }
}

/// After an archive that ran to its end: each row's last content is in just the one right table.
pub fn audit_archive(ledger: &Ledger, source: &Db, destination: &Db) {
    let (hot, cold) = (versions(source), versions(destination));
    for (id, entry) in ledger {
        let expected = match entry {
            Entry { is_deleted: true, .. } => (None, None),
            Entry { is_old: true, version, .. } => (None, Some(version)),
            Entry { version, .. } => (Some(version), None),
        };
        assert_eq!((hot.get(id), cold.get(id)), expected, "row {id} is lost, duplicated or stale: {entry:?}");
    }
    assert!(hot.keys().chain(cold.keys()).all(|id| ledger.contains_key(id)), "a row came from nowhere");
}

/// After a copy: each row is as it was at some moment of it, and none that was there throughout is missing.
pub fn audit_copy(start: &Ledger, end: &Ledger, destination: &Db) {
    let copied = versions(destination);
    for (id, last) in end {
        match (copied.get(id), start.get(id)) {
            (Some(version), first) => {
                let is_possible = first.is_none_or(|first| !first.is_deleted && first.version <= *version);
                assert!(is_possible && *version <= last.version, "row {id} is stale: {version}, {first:?}, {last:?}");
            }
            (None, first) => assert!(first.is_none() || last.is_deleted, "row {id} is lost"),
        }
    }
    assert!(copied.keys().all(|id| end.contains_key(id)), "a row came from nowhere");
}

/// After any run of a purge: each row that the application took out of the old ones is still there.
pub fn audit_purge(ledger: &Ledger, source: &Db) {
    let hot = versions(source);
    for (id, entry) in ledger {
        let is_purged = entry.is_old && !hot.contains_key(id);
        let expected = (!entry.is_deleted && !is_purged).then_some(&entry.version);
        assert_eq!(hot.get(id), expected, "row {id} is lost or stale: {entry:?}");
    }
}
