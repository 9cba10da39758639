//! The server's major version, and the SQL that depends on it.

use crate::error::{Error, Result};

const OLDEST: u32 = 11;

#[derive(Clone, Copy, Debug)]
pub struct Version {
    major: u32,
}

impl Version {
    /// `number` is as in `server_version_num`. A server that reports none is taken for the oldest that xdb supports.
    pub fn supported(number: Option<u32>) -> Result<Self> {
        let Some(number) = number else { return Ok(Self { major: OLDEST }) };
        let major = number / 10_000;
        if major >= OLDEST {
            return Ok(Self { major });
        }
        // Before version 10, a major version had two numbers.
        let name = if major < 10 { format!("{major}.{}", number / 100 % 100) } else { major.to_string() };
        Err(Error::failed(format_args!("the server is PostgreSQL {name}, and xdb needs PostgreSQL {OLDEST} or later")))
    }

    pub fn is_at_least(self, major: u32) -> bool {
        self.major >= major
    }

    /// Whether the server leaves out digits of a float, unless `extra_float_digits` is 3.
    pub fn rounds_floats(self) -> bool {
        self.major < 12
    }

    pub fn has_transaction_timeout(self) -> bool {
        self.major >= 17
    }

    pub fn has_partition_functions(self) -> bool {
        self.major >= 12
    }

    pub fn has_generated_columns(self) -> bool {
        self.major >= 12
    }

    pub fn has_random_uuids(self) -> bool {
        self.major >= 13
    }

    /// Returns a condition on `pg_attribute`.
    pub fn is_generated(self) -> &'static str {
        if self.has_generated_columns() { "attgenerated <> ''" } else { "false" }
    }

    /// Returns a condition on `pg_class`. An older server gives 0 for a table that it has never counted.
    pub fn has_row_estimate(self) -> &'static str {
        if self.major >= 14 { "reltuples >= 0" } else { "reltuples > 0" }
    }

    /// Returns an array of the oids of a table and of its partitions at every level. `table` is an expression.
    pub fn with_partitions(self, table: &str) -> String {
        if self.has_partition_functions() {
            return format!("ARRAY(SELECT {table}::oid UNION SELECT relid::oid FROM pg_partition_tree({table}))");
        }
        format!(
            "ARRAY(WITH RECURSIVE part (relid) AS (
               SELECT {table}::oid UNION SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = relid
               WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)) TABLE part)"
        )
    }

    /// Returns the `regclass` at the top of a partition's tree, or the table itself. `table` is an expression.
    pub fn partition_root(self, table: &str) -> String {
        if self.has_partition_functions() {
            return format!("coalesce(pg_partition_root({table}), {table}::regclass)");
        }
        format!(
            "(WITH RECURSIVE ancestor (relid, depth) AS (
                SELECT {table}, 0 UNION SELECT inhparent, depth + 1 FROM pg_inherits JOIN ancestor ON inhrelid = relid
                WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid))
              SELECT relid::regclass FROM ancestor ORDER BY depth DESC LIMIT 1)"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_server_is_told_the_minimum() {
        for (number, name) in [(90_624, "9.6"), (100_023, "10")] {
            let expected = format!("the server is PostgreSQL {name}, and xdb needs PostgreSQL 11 or later");
            assert_eq!(Version::supported(Some(number)).unwrap_err().message(), expected);
        }
        assert!(Version::supported(Some(110_000)).unwrap().rounds_floats());
    }
}
