//! The work queue of one owner. It runs a few actions at a time, and backs off for each object separately.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

use super::{
    Copier,
    apply::{Operation, Task},
    cluster::Payload,
    engine::plan::Action,
    model::cached::NamespacedName,
    watches::Watches,
};
use crate::{
    base::object::{ObjectRef, Version},
    k8s::{
        Error,
        backoff::{Backoff, fit},
        limits::Budget,
    },
};

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// If a write that succeeded is needed again within this time, something is undoing it, and so it backs off too.
const REVERT_WINDOW: Duration = Duration::from_secs(5);

/// The object that an action writes to. A source and a copy in different clusters can have the same name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub is_source: bool,
    pub id: NamespacedName,
}

pub struct Queue {
    copier: Arc<Copier>,
    owner: ObjectRef,
    waiting: VecDeque<Action>,
    running: JoinSet<(Task, Result<Option<Operation>, Error>)>,
    in_flight: BTreeSet<Target>,
    history: BTreeMap<Target, Attempts>,
    budget: Arc<Budget>,
    /// The source that was read last. It is kept from one write to the next, so that all its copies need only one read.
    payload: Option<Arc<Payload>>,
}

/// The recent writes to one object, all of which were for the same version of its source.
struct Attempts {
    source_version: Option<Version>,
    count: usize,
    not_before: Instant,
    error: Option<Error>,
}

fn target(action: &Action) -> Target {
    Target { is_source: action.writes_source(), id: action.id().clone() }
}

fn source_version(action: &Action) -> Option<Version> {
    match action {
        Action::Put(desired, _) => Some(desired.content.source.version()),
        _ => None,
    }
}

impl Queue {
    pub fn new(copier: Arc<Copier>, owner: ObjectRef) -> Self {
        let (waiting, running, in_flight, history, budget, payload) = Default::default();
        Self { copier, owner, waiting, running, in_flight, history, budget, payload }
    }

    /// Replaces the actions that have not started yet. If some must wait for their backoff, it returns the time at
    /// which the first is due.
    pub fn schedule(&mut self, actions: Vec<Action>) -> Option<Instant> {
        let now = Instant::now();
        let source_versions: BTreeMap<_, _> =
            actions.iter().map(|action| (target(action), source_version(action))).collect();
        self.history.retain(|target, past| {
            let planned = source_versions.get(target);
            let is_same_write = planned == Some(&past.source_version);
            if past.error.is_some() {
                return is_same_write;
            }
            let is_recent = now < past.not_before + REVERT_WINDOW;
            is_recent && (is_same_write || planned.is_none())
        });

        let (mut first, mut again, mut due) = (Vec::new(), Vec::new(), None::<Instant>);
        for action in actions.into_iter().filter(|action| !self.in_flight.contains(&target(action))) {
            match self.history.get(&target(&action)) {
                None => first.push(action),
                Some(past) if past.not_before <= now => again.push(action),
                Some(past) => due = Some(due.map_or(past.not_before, |due| due.min(past.not_before))),
            }
        }
        // The writes are grouped by source, so that only one source's data is in memory at a time.
        first.sort_by_key(source_version);
        self.waiting = first.into_iter().chain(again).collect();
        if self.waiting.is_empty() {
            self.payload = None;
        }
        due
    }

    /// Forgets all backoff, so that a changed spec is tried at once.
    pub fn forget(&mut self) {
        self.history.clear();
    }

    /// Starts as many waiting actions as the concurrency allows.
    pub fn start(&mut self, watches: &Watches) {
        let concurrency = usize::from(self.copier.context.concurrency);
        while let Some(next) = self.waiting.front() {
            // Retries may use only half of the concurrency, so that a destination that hangs does not delay the others.
            let past = self.history.get(&target(next));
            let is_persistent = past.is_some_and(|past| past.error.is_some() && past.count > 1);
            let limit = if past.is_some() { concurrency.div_ceil(2) } else { concurrency };
            if self.in_flight.len() >= limit {
                break;
            }
            let Some(task) = self.waiting.pop_front().and_then(|action| self.task(action, watches)) else { continue };
            self.in_flight.insert(target(&task.action));
            let (copier, budget) = (self.copier.clone(), self.budget.clone());
            let span = tracing::debug_span!("write", owner = %self.owner, object = %task.action.id());
            let write = async move {
                let ticket = if is_persistent { Some(budget.ticket(&task.action.id().namespace).await) } else { None };
                let result = task.run(&copier).await;
                if let (Some(ticket), Err(_)) = (ticket, &result) {
                    ticket.forfeit();
                }
                (task, result)
            };
            self.running.spawn(write.instrument(span));
        }
    }

    fn task(&mut self, action: Action, watches: &Watches) -> Option<Task> {
        let written = if action.writes_source() { &watches.sources } else { &watches.copies };
        let watch = written.of(&action.id().namespace)?.clone();
        let mut source = None;
        if let Action::Put(desired, _) = &action {
            let watch = watches.sources.of(&desired.content.source.id.namespace)?;
            source = Some((watch.clone(), self.payload.insert(watch.payload(&desired.content.source)).clone()));
        }
        Some(Task { action, owner: self.owner.uid.clone(), watch, source })
    }

    /// Waits for an action to end, and returns what it did to which copy. While nothing is running, it never returns.
    pub async fn finished(&mut self) -> Option<(Operation, NamespacedName)> {
        let Some(Ok((task, result))) = self.running.join_next().await else { return std::future::pending().await };
        let (target, backoff) = (target(&task.action), self.copier.context.backoff);
        self.in_flight.remove(&target);

        let count = self.history.get(&target).map_or(0, |past| past.count) + 1;
        let delay = Backoff { max: backoff.max.min(MAX_BACKOFF), ..backoff }
            .delays()
            .nth(count.min(32) - 1)
            .unwrap_or_default();
        let (operation, error) = match result {
            Ok(operation) => (operation, None),
            Err(error) => (None, Some(error)),
        };
        let not_before = Instant::now() + error.as_ref().map_or(delay, |error| fit(delay, error));
        self.history
            .insert(target, Attempts { source_version: source_version(&task.action), count, not_before, error });
        operation.map(|operation| (operation, task.action.id().clone()))
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    /// Yields the writes that are failing. The first few conflicts do not count, as they only mean that the store was
    /// behind.
    pub fn failures(&self) -> impl Iterator<Item = (&Target, &Error)> {
        self.history.iter().filter_map(|(target, past)| {
            let error = past.error.as_ref()?;
            (!error.is_conflict() || past.count > 3).then_some((target, error))
        })
    }
}
