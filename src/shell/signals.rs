//! Ctrl-C stops the running input and keeps the shell. A hang-up or SIGTERM stops it too, and then ends the process.

use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, MutexGuard};

use crate::error::{Error, Kind, Result};
use crate::exec::Stop;
use crate::front::streams::{self, Stderr};

/// How long a statement gets to stop before the process ends without it.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const END_BRACKETED_PASTE: &[u8] = b"\x1b[?2004l\n";

#[derive(Default)]
pub struct Signals {
    current: Mutex<Stop>,
    /// Held while an input runs.
    busy: Mutex<()>,
}

impl Signals {
    pub fn listen() -> Result<Arc<Self>> {
        let signals = Arc::<Self>::default();
        let modes = terminal_modes();
        for kind in [SignalKind::interrupt(), SignalKind::hangup(), SignalKind::terminate()] {
            let mut arrivals = signal(kind).map_err(Error::failed)?;
            let signals = signals.clone();
            let reason = Error::new(Kind::Interrupted(kind.as_raw_value() as u8), "cancelled");
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    signals.current.lock().await.trigger(reason.clone());
                    if kind != SignalKind::interrupt() {
                        streams::stop_waiting_for_messages();
                        let _idle = tokio::time::timeout(STOP_TIMEOUT, signals.busy.lock()).await;
                        if let Some(modes) = &modes {
                            restore(modes);
                        }
                        std::process::exit(reason.exit_code().into());
                    }
                }
            });
        }
        Ok(signals)
    }

    /// Replaces `stop` with a new one that signals trigger. The input counts as running until the guard is dropped.
    pub async fn begin(&self, stop: &mut Stop) -> MutexGuard<'_, ()> {
        *stop = Stop::default();
        *self.current.lock().await = stop.clone();
        self.busy.lock().await
    }
}

/// At Ctrl-C, a terminal's driver drops the output that is still on its way. That can cut an escape sequence in two,
/// and the terminal then takes the next message for the rest of it. While this lives, nothing is dropped.
pub struct NoFlushGuard(Option<libc::termios>);

impl NoFlushGuard {
    pub fn begin() -> Self {
        let original = terminal_modes();
        if let Some(modes) = original {
            set_modes(&libc::termios { c_lflag: modes.c_lflag | libc::NOFLSH, ..modes });
        }
        Self(original)
    }
}

impl Drop for NoFlushGuard {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            set_modes(modes);
        }
    }
}

fn terminal_modes() -> Option<libc::termios> {
    let mut modes = MaybeUninit::uninit();
    // SAFETY: tcgetattr fills in the whole structure when it returns 0.
    unsafe { (libc::tcgetattr(libc::STDIN_FILENO, modes.as_mut_ptr()) == 0).then(|| modes.assume_init()) }
}

/// If the terminal is gone, there is nothing to set.
fn set_modes(modes: &libc::termios) {
    // SAFETY: the pointer is to a valid structure, which is only read.
    unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, modes) };
}

/// The line editor may have the terminal in raw mode.
fn restore(modes: &libc::termios) {
    set_modes(modes);
    let _ = Stderr.write_all(END_BRACKETED_PASTE);
}
