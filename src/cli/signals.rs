//! SIGINT and SIGTERM: the first asks for a stop at a clean boundary, and the second ends the process.

use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Kind, Result};
use crate::exec::Stop;
use crate::front::streams;

pub fn stop_on_signal(stop: &Stop) -> Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind).map_err(Error::failed)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            let interrupted = Error::new(Kind::Interrupted(kind.as_raw_value() as u8), "interrupted");
            signals.recv().await;
            streams::stop_waiting_for_messages();
            stop.trigger(interrupted.clone());
            signals.recv().await;
            std::process::exit(interrupted.exit_code().into());
        });
    }
    Ok(())
}
