//! Status lines: the words and figures that say what a statement has done.

use crate::exec::{Meter, Progress};
use crate::journal::Counts;
use crate::plan::Subject;

/// The facts of a status line, which a JSON log carries as fields.
#[derive(Clone)]
pub struct StatusFields {
    pub subject: Option<Subject>,
    pub counts: Counts,
    pub seconds: f64,
}

pub struct ProgressUpdate {
    pub progress: Progress,
    /// `rows_read` includes rows that are not yet committed. The other counts do not.
    pub fields: StatusFields,
}

impl StatusFields {
    /// With the counts that are committed so far.
    pub(super) fn new(subject: Option<Subject>, meter: &Meter) -> Self {
        Self { subject, counts: meter.committed(), seconds: meter.elapsed().as_secs_f64() }
    }

    /// Puts the table or file in front of the text, if one is known.
    pub fn with_subject(&self, text: &str) -> String {
        match &self.subject {
            Some(subject) => format!("{subject}: {text}"),
            None => text.to_owned(),
        }
    }
}

impl ProgressUpdate {
    /// `None` until the statement starts to move rows.
    pub(super) fn new(subject: Option<Subject>, meter: &Meter) -> Option<Self> {
        let progress = meter.progress()?;
        let mut fields = StatusFields::new(subject, meter);
        fields.counts.rows_read = progress.rows;
        Some(Self { progress, fields })
    }
}

/// The last line of a statement that moved rows.
pub(super) fn closing_line<E>(meter: &Meter, progress: &Progress, result: &Result<(), E>) -> String {
    let committed = meter.committed();
    let counts = describe_counts(committed);
    if meter.has_uncommitted_writes() {
        format!("{counts}; the destination has no transactions, so it may also hold rows of unfinished chunks")
    } else if result.is_ok() {
        let seconds = progress.elapsed.as_secs_f64();
        let rate = grouped(progress.rows_per_second as u64);
        with_advice(format!("{counts} in {seconds:.2} s ({rate} rows/s)"), meter)
    } else if committed == Counts::default() {
        "no rows were committed".to_owned()
    } else {
        format!("committed so far: {counts}")
    }
}

pub(super) fn with_advice(line: String, meter: &Meter) -> String {
    match meter.advice() {
        Some(advice) => format!("{line}; {advice}"),
        None => line,
    }
}

/// Such as "1,000".
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Such as "1 row" or "1,000 rows".
pub fn rows(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "row" } else { "rows" })
}

/// Such as "1,000 rows written, 2 rejected".
pub(super) fn describe_counts(counts: Counts) -> String {
    let Counts { rows_written, rows_skipped, rows_rejected, rows_deleted, .. } = counts;
    if rows_deleted > 0 && counts == (Counts { rows_read: rows_deleted, rows_deleted, ..Counts::default() }) {
        return format!("{} deleted", rows(rows_deleted));
    }
    let mut text = format!("{} written", rows(rows_written));
    for (count, what) in [(rows_skipped, "skipped"), (rows_rejected, "rejected"), (rows_deleted, "deleted")] {
        if count > 0 {
            text += &format!(", {} {what}", grouped(count));
        }
    }
    text
}
