//! Decides which objects a copy creates, and with which statements.

use std::collections::HashSet;

use super::adapt::Adapter;
use super::copy::{CopyPlanner, Planned};
use super::names::Naming;
use super::objects;
use crate::connector::model::{
    Design, Finding, NativeSchema, Outcome, Phase, SchemaObject, SchemaWriter, names_database, relation_id,
};
use crate::error::Result;

const PROGRAMS: [&str; 9] =
    ["view", "materialized view", "trigger", "function", "procedure", "aggregate", "event", "rule", "policy"];

impl CopyPlanner {
    /// Tables are given their own statements where the destination can run those, and are otherwise designed.
    pub(super) async fn design_objects(
        &mut self,
        planned: &[Planned],
        mut native: NativeSchema,
        writer: &dyn SchemaWriter,
        is_single: bool,
    ) -> Result<()> {
        let naming = Naming::new(&self.source, &self.destination, &self.options);
        let mut models: Vec<_> = planned.iter().map(|table| table.model.clone()).collect();
        let is_family = self.source.has_driver_of(&self.destination);
        let keeps_names = !is_single && !models.iter().any(|model| naming.changes(model));
        let is_native = is_family && keeps_names && writer.takes_tables_of(&native, &models);
        let mut objects = std::mem::take(&mut native.objects);
        let mut design = Design { objects: Vec::new(), findings: std::mem::take(&mut native.hidden) };
        let mut present = HashSet::new();
        let partitions: HashSet<_> =
            objects.iter().filter(|it| it.kind == "partition").map(|it| it.name.clone()).collect();
        let is_partition = |name: &str| partitions.contains(name);
        if !is_native {
            design.findings.retain(|finding| {
                !["row history", "table"].contains(&finding.kind.as_str()) || finding.table.is_none()
            });
            present.extend(objects.iter().filter(|it| it.is_modelled).map(|it| it.id.clone()));
            present.extend(models.iter().map(|model| relation_id(model.name())));
            objects.retain(|object| !object.is_modelled);
            Adapter {
                source: &self.source,
                destination: &self.destination,
                options: &self.options,
                design: &mut design,
            }
            .adapt(&mut models)
            .await?;
            for (model, table) in models.iter_mut().zip(planned) {
                naming.apply(model, &self.destination, &table.name, &mut design);
            }
            writer.design(&models, &mut design).map_err(|error| self.destination.link.with_link_name(error))?;
        }
        let refusal = |object: &SchemaObject| match (is_family, keeps_names) {
            (true, true) => None,
            _ if matches!(object.phase, Phase::Indexes | Phase::ForeignKeys)
                && object.table_name().is_some_and(is_partition) =>
            {
                Some("it is only on one partition, so the table that the partitions became lacks it".to_owned())
            }
            (true, false) => Some("its text has the old names of tables or columns".to_owned()),
            (false, _) if !PROGRAMS.contains(&object.kind.as_str()) => {
                Some("xdb does not carry this kind of object to another engine".to_owned())
            }
            (false, _) => Some("it is in the source's own language, which the destination does not run".to_owned()),
        };
        for mut object in objects::carried(objects, &present, &refusal, &mut design) {
            writer.adopt(&mut object, &native, &mut design);
            if native.database != self.destination.database && names_database(&object.text(), &native.database) {
                let reason = format!("its text still names {}, and not the copy", native.database);
                design.findings.push(Finding::about(&object, Outcome::Changed, reason));
            }
            design.objects.push(SchemaObject { is_native: true, ..object });
        }
        self.design = design;
        self.leave_kept_tables_alone(planned);
        Ok(())
    }

    /// Also puts the source's names in the report.
    fn leave_kept_tables_alone(&mut self, planned: &[Planned]) {
        let wholes = objects::outermost(&self.design.objects);
        let kept: HashSet<_> =
            planned.iter().filter(|table| table.is_kept).map(|table| relation_id(&table.name)).collect();
        for object in &mut self.design.objects {
            object.part_of = wholes.get(&object.id).cloned();
        }
        self.design.objects.retain(|object| !kept.contains(object.part_of.as_ref().unwrap_or(&object.id)));
        let find = |name: &str| {
            planned
                .iter()
                .find(|table| table.model.name() == name)
                .or_else(|| planned.iter().find(|table| table.name == name))
        };
        self.design.findings.retain_mut(|finding| {
            let Some(table) = finding.table.as_deref().and_then(find) else { return true };
            finding.table = Some(table.model.name().to_owned());
            !table.is_kept
        });
    }
}
