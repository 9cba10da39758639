//! `on_ddl = 'accept'`: goes on with a table's new definition, which the user has given the destination too.

use std::collections::BTreeSet;

use super::{Replicator, list};
use crate::connector::change_log::{LogError, LogPosition, LoggedTable, Outbox};
use crate::error::{Error, Result};
use crate::exec::retry::retrying;
use crate::plan::replication::changed_meanwhile;

impl Replicator<'_> {
    /// The catalog has only the latest definition. So this reads ahead, to see that no row was written under another.
    pub(super) async fn accept(&mut self, names: &BTreeSet<String>) -> Result<()> {
        let (plan, context) = (self.plan, self.context.clone());
        let definitions = self.definitions().await?;
        let inspection = retrying(&context, || plan.inspect()).await?;
        let mut accepted = Vec::new();
        for name in names {
            let (Some(model), Some(definition), Some(table)) =
                (inspection.model(name), definitions.get(name), self.tables.get(name))
            else {
                return Err(Error::failed(format_args!("the source's table {name} is gone"))
                    .with_hint("leave it out, with EXCEPT"));
            };
            let Some(earlier) = &table.copy else { continue };
            if !plan.source.link.main().await?.has_same_storage(&earlier.definition, definition) {
                return Err(cannot_accept(
                    names,
                    "its rows are now in other tables or partitions, and the log may lack some",
                ));
            }
            let columns = plan.pair_altered(&model.table, &table.destination).await?;
            accepted.push((name, inspection.copied_state(&model.table, &columns, definition, earlier.mark)?));
        }
        let driver = plan.source.link.driver();
        for (name, copy) in &mut accepted {
            let logged = copy.logged(name, &self.head, driver);
            if let Some(mark) = context.stop.or(self.find_last_alteration(logged)).await? {
                (copy.mark, copy.is_accepted) = (self.head.add_mark(mark), true);
            }
        }
        if self.definitions().await? != definitions {
            return Err(changed_meanwhile(&list(names)));
        }
        for (name, copy) in accepted {
            self.tables.entry(name.clone()).and_modify(|table| table.copy = Some(copy));
        }
        self.save(names).await
    }

    /// Returns the position after the table's last DDL, where the log has DDL. Nothing before it changes the table's rows.
    async fn find_last_alteration(&self, mut table: LoggedTable) -> Result<Option<LogPosition>> {
        let (mut source, follower) = (self.plan.source.link.extra().await?, self.head.follower());
        let (end, names) = (source.log_end(true).await?, BTreeSet::from([table.name.clone()]));
        let mut mark = None;
        'reading: loop {
            let mut stream = source.open_log(&follower, std::slice::from_ref(&table), &self.position()?).await?;
            let (mut outbox, mut has_rows) = (Outbox::default(), false);
            loop {
                let filled = stream.fill(&mut outbox).await;
                stream.confirm(&self.position()?).await?;
                let parcel = outbox.take(stream.position());
                has_rows |= parcel.changes.iter().any(|change| change.table().is_some());
                match filled {
                    Ok(()) if stream.position().has_reached(&end) => {
                        stream.close().await;
                        return Ok(mark);
                    }
                    Ok(()) => {}
                    Err(LogError { error, altered, .. }) if altered.is_empty() => return Err(error),
                    Err(LogError { after: Some(after), .. }) if !has_rows => {
                        (mark, table.mark) = (Some(*after.clone()), Some(*after));
                        continue 'reading;
                    }
                    Err(_) => {
                        return Err(cannot_accept(
                            &names,
                            "the log has rows of an earlier definition that have not been applied",
                        ));
                    }
                }
            }
        }
    }
}

fn cannot_accept(names: &BTreeSet<String>, reason: &str) -> Error {
    Error::failed(format_args!("cannot accept the change to {}, because {reason}", list(names)))
        .with_hint("use on_ddl = 'recopy'")
}
