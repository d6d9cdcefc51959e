//! Live reads. They prove that our view of a source, or of the digest key, is not older than a dependent's record.

use super::{
    Bumper,
    engine::{
        decide::LiveRead,
        index::{Response, Step},
        queue::Job,
        store::SourceId,
    },
};
use crate::k8s::{Error, Query};

impl Bumper {
    /// Makes one live read, and returns the job's next step. A read that settles nothing is an error, so that it is
    /// repeated only after a backoff.
    pub(super) async fn verify(&self, job: &Job, read: LiveRead) -> Result<Step, Error> {
        // Many dependents can need the same read. They wait for each other, and the first one's reply serves them all.
        let _reading = self.live_reads.get(&read, tokio::sync::Mutex::default).lock_owned().await;
        let asks_for_read = |step: &Step| matches!(step, Step::Verify(next) if *next == read);
        let mut step = self.next_step(job);
        if asks_for_read(&step) {
            self.send(job, async { Ok(self.read_live(job, &read).await?) }).await?;
            step = self.next_step(job);
        }
        if asks_for_read(&step) {
            return Err(Error::Unexpected(
                "a live read did not settle whether a source is newer than the record".into(),
            ));
        }
        Ok(step)
    }

    async fn read_live(&self, job: &Job, read: &LiveRead) -> Result<Response, Error> {
        Ok(match read {
            LiveRead::Source(id) => self.read_source(id).await?,
            LiveRead::Dependent(_) => self.read_dependent(job).await?,
            LiveRead::DigestKey => self.read_or_create_key().await?.map_or(Response::Failed(None), Response::DigestKey),
        })
    }

    /// This is a LIST and not a GET, because a GET ignores the selector, and its 404 carries no version.
    async fn read_source(&self, id: &SourceId) -> Result<Response, Error> {
        let watch = &self.watch_plan.sources[id.watch];
        let query = Query::sources(watch.kind, Some(id.namespace.clone())).labelled(&watch.selector).named(&id.name);
        let mut found = None;
        let version = self.context.client.list(&query, |object| found = Some(object)).await?;
        Ok(match found {
            Some(source) => Response::Source(id.clone(), source),
            None => Response::SourceAbsent(id.clone(), version),
        })
    }
}
