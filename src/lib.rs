//! Runs SQL across MySQL, PostgreSQL, SQLite and Cassandra. A [`Session`] takes the same scripts as the `xdb` command.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let mut session = xdb::Session::open(Some(folder.path().into()))?;
//! session.add_link("hot", "sqlite::memory:")?;
//! session.add_link("cold", "sqlite::memory:")?;
//! session.set_variable("least", "100");
//!
//! let report = session.run(
//!     "CREATE TABLE hot.main.orders (id INTEGER PRIMARY KEY, total INTEGER);
//!      INSERT INTO hot.main.orders VALUES (1, 80), (2, 120);
//!      CREATE TABLE cold.main.large AS SELECT * FROM hot.main.orders WHERE total >= ${least};
//!      SELECT id FROM cold.main.large",
//! )?;
//! assert_eq!(report.statements[2].rows_written, 1);
//! assert_eq!(report.results[0].rows, [[Some("2".to_owned())]]);
//!
//! let error = session.run("VERIFY hot.main.orders AGAINST cold.main.large").unwrap_err();
//! assert_eq!(error.exit_code(), 3);
//! # Ok(())
//! # }
//! ```

mod api;
mod cli;
mod connector;
mod datax;
mod distribute;
mod error;
mod exec;
mod files;
mod flow;
mod front;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod journal;
mod mapping;
mod output;
mod plan;
mod query;
mod runner;
mod session;
mod shell;
mod sync;
mod syntax;
mod value;

pub use api::{Error, Report, ResultSet, Session, Statement};
#[doc(hidden)]
pub use cli::main;
