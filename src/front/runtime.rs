//! The threads that statements run on.

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

/// Planning a query recurses once for each level of its nesting.
const STACK_BYTES: usize = 16 << 20;

pub fn start() -> Result<Runtime> {
    Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build().map_err(Error::failed)
}

/// On a thread of its own, since the caller's may have a small stack, or belong to another runtime.
pub fn block_on<T: Send>(runtime: &Runtime, work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let work = Box::pin(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || runtime.block_on(work));
        thread.map_err(Error::failed)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
