//! A rule's `health`, which says how to tell from a dependent's status whether it runs with a change.

use std::{num::NonZeroU32, time::Duration};

use serde::Deserialize;

use super::{Rule, condition::Condition, path::Path};
use crate::base::{duration::DurationSpec, object::Kind};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthRule {
    deadline: DurationSpec,
    restarts: NonZeroU32,
    /// A field that must differ from its value at the bump, before `ready` proves anything.
    pub changed: Option<Path>,
    /// The dependent is healthy if it meets all of these.
    pub ready: Vec<Condition>,
    /// The dependent has failed if it meets any of these.
    pub failed: Vec<Condition>,
}

/// How much a rollout may go through before it has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patience {
    /// How long it may make no progress.
    pub deadline: Duration,
    /// It has failed once each of its new pods has been restarted this often.
    pub restarts: NonZeroU32,
}

/// Whether it is one of the kinds of the `workloads` preset.
pub fn is_built_in(kind: &Kind) -> bool {
    HealthCheck::built_in(kind).is_some()
}

/// How the health of one kind is read.
#[derive(Clone, Copy)]
pub enum HealthCheck<'a> {
    Deployment,
    StatefulSet,
    DaemonSet,
    Conditions(&'a HealthRule),
}

impl HealthCheck<'_> {
    fn built_in(kind: &Kind) -> Option<Self> {
        match (kind.group(), &*kind.name) {
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "DaemonSet") => Some(Self::DaemonSet),
            _ => None,
        }
    }
}

impl Default for HealthRule {
    fn default() -> Self {
        Self {
            deadline: DurationSpec(Duration::from_mins(10)),
            restarts: NonZeroU32::MIN.saturating_add(1),
            changed: None,
            ready: Vec::new(),
            failed: Vec::new(),
        }
    }
}

impl HealthRule {
    pub fn patience(&self) -> Patience {
        Patience { deadline: self.deadline.0, restarts: self.restarts }
    }

    fn has_conditions(&self) -> bool {
        self.changed.is_some() || !self.ready.is_empty()
    }
}

impl Rule {
    /// Returns `None` for a kind whose status says nothing about a bump.
    pub fn health_check(&self, kind: &Kind) -> Option<HealthCheck<'_>> {
        if self.health.has_conditions() {
            return Some(HealthCheck::Conditions(&self.health));
        }
        HealthCheck::built_in(kind).filter(|_| self.writes_below(&["spec", "template"]))
    }

    /// Checks a `health` that the user has written. An error continues a sentence that begins with the rule's name.
    pub(super) fn check_health(&self) -> Result<(), String> {
        let health = &self.health;
        if health.deadline.0.is_zero() {
            return Err("has a `health.deadline` of 0s, by which every bump would fail".into());
        }
        if !health.has_conditions() && !health.failed.is_empty() {
            return Err("has `health.failed`, which needs `health.ready` too".into());
        }
        if self.kinds.iter().all(|kind| self.health_check(kind).is_none()) {
            return Err(
                "needs `health.ready`, as only Deployments, StatefulSets and DaemonSets whose pod template is \
                        bumped can do without"
                    .into(),
            );
        }
        let patches_more =
            self.patch.iter().filter_map(|patch| patch.as_object()).flatten().any(|(it, _)| it != "metadata");
        let raises_generation = self.counter.fields()[0] != "metadata" || patches_more;
        if health.has_conditions() && health.changed.is_none() && !raises_generation {
            return Err("needs `health.changed`: a counter in the metadata does not raise the generation, so nothing \
                        else would show that a status is newer than the bump"
                .into());
        }
        Ok(())
    }
}
