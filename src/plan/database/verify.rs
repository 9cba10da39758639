//! Plans `VERIFY DATABASE`.

use super::names::Naming;
use super::{Place, TablePair, pair_columns, whole_table};
use crate::connector::Table;
use crate::error::Result;
use crate::plan::{Options, Planner, Scope, Source, Verification};
use crate::syntax::DatabasePair;

pub struct DatabaseVerification {
    /// Each side has a connection of its own, which all its tables use.
    pub places: [Place; 2],
    pub tables: Vec<TablePair>,
    pub options: Options,
    pub notices: Vec<String>,
}

impl Planner<'_> {
    pub(in crate::plan) async fn verify_database(&self, statement: &DatabasePair) -> Result<DatabaseVerification> {
        let options = self.options.for_verify(&statement.options, Scope::VerifyDatabase)?;
        let left = Place::find(&statement.source, self.links).await?.fork();
        let right = Place::find(&statement.destination, self.links).await?.fork();
        let mut notices = Vec::new();
        Ok(DatabaseVerification {
            tables: TablePair::all(statement, [&left, &right], &mut notices).await?,
            places: [left, right],
            options,
            notices,
        })
    }
}

impl DatabaseVerification {
    /// Returns the partner of each of the left table's columns. An error says which one has none.
    pub fn partners(&self, [left, right]: &[Table; 2]) -> Result<Vec<usize>> {
        pair_columns(Naming::new(&self.places[0], &self.places[1], &self.options), left, right)
    }

    pub async fn plan_table(&self, [left, right]: &[Table; 2], partners: &[usize]) -> Result<Verification> {
        let options = self.options.read_options();
        let ours = whole_table(&self.places[0].link, left, None, &options).await?;
        let theirs = whole_table(&self.places[1].link, right, Some(partners), &options).await?;
        let mut plan =
            Verification::of_pairs([ours, theirs].map(|read| Source::of_server(read, false)), &self.options).await?;
        plan.note_unpaired(right, partners);
        Ok(plan)
    }

    pub fn explain(&self) -> Vec<String> {
        let [left, right] = &self.places;
        let line = |pair: &TablePair| match pair {
            TablePair::Both(tables) => format!("  Compare {} with {}", tables[0].path, tables[1].path),
            TablePair::OnlyLeft(name) => format!("  Report that {name} is missing on the right"),
            TablePair::OnlyRight(name) => format!("  Report that {name} is only on the right"),
        };
        [format!("Compare {left} with {right}, through sorted digests in a temporary file")]
            .into_iter()
            .chain(self.tables.iter().map(line))
            .collect()
    }
}
