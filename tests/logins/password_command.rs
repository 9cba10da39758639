//! The link option `password_command`.

use super::*;
use crate::support::*;

fn call(xdb: &Xdb, url: impl AsRef<str>, command: &str, sql: &str) -> Call {
    let link = create_link("a", without_password(url), &format!("password_command = '{command}'"));
    xdb.sql(&format!("{link}; USE a; {sql}"))
}

#[test]
fn the_first_line_of_the_output_is_the_password() {
    for db in Db::each(&[Engine::MariaDb, Engine::MySql, Engine::Postgres, Engine::Cassandra]) {
        let xdb = Xdb::new();
        xdb.write("vault", format!("\u{feff}{}\r\nurl: a note\r\n", Login::of(&db).password));
        call(&xdb, &db, "cat vault", "CREATE TABLE t (id int PRIMARY KEY)").run().ok();
        assert_eq!(db.count("t"), 0);
        call(&xdb, &db, "echo wr0ng-token", "").run().exits(1).never_says("wr0ng");
        let failing = "echo t0ken; echo t0ken >&2; exit 7";
        call(&xdb, &db, failing, "").run().fails(1, &["link a", "password_command failed", "7"]).never_says("t0ken");
    }
}

#[test]
fn a_cancel_logs_in_with_the_password_of_that_moment() {
    for db in Db::each(&[Engine::MariaDb, Engine::Postgres]) {
        db.numbered(1);
        let account = db.account(&["SELECT, UPDATE ON t"]);
        let holder = lock_rows(&db);
        let xdb = Xdb::new();
        xdb.write("vault", "ordinary");
        let mut running = call(&xdb, &account, "cat vault", BLOCKED_UPDATE).arg("--verbose").spawn();
        running.wait_until("the update waits", || is_update_running(&db));
        let clause = if db.engine.is_mysql() { "IDENTIFIED BY" } else { "PASSWORD" };
        db.exec(&format!("ALTER USER {} {clause} 'r0tated'", account.name));
        xdb.write("vault", "r0tated");
        running.signal(libc::SIGINT);
        running.wait().exits(130).never_says("ordinary").never_says("r0tated");
        assert!(!is_update_running(&db));
        holder.exec("ROLLBACK");
        for file in fs::read_dir(xdb.state_dir()).unwrap().flatten() {
            let stored = String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned();
            assert!(!["ordinary", "r0tated", "cat vault"].iter().any(|secret| stored.contains(secret)));
        }
    }
}

#[test]
fn a_command_has_limits_and_leaves_no_process() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new();
    call(&xdb, &db, "yes", "").run().fails(1, &["more than 64 KiB"]);
    call(&xdb, &db, "true", "").run().fails(1, &["no password"]);
    xdb.write("binary", b"\xff\xfe");
    call(&xdb, &db, "cat binary", "").run().fails(1, &["not UTF-8"]);
    let slow = create_link("a", &db, "password_command = 'sleep 600 | cat', connect_timeout = '300ms'");
    xdb.run(&format!("{slow}; USE a")).fails(1, &["password_command did not end within 300ms"]);
    wait_until("no process is left", || processes_of(&xdb).is_empty());

    let mut running = call(&xdb, &db, "sleep 600 | cat", "").spawn();
    running.wait_until("the command runs", || processes_of(&xdb).iter().any(|(_, name)| name == "sleep"));
    running.kill();
    wait_until("no process is left", || processes_of(&xdb).is_empty());
}

#[test]
fn a_command_takes_no_variables_of_xdb() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new();
    for options in ["password_command = 'touch ${x}'", "password_command = 'touch ${x:raw}'", "${whole:raw}"] {
        let call = xdb.sql(&format!("{}; USE a", create_link("a", &db, options)));
        let call = call.args(["--var", "x=ran", "--var", "whole=password_command = 'touch ran'"]);
        call.run().fails(2, &["takes no variables"]);
    }
    assert!(!xdb.path("ran").exists());
    for command in ["echo $TOKEN", "echo $${TOKEN}"] {
        call(&xdb, &db, command, "").env("TOKEN", Login::of(&db).password).run().ok();
    }
    xdb.run(&create_link("a", &db, "password_command = 'true', password_env = 'P'")).fails(2, &["cannot also have"]);
}

#[test]
fn a_config_that_others_can_change_runs_no_command_unless_it_is_named() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let xdb = Xdb::new();
    let command = format!("touch ran; echo {}", Login::of(&db).password);
    let config = format!("[links.a]\nurl = '{}'\npassword_command = '{command}'", without_password(&db));
    let config = xdb.write("xdb.toml", config);
    xdb.run("SHOW LINKS; SELECT 1").ok().never_says("touch");
    set_mode(&config, 0o666);
    xdb.run("USE a").fails(2, &["xdb.toml:1", "every user", "--config"]);
    assert!(!xdb.path("ran").exists());
    xdb.sql("USE a").args(["--config", "xdb.toml"]).run().ok();
    assert!(xdb.path("ran").exists());
}

#[test]
fn a_datax_job_runs_no_command() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.numbered(0);
    let Login { user, password, host, port, database } = Login::of(&db);
    let job = serde_json::json!({"job": {"setting": {"speed": {"channel": 1}}, "content": [{
        "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 1, "column": [{"type": "long", "value": 1}]}},
        "writer": {"name": "mysqlwriter", "parameter": {
            "username": user, "password": password, "column": ["id"],
            "preSql": [create_link("x", &db, "password_command = 'touch ran'"), "USE x"],
            "connection": [{"jdbcUrl": format!("jdbc:mysql://{host}:{port}/{database}"), "table": ["t"]}],
        }},
    }]}});
    let xdb = Xdb::new();
    xdb.write("job.json", job.to_string());
    xdb.args(["datax", "job.json"]).run().fails(1, &["cannot declare a link that has password_command"]);
    assert!(!xdb.path("ran").exists());
}
