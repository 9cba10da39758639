//! A replication that keeps running: its claim, its lag, and its faults.

use super::*;
use crate::support::Proxy;

#[test]
fn two_replications_share_a_source_and_a_second_process_is_refused() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MariaDb), (MySql, Cassandra)]).map(Pair::start) {
        let file = Db::sqlite();
        let into_file = format!("REPLICATE DATABASE a.{} TO b.main", pair.source.schema());
        let other_machine = |destination: &Db| Xdb::new().link("a", &pair.source).link("b", destination);
        let mut running = [pair.follow(""), other_machine(&file).sql(&into_file).spawn()];
        pair.change("INSERT INTO t VALUES (4, 4)");
        [&pair.destination, &file].into_iter().for_each(|db| db.wait_for("SELECT count(*) FROM t", "4"));
        other_machine(&file).run(&into_file).fails(1, &["another xdb is running"]);
        let second = |verb: &str| other_machine(&pair.destination).run(&format!("{verb} {}", pair.names()));
        second("REPLICATE DATABASE").fails(1, &["another xdb is running"]);
        second("DROP REPLICATION").fails(1, &["another xdb is running"]);

        running[1].signal(libc::SIGTERM);
        let [first, last] = running;
        last.wait().fails(143, &["stopped at"]);
        first.kill();
        pair.change("DELETE FROM t WHERE id = 1");
        pair.catch_up();
        pair.assert_same("SELECT id, v FROM t");
    }
}

#[test]
fn a_frozen_process_is_fenced_off() {
    let Some(pair) = Pair::new(MariaDb, Postgres) else { return };
    pair.change("CREATE TABLE t (n int)");
    let mut frozen = pair.follow("");
    pair.change("INSERT INTO t VALUES (1)");
    pair.destination.wait_for(
        "SELECT stage FROM (SELECT content::json ->> 'stage' AS stage FROM xdb_replication WHERE item = 'head') h",
        "following",
    );
    frozen.signal(libc::SIGSTOP);
    pair.change("INSERT INTO t VALUES (2)");
    let successor = Pair::of(pair.source, pair.destination);
    successor.catch_up();
    frozen.signal(libc::SIGCONT);
    frozen.wait().fails(1, &["taken this replication over"]);
    assert_eq!(sorted(&successor.destination, "SELECT * FROM t"), ["1", "2"]);
}

#[test]
fn a_commit_whose_answer_is_lost_is_applied_once() {
    for pair in Pair::each(&[(MariaDb, Postgres), (Postgres, MariaDb)]) {
        pair.change("CREATE TABLE t (n int)");
        log_whole_rows(&pair.source, "t");
        pair.catch_up();
        let [source, destination] = [&pair.source, &pair.destination].map(Proxy::new);
        let xdb = Xdb::new().link("a", &source).link("b", &destination);
        let mut running = xdb.sql(&format!("REPLICATE DATABASE {}", pair.names())).spawn();
        let faults: [&dyn Fn(); 4] =
            [&|| (), &|| destination.cut_after("COMMIT", 1), &|| destination.cut_before("COMMIT", 1), &|| source.cut()];
        for (round, fault) in faults.into_iter().enumerate() {
            fault();
            pair.change(&format!("INSERT INTO t VALUES ({round})"));
            running.wait_until("the row arrives", || pair.destination.count(&format!("t WHERE n = {round}")) > 0);
        }
        running.signal(libc::SIGINT);
        running.wait().fails(130, &["retrying after"]);
        pair.catch_up();
        pair.assert_same("SELECT * FROM t");
    }
}

#[test]
fn the_lag_is_shown_and_is_in_the_metrics() {
    for pair in Pair::from_each(&[MariaDb, Postgres]).map(Pair::start) {
        let shown = pair.xdb.csv("SHOW REPLICATION TO b.main");
        let lines: Vec<Vec<_>> = shown.lines().map(|line| line.split(',').collect()).collect();
        assert_eq!(lines[0][..7], ["source", "stage", "tables", "position", "gtids", "lag_seconds", "log_bytes"]);
        assert_eq!(lines[1][..3], [format!("a.{}", pair.source.schema()).as_str(), "following", "1"]);
        assert!(lines[1][5].parse::<f64>().is_ok() && lines[1][6].parse::<u64>().is_ok(), "{shown}");

        let mut running =
            pair.xdb.sql(&format!("REPLICATE DATABASE {}", pair.names())).args(["--metrics-file", "m.prom"]).spawn();
        let labels = format!("{{source=\"a.{}\",destination=\"b.main\"}} ", pair.source.schema());
        running.wait_until("the metrics have the lag", || {
            let text = std::fs::read_to_string(pair.xdb.path("m.prom")).unwrap_or_default();
            ["lag_seconds", "log_bytes", "log_offset"]
                .iter()
                .all(|name| text.contains(&format!("\nxdb_replication_{name}{labels}")))
        });
        running.wait_for_output(", lag ");
        running.kill();
        pair.xdb
            .run(&format!("REPLICATE DATABASE {} OPTIONS (max_runtime = '3s')", pair.names()))
            .ok()
            .stderr_has("caught up at");
    }
}
