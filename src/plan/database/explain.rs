//! Lists what a `COPY DATABASE` will do, with all its DDL.

use super::DatabaseCopy;
use crate::connector::model::Phase;

impl DatabaseCopy {
    pub fn explain(&self) -> Vec<String> {
        self.explain_without(&[])
    }

    /// A replication holds back whatever would act on its changes.
    pub fn explain_until_cut_over(&self) -> Vec<String> {
        self.explain_without(&[Phase::ForeignKeys, Phase::Programs])
    }

    fn explain_without(&self, held_back: &[Phase]) -> Vec<String> {
        let run = |sql: &String| format!("Run on {}: {sql}", self.destination.link.name);
        let of_phase = |phase: Phase| {
            let objects =
                self.design.objects.iter().filter(move |object| object.phase == phase && !held_back.contains(&phase));
            objects.flat_map(|object| &object.statements).map(run)
        };
        let mut lines = vec![format!("Copy from {} to {}", self.source, self.destination)];
        lines.extend(self.create_database.iter().chain(self.clearing.iter().map(|(sql, _)| sql)).map(run));
        lines.extend(of_phase(Phase::Tables).chain(self.detaching.iter().map(run)));
        for table in &self.tables {
            lines.push(format!("Insert into {}: {}", self.destination.link.name, table.destination));
            lines.push(format!("  Fetch from {}: {}", self.source.link.name, table.read.read.sql));
        }
        lines.extend(self.state.detached_keys.iter().map(run));
        lines.extend([Phase::Indexes, Phase::ForeignKeys, Phase::Statistics].into_iter().flat_map(of_phase));
        if !self.tables.is_empty() && !self.options.database.skips_verification {
            lines.push("Read every table back, and compare it with what was read from the source".to_owned());
        }
        lines.extend(of_phase(Phase::Programs));
        lines
    }
}
