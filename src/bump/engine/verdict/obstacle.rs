//! Finds out why a dependent does not run with a change.

use super::Evidence;
use crate::{
    base::failure::{Failure, FailureReason},
    bump::{
        engine::pods::PodsOf,
        model::{pod::Pod, write_times::Second},
    },
    rule::health::Patience,
};

impl Evidence<'_> {
    /// Returns the cause, if every pod that has tried to start with the change has crashed too often or lacks its config.
    /// With `created_after`, the older pods do not count.
    pub fn doom(&self, created_after: Option<Second>) -> Option<Failure> {
        let lacks = (self.lacks)();
        let mut first = None;
        for pod in self.new_pods().filter(|pod| Some(pod.created) > created_after) {
            let trouble = self.trouble_of(pod, lacks.as_deref());
            let is_doomed = trouble.as_ref().is_some_and(|trouble| match trouble.reason {
                FailureReason::Crashing => {
                    pod.restarts >= self.patience.restarts.get() && self.has_crashed_with_change(pod)
                }
                FailureReason::MissingConfig => pod.created >= self.since.time,
                _ => false,
            });
            if is_doomed {
                first = first.or(trouble);
            } else if !pod.starts.is_empty() {
                return None;
            }
        }
        first
    }

    /// What keeps the rollout from finishing. The first of these that is found explains the others.
    pub fn obstacle(&self) -> Option<Failure> {
        let (health, lacks) = (&self.dependent.health, (self.lacks)());
        let replicas = health.replicas.as_deref().filter(|_| self.has_new_status());
        let of_old_pod = |reason, pod: &Pod| Failure::new(reason, "").of_pod(&pod.name);

        let new_pod =
            self.new_pods().filter_map(|pod| self.trouble_of(pod, lacks.as_deref())).min_by_key(|it| it.reason);
        let stuck_pod = || {
            let mut unready = self.old_pods().filter(|pod| pod.is_live() && !pod.is_available(self.now));
            let pod = unready.next().filter(|_| replicas.is_some_and(|it| it.is_ordered))?;
            Some(of_old_pod(FailureReason::StuckPod, pod))
        };
        let refusal = || health.complaint.as_deref().filter(|it| !it.reason.blames_change()).cloned();
        let eviction = || {
            let mut ended = self.pods.all().iter().filter(|pod| pod.has_ended && pod.created >= self.since.time);
            ended.find_map(|pod| pod.trouble.as_deref().cloned()).filter(|_| health.missing_pods() > 0)
        };
        let terminating = || Some(of_old_pod(FailureReason::Terminating, self.old_pods().find(|pod| !pod.is_live())?));
        let not_created = || {
            let it = replicas.filter(|it| it.updated + it.old < it.wanted && it.ready >= it.updated + it.old)?;
            Some(Failure::new(FailureReason::NotCreated, &format!("{} of {} exist", it.updated + it.old, it.wanted)))
        };
        new_pod
            .or_else(stuck_pod)
            .or_else(refusal)
            .or_else(eviction)
            .or_else(terminating)
            .or_else(not_created)
            .or_else(|| health.complaint.as_deref().filter(|_| self.has_new_status()).cloned())
            .or_else(|| Some(of_old_pod(FailureReason::NoProgress, self.old_pods().next()?)))
    }

    /// A pod whose volume lacks a source or a key says so only in its Events, so bumper supplies that cause itself.
    fn trouble_of(&self, pod: &Pod, lacks: Option<&str>) -> Option<Failure> {
        let trouble = pod.trouble.as_deref().filter(|_| !pod.is_available(self.now))?;
        Some(match lacks {
            Some(lacks) if trouble.reason == FailureReason::NotStarted => {
                Failure::new(FailureReason::MissingConfig, lacks).of_pod(&pod.name)
            }
            _ => trouble.clone(),
        })
    }

    /// The restarts of a pod that is older than the change may all be due to earlier content. After a bump, its own pods tell.
    fn has_crashed_with_change(&self, pod: &Pod) -> bool {
        pod.created > self.since.time || self.has_counter(pod).unwrap_or(pod.crashed_run >= self.since.time)
    }
}

/// What is wrong with a workload's pods at present, whatever change they have.
pub struct Outage {
    pub cause: Failure,
    /// Whether no pod is available.
    pub is_total: bool,
    /// Whether every pod has crashed as often as fails a change.
    pub is_hopeless: bool,
}

impl Outage {
    pub fn of(pods: &PodsOf<'_>, patience: Patience, now: Second) -> Option<Self> {
        let unavailable = pods.live().filter(|pod| !pod.is_available(now));
        let cause = unavailable.filter_map(|pod| pod.trouble.as_deref()).min_by_key(|it| it.reason)?.clone();
        let is_total = !pods.live().any(|pod| pod.is_available(now));
        let keeps_crashing = |pod: &Pod| pod.restarts >= patience.restarts.get() && pod.available_at.is_none();
        Some(Self {
            is_hopeless: cause.reason == FailureReason::Crashing && pods.live().all(keeps_crashing),
            cause,
            is_total,
        })
    }
}
