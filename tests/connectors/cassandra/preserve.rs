//! `preserve`: each cell's TTL and writetime.

use super::copy::Lab;
use crate::support::{Engine, wait_until};

const COPY: &str = "INSERT INTO d SELECT * FROM t OPTIONS (preserve = 'ttl, writetime')";

/// The source `t`, and a destination `d` whose default TTL must not apply.
fn tables(types: &str, columns: &str) -> Option<Lab> {
    Lab::new(&format!("{types} CREATE TABLE t ({columns}); CREATE TABLE d ({columns}) WITH default_time_to_live = 777"))
}

fn reports_elements() -> bool {
    !Engine::Cassandra.is_version(&["cassandra41"])
}

/// TTLs in whole thousands of seconds, so that the time a test takes does not show.
fn ttls(lab: &Lab, columns: &[&str], from: &str) -> String {
    // The server's toJson fails on the TTL of a UDT's field.
    let item = |name: &&str| if name.contains('.') { format!("ttl({name})") } else { format!("toJson(ttl({name}))") };
    let items: Vec<_> = columns.iter().map(item).collect();
    let row = lab.cassandra.value(&format!("SELECT {} FROM {from}", items.join(", ")));
    let round = |found: &regex::Captures| ((found[0].parse::<u32>().unwrap() + 500) / 1000).to_string();
    regex::Regex::new("[0-9]+").unwrap().replace_all(&row, round).into_owned()
}

#[test]
fn each_cell_and_element_keeps_its_own() {
    let columns =
        "k int, c int, s text STATIC, a int, b int, m map<text, int>, u spot, l list<int>, PRIMARY KEY (k, c)";
    let Some(lab) = tables("CREATE TYPE spot (w int, x int, y int, z int);", columns) else { return };
    lab.cassandra.exec(
        "UPDATE t USING TIMESTAMP 100 AND TTL 9000 SET a = 1, m['z'] = 1, u.x = 1, l = l + [1] WHERE k = 1 AND c = 1;
         UPDATE t USING TIMESTAMP 200 SET b = 2, u.z = 2 WHERE k = 1 AND c = 1;
         UPDATE t USING TIMESTAMP 250 AND TTL 3000 SET m['a'] = 2, l = l + [2, 3] WHERE k = 1 AND c = 1;
         UPDATE t USING TIMESTAMP 300 AND TTL 5000 SET s = 's', m['k'] = 3, l = l + [4] WHERE k = 1 AND c = 1;
         UPDATE t USING TIMESTAMP 400 AND TTL 7000 SET s = 'alone' WHERE k = 2",
    );
    if !reports_elements() {
        lab.run(COPY).fails(1, &["non-frozen columns: l, m, u", "needs Cassandra 5.0"]);
        lab.run("INSERT INTO d (k, c, s, a, b) SELECT k, c, s, a, b FROM t OPTIONS (preserve = 'ttl, writetime')").ok();
        lab.assert_same("JSON k, c, s, a, b, writetime(s), writetime(a), writetime(b)", "t", "d");
        assert_eq!(ttls(&lab, &["s", "a", "b"], "d WHERE k = 1"), "5|9|null");
        return;
    }
    for _ in 0..2 {
        lab.run(COPY).ok().stderr_has("lists take the current writetime");
        lab.assert_same("JSON *", "t", "d");
        lab.assert_same(
            "JSON writetime(s), writetime(a), writetime(b), writetime(m), writetime(u.x), writetime(u.z)",
            "t",
            "d",
        );
        assert_eq!(
            ttls(&lab, &["s", "a", "b", "m", "u.x", "u.z", "l"], "d WHERE k = 1"),
            "5|9|null|[3, 5, 9]|9|NULL|[9, 3, 3, 5]"
        );
        assert_eq!(ttls(&lab, &["s"], "d WHERE k = 2"), "7");
    }
    lab.run("TRUNCATE d; INSERT INTO d SELECT * FROM t OPTIONS (preserve = 'ttl')").ok();
    assert_eq!(ttls(&lab, &["a", "b", "u.x", "u.z"], "d WHERE k = 1"), "9|null|9|NULL");
    lab.run("INSERT INTO d SELECT * FROM t; INSERT INTO d SELECT * FROM t").ok();
    lab.assert_same("JSON *", "t", "d");
}

#[test]
fn a_row_expires_with_its_last_cell() {
    let Some(lab) = tables("", "k int PRIMARY KEY, a int, b int") else { return };
    lab.cassandra.exec("INSERT INTO t (k, a) VALUES (2, 1)");
    wait_until("a row is copied before it expires", || {
        lab.cassandra.exec("UPDATE t USING TTL 3 SET a = 1 WHERE k = 1; UPDATE t USING TTL 4 SET b = 1 WHERE k = 1");
        lab.run(COPY).ok().total("rows_written") == 2
    });
    lab.cassandra.wait_for("SELECT k FROM d", "2");
}

#[test]
fn a_newer_write_or_delete_wins_and_a_null_overwrites() {
    let set = if reports_elements() { "set<int>" } else { "frozen<set<int>>" };
    let Some(lab) = tables("", &format!("k int PRIMARY KEY, a int, b int, m {set}")) else { return };
    for k in 1..=3 {
        lab.cassandra.exec(&format!("INSERT INTO t (k, a, b, m) VALUES ({k}, 1, 1, {{1}}) USING TIMESTAMP 100"));
    }
    lab.run(COPY).ok();
    lab.cassandra.exec(
        "UPDATE d USING TIMESTAMP 200 SET a = 2, b = 2 WHERE k = 1; DELETE FROM d USING TIMESTAMP 200 WHERE k = 2;
         DELETE b, m FROM t WHERE k IN (1, 3)",
    );
    lab.run(COPY).ok();
    assert_eq!(lab.cassandra.rows("SELECT * FROM d"), ["1|2|2|NULL", "3|1|NULL|NULL"]);
}

#[test]
fn what_the_source_cannot_report_is_refused_or_pointed_out() {
    let Some(lab) = tables("", "k int PRIMARY KEY, a int") else { return };
    lab.cassandra.exec("INSERT INTO t (k) VALUES (1)");
    for (query, reason) in [("(k) SELECT k", "key columns"), ("SELECT k, a + 1", "not a column")] {
        lab.run(&format!("INSERT INTO d {query} FROM t OPTIONS (preserve = 'ttl')")).fails(1, &["preserve", reason]);
    }
    lab.run(COPY).ok().stderr_has("only a key");
    assert_eq!(lab.cassandra.rows("SELECT * FROM d"), ["1|NULL"]);
}
