//! Stands between a session and its front end, so that no message shows a secret. Rows pass unchanged.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Frontend, ProgressUpdate, Results, Secrets, StatusFields};
use crate::connector::{RowSink, Secret};
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::value::{Batch, Column};

pub(super) struct Masked<T> {
    pub inner: T,
    pub secrets: Secrets,
}

impl<T> Masked<T> {
    fn mask_fields(&self, fields: &StatusFields) -> StatusFields {
        let subject = fields.subject.as_ref().map(|subject| subject.map_text(|name| self.secrets.mask(name)));
        StatusFields { subject, ..*fields }
    }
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

    fn status_with_fields(&self, text: &str, fields: &StatusFields) {
        self.inner.status_with_fields(&self.secrets.mask(text), &self.mask_fields(fields));
    }

    fn progress(&self, update: Option<&ProgressUpdate>) {
        let mask = |ProgressUpdate { progress, fields }: &ProgressUpdate| {
            let pause = progress.pause.as_deref().map(|reason| self.secrets.mask(reason));
            ProgressUpdate { progress: Progress { pause, ..progress.clone() }, fields: self.mask_fields(fields) }
        };
        self.inner.progress(update.map(mask).as_ref());
    }

    fn set_run(&self, id: i64) {
        self.inner.set_run(id);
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
