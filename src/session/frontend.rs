//! What a session needs from whoever is running it.

use super::status::{ProgressUpdate, StatusFields};
use crate::connector::{RowSink, Secret};
use crate::error::Result;

pub trait Frontend: Send + Sync {
    /// Takes the result sets of one statement.
    fn results(&self) -> Box<dyn Results>;

    /// Prints output that is not a result set, such as the plans of a dry run.
    fn print(&self, text: &str) -> Result<()>;

    /// A warning, from a server or from xdb.
    fn notice(&self, text: &str);

    /// What a statement did, once it has ended.
    fn status(&self, text: &str);

    /// A status line about a table or a file. `text` says the same as `fields`.
    fn status_with_fields(&self, text: &str, _fields: &StatusFields) {
        self.status(text);
    }

    /// Called several times a second while rows move, and with `None` when they stop.
    fn progress(&self, _update: Option<&ProgressUpdate>) {}

    /// The messages that follow belong to the run with this id in the journal.
    fn set_run(&self, _id: i64) {}

    /// A front end for one task of a flow, which may run beside others. With `None`, the task shares this one.
    fn for_task(&self, _name: &str) -> Option<std::sync::Arc<dyn Frontend>> {
        None
    }

    /// Whether to run a dangerous statement. Only the shell asks; scripts always go on.
    fn confirm(&self, _danger: &str) -> bool {
        true
    }

    /// A password for a link whose server refused the login.
    fn password(&self, _link: &str) -> Option<Secret> {
        None
    }
}

pub trait Results: RowSink {
    /// Ends the last result set. It is not called after a failure, so that a partial result does not look complete.
    fn finish(&mut self) -> Result<()>;
}
