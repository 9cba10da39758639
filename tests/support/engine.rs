//! The engines under test, and where their servers are.

use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    MariaDb,
    MySql,
    Postgres,
    Sqlite,
    Cassandra,
    /// Other versions, for the tests that name them. They are in none of the lists below.
    MySql57,
    MySql80,
    Postgres11,
    Postgres18,
}

pub const MYSQLS: &[Engine] = &[Engine::MariaDb, Engine::MySql];
pub const SQL_SERVERS: &[Engine] = &[Engine::MariaDb, Engine::MySql, Engine::Postgres];
pub const SQL_ENGINES: &[Engine] = &[Engine::MariaDb, Engine::MySql, Engine::Postgres, Engine::Sqlite];
pub const ALL_ENGINES: &[Engine] =
    &[Engine::MariaDb, Engine::MySql, Engine::Postgres, Engine::Sqlite, Engine::Cassandra];

impl Engine {
    pub fn is_mysql(self) -> bool {
        matches!(self, Self::MariaDb | Self::MySql | Self::MySql57 | Self::MySql80)
    }

    pub fn is_postgres(self) -> bool {
        matches!(self, Self::Postgres | Self::Postgres11 | Self::Postgres18)
    }

    /// The server's name in `scripts/dev/servers`. In a round of the version matrix, `XDB_TEST_VERSIONS` puts other
    /// versions in place of the usual ones, such as `mysql57` for [`Engine::MySql`].
    pub fn name(self) -> String {
        let usual = format!("{self:?}").to_lowercase();
        let versions = std::env::var("XDB_TEST_VERSIONS").unwrap_or_default();
        versions.split_whitespace().find(|name| name.starts_with(&usual)).map_or(usual.clone(), str::to_owned)
    }

    /// Whether one of these servers, such as `mysql57`, stands for this engine now.
    pub fn is_version(self, names: &[&str]) -> bool {
        names.contains(&self.name().as_str())
    }

    pub(super) fn variable(self) -> String {
        format!("XDB_TEST_{}", self.name().to_uppercase())
    }

    /// The folder of the server's own client and dump tool. It is empty where they are on the `PATH`.
    pub fn tools_folder(self) -> Option<std::path::PathBuf> {
        if self.is_version(&["mariadb", "postgres"]) {
            return Some(Default::default());
        }
        required(&format!("{}_TOOLS", self.variable())).map(Into::into)
    }

    /// The shared server's URL. Without one, the test is listed as left out.
    pub fn server_url(self) -> Option<String> {
        required(&self.variable())
    }
}

/// The certificate authority that signed the shared servers' certificate.
pub fn ca_file() -> Option<String> {
    required("XDB_TEST_CA")
}

/// The `bin` folder of a Python that has pyspark.
pub fn spark_tools() -> Option<String> {
    required("XDB_TEST_SPARK")
}

/// A Python that has pyarrow.
pub fn pyarrow_python() -> Option<String> {
    required("XDB_TEST_PYARROW")
}

pub(super) fn required(variable: &str) -> Option<String> {
    let setting = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let value = setting(variable);
    if value.is_none() {
        let optional = setting("CI").or(setting("XDB_TEST_REQUIRE_SERVERS")).is_none();
        assert!(optional, "{variable} is not set, and servers are required: run scripts/dev/test");
        let line = format!("left out: {} ({variable} is not set)\n", std::thread::current().name().unwrap_or("a test"));
        // Unlike eprintln!, this is not captured, so it shows although the test passes.
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    value
}
