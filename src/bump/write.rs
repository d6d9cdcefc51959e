//! Serving one dependent: write, and after any failure back off, GET afresh, and decide again.

use std::{sync::Arc, time::Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio_retry::Retry;

use super::{
    Bumper,
    engine::{
        freshness::SeenIn,
        index::{Step, Write},
        queue::{Job, Lane},
    },
    model::{dependent, dependent::DependentKey},
};
use crate::{
    base::object::{Kind, Object},
    context::WritePermit,
    k8s::{Error, Reply, backoff::fit},
};

/// What one attempt leaves for the next.
#[derive(Default)]
struct Attempts {
    /// The slot that the job was claimed with.
    permit: Option<WritePermit>,
    failures: u32,
    last_error: Option<Error>,
    /// The last write that failed in a way that leaves open whether it landed.
    unconfirmed: Option<Write>,
}

impl Attempts {
    /// The slot, on the first attempt, and whether the failures are more than contention or a blip.
    fn begin(&mut self) -> (Option<WritePermit>, bool) {
        (self.permit.take(), self.failures > 1 && self.last_error.as_ref().is_some_and(|error| !error.is_conflict()))
    }
}

impl Bumper {
    /// Never gives up: it ends when nothing is left to write, or this replica may no longer write.
    pub(super) async fn serve(self: Arc<Self>, job: Job, permit: WritePermit) {
        let attempts = Mutex::new(Attempts { permit: Some(permit), ..Attempts::default() });
        let delays = (self.context.backoff.delays())
            .map(|delay| attempts.lock().last_error.as_ref().map_or(delay, |error| fit(delay, error)));

        _ = Retry::start(delays, || async {
            let (first, persistent) = attempts.lock().begin();
            let ticket = if persistent { Some(self.budgets[job.key.target.rule].ticket().await) } else { None };
            // Bumps that have piled up behind a failure must not all land when it ends.
            let is_paced = job.lane == Lane::Bump && self.watch_plan.rule(job.key.target).per_minute > 0;
            let turn =
                if is_paced && first.is_none() { Some(self.turns[job.key.target.rule].ticket().await) } else { None };
            let Some(_slot) = (if first.is_some() { first } else { self.permits.take().await }) else { return Ok(()) };
            let result = self.attempt(&job, &attempts).await;
            if let (Some(turn), Ok(())) = (turn, &result) {
                turn.keep_for(self.index.lock().charge(&job, Instant::now()));
            }
            result.map_err(|error| {
                if let Some(ticket) = ticket {
                    ticket.forfeit();
                }
                let mut attempts = attempts.lock();
                attempts.failures = attempts.failures.saturating_add(1);
                let dependent = self.index.lock().subject(&job.key);
                self.reporter.failed(&job.key, dependent, &error, attempts.failures);
                attempts.last_error = Some(error);
            })
        })
        .await;

        self.reporter.finished(&job.key);
        self.change(|index, now| index.release(&job, now));
    }

    async fn attempt(&self, job: &Job, attempts: &Mutex<Attempts>) -> Result<(), Error> {
        let key = &job.key;
        // The first attempt trusts the cache, so an ordinary bump costs one write and no read.
        if attempts.lock().failures > 0 && self.context.leadership.is_held() {
            self.refresh(key).await?;
            let landed = attempts.lock().unconfirmed.take_if(|write| self.index.lock().has_landed(key, write));
            if let Some(write) = landed {
                self.reporter.written(key, &write);
                return Ok(());
            }
        }

        while self.context.leadership.is_held() {
            let step = self.index.lock().step(job, Instant::now(), Timestamp::now());
            match step {
                Step::Done => break,
                Step::Verify(doubt) => self.verify(job, &doubt).await?,
                Step::Write(write) if self.context.dry_run => {
                    self.reporter.would_write(key, &write);
                    self.change(|index, _| index.pretend(key, &write));
                    break;
                }
                Step::Write(write) => {
                    let result = self.write(key, &write).await;
                    if matches!(result, Err(Error::Timeout(_) | Error::Network(_) | Error::Refused { code: 500.., .. }))
                    {
                        attempts.lock().unconfirmed = Some(write);
                    }
                    return result;
                }
            }
        }
        Ok(())
    }

    async fn refresh(&self, key: &DependentKey) -> Result<(), Error> {
        if self.index.lock().subject(key).is_none() {
            return Ok(());
        }
        let began = self.index.lock().begin_read();
        match self.context.client.get(&self.kind(key), &key.namespace, &key.name).await {
            Ok(object) => self.change(|index, now| index.observe(key, &object, SeenIn::Read(began), now)),
            Err(error) if error.is_not_found() => self.change(|index, _| index.not_found(key, began)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn write(&self, key: &DependentKey, write: &Write) -> Result<(), Error> {
        let counter_in_metadata = self.watch_plan.rule(key.target).counter.fields()[0] == "metadata";
        let reply = if write.patch.is_bump() && !counter_in_metadata { Reply::Whole } else { Reply::Metadata };
        let began = self.index.lock().begin_read();
        match self.context.client.patch(&self.kind(key), &key.namespace, &key.name, &write.patch.body, reply).await {
            Ok(reply) => {
                self.change(|index, now| index.written(key, write, &reply, began, now));
                self.check_stored(key, write, &reply)?;
                self.reporter.written(key, write);
            }
            Err(error) if error.is_not_found() => self.change(|index, _| index.not_found(key, began)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A mutating webhook can drop part of a patch, and the server still answers 200.
    fn check_stored(&self, key: &DependentKey, write: &Write, reply: &Object) -> Result<(), Error> {
        let (rule, patch) = (self.watch_plan.rule(key.target), &write.patch);
        let lacking = if patch.is_bump() {
            (dependent::counter(rule, reply) != patch.record.count).then(|| format!("the counter {}", rule.counter))
        } else {
            (reply.annotations().get(&rule.record_key) != Some(&patch.record.encode())).then(|| rule.record_key.clone())
        };
        let Some(lacking) = lacking else { return Ok(()) };
        let error = Error::Unexpected(format!(
            "the write was accepted, but {lacking} was not stored; look for a mutating webhook"
        ));
        // With the record stored and the counter not, there will be no retry to report it later.
        if patch.is_bump() && self.index.lock().has_landed(key, write) {
            self.reporter.warn_failing(key, write.dependent.clone(), &error);
        }
        Err(error)
    }

    fn kind(&self, key: &DependentKey) -> Kind {
        self.served.lock().get(&key.target).unwrap_or_else(|| self.watch_plan.kind(key.target)).clone()
    }
}
