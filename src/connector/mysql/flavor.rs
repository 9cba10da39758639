//! Which server a link talks to: MySQL or MariaDB, and its version.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub mariadb: bool,
    pub version: (u32, u32),
}

impl Flavor {
    /// Reads the result of `VERSION()`.
    pub fn parse(version: &str) -> Self {
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        let major = numbers.next().unwrap_or(0);
        let minor = numbers.next().unwrap_or(0);
        Self { mariadb: version.contains("MariaDB"), version: (major, minor) }
    }

    pub fn is_mariadb_since(self, major: u32, minor: u32) -> bool {
        self.mariadb && self.version >= (major, minor)
    }

    pub fn is_mysql_since(self, major: u32, minor: u32) -> bool {
        !self.mariadb && self.version >= (major, minor)
    }

    pub fn isolation_variable(self) -> &'static str {
        if self.is_mariadb_since(11, 1) || self.is_mysql_since(8, 0) { "transaction_isolation" } else { "tx_isolation" }
    }

    /// Whether every collation of the server ignores trailing spaces.
    pub fn ignores_trailing_spaces(self) -> bool {
        !self.mariadb && self.version < (8, 0)
    }
}
