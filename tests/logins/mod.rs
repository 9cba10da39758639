//! Logins from the client's own files, from a command, and through `ssh`.

mod bastion;
mod mysql;
mod password_command;
mod postgres;
mod ssh;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use url::Url;

use crate::support::{Client, Db, Xdb};

/// The parts of a URL that works.
struct Login {
    user: String,
    password: String,
    host: String,
    port: u16,
    database: String,
}

impl Login {
    fn of(url: impl AsRef<str>) -> Self {
        let url = Url::parse(url.as_ref()).unwrap();
        Self {
            user: url.username().to_owned(),
            password: url.password().unwrap().to_owned(),
            host: url.host_str().unwrap().to_owned(),
            port: url.port().unwrap(),
            database: url.path()[1..].to_owned(),
        }
    }
}

fn without_password(url: impl AsRef<str>) -> String {
    let mut url = Url::parse(url.as_ref()).unwrap();
    url.set_password(None).unwrap();
    url.into()
}

fn create_link(name: &str, url: impl AsRef<str>, options: &str) -> String {
    format!("CREATE LINK {name} AS '{}' OPTIONS ({options})", url.as_ref())
}

/// Only its owner can read the file.
fn write_home(xdb: &Xdb, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = xdb.home().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    set_mode(&path, 0o600);
    path
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The address that the journal has for link `a` in the latest run.
fn journal_address(xdb: &Xdb) -> String {
    xdb.journal().value("SELECT json_extract(record, '$.links.a') FROM runs ORDER BY id DESC LIMIT 1")
}

/// The ids and names of the live processes that inherited this folder as their home.
fn processes_of(xdb: &Xdb) -> Vec<(i32, String)> {
    let home = format!("HOME={}\0", xdb.home().display());
    let describe = |folder: PathBuf| {
        let id = folder.file_name()?.to_str()?.parse().ok()?;
        let environment = fs::read(folder.join("environ")).ok()?;
        let name = fs::read_to_string(folder.join("comm")).ok()?;
        String::from_utf8_lossy(&environment).contains(&home).then(|| (id, name.trim().to_owned()))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| describe(entry.path())).collect()
}

/// It waits while [`lock_rows`] holds the table.
const BLOCKED_UPDATE: &str = "UPDATE t SET name = 'updated'";

fn lock_rows(db: &Db) -> Client {
    let holder = db.connect();
    holder.exec("BEGIN; UPDATE t SET name = 'held'");
    holder
}

fn is_update_running(db: &Db) -> bool {
    let running = if db.engine.is_mysql() {
        "information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO"
    } else {
        "pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query"
    };
    db.count(&format!("{running} LIKE 'UPDATE t SET%updated%'")) > 0
}
