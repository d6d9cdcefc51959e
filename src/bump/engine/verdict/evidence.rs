//! What a dependent's status and its pods show of one change, at one time.
//!
//! Pods add evidence to the status. Where none are seen, the status decides alone.

use std::time::Duration;

use crate::{
    base::pins::Suffix,
    bump::{
        engine::pods::PodsOf,
        model::{
            delivery::PodRollout,
            dependent::Dependent,
            health::{Readiness, Replicas},
            pod::{Pod, Started},
            write_times::{Moment, Second},
        },
    },
    rule::{Rule, RuleId, health::Patience},
};

/// A pod that is not ready, and still exists this long after its grace period, is taken to be on a dead node.
const OVERDUE_AFTER: Duration = Duration::from_secs(30);

pub struct Evidence<'a> {
    pub rule: (RuleId, &'a Rule),
    pub patience: Patience,
    pub dependent: &'a Dependent,
    pub pods: &'a PodsOf<'a>,
    pub rollout: &'a PodRollout,
    /// The value to which the bump raised the counter. It is `None` for a change that came without a bump.
    pub bumped_to: Option<i64>,
    /// A pod that has started after this has the change.
    pub since: Moment,
    /// Whether the present pod template is known to be younger than the change.
    pub has_younger_template: bool,
    /// A status counts only if it has observed a later generation than this.
    pub generation: i64,
    /// Whether old pods could still be terminating, although the status has long stopped counting them.
    pub is_recent: bool,
    /// Says which required source or key does not exist, if one does not.
    pub lacks: &'a dyn Fn() -> Option<String>,
    /// For how long in all the dependent's watch has been down.
    pub unseen_for: Duration,
    pub now: Second,
}

impl<'a> Evidence<'a> {
    /// Whether the status says that the rollout of the present template has finished.
    ///
    /// `has_moved` is whether the status has been written anew, as a rule's `health.changed` asks.
    pub fn is_finished(&self, has_moved: bool) -> bool {
        let health = &self.dependent.health;
        self.has_new_status()
            && match health.replicas.as_deref() {
                Some(replicas) => {
                    replicas.old == 0 && replicas.updated.min(replicas.available) >= self.needed(replicas)
                }
                None => {
                    health.readiness == Readiness::Ready
                        && health.unobserved.is_none()
                        && (has_moved || !health.must_change())
                }
            }
    }

    /// Whether the status shows that the change has arrived at some time, as far as a status can.
    pub fn has_finished_once(&self) -> bool {
        let is_complete = self.is_called_complete() && self.dependent.health.unobserved.is_none();
        self.template_has_change() && (is_complete || self.is_finished(self.has_changed()))
    }

    pub fn is_called_complete(&self) -> bool {
        self.has_new_status() && self.dependent.health.replicas.as_ref().is_some_and(|replicas| replicas.is_complete)
    }

    /// Whether whoever reads only the status will find the change done. That lasts only for a Deployment, but a rollout
    /// that finished before bumper looked is not worth a write until its status says otherwise.
    pub fn shows_done(&self, was_finished: bool) -> bool {
        let lasts = self.is_called_complete() || (was_finished && !self.is_recent);
        lasts && self.has_finished_once() && self.dependent.has_template_of(self.rollout) && !self.is_taken_back()
    }

    /// Whether the rollout has finished, no old pod is left, and a pod is available with the change.
    pub fn has_arrived(&self, is_finished: bool) -> bool {
        if self.pods.all().is_empty() {
            return is_finished && self.template_has_change() && !self.pods.is_loading();
        }
        // The change does not wait for a later release, whose old pods have it too.
        let is_overtaken = !self.dependent.has_template_of(self.rollout)
            && self.dependent.health.replicas.as_deref().is_some_and(|it| it.available >= self.needed(it))
            && self.pods.live().all(|pod| self.surely_has_change(pod));
        (is_finished || is_overtaken)
            && self.old_pods().next().is_none()
            && self.is_steady()
            && self.new_pods().any(|pod| pod.is_available(self.now))
    }

    /// Whether no pod that the status counts as available has only just recovered from a crash.
    pub fn is_steady(&self) -> bool {
        self.new_pods().all(|pod| pod.available_at.is_none() || pod.is_available(self.now))
    }

    /// Whether the pod template has gone back to other pins. Its pods lack the change then, however late they start.
    pub fn has_lost_pins(&self) -> bool {
        self.template_has_pins() == Some(false)
    }

    /// Whether the pod template has gone back to one whose pods lack the change.
    pub fn is_undone(&self, is_finished: bool) -> bool {
        let has_old_pods = (self.pods.all().is_empty() && !self.pods.is_loading()) || self.old_pods().any(Pod::is_live);
        self.has_lost_pins()
            || !self.template_has_change()
                && if is_finished && self.dependent.health.is_current() {
                    has_old_pods
                } else {
                    self.is_taken_back() && self.dependent.has_template_of(self.rollout)
                }
    }

    /// Whether the status reports a failure that it did not report before the change.
    pub fn reports_failure(&self, has_moved: bool) -> bool {
        let is_new = has_moved || self.rollout.was != Readiness::Failed;
        self.dependent.health.readiness == Readiness::Failed && self.has_new_status() && is_new
    }

    pub fn has_changed(&self) -> bool {
        self.dependent.health.changed != self.rollout.changed
    }

    /// A number that rises with each step of the rollout.
    pub fn score(&self) -> i64 {
        if let Some(replicas) = &self.dependent.health.replicas {
            return i64::from(replicas.updated) + i64::from(replicas.available) - i64::from(replicas.old);
        }
        self.new_pods().map(|pod| 1 + i64::from(pod.is_available(self.now))).sum()
    }

    /// When a pod next counts differently, though nothing happens to it.
    pub fn next_change(&self) -> Option<Second> {
        let times =
            self.pods.all().iter().flat_map(|pod| [pod.available_at, pod.grace_end.map(|end| end.plus(OVERDUE_AFTER))]);
        times.flatten().filter(|time| *time > self.now).min()
    }

    /// The live pods that have the change.
    pub(super) fn new_pods(&self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.pods.live().filter(|pod| self.has_change(pod))
    }

    /// The pods that may still run without the change, also those that are terminating.
    pub fn old_pods(&self) -> impl Iterator<Item = &'a Pod> {
        let is_overdue = |pod: &Pod| {
            pod.available_at.is_none() && pod.grace_end.is_some_and(|end| end.plus(OVERDUE_AFTER) <= self.now)
        };
        self.pods.all().iter().copied().filter(move |pod| !pod.has_ended && !is_overdue(pod) && !self.has_change(pod))
    }

    /// Whether the pod was made from the template of the bump, or from a later one. That proof needs no clock.
    pub(super) fn has_counter(&self, pod: &Pod) -> Option<bool> {
        let ((id, rule), is_built_in) = (self.rule, self.dependent.pods.as_ref()?.ownership.is_built_in());
        let count =
            self.bumped_to.filter(|_| is_built_in && rule.counter_in_pods().is_some() && !self.is_taken_back())?;
        Some(pod.counters[id] >= count)
    }

    pub(super) fn has_new_status(&self) -> bool {
        // The record's own writes raise a Deployment's generation too, so it is that of the change that counts.
        let health = &self.dependent.health;
        health.has_observed(self.generation.saturating_add(1).min(health.generation))
    }

    fn surely_has_change(&self, pod: &Pod) -> bool {
        self.has_pins(pod)
            .unwrap_or_else(|| pod.started(self.since) == Started::After || self.has_counter(pod) == Some(true))
    }

    /// A pod from the very second of the change is taken to be new. If it is old, the status still counts it as that.
    fn has_change(&self, pod: &Pod) -> bool {
        let is_unsure =
            pod.started(self.since) == Started::Unsure && self.has_counter(pod).or(self.has_pins(pod)).is_none();
        self.surely_has_change(pod) || (is_unsure && pod.is_live() && self.template_has_change())
    }

    /// Whether each pod of the present template must have started after the change.
    pub(super) fn template_has_change(&self) -> bool {
        self.template_has_pins().unwrap_or_else(|| {
            self.has_younger_template
                || if self.bumped_to.is_some() {
                    !self.is_taken_back()
                } else {
                    self.dependent.has_template_of(self.rollout)
                }
        })
    }

    /// Returns `None` unless both the pod and the change are pinned.
    fn has_pins(&self, pod: &Pod) -> Option<bool> {
        let revisions = pod.revisions()?;
        self.names_change(pod.counters[self.rule.0], |suffix| revisions.contains(&suffix))
    }

    fn template_has_pins(&self) -> Option<bool> {
        let pins = self.dependent.pins()?;
        self.names_change(self.dependent.counter, |suffix| pins.has(suffix))
    }

    /// A release may have moved the pins on since, for keys that are not used. It keeps the bump's counter.
    fn names_change(&self, counter: i64, names: impl Fn(Suffix) -> bool) -> Option<bool> {
        let revisions = Some(&self.rollout.revisions).filter(|revisions| !revisions.is_empty())?;
        Some(self.bumped_to == Some(counter) || revisions.iter().copied().all(names))
    }

    fn is_taken_back(&self) -> bool {
        self.bumped_to.is_some_and(|count| self.dependent.counter < count)
    }

    /// A workload that was already short of pods need only be no shorter than it was.
    fn needed(&self, replicas: &Replicas) -> u32 {
        replicas.wanted.saturating_sub(self.rollout.short.unwrap_or(u32::MAX)).max(1)
    }
}
