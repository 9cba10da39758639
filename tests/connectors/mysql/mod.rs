//! MySQL and MariaDB.

mod session;
mod values;
mod writes;
