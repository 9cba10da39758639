//! Servers that change their role: read-only for a while, or promoted.

use std::path::Path;

use crate::support::{Client, Db, Engine, Server, Xdb, copy_sql, wait_until};

const ARCHIVE: &str = "ARCHIVE FROM a.public.t WHERE id <= 10 INTO b.public.t OPTIONS (chunk_rows = 4)";

#[test]
fn a_server_that_is_read_only_for_a_while_is_waited_for() {
    for statement in ["copy", "archive into", "archive from"] {
        let Some((a, b)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
        a.numbered(10);
        b.numbered(0);
        // A connection keeps the setting that it began with, as it keeps a demoted server.
        let db = if statement == "archive from" { &a } else { &b };
        db.exec(&format!("ALTER DATABASE {} SET default_transaction_read_only = on", db.name));
        let sql = if statement == "copy" { copy_sql(&a, &b, "chunk_rows = 4") } else { ARCHIVE.to_owned() };
        let mut running = Xdb::new().link("a", &a).link("b", &b).sql(&sql).spawn();
        running.wait_for_output("retrying after");
        db.exec(&format!("ALTER DATABASE {} RESET default_transaction_read_only", db.name));
        running.wait().ok().stderr_has("read-only transaction");
        b.assert_numbered(10);
    }
}

#[test]
fn a_promoted_clone_is_another_server() {
    let Some(primary) = Server::start(Engine::Postgres, "") else { return };
    let source = primary.db();
    source.numbered(20);
    let clone = primary.replica();
    let url = clone.url_of(&source);
    let linked = |destination: &str| Xdb::new().link("a", &source).link("b", destination);
    linked(&url).run(ARCHIVE).fails(1, &["cannot archive", "replica"]);
    linked(&source.url().replace("127.0.0.1", "localhost")).run(ARCHIVE).fails(1, &["the same table"]);

    let copy = Client::connect(&url);
    promote(&copy);
    copy.exec("DELETE FROM t WHERE id > 5");
    linked(&url).run(ARCHIVE).ok();
    assert_eq!(source.rows("SELECT min(id), count(*) FROM t"), ["11|10"]);
    assert_eq!(copy.rows("SELECT max(id), count(*) FROM t"), ["10|10"]);

    // After a restart, the link might lead to the source itself.
    source.exec("BEGIN; SELECT FROM t WHERE id = 11 FOR UPDATE");
    let rest = "ARCHIVE FROM a.public.t WHERE id > 10 INTO b.public.t OPTIONS (lock_timeout = '100ms')";
    let xdb = linked(&url);
    let mut running = xdb.sql(rest).spawn();
    running.wait_for_output("retrying after");
    clone.control("restart");
    source.exec("COMMIT");
    running.wait().fails(1, &["cannot tell it from its clone"]);
    assert_eq!(source.count("t"), 10);
    xdb.sql(rest).arg("--resume").run().ok();
    assert_eq!((source.count("t"), Client::connect(&url).count("t")), (0, 20));
}

/// PostgreSQL 11 has no `pg_promote`. Each version promotes itself when it is signalled and finds this file.
fn promote(standby: &Client) {
    let folder = standby.value("SHOW data_directory");
    std::fs::write(Path::new(&folder).join("promote"), "").unwrap();
    let pid_file = std::fs::read_to_string(Path::new(&folder).join("postmaster.pid")).unwrap();
    let pid = pid_file.lines().next().unwrap().parse().unwrap();
    // SAFETY: `kill` reads no memory, and the process is this test's own server.
    assert_eq!(unsafe { libc::kill(pid, libc::SIGUSR1) }, 0);
    wait_until("the clone is promoted", || standby.value("SELECT pg_is_in_recovery()::int") == "0");
}
