//! Which server a link talks to: MySQL or MariaDB, and its version.

use crate::error::{Error, Result};

/// These are the first versions with a JSON type. MariaDB's also brought the collations that count trailing spaces.
const OLDEST_MYSQL: (u32, u32) = (5, 7);
const OLDEST_MARIADB: (u32, u32) = (10, 2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub mariadb: bool,
    pub version: (u32, u32),
    patch: u32,
}

impl Flavor {
    /// Reads the result of `VERSION()`.
    pub fn parse(version: &str) -> Self {
        let mut numbers = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        let major = numbers.next().unwrap_or(0);
        let minor = numbers.next().unwrap_or(0);
        let patch = numbers.next().unwrap_or(0);
        Self { mariadb: version.contains("MariaDB"), version: (major, minor), patch }
    }

    /// A version that is not a number is given the benefit of the doubt.
    pub fn check_supported(self) -> Result<()> {
        let name = self.product();
        let oldest = if self.mariadb { OLDEST_MARIADB } else { OLDEST_MYSQL };
        let (major, minor) = self.version;
        if self.version >= oldest || major == 0 {
            return Ok(());
        }
        Err(Error::failed(format_args!(
            "the server is {name} {major}.{minor}, and xdb needs {name} {}.{} or later",
            oldest.0, oldest.1
        )))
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

    /// MySQL's limit is in milliseconds and only for queries. MariaDB's is in seconds and for any statement.
    pub fn time_limit_variable(self) -> &'static str {
        if self.mariadb { "max_statement_time" } else { "max_execution_time" }
    }

    /// Whether the server has no binary collation that counts trailing spaces.
    pub fn ignores_trailing_spaces(self) -> bool {
        !self.mariadb && (self.version, self.patch) < ((8, 0), 17)
    }

    /// This collation tells apart any two texts that differ, by a trailing space too if any of the server's can.
    pub fn exact_collation(self) -> &'static str {
        if self.mariadb {
            "utf8mb4_nopad_bin"
        } else if self.ignores_trailing_spaces() {
            "utf8mb4_bin"
        } else {
            "utf8mb4_0900_bin"
        }
    }

    pub fn product(self) -> &'static str {
        if self.mariadb { "MariaDB" } else { "MySQL" }
    }

    pub fn has_expression_defaults(self) -> bool {
        self.mariadb || (self.version, self.patch) >= ((8, 0), 13)
    }

    pub fn has_checks(self) -> bool {
        self.mariadb || (self.version, self.patch) >= ((8, 0), 16)
    }

    pub fn has_invisible_columns(self) -> bool {
        if self.mariadb { self.version >= (10, 3) } else { (self.version, self.patch) >= ((8, 0), 23) }
    }
}
