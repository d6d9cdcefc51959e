//! The index holds all that bumper knows of the sources and the dependents, of who refers to whom, and of the bumps
//! that are owed.
//!
//! | To | Call | In |
//! |---|---|---|
//! | Feed it from a watch | `update_sources`, `update_dependents` | [`source_updates`], [`dependent_updates`] |
//! | Give it the pods that it asks for | `take_pod_watches`, `update_pods`, `update_mounts` | [`pod_updates`] |
//! | Tell it what is a copy | `update_copies` | [`copies`] |
//! | Tell it of a revision that is gone | `doubt_revision` | [`pins`] |
//! | Let bumps go that need a clearance | `apply` | [`clearances`] |
//! | Take work from it | `next_turn` and what follows | [`jobs`] |
//! | Read it | `status`, `present`, `dependents_of_origin` | [`status`], [`sources`], [`copies`] |
//!
//! Whenever something that concerns a dependent changes, the index decides afresh, updates the queue, and emits an
//! [`Event`]. It does not know who listens.

mod clearances;
mod context;
mod copies;
mod coverage;
mod dependent_updates;
mod downtime;
mod event;
mod jobs;
mod opt_outs;
mod origins;
mod outages;
mod outcomes;
mod pins;
mod pod_updates;
mod quota;
mod source_updates;
mod sources;
mod status;
mod tracked;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

pub use self::{
    clearances::{Cleared, Decisions, ForPins},
    copies::OriginDependent,
    event::{Event, LinkChange, SourceSeen},
    jobs::{Response, Step},
    pins::Errand,
    status::DependentStatus,
    write::{NotStored, Write},
};
use self::{
    context::Context, coverage::Coverage, downtime::Downtime, origins::Origins, outages::Outages, quota::Quota,
    tracked::Tracked,
};
use super::{
    clock::{Timers, WallClock},
    freshness::Tick,
    lookup::Lookup,
    pods::Pods,
    queue::Queue,
    store::{CachedKey, Sources, Store},
};
use crate::{
    base::object::Name,
    bump::model::{
        dependent::DependentKey,
        problem::Reason,
        watch_plan::{WatchId, WatchPlan},
    },
};

pub struct Index {
    watch_plan: Arc<WatchPlan>,
    clock: Tick,
    wall_clock: WallClock,
    timers: Timers<Timer>,
    sources: Sources,
    pods: Pods,
    /// How many staged rollouts need the pods of each dependent that has their change.
    soaking: BTreeMap<DependentKey, usize>,
    origins: Origins,
    dependents: BTreeMap<DependentKey, Box<Tracked>>,
    lookup: Lookup,
    /// What each namespace uses of its share of memory.
    quotas: BTreeMap<Name, Quota>,
    coverage: Coverage,
    outages: Outages,
    downtime: Downtime,
    queue: Queue,
    events: Vec<Event>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The dependent's outcome may change, one of its windows opens, or a revert can be forgotten.
    Wake(DependentKey),
    PodsChanged(DependentKey),
    StopWatchingPods(Name),
}

impl Index {
    pub(super) fn new(watch_plan: Arc<WatchPlan>, wall_clock: WallClock) -> Self {
        let stores = watch_plan.sources.map(|watch| Store::new(watch.content));
        let mut origins = Origins::default();
        origins.is_complete = watch_plan.config.copies.kinds().next().is_none();
        Self {
            clock: Tick::default(),
            wall_clock,
            timers: Timers::default(),
            sources: Sources { stores, digest_key: CachedKey::default(), stored_apart: [].into(), frozen: [].into() },
            pods: Pods::default(),
            soaking: BTreeMap::new(),
            origins,
            dependents: BTreeMap::new(),
            lookup: Lookup::default(),
            quotas: BTreeMap::new(),
            coverage: Coverage::default(),
            outages: Outages::default(),
            downtime: Downtime::new(&watch_plan),
            queue: Queue::new(watch_plan.config.rules.iter().map(|rule| rule.per_minute)),
            events: Vec::new(),
            watch_plan,
        }
    }

    pub fn watch_plan(&self) -> &WatchPlan {
        &self.watch_plan
    }

    pub fn wall_clock(&self) -> WallClock {
        self.wall_clock
    }

    pub(super) fn set_wall_clock(&mut self, wall_clock: WallClock) {
        self.wall_clock = wall_clock;
    }

    /// Returns a moment that is later than all that the index has seen.
    pub(super) fn tick(&mut self) -> Tick {
        self.clock.advance()
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub(super) fn run_next_timer(&mut self, now: Instant) {
        match self.timers.pop_due(now) {
            Some(Timer::Wake(key) | Timer::PodsChanged(key)) => self.reassess(&key, now),
            Some(Timer::StopWatchingPods(namespace)) => self.pods.stop_watching(&namespace),
            None => {}
        }
    }

    /// Emits every standing problem once more.
    pub(super) fn report_problems_again(&mut self, now: Instant) {
        let dependents = self.dependents.iter_mut();
        let with_problems = dependents.filter_map(|(key, it)| it.forget_reported_problems().then(|| key.clone()));
        for key in with_problems.collect::<Vec<_>>() {
            self.reassess(&key, now);
        }
    }

    /// Compares all of a dependent's sources afresh, and moves it to its place in the queue.
    fn reassess(&mut self, key: &DependentKey, now: Instant) {
        self.emit_change(key);
        let is_selected = self.is_selected(&key.namespace);
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        if !is_selected {
            tracked.deselect();
            // Selecting its namespace later is a change of the config, which bumps nothing.
            if self.coverage.synced.contains(&WatchId::Namespaces) {
                (tracked.history.unwatched_creation, tracked.awaits_other_records) = (None, false);
            }
            return self.reschedule(key, now);
        }
        let context =
            Context::new(&self.watch_plan, key, &self.sources, &self.pods, &self.outages, self.wall_clock, now);
        for problem in tracked.reassess(context) {
            if problem.reason == Reason::RolloutFailed {
                self.events.push(Event::ChangeFailed(key.clone()));
            }
            self.events.push(Event::problem(key, tracked.object_ref(&self.watch_plan, key), problem));
        }
        self.reschedule(key, now);
    }

    /// Moves a dependent to the place in the queue that follows from the last decision about it.
    fn reschedule(&mut self, key: &DependentKey, now: Instant) {
        for other in self.share_clearances(key).iter().filter(|other| *other != key) {
            self.reschedule(other, now);
        }
        let (pace, clock) = (self.queue.pace(key), self.wall_clock);
        if let Some(tracked) = self.dependents.get_mut(key) {
            tracked.note_hold(pace, clock, now);
        }
        let tracked = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace));
        self.queue.schedule(key, tracked.and_then(|tracked| tracked.queue_entry(pace, clock, now)));
        let windows =
            tracked.filter(|tracked| tracked.pending.is_some()).and_then(|tracked| tracked.dependent.windows.as_ref());
        let opening =
            windows.and_then(|windows| windows.next_opening(clock.time_at(now))).map(|time| clock.instant_at(time));
        let by_pods = tracked.into_iter().flat_map(|it| [it.outcome_changes_at(), it.history.departures.next_expiry()]);
        let steady =
            tracked.and_then(|it| it.summary.rotations.as_ref()?.wake_at).map(|time| clock.instant_at(time.into()));
        if let Some(wake_at) = by_pods.chain([opening, steady]).flatten().filter(|time| *time > now).min() {
            self.timers.set_no_later(Timer::Wake(key.clone()), wake_at);
        }
        self.update_pod_reader(key, now);
    }

    fn remove(&mut self, key: &DependentKey) -> Option<Box<Tracked>> {
        self.emit_change(key);
        let tracked = self.dependents.remove(key)?;
        self.lookup.remove(key, &tracked.dependent.references);
        self.queue.schedule(key, None);
        self.timers.set(Timer::Wake(key.clone()), None);
        Some(tracked)
    }

    fn emit_change(&mut self, key: &DependentKey) {
        if self.dependents.contains_key(key) {
            self.events.push(Event::DependentChanged(key.clone()));
        }
    }

    fn context<'a>(&'a self, key: &'a DependentKey, now: Instant) -> Context<'a> {
        Context::new(&self.watch_plan, key, &self.sources, &self.pods, &self.outages, self.wall_clock, now)
    }
}
