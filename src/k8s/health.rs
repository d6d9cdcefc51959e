//! How each watch is doing: for `/readyz`, the metrics, and one log line per change of cause.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec};

#[derive(Clone)]
pub struct Health {
    states: Arc<Mutex<States>>,
    up: IntGaugeVec,
    missing: IntGaugeVec,
    errors: IntCounterVec,
}

#[derive(Default)]
struct States {
    next: u64,
    by_resource: BTreeMap<String, BTreeMap<u64, State>>,
}

#[derive(Default)]
struct State {
    /// Whether readiness no longer waits for it.
    settled: bool,
    condition: Condition,
}

#[derive(Default, PartialEq)]
enum Condition {
    #[default]
    Starting,
    Up,
    Missing,
    Failing(String),
}

/// One watch's line in the [`Health`]. It leaves when this is dropped.
pub struct WatchHealth {
    health: Health,
    resource: String,
    id: u64,
}

impl Health {
    /// Each metric has the one label `resource`.
    pub fn new(up: IntGaugeVec, missing: IntGaugeVec, errors: IntCounterVec) -> Self {
        Self { states: Arc::default(), up, missing, errors }
    }

    /// Adds something that must sync before bumper is ready.
    pub fn register(&self, resource: &str) -> WatchHealth {
        let mut states = self.states.lock();
        states.next += 1;
        let watch_health = WatchHealth { health: self.clone(), resource: resource.into(), id: states.next };
        drop(states);
        self.errors.with_label_values(&[resource]);
        watch_health.change(|_| ());
        watch_health
    }

    /// Once synced, a watch stays ready: an outage must not take the metrics out of the Service.
    pub fn readiness(&self) -> Result<(), String> {
        let states = self.states.lock();
        let waiting = states.by_resource.iter().filter_map(|(resource, states)| {
            let waiting = || states.values().filter(|state| !state.settled);
            let cause = waiting().find_map(|state| match &state.condition {
                Condition::Failing(cause) => Some(cause.as_str()),
                _ => None,
            });
            waiting().next().map(|_| format!("{resource}: {}\n", cause.unwrap_or("not synced yet")))
        });
        Some(waiting.collect::<String>()).filter(|causes| !causes.is_empty()).map_or(Ok(()), Err)
    }

    fn publish(&self, resource: &str, states: &BTreeMap<u64, State>) {
        let all_up = states.values().all(|state| state.condition == Condition::Up);
        let any_missing = states.values().any(|state| state.condition == Condition::Missing);
        self.up.with_label_values(&[resource]).set(all_up.into());
        self.missing.with_label_values(&[resource]).set(any_missing.into());
    }
}

impl WatchHealth {
    /// Keeps this one from holding up readiness.
    pub fn optional(self) -> Self {
        self.change(|state| state.settled = true);
        self
    }

    pub fn synced(&self) {
        self.change(|state| state.settled = true);
    }

    pub fn up(&self) {
        if matches!(self.set(Condition::Up), Condition::Failing(_) | Condition::Missing) {
            tracing::info!(resource = self.resource, "watching");
        }
    }

    pub fn missing(&self, kind: &str) {
        self.synced();
        if self.set(Condition::Missing) != Condition::Missing {
            tracing::warn!(
                resource = self.resource,
                "the kind {kind} is not installed; install its CRD, and bumper will follow it"
            );
        }
    }

    pub fn failing(&self, cause: &str) {
        self.health.errors.with_label_values(&[&self.resource]).inc();
        if self.set(Condition::Failing(cause.into())) != Condition::Failing(cause.into()) {
            tracing::warn!(resource = self.resource, cause, "cannot watch; will keep trying");
        }
    }

    /// Returns the condition before.
    fn set(&self, condition: Condition) -> Condition {
        self.change(|state| std::mem::replace(&mut state.condition, condition))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut all = self.health.states.lock();
        let states = all.by_resource.entry(self.resource.clone()).or_default();
        let result = change(states.entry(self.id).or_default());
        self.health.publish(&self.resource, states);
        result
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        if let Some(states) = self.health.states.lock().by_resource.get_mut(&self.resource) {
            states.remove(&self.id);
            self.health.publish(&self.resource, states);
        }
    }
}
