//! The statement's connections to the destination, which all its tables share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;

use crate::connector::Link;
use crate::error::{Obstacle, Result};
use crate::exec::context::Context;
use crate::exec::retry::retrying;
use crate::sync::lock;

pub struct Workers {
    /// There is at least one.
    links: Vec<Arc<Link>>,
    context: Context,
}

impl Workers {
    /// Opens up to `count` forks of `link`, and fewer if the server has no more connections to give.
    pub async fn open(link: &Arc<Link>, count: usize, context: &Context) -> Result<Self> {
        let first = link.fork();
        retrying(context, || async { first.main().await.map(drop) }).await?;
        let mut links = vec![first];
        while links.len() < count {
            let next = link.fork();
            match context.stop.or(next.main()).await.map(drop) {
                Err(error) if error.obstacle() == Some(Obstacle::ConnectionLimit) => {
                    context.notice(format!("continuing with fewer channels after: {error}"));
                    break;
                }
                // Any other fault shows again when the connection is used, and is retried there.
                _ => links.push(next),
            }
        }
        Ok(Self { links, context: context.clone() })
    }

    pub fn first(&self) -> &Arc<Link> {
        &self.links[0]
    }

    /// Starts the items in order, each on the next free connection. Returns once every worker has ended.
    pub async fn for_each<T, F, Work>(&self, items: Vec<T>, work: F) -> Result<()>
    where
        T: Send + 'static,
        F: Fn(Arc<Link>, T) -> Work + Clone + Send + 'static,
        Work: Future<Output = Result<()>> + Send,
    {
        let waiting = Arc::new(Mutex::new(VecDeque::from(items)));
        let mut running = JoinSet::new();
        for link in self.links.clone() {
            let (waiting, work, stop) = (waiting.clone(), work.clone(), self.context.stop.clone());
            running.spawn(async move {
                loop {
                    let Some(item) = lock(&waiting).pop_front() else { return Ok(()) };
                    stop.check()?;
                    work(link.clone(), item).await?;
                }
            });
        }
        self.context.stop.join_all(running).await
    }
}
