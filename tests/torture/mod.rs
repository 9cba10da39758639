//! `ARCHIVE`, chunked copies and chunked deletes under faults, while an application writes. A ledger that shares nothing with xdb then
//! has to find no row lost, duplicated or stale. A run may end with an error, and then nothing may be lost.
//!
//! `XDB_TORTURE_FAULTS` is the number of faults over all lanes. `XDB_TORTURE_SEED` chooses them and the application's
//! writes, though not how the two interleave.

mod application;
mod circumstances;
mod databases;
mod families;
mod faults;
mod migrations;
mod replication;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::application::{Application, CUTOFF, TABLE, audit_archive, audit_copy, audit_nothing_lost, audit_purge};
use self::circumstances::{Circumstances, least_privileged};
pub use self::faults::corrupting_trigger;
use self::faults::{FREQUENT, Fault};
use self::migrations::{Migration, time_type};
use crate::support::*;

const LANES: u64 = 5;
const DEFAULT_FAULTS: u64 = 85;
const FAULTS_PER_ARCHIVE: usize = 6;
const FAULTS_PER_COPY: usize = 3;
const FAULTS_PER_PURGE: usize = 3;
const PURGE: &str = "purge";
/// A crash takes seconds, so only one in this many decks of faults has one.
const DECKS_PER_CRASH: usize = 4;
const CHUNK_ROWS: u32 = 24;
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// The source or the destination. Fields drop in order, so the server goes last.
struct Side {
    proxy: Option<Proxy>,
    account: Option<Account>,
    db: Db,
    server: Option<Server>,
}

struct Lane {
    application: Mutex<Application>,
    sides: [Side; 2],
    xdb: Xdb,
    circumstances: Circumstances,
}

/// Deals the faults so that even a short run meets each.
struct Deck {
    random: fastrand::Rng,
    cards: Vec<Fault>,
    dealt_decks: usize,
    struck: BTreeMap<(&'static str, Fault), u64>,
}

impl Side {
    fn new(engine: Engine, is_private: bool, is_source: bool) -> Option<Self> {
        let server = if is_private { Some(Server::start(engine, "")?) } else { None };
        let db = server.as_ref().map(Server::db).or_else(|| Db::new(engine))?;
        let (id, text) = if engine == Engine::Cassandra { ("int", "text") } else { ("int NOT NULL", "varchar(40)") };
        let time = time_type(engine);
        db.exec(&format!(
            "CREATE TABLE {TABLE} (id {id} PRIMARY KEY, is_old int, version int, body {text}, at {time})"
        ));
        let proxy = SQL_SERVERS.contains(&engine).then(|| Proxy::new(&db));
        Some(Self { proxy, account: least_privileged(&db, is_source), db, server })
    }

    fn url(&self, is_superuser: bool) -> String {
        let url = self.proxy.as_ref().map_or(self.db.url(), Proxy::url);
        self.account.as_ref().filter(|_| !is_superuser).map_or(url.to_owned(), |account| account.through(url))
    }
}

impl Deck {
    fn deal(&mut self, lane: &Lane, kind: &str) -> Fault {
        let is_archive = kind == "archive";
        if self.cards.is_empty() {
            self.cards = FREQUENT.to_vec();
            let has_server = lane.sides.iter().any(|side| side.server.is_some());
            self.cards
                .extend((has_server && self.dealt_decks.is_multiple_of(DECKS_PER_CRASH)).then_some(Fault::CrashServer));
            self.random.shuffle(&mut self.cards);
            self.dealt_decks += 1;
        }
        let [source, destination] = lane.sides.each_ref().map(|side| side.db.engine);
        let applies = |fault: &Fault| match fault {
            // These strike the destination, or put rows back.
            Fault::Migrate(_) | Fault::SecondXdb if kind == PURGE => false,
            // Only an archive reads back, and only SQL has triggers.
            Fault::CorruptRow => is_archive && destination != Engine::Cassandra,
            Fault::Migrate(Migration::NewChild) => is_archive,
            Fault::StallDestination => is_archive && lane.sides[1].proxy.is_some(),
            // SQLite has no server to free the lock.
            Fault::Suspend => is_archive && source != Engine::Sqlite,
            Fault::RerunWithoutResume => !is_archive,
            _ => true,
        };
        match self.cards.iter().rposition(applies) {
            Some(at) => self.cards.remove(at),
            None => {
                self.cards.clear();
                self.deal(lane, kind)
            }
        }
    }
}

impl Lane {
    fn call(&self, xdb: &Xdb, sql: &str) -> Call {
        let Circumstances { client_zone, preamble, is_superuser } = &self.circumstances;
        let [hot, cold] = self.sides.each_ref().map(|side| side.url(*is_superuser));
        xdb.clone().link("hot", hot).link("cold", cold).sql(&format!("{preamble} {sql}")).env("TZ", client_zone)
    }

    /// Runs `sql` into the next fault while the application writes, and returns that fault.
    fn endure(&mut self, kind: &'static str, sql: &str, deck: &mut Deck) -> Fault {
        let (is_archive, is_over) = (kind == "archive", AtomicBool::new(false));
        let fault = deck.deal(self, kind);
        let (outcome, struck) = std::thread::scope(|scope| {
            let striking = scope.spawn(|| {
                let _over = SetOnDrop(&is_over);
                self.strike(fault, sql, kind, &mut deck.random)
            });
            while !is_over.load(Ordering::Relaxed) {
                self.application.lock().unwrap().act(is_archive || kind == PURGE);
                std::thread::sleep(Duration::from_millis(10));
            }
            striking.join().unwrap()
        });
        if fault == Fault::CrashServer {
            self.sides.iter_mut().for_each(|side| side.db.reconnect());
        }
        let allowed = match fault {
            Fault::Kill | Fault::KillBeforeCommit | Fault::KillAfterCommit => -libc::SIGKILL,
            Fault::CorruptRow => 3,
            // Retries can run out while a server recovers, and a statement's last look-ups may be hit too.
            Fault::FailJournal | Fault::CrashServer | Fault::KillConnections => 1,
            Fault::Migrate(Migration::Reorder | Migration::Retype | Migration::NewChild) => 1,
            // The rows that are there already are duplicates.
            Fault::RerunWithoutResume => 1,
            Fault::Migrate(Migration::Rewrite | Migration::Reload) | Fault::SecondXdb => 0,
            Fault::CutBeforeCommit | Fault::CutAfterCommit | Fault::StallDestination | Fault::Suspend => 0,
        };
        assert!([0, allowed].contains(&outcome.code), "{kind} under {fault:?}, {:?}\n{outcome}", self.circumstances);
        let application = self.application.get_mut().unwrap();
        if is_archive {
            audit_nothing_lost(&application.ledger, &self.sides[0].db, &self.sides[1].db);
        }
        let waited = application.longest_wait;
        assert!(
            waited <= LOCK_TIMEOUT + Duration::from_secs(1),
            "the application waited {waited:?}: {fault:?}\n{outcome}"
        );
        *deck.struck.entry((kind, fault)).or_default() += u64::from(struck);
        // Whatever was in flight may change before the next run looks at it.
        (0..4).for_each(|_| self.application.lock().unwrap().act(is_archive));
        fault
    }

    fn tables(&self) -> (String, String) {
        (self.sides[0].db.table("hot", TABLE), self.sides[1].db.table("cold", TABLE))
    }

    fn archive_round(&mut self, deck: &mut Deck) {
        let (hot, cold) = self.tables();
        // SQLite's text has no zone.
        let condition = if self.sides[0].db.engine == Engine::Sqlite { "is_old = 1" } else { "at < '${cutoff}'" };
        let (seconds, channels) = (LOCK_TIMEOUT.as_secs(), deck.random.u8(..4).max(1));
        let options = format!("chunk_rows = {CHUNK_ROWS}, lock_timeout = {seconds}, channels = {channels}");
        let sql =
            format!("LET cutoff = {CUTOFF}; ARCHIVE FROM {hot} WHERE {condition} INTO {cold} OPTIONS ({options})");
        for _ in 0..FAULTS_PER_ARCHIVE {
            let waiting = self.sides[0].db.count(&format!("{TABLE} WHERE is_old = 1")) as u32;
            self.application.lock().unwrap().insert((6 * CHUNK_ROWS).saturating_sub(waiting) / 3 + 1);
            self.endure("archive", &sql, deck);
        }
        self.call(&self.xdb, &sql).run().ok();
        audit_archive(&self.application.lock().unwrap().ledger, &self.sides[0].db, &self.sides[1].db);
    }

    fn purge_round(&mut self, round: usize, deck: &mut Deck) {
        let sql = format!(
            "DELETE FROM {} WHERE is_old = 1 /* {round} */ OPTIONS (chunk_rows = {CHUNK_ROWS})",
            self.tables().0
        );
        for _ in 0..FAULTS_PER_PURGE {
            self.application.lock().unwrap().insert(4 * CHUNK_ROWS);
            self.endure(PURGE, &sql, deck);
            audit_purge(&self.application.lock().unwrap().ledger, &self.sides[0].db);
        }
        // Rows that arrived behind a resumed run's position are left for the next run.
        self.call(&self.xdb, &sql).arg("--resume").run().ok();
        self.call(&self.xdb, &sql).run().ok();
        audit_purge(&self.application.lock().unwrap().ledger, &self.sides[0].db);
        assert_eq!(self.sides[0].db.count(&format!("{TABLE} WHERE is_old = 1")), 0);
    }

    fn copy_round(&mut self, round: usize, deck: &mut Deck) {
        let ((hot, cold), channels) = (self.tables(), deck.random.u8(1..=3));
        // The comment makes each round a job of its own.
        let sql = format!(
            "INSERT INTO {cold} (id, is_old, version, body, at) SELECT * /* {round} */ FROM {hot}
             OPTIONS (chunk_rows = {CHUNK_ROWS}, channels = {channels})"
        );
        self.application.lock().unwrap().insert(8 * CHUNK_ROWS);
        let start = self.application.lock().unwrap().ledger.clone();
        let mut was_rerun = false;
        for _ in 0..FAULTS_PER_COPY {
            was_rerun = self.endure("copy", &sql, deck) == Fault::RerunWithoutResume;
            if was_rerun || self.has_finished_a_run() {
                break;
            }
        }
        if !self.has_finished_a_run() {
            let resumed = self.call(&self.xdb, &sql).arg("--resume").run();
            // Two runs that have each committed chunks get in each other's way, and then have to say so.
            if was_rerun && resumed.code > 0 {
                return;
            }
            resumed.ok();
        }
        audit_copy(&start, &self.application.lock().unwrap().ledger, &self.sides[1].db);
    }

    /// A kill can come after the run's end was recorded, and `--resume` would then rightly start a new one.
    fn has_finished_a_run(&self) -> bool {
        let journal = self.xdb.journal();
        journal.count("runs WHERE job = (SELECT job FROM runs ORDER BY id DESC LIMIT 1) AND record ->> 'status' = 'ok'")
            > 0
    }

    fn start_over(&self) {
        self.application.lock().unwrap().start_over();
        let cold = &self.sides[1].db;
        cold.exec(&format!("{} {TABLE}", if cold.engine == Engine::Cassandra { "TRUNCATE" } else { "DELETE FROM" }));
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// `private` says which side gets a server of its own, to crash.
fn torture(number: u64, engines: [Engine; 2], private: Option<usize>) {
    let side = |at: usize| Side::new(engines[at], private == Some(at), at == 0);
    let Some((hot, cold)) = side(0).zip(side(1)) else { return };
    let seed = setting("XDB_TORTURE_SEED", 1).wrapping_mul(LANES).wrapping_add(number);
    let application = Application::new(&hot.db, seed).into();
    let mut lane = Lane { application, sides: [hot, cold], xdb: Xdb::new(), circumstances: Circumstances::default() };
    let mut deck =
        Deck { random: fastrand::Rng::with_seed(seed), cards: Vec::new(), dealt_decks: 0, struck: BTreeMap::new() };
    let wanted = setting("XDB_TORTURE_FAULTS", DEFAULT_FAULTS).div_ceil(LANES);
    for round in 0.. {
        lane.circumstances = Circumstances::draw(&lane.sides, &mut deck.random);
        if round % 3 == 0 {
            lane.archive_round(&mut deck)
        } else if round % 3 == 2 && lane.sides[0].proxy.is_some() {
            lane.purge_round(round, &mut deck)
        } else {
            lane.copy_round(round, &mut deck)
        }
        lane.start_over();
        let struck: u64 = deck.struck.values().sum();
        println!("{engines:?}: {struck} faults");
        if struck >= wanted {
            break;
        }
    }
    let waited = lane.application.lock().unwrap().longest_wait;
    println!("{engines:?}: {:?}; the application's longest wait was {waited:.2?}", deck.struck);
}

#[test]
fn mariadb_into_postgres() {
    torture(0, [Engine::MariaDb, Engine::Postgres], Some(0));
}

#[test]
fn postgres_into_mysql() {
    torture(1, [Engine::Postgres, Engine::MySql], Some(0));
}

#[test]
fn mysql_into_sqlite() {
    torture(2, [Engine::MySql, Engine::Sqlite], None);
}

#[test]
fn sqlite_into_mariadb() {
    torture(3, [Engine::Sqlite, Engine::MariaDb], Some(1));
}

#[test]
fn postgres_into_cassandra() {
    torture(4, [Engine::Postgres, Engine::Cassandra], None);
}
