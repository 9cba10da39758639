//! Stands between a session and its front end, so that no message shows a secret. Rows pass unchanged.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Frontend, Results, Secrets};
use crate::connector::{RowSink, Secret};
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::value::{Batch, Column};

pub(super) struct Masked<T> {
    pub inner: T,
    pub secrets: Secrets,
}

impl Frontend for Masked<Arc<dyn Frontend>> {
    fn results(&self) -> Box<dyn Results> {
        Box::new(Masked { inner: self.inner.results(), secrets: self.secrets.clone() })
    }

    fn print(&self, text: &str) -> Result<()> {
        self.inner.print(&self.secrets.mask(text))
    }

    fn notice(&self, text: &str) {
        self.inner.notice(&self.secrets.mask(text));
    }

    fn status(&self, text: &str) {
        self.inner.status(&self.secrets.mask(text));
    }

    fn progress(&self, progress: Option<&Progress>) {
        let mask = |progress: &Progress| {
            let pause = progress.pause.as_deref().map(|why| self.secrets.mask(why));
            Progress { pause, ..progress.clone() }
        };
        self.inner.progress(progress.map(mask).as_ref());
    }

    fn for_task(&self, name: &str) -> Option<Arc<dyn Frontend>> {
        Some(Arc::new(Self { inner: self.inner.for_task(name)?, secrets: self.secrets.clone() }))
    }

    fn confirm(&self, danger: &str) -> bool {
        self.inner.confirm(danger)
    }

    fn password(&self, link: &str) -> Option<Secret> {
        self.inner.password(link)
    }
}

#[async_trait]
impl RowSink for Masked<Box<dyn Results>> {
    async fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.inner.begin(columns).await
    }

    async fn rows(&mut self, batch: Batch) -> Result<()> {
        self.inner.rows(batch).await
    }

    fn notice(&mut self, text: &str) {
        self.inner.notice(&self.secrets.mask(text));
    }

    async fn bad_record(&mut self, error: Error, record: &str) -> Result<()> {
        self.inner.bad_record(error, record).await
    }
}

impl Results for Masked<Box<dyn Results>> {
    fn finish(&mut self) -> Result<()> {
        self.inner.finish()
    }
}
