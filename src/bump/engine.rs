//! The logic of bumping. It is pure: the caller passes the time in, and does all I/O.
//!
//! An [`Engine`] has three parts. Anyone may read them, but every change goes through the engine.
//!
//! | Part | Owns | Reads |
//! |---|---|---|
//! | The [`index`] | The sources, the dependents and their pods, the bumps that they are owed, and the queue | Neither of the others |
//! | The rollouts, in [`staging`] | The staged rollouts and their ConfigRollouts. They say which bumps may go | The index |
//! | The announcer, in [`announce`] | Who edited what, near misses, and notifications. It says what to report | The index, and each plan's report |
//!
//! Whatever changes the index makes it emit events, which [`Engine::with_index`] passes on to the other two.

pub mod announce;
pub mod cause;
pub mod clock;
mod contest;
pub mod decide;
mod departures;
mod finding;
mod footprint;
pub mod freshness;
pub mod gate;
mod history;
pub mod index;
mod lookup;
mod mounts;
pub mod patch;
mod pin_memory;
pub mod pods;
pub mod queue;
mod releases;
pub mod staging;
pub mod store;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::{sync::Arc, time::Instant};

use self::{
    announce::{Announcer, Notice},
    clock::WallClock,
    freshness::Tick,
    index::{Index, NotStored, Response, Step},
    pods::PodWatch,
    queue::{Job, Turn},
    staging::{CheckRequest, RolloutRequest, RolloutResponse, Rollouts},
};
use crate::{
    base::{news::Receipt, object::Update},
    bump::model::{
        dependent::DependentKey,
        place::RolloutId,
        problem::Problem,
        watch_plan::{WatchId, WatchPlan},
    },
    rule::check::Reading,
};

pub struct Engine {
    index: Index,
    rollouts: Rollouts,
    announcer: Announcer,
}

impl Engine {
    pub fn new(watch_plan: Arc<WatchPlan>, wall_clock: WallClock) -> Self {
        Self {
            index: Index::new(watch_plan, wall_clock),
            rollouts: Rollouts::default(),
            announcer: Announcer::default(),
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn rollouts(&self) -> &Rollouts {
        &self.rollouts
    }

    /// What the owner of a dependent should fix, on the dependent itself and on its sources.
    pub fn problems(&self, key: &DependentKey) -> Vec<Problem> {
        self.index.status(key).map(|dependent| self.announcer.problems(&self.index, dependent)).unwrap_or_default()
    }

    /// Changes the index, and tells the other two parts what came of that.
    pub fn with_index<T>(&mut self, now: Instant, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index);
        self.pass_on_events(now);
        result
    }

    /// Takes in one update from one watch.
    pub fn update(&mut self, watch: WatchId, update: &Update, now: Instant) {
        if self.index.watch_plan().excludes(watch, update) {
            return;
        }
        match watch {
            WatchId::Sources(watch) => self.index.update_sources(watch, update, now),
            WatchId::Dependents(watch) => self.index.update_dependents(watch, update, now),
            WatchId::Namespaces => self.index.update_namespaces(update, now),
            WatchId::ConfigRollouts(watch) => {
                let tick = self.index.tick();
                self.rollouts.update(&self.index, watch, update, tick);
            }
        }
        self.pass_on_events(now);
    }

    /// Call this just before sending a request, and pass the tick back with the reply. The engine then knows that the
    /// reply is no older than anything that it had seen until now.
    pub fn begin_request(&mut self) -> Tick {
        self.index.tick()
    }

    /// Takes a fresh reading of the clocks, as the time of day can be set while bumper runs.
    pub fn set_wall_clock(&mut self, wall_clock: WallClock) {
        self.index.set_wall_clock(wall_clock);
    }

    /// Begins a job, which goes through this call and the next four. `index/jobs.rs` describes them.
    pub fn next_turn(&mut self, now: Instant) -> Option<Turn> {
        self.with_index(now, |index| index.next_turn(now))
    }

    pub fn claim(&mut self, turn: &Turn, now: Instant) -> Option<Job> {
        self.with_index(now, |index| index.claim(turn, now))
    }

    /// Says which request a job sends next. A bump takes its places from the rollouts, and its causes from the announcer.
    pub fn next_step(&mut self, job: &Job, now: Instant) -> Step {
        let step = self.index.next_step(job, now, |index, dependent, assessment| {
            (
                self.rollouts.places_for_bump(index, dependent, assessment, now),
                self.announcer.causes(index, dependent.key, assessment),
            )
        });
        self.pass_on_events(now);
        step
    }

    /// Takes in the response to a job's request. An error means that the job must be retried.
    pub fn hand_back(&mut self, job: &Job, sent_tick: Tick, response: Response, now: Instant) -> Result<(), NotStored> {
        self.with_index(now, |index| index.hand_back(job, sent_tick, response, now))
    }

    pub fn release(&mut self, job: &Job, now: Instant) {
        self.with_index(now, |index| index.release(job, now));
    }

    /// Takes the watches of pods that are to be started and stopped.
    pub fn take_pod_watches(&mut self) -> Vec<PodWatch> {
        self.index.take_pod_watches()
    }

    /// Takes the requests that keep the ConfigRollouts up to date.
    pub fn take_rollout_requests(&mut self) -> Vec<RolloutRequest> {
        self.rollouts.take_requests()
    }

    /// Returns whether the request has failed, as it also has if the reply lacks a part of what was written.
    pub fn hand_back_rollout(
        &mut self,
        request: &RolloutRequest,
        sent_tick: Tick,
        response: RolloutResponse,
        now: Instant,
    ) -> bool {
        let tick = self.index.tick();
        self.rollouts.hand_back(&self.index, request, response, (sent_tick, tick), now)
    }

    /// Takes the questions for Prometheus that have fallen due.
    pub fn take_check_requests(&mut self) -> Vec<CheckRequest> {
        self.rollouts.take_check_requests()
    }

    pub fn hand_back_check(&mut self, request: &CheckRequest, answer: Reading) {
        self.rollouts.take_answer(request, answer);
    }

    /// Takes in that a destination has accepted a message about a halt.
    pub fn note_announced(&mut self, Receipt { incident, id }: Receipt) {
        self.rollouts.note_announced(RolloutId(incident), id);
    }

    /// Takes what should become log lines, Events, metrics and notifications.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.announcer.take_notices()
    }

    /// When [`Self::run_timers`] will next have something to do.
    pub fn next_timer(&self) -> Option<Instant> {
        [self.index.next_timer(), self.rollouts.next_timer(), self.announcer.next_timer()].into_iter().flatten().min()
    }

    /// Does what has fallen due by the passing of time alone, the earliest first.
    pub fn run_timers(&mut self, now: Instant) {
        while let Some(due) = self.next_timer().filter(|due| *due <= now) {
            if self.index.next_timer() == Some(due) {
                self.with_index(now, |index| index.run_next_timer(now));
            } else if self.rollouts.next_timer() == Some(due) {
                self.plan_next_rollout(now);
            } else {
                self.announcer.run_next_timer(&self.index, now);
            }
        }
    }

    /// Like [`Self::run_timers`], for a standby or a command. They judge outcomes, but plan and announce nothing.
    pub fn run_index_timers(&mut self, now: Instant) {
        while self.index.next_timer().is_some_and(|due| due <= now) {
            self.with_index(now, |index| index.run_next_timer(now));
        }
    }

    /// A replica calls this when it begins to wait for the Lease.
    pub fn stand_by(&mut self) {
        self.rollouts.stand_by();
    }

    /// A replica calls this when it becomes the leader. It reports every standing problem, as a standby reports none, and
    /// lets no staged rollout go on from what was known before.
    pub fn take_over(&mut self, now: Instant) {
        self.rollouts.take_over();
        self.with_index(now, |index| {
            index.withdraw_clearances(now);
            index.report_problems_again(now);
        });
    }

    fn plan_next_rollout(&mut self, now: Instant) {
        let edit_since = |source: &_, version| self.announcer.edit_since(source, version);
        let Some((decisions, report)) = self.rollouts.plan_next(&self.index, &edit_since, now) else { return };
        self.with_index(now, |index| index.apply(decisions, now));
        self.announcer.on_plan(&self.index, &report, now);
    }

    fn pass_on_events(&mut self, now: Instant) {
        for event in self.index.take_events() {
            self.rollouts.on_event(&self.index, &event);
            self.announcer.on_event(&self.index, event, now);
        }
    }
}
