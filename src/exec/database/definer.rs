//! Runs the DDL. What the server refuses is reported as left out, unless the copy cannot do without it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::workers::Workers;
use crate::connector::Link;
use crate::connector::model::{Defined, Finding, Outcome, Phase, SchemaObject};
use crate::error::{Error, Result};
use crate::exec::context::Context;
use crate::exec::retry::{Backoff, retrying};
use crate::plan::{CopyState, DatabaseCopy, Stage};
use crate::sync::lock;

pub struct Definer {
    plan: Arc<DatabaseCopy>,
    context: Context,
    state: Mutex<CopyState>,
    /// What this process was refused. A resume asks again, so the journal does not have these.
    refused: Mutex<(HashSet<String>, Vec<Finding>)>,
}

impl Definer {
    pub fn new(plan: &Arc<DatabaseCopy>, context: &Context) -> Self {
        Self {
            plan: plan.clone(),
            context: context.clone(),
            state: Mutex::new(plan.state.clone()),
            refused: Mutex::default(),
        }
    }

    pub fn state(&self) -> CopyState {
        lock(&self.state).clone()
    }

    pub fn update_state(&self, change: impl FnOnce(&mut CopyState)) -> Result<()> {
        let mut state = lock(&self.state);
        change(&mut state);
        state.save(&self.context.step, &self.plan.destination)
    }

    pub fn findings(&self) -> Vec<Finding> {
        [self.state().findings, lock(&self.refused).1.clone()].concat()
    }

    /// Makes room, and creates the database and its tables.
    pub async fn create_tables(&self) -> Result<()> {
        let plan = &self.plan;
        let link = plan.destination.link.fork();
        // While an earlier process's rows are being removed, a resume must still know that they are its own.
        self.update_state(|state| state.stage = state.stage.max(Stage::Creating))?;
        if let Some(sql) = &plan.create_database
            && let Defined::Refused(error) = self.run_in(None, &link, sql).await?
        {
            let error = error.context(format_args!("cannot create {}", plan.destination.database));
            return Err(link.with_link_name(error));
        }
        for (sql, is_required) in &plan.clearing {
            if *is_required {
                self.require(&link, sql).await?;
            } else {
                self.run(&link, sql).await?;
            }
        }
        self.update_state(|state| state.stage = Stage::Creating)?;
        self.create_in_order(Phase::Tables, &link).await?;
        for sql in &plan.detaching {
            self.require(&link, sql).await?;
        }
        self.update_state(|state| state.stage = Stage::Loading)
    }

    pub async fn attach_keys(&self, link: &Arc<Link>) -> Result<()> {
        for sql in &self.plan.state.detached_keys {
            let hint =
                format!("the foreign key was dropped for the copy. Mend the rows and add --resume, or run: {sql}");
            self.require(link, sql).await.map_err(|error| error.with_hint(hint))?;
        }
        Ok(())
    }

    pub async fn create_in_order(&self, phase: Phase, link: &Arc<Link>) -> Result<()> {
        for object in self.plan.design.objects.iter().filter(|object| object.phase == phase) {
            self.create(object, link).await?;
        }
        Ok(())
    }

    /// Creates the types, sequences and functions that are missing.
    pub async fn create_all_but_tables(&self, link: &Arc<Link>) -> Result<()> {
        for object in
            self.plan.design.objects.iter().filter(|it| it.phase == Phase::Tables && it.table_name().is_none())
        {
            self.create(object, link).await?;
        }
        Ok(())
    }

    /// One table's objects are created in order, and the largest table starts first.
    pub async fn create_by_table(self: &Arc<Self>, phase: Phase, workers: &Workers) -> Result<()> {
        let mut groups = HashMap::<_, Vec<usize>>::new();
        for (index, object) in self.plan.design.objects.iter().enumerate().filter(|(_, object)| object.phase == phase) {
            groups.entry(object.table_name()).or_default().push(index);
        }
        let sizes: HashMap<_, _> =
            self.plan.tables.iter().map(|table| (Some(table.destination.name.as_str()), table.bytes)).collect();
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(table, _)| (std::cmp::Reverse(sizes.get(table)), *table));
        let definer = self.clone();
        let create = move |link: Arc<Link>, group: Vec<usize>| {
            let definer = definer.clone();
            async move {
                for index in group {
                    definer.create(&definer.plan.design.objects[index], &link).await?;
                }
                Ok(())
            }
        };
        workers.for_each(groups.into_iter().map(|(_, group)| group).collect(), create).await
    }

    /// A sequence is outside any snapshot, so its position is read after the rows, when it is past all their ids.
    pub async fn move_sequences(&self, link: &Arc<Link>) -> Result<()> {
        let source = &self.plan.source;
        let objects = self.plan.design.objects.iter().filter(|object| object.is_native && !self.is_settled(object));
        let created: HashSet<_> = objects.map(|object| &object.id).collect();
        if created.is_empty() {
            return Ok(());
        }
        let positions = retrying(&self.context, || async {
            source.link.extra().await?.sequence_positions(&source.database, false).await
        })
        .await?;
        for (_, sql) in positions.iter().filter(|(id, _)| created.contains(id)) {
            self.require(link, sql).await?;
        }
        Ok(())
    }

    /// Whether the object was refused, or has a report from this process or an earlier one.
    fn is_settled(&self, object: &SchemaObject) -> bool {
        let is_about_it = |it: &Finding| {
            (&it.kind, &it.object, it.table.as_deref()) == (&object.kind, &object.name, object.table_name())
        };
        lock(&self.refused).0.contains(&object.id) || lock(&self.state).findings.iter().any(is_about_it)
    }

    async fn create(&self, object: &SchemaObject, link: &Arc<Link>) -> Result<()> {
        let is_refused = |id: &String| lock(&self.refused).0.contains(id);
        if object.part_of.as_ref().is_some_and(is_refused) {
            return Ok(());
        }
        if !object.is_required && object.needs.iter().any(is_refused) {
            return self.leave_out(object, Error::failed("it needs another object, which was left out"));
        }
        // The report is saved before the fallback runs, so the fallback may still be to do.
        if self.is_settled(object) {
            return self.fall_back(object, link).await;
        }
        for (position, sql) in object.statements.iter().enumerate() {
            let describe = |error: Error| {
                link.with_link_name(error.context(format_args!("cannot create {} {}", object.kind, object.name)))
            };
            match self.run(link, sql).await.map_err(describe)? {
                Defined::Done => {}
                Defined::Exists(_) if self.plan.state.stage != Stage::NotStarted && object.kind != "table" => {}
                Defined::Exists(error) if object.is_required => {
                    // Somebody else has just created it, so a resume must not take it for this statement's own.
                    if object.kind == "table" {
                        self.update_state(|state| state.stage = Stage::NotStarted)?;
                    }
                    return Err(describe(error));
                }
                Defined::Exists(_) => {
                    return self.record(object, "the destination had one of this name already, which stays as it is");
                }
                Defined::Refused(error) if object.is_required => return Err(describe(error)),
                Defined::Refused(error) => {
                    let Some(fallback) = object.fallback.as_ref().filter(|_| position == 0) else {
                        return self.leave_out(object, error);
                    };
                    self.record(object, &fallback.change)?;
                    return self.fall_back(object, link).await;
                }
            }
        }
        Ok(())
    }

    async fn fall_back(&self, object: &SchemaObject, link: &Arc<Link>) -> Result<()> {
        let Some(fallback) = &object.fallback else { return Ok(()) };
        let Defined::Refused(error) = self.run(link, &fallback.statement).await? else { return Ok(()) };
        self.update_state(|state| {
            state.findings.retain(|it| (&it.object, &it.reason) != (&object.name, &fallback.change))
        })?;
        self.leave_out(object, error)
    }

    fn record(&self, object: &SchemaObject, change: &str) -> Result<()> {
        self.update_state(|state| state.findings.push(Finding::about(object, Outcome::Changed, change)))
    }

    fn leave_out(&self, object: &SchemaObject, error: Error) -> Result<()> {
        if self.plan.options.database.is_strict {
            let error =
                error.context(format_args!("strict = true, and {} {} would be left out", object.kind, object.name));
            return Err(self.plan.destination.link.with_link_name(error));
        }
        let (ids, findings) = &mut *lock(&self.refused);
        ids.insert(object.id.clone());
        findings.push(Finding::about(
            object,
            Outcome::LeftOut,
            format!("the destination refused it: {}", error.message()),
        ));
        Ok(())
    }

    async fn require(&self, link: &Arc<Link>, sql: &str) -> Result<()> {
        match self.run(link, sql).await? {
            Defined::Refused(error) => Err(link.with_link_name(error)),
            Defined::Done | Defined::Exists(_) => Ok(()),
        }
    }

    async fn run(&self, link: &Arc<Link>, sql: &str) -> Result<Defined> {
        self.run_in(Some(&self.plan.destination.database), link, sql).await
    }

    /// After a lost connection the statement is sent again. If its object exists then, the first one went through.
    async fn run_in(&self, database: Option<&str>, link: &Arc<Link>, sql: &str) -> Result<Defined> {
        let mut backoff = Backoff::default();
        let mut is_repeat = false;
        loop {
            match self.context.stop.or(async { link.main().await?.define(database, sql).await }).await {
                Ok(Defined::Exists(_)) if is_repeat => return Ok(Defined::Done),
                Ok(answer) => return Ok(answer),
                Err(error) => backoff.after(error, &self.context).await?,
            }
            is_repeat = true;
        }
    }
}
