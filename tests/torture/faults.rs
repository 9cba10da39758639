//! The faults, and how each is brought about.

use std::thread::sleep;
use std::time::Duration;

use super::application::TABLE;
use super::{Lane, Side};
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
}

pub const FREQUENT: [Fault; 8] = [
    Fault::Kill,
    Fault::KillBeforeCommit,
    Fault::KillAfterCommit,
    Fault::KillConnections,
    Fault::CutBeforeCommit,
    Fault::CutAfterCommit,
    Fault::FailJournal,
    Fault::CorruptRow,
];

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
    pub(super) fn strike(
        &self,
        fault: Fault,
        call: Call,
        is_archive: bool,
        random: &mut fastrand::Rng,
    ) -> (Outcome, bool) {
        let servers: Vec<_> = self.sides.iter().filter(|side| side.proxy.is_some()).collect();
        let side = *random.choice(&servers).unwrap();
        // A copy commits only in its destination.
        let committer = if is_archive { side } else { servers[servers.len() - 1] };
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
            _ => self.strike_midway(fault, call, side, random),
        }
    }

    fn strike_midway(&self, fault: Fault, call: Call, side: &Side, random: &mut fastrand::Rng) -> (Outcome, bool) {
        let cold = &self.sides[1].db;
        let before = cold.count(TABLE);
        let mut running = call.spawn();
        wait_until("it makes progress or ends", || cold.count(TABLE) > before || !running.is_running());
        sleep(Duration::from_millis(random.u64(..40)));
        if !running.is_running() {
            return (running.wait(), false);
        }
        let outcome = match fault {
            Fault::Kill => running.kill(),
            Fault::FailJournal => self.with_failing_journal(running, random),
            Fault::CrashServer => {
                self.crash_server();
                running.wait()
            }
            _ => {
                self.kill_connections(&side.db);
                running.wait()
            }
        };
        let struck = outcome.code != 0 || matches!(fault, Fault::CrashServer | Fault::KillConnections);
        (outcome, struck)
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
        let journal = Client::connect(&format!("sqlite:{}", self.xdb.state_dir().join("journal.db").display()));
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
        let list = match db.engine.is_mysql() {
            true => "SELECT id FROM information_schema.processlist WHERE db = database()",
            false => {
                "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
            }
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
