//! The part of the index that one dependent's entry may read while it is being changed.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::outages::Outages;
use crate::{
    bump::{
        engine::{clock::WallClock, pods::Pods, store::Sources},
        model::{dependent::DependentKey, watch_plan::WatchPlan},
    },
    rule::Rule,
};

/// What a decision about a dependent needs from outside its own entry.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub watch_plan: &'a WatchPlan,
    pub key: &'a DependentKey,
    pub sources: &'a Sources,
    pub pods: &'a Pods,
    outages: &'a Outages,
    pub wall_clock: WallClock,
    pub now: Instant,
}

impl<'a> Context<'a> {
    pub fn new(
        watch_plan: &'a WatchPlan,
        key: &'a DependentKey,
        sources: &'a Sources,
        pods: &'a Pods,
        outages: &'a Outages,
        wall_clock: WallClock,
        now: Instant,
    ) -> Self {
        Self { watch_plan, key, sources, pods, outages, wall_clock, now }
    }

    pub fn rule(self) -> &'a Rule {
        self.watch_plan.rule(self.key.target)
    }

    pub fn time_of_day(self) -> Timestamp {
        self.wall_clock.time_at(self.now)
    }

    /// For how long in all the dependent's watch has been down.
    pub fn unseen_for(self) -> Duration {
        let watch = self.watch_plan.dependent_watch(self.key.target, &self.key.namespace);
        watch.map_or(Duration::ZERO, |watch| self.outages.total(watch, self.now))
    }
}
