//! The work queue of one owner. It runs a few actions at a time, in the order that its [`Backlog`] gives.
//!
//! An action that hangs soon stops counting against that number, so it delays only the actions that would hang too.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{
    Copier,
    apply::{Operation, Outcome, Replacements, Task},
    cluster::Payload,
    engine::{
        backlog::{Backlog, Intent, Target},
        lost_copy,
        observed::Observed,
        plan::{Action, CopyState, Plan, Problem},
        status::Summary,
    },
    model::{cached::NamespacedName, policy::Policy},
    watches::Watches,
};
use crate::{
    base::object::ObjectRef,
    copy::model::reasons,
    k8s::{
        Error,
        backoff::{Backoff, fit},
        limits::Budget,
    },
};

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// An action that has run for this long makes room for another.
const OVERDUE: Duration = Duration::from_millis(250);
/// With the overdue actions, an owner still runs no more than this multiple of the concurrency.
const OVERCOMMIT: usize = 16;

pub struct Queue {
    copier: Arc<Copier>,
    owner: ObjectRef,
    backlog: Backlog<Error>,
    running: JoinSet<(Task, Result<Outcome, Error>)>,
    in_flight: BTreeMap<Target, InFlight>,
    /// Bounds this owner's failing retries, across all its destinations.
    retries: Arc<Budget>,
    /// The source that was read last. It is kept from one write to the next, so that all its copies need only one read.
    payload: Option<Arc<Payload>>,
    replacements: Arc<Replacements>,
}

struct InFlight {
    intent: Intent,
    is_creation: bool,
    overdue_at: Instant,
    payload: Option<Arc<Payload>>,
    /// Dropping this withdraws the action, unless its request has been sent.
    wanted: Option<DropGuard>,
}

impl Queue {
    pub fn new(copier: Arc<Copier>, owner: ObjectRef, lost: Option<NamespacedName>) -> Self {
        let (backlog, running, in_flight, retries, payload) = Default::default();
        let replacements = Arc::<Replacements>::default();
        *replacements.lost.lock() = lost;
        Self { copier, owner, backlog, running, in_flight, retries, payload, replacements }
    }

    /// Takes the replacements out of the plan for as long as a copy is lost.
    pub fn hold_back_replacements(&self, plan: &mut Plan, observed: &Observed<'_>) {
        let mut lost = self.replacements.lost.lock();
        lost.take_if(|lost| lost_copy::is_settled(lost, plan, observed));
        if let Some(lost) = &*lost {
            lost_copy::hold_back_others(lost, plan);
        }
    }

    /// Replaces the actions that have not been sent yet. If some must wait for their backoff, it returns the time at
    /// which the first is due.
    pub fn schedule(&mut self, actions: Vec<Action>) -> Option<Instant> {
        let planned: BTreeMap<_, _> = actions.into_iter().map(|action| (Target::of(&action), action)).collect();
        for (target, running) in &mut self.in_flight {
            if planned.get(target).is_none_or(|action| Intent::of(action) != running.intent) {
                running.wanted.take();
            }
        }
        let due =
            self.backlog.replace(planned, |target| self.in_flight.contains_key(target), Instant::now().into_std());
        if self.backlog.is_empty() {
            self.payload = None;
        }
        due.map(Instant::from_std)
    }

    /// Forgets all backoff, so that a changed spec is tried at once.
    pub fn forget(&mut self) {
        self.backlog.forget_history();
    }

    /// Starts as many waiting actions as there is room for. It returns the time at which there will be more room, even
    /// if no action ends.
    pub fn start(&mut self, watches: &Watches) -> Option<Instant> {
        let (concurrency, now) = (usize::from(self.copier.context.concurrency), Instant::now());
        while !self.backlog.is_empty() && self.in_flight.len() < concurrency * OVERCOMMIT {
            let on_time = self.in_flight.values().map(|running| running.overdue_at).filter(|at| now < *at);
            if on_time.clone().count() >= concurrency {
                return on_time.min();
            }
            // An action that cannot start is dropped. The end of the one that it waits for leads to a new plan.
            let task = self.backlog.pop().and_then(|action| self.task(action, watches));
            if let Some(task) = task.filter(|task| !self.must_wait(task)) {
                self.spawn(task, now);
            }
        }
        None
    }

    /// Whether the task would only join others that are stuck: at its object, its namespace or the read of its source.
    fn must_wait(&self, task: &Task) -> bool {
        let (concurrency, now) = (usize::from(self.copier.context.concurrency), Instant::now());
        let (target, is_creation) = (Target::of(&task.action), task.action.is_creation());
        let alike = self
            .in_flight
            .iter()
            .filter(|(other, running)| other.id.namespace == target.id.namespace && running.is_creation == is_creation);
        let unread = task.source.as_ref().map(|(_, payload)| payload).filter(|payload| !payload.initialized());
        let is_source_stuck = unread.is_some_and(|unread| {
            let overdue = self.in_flight.values().filter(|running| running.overdue_at <= now);
            let readers = overdue.filter_map(|running| running.payload.as_ref());
            readers.filter(|payload| Arc::ptr_eq(payload, unread)).count() >= concurrency
        });
        self.in_flight.contains_key(&target) || alike.count() >= concurrency || is_source_stuck
    }

    fn task(&mut self, action: Action, watches: &Watches) -> Option<Task> {
        let written = if action.writes_source() { &watches.sources } else { &watches.copies };
        let watch = written.of(&action.id().namespace)?.clone();
        let mut source = None;
        if let Some(cached) = action.source() {
            let watch = watches.sources.of(&cached.id.namespace)?;
            source = Some((watch.clone(), self.payload.insert(watch.payload(cached)).clone()));
        }
        let attempts = self.backlog.attempts(&Target::of(&action)).map_or(0, |past| past.count);
        let (owner, replacements) = (self.owner.clone(), self.replacements.clone());
        Some(Task { action, owner, watch, source, attempts, withdrawn: CancellationToken::new(), replacements })
    }

    fn spawn(&mut self, task: Task, now: Instant) {
        let target = Target::of(&task.action);
        let is_persistent = self.backlog.attempts(&target).is_some_and(|past| past.error.is_some() && past.count > 1);
        let running = InFlight {
            intent: Intent::of(&task.action),
            is_creation: task.action.is_creation(),
            overdue_at: now + OVERDUE,
            payload: task.source.as_ref().map(|(_, payload)| payload.clone()),
            wanted: Some(task.withdrawn.clone().drop_guard()),
        };
        self.in_flight.insert(target, running);
        let (copier, retries) = (self.copier.clone(), is_persistent.then(|| self.retries.clone()));
        let span = tracing::debug_span!("write", owner = %self.owner, object = %task.action.id());
        let write = async move {
            let result = task.run(&copier, retries.as_deref()).await;
            (task, result)
        };
        self.running.spawn(write.instrument(span));
    }

    /// Waits for an action to end, and returns what it did to which copy. While nothing is running, it never returns.
    pub async fn finished(&mut self) -> Option<(Operation, NamespacedName)> {
        let Some(Ok((task, result))) = self.running.join_next().await else { return std::future::pending().await };
        let (target, backoff) = (Target::of(&task.action), self.copier.context.backoff);
        self.in_flight.remove(&target);
        let earlier = self.backlog.attempts(&target).map_or(0, |past| past.count);
        let delay =
            Backoff { max: backoff.max.min(MAX_BACKOFF), ..backoff }.delays().nth(earlier.min(31)).unwrap_or_default();
        let not_before = (Instant::now() + result.as_ref().err().map_or(delay, |error| fit(delay, error))).into_std();
        match result {
            Ok(Outcome::Sent(operation)) => {
                self.backlog.record(&task.action, None, not_before);
                return operation.map(|operation| (operation, target.id));
            }
            Ok(Outcome::NotSent) => self.backlog.postpone(&task.action, not_before),
            Err(error) => self.backlog.record(&task.action, Some(error), not_before),
        }
        None
    }

    pub fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.in_flight.is_empty()
    }

    /// Adds the writes that keep failing to the summary, which the plan alone knows nothing about.
    ///
    /// A write outside the policy's sources and destinations is only returned for the log, as anyone could have forged
    /// its object.
    pub fn add_failures(&self, policy: Option<&Policy>, summary: &mut Summary) -> Option<Error> {
        let mut of_copies = BTreeMap::new();
        let mut elsewhere = None;
        for (Target { is_source, id }, error) in self.failures() {
            if !*is_source {
                of_copies.insert(id, error);
            } else if policy
                .is_none_or(|policy| policy.from.cluster.is_some() || policy.from.namespaces.covers(&id.namespace))
            {
                summary.problem =
                    Some(Problem::new(reasons::WRITE_FAILED, format!("cannot change the finalizers of {id}: {error}")));
            } else {
                elsewhere = Some((id, error));
            }
        }
        for copy in summary.copies.iter_mut().filter(|copy| copy.state == CopyState::Pending) {
            if let Some(error) = of_copies.remove(&copy.id) {
                copy.state = CopyState::Blocked(Problem::new(reasons::WRITE_FAILED, error.to_string()));
            }
        }
        if let Some(lost) = &*self.replacements.lost.lock() {
            lost_copy::report(lost, &mut summary.copies);
        }
        let (id, error) = elsewhere.or(of_copies.pop_first())?;
        Some(Error::Unexpected(format!("cannot clean up {id}: {error}")))
    }

    /// Yields the writes that are failing. The first few conflicts do not count, as they only mean that the store was
    /// behind.
    fn failures(&self) -> impl Iterator<Item = (&Target, &Error)> {
        self.backlog.history().filter_map(|(target, past)| {
            let error = past.error.as_ref()?;
            (!error.is_conflict() || past.count > 3).then_some((target, error))
        })
    }
}
