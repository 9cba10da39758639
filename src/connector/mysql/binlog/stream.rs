//! The stream of changes: the server's events, assembled and decoded.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::super::session::{Purpose, Session};
use super::assembler::Assembler;
use super::dump::{Dump, Start, explain_refusal};
use super::rows::{ForeignText, invalid, without_padding};
use super::statement::Names;
use super::tracker::Tracker;
use crate::connector::Connection;
use crate::connector::change_log::{
    Change, ChangeStream, LONGEST_FILL, LogError, LogPosition, LoggedTable, Outbox, RowChanges, needs_recopy,
};
use crate::error::Result;

/// One query converts at most this many cells.
const CELLS_IN_A_QUERY: usize = 500;

pub struct Binlog {
    dump: Dump,
    assembler: Assembler,
    /// It converts the text that only the server can.
    session: Session,
    last_query: Instant,
}

impl Binlog {
    pub async fn new(
        mut session: Session,
        dump: Dump,
        database: &str,
        tables: &[LoggedTable],
        from: &LogPosition,
        start: &Start,
        end: LogPosition,
    ) -> Result<Self> {
        session.apply_settings(Purpose::Internal).await?;
        let flavor = session.flavor;
        let double = if flavor.mariadb { "''" } else { "CAST(CAST('1.0' AS JSON) AS CHAR)" };
        let facts =
            session.client.query_row(&format!("SELECT @@lower_case_table_names > 0 folds, {double} one")).await?;
        let names = Names::new(database, tables.iter().map(|table| table.name.as_str()), facts.flag("folds"));
        let tracker = Tracker::new(from.replay_from.as_deref().unwrap_or(from), start, &end, flavor);
        let mut assembler = Assembler::new(names, tables, tracker, from, flavor);
        assembler.decoder.marks_doubles = facts.text("one") == "1.0";
        Ok(Self { dump, assembler, session, last_query: Instant::now() })
    }

    async fn convert(&mut self, changes: &mut RowChanges, cells: &[ForeignText]) -> Result<()> {
        let table = self.assembler.decoder.table(changes.table);
        for cells in cells.chunks(CELLS_IN_A_QUERY) {
            // The server ends a connection that has been idle for long.
            if std::mem::replace(&mut self.last_query, Instant::now()).elapsed() > Duration::from_secs(1)
                && self.session.ping().await.is_err()
            {
                self.session = Session::open(self.session.server.clone()).await?;
                self.session.apply_settings(Purpose::Internal).await?;
            }
            let items: Vec<_> =
                cells.iter().enumerate().map(|(at, cell)| format!("{} c{at}", cell.expression)).collect();
            let texts = self.session.client.query_row(&format!("SELECT 1, {}", items.join(", "))).await?;
            for (at, cell) in cells.iter().enumerate() {
                let column = &table.columns[cell.column];
                let text = texts.at(at + 1).ok_or_else(|| needs_recopy(&table.name, invalid(column)))?;
                changes.rows.set(cell.row, cell.column, without_padding(&text, column));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl ChangeStream for Binlog {
    async fn fill(&mut self, outbox: &mut Outbox) -> Result<(), LogError> {
        let started = Instant::now();
        while !outbox.is_full() && started.elapsed() < LONGEST_FILL {
            if !self.assembler.has_committed() {
                let Some(event) = self.dump.next_event(outbox.patience()).await.map_err(explain_refusal)? else {
                    break;
                };
                self.assembler.take(&event, outbox)?;
            } else if let Some((mut changes, foreign)) = self.assembler.hand_on(outbox)? {
                self.convert(&mut changes, &foreign).await?;
                outbox.push(Change::Rows(changes));
            }
        }
        Ok(())
    }

    fn position(&self) -> LogPosition {
        self.assembler.position()
    }
}
