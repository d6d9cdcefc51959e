//! The index holds all that bumper knows of the sources and the dependents, and of who refers to whom.
//!
//! It has three kinds of caller, and a file for each:
//!
//! - The watches feed it through [`Index::update`], in [`updates`].
//! - The dispatcher and the writer take work from it, in [`jobs`].
//! - The metrics and the commands read it, in [`status`].
//!
//! Whenever something that concerns a dependent changes, the index decides afresh and updates the queue. It does no I/O
//! and reads no clock: the caller passes the time in, and collects what is to be reported with [`Index::take_notices`].

mod announcements;
mod candidates;
mod causes;
mod config_rollouts;
mod coverage;
mod downtime;
mod jobs;
mod near_misses;
mod opt_outs;
mod outcomes;
mod quota;
mod rollouts;
mod status;
mod tracked;
mod updates;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use self::{
    announcements::{Announcements, Subject},
    downtime::Downtime,
    near_misses::SourceProblems,
    quota::Quota,
    rollouts::Planned,
    tracked::{Context, Tracked},
};
pub use self::{
    causes::Cause,
    config_rollouts::{RolloutRequest, RolloutResponse},
    jobs::{NotStored, Response, Step},
    status::DependentStatus,
};
use super::{
    clock::{Timers, WallClock},
    edit_log::EditLog,
    freshness::Tick,
    lookup::Lookup,
    patch::Patch,
    queue::Queue,
    staging::{origins::Origins, rollout::RolloutEvent},
    store::{CachedKey, SourceId, Sources, Store},
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        edit::Edit,
        news::News,
        object::{Name, ObjectRef, SourceKind},
    },
    bump::model::{dependent::DependentKey, problem::Problem, watch_plan::WatchPlan, workload::template::Revision},
};

pub struct Index {
    watch_plan: Arc<WatchPlan>,
    clock: Tick,
    wall_clock: WallClock,
    timers: Timers<Timer>,
    sources: Sources,
    source_problems: BTreeMap<SourceId, SourceProblems>,
    dependents: BTreeMap<DependentKey, Box<Tracked>>,
    lookup: Lookup,
    /// What each namespace uses of its share of memory.
    quotas: BTreeMap<Name, Quota>,
    /// The namespaces that `namespaceSelector` matches, and when each was last seen.
    selected_namespaces: BTreeMap<Name, Tick>,
    /// When the latest list of each watch was sent.
    list_ticks: BTreeMap<WatchId, Tick>,
    /// The watches that have finished a list.
    synced: BTreeSet<WatchId>,
    /// The positions of the watches of dependents whose namespace is unreachable.
    unreachable: BTreeSet<usize>,
    downtime: Downtime,
    queue: Queue,
    /// The staged rollouts, by the id of their rule and source.
    rollouts: BTreeMap<Digest, Planned>,
    rollout_requests: Vec<RolloutRequest>,
    origins: Origins,
    /// A standby plans nothing, so it keeps only the rollouts that are stored.
    is_standby: bool,
    /// Who has changed what, for the sources whose changes may still be spreading.
    edit_logs: BTreeMap<SourceKey, EditLog>,
    /// How many of those logs were kept when they were last tidied.
    edit_logs_kept: usize,
    announcements: Announcements,
    notices: Vec<Notice>,
}

/// Names a watch. The number is its position among the watch plan's sources, dependents or ConfigRollouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchId {
    Sources(usize),
    Dependents(usize),
    Namespaces,
    ConfigRollouts(usize),
}

/// Something that the index must do at a later time.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The deadline of a dependent's rollout has come.
    Reassess(DependentKey),
    /// Dependents of the rule at this position have failed after a bump for this source.
    ReportFailures(usize, SourceId),
    WindowOpens(DependentKey),
    /// The staged rollout with this id is to be planned afresh.
    Plan(Digest),
    /// A source that the dependent's annotations name may have come or gone, or has been missing for long enough.
    MissingSources(DependentKey),
    /// This source may have near misses that are not yet reported.
    SourceProblems(SourceId),
    /// The time for gathering this message has ended.
    Announce(Subject),
    /// The dependents that have failed may be healthy again.
    AnnounceRecoveries,
}

/// A patch for one dependent, with what is needed to report it.
#[derive(Clone, Debug)]
pub struct Write {
    pub dependent: ObjectRef,
    pub patch: Patch,
    /// The pod template that the patch was made for.
    template: Option<Revision>,
    /// When the oldest of the changes that the patch delivers was seen.
    pub first_change: Option<Instant>,
    /// This is empty unless the patch is a bump.
    pub causes: Vec<Cause>,
}

/// Something that should become a log line, an Event or a metric.
#[derive(Debug)]
pub enum Notice {
    SourceChanged {
        kind: SourceKind,
        source: ObjectRef,
        dependents: usize,
        edit: Option<Edit>,
    },
    /// This is to be sent to the destination at this position in `notify`.
    Announce {
        destination: usize,
        news: News,
    },
    Problem {
        key: DependentKey,
        dependent: ObjectRef,
        problem: Problem,
    },
    /// A source that some dependent follows has a label or an annotation that cannot be used.
    SourceProblem {
        source: ObjectRef,
        problem: Problem,
    },
    /// These dependents have failed after a bump for this source, under the rule at this position.
    RolloutsFailed {
        rule: usize,
        source: ObjectRef,
        failed: Vec<ObjectRef>,
    },
    /// Something has happened to the staged rollout of this source, under the rule at this position.
    Rollout {
        rule: usize,
        source: ObjectRef,
        event: RolloutEvent<ObjectRef>,
    },
    /// The API server has stored this write.
    Written {
        key: DependentKey,
        write: Box<Write>,
    },
    /// A dry run has left this write out.
    WouldWrite {
        key: DependentKey,
        write: Box<Write>,
    },
    /// The API server stored a bump's record but not its counter. The retry will find the record stored and end,
    /// so the bump is lost.
    BumpSwallowed {
        key: DependentKey,
        dependent: ObjectRef,
        cause: NotStored,
    },
}

impl Index {
    pub fn new(watch_plan: Arc<WatchPlan>, wall_clock: WallClock) -> Self {
        let stores = watch_plan.sources.iter().map(|watch| Store::new(watch.content)).collect();
        let mut origins = Origins::default();
        origins.is_complete = watch_plan.config.copies.kinds().next().is_none();
        Self {
            clock: Tick::default(),
            wall_clock,
            timers: Timers::default(),
            sources: Sources { stores, digest_key: CachedKey::default(), stored_apart: BTreeSet::new() },
            source_problems: BTreeMap::new(),
            dependents: BTreeMap::new(),
            lookup: Lookup::default(),
            quotas: BTreeMap::new(),
            selected_namespaces: BTreeMap::new(),
            list_ticks: BTreeMap::new(),
            synced: BTreeSet::new(),
            unreachable: BTreeSet::new(),
            downtime: Downtime::new(watch_plan.dependents.len()),
            queue: Queue::new(watch_plan.config.rules.iter().map(|rule| rule.per_minute)),
            rollouts: BTreeMap::new(),
            rollout_requests: Vec::new(),
            origins,
            is_standby: false,
            edit_logs: BTreeMap::new(),
            edit_logs_kept: 0,
            announcements: Announcements::default(),
            notices: Vec::new(),
            watch_plan,
        }
    }

    /// Call this just before sending a request, and pass the tick back with the reply. The index then knows that the
    /// reply is no older than anything that it had seen until now.
    pub fn begin_request(&mut self) -> Tick {
        self.clock.advance()
    }

    /// Takes a fresh reading of the clocks, as the time of day can be set while bumper runs.
    pub fn set_wall_clock(&mut self, wall_clock: WallClock) {
        self.wall_clock = wall_clock;
    }

    /// When [`Self::run_timers`] will next have something to do.
    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.next()
    }

    /// Does what has fallen due by the passing of time alone.
    pub fn run_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Plan(id) => self.plan_rollout(id, now),
                Timer::MissingSources(key) => self.report_missing_sources(&key, now),
                Timer::SourceProblems(source) => self.report_source_problems(&source),
                Timer::Announce(subject) => self.finish_draft(&subject, now),
                Timer::AnnounceRecoveries => announcements::announce_recoveries(self, now),
                Timer::Reassess(key) | Timer::WindowOpens(key) => self.reassess(&key, now),
                Timer::ReportFailures(rule, source) => self.report_failures(rule, &source, now),
            }
        }
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// A replica calls this when it begins to wait for the Lease.
    pub fn stand_by(&mut self) {
        self.is_standby = true;
    }

    /// A replica calls this when it becomes the leader. It reports every standing problem, as a standby reports none, and
    /// lets no staged rollout go on from what was known before.
    pub fn take_over(&mut self, now: Instant) {
        self.is_standby = false;
        self.rollouts.values_mut().for_each(|planned| planned.rollout.take_over());
        self.restart_rollouts(now);
        let dependents = self.dependents.iter_mut();
        let with_problems = dependents.filter_map(|(key, it)| it.forget_reported_problems().then(|| key.clone()));
        for key in with_problems.collect::<Vec<_>>() {
            self.reassess(&key, now);
        }
    }

    /// Compares all of a dependent's sources afresh, and moves it to its place in the queue.
    fn reassess(&mut self, key: &DependentKey, now: Instant) {
        // This is for the rollouts that the dependent is about to leave, and the call below for those that it joins.
        self.request_plans_for(key);
        let is_selected = self.is_selected(&key.namespace);
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        if !is_selected {
            tracked.deselect();
            // Selecting its namespace later is a change of the config, which bumps nothing.
            if self.synced.contains(&WatchId::Namespaces) {
                (tracked.history.unwatched_creation, tracked.awaits_other_records) = (None, false);
            }
            return self.reschedule(key, now);
        }
        self.follow_outcome(key, now);
        self.look_for_near_misses(key, now);
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        for problem in tracked.reassess(Context::new(&self.watch_plan, key, &self.sources, self.wall_clock, now)) {
            let dependent = tracked.object_ref(&self.watch_plan, key);
            self.notices.push(Notice::Problem { key: key.clone(), dependent, problem });
        }
        self.request_plans_for(key);
        self.reschedule(key, now);
    }

    /// Moves a dependent to the place in the queue that follows from the last decision about it.
    fn reschedule(&mut self, key: &DependentKey, now: Instant) {
        let (pace, clock) = (self.queue.pace(key), self.wall_clock);
        if let Some(tracked) = self.dependents.get_mut(key) {
            tracked.note_hold(pace, clock, now);
        }
        let tracked = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace));
        self.queue.schedule(key, tracked.and_then(|tracked| tracked.queue_entry(pace, clock, now)));
        let windows =
            tracked.filter(|tracked| tracked.pending.is_some()).and_then(|tracked| tracked.dependent.windows.as_ref());
        if let Some(opening) = windows.and_then(|windows| windows.next_opening(clock.time_at(now))) {
            self.timers.set(Timer::WindowOpens(key.clone()), Some(clock.instant_at(opening)));
        }
    }

    fn remove(&mut self, key: &DependentKey) -> Option<Box<Tracked>> {
        self.request_plans_for(key);
        let tracked = self.dependents.remove(key)?;
        self.lookup.remove(key, &tracked.dependent.references);
        self.queue.schedule(key, None);
        self.timers.set(Timer::Reassess(key.clone()), None);
        self.timers.set(Timer::WindowOpens(key.clone()), None);
        self.timers.set(Timer::MissingSources(key.clone()), None);
        Some(tracked)
    }

    fn context<'a>(&'a self, key: &'a DependentKey, now: Instant) -> Context<'a> {
        Context::new(&self.watch_plan, key, &self.sources, self.wall_clock, now)
    }

    /// Whether `namespaceSelector` lets bumper serve this namespace. It does not apply to cluster-scoped dependents.
    fn is_selected(&self, namespace: &str) -> bool {
        let has_selector = self.watch_plan.config.namespace_selector.is_some();
        !has_selector || namespace.is_empty() || self.selected_namespaces.contains_key(namespace)
    }
}
