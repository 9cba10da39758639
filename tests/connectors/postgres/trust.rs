//! Whom TLS trusts, on every kind of server. `SSL_CERT_FILE` plays the system's store.

use std::process::Command;

use crate::support::{Db, Engine, Proxy, SQL_SERVERS, Xdb, ca_file};

const IS_ENCRYPTED: &str = "USE a; SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const REFUSED: &[&str] = &["certificate"];

/// With `other.pem`, an authority that has signed nothing.
fn with_other_authority() -> Xdb {
    let xdb = Xdb::new();
    let request = "req -x509 -newkey rsa:2048 -noenc -subj /CN=other -keyout other.key -out other.pem";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(xdb.path("")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    xdb
}

#[test]
fn a_named_authority_is_the_only_one() {
    let Some(ca) = ca_file() else { return };
    let xdb = with_other_authority();
    for db in Db::each(&[SQL_SERVERS, &[Engine::Postgres18, Engine::MySql80, Engine::Cassandra]].concat()) {
        if db.is_mysql57() {
            continue;
        }
        let (modes, authority, sql) = match db.engine {
            engine if engine.is_postgres() => {
                (["sslmode=verify-ca", "sslmode=verify-full"], "sslrootcert", "USE a; SELECT 1")
            }
            Engine::Cassandra => {
                (["sslmode=verify-ca", "sslmode=verify-full"], "sslrootcert", "SELECT key FROM a.system.local")
            }
            _ => (["ssl-mode=verify_ca", "ssl-mode=verify_identity"], "ssl-ca", "USE a; SELECT 1"),
        };
        let run = |parameters: &str, system: &str| {
            xdb.clone().link("a", db.url_with(parameters)).sql(sql).env("SSL_CERT_FILE", system).run()
        };
        for mode in modes {
            run(&format!("{mode}&{authority}=other.pem"), &ca).fails(1, REFUSED);
            run(&format!("{mode}&{authority}={ca}"), "other.pem").ok();
            run(mode, &ca).ok();
            run(mode, "other.pem").fails(1, REFUSED);
        }
    }
}

#[test]
fn postgres_finds_its_authority_where_psql_does() {
    let Some((db, ca)) = Db::new(Engine::Postgres).zip(ca_file()) else { return };
    let xdb = with_other_authority();
    let call = |parameters: &str| {
        let linked = xdb.clone().link("a", db.url_with(parameters));
        linked.sql(IS_ENCRYPTED).args(["--format", "csv"]).env("SSL_CERT_FILE", &ca)
    };
    call("sslmode=require").env("PGSSLROOTCERT", "other.pem").run().fails(1, &["certificate", "other.pem"]);
    for accepted in [&ca, "missing.pem", "system", &std::fs::read_to_string(&ca).unwrap()] {
        call("sslmode=require").env("PGSSLROOTCERT", accepted).run().ok().stdout_is("ssl\n1\n");
    }
    call("sslmode=verify-ca").env("PGSSLROOTCERT", "missing.pem").run().fails(1, &["missing.pem"]);
    std::fs::create_dir(xdb.home().join(".postgresql")).unwrap();
    std::fs::copy(xdb.path("other.pem"), xdb.home().join(".postgresql/root.crt")).unwrap();
    call("sslmode=require").run().fails(1, &["root.crt"]);
    call("sslmode=verify-full").run().fails(1, &["root.crt"]);
    call("sslmode=prefer").run().ok();
    call("sslrootcert=system").run().ok().stdout_is("ssl\n1\n");
    call("sslrootcert=system").env("SSL_CERT_FILE", "other.pem").run().fails(1, REFUSED);
    let renamed = format!("host=db.invalid&hostaddr=127.0.0.1&sslrootcert={ca}");
    call(&format!("{renamed}&sslmode=verify-ca")).run().ok().stdout_is("ssl\n1\n");
    call(&format!("{renamed}&sslmode=verify-full")).run().fails(1, &["db.invalid", "not valid for name"]);
}

#[test]
fn a_named_authority_allows_each_mysql_login_method() {
    let Some((db, ca)) = Db::new(Engine::MySql80).zip(ca_file()) else { return };
    for method in ["caching_sha2_password", "sha256_password", "mysql_native_password"] {
        let user = &db.name;
        db.exec(&format!("CREATE USER {user} IDENTIFIED WITH {method} BY 'right' REQUIRE SSL"));
        let log_in = |password| {
            let mut url = url::Url::parse(&db.url_with(&format!("ssl-ca={ca}"))).unwrap();
            url.set_username(user).and(url.set_password(Some(password))).unwrap();
            url.set_path("");
            Xdb::new().link("a", url).run("USE a; SELECT 1")
        };
        // The last login finds the password in the server's cache.
        let [wrong, first, again] = ["wrong", "right", "right"].map(log_in);
        db.exec(&format!("DROP USER {user}"));
        wrong.fails(1, &["Access denied"]);
        first.ok();
        again.ok();
    }
}

#[test]
fn copies_cancels_and_cuts_work_under_a_named_authority() {
    let Some(ca) = ca_file() else { return };
    for db in Db::each(SQL_SERVERS).filter(|db| !db.is_mysql57()) {
        let name = &db.name;
        let (parameters, sleep, sleeping) = if db.engine.is_mysql() {
            let listed = format!("information_schema.processlist WHERE db = '{name}' AND info LIKE 'SELECT sleep%'");
            (format!("ssl-ca={ca}"), "USE a; SELECT sleep(600)", listed)
        } else {
            let listed = format!("pg_stat_activity WHERE datname = '{name}' AND wait_event = 'PgSleep'");
            (format!("sslmode=require&sslrootcert={ca}"), "USE a; SELECT pg_sleep(600)", listed)
        };
        db.numbered(1000).exec("CREATE TABLE wide (id int, x text)");
        let xdb = Xdb::new().link("a", db.url_with(&parameters)).link("b", db.url_with(&parameters));
        let (source, destination) = (db.table("a", "t"), db.table("b", "wide"));
        xdb.run(&format!(
            "INSERT INTO {destination} SELECT id, repeat('x', 9000) FROM {source} OPTIONS (channels = 2)"
        ))
        .ok();
        assert_eq!(db.value("SELECT sum(length(x)) FROM wide"), "9000000");
        let mut running = xdb.sql(sleep).spawn();
        running.wait_until("it sleeps", || db.count(&sleeping) == 1);
        running.signal(libc::SIGINT);
        running.wait().exits(130);
        db.wait_for(&format!("SELECT count(*) FROM {sleeping}"), "0");
        let proxy = Proxy::new(&db);
        let mut url = url::Url::parse(proxy.url()).unwrap();
        url.set_query(Some(&parameters));
        let mut running = Xdb::new().link("a", url).sql(sleep).spawn();
        running.wait_until("it sleeps", || db.count(&sleeping) == 1);
        proxy.cut();
        running.wait().fails(1, &["connection"]);
    }
}
