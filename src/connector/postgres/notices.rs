//! The server's notices and warnings. The driver only logs them, so a logger hands each to the task that caused it.

use std::sync::Once;

use log::{Level, LevelFilter, Log, Metadata, Record};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub struct Notice {
    pub warning: bool,
    pub text: String,
}

tokio::task_local! {
    static LISTENER: UnboundedSender<Notice>;
}

struct Relay;

impl Log for Relay {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "sqlx::postgres::notice"
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let notice = || Notice { warning: record.level() <= Level::Warn, text: record.args().to_string() };
            let _ = LISTENER.try_with(|listener| listener.send(notice()).is_ok());
        }
    }

    fn flush(&self) {}
}

pub struct Notices {
    sender: UnboundedSender<Notice>,
    receiver: UnboundedReceiver<Notice>,
}

impl Notices {
    pub fn new() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            if log::set_logger(&Relay).is_ok() {
                log::set_max_level(LevelFilter::Trace);
            }
        });
        let (sender, receiver) = unbounded_channel();
        Self { sender, receiver }
    }

    /// Waits for `exchange`, and passes on each of its notices as it arrives.
    pub async fn during<T>(&mut self, exchange: impl Future<Output = T>, mut take: impl FnMut(Notice)) -> T {
        let mut exchange = std::pin::pin!(LISTENER.scope(self.sender.clone(), exchange));
        let answer = loop {
            tokio::select! {
                biased;
                Some(notice) = self.receiver.recv() => take(notice),
                answer = &mut exchange => break answer,
            }
        };
        while let Ok(notice) = self.receiver.try_recv() {
            take(notice);
        }
        answer
    }
}
