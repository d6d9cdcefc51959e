//! Tracks the health of every watch. It answers `/readyz`, sets the watch metrics, and logs a line whenever a watch
//! fails for a new reason or recovers.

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
    last_id: u64,
    by_resource: BTreeMap<String, BTreeMap<u64, State>>,
}

#[derive(Default)]
struct State {
    /// Whether `/readyz` has stopped waiting for this watch, because it has synced or is optional.
    ready: bool,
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

/// The handle through which one watch reports to [`Health`]. Dropping it removes the watch from there.
pub struct WatchHealth {
    health: Health,
    resource: String,
    id: u64,
}

impl Health {
    /// Each of the three metrics must have the single label `resource`.
    pub fn new(up: IntGaugeVec, missing: IntGaugeVec, errors: IntCounterVec) -> Self {
        Self { states: Arc::default(), up, missing, errors }
    }

    /// Registers a watch. bumper is not ready until that watch has synced.
    pub fn register(&self, resource: &str) -> WatchHealth {
        let mut states = self.states.lock();
        states.last_id += 1;
        let watch_health = WatchHealth { health: self.clone(), resource: resource.into(), id: states.last_id };
        drop(states);
        self.errors.with_label_values(&[resource]);
        watch_health.change(|_| ());
        watch_health
    }

    /// Returns an error with a line for each resource that has not synced yet.
    ///
    /// A watch that has synced once stays ready. Otherwise an outage of the API server would remove the pod from
    /// its Service, and the metrics would be lost when they are needed most.
    pub fn readiness(&self) -> Result<(), String> {
        let mut lines = Vec::new();
        for (resource, watches) in &self.states.lock().by_resource {
            let unready: Vec<_> = watches.values().filter(|watch| !watch.ready).collect();
            if unready.is_empty() {
                continue;
            }
            let failure = unready.iter().find_map(|watch| match &watch.condition {
                Condition::Failing(cause) => Some(cause.as_str()),
                _ => None,
            });
            lines.push(format!("{resource}: {}\n", failure.unwrap_or("not synced yet")));
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.concat()) }
    }

    fn update_metrics(&self, resource: &str, states: &BTreeMap<u64, State>) {
        let all_up = states.values().all(|state| state.condition == Condition::Up);
        let any_missing = states.values().any(|state| state.condition == Condition::Missing);
        self.up.with_label_values(&[resource]).set(all_up.into());
        self.missing.with_label_values(&[resource]).set(any_missing.into());
    }
}

impl WatchHealth {
    /// Marks the watch as optional, so that `/readyz` does not wait for it.
    pub fn optional(self) -> Self {
        self.change(|state| state.ready = true);
        self
    }

    /// Records that the first list is complete.
    pub fn synced(&self) {
        self.change(|state| state.ready = true);
    }

    /// Records that the watch is running.
    pub fn up(&self) {
        if matches!(self.set(Condition::Up), Condition::Failing(_) | Condition::Missing) {
            tracing::info!(resource = self.resource, "watching");
        }
    }

    /// Records that the kind is not installed. That does not make bumper unready.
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

    /// Sets the condition and returns the previous one.
    fn set(&self, condition: Condition) -> Condition {
        self.change(|state| std::mem::replace(&mut state.condition, condition))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut all = self.health.states.lock();
        let states = all.by_resource.entry(self.resource.clone()).or_default();
        let result = change(states.entry(self.id).or_default());
        self.health.update_metrics(&self.resource, states);
        result
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        if let Some(states) = self.health.states.lock().by_resource.get_mut(&self.resource) {
            states.remove(&self.id);
            self.health.update_metrics(&self.resource, states);
        }
    }
}
