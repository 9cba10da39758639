//! The decisions of an archive's recovery, as pure functions of what the journal and the two tables show.
//!
//! Only a destination row with exactly the checksum that xdb recorded is xdb's own copy. It may be removed only if the
//! chunk's delete did not commit, because otherwise it is the only copy.

/// What the source still has of the pending chunk.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceRows {
    /// The rows whose keys are still there.
    pub present: usize,
    /// Those of them that still have the recorded checksum.
    pub unchanged: usize,
    pub gone: usize,
}

/// Whether recovery has to lock the source's rows at all.
pub fn needs_recovery(has_copies: bool, delete_may_have_committed: bool) -> bool {
    has_copies || delete_may_have_committed
}

/// Whether the chunk's delete has to be taken as committed, so that every copy stays.
pub fn assume_deleted(delete_may_have_committed: bool, source: SourceRows) -> bool {
    // A row that somebody has put back looks unchanged too, so a few such rows do not outweigh many that are gone.
    delete_may_have_committed && source.unchanged < source.gone.max(1)
}

/// Whether a copy stays although its source row is gone, when the chunk's own delete did not commit.
pub fn keep_orphans(source: SourceRows, is_protected: bool) -> bool {
    // The application deletes a row here and there. If most are gone, somebody has finished the chunk.
    source.gone > source.present || is_protected
}

/// The facts about one destination row that has a key of the pending chunk.
#[derive(Clone, Copy, Debug)]
pub struct DestinationRow {
    /// It has the checksum of a row that xdb inserted.
    pub is_own_copy: bool,
    pub source_has_key: bool,
    /// A locked source row equals it, and is to be deleted now.
    pub equals_locked_row: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyAction {
    /// The row is not xdb's copy.
    Ignore,
    /// The copy stays, and its source row is deleted.
    DeleteSourceRow,
    /// The copy is removed. Its source row is archived again if it still matches.
    Remove,
    /// The source row is gone, and the copy stays.
    KeepOrphan,
    /// The source row is gone. The copy is saved to a file, and then removed.
    SaveAndRemoveOrphan,
}

/// Decides about a destination row, when the chunk's own delete did not commit.
pub fn copy_action(row: DestinationRow, keep_orphans: bool) -> CopyAction {
    if !row.is_own_copy {
        CopyAction::Ignore
    } else if row.equals_locked_row {
        CopyAction::DeleteSourceRow
    } else if row.source_has_key {
        CopyAction::Remove
    } else if keep_orphans {
        CopyAction::KeepOrphan
    } else {
        CopyAction::SaveAndRemoveOrphan
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Describes a chunk of ten rows.
    fn source(unchanged: usize, changed: usize) -> SourceRows {
        SourceRows { present: unchanged + changed, unchanged, gone: 10 - unchanged - changed }
    }

    #[test]
    fn a_delete_counts_as_committed_unless_the_source_disproves_it() {
        for (may_have_committed, rows, expected) in [
            (false, source(0, 0), false),
            (false, source(10, 0), false),
            (true, source(0, 0), true),
            (true, source(10, 0), false),
            // The application has deleted or updated some rows since.
            (true, source(5, 0), false),
            (true, source(1, 9), false),
            // Somebody has put a few rows back, or has reused every key.
            (true, source(4, 0), true),
            (true, source(0, 10), true),
        ] {
            assert_eq!(assume_deleted(may_have_committed, rows), expected, "{may_have_committed} {rows:?}");
        }
    }

    #[test]
    fn only_a_chunk_without_copies_or_a_delete_needs_no_recovery() {
        for (has_copies, may_have_committed, expected) in
            [(false, false, false), (true, false, true), (false, true, true), (true, true, true)]
        {
            assert_eq!(needs_recovery(has_copies, may_have_committed), expected);
        }
    }

    #[test]
    fn orphans_stay_if_somebody_else_may_have_archived_their_rows() {
        for (rows, is_protected, expected) in [
            (source(9, 0), false, false),
            (source(2, 3), false, false),
            (source(4, 0), false, true),
            (source(0, 0), false, true),
            (source(9, 0), true, true),
        ] {
            assert_eq!(keep_orphans(rows, is_protected), expected, "{rows:?} {is_protected}");
        }
    }

    #[test]
    fn only_xdbs_own_copies_are_touched() {
        use CopyAction::{DeleteSourceRow, Ignore, KeepOrphan, Remove, SaveAndRemoveOrphan};
        for (is_own_copy, source_has_key, equals_locked_row, keep_orphans, expected) in [
            (false, true, true, false, Ignore),
            (false, true, false, false, Ignore),
            (false, false, false, false, Ignore),
            (true, true, true, false, DeleteSourceRow),
            (true, true, true, true, DeleteSourceRow),
            (true, true, false, false, Remove),
            (true, true, false, true, Remove),
            (true, false, false, true, KeepOrphan),
            (true, false, false, false, SaveAndRemoveOrphan),
        ] {
            let row = DestinationRow { is_own_copy, source_has_key, equals_locked_row };
            assert_eq!(copy_action(row, keep_orphans), expected, "{row:?} {keep_orphans}");
        }
    }
}
