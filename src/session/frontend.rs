//! What a session needs from whoever is running it.

use crate::connector::{RowSink, Secret};
use crate::error::Result;
use crate::exec::Progress;

pub trait Frontend: Send + Sync {
    /// Takes the result sets of one statement.
    fn results(&self) -> Box<dyn Results>;

    /// Output that is no result set, such as the plans of a dry run.
    fn print(&self, text: &str) -> Result<()>;

    /// A warning, from a server or from xdb.
    fn notice(&self, text: &str);

    /// What a statement did, once it has ended.
    fn status(&self, text: &str);

    /// Called several times a second while rows move, and with `None` when they stop.
    fn progress(&self, progress: Option<&Progress>);

    /// A front end for one task of a flow, which may run beside others. Without one, the task uses this.
    fn for_task(&self, _name: &str) -> Option<std::sync::Arc<dyn Frontend>> {
        None
    }

    /// Whether to run a statement that does this. Only a person is ever asked.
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
