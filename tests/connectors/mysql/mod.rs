//! MySQL and MariaDB.

mod balancer;
mod bulk;
mod created_tables;
mod encryption;
mod engines;
mod pipeline;
mod server_limits;
mod session;
mod values;
mod writes;
