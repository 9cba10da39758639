//! Looks at the source now and then: where its log ends, and how its tables are defined.
//!
//! The definitions are read first. So once the log has been applied up to that end, they must be the ones that were copied.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::connector::Link;
use crate::connector::change_log::{Follower, LogPosition};
use crate::error::Result;
use crate::exec::retry::is_retryable;
use crate::plan::replication::now;

const INTERVAL: Duration = Duration::from_millis(500);
const DEFINITIONS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Probe {
    /// In microseconds since 1970.
    pub time: i64,
    pub end: LogPosition,
    pub log_bytes: Option<u64>,
    pub definitions: Arc<BTreeMap<String, String>>,
}

pub struct Prober {
    latest: watch::Receiver<Result<Probe>>,
    /// The position that the log's size is counted from.
    pub position: watch::Sender<LogPosition>,
    _task: JoinSet<()>,
}

impl Prober {
    /// Also returns the first probe, whose end is after every commit so far.
    pub async fn start(link: Arc<Link>, follower: Follower, position: &LogPosition) -> Result<(Self, Probe)> {
        let first = probe(&link, &follower, position, None, true).await?;
        let ((sender, latest), (position, applied)) =
            (watch::channel(Ok(first.clone())), watch::channel(position.clone()));
        let (mut definitions, mut read_at) = (first.definitions.clone(), Instant::now());
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                let known = Some(definitions.clone()).filter(|_| read_at.elapsed() < DEFINITIONS_INTERVAL);
                let (position, is_due) = (applied.borrow().clone(), known.is_none());
                let outcome = probe(&link, &follower, &position, known, false).await;
                match &outcome {
                    Ok(probe) if is_due => (definitions, read_at) = (probe.definitions.clone(), Instant::now()),
                    // The stream meets the same fault, if it lasts.
                    Err(error) if is_retryable(error) => continue,
                    _ => {}
                }
                drop(sender.send_replace(outcome));
            }
        });
        Ok((Self { latest, position, _task: task }, first))
    }

    pub fn latest(&self) -> Result<Probe> {
        self.latest.borrow().clone()
    }
}

async fn probe(
    link: &Arc<Link>,
    follower: &Follower,
    position: &LogPosition,
    definitions: Option<Arc<BTreeMap<String, String>>>,
    is_exact: bool,
) -> Result<Probe> {
    let mut source = link.main().await?;
    let definitions = match definitions {
        Some(known) => known,
        None => Arc::new(source.logged_definitions(follower).await?),
    };
    let (time, end) = (now(), source.log_end(is_exact).await?);
    Ok(Probe { time, end, log_bytes: source.needed_bytes(follower, position).await?, definitions })
}
