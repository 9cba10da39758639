//! Stages rows in Parquet tables. The ledger and its progress are in the store, beside the first table's files, so that
//! any machine can recover the batch.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, Part, Progress};
use super::parquet_member::Member;
use super::staging::{Staging, Unfinished};
use crate::connector::lake::{self, Marker, MarkerKind, Store, Writer};
use crate::connector::temporary_file_error;
use crate::error::{Error, Result};
use crate::exec::archive::archiver::Archiver;
use crate::exec::archive::compare::column_names;
use crate::exec::archive::relatives::is_shared;
use crate::exec::rejects::Rejected;
use crate::value::Batch;
use crate::value::checksum::RowChecksum;

/// This bounds the memory for the checksums of the rows that are taken back.
const MAX_BATCH_ROWS: u64 = 2_000_000;

/// The content of the marker in each of a batch's tables.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// For each member, the name of its two tables, and the columns that the ledger's checksums cover.
    members: Vec<(String, Vec<String>)>,
    /// Once the batch has ended, no older row has one of its keys.
    overwrites: bool,
}

pub struct ParquetStaging<'a> {
    members: Vec<Member<'a>>,
    id: String,
    /// It is there once the markers are.
    header: Option<Header>,
    records: u64,
    found: HashSet<RowChecksum>,
    is_full: bool,
    /// For each member of the batch, its position in `members`.
    positions: Vec<usize>,
}

impl<'a> ParquetStaging<'a> {
    pub async fn open(store: &Arc<Store>, archivers: &'a [Archiver<'a>]) -> Result<Self> {
        let mut staging = Self {
            members: Vec::new(),
            id: String::new(),
            header: None,
            records: 0,
            found: HashSet::new(),
            is_full: false,
            positions: Vec::new(),
        };
        for archiver in archivers {
            match Member::claim(store, archiver).await {
                Ok(member) => staging.members.push(member),
                Err(error) => {
                    Box::new(staging).close().await;
                    return Err(archiver.destination.with_link_name(error));
                }
            }
        }
        Ok(staging)
    }

    fn root(&self) -> &Writer {
        &self.members[0].writer
    }

    fn on_link<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.members[0].archiver.destination.with_link_name(error))
    }

    /// The first table's marker comes first and goes last, so that a recovery finds whatever there is.
    async fn upload(&mut self, member: usize) -> Result<()> {
        if self.header.is_none() {
            let plans = self.members.iter().map(|member| member.archiver.plan);
            let members = plans.map(|plan| (plan.pair.clone(), column_names(plan))).collect();
            let overwrites = self.members.iter().any(|member| member.archiver.plan.overwrite.is_some());
            let header = Header { format: lake::FORMAT, members, overwrites };
            let json = serde_json::to_vec(&header).map_err(Error::failed)?;
            self.header = Some(header);
            for Member { writer, .. } in &self.members {
                writer.put(MarkerKind::Archive, &self.id, json.clone()).await?;
            }
        }
        self.members[member].upload(&self.id, &mut self.found).await
    }

    async fn upload_all(&mut self, ledger: &mut Ledger) -> Result<()> {
        for member in 0..self.members.len() {
            self.upload(member).await?;
            let Member { archiver, staged, stored, .. } = &self.members[member];
            if staged != stored {
                let message = format!("the rows did not read back equal from {}", archiver.destination.name());
                return Err(archiver
                    .mismatch(message)
                    .with_hint("none of them was deleted; compare the two tables' types"));
            }
        }
        let mut file = BufWriter::new(tempfile::tempfile().map_err(temporary_file_error)?);
        for number in 0..ledger.len() {
            file.write_all(&ledger.json(number)?).and_then(|()| file.write_all(b"\n")).map_err(temporary_file_error)?;
        }
        let file = file.into_inner().map_err(|error| temporary_file_error(error.into_error()))?;
        let table = &self.root().table;
        table.store.upload(&table.marker_path(MarkerKind::Ledger, &self.id), file).await
    }

    async fn end_batch(&mut self, ledger: &mut Ledger, progress: &Progress) -> Result<()> {
        let Some(header) = self.header.take() else { return Ok(()) };
        let undeleted = undeleted_rows(ledger, progress, self.members.len())?;
        for position in &self.positions {
            let member = &self.members[*position];
            if !progress.has_deleted_any() {
                member.writer.discard(&self.id).await?;
                continue;
            }
            member.take_back(&self.id, &undeleted[*position]).await?;
            if header.overwrites {
                member.writer.remove_older_rows(&self.id).await?;
            }
        }
        for position in self.positions.iter().rev() {
            self.members[*position].writer.remove(MarkerKind::Archive, &self.id).await?;
        }
        self.root().confirm().await?;
        self.root().tidy().await
    }

    async fn find_unfinished(&mut self) -> Result<Option<Unfinished>> {
        let mut others = Vec::new();
        for (position, Member { archiver, writer, .. }) in self.members.iter().enumerate() {
            let listing = writer.list().await?;
            for marker in listing.of_kind(MarkerKind::Archive) {
                let header: Header = lake::from_json(
                    &read(writer, marker).await?,
                    &writer.table.store.describe(&marker.object.location),
                )?;
                let has_pair = |(pair, _): &(String, Vec<String>)| *pair == archiver.plan.pair;
                if position == 0 && header.members.first().is_some_and(has_pair) {
                    let markers: Vec<_> = listing.markers.iter().filter(|it| it.id == marker.id).cloned().collect();
                    return self.resume(header, &markers).await.map(Some);
                } else if header.members.iter().any(has_pair) {
                    return Err(super::recovery_needs_family());
                }
                others.push((archiver, writer.table.store.describe(&marker.object.location)));
            }
        }
        for (archiver, marker) in others {
            archiver.context.notice(format!(
                "an ARCHIVE into {} from another table or server was interrupted, so some of its rows may be in both \
                 places. Run it again, or delete {marker} to keep its files as they are",
                archiver.destination.name()
            ));
        }
        Ok(None)
    }

    async fn resume(&mut self, header: Header, markers: &[Marker]) -> Result<Unfinished> {
        self.begin();
        self.id.clone_from(&markers[0].id);
        self.positions.clear();
        for (pair, columns) in &header.members {
            let position = self.members.iter().position(|member| member.archiver.plan.pair == *pair);
            let position = position.ok_or_else(super::recovery_needs_family)?;
            let plan = self.members[position].archiver.plan;
            let now = column_names(plan);
            let cell = |name: &String| {
                now.iter().position(|other| other == name).ok_or_else(|| {
                    Error::failed(format_args!(
                        "{} has lost its column {name} since an ARCHIVE was interrupted",
                        plan.source.table.path
                    ))
                    .with_hint("add the column again, so that xdb can tell which rows were deleted")
                })
            };
            self.members[position].cells = columns.iter().map(cell).collect::<Result<_>>()?;
            self.positions.push(position);
        }
        self.header = Some(header);
        let (mut ledger, mut progress) = (Ledger::default(), Progress::default());
        if let Some(latest) = markers.iter().filter(|it| it.kind == MarkerKind::Progress).max_by_key(|it| it.number) {
            self.records = latest.number + 1;
            let json = read(self.root(), latest).await?;
            progress = serde_json::from_slice(&json)
                .map_err(|error| Error::failed(format_args!("an ARCHIVE's progress is damaged: {error}")))?;
        }
        if let Some(marker) = markers.iter().find(|it| it.kind == MarkerKind::Ledger) {
            for line in read(self.root(), marker).await?.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                let part = Part::parse(line)?;
                let member = *self.positions.get(part.member).ok_or_else(super::recovery_needs_family)?;
                ledger.push(&Part { member, ..part })?;
            }
        }
        let cells = self.members.iter().map(|member| member.cells.clone()).collect();
        Ok(Unfinished { id: self.id.clone(), ledger, progress, cells })
    }
}

async fn read(writer: &Writer, marker: &Marker) -> Result<bytes::Bytes> {
    let (store, path) = (&writer.table.store, &marker.object.location);
    store.get(path).await?.ok_or_else(|| Error::failed(format_args!("{} is gone", store.describe(path))))
}

/// For each member, the rows that no group has deleted. Two groups can share a row, and either may have deleted it.
fn undeleted_rows(ledger: &mut Ledger, progress: &Progress, members: usize) -> Result<Vec<HashSet<RowChecksum>>> {
    let mut undeleted = vec![HashSet::new(); members];
    for wants_deleted in [false, true] {
        if !progress.has_deleted_any() || (wants_deleted && undeleted.iter().all(HashSet::is_empty)) {
            break;
        }
        for number in 0..ledger.len() {
            let part = ledger.part(number)?;
            let spared = progress.spared_in(part.group);
            for row in part.rows.0 {
                let is_deleted = progress.has_deleted(part.group) && !spared.contains(&row);
                if is_deleted && wants_deleted {
                    undeleted[part.member].remove(&row);
                } else if !is_deleted && !wants_deleted {
                    undeleted[part.member].insert(row);
                }
            }
        }
    }
    Ok(undeleted)
}

#[async_trait]
impl Staging for ParquetStaging<'_> {
    fn begin(&mut self) -> String {
        (self.id, self.header, self.records, self.is_full) = (lake::new_id(), None, 0, false);
        self.found = HashSet::new();
        self.positions = (0..self.members.len()).collect();
        let family = self.members[0].archiver.family;
        for (position, member) in self.members.iter_mut().enumerate() {
            member.seen = is_shared(&family.members, position).then(HashSet::new);
            (member.staged, member.stored) = Default::default();
            member.cells = (0..member.archiver.plan.source.read.columns.len()).collect();
        }
        self.id.clone()
    }

    async fn copy(&mut self, group: usize, position: usize, rows: &Batch) -> Result<Part> {
        let member = &mut self.members[position];
        let part = Part::of(group, position, member.archiver.plan, rows)?;
        let is_new = |row: &usize| member.seen.as_mut().is_none_or(|seen| seen.insert(part.rows.0[*row]));
        let new_rows: Vec<_> = (0..rows.len()).filter(is_new).collect();
        new_rows.iter().for_each(|row| member.staged.add(part.rows.0[*row]));
        let (_, converted) = member.archiver.convert(rows.select_rows(new_rows), &mut Rejected::default())?;
        member.segment.push(&converted)?;
        if member.segment.is_full() {
            self.is_full = true;
            let outcome = self.upload(position).await;
            self.on_link(outcome)?;
        }
        Ok(part)
    }

    fn is_full(&self) -> bool {
        self.is_full || self.members.iter().map(|member| member.staged.rows).sum::<u64>() >= MAX_BATCH_ROWS
    }

    async fn seal(&mut self, ledger: &mut Ledger) -> Result<()> {
        let _pause = self.members[0].archiver.context.meter.pause("uploading");
        let outcome = self.upload_all(ledger).await;
        self.on_link(outcome)
    }

    fn was_found(&self, row: &RowChecksum) -> bool {
        self.found.contains(row)
    }

    fn records_under_lock(&self) -> bool {
        false
    }

    /// It also makes sure that no other writer has had the tables since they were read back.
    async fn record(&mut self, progress: &Progress) -> Result<()> {
        let name = format!("{}-{}", self.id, self.records);
        self.records += 1;
        let recording = async {
            self.root().put(MarkerKind::Progress, &name, serde_json::to_vec(progress).map_err(Error::failed)?).await?;
            futures::future::try_join_all(self.members.iter().map(|member| member.writer.confirm())).await.map(drop)
        };
        self.on_link(recording.await)
    }

    async fn check_copies(&mut self) -> Result<()> {
        Ok(())
    }

    async fn save_doubtful(&mut self, rows: &[HashSet<RowChecksum>]) -> Result<()> {
        for (member, rows) in self.members.iter().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            self.on_link(member.save(&self.id, rows).await)?;
        }
        Ok(())
    }

    /// No job relies on the rows of a batch that has not ended, so there are no orphans to keep.
    async fn finish(&mut self, ledger: &mut Ledger, progress: &Progress, _keeps_orphans: bool) -> Result<()> {
        // The latest record says that a delete may have committed, and what is taken back now must not be needed then.
        if !progress.skipped.is_empty() || !progress.spared.is_empty() {
            self.record(progress).await?;
        }
        let outcome = self.end_batch(ledger, progress).await;
        self.on_link(outcome)
    }

    async fn unfinished(&mut self) -> Result<Option<Unfinished>> {
        let outcome = self.find_unfinished().await;
        self.on_link(outcome)
    }

    async fn close(self: Box<Self>) {
        futures::future::join_all(self.members.into_iter().map(|member| member.writer.release())).await;
    }
}
