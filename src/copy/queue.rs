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
    model::item::NamespacedName,
    watches::Links,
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
const ECHO: Duration = Duration::from_secs(5);

/// Whether it is a source, and where.
type Key = (bool, NamespacedName);

pub struct Runner {
    copier: Arc<Copier>,
    owner: Name,
    queue: VecDeque<Action>,
    running: JoinSet<(Task, Result<Option<Operation>, Error>)>,
    in_flight: BTreeSet<Key>,
    history: BTreeMap<Key, Attempts>,
    budget: Arc<Budget>,
    /// Kept from one write to the next, so that a source is read once.
    payload: Option<Arc<Payload>>,
}

/// The recent writes to one object, all with the same aim.
struct Attempts {
    aim: Option<Version>,
    count: usize,
    not_before: Instant,
    error: Option<Error>,
}

fn key(action: &Action) -> Key {
    (action.writes_source(), action.place().clone())
}

fn aim(action: &Action) -> Option<Version> {
    match action {
        Action::Put(wanted, _) => Some(wanted.template.source.version()),
        _ => None,
    }
}

impl Runner {
    pub fn new(copier: Arc<Copier>, owner: Name) -> Self {
        let (queue, running, in_flight, history, budget, payload) = Default::default();
        Self { copier, owner, queue, running, in_flight, history, budget, payload }
    }

    /// Replaces what has yet to start. Returns when the first action that is backing off is due.
    pub fn schedule(&mut self, actions: Vec<Action>) -> Option<Instant> {
        let now = Instant::now();
        let aims: BTreeMap<_, _> = actions.iter().map(|action| (key(action), aim(action))).collect();
        self.history.retain(|key, past| match aims.get(key) {
            Some(aim) if past.error.is_some() => *aim == past.aim,
            planned => {
                planned.is_none_or(|aim| *aim == past.aim) && past.error.is_none() && now < past.not_before + ECHO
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
        first.sort_by_key(aim);
        self.queue = first.into_iter().chain(again).collect();
        if self.queue.is_empty() {
            self.payload = None;
        }
        due
    }

    /// A new spec deserves a new try.
    pub fn forget(&mut self) {
        self.history.clear();
    }

    pub fn start(&mut self, links: &Links) {
        let concurrency = usize::from(self.copier.context.concurrency);
        while let Some(next) = self.queue.front() {
            // Retries leave half the room, so a destination that hangs delays no other.
            let past = self.history.get(&key(next));
            let is_persistent = past.is_some_and(|past| past.error.is_some() && past.count > 1);
            if self.in_flight.len() >= if past.is_some() { concurrency.div_ceil(2) } else { concurrency } {
                break;
            }
            let Some(task) = self.queue.pop_front().and_then(|action| self.task(action, links)) else { continue };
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

    fn task(&mut self, action: Action, links: &Links) -> Option<Task> {
        let caches = if action.writes_source() { &links.sources } else { &links.copies };
        let cache = caches.of(&action.place().namespace)?.clone();
        let mut source = None;
        if let Action::Put(wanted, _) = &action {
            let cache = links.sources.of(&wanted.template.source.place.namespace)?;
            source = Some((cache.clone(), self.payload.insert(cache.payload(&wanted.template.source)).clone()));
        }
        Some(Task { action, owner: self.owner.clone(), cache, source })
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
        self.history.insert(key, Attempts { aim: aim(&task.action), count, not_before, error });
        operation.map(|operation| (operation, task.action.place().clone()))
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.in_flight.is_empty()
    }

    /// The writes that fail. A conflict or two is only a cache that was behind.
    pub fn failures(&self) -> impl Iterator<Item = (&Key, &Error)> {
        self.history.iter().filter_map(|(key, past)| {
            Some((key, past.error.as_ref().filter(|it| !it.is_conflict() || past.count > 3)?))
        })
    }
}
