//! A server of the test's own, to restart, crash, reconfigure or replicate.

use std::process::Command;

use tempfile::TempDir;

use super::{Client, Db, Engine};

/// Runs on free ports, with a binary log, until it is dropped. Starting one takes seconds.
pub struct Server {
    engine: Engine,
    folder: TempDir,
    settings: Vec<(&'static str, String)>,
}

impl Server {
    /// `None` where the engine's shared server is missing too. `options` go on the server's command line.
    pub fn start(engine: Engine, options: &str) -> Option<Self> {
        engine.server_url()?;
        Some(Self::launch(engine, vec![("XDB_SERVERS_OPTIONS", options.into())]))
    }

    /// A second server that follows this one.
    pub fn replica(&self) -> Self {
        let primary = ("XDB_SERVERS_PRIMARY", self.folder.path().display().to_string());
        Self::launch(self.engine, [&self.settings[..], &[primary]].concat())
    }

    fn launch(engine: Engine, settings: Vec<(&'static str, String)>) -> Self {
        let server = Self { engine, folder: TempDir::new().unwrap(), settings };
        server.control("up");
        server
    }

    /// A new database.
    pub fn db(&self) -> Db {
        Db::on_private_server(self.engine, &self.url())
    }

    pub fn url(&self) -> String {
        self.exported(&self.engine.variable())
    }

    /// Where this replica has its copy of `db`.
    pub fn url_of(&self, db: &Db) -> String {
        let mut url = url::Url::parse(&self.url()).unwrap();
        url.set_path(&format!("/{}", db.name));
        url.into()
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.url())
    }

    /// `up`, `down`, `restart` or `crash`.
    #[track_caller]
    pub fn control(&self, verb: &str) -> String {
        let output = self.command(verb).output().unwrap();
        assert!(output.status.success(), "servers {verb}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn exported(&self, variable: &str) -> String {
        let prefix = format!("export {variable}=");
        self.control("env").lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().into()
    }

    fn command(&self, verb: &str) -> Command {
        let name = self.engine.name();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/dev/servers"));
        command.args([verb, &name]).envs(self.settings.clone()).env_remove(format!("XDB_{}_PORT", name.to_uppercase()));
        command.env("XDB_SERVERS_DIR", self.folder.path()).env("XDB_SERVERS_PRIVATE", "1");
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("crash").output();
    }
}
