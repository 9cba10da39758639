//! An application moves money between accounts, while xdb, its connections and both servers are killed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::replication::Pair;
use crate::support::Engine::*;
use crate::support::*;

const LANES: u64 = 4;
const ACCOUNTS: u64 = 50;
const TOTAL: u64 = ACCOUNTS * 1000;

/// Each transfer is also a row in a table without a key, so one that is applied twice, or never, shows in the sums.
const INVARIANT: &str = "SELECT (SELECT sum(balance) FROM accounts),
    (SELECT sum(moves) FROM accounts) - 2 * (SELECT count(*) FROM transfers)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Kill,
    Terminate,
    KillAfterCommit,
    CutSource,
    CutDestination,
    CutBeforeCommit,
    CutAfterCommit,
    CrashSource,
    CrashDestination,
}

/// A server takes seconds to come back, so its crash is rarer.
fn choose(round: u64, random: &mut fastrand::Rng) -> Fault {
    use Fault::*;
    match round % 25 {
        3 => CrashSource,
        6 => CrashDestination,
        _ => random
            .choice([
                Kill,
                Kill,
                Terminate,
                KillAfterCommit,
                CutSource,
                CutDestination,
                CutBeforeCommit,
                CutAfterCommit,
            ])
            .unwrap(),
    }
}

fn transfer(random: &mut fastrand::Rng) -> String {
    let (from, amount) = (random.u64(1..=ACCOUNTS), random.u8(1..4));
    let to = (from + random.u64(..ACCOUNTS - 1)) % ACCOUNTS + 1;
    let renumber =
        format!("UPDATE accounts SET id = -id WHERE id = {to}; UPDATE accounts SET id = -id WHERE id = -{to};");
    format!(
        "BEGIN; UPDATE accounts SET balance = balance - {amount}, moves = moves + 1 WHERE id = {from}; {}
         UPDATE accounts SET balance = balance + {amount}, moves = moves + 1 WHERE id = {to};
         INSERT INTO transfers VALUES ({amount}); COMMIT",
        if random.u8(..10) == 0 { &renumber } else { "" }
    )
}

/// Calls `step` until the end, on a new connection after each error.
fn keep_running(url: &str, has_ended: &AtomicBool, mut step: impl FnMut(&Client) -> bool) {
    while !has_ended.load(Ordering::Relaxed) {
        if let Ok(client) = Client::try_connect(url) {
            while !has_ended.load(Ordering::Relaxed) && step(&client) {
                sleep(Duration::from_millis(10));
            }
        }
        sleep(Duration::from_millis(50));
    }
}

struct EndsOnDrop<'a>(&'a AtomicBool);

impl Drop for EndsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn torture(source: Engine, destination: Engine, seed: u64) {
    // A crash must not take a commit out of the log that the tables keep.
    let start = |engine: Engine| Server::start(engine, if engine.is_mysql() { "--sync-binlog=1" } else { "" });
    let Some((from, into)) = start(source).zip(start(destination)) else { return };
    let mut pair = Pair::of(from.db(), into.db());
    let accounts: Vec<_> = (1..=ACCOUNTS).map(|id| format!("({id}, 1000, 0)")).collect();
    pair.source.exec(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int, moves int); CREATE TABLE transfers (amount int);
         INSERT INTO accounts VALUES {}; {}",
        accounts.join(", "),
        if source.is_postgres() { "ALTER TABLE transfers REPLICA IDENTITY FULL" } else { "DO 0" }
    ));
    let proxies = [&pair.source, &pair.destination].map(Proxy::new);
    let sql = format!("REPLICATE DATABASE {}", pair.names());
    let spawn = || Xdb::new().link("a", &proxies[0]).link("b", &proxies[1]).sql(&sql).spawn();
    let (has_ended, seen, reads) = (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let urls = [&pair.source, &pair.destination].map(|db| db.url().to_owned());
    let mut faults = BTreeMap::<_, u64>::new();
    scope(|threads| {
        let _ends = EndsOnDrop(&has_ended);
        let mut amounts = fastrand::Rng::with_seed(seed);
        let (urls, has_ended, seen, reads) = (&urls, &has_ended, &seen, &reads);
        threads.spawn(move || {
            keep_running(&urls[0], has_ended, |client| client.try_exec(&transfer(&mut amounts)).is_ok())
        });
        pair.catch_up();
        let reader = threads.spawn(move || {
            keep_running(&urls[1], has_ended, |client| {
                let Ok(rows) = client.try_exec(&format!("{INVARIANT}, (SELECT count(*) FROM transfers)")) else {
                    return false;
                };
                let [total, unmatched, count] = [0, 1, 2].map(|cell| rows[0][cell].clone().unwrap());
                assert_eq!([total, unmatched], [TOTAL.to_string(), "0".to_owned()]);
                seen.store(count.parse().unwrap(), Ordering::Relaxed);
                reads.fetch_add(1, Ordering::Relaxed);
                true
            })
        });
        let (mut random, mut running) = (fastrand::Rng::with_seed(seed), spawn());
        for round in 0..setting("XDB_TORTURE_FAULTS", 32).div_ceil(LANES) {
            // Only the process that runs now can bring a transfer that is newer than the last fault.
            let made: u64 = Client::connect(&urls[0]).count("transfers");
            running.wait_until("it has caught up", || seen.load(Ordering::Relaxed) > made || reader.is_finished());
            assert!(!reader.is_finished(), "the reader saw a state that the source never had");
            sleep(Duration::from_millis(random.u64(..60)));
            let fault = choose(round, &mut random);
            match fault {
                Fault::Kill => {
                    running.kill();
                    running = spawn();
                }
                Fault::Terminate => {
                    running.signal(libc::SIGTERM);
                    running.wait().exits(143);
                    running = spawn();
                }
                Fault::KillAfterCommit => {
                    proxies[1].freeze_after("COMMIT", 1);
                    running.wait_until("it commits", || proxies[1].sprung());
                    running.kill();
                    proxies[1].cut();
                    proxies[1].thaw();
                    running = spawn();
                }
                Fault::CutSource => proxies[0].cut(),
                Fault::CutDestination => proxies[1].cut(),
                Fault::CutBeforeCommit | Fault::CutAfterCommit => {
                    (if fault == Fault::CutBeforeCommit { Proxy::cut_before } else { Proxy::cut_after })(
                        &proxies[1],
                        "COMMIT",
                        1,
                    );
                    running.wait_until("it commits", || proxies[1].sprung());
                }
                Fault::CrashSource | Fault::CrashDestination => {
                    let server = if fault == Fault::CrashSource { &from } else { &into };
                    server.control("crash");
                    server.control("up");
                }
            }

            *faults.entry(fault).or_default() += 1;
        }
    });
    pair.source.reconnect();
    pair.destination.reconnect();
    pair.cut_over().ok();
    let checksums = [&pair.source, &pair.destination].map(|db| {
        let digest = |text: &str| {
            if db.engine.is_mysql() {
                format!("sha2({text}, 256)")
            } else {
                format!("encode(sha256(({text})::bytea), 'hex')")
            }
        };
        let row = "concat(id, ' ', balance, ' ', moves)";
        let all = if db.engine.is_mysql() {
            format!("group_concat({row} ORDER BY id)")
        } else {
            format!("string_agg({row}, ',' ORDER BY id)")
        };
        db.value(&format!(
            "SELECT {}, (SELECT concat(count(*), ' ', sum(amount)) FROM transfers) FROM accounts",
            digest(&all)
        ))
    });
    assert_eq!(checksums[0], checksums[1]);
    println!(
        "{source:?} to {destination:?}: {} faults {faults:?}; {reads:?} reads, {seen:?} transfers",
        faults.values().sum::<u64>()
    );
}

#[test]
fn mariadb_to_postgres() {
    torture(MariaDb, Postgres, 1);
}

#[test]
fn postgres_to_mariadb() {
    torture(Postgres, MariaDb, 2);
}

#[test]
fn mysql_to_mariadb() {
    torture(MySql, MariaDb, 3);
}

#[test]
fn postgres_to_postgres() {
    torture(Postgres, Postgres, 4);
}
