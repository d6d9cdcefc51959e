//! The limits on the writer's attempts: how many run at once, how many may fail, and how fast retries may bump.

use std::{pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::time::timeout;

use super::engine::{
    gate::Pace,
    queue::{Job, Lane},
    staging::RolloutRequest,
};
use crate::{
    base::{object::Name, table::Table},
    context::Context,
    k8s::{
        Error,
        backoff::{Backoff, fit},
        limits::{Budget, Ticket, WritePermit, WritePermits},
    },
    rule::{Rule, RuleId},
};

/// After this many failures in a row, retries count against their rule's budget.
const PERSISTENT_FAILURES: u32 = 2;

pub struct Limits {
    permits: WritePermits,
    backoff: Backoff,
    rules: Table<RuleId, RuleLimits>,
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
    namespace: Name,
    is_paced: bool,
    state: Mutex<State>,
}

/// How an attempt ends if it does not fail.
pub enum Ending {
    Written,
    NothingWritten,
}

struct State {
    /// The permit with which the job was claimed. The first attempt uses it.
    first_permit: Option<WritePermit>,
    failures: u32,
    last_error: Option<Error>,
}

impl Limits {
    pub fn new(context: &Context, rules: &Table<RuleId, Rule>) -> Self {
        let rules = rules.map(|rule| RuleLimits {
            failing_retries: Budget::default(),
            paced_retries: Budget::new(1, 1),
            pace_gap: Pace::per_minute(rule.per_minute).gap(),
        });
        Self { permits: context.bump_permits.clone(), backoff: context.backoff, rules }
    }

    /// Waits until a request about a ConfigRollout may be sent. Returns its ticket if it needs one, which comes from the
    /// same budget as those of the rule's bumps.
    pub async fn rollout_ticket(&self, request: &RolloutRequest) -> Option<Ticket> {
        if request.failures < PERSISTENT_FAILURES {
            return None;
        }
        Some(self.rules[request.rule].failing_retries.ticket(&request.source.namespace).await)
    }

    pub fn attempts(&self, job: &Job, permit: WritePermit) -> Attempts<'_> {
        let rule = &self.rules[job.key.target.rule];
        let state = State { first_permit: Some(permit), failures: 0, last_error: None };
        Attempts {
            limits: self,
            rule,
            namespace: job.key.namespace.clone(),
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

    /// Waits until the limits allow an attempt, and runs it. During a shutdown, it ends the job without running it.
    pub async fn within_limits<A: Future<Output = Result<Ending, Error>>>(
        &self,
        attempt: impl FnOnce() -> A,
    ) -> Result<Ending, Error> {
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

    async fn retry<A: Future<Output = Result<Ending, Error>>>(
        &self,
        attempt: impl FnOnce() -> A,
    ) -> Result<Ending, Error> {
        let (rule, namespace) = (self.rule, &self.namespace);
        let budget_ticket =
            if self.keeps_failing() { Some(rule.failing_retries.ticket(namespace).await) } else { None };
        let mut pace_ticket = if self.is_paced { Some(rule.paced_retries.ticket(namespace).await) } else { None };
        let mut permitted_attempt = pin!(async {
            let Some(_permit) = self.limits.permits.acquire(namespace).await else { return Ok(Ending::NothingWritten) };
            attempt().await
        });
        // A retry that hangs gives up its pace ticket after one gap, so that it holds up no other namespace's retries.
        let result = if let Ok(result) = timeout(rule.pace_gap, &mut permitted_attempt).await {
            result
        } else {
            pace_ticket = None;
            permitted_attempt.await
        };
        match (&result, pace_ticket, budget_ticket) {
            (Ok(Ending::Written), Some(ticket), _) => ticket.keep_for(rule.pace_gap),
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
