//! Decides in which order one owner's actions run, and which of them must first wait for their backoff.

use std::{
    collections::{BTreeMap, VecDeque},
    mem::{Discriminant, discriminant},
    time::{Duration, Instant},
};

use super::plan::Action;
use crate::{
    base::object::Version,
    copy::model::cached::{CachedObject, NamespacedName},
};

/// If a write that succeeded is needed again within this time, something is undoing it, and so it backs off too.
const REVERT_WINDOW: Duration = Duration::from_secs(5);

/// The object that an action writes to. A source and a copy in different clusters can have the same name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub is_source: bool,
    pub id: NamespacedName,
}

/// What an action is meant to do to its target, whichever version of the source it carries.
#[derive(PartialEq)]
pub struct Intent {
    action: Discriminant<Action>,
    source: Option<NamespacedName>,
}

/// `E` is the error of a failed write.
pub struct Backlog<E> {
    waiting: VecDeque<Action>,
    /// For each target that needs a write, the time since which it has needed one.
    needed_since: BTreeMap<Target, Instant>,
    history: BTreeMap<Target, Attempts<E>>,
}

/// The recent writes to one object.
pub struct Attempts<E> {
    intent: Intent,
    source_version: Option<Version>,
    not_before: Instant,
    pub count: usize,
    pub error: Option<E>,
}

impl Target {
    pub fn of(action: &Action) -> Self {
        Self { is_source: action.writes_source(), id: action.id().clone() }
    }
}

impl Intent {
    pub fn of(action: &Action) -> Self {
        Self { action: discriminant(action), source: action.source().map(|source| source.id.clone()) }
    }
}

fn source_version(action: &Action) -> Option<Version> {
    action.source().map(CachedObject::version)
}

impl<E> Default for Backlog<E> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), needed_since: BTreeMap::new(), history: BTreeMap::new() }
    }
}

impl<E> Backlog<E> {
    /// Replaces the waiting actions with those of a new plan that are not running. If some must wait for their
    /// backoff, it returns the time at which the first is due.
    pub fn replace(
        &mut self,
        planned: BTreeMap<Target, Action>,
        is_running: impl Fn(&Target) -> bool,
        now: Instant,
    ) -> Option<Instant> {
        self.history.retain(|target, past| {
            let action = planned.get(target);
            // A new version of the source would most likely fail too, so it keeps the backoff.
            if past.error.is_some() {
                return action.is_some_and(|action| Intent::of(action) == past.intent);
            }
            let is_recent = now < past.not_before + REVERT_WINDOW;
            is_recent && action.is_none_or(|action| source_version(action) == past.source_version)
        });

        let needed_before = std::mem::take(&mut self.needed_since);
        let (mut ready, mut due) = (Vec::new(), None::<Instant>);
        for (target, action) in planned {
            let since = needed_before.get(&target).copied().unwrap_or(now);
            match self.history.get(&target) {
                _ if is_running(&target) => {}
                Some(past) if now < past.not_before => due = due.into_iter().chain([past.not_before]).min(),
                _ => ready.push((since, action)),
            }
            self.needed_since.insert(target, since);
        }
        // The target that has waited longest goes first. Among equals the writes are grouped by source, so that few
        // sources' data is in memory at a time.
        ready.sort_by_cached_key(|(since, action)| (*since, source_version(action)));
        self.waiting = ready.into_iter().map(|(_, action)| action).collect();
        due
    }

    pub fn pop(&mut self) -> Option<Action> {
        self.waiting.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn attempts(&self, target: &Target) -> Option<&Attempts<E>> {
        self.history.get(target)
    }

    /// Records a write. Its target goes to the back of the line, and is not written again until `not_before`.
    pub fn record(&mut self, action: &Action, error: Option<E>, not_before: Instant) {
        self.needed_since.remove(&Target::of(action));
        self.count_attempt(action, error, not_before);
    }

    /// Records an attempt that sent nothing. Its target keeps its place in the line, and its last error.
    pub fn postpone(&mut self, action: &Action, not_before: Instant) {
        let error = self.history.get_mut(&Target::of(action)).and_then(|past| past.error.take());
        self.count_attempt(action, error, not_before);
    }

    fn count_attempt(&mut self, action: &Action, error: Option<E>, not_before: Instant) {
        let target = Target::of(action);
        let count = self.attempts(&target).map_or(0, |past| past.count) + 1;
        let (intent, source_version) = (Intent::of(action), source_version(action));
        self.history.insert(target, Attempts { intent, source_version, not_before, count, error });
    }

    pub fn history(&self) -> impl Iterator<Item = (&Target, &Attempts<E>)> {
        self.history.iter()
    }

    pub fn forget_history(&mut self) {
        self.history.clear();
    }
}
