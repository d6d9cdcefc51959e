//! Staged rollouts: a change reaches its dependents step by step, and halts when too many fail.
//!
//! [`Rollouts`] has one [`rollout::Rollout`] for each rule and source that has had a change. Whenever an event of the
//! index concerns that source or one of its dependents, the rollout is planned afresh, in [`planning`]:
//!
//! 1. [`member`] says of each dependent whether it waits for the change or how it fares with it, and [`harm`] whether
//!    its pods suffer from it. [`checks`] adds what Prometheus says.
//! 2. [`begin`] begins a change, and [`halt`] halts it or ends a halt.
//! 3. [`step`] offers the places of the present step, and says whether that step has passed. [`approval`] can stop it.
//! 4. [`rollout`] runs those three, and [`counts`] and [`storage`] turn the result into a request.
//! 5. [`admission`] gives a dependent its clearance, which `gate` reads, once every rollout that it needs has made it an
//!    offer.
//!
//! | Rule in `docs/rollouts.md` | Where it is carried out |
//! |---|---|
//! | 1. Who can be a member, and in which order | `Member::role_before_bump` and `Rank` |
//! | 2. One that was down goes last | `Wait::UntilLast`, in `Member::wait` and `step::plan` |
//! | 3. All places at once, or none | [`admission`] |
//! | 4. A member that leaves | `Member::depart` and `Harm::make_final` |
//! | 5. Every step soaks | `Member::judge` and `step::plan` |
//! | 6. A pod that is early is evidence | `Harm::look_at` and `Member::role_with_change` |
//! | 7. A missing key halts first | `Member::lacks_key` |
//! | 8. A change is content | `Rollout::status_to_plan` and [`begin`] |
//! | 9. A revert is not staged | `Wait::Urgent`, in `Member::wait` |
//! | 10. The end of a halt | [`halt`] |

mod admission;
mod approval;
mod begin;
mod checks;
mod config_rollouts;
mod counts;
pub mod forecast;
mod halt;
mod harm;
mod history;
mod member;
mod planning;
mod questions;
mod rollout;
mod schedule;
mod situation;
mod state;
mod step;
pub mod storage;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

pub use self::{
    config_rollouts::{RolloutRequest, RolloutResponse},
    planning::PlanReport,
    questions::CheckRequest,
    situation::RolloutEvent,
};
use self::{
    rollout::{CopyNews, Rollout},
    schedule::Schedule,
};
use super::{
    freshness::Tick,
    index::{DependentStatus, Event, Index, LinkChange},
};
use crate::{
    base::copy_link::SourceKey,
    bump::model::{config_rollout, dependent::DependentKey, place::RolloutId, watch_plan::RolloutWatchId},
    rule::{Rule, RuleId},
};

#[derive(Default)]
pub struct Rollouts {
    by_id: BTreeMap<RolloutId, Planned>,
    /// The rollouts that each dependent is a member of.
    memberships: BTreeMap<DependentKey, BTreeSet<RolloutId>>,
    schedule: Schedule,
    /// When the latest list of each watch of ConfigRollouts was sent.
    list_ticks: BTreeMap<RolloutWatchId, Tick>,
    requests: Vec<RolloutRequest>,
    check_requests: Vec<CheckRequest>,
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
        rollouts.filter(|rollout| rollout.rule == rule && rollout.is_halted()).count()
    }

    /// Has every rollout that an event may concern planned afresh.
    pub(super) fn on_event(&mut self, index: &Index, event: &Event) {
        match event {
            Event::CoverageChanged => self.request_all_plans(),
            Event::SourceCompared(source) => _ = self.outdate_plans(index, &index.source_key(source)),
            Event::LinkChanged(link) => self.on_link(index, link),
            Event::DependentChanged(key) => {
                let ids: Vec<_> = self.memberships.get(key).into_iter().flatten().copied().collect();
                let dependent = index.status(key).filter(|it| it.dependent().needs_clearance);
                for source in dependent.into_iter().flat_map(DependentStatus::owed_sources) {
                    self.request_plan_of_origin(index, key.target.rule, &source);
                }
                for id in ids {
                    self.request_plan(id);
                }
            }
            _ => {}
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.schedule.next()
    }

    pub(super) fn stand_by(&mut self) {
        self.is_standby = true;
    }

    pub(super) fn take_over(&mut self) {
        self.is_standby = false;
        self.by_id.values_mut().for_each(|planned| planned.rollout.storage.distrust());
        self.request_all_plans();
    }

    fn request_all_plans(&mut self) {
        for (id, planned) in &mut self.by_id {
            planned.rollout.is_planned = false;
            self.schedule.request(*id, planned.not_before);
        }
    }

    fn on_link(&mut self, index: &Index, LinkChange { copy, origin, has_other_keys }: &LinkChange) {
        let (of_origin, of_copy) = (self.outdate_plans(index, origin), self.outdate_plans(index, copy));
        for (of_origin, of_copy) in of_origin.into_iter().zip(of_copy) {
            let is_released =
                of_copy != of_origin && of_origin.and_then(|id| self.rollout(id)).is_some_and(Rollout::is_halted);
            let news = [
                (of_origin, has_other_keys.then_some(CopyNews::OtherKeys)),
                (of_copy, is_released.then_some(CopyNews::ReleasedDuringHalt)),
            ];
            for (id, news) in news {
                if let Some(planned) = id.and_then(|id| self.by_id.get_mut(&id)) {
                    planned.rollout.copy_news = news.or(planned.rollout.copy_news);
                }
            }
        }
    }

    /// Withdraws the offers that rest on what a source held until now. Returns the rollout of its origin under each rule.
    fn outdate_plans(&mut self, index: &Index, source: &SourceKey) -> Vec<Option<RolloutId>> {
        let rules = index.watch_plan().config.rules.with_ids().filter(|(_, it)| it.rollout.is_some());
        let outdate = |(id, rule): (RuleId, &Rule)| {
            // A source that has become a copy may still have a rollout of its own.
            self.request_plan(config_rollout::id(&rule.name, source));
            let id = self.request_plan_of_origin(index, id, source)?;
            self.by_id.get_mut(&id)?.rollout.is_planned = false;
            Some(id)
        };
        rules.map(outdate).collect()
    }

    fn request_plan_of_origin(&mut self, index: &Index, rule: RuleId, source: &SourceKey) -> Option<RolloutId> {
        let origin = index.origin_of(source).filter(|_| !self.is_standby)?;
        let id = self.ensure(index, rule, origin);
        self.request_plan(id);
        Some(id)
    }

    fn request_plan(&mut self, id: RolloutId) {
        if let Some(planned) = self.by_id.get(&id) {
            self.schedule.request(id, planned.not_before);
        }
    }

    /// Returns the id of the rollout for this source, which is created if need be.
    fn ensure(&mut self, index: &Index, rule: RuleId, source: SourceKey) -> RolloutId {
        let id = config_rollout::id(&index.watch_plan().config.rules[rule].name, &source);
        let not_before = index.wall_clock().instant();
        self.by_id.entry(id).or_insert_with(|| Planned { rollout: Rollout::new(id, rule, source), not_before });
        id
    }

    fn rollout(&self, id: RolloutId) -> Option<&Rollout> {
        self.by_id.get(&id).map(|planned| &planned.rollout)
    }
}
