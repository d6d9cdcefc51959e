//! The limits on the writer's attempts: how many run at once, how many may fail, and how fast retries may bump.

use std::time::Duration;

use parking_lot::Mutex;

use super::engine::{
    gate::Pace,
    queue::{Job, Lane},
};
use crate::{
    context::Context,
    k8s::{
        Error,
        backoff::{Backoff, fit},
        limits::{Budget, WritePermit, WritePermits},
    },
    rule::Rule,
};

/// After this many failures in a row that are not conflicts, a job's retries count against its rule's budget.
const PERSISTENT_FAILURES: u32 = 2;

pub struct Limits {
    pub permits: WritePermits,
    backoff: Backoff,
    rules: Vec<RuleLimits>,
}

struct RuleLimits {
    failing_retries: Budget,
    /// Lets one retry of a bump through at a time, so that retries also keep to `perMinute`. Otherwise the bumps that
    /// pile up during an outage would all land at its end.
    paced_retries: Budget,
    pace_gap: Duration,
}

/// The attempts of one job.
pub struct Attempts<'a> {
    limits: &'a Limits,
    rule: &'a RuleLimits,
    is_paced: bool,
    state: Mutex<State>,
}

struct State {
    /// The permit with which the job was claimed. The first attempt uses it.
    first_permit: Option<WritePermit>,
    failures: u32,
    last_error: Option<Error>,
}

impl Limits {
    pub fn new(context: &Context, rules: &[Rule]) -> Self {
        let rules = rules.iter().map(|rule| RuleLimits {
            failing_retries: Budget::default(),
            paced_retries: Budget::new(1),
            pace_gap: Pace::per_minute(rule.per_minute).gap(),
        });
        Self { permits: WritePermits::new(context.concurrency), backoff: context.backoff, rules: rules.collect() }
    }

    pub fn attempts(&self, job: &Job, permit: WritePermit) -> Attempts<'_> {
        let rule = &self.rules[job.key.target.rule];
        let state = State { first_permit: Some(permit), failures: 0, last_error: None };
        Attempts {
            limits: self,
            rule,
            is_paced: job.lane == Lane::Bump && !rule.pace_gap.is_zero(),
            state: state.into(),
        }
    }
}

impl Attempts<'_> {
    pub fn failures(&self) -> u32 {
        self.state.lock().failures
    }

    /// The endless series of waits between attempts. Each is fitted to the failure that came before it.
    pub fn delays(&self) -> impl Iterator<Item = Duration> {
        let fit_to_failure = |delay| self.state.lock().last_error.as_ref().map_or(delay, |error| fit(delay, error));
        self.limits.backoff.delays().map(fit_to_failure)
    }

    /// Waits until the limits allow an attempt, and runs it. During a shutdown, it returns `Ok` without running it.
    pub async fn within_limits<A: Future<Output = Result<(), Error>>>(
        &self,
        attempt: impl FnOnce() -> A,
    ) -> Result<(), Error> {
        // An attempt's future is large, so a job that only waits does not keep room for one.
        let attempt = || Box::pin(attempt());
        let first_permit = self.state.lock().first_permit.take();
        let result = match first_permit {
            Some(_permit) => attempt().await,
            None => self.retry(attempt).await,
        };
        if let Err(error) = &result {
            let mut state = self.state.lock();
            state.failures = state.failures.saturating_add(1);
            state.last_error = Some(error.clone());
        }
        result
    }

    async fn retry<A: Future<Output = Result<(), Error>>>(&self, attempt: impl FnOnce() -> A) -> Result<(), Error> {
        let budget_ticket = if self.keeps_failing() { Some(self.rule.failing_retries.ticket().await) } else { None };
        let pace_ticket = if self.is_paced { Some(self.rule.paced_retries.ticket().await) } else { None };
        let Some(_permit) = self.limits.permits.acquire().await else { return Ok(()) };
        let result = attempt().await;
        match (&result, pace_ticket, budget_ticket) {
            (Ok(()), Some(ticket), _) => ticket.keep_for(self.rule.pace_gap),
            (Err(_), _, Some(ticket)) => ticket.forfeit(),
            _ => {}
        }
        result
    }

    fn keeps_failing(&self) -> bool {
        let state = self.state.lock();
        state.failures >= PERSISTENT_FAILURES && state.last_error.as_ref().is_some_and(|error| !error.is_conflict())
    }
}
