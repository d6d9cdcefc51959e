//! Tracks the health of every watch. It answers `/readyz`, sets the watch metrics, and logs a line whenever a watch
//! fails for a new reason or recovers.
//!
//! A namespace that is deleted takes bumper's Role there with it, so every watch of it is refused. Without a right on
//! namespaces, that cannot be told from a Role that was never made. Either way the namespace counts as *unreachable*,
//! as long as some other watch runs. Its watches keep trying, but do not make bumper unready or count as down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGaugeVec};

use super::Error;
use crate::base::object::Name;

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
    unreachable: BTreeSet<Name>,
}

#[derive(Default)]
struct State {
    /// Whether `/readyz` has stopped waiting for this watch, because it has synced or is optional.
    ready: bool,
    condition: Condition,
    /// This is set for the watches that decide whether a namespace is unreachable. It is empty for the whole cluster.
    namespace: Option<Name>,
}

#[derive(Default, PartialEq)]
enum Condition {
    #[default]
    Starting,
    Up,
    Missing,
    Failing(String),
    /// It fails because RBAC refuses it.
    Forbidden(String),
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
                Condition::Failing(cause) | Condition::Forbidden(cause) => Some(cause.as_str()),
                _ => None,
            });
            lines.push(format!("{resource}: {}\n", failure.unwrap_or("not synced yet")));
        }
        if lines.is_empty() { Ok(()) } else { Err(lines.concat()) }
    }

    /// Whether any watch in this namespace is refused.
    pub fn lacks_right_in(&self, namespace: &str) -> bool {
        let is_refused =
            |it: &State| it.namespace.as_deref() == Some(namespace) && matches!(it.condition, Condition::Forbidden(_));
        self.states.lock().by_resource.values().flat_map(BTreeMap::values).any(is_refused)
    }

    pub fn count_unreachable(&self) -> usize {
        self.states.lock().unreachable.len()
    }

    /// Finds out afresh which namespaces are unreachable, and acts on any difference.
    fn review_namespaces(&self) {
        let mut all = self.states.lock();
        let unreachable = all.find_unreachable();
        if unreachable == all.unreachable {
            return;
        }
        for namespace in unreachable.difference(&all.unreachable) {
            tracing::warn!(
                namespace = &**namespace,
                "the namespace is deleted, or bumper has no rights there; serving the others"
            );
        }
        for (resource, states) in &mut all.by_resource {
            states.values_mut().filter(|state| state.is_in(&unreachable)).for_each(|state| state.ready = true);
            self.update_metrics(resource, states, &unreachable);
        }
        all.unreachable = unreachable;
    }

    fn update_metrics(&self, resource: &str, states: &BTreeMap<u64, State>, unreachable: &BTreeSet<Name>) {
        let is_excused = |state: &State| matches!(state.condition, Condition::Forbidden(_)) && state.is_in(unreachable);
        let all_up = states.values().all(|state| state.condition == Condition::Up || is_excused(state));
        let any_missing = states.values().any(|state| state.condition == Condition::Missing);
        self.up.with_label_values(&[resource]).set(all_up.into());
        self.missing.with_label_values(&[resource]).set(any_missing.into());
    }
}

impl States {
    /// A namespace in which only some watches are refused still exists, and its Role needs mending. If all watches
    /// everywhere are refused, the install is broken. Neither is excused.
    fn find_unreachable(&self) -> BTreeSet<Name> {
        let watches = || {
            let states = self.by_resource.values().flat_map(BTreeMap::values);
            states.filter_map(|state| Some((state.namespace.as_ref()?, &state.condition)))
        };
        let forbidden =
            watches().filter(|(name, condition)| !name.is_empty() && matches!(condition, Condition::Forbidden(_)));
        let mut unreachable: BTreeSet<Name> = forbidden.map(|(name, _)| name.clone()).collect();
        if unreachable.is_empty() || !watches().any(|(_, condition)| *condition == Condition::Up) {
            return BTreeSet::new();
        }
        for (name, _) in watches().filter(|(_, condition)| matches!(condition, Condition::Starting | Condition::Up)) {
            unreachable.remove(name);
        }
        unreachable
    }
}

impl State {
    fn is_in(&self, namespaces: &BTreeSet<Name>) -> bool {
        self.namespace.as_ref().is_some_and(|namespace| namespaces.contains(namespace))
    }
}

impl WatchHealth {
    /// Makes the watch one of those that decide whether a namespace is unreachable. `None` means the whole cluster.
    pub fn in_namespace(self, namespace: Option<Name>) -> Self {
        self.change(|state| state.namespace = Some(namespace.unwrap_or_default()));
        self
    }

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
        if matches!(self.set(Condition::Up), Condition::Failing(_) | Condition::Forbidden(_) | Condition::Missing) {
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
        self.fail(cause, Condition::Failing);
    }

    /// Like [`Self::failing`], for a request that has failed.
    pub fn failing_with(&self, error: &Error) {
        let condition = if error.is_missing_right() { Condition::Forbidden } else { Condition::Failing };
        self.fail(&format!("{error}{}", error.advice()), condition);
    }

    fn fail(&self, cause: &str, condition: fn(String) -> Condition) {
        self.health.errors.with_label_values(&[&self.resource]).inc();
        if self.set(condition(cause.into())) != condition(cause.into()) {
            tracing::warn!(resource = self.resource, cause, "cannot watch; will keep trying");
        }
    }

    /// Sets the condition and returns the previous one.
    fn set(&self, condition: Condition) -> Condition {
        let (differs, previous) =
            self.change(|state| (state.condition != condition, std::mem::replace(&mut state.condition, condition)));
        if differs {
            self.health.review_namespaces();
        }
        previous
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let States { by_resource, unreachable, .. } = &mut *self.health.states.lock();
        let states = by_resource.entry(self.resource.clone()).or_default();
        let result = change(states.entry(self.id).or_default());
        self.health.update_metrics(&self.resource, states, unreachable);
        result
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        let States { by_resource, unreachable, .. } = &mut *self.health.states.lock();
        if let Some(states) = by_resource.get_mut(&self.resource) {
            states.remove(&self.id);
            self.health.update_metrics(&self.resource, states, unreachable);
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus::Opts;

    use super::*;

    #[test]
    fn only_a_namespace_that_refuses_every_watch_is_excused_and_only_while_another_works() {
        let gauge = || IntGaugeVec::new(Opts::new("gauge", "help"), &["resource"]).unwrap();
        let errors = IntCounterVec::new(Opts::new("errors", "help"), &["resource"]).unwrap();
        let health = Health::new(gauge(), gauge(), errors);
        let watches = |namespace: &str| {
            ["configmaps", "deployments"].map(|resource| health.register(resource).in_namespace(Some(namespace.into())))
        };
        let (kept, gone) = (watches("kept"), watches("gone"));
        let refusal = Error::refused(403, br#"{"message": "it is forbidden: User cannot list"}"#, None, false);
        let run = |watch: &WatchHealth| {
            watch.synced();
            watch.up();
        };
        let seen = || {
            (health.readiness().is_ok(), health.count_unreachable(), health.up.with_label_values(&["configmaps"]).get())
        };

        kept.iter().chain(&gone).for_each(|watch| watch.failing_with(&refusal));
        assert_eq!(seen(), (false, 0, 0), "the install has no rights at all");
        run(&gone[1]);
        kept.iter().for_each(run);
        assert_eq!(seen(), (false, 0, 0), "one right is missing");
        gone[1].failing_with(&refusal);
        assert_eq!(seen(), (true, 1, 1));
        gone.iter().for_each(run);
        assert_eq!(seen(), (true, 0, 1));
    }
}
