//! Connecting to Cassandra, and running the user's own CQL.

use super::copy::Lab;
use crate::support::{Db, Engine, Proxy, Xdb, ca_file};

const HELLO: &str = "SELECT key FROM c.system.local";

#[test]
fn cql_runs_as_written() {
    let Some(lab) = Lab::new("CREATE TABLE t (id int PRIMARY KEY, v text, m map<int, text>)") else { return };
    let script = "USE c; BEGIN BATCH
          INSERT INTO t (id, v) VALUES (1, '${p}'); // it's a comment;
          INSERT INTO t (id, m) VALUES (2, {1: $$a;b$$});
        APPLY BATCH;
        INSERT INTO t (id) VALUES (1) IF NOT EXISTS;
        SELECT m FROM t WHERE id = 2; SELECT count(*) FROM t";
    let done = lab.xdb.script(script).args(["--format", "jsonl", "--var", r"p=D:\new\it's"]).run().ok();
    done.stdout_has(r#""[applied]":false"#)
        .stdout_has("a;b")
        .stdout_has(r#"{"count":2}"#)
        .stderr_has("Aggregation query");
    assert_eq!(lab.cassandra.value("SELECT v FROM t WHERE id = 1"), r"D:\new\it's");
    lab.run("DESCRIBE TABLE t").ok().stdout_has("CREATE TABLE");
    lab.run(&format!("DESCRIBE {}", lab.cassandra.table("c", "t"))).ok().stdout_has("map<int, text>");
    lab.run(&format!("SHOW TABLES FROM c.{0}; SHOW DATABASES FROM c", lab.cassandra.name))
        .ok()
        .stdout_has("system_auth");
    lab.run("UPDATE t SET nope = 1 WHERE id = 1").fails(1, &["link c", "Undefined column name nope"]);
}

#[test]
fn each_link_keeps_its_own_keyspace_and_rights() {
    let Some(lab) = Lab::new("CREATE TABLE local (key text PRIMARY KEY); INSERT INTO local (key) VALUES ('mine')")
    else {
        return;
    };
    let sql = format!("USE c.system; SELECT key FROM local; USE c.{}; SELECT key FROM local", lab.cassandra.name);
    assert_eq!(lab.xdb.csv(&sql).replace("\n\n", "\n"), "key\nlocal\nkey\nmine\n");
    lab.xdb.run("USE c.no_such_keyspace").fails(1, &["no_such_keyspace does not exist"]);
    let link =
        format!("CREATE LINK r AS '{}' OPTIONS (read_only = true); USE r; SELECT * FROM local", lab.cassandra.url());
    for write in ["/* select */ TRUNCATE local", "BEGIN BATCH DELETE FROM local WHERE key = 'mine'; APPLY BATCH"] {
        lab.xdb.run(&format!("{link}; {write}")).fails(1, &["read-only"]).stdout_has("mine");
    }
    assert_eq!(lab.cassandra.count("local"), 1);
}

#[test]
fn logins_tls_and_url_parameters() {
    let Some((url, ca)) = Engine::Cassandra.server_url().zip(ca_file()) else { return };
    let run = |url: &str| Xdb::new().link("c", url).run(HELLO);
    let mut wrong = url::Url::parse(&url).unwrap();
    wrong.set_password(Some("not-the-secret")).unwrap();
    run(wrong.as_str()).fails(1, &["password are incorrect"]).never_says("not-the-secret");
    wrong.set_password(None).and(wrong.set_username("")).unwrap();
    run(wrong.as_str()).fails(1, &["wants a user name"]);
    let encrypted = "SELECT ssl_enabled, driver_name FROM c.system_views.clients";
    for parameters in ["sslmode=require".to_owned(), format!("sslmode=verify-full&sslrootcert={ca}")] {
        assert!(Xdb::new().link("c", format!("{url}?{parameters}")).csv(encrypted).contains("true,"));
    }
    run(&format!("{url}?sslmode=verify-ca")).fails(1, &["certificate", "set the URL parameter sslrootcert"]);
    run(&format!("{url}?local_dc=datacenter1&connections_per_host=2&max_in_flight=1")).ok();
    run(&format!("{url}?local_dc=mars")).fails(1, &["no data centre mars", "datacenter1"]);
    run(&format!("{url}?localdc=x")).fails(2, &["did you mean local_dc"]);
}

#[test]
fn a_dead_contact_point_is_passed_over_and_a_frozen_node_is_an_error() {
    let Some(db) = Db::new(Engine::Cassandra) else { return };
    let (dead, proxy) = (Proxy::new(&db), Proxy::new(&db));
    dead.refuse(true);
    Xdb::new().link("c", db.url().replace('@', &format!("@{},", dead.address()))).run(HELLO).ok();
    Xdb::new().link("c", &dead).run(HELLO).fails(1, &["cannot connect"]);
    proxy.freeze_before("frozen_here", 1);
    let link = format!("CREATE LINK c AS '{}' OPTIONS (stall_timeout = '2s')", proxy.url());
    Xdb::new().run(&format!("{link}; SELECT key AS frozen_here FROM c.system.local")).fails(1, &["stalled"]);
}

#[test]
fn a_query_that_cql_refuses_goes_to_the_engine() {
    let Some(lab) = Lab::new("CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))") else { return };
    for (p, c) in [(1, 1), (1, 3), (1, 5), (2, 2)] {
        lab.cassandra.exec(&format!("INSERT INTO t (p, c) VALUES ({p}, {c})"));
    }
    let ordered = "SELECT c FROM t WHERE p IN (1, 2) ORDER BY c";
    assert_eq!(lab.xdb.csv("USE c; SELECT c FROM t WHERE p = 1 AND (c < 2 OR c > 4)"), "c\n1\n5\n");
    assert_eq!(lab.xdb.csv(&format!("USE c; {ordered}")), "c\n1\n2\n3\n5\n");
    lab.run(&format!("CREATE TABLE s.main.t AS {ordered}")).ok();
    assert_eq!(lab.sqlite.rows("SELECT c FROM t"), ["1", "2", "3", "5"]);
}
