//! The writer, which serves one job. It is the only code that changes a dependent.
//!
//! Its retry is the heart of bumper: after any failure, back off, GET afresh, decide again, and write.

use std::{sync::Arc, time::Instant};

use tokio_retry::Retry;

use super::{
    Bumper,
    engine::{
        index::{Response, Step, Write},
        queue::Job,
    },
    limits::{Attempts, Ending},
};
use crate::{
    base::object::Kind,
    k8s::{Error, Reply, limits::WritePermit},
};

impl Bumper {
    /// Never gives up. It ends when nothing is left to write, or when this replica may no longer write.
    #[tracing::instrument(name = "job", level = "debug", skip_all, fields(
        rule = self.watch_plan.rule(job.key.target).name,
        object = format!("{}/{}/{}", self.kind(&job).name, job.key.namespace, job.key.name),
    ))]
    pub(super) async fn serve(self: Arc<Self>, job: Job, permit: WritePermit) {
        let attempts = self.limits.attempts(&job, permit);

        // 1. Back off. tokio-retry runs a failed attempt again after a delay, which doubles each time.
        _ = Retry::start(attempts.delays(), || async {
            let result = attempts.within_limits(|| self.attempt(&job, &attempts)).await;
            result.inspect_err(|error| self.reporter.failed(&job.key, error, attempts.failures()))
        })
        .await;

        self.update_engine(|engine, now| engine.release(&job, now));
    }

    async fn attempt(&self, job: &Job, attempts: &Attempts<'_>) -> Result<Ending, Error> {
        // 2. GET afresh. The first attempt trusts the cache instead, so an ordinary bump costs one write and no read.
        if attempts.failures() > 0 && self.context.leadership.is_held() {
            self.get_afresh(job).await?;
        }
        // 3. Decide again. Another writer may have delivered the change, or paused the dependent.
        let step = match self.next_step(job) {
            Step::Verify(read) => self.verify(job, read).await?,
            step => step,
        };
        // 4. Write, on the condition that the dependent's resourceVersion is still the one that we decided on.
        match step {
            Step::Write(write) => self.write(job, write).await.map(|()| Ending::Written),
            Step::Errand(errand) => self.run_errand(job, errand).await.map(|()| Ending::NothingWritten),
            // A dependent that needs a further live read waits in the queue again, so no job holds its permit for long.
            Step::Verify(_) | Step::Done => Ok(Ending::NothingWritten),
        }
    }

    pub(super) fn next_step(&self, job: &Job) -> Step {
        if !self.context.leadership.is_held() {
            return Step::Done;
        }
        self.engine.lock().next_step(job, Instant::now())
    }

    async fn get_afresh(&self, job: &Job) -> Result<(), Error> {
        // There is nothing to read once the watch has reported the dependent's deletion.
        if self.engine.lock().index().status(&job.key).is_none() {
            return Ok(());
        }
        self.send(job, async { Ok(self.read_dependent(job).await?) }).await
    }

    pub(super) async fn read_dependent(&self, job: &Job) -> Result<Response, Error> {
        match self.context.client.get(&self.kind(job), &job.key.namespace, &job.key.name).await {
            Ok(object) => Ok(Response::Dependent(object)),
            Err(error) if error.is_not_found() => Ok(Response::DependentGone),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, job: &Job, write: Box<Write>) -> Result<(), Error> {
        // Metadata alone is cheaper to send. It will do, unless the counter or the pod template has to be checked.
        let rule = self.watch_plan.rule(job.key.target);
        let checks_more = if write.patch.is_bump() && write.patch.pins.is_none() {
            rule.counter.fields()[0] != "metadata"
        } else {
            rule.workload.is_some()
        };
        let reply = if checks_more { Reply::Whole } else { Reply::Metadata };
        self.send(job, async {
            if self.context.dry_run {
                return Ok(Response::NotSent(write));
            }
            let (client, key) = (&self.context.client, &job.key);
            self.provide_revisions(&write).await?;
            match client.patch(&self.kind(job), &key.namespace, &key.name, &write.patch.body, reply).await {
                Ok(object) => {
                    self.clear_away_release(job, &write, &object);
                    Ok(Response::Patched(write, object))
                }
                Err(error) if error.is_not_found() => Ok(Response::DependentGone),
                Err(error) => Err(Failure { unconfirmed: may_have_been_stored(&error).then_some(write), error }),
            }
        })
        .await
    }

    /// Sends one request of a job, and hands what came of it back to the engine.
    pub(super) async fn send(
        &self,
        job: &Job,
        request: impl Future<Output = Result<Response, Failure>>,
    ) -> Result<(), Error> {
        let sent_tick = self.engine.lock().begin_request();
        let (response, result) = match request.await {
            Ok(response) => (response, Ok(())),
            Err(Failure { error, unconfirmed }) => (Response::Failed(unconfirmed), Err(error)),
        };
        self.update_engine(|engine, now| engine.hand_back(job, sent_tick, response, now))
            .map_err(|not_stored| Error::Unexpected(not_stored.to_string()))?;
        result
    }

    pub(super) fn kind(&self, job: &Job) -> Kind {
        let target = job.key.target;
        self.discovered_kinds.lock().get(&target).unwrap_or_else(|| self.watch_plan.kind(target)).clone()
    }
}

/// A request that failed.
pub(super) struct Failure {
    error: Error,
    /// The write that the request carried, if the API server may have stored it all the same.
    unconfirmed: Option<Box<Write>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, unconfirmed: None }
    }
}

fn may_have_been_stored(error: &Error) -> bool {
    matches!(error, Error::Timeout(_) | Error::Network(_) | Error::Tls(_) | Error::Refused { code: 500.., .. })
}
