//! The link option `ssh`, against a real sshd.

use std::os::unix::process::CommandExt;

use super::bastion::Bastion;
use super::*;
use crate::support::*;

const ENGINES: &[Engine] = &[Engine::MariaDb, Engine::Postgres];
const SSH: &str = "ssh = 'bastion'";

fn run(bastion: &Bastion, url: impl AsRef<str>, options: &str, sql: &str) -> Outcome {
    let sql = format!("{}; USE a; {sql}", create_link("a", url, options));
    bastion.on_path(Xdb::new().sql(&sql).args(["--format", "csv"])).run()
}

fn ssh_processes(xdb: &Xdb) -> Vec<i32> {
    processes_of(xdb).into_iter().filter(|(_, name)| name == "ssh").map(|(id, _)| id).collect()
}

fn signal(id: i32, signal: i32) {
    // SAFETY: kill takes no pointers.
    unsafe { libc::kill(id, signal) };
}

#[test]
fn a_copy_with_many_channels_goes_through_the_bastion() {
    let Some((from, to)) = Db::pair(Engine::MySql, Engine::Postgres) else { return };
    from.numbered(20_000);
    to.numbered(0);
    let bastion = Bastion::start();
    let xdb = Xdb::new();
    let with_port = format!("ssh = '127.0.0.1:{}'", bastion.port);
    let copy = copy_sql(&from, &to, "channels = 8, chunk_rows = 500");
    let sql = format!("{}; {}; {copy}", create_link("a", &from, SSH), create_link("b", &to, &with_port));
    bastion.on_path(xdb.sql(&sql)).run().ok().never_says("ssh failed");
    to.assert_numbered(20_000);
    assert!(bastion.logins() > 4);
    wait_until("no process is left", || processes_of(&xdb).is_empty());
}

#[test]
fn tls_checks_the_servers_own_name() {
    let Some(ca) = ca_file() else { return };
    let bastion = Bastion::start();
    for db in Db::each(SQL_SERVERS) {
        let (verify, authority, version) = if db.engine.is_mysql() {
            ("ssl-mode=verify_identity", "ssl-ca", "SHOW SESSION STATUS LIKE 'Ssl_version'")
        } else {
            ("sslmode=verify-full", "sslrootcert", "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        };
        if db.engine.is_version(&["mysql57"]) {
            continue;
        }
        // The certificate does not name this spelling of the same address.
        let renamed = |url: &str| url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
        // xdb itself starts TLS for a named authority, and the driver does for the system's.
        for url in [db.url_with(&format!("{verify}&{authority}={ca}")), db.url_with(verify)] {
            let run = |url: &str| {
                let call = Xdb::new().sql(&format!("{}; USE a; {version}", create_link("a", url, SSH)));
                bastion.on_path(call).env("SSL_CERT_FILE", &ca).run()
            };
            let logins = bastion.logins();
            run(&url).ok().stdout_has("TLSv1");
            assert!(bastion.logins() > logins);
            run(&renamed(&url)).fails(1, &["not valid for name"]);
        }
    }
}

#[test]
fn ctrl_c_on_a_terminal_cancels_the_statement() {
    let bastion = Bastion::start();
    for db in Db::each(ENGINES) {
        let holder = lock_rows(db.numbered(1));
        let sql = format!("{}; USE a; {BLOCKED_UPDATE}", create_link("a", &db, SSH));
        let mut call = bastion.on_path(Xdb::new().sql(&sql));
        call.command().process_group(0);
        let mut running = call.spawn();
        running.wait_until("the update waits", || is_update_running(&db));
        let logins = bastion.logins();
        // A terminal signals the whole process group.
        signal(-(running.pid() as i32), libc::SIGINT);
        running.wait().exits(130).never_says("lost");
        assert!(!is_update_running(&db) && bastion.logins() > logins);
        holder.exec("ROLLBACK");
        db.assert_numbered(1);
    }
}

/// The password comes from a command, so the count shows that the watchdog's connection asks for it too.
fn watch_a_slow_statement(engine: Engine) {
    let Some(db) = Db::new(engine) else { return };
    let bastion = Bastion::start();
    let holder = lock_rows(db.numbered(1));
    let xdb = Xdb::new();
    let command = format!("echo >> asked; echo {}", Login::of(&db).password);
    let options = format!("{SSH}, stall_timeout = '2s', password_command = '{command}'");
    let sql = format!("{}; USE a; {BLOCKED_UPDATE}", create_link("a", without_password(&db), &options));
    let mut running = bastion.on_path(xdb.sql(&sql)).spawn();
    running.wait_until("the watchdog looks a second time", || bastion.logins() >= 3);
    holder.exec("ROLLBACK");
    running.wait().ok();
    assert_eq!(db.value("SELECT name FROM t"), "updated");
    assert!(xdb.read("asked").len() >= 3);
}

#[test]
fn the_watchdog_sees_that_mysql_is_working() {
    watch_a_slow_statement(Engine::MariaDb);
}

#[test]
fn the_watchdog_sees_that_postgres_is_working() {
    watch_a_slow_statement(Engine::Postgres);
}

#[test]
fn a_copy_outlives_an_ssh_that_dies_or_freezes() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(1000);
    to.numbered(0);
    let bastion = Bastion::start();
    for fault in [libc::SIGKILL, libc::SIGSTOP] {
        to.exec("TRUNCATE t");
        let holder = to.connect();
        holder.exec("BEGIN; INSERT INTO t VALUES (550, 'held')");
        let xdb = Xdb::new();
        let options = format!("{SSH}, stall_timeout = '1s'");
        let copy = copy_sql(&from, &to, "chunk_rows = 100");
        let sql = format!("{}; {}; {copy}", create_link("a", &from, &options), create_link("b", &to, &options));
        let mut running = bastion.on_path(xdb.sql(&sql)).spawn();
        running.wait_until("the copy waits", || to.count("t") == 500);
        let logins = bastion.logins();
        ssh_processes(&xdb).into_iter().for_each(|id| signal(id, fault));
        holder.exec("ROLLBACK");
        running.wait().ok();
        to.assert_numbered(1000);
        assert!(bastion.logins() > logins);
        wait_until("no process is left", || processes_of(&xdb).is_empty());
    }
}

#[test]
fn nothing_listens_and_nothing_outlives_kill_9() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let bastion = Bastion::start();
    // The server does not close a connection that waits, so ssh has no reason of its own to end.
    let _holder = lock_rows(db.numbered(1));
    let xdb = Xdb::new();
    let sql = format!("{}; USE a; {BLOCKED_UPDATE}", create_link("a", &db, SSH));
    let mut running = bastion.on_path(xdb.sql(&sql)).spawn();
    running.wait_until("the update waits", || is_update_running(&db));
    assert_eq!(ssh_processes(&xdb).len(), 1);
    let listening = listening_sockets();
    for (id, name) in processes_of(&xdb) {
        for descriptor in fs::read_dir(format!("/proc/{id}/fd")).unwrap().flatten() {
            let target = fs::read_link(descriptor.path()).unwrap_or_default();
            assert!(!listening.contains(&target), "{name} listens");
        }
    }
    running.kill();
    wait_until("no process is left", || processes_of(&xdb).is_empty());
}

/// Every listening socket of the machine, spelled as a link in `/proc/ID/fd` spells it.
fn listening_sockets() -> Vec<PathBuf> {
    let mut sockets = Vec::new();
    for (table, listens, inode_at) in [("tcp", "0A", 9), ("tcp6", "0A", 9), ("unix", "00010000", 6)] {
        for line in fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default().lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            if fields[3] == listens {
                sockets.push(format!("socket:[{}]", fields[inode_at]).into());
            }
        }
    }
    assert!(!sockets.is_empty());
    sockets
}

#[test]
fn a_failure_shows_what_ssh_said() {
    let bastion = Bastion::start();
    // The socket keeps the port taken, and does not listen on it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for db in Db::each(ENGINES) {
        run(&bastion, &db, "ssh = 'stranger'", "").fails(1, &["through ssh stranger", "Permission denied (publickey)"]);
        let Login { host, port, .. } = Login::of(&db);
        let nowhere = db.url().replace(&format!("{host}:{port}"), &closed.local_addr().unwrap().to_string());
        run(&bastion, &nowhere, SSH, "").fails(1, &["open failed", "Connection refused"]);
        let sql = format!("{}; USE a", create_link("a", &db, SSH));
        let xdb = Xdb::new();
        xdb.sql(&sql).env("PATH", xdb.home()).run().fails(1, &["cannot run ssh"]);
        let socket = format!("{}={}", if db.engine.is_mysql() { "socket" } else { "host" }, xdb.home().display());
        run(&bastion, db.url_with(&socket), SSH, "").fails(1, &["cannot reach a Unix socket"]);
    }
    bastion.forget_host_key();
    for db in Db::each(ENGINES) {
        run(&bastion, &db, SSH, "").fails(1, &["Host key verification failed"]);
    }
}

#[test]
fn what_cannot_go_through_ssh_is_refused() {
    let declare = |url, options| Xdb::new().run(&create_link("a", url, options));
    declare("mysql://app@127.0.0.1:1/shop", "ssh = '-v'").fails(2, &["link option ssh", "user@host"]);
    declare("cassandra://127.0.0.1:1/shop", SSH).fails(2, &["cannot go through ssh", "address_map"]);
    declare("sqlite::memory:", SSH).fails(2, &["cannot go through ssh"]);
}

#[test]
fn the_bastion_is_part_of_the_links_identity() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    db.numbered(0);
    let bastion = Bastion::start();
    let xdb = Xdb::new();
    let script = "USE a; INSERT INTO t VALUES (1, 'n1'); INSERT INTO later VALUES (1)";
    let run = |option: &str, flags: &[&str]| {
        xdb.write("xdb.toml", format!("[links.a]\nurl = '{}'\n{option}", db.url()));
        bastion.on_path(xdb.script(script).args(flags)).run()
    };
    run(SSH, &[]).fails(1, &["later"]);
    assert_eq!(journal_address(&xdb), format!("ssh bastion {}", without_password(&db)));
    db.exec("CREATE TABLE later (n int)");
    run("ssh = 'other-bastion'", &["--resume"]).exits(2);
    run("", &["--resume"]).exits(2);
    run(SSH, &["--resume"]).ok();
    assert_eq!(db.count("later"), 1);

    let table = |link| db.table(link, "t");
    let archive = format!("ARCHIVE FROM {} WHERE id > 0 INTO {}", table("a"), table("direct"));
    bastion.on_path(xdb.clone().link("direct", &db).sql(&archive)).run().fails(1, &["the same table"]);
    db.assert_numbered(1);
}

#[test]
fn plan_and_work_take_both_options_from_the_config() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    from.numbered(100);
    to.numbered(0);
    let bastion = Bastion::start();
    let xdb = Xdb::new();
    let link = |name: &str, db: &Db| {
        let command = format!("echo {}", Login::of(db).password);
        format!("[links.{name}]\nurl = '{}'\n{SSH}\npassword_command = '{command}'\n", without_password(db))
    };
    xdb.write("xdb.toml", link("a", &from) + &link("b", &to));
    let copy = copy_sql(&from, &to, "on_conflict = 'update'");
    let planned = bastion.on_path(xdb.args(["plan", "--splits", "2", "-c", &copy])).run().ok().never_says("echo");
    xdb.write("plan.json", planned.stdout);
    for split in ["0", "1"] {
        let logins = bastion.logins();
        bastion.on_path(xdb.args(["work", "plan.json", "--split", split])).run().ok();
        assert!(bastion.logins() > logins);
    }
    to.assert_numbered(100);
}
