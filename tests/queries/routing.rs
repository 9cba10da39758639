//! The planner decides whether Cassandra or the query engine runs a query, and `EXPLAIN` shows that decision.

use crate::support::{Db, Engine, Xdb};

#[test]
fn explain_names_whoever_runs_a_cassandra_query() {
    let Some(db) = Db::new(Engine::Cassandra) else { return };
    db.exec("CREATE TABLE t (k text, n int, v text, PRIMARY KEY (k, n))");
    for values in ["'a', 1, 'x'", "'a', 3, 'y'", "'b', 2, 'y'"] {
        db.exec(&format!("INSERT INTO t (k, n, v) VALUES ({values})"));
    }
    let xdb = Xdb::new().link("c", &db);
    for (clauses, runs_on_server, rows) in [
        ("WHERE k = 'a'", true, "1\n3\n"),
        ("WHERE k = 'a' ORDER BY n DESC LIMIT 1", true, "3\n"),
        ("WHERE v = 'x'", false, "1\n"),
        ("WHERE k = 'b' OR n = 9", false, "2\n"),
        // The server prepares each of these, and refuses it only when it runs.
        ("WHERE k IN ('a', 'b') ORDER BY n", false, "1\n2\n3\n"),
        ("LIMIT 0", false, ""),
        ("WHERE k = ''", false, ""),
        ("WHERE k = NULL", false, ""),
    ] {
        let query = format!("SELECT n FROM t {clauses}");
        assert_eq!(xdb.csv(&format!("USE c; {query}")), format!("n\n{rows}"), "{query}");
        let plan = xdb.run(&format!("USE c; EXPLAIN {query}")).ok();
        let says_server = plan.stderr.contains("runs it as written") || plan.stdout.contains("runs it as written");
        assert_eq!(says_server, runs_on_server, "{query}");
    }
    xdb.run("USE c; SELECT nope FROM t").fails(1, &["link c", "Undefined column name nope"]);
}
