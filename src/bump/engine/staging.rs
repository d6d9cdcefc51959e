//! Staged rollouts: a change reaches its dependents step by step, and halts when too many fail.
//!
//! [`Rollouts`] has one [`rollout::Rollout`] for each rule and source that has had a change. Whenever an event of the
//! index concerns that source or one of its dependents, the rollout is planned afresh, in [`planning`]:
//!
//! 1. [`candidates`] describes each dependent of the source and of its copies, from what the index knows.
//! 2. [`standing`] says of each whether it is owed the change, or how it fares with it.
//! 3. [`plan`] says which of them may be bumped, and whether the step has passed.
//! 4. [`rollout`] turns that into the ConfigRollout's status, and [`storage`] into a request.
//! 5. Each dependent that is owed the change gets a clearance, which `gate` reads. None is let go before the API server
//!    has stored the step, so a restart repeats nothing.

pub mod candidates;
mod config_rollouts;
pub mod forecast;
pub mod plan;
mod planning;
pub mod rollout;
pub mod standing;
mod status;
pub mod storage;

use std::{collections::BTreeMap, time::Instant};

use self::rollout::Rollout;
pub use self::{
    config_rollouts::{RolloutRequest, RolloutResponse},
    planning::PlanReport,
};
use super::{
    clock::Timers,
    freshness::Tick,
    index::{DependentStatus, Event, Index, Participation},
};
use crate::{
    base::copy_link::SourceKey,
    bump::model::{
        config_rollout::{self, Phase},
        place::{Place, Role, RolloutId},
        watch_plan::RolloutWatchId,
    },
    rule::RuleId,
};

#[derive(Default)]
pub struct Rollouts {
    by_id: BTreeMap<RolloutId, Planned>,
    /// When each rollout is to be planned afresh.
    timers: Timers<RolloutId>,
    /// When the latest list of each watch of ConfigRollouts was sent.
    list_ticks: BTreeMap<RolloutWatchId, Tick>,
    requests: Vec<RolloutRequest>,
    /// A standby plans nothing, so it keeps only the rollouts that are stored.
    is_standby: bool,
}

/// A rollout, and when it may next be planned.
struct Planned {
    rollout: Rollout,
    not_before: Instant,
}

impl Rollouts {
    pub fn count_halted(&self, rule: RuleId) -> usize {
        let rollouts = self.by_id.values().map(|planned| &planned.rollout);
        rollouts.filter(|rollout| rollout.rule == rule && rollout.phase() == Some(Phase::Halted)).count()
    }

    /// Has every rollout that an event may concern planned afresh.
    pub(super) fn on_event(&mut self, index: &Index, event: &Event) {
        match event {
            Event::CoverageChanged => self.request_all_plans(),
            Event::SourceCompared(source) => self.request_plans_of_source(index, &index.source_key(source)),
            Event::CopiesChanged(source) => self.request_plans_of_source(index, source),
            // It may have left some rollouts, and joined others.
            Event::DependentChanged { key, earlier: Some(earlier) } => {
                let present = index.status(key).and_then(DependentStatus::participation);
                for participation in present.iter().chain([&**earlier]) {
                    self.request_plans_of_dependent(index, key.target.rule, participation);
                }
            }
            _ => {}
        }
    }

    /// The places that a bump of this dependent records. They are those that it has been cleared for, and those of its
    /// last bump whose rollouts go on.
    pub(super) fn places_for_bump(&self, dependent: DependentStatus<'_>) -> Vec<Place> {
        if !dependent.dependent().needs_clearance {
            return Vec::new();
        }
        let is_healthy = candidates::observed_health(dependent).is_healthy;
        let kept = dependent.places().iter().filter(|place| self.is_unfinished(place.rollout)).map(|place| {
            // A failure after this bump says nothing about a change whose step the dependent has already passed.
            let status = self.by_id.get(&place.rollout).and_then(|it| it.rollout.storage.status.as_ref());
            let has_passed = is_healthy && place.role.can_halt() && status.is_some_and(|it| place.step < it.step);
            Place { role: if has_passed { Role::Passed } else { place.role }, ..*place }
        });
        let mut places: Vec<_> = dependent.clearances().map(|cleared| cleared.place).chain(kept).collect();
        places.sort_by_key(|place| place.rollout);
        places.dedup_by_key(|place| place.rollout);
        places
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub(super) fn stand_by(&mut self) {
        self.is_standby = true;
    }

    pub(super) fn take_over(&mut self) {
        self.is_standby = false;
        self.by_id.values_mut().for_each(|planned| planned.rollout.take_over());
        self.request_all_plans();
    }

    fn request_all_plans(&mut self) {
        for (id, planned) in &self.by_id {
            self.timers.set_no_later(*id, planned.not_before);
        }
    }

    fn request_plans_of_dependent(
        &mut self,
        index: &Index,
        rule: RuleId,
        Participation { owed, places }: &Participation,
    ) {
        for source in owed {
            self.request_plans_under(index, rule, source);
        }
        for place in places {
            if self.is_unfinished(place.rollout) {
                self.request_plan(place.rollout);
            }
        }
    }

    fn request_plans_of_source(&mut self, index: &Index, source: &SourceKey) {
        for (rule, _) in index.watch_plan().config.rules.with_ids().filter(|(_, it)| it.rollout.is_some()) {
            self.request_plans_under(index, rule, source);
        }
    }

    /// Has the rollout of this source under one rule planned afresh, and that of its origin.
    fn request_plans_under(&mut self, index: &Index, rule: RuleId, source: &SourceKey) {
        self.request_plan(config_rollout::id(&index.watch_plan().config.rules[rule].name, source));
        if let Some(origin) = index.origin_of(source).filter(|_| !self.is_standby) {
            let id = self.ensure(index, rule, origin);
            self.request_plan(id);
        }
    }

    fn request_plan(&mut self, id: RolloutId) {
        if let Some(planned) = self.by_id.get(&id) {
            self.timers.set_no_later(id, planned.not_before);
        }
    }

    /// Returns the id of the rollout for this source, which is created if need be.
    fn ensure(&mut self, index: &Index, rule: RuleId, source: SourceKey) -> RolloutId {
        let id = config_rollout::id(&index.watch_plan().config.rules[rule].name, &source);
        let not_before = index.wall_clock().instant();
        self.by_id.entry(id).or_insert_with(|| Planned { rollout: Rollout::new(rule, source), not_before });
        id
    }

    fn is_unfinished(&self, id: RolloutId) -> bool {
        self.by_id.get(&id).and_then(|it| it.rollout.phase()).is_some_and(|phase| phase != Phase::Complete)
    }
}
