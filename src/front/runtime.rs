//! The threads that statements run on.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::syntax::mask_passwords;

/// Planning a query recurses once for each level of its nesting.
const STACK_BYTES: usize = 16 << 20;

pub fn start() -> Result<Runtime> {
    Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build().map_err(Error::failed)
}

/// Runs `work` on a thread of its own, since the caller's may have a small stack, or belong to another runtime.
pub fn block_on<T: Send>(runtime: &Runtime, work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let work = Box::pin(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || runtime.block_on(work));
        thread.map_err(Error::failed)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Turns a panic into an error. The journal's steps are left as after a crash, so a resume is just as careful.
pub fn catch_panic<F: Future>(work: F) -> impl Future<Output = Result<F::Output>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|outcome| {
        outcome.map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Error::failed(format_args!("internal error: {}", mask_passwords(text.unwrap_or("the cause is unknown"))))
                .with_hint("this is a bug in xdb; please report it")
        })
    })
}
