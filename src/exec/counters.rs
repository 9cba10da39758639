//! Moves the counters of tables that were filled from others as far on as the source's are. A source has often given out
//! ids that no row has any more, and its copy must not give those out again.

use super::context::Context;
use super::retry::retrying;
use crate::connector::model::Defined;
use crate::error::{Error, Kind, Result};
use crate::plan::Place;

/// `tables` has each table's name on both sides. A counter never moves back, and one that cannot be moved gets a notice.
pub async fn move_counters(
    places: [&Place; 2],
    tables: &[[String; 2]],
    with_sequences: bool,
    context: &Context,
) -> Result<()> {
    let [_, destination] = places;
    let attempt = || async {
        let mut connection = destination.link.extra().await?;
        let mut refusal = None;
        for sql in statements(places, tables, with_sequences).await? {
            if let Defined::Refused(error) = connection.define(Some(&destination.database), &sql).await? {
                refusal.get_or_insert(error);
            }
        }
        refusal.map_or(Ok(()), Err::<(), Error>)
    };
    match retrying(context, attempt).await {
        Err(error) if matches!(error.kind(), Kind::Failed | Kind::BadRow) => {
            context.notice(format!("a counter of {destination} may be behind the source's: {}", error.message()));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn statements(places: [&Place; 2], tables: &[[String; 2]], with_sequences: bool) -> Result<Vec<String>> {
    let [source, destination] = places;
    let names = |side: usize| tables.iter().map(|names| names[side].clone()).collect::<Vec<_>>();
    let (mut from, mut into) = (source.link.extra().await?, destination.link.extra().await?);
    let ours = from.read_tables(&source.database, &names(0)).await?;
    let theirs = into.read_tables(&destination.database, &names(1)).await?;
    let writer = into.schema_writer(&destination.database, &[]).await?;
    let mut statements = Vec::new();
    for (ours, theirs) in ours.iter().zip(&theirs) {
        for (position, column) in ours.columns.iter().enumerate() {
            if let Some(wanted) = column.counter
                && let Some(partner) = theirs.table.column_index(&ours.column(position).name)
                && theirs.columns[partner].counter.is_some_and(|now| now.step > 0 && now.next < wanted.next)
            {
                statements.extend(writer.move_counter(theirs.name(), &theirs.column(partner).name, wanted.next));
            }
        }
    }
    if with_sequences && source.has_driver_of(destination) {
        let existing = into.sequence_positions(&destination.database, true).await?;
        let positions = from.sequence_positions(&source.database, true).await?.into_iter();
        statements
            .extend(positions.filter(|(id, _)| existing.iter().any(|(other, _)| other == id)).map(|(_, sql)| sql));
    }
    Ok(statements)
}
