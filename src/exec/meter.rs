//! How far a statement has come. Operators add to it, and a front end looks when it likes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::journal::Counts;
use crate::sync::lock;

/// Shorter statements get no advice about their speed.
const SLOW: Duration = Duration::from_secs(5);
/// A side that keeps the other waiting for this share of the time is the bottleneck.
const DOMINANT: f64 = 0.5;

pub struct Meter {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    moving: bool,
    rows: u64,
    earlier_rows: u64,
    total: Option<u64>,
    pause: Option<String>,
    committed: Counts,
    has_uncommitted_writes: bool,
    time: TimeSpent,
    is_general_advice_off: bool,
    destination_advice: Option<&'static str>,
    traffic: Traffic,
    details: BTreeMap<&'static str, u64>,
    lag: Option<Lag>,
}

/// How far a replication is behind its source.
#[derive(Clone, Debug, PartialEq)]
pub struct Lag {
    pub position: String,
    /// The offset of the position, and the number of its file where the log has files.
    pub coordinates: (u64, u64),
    pub seconds: Option<f64>,
    /// The size of the log that the replication still needs.
    pub log_bytes: Option<u64>,
}

/// What this process has read for a statement, beyond what the journal counts.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub bytes: u64,
    /// Rows that a transform dropped, and rows that it failed on.
    pub dropped: u64,
    pub refused: u64,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.dropped += other.dropped;
        self.refused += other.refused;
    }
}

/// Where the writers' time went, added up over the channels.
#[derive(Clone, Copy, Default)]
pub struct TimeSpent {
    pub waiting_for_rows: Duration,
    pub converting: Duration,
    pub throttled: Duration,
    pub total: Duration,
}

#[derive(Clone, Debug)]
pub struct Progress {
    /// This includes the rows that are not yet committed, and those of the process that this one resumes.
    pub rows: u64,
    /// An estimate.
    pub total: Option<u64>,
    pub rows_per_second: f64,
    pub elapsed: Duration,
    /// Why nothing is moving.
    pub pause: Option<String>,
    pub lag: Option<Lag>,
}

impl Progress {
    pub fn remaining(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.total?.checked_sub(self.rows)? as f64 / self.rows_per_second).ok()
    }
}

/// The progress line shows the reason for a pause until this is dropped.
pub struct Pause<'a>(&'a Meter);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).pause = None;
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self { started: Instant::now(), state: Mutex::default() }
    }
}

impl Meter {
    /// From now on the statement shows progress.
    pub fn start(&self, estimated_rows: Option<u64>) {
        let mut state = lock(&self.state);
        state.moving = true;
        state.total = estimated_rows;
    }

    pub fn advance(&self, rows: u64) {
        lock(&self.state).rows += rows;
    }

    /// Takes back the rows of an attempt that was rolled back.
    pub fn retreat(&self, rows: u64) {
        let mut state = lock(&self.state);
        state.rows = state.rows.saturating_sub(rows);
    }

    pub fn commit(&self, counts: Counts) {
        lock(&self.state).committed += counts;
    }

    /// Counts what an earlier process of the same run committed.
    pub fn inherit(&self, counts: Counts) {
        let mut state = lock(&self.state);
        state.committed += counts;
        state.earlier_rows += counts.rows_read;
    }

    /// Call it when the transaction around the counted commits is rolled back.
    pub fn undo_commits(&self) {
        lock(&self.state).committed = Counts::default();
    }

    /// Unfinished work could not be rolled back, so the destination may hold more rows than were counted.
    pub fn note_uncommitted_writes(&self) {
        lock(&self.state).has_uncommitted_writes = true;
    }

    pub fn has_uncommitted_writes(&self) -> bool {
        lock(&self.state).has_uncommitted_writes
    }

    pub fn committed(&self) -> Counts {
        lock(&self.state).committed
    }

    /// Adds to a count that only some statements have. The report has it under this key.
    pub fn add_detail(&self, key: &'static str, count: u64) {
        *lock(&self.state).details.entry(key).or_default() += count;
    }

    pub fn details(&self) -> BTreeMap<&'static str, u64> {
        lock(&self.state).details.clone()
    }

    pub fn set_lag(&self, lag: Option<Lag>) {
        lock(&self.state).lag = lag;
    }

    pub fn add_traffic(&self, traffic: Traffic) {
        lock(&self.state).traffic += traffic;
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.state).traffic
    }

    pub fn pause(&self, reason: impl Into<String>) -> Pause<'_> {
        lock(&self.state).pause = Some(reason.into());
        Pause(self)
    }

    pub fn spend(&self, spent: TimeSpent) {
        let time = &mut lock(&self.state).time;
        time.waiting_for_rows += spent.waiting_for_rows;
        time.converting += spent.converting;
        time.throttled += spent.throttled;
        time.total += spent.total;
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// `None` for a statement that moves no rows.
    pub fn progress(&self) -> Option<Progress> {
        let state = lock(&self.state);
        let elapsed = self.elapsed();
        state.moving.then(|| Progress {
            rows: state.earlier_rows + state.rows,
            total: state.total,
            rows_per_second: state.rows as f64 / elapsed.as_secs_f64(),
            elapsed,
            pause: state.pause.clone(),
            lag: state.lag.clone(),
        })
    }

    /// For a statement that the advice about channels and indexes does not suit. It may still get the destination's.
    pub fn turn_general_advice_off(&self) {
        lock(&self.state).is_general_advice_off = true;
    }

    pub fn note_destination_advice(&self, advice: Option<&'static str>) {
        let mut state = lock(&self.state);
        state.destination_advice = advice.or(state.destination_advice);
    }

    /// For a write that has no channel to time it.
    pub fn note_write(&self, advice: Option<&'static str>, took: Duration) {
        self.note_destination_advice(advice);
        self.spend(TimeSpent { total: took, ..TimeSpent::default() });
    }

    /// Says what held a slow statement back, and what to try.
    pub fn advice(&self) -> Option<&'static str> {
        let State { time, is_general_advice_off, destination_advice, .. } = *lock(&self.state);
        let bottleneck = time.bottleneck_before_destination();
        if self.elapsed() < SLOW {
            None
        } else if is_general_advice_off {
            // Such a statement may spend most of its time on other work than writing rows.
            destination_advice.filter(|_| bottleneck.is_none() && time.total >= SLOW)
        } else if time.total.is_zero() {
            destination_advice
        } else {
            bottleneck
                .or(destination_advice)
                .or(Some("the destination was the bottleneck: try more channels, or adding its indexes after the copy"))
        }
    }
}

impl TimeSpent {
    fn bottleneck_before_destination(&self) -> Option<&'static str> {
        let causes = [
            (self.throttled, "the limits on rate, lag or sleep set the pace"),
            (self.waiting_for_rows, "the source was the bottleneck: try an index for the filter, or more channels"),
            (
                self.converting,
                "xdb's conversions were the bottleneck: try more channels, or the same column types on both sides",
            ),
        ];
        causes.into_iter().find(|(part, _)| *part > self.total.mul_f64(DOMINANT)).map(|(_, advice)| advice)
    }
}
