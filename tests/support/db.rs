//! A database of the test's own, dropped with it.

use std::ops::Deref;
use std::path::PathBuf;

use tempfile::TempDir;
use url::Url;

use super::{Client, Engine};

/// Derefs to its first [`Client`], for `exec`, `rows`, `value`, `count` and `wait_for`.
pub struct Db {
    pub engine: Engine,
    /// The database or keyspace on its server.
    pub name: String,
    url: String,
    client: Client,
    home: Home,
}

enum Home {
    Folder {
        _removed_on_drop: TempDir,
    },
    /// The URL to drop the database through.
    SharedServer(String),
    PrivateServer,
}

impl Db {
    /// `None` if the engine has no server: `let Some(db) = Db::new(Engine::Postgres) else { return };`
    pub fn new(engine: Engine) -> Option<Self> {
        if engine == Engine::Sqlite {
            return Some(Self::sqlite());
        }
        let server = engine.server_url()?;
        Some(Self::create(engine, &server, Home::SharedServer(server.clone())))
    }

    /// A source and a destination.
    pub fn pair(first: Engine, second: Engine) -> Option<(Self, Self)> {
        Self::new(first).zip(Self::new(second))
    }

    /// One database at a time, on each of the engines that has a server.
    pub fn each(engines: &[Engine]) -> impl Iterator<Item = Self> {
        engines.iter().filter_map(|engine| Self::new(*engine))
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite:{}", folder.path().join("test.db").display());
        let client = Client::connect(&url);
        client.exec("PRAGMA synchronous = OFF; VACUUM");
        Self {
            engine: Engine::Sqlite,
            name: "main".into(),
            url,
            client,
            home: Home::Folder { _removed_on_drop: folder },
        }
    }

    pub(super) fn on_private_server(engine: Engine, server: &str) -> Self {
        Self::create(engine, server, Home::PrivateServer)
    }

    fn create(engine: Engine, server: &str, home: Home) -> Self {
        let name = format!("xdb_test_{}_{:08x}", std::process::id(), fastrand::u32(..));
        // Shown if the test fails, to tell which engine of a loop it had reached.
        println!("{engine:?}: {name}");
        let mut url = Url::parse(server).unwrap();
        url.set_path(&format!("/{name}"));
        let mut client = Client::connect(server);
        match engine {
            Engine::Cassandra => client.exec(&format!(
                "CREATE KEYSPACE {name} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}};
                 USE {name}"
            )),
            _ if engine.is_postgres() => {
                client.exec(&format!("CREATE DATABASE {name} TEMPLATE template0"));
                client = Client::connect(url.as_str());
            }
            _ => client.exec(&format!("CREATE DATABASE {name}; USE {name}")),
        }
        Self { engine, name, url: url.into(), client, home }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The URL with more parameters, such as `sslmode=require`.
    pub fn url_with(&self, parameters: &str) -> String {
        format!("{}{}{parameters}", self.url, if self.url.contains('?') { '&' } else { '?' })
    }

    /// The middle part of a three-part name.
    pub fn schema(&self) -> &str {
        if self.engine.is_postgres() { "public" } else { &self.name }
    }

    /// `link.schema.table`.
    pub fn table(&self, link: &str, table: &str) -> String {
        format!("{link}.{}.{table}", self.schema())
    }

    /// The SQLite file.
    pub fn path(&self) -> PathBuf {
        self.url.strip_prefix("sqlite:").expect("only SQLite has a file").into()
    }

    /// Another connection, to hold a lock or play the application.
    pub fn connect(&self) -> Client {
        Client::connect(&self.url)
    }

    /// Replaces the first connection, after its server restarted.
    pub fn reconnect(&mut self) {
        self.client = self.connect();
    }
}

impl AsRef<str> for Db {
    fn as_ref(&self) -> &str {
        &self.url
    }
}

impl Deref for Db {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        let Home::SharedServer(server) = &self.home else { return };
        let name = &self.name;
        let dropped = match self.engine {
            Engine::Cassandra => self.try_exec(&format!("DROP KEYSPACE IF EXISTS {name}")),
            // PostgreSQL 11 has no `WITH (FORCE)`. Each version waits a while for the connections to end.
            engine if engine.is_postgres() => Client::try_connect(server).and_then(|client| {
                client.try_exec(&format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
                ))?;
                client.try_exec(&format!("DROP DATABASE IF EXISTS {name}"))
            }),
            _ => self.try_exec(&format!(
                "ROLLBACK; UNLOCK TABLES; SET lock_wait_timeout = 10; DROP DATABASE IF EXISTS {name}"
            )),
        };
        if let Err(error) = dropped {
            eprintln!("{name} is left on {:?}: {error}", self.engine);
        }
    }
}
