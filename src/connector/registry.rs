//! The drivers that this build has.

use super::{Driver, cassandra, lake, mysql, postgres, sqlite};

pub static DRIVERS: [&Driver; 5] =
    [&mysql::DRIVER, &postgres::DRIVER, &sqlite::DRIVER, &cassandra::DRIVER, &lake::DRIVER];
