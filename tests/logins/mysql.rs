//! `~/.my.cnf` and `MYSQL_PWD`.

use super::*;
use crate::support::*;

fn whoami(xdb: &Xdb, url: impl AsRef<str>) -> Call {
    let sql = "USE a; SELECT SUBSTRING_INDEX(CURRENT_USER(), '@', 1) AS user, DATABASE() AS db";
    xdb.clone().link("a", url).sql(sql).args(["--format", "csv"])
}

fn answer(login: &Login) -> String {
    format!("user,db\n{},{}\n", login.user, login.database)
}

#[test]
fn the_file_gives_the_account_as_people_save_it() {
    for db in Db::each(MYSQLS) {
        let account = db.account(&["SELECT ON *"]);
        db.exec(&format!("ALTER USER {} IDENTIFIED BY 'p#ss \"w=rd'", account.name));
        let login = Login::of(&account);
        let Login { user, host, port, database, .. } = &login;
        let url = without_password(&account);
        let xdb = Xdb::new();
        write_home(&xdb, "conf.d/10.cnf", b"# caf\xe9\n[mysql]\npassword = stale\n");
        write_home(&xdb, "conf.d/20.cnf", "[Client]\npassword = 'p#ss \"w=rd'  # rotated\n");
        write_home(&xdb, "conf.d/30.cnf.bak", "[client]\npassword = older\n");
        let text = format!(
            "\u{feff}; mine\r\n[client]\r\nuser = \"{user}\"\r\nloose_no-beep\r\n!include missing.cnf\r\n\
             !includedir conf.d\r\n[mysqldump]\r\nuser = backup\r\n"
        );
        write_home(&xdb, ".my.cnf", &text);
        whoami(&xdb, &url).env("MYSQL_PWD", "the file wins").run().ok().stdout_is(&answer(&login));
        let without_user = format!("mysql://:p%23ss%20%22w=rd@{host}:{port}/{database}");
        whoami(&xdb, without_user).run().ok().stdout_is(&answer(&login));
        write_home(&xdb, ".my.cnf", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        whoami(&xdb, &url).run().ok().stdout_is(&answer(&login));
    }
}

#[test]
fn the_url_and_the_options_win() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let account = db.account(&["SELECT ON *"]);
    let login = Login::of(&account);
    let xdb = Xdb::new();
    let bare = without_password(&account);
    whoami(&xdb, &bare).env("MYSQL_PWD", "ordinary").run().ok().stdout_is(&answer(&login));
    whoami(&xdb, &bare).env("MYSQL_PWD", "wr0ng").run().fails(1, &["comes from MYSQL_PWD"]).never_says("wr0ng");
    write_home(&xdb, ".my.cnf", "[client]\nuser=other\npassword=ordinary\ndatabase=other\n");
    whoami(&xdb, &bare).run().ok().stdout_is(&answer(&login));
    whoami(&xdb, account.as_ref().replace("ordinary", "wr0ng")).run().fails(1, &["Access denied"]);
    for option in ["password_env = 'P'", "password_command = 'echo $P'"] {
        let call = xdb.sql(&format!("{}; USE a", create_link("a", &bare, option)));
        call.env("P", "wr0ng").run().fails(1, &["Access denied"]);
    }
}

#[test]
fn a_login_that_works_is_never_changed() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let account = db.account(&["SELECT ON *"]);
    db.exec(&format!("ALTER USER {} IDENTIFIED BY ''", account.name));
    let xdb = Xdb::new();
    for file in ["[client]\nuser=other\npassword=other\nssl-ca=missing.pem\n", "[broken"] {
        write_home(&xdb, ".my.cnf", file);
        let call = whoami(&xdb, without_password(&account)).env("MYSQL_PWD", "other");
        call.run().ok().stdout_is(&answer(&Login::of(&account)));
        whoami(&xdb, &db).run().ok().stdout_is(&answer(&Login::of(&db)));
    }
}

#[test]
fn the_files_password_travels_under_the_files_tls_options() {
    let Some((db, ca)) = Db::new(Engine::MariaDb).zip(ca_file()) else { return };
    let password = Login::of(&db).password;
    let xdb = Xdb::new();
    for check in ["ssl_mode=VERIFY_IDENTITY", "ssl-verify-server-cert"] {
        write_home(&xdb, ".my.cnf", format!("[client]\npassword={password}\n{check}\n"));
        whoami(&xdb, without_password(&db)).run().fails(1, &["certificate"]);
        write_home(&xdb, ".my.cnf", format!("[client]\npassword={password}\n{check}\nssl-ca={ca}\n"));
        whoami(&xdb, without_password(&db)).run().ok();
    }
}

#[test]
fn a_url_without_a_host_points_where_the_file_does() {
    let Some((db, other)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    db.numbered(0);
    other.numbered(0).exec("CREATE TABLE later (n int)");
    let Login { user, password, host, port, .. } = Login::of(&db);
    let xdb = Xdb::new();
    let point_to = |db: &Db| {
        let place = format!("host={host}\nport={port}\ndatabase={}", db.name);
        write_home(&xdb, ".my.cnf", format!("[client]\nuser={user}\npassword={password}\n{place}\n"));
    };
    point_to(&db);
    whoami(&xdb, format!("mysql://{user}@/{}", other.name)).run().ok().stdout_is(&answer(&Login::of(&other)));
    let linked = xdb.clone().link("a", "mysql://");
    let script = || linked.script("USE a; INSERT INTO t VALUES (1, 'n1'); INSERT INTO later VALUES (1)");
    script().run().fails(1, &["later"]);
    assert_eq!(journal_address(&xdb), without_password(&db));
    point_to(&other);
    script().arg("--resume").run().exits(2);
    assert_eq!(other.count("later"), 0);
    let groups = format!(
        "[client]\nuser={user}\npassword={password}\nhost={host}\nport={port}\n[client_x]\ndatabase={}",
        db.name
    );
    write_home(&xdb, ".my.cnf", groups);
    whoami(&xdb, "mysql://").env("MYSQL_GROUP_SUFFIX", "_x").run().ok().stdout_is(&answer(&Login::of(&db)));
}

#[test]
fn a_bad_file_is_named_by_its_line() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let Login { host, port, .. } = Login::of(&db);
    let xdb = Xdb::new();
    for (text, words) in [
        (&b"password=s3cret"[..], [".my.cnf:1", "needs a group"]),
        (b"\n[client password=s3cret", [".my.cnf:2", "has no ]"]),
        (b"[client]\npassword=s3cret\xe9", [".my.cnf:2", "UTF-8"]),
        (b"[client]\nssl-mode=s3cret", [".my.cnf:2", "verify_identity"]),
        (b"[client]\n!s3cret", [".my.cnf:2", "!include FILE"]),
        (b"!include .my.cnf", [".my.cnf:1", "nested"]),
        (b"!includedir missing", [".my.cnf:1", "missing"]),
        (&[b'#'; (1 << 20) + 1], [".my.cnf", "larger than 1 MiB"]),
    ] {
        write_home(&xdb, ".my.cnf", text);
        whoami(&xdb, without_password(&db)).run().fails(1, &words).stderr_has("Access denied").never_says("s3cret");
    }
    let file = write_home(&xdb, ".my.cnf", format!("[client]\nhost={host}\nport={port}\npassword=s3cret"));
    whoami(&xdb, without_password(&db)).run().fails(1, &["comes from", ".my.cnf:4"]).never_says("s3cret");
    set_mode(&file, 0o666);
    whoami(&xdb, "mysql://").run().fails(2, &["every user may change it"]);
    write_home(&xdb, ".my.cnf", format!("[client]\nhost={host}\nport=s3cret"));
    whoami(&xdb, "mysql://").run().fails(2, &[".my.cnf:3", "port must be a number"]).never_says("s3cret");
    fs::remove_file(file).unwrap();
    whoami(&xdb, "mysql:///shop").run().fails(2, &["names no host"]);
}
