//! Live reads, which settle whether our view of a source is older than a record's.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;

use super::{Bumper, decide::Doubt, queue::Job};
use crate::k8s::{Error, Query};

/// A turn for each doubt, so that one read serves all the dependents that share it.
#[derive(Default)]
pub struct Reads(Mutex<BTreeMap<Doubt, Weak<tokio::sync::Mutex<()>>>>);

impl Reads {
    fn turn(&self, doubt: &Doubt) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.0.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(doubt).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(doubt.clone(), Arc::downgrade(&turn));
        turn
    }
}

impl Bumper {
    pub(super) async fn verify(&self, job: &Job, doubt: &Doubt) -> Result<(), Error> {
        let _turn = self.reads.turn(doubt).lock_owned().await;
        if !self.index.lock().doubts(job, doubt, Instant::now()) {
            return Ok(());
        }
        match doubt {
            Doubt::Source { feed, namespace, name } => self.read_source(*feed, namespace, name).await,
            Doubt::DigestKey => self.read_key().await.map(drop),
        }
    }

    /// A LIST, because a GET ignores the selector and its 404 has no version.
    async fn read_source(&self, feed: usize, namespace: &str, name: &str) -> Result<(), Error> {
        let watched = &self.layout.sources[feed];
        let query = Query::sources(watched.kind, Some(namespace.into())).labelled(&watched.selector).named(name);
        let began = self.index.lock().begin_read();
        let mut found = None;
        let version = self.context.cluster.list(&query, |object| found = Some(object)).await?;
        self.change(|index, now| index.verified(feed, namespace, name, found.as_ref().ok_or(version), began, now));
        Ok(())
    }
}
