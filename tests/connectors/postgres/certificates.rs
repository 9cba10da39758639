//! The certificates and `pg_hba.conf` lines that psql gets along with.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Client, Engine, Outcome, Server, Xdb};

const ENCRYPTED: &str = "ssl\n1\n";
const UNENCRYPTED: &str = "ssl\n0\n";

struct Rig {
    url: String,
    /// This connection stays, whatever the server accepts later.
    admin: Client,
    xdb: Xdb,
    _server: Server,
}

impl Rig {
    fn start() -> Option<Self> {
        let server = Server::start(Engine::Postgres, "")?;
        Some(Self { url: server.url(), admin: server.connect(), xdb: Xdb::new(), _server: server })
    }

    fn openssl(&self, arguments: &str) {
        let made = Command::new("openssl").args(arguments.split(' ')).current_dir(self.xdb.path("")).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }

    /// Makes `NAME.pem` and `NAME.key` as PostgreSQL's manual does: an authority, with no `subjectAltName`.
    fn self_signed(&self, name: &str, subject: &str) {
        self.openssl(&format!(
            "req -x509 -newkey rsa:2048 -noenc -subj /CN={subject} -keyout {name}.key -out {name}.pem"
        ));
    }

    /// Makes `NAME.pem` and `NAME.key`, signed by `ca.pem`. Without extensions it is X.509 version 1.
    fn signed(&self, name: &str, subject: &str) {
        self.openssl(&format!(
            "req -new -newkey rsa:2048 -noenc -subj /CN={subject} -keyout {name}.key -out {name}.csr"
        ));
        self.openssl(&format!("x509 -req -in {name}.csr -CA ca.pem -CAkey ca.key -out {name}.pem"));
    }

    fn serve(&self, name: &str) {
        self.install("server.key", &self.xdb.read(&format!("{name}.key")));
        self.install("server.pem", &self.xdb.read(&format!("{name}.pem")));
        self.reload();
    }

    fn install(&self, file: &str, text: &str) {
        fs::write(Path::new(&self.admin.value("SHOW data_directory")).join(file), text).unwrap();
    }

    fn reload(&self) {
        let before = self.admin.value("SELECT pg_conf_load_time()");
        self.admin.exec("SELECT pg_reload_conf()");
        self.admin.wait_for(&format!("SELECT (pg_conf_load_time() > '{before}')::int"), "1");
    }

    fn connect(&self, parameters: &str) -> Outcome {
        let linked = self.xdb.clone().link("a", format!("{}?{parameters}", self.url));
        let is_encrypted = "USE a; SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        linked.sql(is_encrypted).args(["--format", "csv"]).run()
    }
}

#[test]
fn old_and_self_signed_certificates_work_or_say_what_to_change() {
    let Some(rig) = Rig::start() else { return };
    rig.self_signed("ca", "authority");
    let verify_full = |name: &str, authority: &str| {
        rig.connect(&format!("host={name}&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={authority}"))
    };

    rig.self_signed("own", "db.invalid");
    rig.serve("own");
    rig.connect("sslmode=require&sslrootcert=own.pem").ok().stdout_is(ENCRYPTED);
    verify_full("db.invalid", "own.pem").ok().stdout_is(ENCRYPTED);
    verify_full("b.invalid", "own.pem").fails(1, &["b.invalid", "subjectAltName"]);
    rig.self_signed("namesake", "db.invalid");
    for authority in ["ca.pem", "namesake.pem", "system"] {
        verify_full("db.invalid", authority).fails(1, &["certificate", "set the URL parameter sslrootcert"]);
    }

    rig.xdb.write("authority.ext", "basicConstraints = CA:TRUE");
    rig.openssl("req -new -key own.key -subj /CN=db.invalid -out own.csr");
    rig.openssl("x509 -req -in own.csr -key own.key -extfile authority.ext -days -1 -out own.pem");
    rig.serve("own");
    rig.connect("sslmode=verify-ca&sslrootcert=own.pem").fails(1, &["certificate"]);

    rig.signed("old", "db.invalid");
    rig.serve("old");
    for mode in ["prefer", "require"] {
        rig.connect(&format!("sslmode={mode}")).ok().stdout_is(ENCRYPTED);
    }
    rig.connect("sslmode=verify-ca&sslrootcert=ca.pem").fails(1, &["X.509 version 1", "issue it again"]);
}

#[test]
fn the_login_follows_pg_hba() {
    let Some(rig) = Rig::start() else { return };
    let allow = |lines: &str| {
        rig.install("pg_hba.conf", lines);
        rig.reload();
    };
    allow("hostnossl all all 127.0.0.1/32 scram-sha-256");
    rig.connect("").ok().stdout_is(UNENCRYPTED);
    rig.connect("sslmode=require").fails(1, &["pg_hba.conf"]);

    rig.self_signed("ca", "authority");
    rig.signed("client", "xdb");
    rig.install("clients.pem", &rig.xdb.read("ca.pem"));
    rig.admin.exec("ALTER SYSTEM SET ssl_ca_file = 'clients.pem'");
    allow("hostssl all all 127.0.0.1/32 cert");
    rig.connect("").fails(1, &["requires a valid client certificate"]);
    rig.connect("sslcert=client.pem&sslkey=client.key").ok().stdout_is(ENCRYPTED);
}
