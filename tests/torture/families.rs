//! Families of rows, archived into tables and into Parquet under faults, while an application changes them.
//!
//! After every fault no row is lost, and the application has never seen an order without its items or an orphan. After a
//! run that ended, each row is in just the right place, with its last content. pyarrow reads the Parquet files.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;

use super::SetOnDrop;
use crate::support::{Client, Db, Engine, Lake, Outcome, Proxy, Xdb, setting, wait_until};

const LANES: u64 = 4;
const DEFAULT_FAULTS: u64 = 48;
const FAULTS_PER_ROUND: usize = 6;
const ORDERS_PER_RUN: u32 = 24;

/// Sets a proxy to strike at the nth request that has a text.
type Arm = fn(&Proxy, &str, usize);

enum Archive {
    Tables(Db),
    Parquet(Lake),
}

/// What the application was told has committed. An order's first item never changes, so no chunk changes altogether.
#[derive(Default)]
struct Ledger {
    /// For each order that was not deleted, its version and its number of items. Its last item has that version too.
    orders: BTreeMap<u32, (u32, u32)>,
    next_id: u32,
}

struct Lane {
    proxies: [Option<Proxy>; 2],
    hot: Db,
    archive: Archive,
    xdb: Xdb,
    ledger: Ledger,
    random: Rng,
    struck: BTreeMap<&'static str, u64>,
}

impl Ledger {
    fn insert(&mut self, client: &Client, count: u32) {
        let ids = self.next_id..self.next_id + count;
        let values = |row: fn(u32) -> String| ids.clone().map(row).collect::<Vec<_>>().join(", ");
        let (orders, items) = (values(|id| format!("({id}, 0)")), values(|id| format!("({id}, 1, 0), ({id}, 2, 0)")));
        client.exec(&format!("BEGIN; INSERT INTO orders VALUES {orders}; INSERT INTO items VALUES {items}; COMMIT"));
        self.orders.extend(ids.map(|id| (id, (0, 2))));
        self.next_id += count;
    }

    /// Changes, extends or deletes one of every third order, if it is still there.
    fn act(&mut self, client: &Client, random: &mut Rng) {
        let broken =
            "SELECT (SELECT count(*) FROM orders o WHERE NOT EXISTS (SELECT 1 FROM items WHERE o = o.id AND line = 1))
            + (SELECT count(*) FROM items WHERE o NOT IN (SELECT id FROM orders))";
        assert_eq!(client.value(broken), "0", "the application saw half a family");
        let Some(id) = random.choice(client.rows("SELECT id FROM orders WHERE id % 3 = 1 ORDER BY id LIMIT 5")) else {
            return;
        };
        client.exec("BEGIN");
        match self.change(client, id.parse().unwrap(), random) {
            Ok(()) => client.exec("COMMIT"),
            // In a table this small, InnoDB may scan and lock other rows, for either side's statement.
            Err(error) if error.contains("Deadlock") => client.exec("ROLLBACK"),
            Err(error) => panic!("{error}"),
        }
    }

    fn change(&mut self, client: &Client, id: u32, random: &mut Rng) -> Result<(), String> {
        if client.try_exec(&format!("SELECT 1 FROM orders WHERE id = {id} FOR UPDATE"))?.is_empty() {
            return Ok(());
        }
        let (version, items) = self.orders[&id];
        let (version, items) = (version + 1, items + u32::from(random.bool()));
        client.try_exec(&format!("DELETE FROM items WHERE o = {id} AND line > 1"))?;
        if random.u8(..8) == 0 {
            client.try_exec(&format!("DELETE FROM items WHERE o = {id}; DELETE FROM orders WHERE id = {id}"))?;
            self.orders.remove(&id);
        } else {
            client.try_exec(&format!("UPDATE orders SET version = {version} WHERE id = {id}"))?;
            client.try_exec(&format!("INSERT INTO items VALUES ({id}, {items}, {version})"))?;
            self.orders.insert(id, (version, items));
        }
        Ok(())
    }

    fn rows(&self) -> [Vec<String>; 2] {
        let orders = self.orders.iter().map(|(id, (version, _))| format!("{id}|{version}"));
        let items = self
            .orders
            .iter()
            .flat_map(|(id, (version, items))| [format!("{id}|1|0"), format!("{id}|{items}|{version}")]);
        [sorted(orders.collect()), sorted(items.collect())]
    }
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

fn rows_of(db: &Db) -> [Vec<String>; 2] {
    ["SELECT id, version FROM orders", "SELECT o, line, version FROM items"].map(|sql| sorted(db.rows(sql)))
}

impl Archive {
    fn rows(&self) -> [Vec<String>; 2] {
        match self {
            Self::Tables(db) => rows_of(db),
            Self::Parquet(lake) => lake.tables(["shop/orders:id,version", "shop/items:o,line,version"]),
        }
    }
}

impl Lane {
    /// It has a state folder of its own.
    fn new_xdb(&self) -> Xdb {
        let cold = match (&self.archive, &self.proxies[1]) {
            (Archive::Tables(_), Some(proxy)) => proxy.url().to_owned(),
            (Archive::Parquet(lake), Some(proxy)) => lake.through(proxy.url()),
            (Archive::Tables(db), None) => db.url().to_owned(),
            (Archive::Parquet(lake), None) => lake.as_ref().to_owned(),
        };
        Xdb::new().link("hot", self.proxies[0].as_ref().unwrap()).link("cold", cold)
    }

    fn statement(&self, condition: &str) -> String {
        let cold = if let Archive::Tables(db) = &self.archive {
            db.table("cold", "orders")
        } else {
            "cold.shop.orders".to_owned()
        };
        let options = "chunk_rows = 6, lock_timeout = '2s', create_tables = true";
        format!(
            "ARCHIVE FROM {} WHERE {condition} INTO {cold} WITH CHILDREN OPTIONS ({options})",
            self.hot.table("hot", "orders")
        )
    }

    /// Returns how the run ended, and the name of the fault if it struck.
    fn strike(&self, random: &mut Rng) -> (Outcome, Option<&'static str>) {
        let is_parquet = matches!(self.archive, Archive::Parquet(_));
        let side = usize::from(self.proxies[1].is_some() && random.bool());
        let requests: &[&str] = match side {
            0 => &["COMMIT", "COMMIT", "FOR UPDATE", "DELETE FROM"],
            _ if is_parquet => &[".parquet", "PAR1", "/progress-", "/ledger-", "/archive-", "DELETE /", "PUT /"],
            _ => &["COMMIT"],
        };
        let (proxy, request) = (self.proxies[side].as_ref().unwrap(), random.choice(requests).unwrap());
        let faults: [(_, Arm); 7] = [
            ("cut before", Proxy::cut_before),
            ("cut after", Proxy::cut_after),
            ("kill before", Proxy::freeze_before),
            ("kill after", Proxy::freeze_after),
            ("second job", Proxy::freeze_before),
            ("outage", Proxy::freeze_after),
            ("signal", Proxy::freeze_before),
        ];
        let (name, arm) = random.choice(faults).unwrap();
        arm(proxy, request, random.usize(1..=3));
        let mut running = self.xdb.sql(&self.statement("1 = 1")).spawn();
        wait_until("the fault strikes, or it ends", || proxy.sprung() || !running.is_running());
        let struck = proxy.sprung().then_some(name);
        proxy.cut_before("no request has this text", 1);
        let mut second = None;
        match struck {
            Some("kill before" | "kill after") => running.signal(libc::SIGKILL),
            Some("signal") => running.signal(libc::SIGTERM),
            Some("second job") => {
                let other = if is_parquet && random.bool() {
                    "OPTIMIZE TABLE cold.shop.items".to_owned()
                } else {
                    self.statement("1 = 1")
                };
                // The journal has the ledger of a batch in tables, so such jobs have to share it.
                second = Some(if is_parquet { self.new_xdb() } else { self.xdb.clone() }.sql(&other).spawn());
            }
            Some("outage") => {
                proxy.refuse(true);
                proxy.cut();
                proxy.thaw();
                std::thread::sleep(Duration::from_millis(random.u64(..1500)));
                proxy.refuse(false);
            }
            _ => {}
        }
        if struck.is_some_and(|name| name.starts_with("kill")) {
            wait_until("it is dead", || !running.is_running());
            proxy.cut();
        }
        proxy.thaw();
        let outcome = running.wait();
        let second = second.map(|second| second.wait());
        let has_yielded = |job: &Outcome| ["another xdb", "already running"].iter().any(|it| job.stderr.contains(it));
        assert!(second.as_ref().is_none_or(|it| it.code == 0 || has_yielded(it)), "{}", second.unwrap());
        assert!([0, 1, 143, -libc::SIGKILL].contains(&outcome.code), "{name} at {request}\n{outcome}");
        (outcome, struck)
    }

    fn endure(&mut self) {
        let waiting = self.hot.count("orders") as u32;
        self.ledger.insert(&self.hot, ORDERS_PER_RUN.saturating_sub(waiting).max(3));
        let (mut ledger, mut random) = (std::mem::take(&mut self.ledger), self.random.fork());
        let (is_over, mut own_random) = (AtomicBool::new(false), self.random.fork());
        let client = self.hot.connect();
        let (outcome, struck) = std::thread::scope(|scope| {
            scope.spawn(|| {
                // It pauses now and then, as no row that changes without a pause can be archived.
                while !is_over.load(Ordering::Relaxed) {
                    ledger.act(&client, &mut own_random);
                    std::thread::sleep(Duration::from_millis(if own_random.u8(..4) == 0 { 900 } else { 30 }));
                }
            });
            let _over = SetOnDrop(&is_over);
            self.strike(&mut random)
        });
        (0..2).for_each(|_| ledger.act(&client, &mut random));
        self.ledger = ledger;
        *self.struck.entry(struck.unwrap_or("none")).or_default() += 1;
        for ((wanted, hot), cold) in self.ledger.rows().iter().zip(rows_of(&self.hot)).zip(self.archive.rows()) {
            let lost: Vec<_> = wanted.iter().filter(|row| !hot.contains(row) && !cold.contains(row)).collect();
            assert!(lost.is_empty(), "lost after {struck:?}: {lost:?}\n{outcome}");
        }
        if matches!(self.archive, Archive::Parquet(_)) && self.random.bool() {
            self.xdb = self.new_xdb();
        }
    }
}

fn torture(number: u64, hot: Engine, archive: Option<Archive>) {
    let Some((hot, archive)) = Db::new(hot).zip(archive) else { return };
    hot.exec(
        "CREATE TABLE orders (id int PRIMARY KEY, version int);
         CREATE TABLE items (o int, line int, version int, PRIMARY KEY (o, line), FOREIGN KEY (o) REFERENCES orders (id))",
    );
    let cold_proxy = match &archive {
        Archive::Tables(db) => Some(Proxy::new(db)),
        Archive::Parquet(lake) => (!lake.endpoint.is_empty()).then(|| Proxy::to(&lake.endpoint)),
    };
    let random = Rng::with_seed(setting("XDB_TORTURE_SEED", 1).wrapping_mul(LANES).wrapping_add(number));
    let proxies = [Some(Proxy::new(&hot)), cold_proxy];
    let mut lane =
        Lane { proxies, hot, archive, xdb: Xdb::new(), ledger: Ledger::default(), random, struck: BTreeMap::new() };
    lane.xdb = lane.new_xdb();
    lane.xdb.run(&lane.statement("1 = 0")).ok();
    let wanted = setting("XDB_TORTURE_FAULTS", DEFAULT_FAULTS).div_ceil(LANES);
    while lane.struck.iter().filter(|(name, _)| **name != "none").map(|(_, count)| count).sum::<u64>() < wanted {
        (0..FAULTS_PER_ROUND).for_each(|_| lane.endure());
        let outcome = lane.xdb.run(&lane.statement("1 = 1")).ok();
        assert_eq!(lane.hot.count("orders"), 0);
        for (stored, wanted) in lane.archive.rows().iter().zip(lane.ledger.rows()) {
            let odd: Vec<_> = stored.iter().filter(|row| !wanted.contains(row)).collect();
            assert!(
                *stored == wanted,
                "a row is lost, doubled or stale: {odd:?}, {} of {}\n{outcome}",
                stored.len(),
                wanted.len()
            );
        }
    }
    println!("{:?}", lane.struck);
}

#[test]
fn mariadb_into_postgres() {
    torture(0, Engine::MariaDb, Db::new(Engine::Postgres).map(Archive::Tables));
}

#[test]
fn postgres_into_minio() {
    torture(1, Engine::Postgres, Lake::bucket().map(Archive::Parquet));
}

#[test]
fn mariadb_into_minio() {
    torture(2, Engine::MariaDb, Lake::bucket().map(Archive::Parquet));
}

#[test]
fn postgres_into_a_folder() {
    torture(3, Engine::Postgres, Lake::folder().map(Archive::Parquet));
}
