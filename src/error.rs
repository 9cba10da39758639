//! The one error type. Its [`Kind`] decides retries and the exit code; the rest is for the reader.

use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// There is a kind only for each distinction that changes what xdb does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bad usage, config or script.
    Usage,
    /// A statement failed, and would fail again.
    Failed,
    /// The server wants a password, or another one.
    Login,
    /// A row's content was refused. The other rows may be fine, so `max_errors` applies.
    BadRow,
    /// A deadlock, lock timeout or overload. The work did not commit, and may be tried again.
    Transient,
    /// A table was rewritten after the transaction's snapshot, to which it now looks empty. No row was read.
    StaleSnapshot,
    /// The connection is gone or stalled. Whether the work in flight committed is unknown.
    Disconnected,
    /// `ASSERT`, `VERIFY` or an `ARCHIVE` comparison found a difference.
    CheckFailed,
    /// `max_runtime` passed with work left.
    OutOfTime,
    /// Stopped by the signal with this number.
    Interrupted(u8),
    /// The reader of standard output, or the pager, has gone.
    OutputClosed,
}

/// Why a server is refusing work for now, where that calls for more than another try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The server or the account has no connection to spare, so fewer channels may help.
    ConnectionLimit,
    /// The server is read-only. A switchover ends soon, but a replica stays so.
    ReadOnly,
}

/// A position in a script. Lines and columns count from 1, columns in characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
    /// The line's text with passwords masked, for showing under the message.
    pub excerpt: String,
}

/// Why a script or a statement stopped.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: Kind,
    message: String,
    link: Option<String>,
    place: Option<Place>,
    hint: Option<String>,
    row: Option<u64>,
    obstacle: Option<Obstacle>,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, link: None, place: None, hint: None, row: None, obstacle: None }))
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn link(&self) -> Option<&str> {
        self.0.link.as_deref()
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    pub(crate) fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The refused row, counted from 0 among the rows of the `write` call that failed.
    pub(crate) fn row(&self) -> Option<u64> {
        self.0.row
    }

    pub(crate) fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn obstacle(&self) -> Option<Obstacle> {
        self.0.obstacle
    }

    /// This also makes the error transient.
    pub(crate) fn with_obstacle(mut self, obstacle: Obstacle) -> Self {
        self.0.obstacle = Some(obstacle);
        self.with_kind(Kind::Transient)
    }

    /// Names the link, unless the error already names one.
    pub(crate) fn on_link(mut self, link: &str) -> Self {
        self.0.link.get_or_insert_with(|| link.to_owned());
        self
    }

    /// Sets the place, unless the error already has one.
    pub(crate) fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    pub(crate) fn without_place(mut self) -> Self {
        self.0.place = None;
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    pub(crate) fn in_row(mut self, row: u64) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// Rewrites every text that will be shown.
    pub(crate) fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.0.message = rewrite(&self.0.message);
        self.0.hint = self.0.hint.as_deref().map(&rewrite);
        self
    }

    /// Hints at the candidate that `typed` most resembles, if any is close.
    pub(crate) fn suggesting<S: AsRef<str>>(self, typed: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        let typed = typed.to_lowercase();
        let distance = |name: &S| strsim::damerau_levenshtein(&typed, &name.as_ref().to_lowercase());
        let allowed = 1 + typed.chars().count() / 4;
        match candidates.into_iter().min_by_key(distance).filter(|name| distance(name) <= allowed) {
            Some(name) => self.with_hint(format_args!("did you mean {}?", name.as_ref())),
            None => self,
        }
    }

    /// The code that the `xdb` command exits with for this error.
    pub fn exit_code(&self) -> u8 {
        match self.0.kind {
            Kind::OutputClosed => 141,
            Kind::Failed | Kind::Login | Kind::BadRow | Kind::Transient | Kind::StaleSnapshot | Kind::Disconnected => 1,
            Kind::Usage => 2,
            Kind::CheckFailed => 3,
            Kind::OutOfTime => 4,
            Kind::Interrupted(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { file, line, column, .. }) = self.place() {
            write!(f, "{file}:{line}:{column}: ")?;
        }
        if let Some(link) = self.link() {
            write!(f, "link {link}: ")?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
