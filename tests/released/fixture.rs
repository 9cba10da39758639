//! Saves and restores what a killed xdb left behind.
//!
//! The journal's keys are made from the links' URLs, so those are the same everywhere, and the environment says where
//! the server is. Only the script's folder and an archive's two tables have other names each time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use url::Url;

use crate::support::*;

const LINKS: [&str; 4] = ["--link", "a=postgres://127.0.0.1", "--link", "b=postgres://127.0.0.1"];
const FOLDER: &str = "@FOLDER@";
const PAIR: &str = "@PAIR@";

pub struct Job {
    pub name: &'static str,
    /// They both start it and finish it.
    pub arguments: &'static [&'static str],
    /// A request to the server, and which of those.
    pub killed_after: (&'static str, usize),
}

pub struct Fixture {
    job: &'static Job,
    pub db: Db,
    pub xdb: Xdb,
}

fn home() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}

impl Fixture {
    pub fn new(job: &'static Job) -> Option<Self> {
        let fixture = Self { job, db: Db::new(Engine::Postgres)?, xdb: Xdb::new() };
        fixture.copy_files(&home().join("jobs"));
        Some(fixture)
    }

    pub fn load(release: &str, job: &'static Job) -> Option<Self> {
        let fixture = Self::new(job)?;
        fixture.copy_files(&home().join(release).join(job.name));
        fixture.db.exec(&fixture.xdb.read("database.sql"));
        if let Ok(dump) = fs::read_to_string(fixture.xdb.path("journal.sql")) {
            fs::create_dir(fixture.xdb.state_dir()).unwrap();
            let journal = fixture.xdb.journal();
            journal.exec(&dump.replace(FOLDER, &fixture.folder()).replace(PAIR, &fixture.archive_pair()));
            // Old runs are pruned.
            journal.exec("UPDATE runs SET record = json_set(record, '$.started', strftime('%FT%TZ'))");
        }
        Some(fixture)
    }

    pub fn call(&self) -> Call {
        self.call_with(self.job.arguments)
    }

    pub fn call_with(&self, arguments: &[&str]) -> Call {
        let url = Url::parse(self.db.url()).unwrap();
        let call = self.xdb.args(arguments).args(LINKS).env("SKIPPED_NAME", "nobody");
        let call = call.env("PGPORT", url.port().unwrap().to_string()).env("PGDATABASE", &self.db.name);
        call.env("PGUSER", url.username()).env("PGPASSWORD", url.password().unwrap()).env("PGSSLMODE", "disable")
    }

    pub fn run_and_kill(&self) {
        let (proxy, (request, nth)) = (Proxy::new(&self.db), self.job.killed_after);
        proxy.freeze_after(request, nth);
        let mut running = self.call().env("PGPORT", proxy.address().port().to_string()).spawn();
        running.wait_until("it has come that far", || proxy.sprung());
        running.kill();
        drop(proxy);
        self.db.wait_for("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()", "1");
    }

    pub fn save(&self, release: &str) {
        let folder = home().join(release).join(self.job.name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("database.sql"), self.dump_database()).unwrap();
        if let Ok(plan) = fs::read(self.xdb.path("plan.json")) {
            return fs::write(folder.join("plan.json"), plan).unwrap();
        }
        let pairs = self.xdb.journal().rows("SELECT pair FROM flights");
        assert!(pairs.iter().all(|pair| *pair == self.archive_pair()), "this release names a pair differently");
        let dump = self.dump_journal().replace(&self.folder(), FOLDER).replace(&self.archive_pair(), PAIR);
        fs::write(folder.join("journal.sql"), dump).unwrap();
    }

    fn copy_files(&self, folder: &Path) {
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            self.xdb.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
        }
    }

    fn folder(&self) -> String {
        self.xdb.path("").canonicalize().unwrap().display().to_string()
    }

    /// The name under which the journal keeps the chunk that is in flight from `hot.t` to `cold.t`.
    fn archive_pair(&self) -> String {
        let identity = |table: &str| {
            self.db.value(&format!(
                r#"SELECT format('("postgres:%s", Some("%s/%s"))', system_identifier, oid, '{table}'::regclass::oid)
                   FROM pg_control_system(), pg_database WHERE datname = current_database()"#
            ))
        };
        hex::encode(&Sha256::digest(format!("archive ({}, {})", identity("hot.t"), identity("cold.t")))[..16])
    }

    fn dump_database(&self) -> String {
        let dump =
            Command::new("pg_dump").args(["--rows-per-insert=100", "--no-owner", self.db.url()]).output().unwrap();
        assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
        let is_noise =
            |line: &str| line.is_empty() || ["--", "\\", "SET ", "SELECT "].iter().any(|start| line.starts_with(start));
        String::from_utf8(dump.stdout)
            .unwrap()
            .lines()
            .filter(|line| !is_noise(line))
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    fn dump_journal(&self) -> String {
        let journal = self.xdb.journal();
        let mut statements = vec![format!("PRAGMA user_version = {}", journal.value("PRAGMA user_version"))];
        statements.extend(journal.rows("SELECT sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'"));
        for table in journal.rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'") {
            let cells = journal.rows(&format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')"));
            let row = cells.join(" || ', ' || ");
            statements
                .extend(journal.rows(&format!("SELECT 'INSERT INTO {table} VALUES (' || {row} || ')' FROM {table}")));
        }
        statements.join(";\n") + ";\n"
    }
}
