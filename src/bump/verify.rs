//! Live reads, which settle whether our view of a source is older than a record's.

use std::time::Instant;

use super::{
    Bumper,
    engine::{decide::LiveRead, queue::Job},
};
use crate::k8s::{Error, Query};

impl Bumper {
    pub(super) async fn verify(&self, job: &Job, doubt: &LiveRead) -> Result<(), Error> {
        let _turn = self.reads.get(doubt, tokio::sync::Mutex::default).lock_owned().await;
        if !self.index.lock().doubts(job, doubt, Instant::now()) {
            return Ok(());
        }
        match doubt {
            LiveRead::Source { watch, namespace, name } => self.read_source(*watch, namespace, name).await,
            LiveRead::DigestKey => self.read_key().await.map(drop),
        }
    }

    /// A LIST, because a GET ignores the selector and its 404 has no version.
    async fn read_source(&self, watch: usize, namespace: &str, name: &str) -> Result<(), Error> {
        let watched = &self.watch_plan.sources[watch];
        let query = Query::sources(watched.kind, Some(namespace.into())).labelled(&watched.selector).named(name);
        let began = self.index.lock().begin_read();
        let mut found = None;
        let version = self.context.client.list(&query, |object| found = Some(object)).await?;
        self.change(|index, now| index.verified(watch, namespace, name, found.as_ref().ok_or(version), began, now));
        Ok(())
    }
}
