//! Makes a plan from a script: declarations, and then one transfer or `VERIFY`.

use super::{Contents, Destination, FORMAT, PlanFile, Query, Task, splits};
use crate::connector::OnConflict;
use crate::error::{Error, Result};
use crate::plan::{Options, Plan, ServerRead, Source, Transfer, Verification};
use crate::runner::{self, Report, Runner};
use crate::session::Session;
use crate::syntax::{Effect, Script, Statement, mask_passwords};

pub async fn plan(session: &mut Session, scripts: &[Script], splits: u32) -> Result<PlanFile> {
    runner::check(session, scripts).await?;
    let mut planned = None;
    for script in scripts {
        let mut splitter = script.splitter();
        while let Some(text) = splitter.next(&session.links.dialect())? {
            let statement = text.parse(&session.variables)?;
            session.secrets.note_variables(&text, &session.variables);
            session.secrets.note_sent(&statement, &text, &session.variables);
            let secrets = session.secrets.clone();
            let at = |error: Error| secrets.mask_error(error).at(text.position().place());
            if planned.is_none() && is_declaration(&statement) {
                Runner::new(session, &mut Report::default()).run_statement(&text).await?;
            } else if planned.is_none() && matches!(statement, Statement::Insert(_) | Statement::Verify(_)) {
                planned =
                    Some(session.stop.or(Box::pin(plan_statement(session, &statement, splits))).await.map_err(at)?);
            } else {
                return Err(at(wrong_script()));
            }
        }
    }
    planned.ok_or_else(wrong_script)
}

fn wrong_script() -> Error {
    Error::usage("xdb plan takes exactly one INSERT…SELECT, REPLACE or VERIFY")
        .with_hint("only CREATE LINK, USE, LET and SET may come before it")
}

fn is_declaration(statement: &Statement) -> bool {
    match statement {
        Statement::Sql(sql) => sql.effect() == Effect::Session,
        other => matches!(
            other,
            Statement::CreateLink { .. } | Statement::Use { .. } | Statement::Let { .. } | Statement::Set(_)
        ),
    }
}

async fn plan_statement(session: &Session, statement: &Statement, count: u32) -> Result<PlanFile> {
    let planner = session.planner();
    let statement = &*session.in_servers_zones(statement).await?;
    let plan = match statement {
        Statement::Insert(insert) => Plan::Transfer(Box::new(planner.insert(insert).await?)),
        other => planner.plan(other).await?,
    };
    let (task, splits, options, links) = match &plan {
        Plan::Transfer(transfer) => {
            let task = transfer_task(transfer, statement)?;
            if transfer.reads_destination().await? {
                return Err(Error::usage(
                    "this query reads the table that it writes, so each split would change the rest",
                )
                .with_hint("work out its bounds first, with LET"));
            }
            let splits = splits::transfer(server(&transfer.source)?, &transfer.options, count).await?;
            (task, splits, &transfer.options, [&server(&transfer.source)?.link, &transfer.target.link])
        }
        Plan::Verify(verification) => {
            let [left, right] = [server(&verification.sides[0].source)?, server(&verification.sides[1].source)?];
            let splits = splits::verification(verification, [left, right], count).await?;
            if count > 1 && splits.iter().flat_map(|split| &split.ranges).any(|range| range.share.is_some()) {
                session.frontend.notice(
                    "the two sides have no ranges in common, so every split reads all rows, and compares only its share of them",
                );
            }
            (verify_task(verification)?, splits, &verification.options, [&left.link, &right.link])
        }
        _ => return Err(wrong_script()),
    };
    let sessions = links.iter().filter_map(|link| Some((link.name.clone(), link.state()?))).collect();
    let file = Contents {
        format: FORMAT,
        clock: session.clock().to_string(),
        sessions,
        options: shared_out(options, count),
        task,
        splits,
    };
    for (link, state) in &file.sessions {
        if let Some(private) = &state.private {
            return Err(Error::usage(format_args!("no other machine can see {private}")).on_link(link));
        }
        if state.statements.iter().any(|sql| mask_passwords(sql) != *sql) {
            return Err(Error::usage("a setting holds a password, and a plan must not store one").on_link(link));
        }
    }
    PlanFile::new(&file, session)
}

fn transfer_task(transfer: &Transfer, statement: &Statement) -> Result<Task> {
    let target = &transfer.target;
    let write = &target.write;
    if !target.is_idempotent() {
        let hint = match write.options.on_conflict {
            OnConflict::Error | OnConflict::Clause(_) => "use OPTIONS (on_conflict = 'ignore') or 'update'",
            _ => "on_conflict needs a unique key in the destination, of written columns that are NOT NULL",
        };
        return Err(Error::usage("this transfer is not safe to repeat, and schedulers retry").with_hint(hint));
    }
    let listed = if let Statement::Insert(insert) = statement { insert.columns.as_slice() } else { &[] };
    let destination = Destination {
        link: target.link.name.clone(),
        database: write.table.path.database.clone(),
        table: write.table.path.name.clone(),
        columns: listed.iter().map(|name| target.link.dialect().resolve(name)).collect(),
        on_conflict: write.options.on_conflict.clone(),
    };
    Ok(Task::Transfer { source: query(&transfer.source)?, destination })
}

fn verify_task(verification: &Verification) -> Result<Task> {
    let [left, right] = &verification.sides;
    let names: Vec<_> = left.columns().map(|column| &column.name).collect();
    let key = verification.key.iter().map(|at| names[*at].clone()).collect();
    Ok(Task::Verify { left: query(&left.source)?, right: query(&right.source)?, key })
}

fn server(source: &Source) -> Result<&ServerRead> {
    source.server().ok_or_else(|| Error::usage("only a query that one link's server runs can be cut into splits"))
}

fn query(source: &Source) -> Result<Query> {
    let server = server(source)?;
    Ok(Query { link: server.link.name.clone(), sql: server.sql.clone(), star: source.selects_star })
}

/// The options as they were written, with each rate limit divided so that it holds even if all splits run at once.
fn shared_out(options: &Options, splits: u32) -> std::collections::BTreeMap<String, String> {
    let rates =
        [("max_rows_per_second", options.max_rows_per_second), ("max_bytes_per_second", options.max_bytes_per_second)];
    let shares = rates
        .into_iter()
        .filter_map(|(name, rate)| Some((name.to_owned(), (rate? / u64::from(splits)).max(1).to_string())));
    options.written.clone().into_iter().chain(shares).collect()
}
