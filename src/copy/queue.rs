//! Runs the actions of one custom resource: a few at a time, and each with its own backoff.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::{task::JoinSet, time::Instant};

use super::{
    Copier,
    apply::{Operation, Task},
    cluster::Payload,
    engine::plan::Action,
    model::cached::NamespacedName,
    watches::Watches,
};
use crate::{
    base::object::{Name, Version},
    k8s::{
        Error,
        backoff::{Backoff, Budget, fit},
    },
};

const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// The same write again within this time means that something undoes it.
const REVERT_WINDOW: Duration = Duration::from_secs(5);

/// Whether it is a source, and where.
type Key = (bool, NamespacedName);

pub struct Queue {
    copier: Arc<Copier>,
    owner: Name,
    waiting: VecDeque<Action>,
    running: JoinSet<(Task, Result<Option<Operation>, Error>)>,
    in_flight: BTreeSet<Key>,
    history: BTreeMap<Key, Attempts>,
    budget: Arc<Budget>,
    /// Kept from one write to the next, so that a source is read once.
    payload: Option<Arc<Payload>>,
}

/// The recent writes to one object, all with the same aim.
struct Attempts {
    source_version: Option<Version>,
    count: usize,
    not_before: Instant,
    error: Option<Error>,
}

fn key(action: &Action) -> Key {
    (action.writes_source(), action.id().clone())
}

fn source_version(action: &Action) -> Option<Version> {
    match action {
        Action::Put(desired, _) => Some(desired.content.source.version()),
        _ => None,
    }
}

impl Queue {
    pub fn new(copier: Arc<Copier>, owner: Name) -> Self {
        let (waiting, running, in_flight, history, budget, payload) = Default::default();
        Self { copier, owner, waiting, running, in_flight, history, budget, payload }
    }

    /// Replaces what has yet to start. Returns when the first action that is backing off is due.
    pub fn schedule(&mut self, actions: Vec<Action>) -> Option<Instant> {
        let now = Instant::now();
        let source_versions: BTreeMap<_, _> =
            actions.iter().map(|action| (key(action), source_version(action))).collect();
        self.history.retain(|key, past| match source_versions.get(key) {
            Some(source_version) if past.error.is_some() => *source_version == past.source_version,
            planned => {
                planned.is_none_or(|source_version| *source_version == past.source_version)
                    && past.error.is_none()
                    && now < past.not_before + REVERT_WINDOW
            }
        });

        let (mut first, mut again, mut due) = (Vec::new(), Vec::new(), None::<Instant>);
        for action in actions.into_iter().filter(|action| !self.in_flight.contains(&key(action))) {
            match self.history.get(&key(&action)) {
                None => first.push(action),
                Some(past) if past.not_before <= now => again.push(action),
                Some(past) => due = Some(due.map_or(past.not_before, |due| due.min(past.not_before))),
            }
        }
        // Source by source, so that one payload is in memory at a time.
        first.sort_by_key(source_version);
        self.waiting = first.into_iter().chain(again).collect();
        if self.waiting.is_empty() {
            self.payload = None;
        }
        due
    }

    /// A new spec deserves a new try.
    pub fn forget(&mut self) {
        self.history.clear();
    }

    pub fn start(&mut self, watches: &Watches) {
        let concurrency = usize::from(self.copier.context.concurrency);
        while let Some(next) = self.waiting.front() {
            // Retries leave half the room, so a destination that hangs delays no other.
            let past = self.history.get(&key(next));
            let is_persistent = past.is_some_and(|past| past.error.is_some() && past.count > 1);
            if self.in_flight.len() >= if past.is_some() { concurrency.div_ceil(2) } else { concurrency } {
                break;
            }
            let Some(task) = self.waiting.pop_front().and_then(|action| self.task(action, watches)) else { continue };
            self.in_flight.insert(key(&task.action));
            let (copier, budget) = (self.copier.clone(), self.budget.clone());
            self.running.spawn(async move {
                let ticket = if is_persistent { Some(budget.ticket().await) } else { None };
                let result = task.run(&copier).await;
                if let (Some(ticket), Err(_)) = (ticket, &result) {
                    ticket.forfeit();
                }
                (task, result)
            });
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
        Some(Task { action, owner: self.owner.clone(), watch, source })
    }

    /// Waits for an action to end, and returns what it did to which copy.
    pub async fn finished(&mut self) -> Option<(Operation, NamespacedName)> {
        let Some(Ok((task, result))) = self.running.join_next().await else { return std::future::pending().await };
        let (key, backoff) = (key(&task.action), self.copier.context.backoff);
        self.in_flight.remove(&key);

        let count = self.history.get(&key).map_or(0, |past| past.count) + 1;
        let delay = Backoff { max: backoff.max.min(MAX_BACKOFF), ..backoff }
            .delays()
            .nth(count.min(32) - 1)
            .unwrap_or_default();
        let (operation, error) = result.map_or_else(|error| (None, Some(error)), |operation| (operation, None));
        let not_before = Instant::now() + error.as_ref().map_or(delay, |error| fit(delay, error));
        self.history.insert(key, Attempts { source_version: source_version(&task.action), count, not_before, error });
        operation.map(|operation| (operation, task.action.id().clone()))
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    /// The writes that fail. A conflict or two is only a cache that was behind.
    pub fn failures(&self) -> impl Iterator<Item = (&Key, &Error)> {
        self.history.iter().filter_map(|(key, past)| {
            Some((key, past.error.as_ref().filter(|it| !it.is_conflict() || past.count > 3)?))
        })
    }
}
