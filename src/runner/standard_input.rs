//! Makes standard input one of a run's inputs, so that a run is resumed only with the bytes that it started with.

use super::{Outline, RunRequest, Runner};
use crate::error::{Error, Result};
use crate::files::standard_input::{self, PATH};
use crate::journal::Run;
use crate::syntax::{Dialect, Fragment, Relation, Show, Statement, TokenList};

/// The digest of standard input counts as an environment variable of this name, which no script can spell. So the
/// journal salts it, and two runs with different input are different jobs. Journals store the name.
const INPUT_NAME: &str = "env:<stdin>";

/// Saves standard input if the statement reads it.
pub(super) async fn save_if_read(statement: &Statement, outline: &mut Outline) -> Result<()> {
    if is_read_by(statement) {
        outline.inputs.insert(INPUT_NAME.to_owned(), standard_input::save().await?.digest.clone());
    }
    Ok(())
}

fn is_read_by(statement: &Statement) -> bool {
    match statement {
        Statement::Sql(sql)
        | Statement::ChunkedChange { sql, .. }
        | Statement::Export { query: sql, .. }
        | Statement::Let { expression: sql, .. }
        | Statement::Assert { condition: sql, .. }
        | Statement::Show(Show::File(sql)) => is_named_in(sql),
        Statement::Insert(insert) => is_named_in(&insert.query),
        Statement::CreateAs(create) => is_named_in(&create.query),
        Statement::Verify(verify) => [&verify.left, &verify.right]
            .into_iter()
            .any(|side| matches!(side, Relation::Query(sql) if is_named_in(sql))),
        Statement::Task(task) => task.when.as_ref().is_some_and(is_named_in),
        Statement::Explain { statement, .. } => is_read_by(statement),
        _ => false,
    }
}

fn is_named_in(sql: &Fragment) -> bool {
    const FUNCTIONS: [&str; 2] = ["read_csv", "read_jsonl"];
    if !sql.mentions(&FUNCTIONS) {
        return false;
    }
    let Ok(sql) = sql.render_for_engine() else { return false };
    let list = TokenList::new(&sql, &Dialect::STANDARD);
    let tokens = list.tokens();
    let path = Dialect::STANDARD.quote_text(PATH);
    (0..tokens.len())
        .any(|at| tokens.is_any(at, &FUNCTIONS) && tokens.is_symbol(at + 1, b'(') && tokens.spelling(at + 2) == path)
}

impl Runner<'_> {
    /// Call it before looking for the run to resume, so that the search finds the run that had this input.
    pub async fn match_standard_input(&mut self, request: &RunRequest) -> Result<()> {
        if !request.resume {
            return Ok(());
        }
        let mut runs = self.session.journal.runs_of(&request.job.id)?;
        runs.retain(|run| !run.status.is_final() && run.environment.contains_key(INPUT_NAME));
        if runs.is_empty() {
            return Ok(());
        }
        // The check reports a failure, unless the script was edited and no longer reads standard input.
        let Ok(input) = self.session.stop.or(standard_input::save()).await else { return self.session.stop.check() };
        self.session.variables.given.insert(INPUT_NAME.to_owned(), input.digest.clone());
        if runs.iter().any(|run| had_input(run, &input.digest)) {
            return Ok(());
        }
        // These may be the same rows in another order, which a new run would write again.
        for run in &runs {
            if self.session.journal.total_so_far(run.id)?.rows_written > 0 {
                return Err(different_input(run));
            }
        }
        Ok(())
    }
}

pub(super) fn check_unchanged(outline: &Outline, run: &Run) -> Result<()> {
    match outline.inputs.get(INPUT_NAME) {
        Some(digest) if !had_input(run, digest) => Err(different_input(run)),
        _ => Ok(()),
    }
}

fn had_input(run: &Run, digest: &str) -> bool {
    run.environment.get(INPUT_NAME).is_some_and(|earlier| earlier.matches(digest))
}

fn different_input(run: &Run) -> Error {
    let id = run.id;
    Error::usage(format_args!("cannot resume: standard input is not the same as in run {id}")).with_hint(format_args!(
        "give exactly the same input again. To load other rows, leave out --resume; xdb runs {id} shows what that run wrote"
    ))
}
