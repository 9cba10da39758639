//! The faults, and how each is brought about.

use std::thread::sleep;
use std::time::Duration;

use super::application::TABLE;
use super::migrations::Migration;
use super::{LOCK_TIMEOUT, Lane, PURGE, Side};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    KillBeforeCommit,
    KillAfterCommit,
    KillConnections,
    CutBeforeCommit,
    CutAfterCommit,
    FailJournal,
    CorruptRow,
    CrashServer,
    Migrate(Migration),
    /// The network to the destination carries nothing for longer than `lock_timeout`.
    StallDestination,
    /// The process is stopped for that long.
    Suspend,
    SecondXdb,
    /// A kill, and then the same command without `--resume`.
    RerunWithoutResume,
}

pub const FREQUENT: [Fault; 17] = [
    Fault::Kill,
    Fault::KillBeforeCommit,
    Fault::KillAfterCommit,
    Fault::KillConnections,
    Fault::CutBeforeCommit,
    Fault::CutAfterCommit,
    Fault::FailJournal,
    Fault::CorruptRow,
    Fault::Migrate(Migration::Rewrite),
    Fault::Migrate(Migration::Reorder),
    Fault::Migrate(Migration::Retype),
    Fault::Migrate(Migration::Reload),
    Fault::Migrate(Migration::NewChild),
    Fault::StallDestination,
    Fault::Suspend,
    Fault::SecondXdb,
    Fault::RerunWithoutResume,
];

/// Long enough that the application would wait too long, if only the end of the stall freed its rows.
const STALL: Duration = LOCK_TIMEOUT.saturating_add(Duration::from_millis(1500));

/// A trigger named `corrupt` that changes the `body` of the inserted rows for which `condition` holds.
pub fn corrupting_trigger(engine: Engine, table: &str, condition: &str) -> String {
    match engine {
        Engine::Sqlite => format!(
            "CREATE TRIGGER corrupt AFTER INSERT ON {table} WHEN {condition}
             BEGIN UPDATE {table} SET body = 'corrupt' WHERE id = NEW.id; END"
        ),
        Engine::Postgres => format!(
            "CREATE OR REPLACE FUNCTION corrupt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.body = ''corrupt''; RETURN NEW; END';
             CREATE TRIGGER corrupt BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION corrupt()"
        ),
        _ => format!(
            "CREATE TRIGGER corrupt BEFORE INSERT ON {table} FOR EACH ROW SET NEW.body = IF({condition}, 'corrupt', NEW.body)"
        ),
    }
}

/// The id by which the server knows this connection.
fn connection_id(client: &Client, engine: Engine) -> String {
    client.value(if engine.is_mysql() { "SELECT connection_id()" } else { "SELECT pg_backend_pid()" })
}

impl Lane {
    /// Runs the call into the fault. Returns how it ended, and whether the fault struck before it did.
    pub(super) fn strike(&self, fault: Fault, sql: &str, kind: &str, random: &mut fastrand::Rng) -> (Outcome, bool) {
        let is_archive = kind == "archive";
        let call = self.call(&self.xdb, sql).args((!is_archive).then_some("--resume"));
        let servers: Vec<_> = self.sides.iter().filter(|side| side.proxy.is_some()).collect();
        let side = if kind == PURGE { servers[0] } else { *random.choice(&servers).unwrap() };
        // A copy commits only in its destination.
        let committer = if is_archive || kind == PURGE { side } else { servers[servers.len() - 1] };
        let (proxy, nth) = (committer.proxy.as_ref().unwrap(), random.usize(1..=3));
        match fault {
            Fault::CutBeforeCommit | Fault::CutAfterCommit => {
                let cut = if fault == Fault::CutBeforeCommit { Proxy::cut_before } else { Proxy::cut_after };
                cut(proxy, "COMMIT", nth);
                (call.run(), disarm(proxy))
            }
            Fault::KillBeforeCommit | Fault::KillAfterCommit => {
                let freeze = if fault == Fault::KillBeforeCommit { Proxy::freeze_before } else { Proxy::freeze_after };
                freeze(proxy, "COMMIT", nth);
                let mut running = call.spawn();
                wait_until("it commits or ends", || proxy.sprung() || !running.is_running());
                let outcome = running.kill();
                proxy.cut();
                proxy.thaw();
                (outcome, disarm(proxy))
            }
            Fault::CorruptRow => self.with_corruption(call),
            _ => match self.run_to_midway(call, kind, random) {
                Ok(running) => self.strike_midway(fault, running, sql, side, random),
                Err(outcome) => (*outcome, false),
            },
        }
    }

    /// The error is how it ended before that.
    fn run_to_midway(&self, call: Call, kind: &str, random: &mut fastrand::Rng) -> Result<Running, Box<Outcome>> {
        let progress =
            || if kind == PURGE { u64::MAX - self.sides[0].db.count(TABLE) } else { self.sides[1].db.count(TABLE) };
        let before = progress();
        let mut running = call.spawn();
        wait_until("it makes progress or ends", || progress() > before || !running.is_running());
        sleep(Duration::from_millis(random.u64(..40)));
        if running.is_running() { Ok(running) } else { Err(running.wait().into()) }
    }

    fn strike_midway(
        &self,
        fault: Fault,
        mut running: Running,
        sql: &str,
        side: &Side,
        random: &mut fastrand::Rng,
    ) -> (Outcome, bool) {
        let outcome = match fault {
            Fault::Kill => running.kill(),
            Fault::FailJournal => self.with_failing_journal(running, random),
            Fault::CrashServer => {
                self.crash_server();
                running.wait()
            }
            Fault::Migrate(migration) => self.migrate(migration, running, random),
            Fault::StallDestination => {
                self.sides[1].proxy.iter().for_each(Proxy::freeze);
                sleep(STALL);
                self.sides[1].proxy.iter().for_each(Proxy::thaw);
                running.wait()
            }
            Fault::Suspend => {
                running.signal(libc::SIGSTOP);
                sleep(STALL);
                running.signal(libc::SIGCONT);
                running.wait()
            }
            Fault::SecondXdb => self.with_second_xdb(running, sql, random),
            Fault::RerunWithoutResume => {
                running.kill();
                self.call(&self.xdb, sql).run()
            }
            _ => {
                self.kill_connections(&side.db);
                running.wait()
            }
        };
        let struck = outcome.code != 0 || !matches!(fault, Fault::Kill | Fault::FailJournal);
        (outcome, struck)
    }

    /// The application waits meanwhile, as it would behind the migration's lock.
    fn migrate(&self, migration: Migration, running: Running, random: &mut fastrand::Rng) -> Outcome {
        let only_source = migration == Migration::NewChild || self.sides[1].db.engine == Engine::Cassandra;
        let side = &self.sides[if only_source { 0 } else { random.usize(..2) }];
        let without_application = |work: &mut dyn FnMut()| {
            let _application = self.application.lock().unwrap();
            work();
        };
        migration.around(&side.db, without_application, || running.wait())
    }

    /// On this machine it has to stay out. An archive on another one has its own journal, and works beside the first.
    fn with_second_xdb(&self, running: Running, sql: &str, random: &mut fastrand::Rng) -> Outcome {
        if sql.contains("ARCHIVE") && random.bool() {
            self.call(&Xdb::new(), sql).run().ok();
        } else {
            let second = self.call(&self.xdb, sql).run();
            assert!([0, 1].contains(&second.code), "{second}");
        }
        running.wait()
    }

    fn with_corruption(&self, call: Call) -> (Outcome, bool) {
        let cold = &self.sides[1].db;
        cold.exec(&corrupting_trigger(cold.engine, TABLE, "NEW.id % 50 = 0"));
        let outcome = call.run();
        cold.exec(&format!("DROP TRIGGER corrupt{}", if cold.engine == Engine::Postgres { " ON t" } else { "" }));
        let struck = outcome.code == 3;
        (outcome, struck)
    }

    /// From a random kind of write on, as if the disk had filled.
    fn with_failing_journal(&self, running: Running, random: &mut fastrand::Rng) -> Outcome {
        let journal = self.xdb.journal();
        let event = random.choice(["INSERT", "UPDATE", "DELETE"]).unwrap();
        journal.exec(&format!(
            "PRAGMA synchronous = OFF; BEGIN IMMEDIATE;
             CREATE TRIGGER no_flights BEFORE {event} ON flights BEGIN SELECT RAISE(ABORT, 'disk full'); END;
             CREATE TRIGGER no_chunks BEFORE INSERT ON chunks BEGIN SELECT RAISE(ABORT, 'disk full'); END; COMMIT"
        ));
        let outcome = running.wait();
        journal.exec("DROP TRIGGER no_flights; DROP TRIGGER no_chunks");
        outcome
    }

    /// Ends xdb's connections to the test's own database, on the server.
    fn kill_connections(&self, db: &Db) {
        let mut spared = vec![connection_id(db, db.engine)];
        if std::ptr::eq(db, &self.sides[0].db) {
            spared.push(connection_id(&self.application.lock().unwrap().client, db.engine));
        }
        let list = if db.engine.is_mysql() {
            "SELECT id FROM information_schema.processlist WHERE db = database()"
        } else {
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
        };
        for id in db.rows(list).iter().filter(|id| !spared.contains(id)) {
            // It may have ended by itself.
            let _ = db.try_exec(&if db.engine.is_mysql() {
                format!("KILL {id}")
            } else {
                format!("SELECT pg_terminate_backend({id})")
            });
        }
    }

    /// The application waits meanwhile, so that it is never in doubt itself.
    fn crash_server(&self) {
        let mut application = self.application.lock().unwrap();
        for server in self.sides.iter().filter_map(|side| side.server.as_ref()) {
            server.control("crash");
            server.control("up");
        }
        application.client = self.sides[0].db.connect();
    }
}

/// Returns whether the trap had sprung.
fn disarm(proxy: &Proxy) -> bool {
    let had_sprung = proxy.sprung();
    proxy.cut_before("no request has this text", 1);
    had_sprung
}
