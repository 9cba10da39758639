//! The drivers that this build has.

use super::{Driver, cassandra, mysql, postgres, sqlite};

pub static DRIVERS: [&Driver; 4] = [&mysql::DRIVER, &postgres::DRIVER, &sqlite::DRIVER, &cassandra::DRIVER];
