//! The runbooks for a migration, a nightly sync and a repair.

use super::Pair;
use crate::support::Engine::{MariaDb, Postgres};
use crate::support::{Call, Xdb};

fn runbook(pair: &Pair, xdb: &Xdb, name: &str) -> Call {
    let call =
        xdb.args(["-f", &format!("{}/scripts/{name}.sql", env!("CARGO_MANIFEST_DIR"))]).with_links().with_report();
    call.args(["--var", &format!("source={}", pair.from.schema()), "--var", "destination=shop"])
}

#[test]
fn a_database_is_migrated_kept_in_step_and_repaired() {
    let setup = "CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, total int, updated_at datetime); CREATE VIEW totals AS SELECT total FROM orders;
        INSERT INTO orders VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-01'), (3, 3, '2020-01-01')";
    let Some(pair) = Pair::new(MariaDb, Postgres, setup) else { return };
    let xdb = Xdb::new().link("old", &pair.from).link("new", &pair.to);
    let totals = || pair.to.rows("SELECT total FROM shop.orders ORDER BY id");
    runbook(&pair, &xdb, "migrate").run().ok();
    assert!(xdb.read("leftovers.sql").contains("totals"));

    pair.from.exec(
        "DELETE FROM orders WHERE id = 1; UPDATE orders SET total = 20, updated_at = '2026-12-23 12:00' WHERE id = 2",
    );
    runbook(&pair, &xdb, "sync-nightly").args(["--now", "2026-12-24 02:00"]).run().ok();
    assert_eq!(totals(), ["1", "20", "3"]);
    runbook(&pair, &xdb, "sync-nightly").args(["--now", "2026-12-27 02:00"]).run().ok();
    assert_eq!(totals(), ["20", "3"]);

    pair.to.exec("UPDATE shop.orders SET total = 0");
    runbook(&pair, &xdb, "repair-drift").run().ok();
    assert_eq!(totals(), ["20", "3"]);
}
