//! Servers whose TLS the `mysql` client accepts, and the driver does not.

use std::process::Command;

use crate::support::{Engine, Outcome, Server, Xdb};

fn show_tls(xdb: &Xdb, server: &Server, parameters: &str) -> Outcome {
    let show = "SHOW SESSION STATUS LIKE 'Ssl_version'";
    let linked = xdb.clone().link("a", format!("{}?{parameters}", server.url()));
    linked.sql(&format!("USE a; {show}; {show}")).args(["--format", "csv"]).run()
}

#[test]
fn tls_that_is_too_old_is_left_out_with_a_notice_unless_it_is_required() {
    let Some(server) = Server::start(Engine::MySql57, "--ssl") else { return };
    let xdb = Xdb::new();
    let done = show_tls(&xdb, &server, "").ok().stdout_has("Ssl_version,\"\"\n");
    assert_eq!(done.stderr.matches("link a: the connection is not encrypted").count(), 1, "{done}");
    show_tls(&xdb, &server, "ssl-mode=disabled").ok().never_says("encrypted");
    for mode in ["required", "verify_ca", "verify_identity"] {
        show_tls(&xdb, &server, &format!("ssl-mode={mode}")).fails(1, &["TLS 1.2", "ssl-mode=disabled"]);
    }
    let linked = xdb.clone().link("a", server.url());
    linked.run("USE a; SET GLOBAL require_secure_transport = ON").ok();
    show_tls(&xdb, &server, "").fails(1, &["error 3159", "tried without TLS"]);
}

#[test]
fn a_version_1_certificate_encrypts() {
    let xdb = Xdb::new();
    for arguments in [
        "req -x509 -newkey rsa:2048 -noenc -subj /CN=ca -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -noenc -subj /CN=db -keyout db.key -out db.csr",
        "x509 -req -in db.csr -CA ca.pem -CAkey ca.key -out db.pem",
    ] {
        let made = Command::new("openssl").args(arguments.split(' ')).current_dir(xdb.path("")).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    let [ca, certificate, key] = ["ca.pem", "db.pem", "db.key"].map(|name| xdb.path(name).display().to_string());
    let options = format!("--ssl-ca={ca} --ssl-cert={certificate} --ssl-key={key}");
    let Some(server) = Server::start(Engine::MySql80, &options) else { return };
    for parameters in ["", "ssl-mode=required", "ssl-cert=db.pem&ssl-key=db.key"] {
        show_tls(&xdb, &server, parameters).ok().stdout_has("TLSv1.3").never_says("not encrypted");
    }
    show_tls(&xdb, &server, "ssl-ca=ca.pem").fails(1, &["version 1", "ssl-mode=required"]);
}
