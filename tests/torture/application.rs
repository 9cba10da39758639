//! An application that writes to the source while xdb works, and the ledger of what it was told had committed.

use std::collections::BTreeMap;

use crate::support::*;

pub const TABLE: &str = "t";
/// The application picks among this many of the first rows, which are those that an archive has in flight.
const FRONT: u32 = 12;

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
    engine: Engine,
    next_id: u32,
    random: fastrand::Rng,
}

pub fn body(id: u32, version: u32) -> String {
    format!("{id} é {version}")
}

impl Application {
    pub fn new(source: &Db, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { client: source.connect(), ledger: Ledger::new(), engine: source.engine, next_id: 0, random }
    }

    /// Rows come in threes, and only the middle one ever changes. A chunk whose every row changes while its commit
    /// is in doubt cannot be settled, by design: xdb then keeps both versions and stops.
    pub fn insert(&mut self, threes: u32) {
        let ids = self.next_id..self.next_id + 3 * threes;
        let rows: Vec<_> = ids.clone().map(|id| format!("({id}, 1, 0, '{}')", body(id, 0))).collect();
        self.client.exec(&format!("INSERT INTO {TABLE} VALUES {}", rows.join(", ")));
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
        let change = match is_deleted {
            true => format!("DELETE FROM {TABLE}"),
            false => format!(
                "UPDATE {TABLE} SET is_old = {}, version = {version}, body = '{}'",
                u8::from(is_old),
                body(id, version)
            ),
        };
        let count = if self.engine.is_mysql() { "; SELECT 1 FROM dual WHERE ROW_COUNT() = 1" } else { " RETURNING 1" };
        match self.client.try_exec(&format!("{change} WHERE id = {id}{count}")) {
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
fn versions(db: &Client) -> BTreeMap<u32, u32> {
    let parse = |row: &Vec<Option<String>>| {
        let [id, version] = [0, 1].map(|at| row[at].as_ref().unwrap().parse().unwrap());
        assert_eq!(row[2], Some(body(id, version)), "row {id} is corrupt");
        (id, version)
    };
    db.cells(&format!("SELECT id, version, body FROM {TABLE}")).iter().map(parse).collect()
}

/// After an archive that ran to its end: each row's last content is in just the one right table.
pub fn audit_archive(ledger: &Ledger, source: &Client, destination: &Client) {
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
pub fn audit_copy(start: &Ledger, end: &Ledger, destination: &Client) {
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
