//! `pg_service.conf`, `~/.pgpass` and the `PG*` variables.

use super::*;
use crate::support::*;

fn whoami(xdb: &Xdb, url: impl AsRef<str>) -> Call {
    let sql = "USE a; SELECT current_user, current_database(), current_setting('application_name')";
    xdb.clone().link("a", url).sql(sql).args(["--format", "csv"])
}

fn answer(login: &Login, application: &str) -> String {
    format!("\n{},{},{application}\n", login.user, login.database)
}

fn service(name: &str, login: &Login) -> String {
    let Login { user, password, host, port, database } = login;
    format!("[{name}]\nhost={host}\nport={port}\ndbname={database}\nuser={user}\npassword={password}\n")
}

#[test]
fn a_service_is_read_as_people_save_it() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let account = db.account(&[]);
    db.exec(&format!("ALTER USER {} PASSWORD '\"p#ss w=rd\"'", account.name));
    let login = Login { password: "\"p#ss w=rd\"".to_owned(), ..Login::of(&account) };
    let text = format!(
        "\u{feff}# mine\n[ldap]\nnot a setting\n\n{}  application_name = 'night & day+1'\nkeepalives=1\n{}",
        service("shop", &login),
        service("next", &Login::of(&db))
    );
    let text = text.replace('\n', "\r\n");
    let expected = answer(&login, "night & day+1");
    let xdb = Xdb::new();
    let named = write_home(&xdb, "etc/pg_service.conf", &text);
    whoami(&xdb, "postgres://?service=shop").env("PGSERVICEFILE", &named).run().ok().stdout_has(&expected);
    whoami(&xdb, "postgres://?service=shop")
        .env("PGSYSCONFDIR", xdb.home().join("etc"))
        .run()
        .ok()
        .stdout_has(&expected);
    write_home(&xdb, ".pg_service.conf", &text);
    whoami(&xdb, "postgresql:///?service=shop").env("PGSERVICE", "next").run().ok().stdout_has(&expected);
    whoami(&xdb, "postgres://").env("PGSERVICE", "shop").run().ok().stdout_has(&expected);
}

#[test]
fn the_url_wins_over_the_service_and_the_service_over_variables() {
    let Some((db, other)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    let account = db.account(&[]);
    let login = Login::of(&account);
    let xdb = Xdb::new();
    write_home(&xdb, ".pg_service.conf", service("shop", &login));
    let call = whoami(&xdb, "postgres://?service=shop").env("PGAPPNAME", "mine");
    let call = ["PGUSER", "PGPASSWORD", "PGDATABASE"].iter().fold(call, |call, name| call.env(name, "other"));
    call.run().ok().stdout_has(&answer(&login, "mine"));
    let owner = Login::of(&other);
    let Login { user, password, database, .. } = &owner;
    for url in [
        format!("postgres://{user}:{password}@/{database}?service=shop"),
        format!("postgres:///{database}?service=shop&user={user}&password={password}"),
        other.url_with("service=shop"),
    ] {
        whoami(&xdb, url).run().ok().stdout_has(&answer(&owner, "xdb"));
    }
    for option in ["password_env = 'P'", "password_command = 'echo $P'"] {
        let call = xdb.sql(&format!("{}; USE a", create_link("a", "postgres://?service=shop", option)));
        call.env("P", "wr0ng").run().fails(1, &["authentication failed"]).never_says("comes from");
    }
}

#[test]
fn the_services_place_is_the_links_identity() {
    let Some((db, other)) = Db::pair(Engine::Postgres, Engine::Postgres) else { return };
    db.numbered(0);
    other.numbered(0).exec("CREATE TABLE later (n int)");
    let xdb = Xdb::new().link("a", "postgres://?service=shop");
    let script = || xdb.script("USE a; INSERT INTO t VALUES (1, 'n1'); INSERT INTO later VALUES (1)");
    write_home(&xdb, ".pg_service.conf", service("shop", &Login::of(&db)));
    script().run().fails(1, &["later"]);
    assert_eq!(journal_address(&xdb), without_password(&db));
    let archive = "ARCHIVE FROM a.public.t WHERE id > 0 INTO direct.public.t";
    xdb.clone().link("direct", &db).run(archive).fails(1, &["the same table"]);
    db.assert_numbered(1);
    write_home(&xdb, ".pg_service.conf", service("shop", &Login::of(&other)));
    script().arg("--resume").run().exits(2);
    assert_eq!(other.count("later"), 0);

    // The variable does not apply to a URL with a host.
    let direct = Xdb::new().link("a", &other);
    write_home(&direct, ".pg_service.conf", service("shop", &Login::of(&db)));
    direct.script("USE a; INSERT INTO later VALUES (1)").env("PGSERVICE", "shop").run().ok();
    assert_eq!(journal_address(&direct), without_password(&other));
}

#[test]
fn a_bad_service_is_named_by_its_line() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let Login { user, host, port, .. } = Login::of(&db);
    let xdb = Xdb::new();
    let url = "postgres://?service=shop";
    for (line, code, cause) in [
        ("s3cret", 2, "expected name=value"),
        ("s3cret=x", 2, "does not support"),
        ("target_session_attrs=read-write", 2, "does not support"),
        ("host=one,s3cret", 2, "one host name"),
        ("port=5432 # s3cret", 2, "port must be a number"),
        ("sslmode=s3cret", 2, "verify-full"),
        ("password='s3cret'", 1, "all that follows the ="),
    ] {
        write_home(&xdb, ".pg_service.conf", format!("[shop]\n{line}\nhost={host}\nport={port}\nuser={user}\n"));
        whoami(&xdb, url).run().fails(code, &[".pg_service.conf:2", cause]).never_says("s3cret");
    }
    whoami(&xdb, "postgres://?service=shpo").run().fails(2, &["no service shpo", "did you mean shop?"]);
    whoami(&xdb, &db).env("PGSERVICE", "gone").run().ok();
    whoami(&xdb, format!("postgres:///?port={port}"))
        .env("PGSERVICE", "gone")
        .run()
        .fails(2, &["PGSERVICE", "no service gone"]);
    whoami(&xdb, url).env("PGSERVICEFILE", "missing.conf").run().fails(2, &["no file missing.conf"]);
}

#[test]
fn pgpass_and_the_variables_fill_what_is_left() {
    let Some(db) = Db::new(Engine::Postgres) else { return };
    let account = db.account(&[]);
    let login = Login::of(&account);
    let Login { user, password, host, port, database } = &login;
    let expected = answer(&login, "xdb");
    let xdb = Xdb::new();
    let call = whoami(&xdb, "postgres://").env("PGHOST", host).env("PGPORT", port.to_string()).env("PGUSER", user);
    call.env("PGDATABASE", database).env("PGPASSWORD", password).run().ok().stdout_has(&expected);

    let bare = || whoami(&xdb, without_password(&account));
    let entries = format!("# mine\r\n{host}:{port}:*:other:wr0ng\r\n{host}:{port}:*:{user}:{password}\r\n");
    bare().env("PGPASSFILE", write_home(&xdb, "passwords", &entries)).run().ok().stdout_has(&expected);
    let pgpass = write_home(&xdb, ".pgpass", &entries);
    bare().run().ok().stdout_has(&expected);
    bare().env("PGPASSWORD", "wr0ng").run().fails(1, &["authentication failed"]);
    write_home(&xdb, ".pg_service.conf", format!("[shop]\nhost={host}\nport={port}\nuser={user}\ndbname={database}"));
    whoami(&xdb, "postgres://?service=shop").run().ok().stdout_has(&expected);
    set_mode(&pgpass, 0o644);
    bare().run().exits(1);
}
