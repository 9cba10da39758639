//! The reasons to refuse a statement of a resumed run, and their messages.

use crate::error::{Error, Kind};

pub const START_OVER_HINT: &str =
    "undo that change to resume. Without --resume, a new run starts from the top and repeats the finished statements";

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Edited {
        line: usize,
        summary: String,
    },
    /// A finished statement was not met again. It may have moved to another task, where it would run twice.
    Missing {
        line: usize,
        summary: String,
    },
    LinkChanged {
        link: String,
        old_address: String,
    },
    VariableChanged(String),
    AddedToFinishedTask(String),
    /// Chunks are recorded under their statement's position. A transfer that had moved, or that its server would run
    /// alone, would start over and write them twice.
    TransferReplaced,
    CopiedInLostTransaction,
    InDoubt,
    /// The earlier process's connection held this, such as a temporary table.
    SessionStateLost(String),
    GeneratedIdLost,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::CopiedInLostTransaction | Refusal::InDoubt => Kind::Failed,
            _ => Kind::Usage,
        };
        Self::new(kind, format_args!("cannot resume: {}", refusal.reason())).with_hint(refusal.hint())
    }
}

impl Refusal {
    fn reason(&self) -> String {
        match self {
            Self::Edited { line, summary } => {
                format!("a finished statement was edited; it was at line {line}: {summary}")
            }
            Self::Missing { line, summary } => {
                format!("a finished statement was moved or removed; it was at line {line}: {summary}")
            }
            Self::LinkChanged { link, old_address } => {
                format!("link {link} now points elsewhere; when this statement ran, it pointed to {old_address}")
            }
            Self::VariableChanged(name) => format!("variable {name} had another value when this statement ran"),
            Self::AddedToFinishedTask(task) => format!("this statement was added to task {task}, which has finished"),
            Self::TransferReplaced => {
                "a transfer that is partly done was at this place in the script, and it has been moved or changed"
                    .to_owned()
            }
            Self::CopiedInLostTransaction => {
                "this copy read its rows in a transaction that did not commit, so the source may now have other rows"
                    .to_owned()
            }
            Self::InDoubt => {
                "it is not known whether this statement committed, and it is not safe to repeat".to_owned()
            }
            Self::SessionStateLost(what) => format!("{what} was lost when the earlier process ended"),
            Self::GeneratedIdLost => {
                "this statement needs the last generated id, which was lost when the earlier process ended".to_owned()
            }
        }
    }

    fn hint(&self) -> &'static str {
        match self {
            Self::Edited { .. }
            | Self::Missing { .. }
            | Self::LinkChanged { .. }
            | Self::VariableChanged(_)
            | Self::AddedToFinishedTask(_) => START_OVER_HINT,
            Self::TransferReplaced => {
                "put the transfer back as it was, and run any repair, such as ALTER TABLE, as a separate command"
            }
            Self::CopiedInLostTransaction => {
                "check the copy. If it is still correct, run with --resume --in-doubt skip"
            }
            Self::InDoubt => {
                "check in the database whether it took effect. If so, add --in-doubt skip; if not, --in-doubt repeat"
            }
            Self::SessionStateLost(_) => {
                "run the remaining statements as a new script. Without --resume, this one starts from the top and \
                 repeats the finished statements"
            }
            Self::GeneratedIdLost => "find the id in the table, write it into this statement, and resume again",
        }
    }
}
