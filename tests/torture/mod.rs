//! `ARCHIVE` and chunked copies under faults, while an application writes. A ledger that shares nothing with xdb then
//! has to find no row lost, duplicated or stale.
//!
//! `XDB_TORTURE_FAULTS` is the number of faults over all lanes. `XDB_TORTURE_SEED` chooses them and the application's
//! writes, though not how the two interleave.

mod application;
mod faults;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::application::{Application, TABLE, audit_archive, audit_copy};
pub use self::faults::corrupting_trigger;
use self::faults::{FREQUENT, Fault};
use crate::support::*;

const LANES: u64 = 5;
const DEFAULT_FAULTS: u64 = 35;
const FAULTS_PER_ARCHIVE: usize = 6;
const FAULTS_PER_COPY: usize = 3;
/// A crash takes seconds, so only one in this many decks of faults has one.
const DECKS_PER_CRASH: usize = 4;
const CHUNK_ROWS: u32 = 24;

/// The source or the destination. Fields drop in order, so the server goes last.
struct Side {
    proxy: Option<Proxy>,
    db: Db,
    server: Option<Server>,
}

struct Lane {
    application: Mutex<Application>,
    sides: [Side; 2],
    xdb: Xdb,
}

/// Deals the faults so that even a short run meets each.
struct Deck {
    random: fastrand::Rng,
    cards: Vec<Fault>,
    dealt_decks: usize,
    struck: BTreeMap<(&'static str, Fault), u64>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

impl Side {
    fn new(engine: Engine, is_private: bool) -> Option<Self> {
        let server = if is_private { Some(Server::start(engine, "")?) } else { None };
        let db = server.as_ref().map(Server::db).or_else(|| Db::new(engine))?;
        let (id, text) = if engine == Engine::Cassandra { ("int", "text") } else { ("int NOT NULL", "varchar(40)") };
        db.exec(&format!("CREATE TABLE {TABLE} (id {id} PRIMARY KEY, is_old int, version int, body {text})"));
        Some(Self { proxy: SQL_SERVERS.contains(&engine).then(|| Proxy::new(&db)), db, server })
    }

    fn url(&self) -> &str {
        self.proxy.as_ref().map_or(self.db.url(), Proxy::url)
    }
}

impl Deck {
    fn deal(&mut self, lane: &Lane, is_archive: bool) -> Fault {
        if self.cards.is_empty() {
            self.cards = FREQUENT.to_vec();
            let has_server = lane.sides.iter().any(|side| side.server.is_some());
            self.cards
                .extend((has_server && self.dealt_decks.is_multiple_of(DECKS_PER_CRASH)).then_some(Fault::CrashServer));
            self.random.shuffle(&mut self.cards);
            self.dealt_decks += 1;
        }
        // Only an archive reads back, and only SQL has triggers.
        let can_corrupt = is_archive && lane.sides[1].db.engine != Engine::Cassandra;
        self.cards.pop().filter(|fault| can_corrupt || *fault != Fault::CorruptRow).unwrap_or(Fault::Kill)
    }
}

impl Lane {
    /// Runs `sql` into the next fault while the application writes.
    fn endure(&mut self, kind: &'static str, sql: &str, deck: &mut Deck) {
        let (is_archive, is_over) = (kind == "archive", AtomicBool::new(false));
        let fault = deck.deal(self, is_archive);
        let call = self.xdb.sql(sql).args((!is_archive).then_some("--resume"));
        let (outcome, struck) = std::thread::scope(|scope| {
            let striking = scope.spawn(|| {
                let _over = SetOnDrop(&is_over);
                self.strike(fault, call, is_archive, &mut deck.random)
            });
            while !is_over.load(Ordering::Relaxed) {
                self.application.lock().unwrap().act(is_archive);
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
            Fault::CutBeforeCommit | Fault::CutAfterCommit => 0,
        };
        assert!([0, allowed].contains(&outcome.code), "{kind} under {fault:?}\n{outcome}");
        *deck.struck.entry((kind, fault)).or_default() += u64::from(struck);
        // Whatever was in flight may change before the next run looks at it.
        (0..4).for_each(|_| self.application.lock().unwrap().act(is_archive));
    }

    fn tables(&self) -> (String, String) {
        (self.sides[0].db.table("hot", TABLE), self.sides[1].db.table("cold", TABLE))
    }

    fn archive_round(&mut self, deck: &mut Deck) {
        let (hot, cold) = self.tables();
        let sql = format!("ARCHIVE FROM {hot} WHERE is_old = 1 INTO {cold} OPTIONS (chunk_rows = {CHUNK_ROWS})");
        for _ in 0..FAULTS_PER_ARCHIVE {
            let waiting = self.sides[0].db.count(&format!("{TABLE} WHERE is_old = 1")) as u32;
            self.application.lock().unwrap().insert((6 * CHUNK_ROWS).saturating_sub(waiting) / 3 + 1);
            self.endure("archive", &sql, deck);
        }
        self.xdb.run(&sql).ok();
        audit_archive(&self.application.lock().unwrap().ledger, &self.sides[0].db, &self.sides[1].db);
    }

    fn copy_round(&mut self, round: usize, deck: &mut Deck) {
        let ((hot, cold), channels) = (self.tables(), deck.random.u8(1..=3));
        // The comment makes each round a job of its own.
        let sql = format!(
            "INSERT INTO {cold} (id, is_old, version, body) SELECT id, is_old, version, body /* {round} */ FROM {hot}
             OPTIONS (chunk_rows = {CHUNK_ROWS}, channels = {channels})"
        );
        self.application.lock().unwrap().insert(8 * CHUNK_ROWS);
        let start = self.application.lock().unwrap().ledger.clone();
        let is_done = (0..FAULTS_PER_COPY).any(|_| {
            self.endure("copy", &sql, deck);
            self.has_finished_last_run()
        });
        if !is_done {
            self.xdb.sql(&sql).arg("--resume").run().ok();
        }
        audit_copy(&start, &self.application.lock().unwrap().ledger, &self.sides[1].db);
    }

    /// A kill can come after the run's end was recorded, and `--resume` would then rightly start a new one.
    fn has_finished_last_run(&self) -> bool {
        let journal = Client::connect(&format!("sqlite:{}", self.xdb.state_dir().join("journal.db").display()));
        journal.value("SELECT record ->> 'status' FROM runs ORDER BY id DESC LIMIT 1") == "ok"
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
    let side = |at: usize| Side::new(engines[at], private == Some(at));
    let Some((hot, cold)) = side(0).zip(side(1)) else { return };
    let seed = setting("XDB_TORTURE_SEED", 1).wrapping_mul(LANES).wrapping_add(number);
    let xdb = Xdb::new().link("hot", hot.url()).link("cold", cold.url());
    let mut lane = Lane { application: Application::new(&hot.db, seed).into(), sides: [hot, cold], xdb };
    let mut deck =
        Deck { random: fastrand::Rng::with_seed(seed), cards: Vec::new(), dealt_decks: 0, struck: BTreeMap::new() };
    let wanted = setting("XDB_TORTURE_FAULTS", DEFAULT_FAULTS).div_ceil(LANES);
    for round in 0.. {
        if round % 4 == 0 {
            lane.archive_round(&mut deck)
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
    println!("{engines:?}: {:?}", deck.struck);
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
