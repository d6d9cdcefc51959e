//! What can be read of the dependents.

use std::time::{Duration, Instant};

use super::{Cleared, Index, outcomes::missing_requirement, tracked::Tracked};
use crate::{
    base::{
        copy_link::SourceKey,
        failure::Failure,
        news::Mention,
        object::{ObjectRef, Version},
    },
    bump::{
        engine::{
            decide::{Assessment, Decision},
            gate::{Gate, Pending},
            pods::PodsOf,
            store::SourceId,
            verdict::Outage,
        },
        model::{
            dependent::{Dependent, DependentKey},
            health::Readiness,
            outcome::Outcome,
            place::{Place, RolloutId},
            record::Record,
            write_times::Second,
        },
    },
    rule::Rule,
};

/// A view of one dependent in the index. It gives the same answers that the controller acts on.
#[derive(Clone, Copy)]
pub struct DependentStatus<'a> {
    pub key: &'a DependentKey,
    index: &'a Index,
    tracked: &'a Tracked,
}

impl<'a> DependentStatus<'a> {
    pub(super) fn new(index: &'a Index, key: &'a DependentKey, tracked: &'a Tracked) -> Self {
        Self { key, index, tracked }
    }

    pub fn rule(self) -> &'a Rule {
        self.index.watch_plan.rule(self.key.target)
    }

    pub fn dependent(self) -> &'a Dependent {
        &self.tracked.dependent
    }

    /// The newest record that was seen on it, with whatever has been found since to need no bump.
    pub fn record(self) -> &'a Record {
        &self.tracked.history.baseline
    }

    pub fn object_ref(self) -> ObjectRef {
        self.tracked.object_ref(&self.index.watch_plan, self.key)
    }

    pub fn mention(self) -> Mention {
        Mention { dependent: self.object_ref(), failure: self.failure().cloned() }
    }

    pub(super) fn unseen_for(self, now: Instant) -> Duration {
        self.index.context(self.key, now).unseen_for()
    }

    /// Says whether a bump is owed, and why.
    pub fn assess(self, now: Instant) -> Assessment<'a> {
        self.tracked.assess(self.index.context(self.key, now))
    }

    /// The outcome of the last change, if it has one. A rollback stays in view until a later change is under way or in trouble.
    pub fn outcome(self) -> Option<Outcome> {
        match self.judged_outcome() {
            None | Some(Outcome::Done) if self.record().rolled_back.is_some() => Some(Outcome::RolledBack),
            outcome => outcome,
        }
    }

    /// The outcome of the last change that it still has.
    pub(super) fn judged_outcome(self) -> Option<Outcome> {
        self.tracked.outcome(self.rule())
    }

    /// Why the last change has failed, or what keeps it from being done while it is rolling.
    pub fn obstacle(self) -> Option<&'a Failure> {
        match self.outcome() {
            Some(Outcome::RolledBack) => Some(&self.record().rolled_back.as_ref()?.cause),
            _ => self.tracked.history.judge()?.obstacle.as_ref(),
        }
    }

    pub fn failure(self) -> Option<&'a Failure> {
        self.obstacle().filter(|_| matches!(self.outcome(), Some(Outcome::Failed(_) | Outcome::RolledBack)))
    }

    /// Whether its last bump is about to be rolled back.
    pub fn awaits_rollback(self) -> bool {
        self.tracked.summary.awaits_rollback()
    }

    /// Whether a ConfigMap that it should have a pin for has none yet.
    pub fn lacks_pins(self) -> bool {
        self.tracked.summary.lacks_pins()
    }

    /// Whether its last change has failed, and a later pod template is under way that may mend that.
    pub fn is_retried(self) -> bool {
        self.tracked.history.judge().is_some_and(|judge| judge.is_retried)
    }

    /// Whether someone has given it another pod template since its last change.
    pub fn has_later_template(self) -> bool {
        let rollout = self.record().delivery().and_then(|change| change.rollout.as_deref());
        rollout.is_some_and(|rollout| !self.dependent().has_template_of(rollout))
    }

    /// Whether no change is unfinished on it, and it has as many available pods as its last change asks for.
    pub fn is_healthy(self) -> bool {
        let health = &self.dependent().health;
        let was_short = self.record().delivery().and_then(|change| change.rollout.as_ref()?.short).unwrap_or(0);
        let serves = health.replicas.as_ref().is_some_and(|it| it.wanted.min(it.available) > 0);
        match self.outcome() {
            Some(Outcome::Rolling | Outcome::Failed(_)) => false,
            Some(Outcome::Done) if serves => health.missing_pods() <= was_short,
            _ => health.readiness == Readiness::Ready,
        }
    }

    /// Whether an earlier change has broken it.
    pub fn is_harmed(self) -> bool {
        self.tracked.is_harmed()
    }

    pub fn pods(self) -> PodsOf<'a> {
        self.index.pods.of(self.key, self.dependent())
    }

    /// What is wrong with its pods at present, if they are being read.
    pub fn outage(self, now: Instant) -> Option<Outage> {
        Outage::of(&self.pods(), self.dependent().patience(self.rule()), self.index.wall_clock.time_at(now).into())
    }

    /// Says which source or key its pods cannot start without, if one is known not to exist.
    pub fn missing_requirement(self, now: Instant) -> Option<String> {
        missing_requirement(self.dependent(), self.index.context(self.key, now))
    }

    /// Whether someone else has lowered or removed the counter since the last bump.
    pub fn is_taken_back(self) -> bool {
        self.dependent().counter < self.record().count
            && !self.record().is_last_abandoned()
            && !self.tracked.has_dry_run_record
    }

    /// The sources that the last change was of.
    pub fn delivered_sources(self) -> Vec<SourceId> {
        self.tracked.delivered_sources(self.key)
    }

    /// The place in one staged rollout that its last bump has recorded.
    pub fn place_in(self, rollout: RolloutId) -> Option<Place> {
        let places = self.tracked.places();
        places.get(places.binary_search_by_key(&rollout, |place| place.rollout).ok()?).copied()
    }

    pub fn cleared(self) -> Cleared {
        self.tracked.cleared
    }

    /// The same object under each rule with `rollout` that covers it.
    pub fn under_staged_rules(self) -> impl Iterator<Item = Self> {
        let under_rules = self.index.keys_of_object(self.key).filter_map(move |key| self.index.status(&key));
        under_rules.filter(|it| it.dependent().needs_clearance)
    }

    pub fn owed_sources(self) -> impl Iterator<Item = SourceKey> {
        self.tracked.owed_sources()
    }

    /// Those of them that its next bump would deliver.
    pub fn sources_to_deliver(self) -> impl Iterator<Item = SourceKey> {
        self.tracked.sources_to_deliver()
    }

    /// Whether it is owed a change that is halted or paused, and whose pin can stay where it is.
    pub fn has_frozen_change(self) -> bool {
        self.tracked.summary.frozen().next().is_some()
    }

    /// Whether it is owed a change that was made after this version.
    pub fn is_owed_change_after(self, version: Version) -> bool {
        self.owed_sources().any(|source| self.index.cached(&source).is_some_and(|it| it.changed_version > version))
    }

    /// Whether it has an available pod.
    pub fn serves(self, now: Second) -> bool {
        let health = &self.dependent().health;
        match &health.replicas {
            Some(replicas) => replicas.available > 0,
            None => health.readiness == Readiness::Ready || self.pods().live().any(|pod| pod.is_available(now)),
        }
    }

    pub fn is_owed(self, source: &SourceKey) -> bool {
        self.tracked.owed_sources().any(|owed| owed == *source)
    }

    /// The wait of the bump that is owed, if one is.
    pub fn pending(self) -> Option<Pending> {
        self.tracked.pending
    }

    /// Whether a source whose change it is owed has `bumper.dev/pause`.
    pub fn has_paused_source(self) -> bool {
        self.tracked.summary.has_paused_source()
    }

    /// Whether a change is owed that someone else's release is about to deliver.
    pub fn awaits_release(self) -> bool {
        self.tracked.summary.awaits_release
    }

    /// Says whether the bump that is owed may go now. If none is owed, it answers for a change that is seen now.
    pub fn gate(self, now: Instant) -> Gate {
        self.tracked.gate(self.index.queue.pace(self.key), self.index.wall_clock, now)
    }

    /// When the oldest of the changes that the dependent is owed was seen.
    pub fn owed_since(self) -> Option<Instant> {
        self.tracked.pending.map(|pending| pending.first_change)
    }

    /// When the bump that is owed falls due, if it is not held.
    pub fn due_at(self) -> Option<Instant> {
        self.tracked.pending.map(|pending| pending.due_at(self.dependent()))
    }

    /// Whether it asks to be followed and is not, which `bumper status` shows as `not followed`.
    pub fn is_not_followed(self, now: Instant) -> bool {
        if self.dependent().is_followed() {
            matches!(self.tracked.decision(now), Decision::Skip(_))
        } else {
            !self.dependent().problems.is_empty()
        }
    }

    pub fn is_retrying(self) -> bool {
        self.tracked.is_retrying
    }

    /// How many of the sources that the dependent names do not exist.
    pub fn missing_sources(self) -> usize {
        self.tracked.summary.missing_sources()
    }
}

impl Index {
    /// Returns `None` for a dependent that is unknown, or in a namespace that is not selected.
    pub fn status(&self, key: &DependentKey) -> Option<DependentStatus<'_>> {
        let (key, tracked) = self.dependents.get_key_value(key)?;
        self.is_selected(&key.namespace).then_some(DependentStatus { key, index: self, tracked })
    }

    /// Every dependent in the selected namespaces.
    pub fn statuses(&self) -> impl Iterator<Item = DependentStatus<'_>> {
        let selected = self.dependents.iter().filter(|(key, _)| self.is_selected(&key.namespace));
        selected.map(|(key, tracked)| DependentStatus { key, index: self, tracked })
    }
}
