//! Standard output and standard error. A write blocks for as long as nobody reads, and cannot be interrupted. So each
//! stream has a thread that does the writing, and a caller that was asked to stop can give up waiting for it.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::exec::Stop;
use crate::sync::{blocking, lock};

/// A stream counts as stalled once a write has taken this long.
const STALL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);
/// Messages that nobody waits for are kept up to this size, in case the reader comes back.
const MESSAGE_BACKLOG_BYTES: usize = 1 << 20;

static OUTPUT: Stream = Stream::new(|bytes| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()), 0);
static MESSAGES: Stream = Stream::new(|bytes| io::stderr().write_all(bytes), MESSAGE_BACKLOG_BYTES);
static WAITS_FOR_MESSAGES: AtomicBool = AtomicBool::new(true);

tokio::task_local! {
    static STOP: Stop;
}

/// Within `work`, a stalled write to [`Stdout`] fails as a broken pipe once `stop` is triggered.
pub fn with_stop<F: Future>(stop: Stop, work: F) -> impl Future<Output = F::Output> {
    STOP.scope(stop, work)
}

pub fn current_stop() -> Stop {
    STOP.try_with(Stop::clone).unwrap_or_default()
}

/// After this call, a stalled [`Stderr`] blocks nobody. It is never undone, because messages follow a stop.
pub fn stop_waiting_for_messages() {
    WAITS_FOR_MESSAGES.store(false, Ordering::Relaxed);
}

/// Standard output, unbuffered.
pub struct Stdout;

/// Standard error, unbuffered.
#[derive(Debug)]
pub struct Stderr;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stop = current_stop();
        OUTPUT.write(bytes, || stop.check().is_err()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        MESSAGES.write(bytes, || !WAITS_FOR_MESSAGES.load(Ordering::Relaxed)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsRawFd for Stderr {
    fn as_raw_fd(&self) -> RawFd {
        libc::STDERR_FILENO
    }
}

type WriteAll = fn(&[u8]) -> io::Result<()>;

struct Request {
    bytes: Vec<u8>,
    reply: Sender<io::Result<()>>,
}

struct Stream {
    write_all: WriteAll,
    /// `None` if the thread could not be started.
    requests: OnceLock<Option<Sender<Request>>>,
    /// When the write that is under way began.
    busy_since: Mutex<Option<Instant>>,
    queued_bytes: AtomicUsize,
    backlog_bytes: usize,
}

impl Stream {
    const fn new(write_all: WriteAll, backlog_bytes: usize) -> Self {
        Self {
            write_all,
            requests: OnceLock::new(),
            busy_since: Mutex::new(None),
            queued_bytes: AtomicUsize::new(0),
            backlog_bytes,
        }
    }

    /// Waits until the bytes are written, or until the stream is stalled and `is_stopping`.
    fn write(&'static self, bytes: &[u8], is_stopping: impl Fn() -> bool) -> io::Result<()> {
        let Some(requests) = self.requests.get_or_init(|| self.start()) else { return (self.write_all)(bytes) };
        let gives_up = || is_stopping() && lock(&self.busy_since).is_some_and(|since| since.elapsed() >= STALL);
        if gives_up() && self.queued_bytes.load(Ordering::Relaxed) > self.backlog_bytes {
            return Err(stalled_error());
        }
        let (reply, answer) = mpsc::channel();
        self.queued_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        requests.send(Request { bytes: bytes.to_vec(), reply }).map_err(|_| stalled_error())?;
        let wait = || {
            if gives_up() {
                return Some(Err(stalled_error()));
            }
            match answer.recv_timeout(POLL) {
                Ok(outcome) => Some(outcome),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Err(stalled_error())),
            }
        };
        wait().unwrap_or_else(|| {
            blocking(|| {
                loop {
                    if let Some(outcome) = wait() {
                        return outcome;
                    }
                }
            })
        })
    }

    fn start(&'static self) -> Option<Sender<Request>> {
        let (requests, queue) = mpsc::channel();
        let serve = move || {
            for Request { bytes, reply } in queue {
                *lock(&self.busy_since) = Some(Instant::now());
                let outcome = (self.write_all)(&bytes);
                *lock(&self.busy_since) = None;
                self.queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
                // The caller may have given up.
                let _ = reply.send(outcome);
            }
        };
        std::thread::Builder::new().spawn(serve).ok().map(|_| requests)
    }
}

pub fn stalled_error() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "nobody reads it")
}
