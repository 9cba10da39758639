//! The server's notices and warnings. The driver only emits them through `tracing`, so each exchange runs under a
//! subscriber of xdb's own. The process's logger and subscriber are neither needed nor replaced.

use std::sync::LazyLock;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::field::{Field, Visit};
use tracing::instrument::WithSubscriber;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};

pub struct Notice {
    pub warning: bool,
    pub text: String,
}

tokio::task_local! {
    static LISTENER: UnboundedSender<Notice>;
}

/// `tracing` decides once whether an event is wanted. While it knows only one subscriber, it asks the current thread's,
/// so a first notice outside [`Notices::during`] would turn off all later ones. The second relay prevents that.
///
/// With several subscribers, `tracing` asks all of them. So the relays, which want no other event, do not turn off the
/// events that the global subscriber wants.
static RELAYS: LazyLock<[Dispatch; 2]> = LazyLock::new(|| [Dispatch::new(Relay), Dispatch::new(Relay)]);

/// Call this before a server can send a notice.
pub fn prepare() {
    LazyLock::force(&RELAYS);
}

struct Relay;

impl Subscriber for Relay {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "sqlx::postgres::notice"
    }

    fn event(&self, event: &Event<'_>) {
        if !self.enabled(event.metadata()) {
            return;
        }
        let mut notice = Notice { warning: *event.metadata().level() <= Level::WARN, text: String::new() };
        event.record(&mut notice);
        let _ = LISTENER.try_with(|listener| listener.send(notice).is_ok());
    }

    // No span is enabled, so there is nothing to keep about one.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

impl Visit for Notice {
    fn record_str(&mut self, _: &Field, text: &str) {
        self.text.push_str(text);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

pub struct Notices {
    sender: UnboundedSender<Notice>,
    receiver: UnboundedReceiver<Notice>,
}

impl Notices {
    pub fn new() -> Self {
        let (sender, receiver) = unbounded_channel();
        Self { sender, receiver }
    }

    /// Waits for `exchange`, and passes on each of its notices as it arrives.
    ///
    /// The global subscriber gets no event from inside `exchange`. So the SQL must have been logged before, and the
    /// watchdog, which sends SQL of its own, must wrap this call and not be part of `exchange`.
    pub async fn during<T>(&mut self, exchange: impl Future<Output = T>, mut on_notice: impl FnMut(Notice)) -> T {
        let exchange = exchange.with_subscriber(RELAYS[0].clone());
        let mut exchange = std::pin::pin!(LISTENER.scope(self.sender.clone(), exchange));
        let answer = loop {
            tokio::select! {
                biased;
                Some(notice) = self.receiver.recv() => on_notice(notice),
                answer = &mut exchange => break answer,
            }
        };
        while let Ok(notice) = self.receiver.try_recv() {
            on_notice(notice);
        }
        answer
    }
}
