//! Runs one split of a plan. It keeps no journal: a split that did not finish is simply run again.

use super::{Contents, Destination, PlanFile, Query, Range, Task};
use crate::connector::TablePath;
use crate::error::{Error, Result};
use crate::plan::{Options, Plan, ServerRead, Source, Transfer, Verification};
use crate::runner::Runner;
use crate::session::Session;
use crate::syntax::Select;

pub async fn work(runner: &mut Runner<'_>, name: &str, file: &PlanFile, number: usize) -> Result<()> {
    let outcome = match file.contents(name, runner.session) {
        Ok(contents) => run_split(runner, name, &contents, number).await,
        Err(error) => Err(error),
    };
    outcome.map_err(|error| runner.session.secrets.mask_error(error))
}

async fn run_split(runner: &mut Runner<'_>, name: &str, file: &Contents, number: usize) -> Result<()> {
    let session = &mut *runner.session;
    let split = file.splits.get(number).ok_or_else(|| {
        Error::usage(format_args!("there is no split {number}: {name} has {}, numbered from 0", file.splits.len()))
    })?;
    session.set_clock(file.clock.parse().map_err(|error| Error::usage(format_args!("{name}: clock: {error}")))?)?;
    let mut options = Options::default();
    for (option, value) in &file.options {
        options.set_by_name(option, value).map_err(|error| error.context(name))?;
    }
    for (link, state) in &file.sessions {
        session.stop.or(session.links.named(link)?.adopt_state(state.clone())).await?;
    }
    for range in &split.ranges {
        let session = &*runner.session;
        let plan = session.stop.or(Box::pin(plan_range(session, &file.task, range, options.clone()))).await?;
        runner.run_plan(plan, name).await?;
    }
    Ok(())
}

async fn plan_range(session: &Session, task: &Task, range: &Range, mut options: Options) -> Result<Plan> {
    match task {
        Task::Transfer { source, destination: Destination { link, database, table, columns, on_conflict } } => {
            let link = session.links.named(link)?.clone();
            crate::plan::writable(&link)?;
            let source = open(session, source, range.predicate.as_deref(), &options).await?;
            let source = source.transformed(&mut options, session.clock().time_zone()).await?;
            let table = link.table(&TablePath { database: database.clone(), name: table.clone() }).await?;
            options.on_conflict = on_conflict.clone();
            let replica = session.planner().replica(&options)?;
            Ok(Plan::Transfer(Box::new(Transfer::plan(source, link, table, columns, options, replica).await?)))
        }
        Task::Verify { left, right, key } => {
            options.preserve = Default::default();
            let left = open(session, left, range.predicate.as_deref(), &options).await?;
            let right = open(session, right, range.right_predicate.as_deref(), &options).await?;
            let mut verification = Verification::plan(left, right, key, options).await?;
            verification.share = range.share;
            Ok(Plan::Verify(Box::new(verification)))
        }
    }
}

async fn open(session: &Session, query: &Query, predicate: Option<&str>, options: &Options) -> Result<Source> {
    let link = session.links.named(&query.link)?;
    let dialect = link.main().await?.dialect();
    let sql = match (predicate, Select::find(&query.sql, &dialect)) {
        (None, _) => query.sql.clone(),
        (Some(predicate), Some(select)) => link.renderer().narrow(&select, predicate),
        (Some(_), None) => {
            return Err(link.with_link_name(Error::usage("the plan's query is not one SELECT on this kind of link")));
        }
    };
    Ok(Source::of_server(ServerRead::prepare(link, &sql, &options.read_options()).await?, query.star))
}
