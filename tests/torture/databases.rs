//! `COPY DATABASE` and `SYNC DATABASE` under faults, while an application moves money between two tables.
//!
//! Whenever a copy ends with exit code 0, its sums agree and it has its index and its foreign key. Whenever a sync of a
//! quiet source does, the two sides have the same rows. A sync that fails has never touched a row that was right.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;

use super::SetOnDrop;
use crate::support::{Db, Engine, Outcome, Proxy, Xdb, setting, wait_until};

const ACCOUNTS: u32 = 120;
const DEFAULT_FAULTS: u64 = 36;
const LANES: u64 = 3;
const TABLES: [&str; 2] = ["account", "payment"];

struct Lane {
    proxies: [Proxy; 2],
    sides: [Db; 2],
    xdb: Xdb,
    random: Rng,
    struck: u64,
}

/// Moves money from an account into a payment, or back.
fn transfer(client: &crate::support::Client, random: &mut Rng) {
    let (account, payment) = (random.u32(1..=ACCOUNTS), random.u32(1..=ACCOUNTS * 2));
    let change = match client.rows(&format!("SELECT account FROM payment WHERE id = {payment}")).pop() {
        Some(owner) => format!(
            "DELETE FROM payment WHERE id = {payment}; UPDATE account SET balance = balance + 1 WHERE id = {owner}"
        ),
        None => format!(
            "INSERT INTO payment VALUES ({payment}, {account}); UPDATE account SET balance = balance - 1 WHERE id = {account}"
        ),
    };
    client.exec(&format!("BEGIN; {change}; COMMIT"));
}

impl Lane {
    /// Runs the statement with one fault, on a request that it is likely to send.
    fn strike(&mut self, sql: &str, requests: &[&str]) -> Outcome {
        let side = usize::from(self.random.u8(..4) > 0);
        let request = if side == 0 { "payment" } else { self.random.choice(requests).unwrap() };
        let (proxy, nth) = (&self.proxies[side], self.random.usize(1..=if side == 0 { 30 } else { 3 }));
        let fault = self.random.usize(..4);
        [Proxy::cut_before, Proxy::cut_after, Proxy::freeze_before, Proxy::freeze_after][fault](proxy, request, nth);
        let mut running = self.xdb.script(sql).arg("--resume").spawn();
        wait_until("it is frozen or ends", || (fault >= 2 && proxy.sprung()) || !running.is_running());
        let outcome = running.kill();
        self.struck += u64::from(proxy.sprung());
        proxy.cut();
        proxy.thaw();
        proxy.cut_before("no request has this text", 1);
        assert!([0, 1, -libc::SIGKILL].contains(&outcome.code), "fault {fault} at {request} {nth}\n{outcome}");
        outcome
    }

    fn statement(&self, verb: &str, round: u64, options: &str) -> String {
        let [from, to] = self.sides.each_ref().map(Db::schema);
        format!("{verb} DATABASE a.{from} TO b.{to} /* {round} */ OPTIONS (chunk_rows = 25, {options})")
    }

    fn copy_round(&mut self, round: u64) {
        let is_idle = self.random.bool();
        let source = if is_idle { "channels = 2, source = 'idle'" } else { "channels = 1" };
        let sql = self.statement("COPY", round, &format!("if_exists = 'replace', {source}"));
        let (client, is_over) = (self.sides[0].connect(), AtomicBool::new(is_idle));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = Rng::with_seed(round);
                while !is_over.load(Ordering::Relaxed) {
                    transfer(&client, &mut random);
                    std::thread::sleep(Duration::from_millis(5));
                }
            });
            let _over = SetOnDrop(&is_over);
            let requests = ["COMMIT", "COMMIT", "CREATE TABLE", "DROP TABLE", "ALTER TABLE", "ANALYZE"];
            if (0..3).all(|_| self.strike(&sql, &requests).code != 0) {
                self.xdb.script(&sql).arg("--resume").run().ok();
            }
        });
        let copy = &self.sides[1];
        let total = "SELECT (SELECT sum(balance) FROM account) + (SELECT count(*) FROM payment), (SELECT count(*) FROM account)";
        assert_eq!(copy.value(total), format!("0|{ACCOUNTS}"));
        assert!(
            copy.try_exec("INSERT INTO payment VALUES (0, 0)").is_err()
                && copy.try_exec("INSERT INTO account VALUES (0, 1, 0)").is_err()
        );
        if is_idle {
            assert_eq!(self.rows(0), self.rows(1));
        }
    }

    fn sync_round(&mut self, round: u64) {
        (0..60).for_each(|_| transfer(&self.sides[0], &mut self.random));
        let wanted = self.rows(0);
        let sql = self.statement("SYNC", round, "max_deletes = '100%'");
        for _ in 0..2 {
            let were_right: Vec<_> = self.rows(1).into_iter().filter(|row| wanted.contains(row)).collect();
            let outcome = self.strike(&sql, &["COMMIT", "COMMIT", "DELETE FROM", "payment"]);
            let now = self.rows(1);
            assert!(
                were_right.iter().all(|row| now.contains(row)) && (outcome.code != 0 || now == wanted),
                "{outcome}"
            );
        }
        self.xdb.script(&sql).run().ok();
        assert_eq!(self.rows(1), wanted);
    }

    fn rows(&self, side: usize) -> Vec<String> {
        TABLES
            .iter()
            .flat_map(|table| self.sides[side].rows(&format!("SELECT '{table}', t.* FROM {table} t ORDER BY id")))
            .collect()
    }
}

fn torture(number: u64, from: Engine, to: Engine) {
    let Some((from, to)) = Db::pair(from, to) else { return };
    let accounts: Vec<_> = (1..=ACCOUNTS).map(|id| format!("({id}, {id}, 0)")).collect();
    from.exec(&format!(
        "CREATE TABLE account (id int PRIMARY KEY, number int UNIQUE, balance int);
         CREATE TABLE payment (id int PRIMARY KEY, account int NOT NULL, FOREIGN KEY (account) REFERENCES account (id) ON DELETE CASCADE);
         INSERT INTO account VALUES {}",
        accounts.join(", ")
    ));
    let proxies = [&from, &to].map(Proxy::new);
    let xdb = Xdb::new().link("a", &proxies[0]).link("b", &proxies[1]);
    let random = Rng::with_seed(setting("XDB_TORTURE_SEED", 1).wrapping_mul(LANES).wrapping_add(number));
    let mut lane = Lane { proxies, sides: [from, to], xdb, random, struck: 0 };
    let wanted = setting("XDB_TORTURE_FAULTS", DEFAULT_FAULTS).div_ceil(LANES);
    for round in 0.. {
        lane.copy_round(round);
        lane.sync_round(round);
        if lane.struck >= wanted {
            break;
        }
    }
    println!("{} faults", lane.struck);
}

#[test]
fn mariadb_into_postgres() {
    torture(0, Engine::MariaDb, Engine::Postgres);
}

#[test]
fn postgres_into_mysql() {
    torture(1, Engine::Postgres, Engine::MySql);
}

#[test]
fn postgres_into_postgres() {
    torture(2, Engine::Postgres, Engine::Postgres);
}
