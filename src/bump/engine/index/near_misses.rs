//! Warns of the mistakes that a dependent alone does not show: a source that its annotations name and that stays
//! missing, and a near miss on a source that it follows.
//!
//! Both Warnings are given by timers. A standby runs none, so it gives them once it leads.

use std::time::{Duration, Instant};

use super::{Index, Notice, Timer};
use crate::{
    base::object::{Name, Object},
    bump::{
        engine::store::{Phase, SourceId},
        model::{
            dependent::DependentKey,
            near_miss::{self, NearMiss},
            problem::{MAX_PROBLEMS, Problem},
            reference::Reference,
        },
    },
};

/// A release often creates a workload before its sources, so a source is reported only once it has been missing this long.
const MISSING_FOR: Duration = Duration::from_secs(30);
/// An apply reaches a source before its workloads, so they get this long to receive an annotation that it has got.
const MISPLACED_FOR: Duration = Duration::from_secs(30);
/// When sources come and go, a dependent's references are looked at only this often.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

/// The near misses on one source. They are kept apart from the store, so a source that has none costs no memory.
pub(super) struct SourceProblems {
    misses: Box<[NearMiss]>,
    /// Holds the positions of the misses that have been reported.
    reported: Vec<usize>,
}

impl SourceProblems {
    fn unreported(&self) -> impl Iterator<Item = (usize, &NearMiss)> {
        self.misses.iter().enumerate().filter(|(position, _)| !self.reported.contains(position))
    }

    fn report_at(&self, now: Instant) -> Instant {
        if self.unreported().any(|(_, miss)| miss.misplaced.is_some()) { now + MISPLACED_FOR } else { now }
    }
}

/// A reference from an annotation, for which there is no source.
pub struct Missing {
    reference: Name,
    /// This is `None` once it has been reported.
    report_at: Option<Instant>,
}

impl Index {
    /// Looks for near misses on a source that has just been offered to its store.
    pub(super) fn note_source_problems(&mut self, watch: usize, object: &Object, now: Instant) {
        let cached = self.sources.stores[watch].get(object.namespace(), object.name());
        if cached.is_some_and(|cached| cached.freshness.version != object.version()) {
            return;
        }
        let id = SourceId { watch, namespace: object.namespace().into(), name: object.name().into() };
        let misses = match cached.and_then(|cached| cached.current.as_ref()) {
            Some(_) => near_miss::on_source(&self.watch_plan, self.watch_plan.sources[watch].kind, object),
            None => Vec::new(),
        };
        if misses.is_empty() {
            self.source_problems.remove(&id);
            self.timers.set(Timer::SourceProblems(id), None);
        } else if self.source_problems.get(&id).is_none_or(|known| *known.misses != *misses) {
            let known = SourceProblems { misses: misses.into(), reported: Vec::new() };
            self.timers.set(Timer::SourceProblems(id.clone()), Some(known.report_at(now)));
            self.source_problems.insert(id, known);
        }
    }

    /// Forgets the problems of the sources that a list has shown to be gone.
    pub(super) fn forget_problems_of_deleted_sources(&mut self) {
        let stores = &self.sources.stores;
        self.source_problems.retain(|id, _| stores[id.watch].source(&id.namespace, &id.name).is_some());
    }

    /// Sets the timers for whatever there may be to report about a dependent's sources.
    pub(super) fn look_for_near_misses(&mut self, key: &DependentKey, now: Instant) {
        let unreported = self
            .problems_of_sources(key)
            .filter(|(.., known)| known.unreported().any(|(_, miss)| self.concerns(miss, key)));
        for (id, time) in unreported.map(|(_, id, known)| (id.clone(), known.report_at(now))).collect::<Vec<_>>() {
            self.timers.set_no_later(Timer::SourceProblems(id), time);
        }
        let was_missing = self.dependents.get(key).is_some_and(|tracked| !tracked.missing.is_empty());
        if was_missing || self.missing_references(key).next().is_some() {
            self.timers.set_no_later(Timer::MissingSources(key.clone()), now);
        }
    }

    /// Has a dependent looked at again if the source of the reference at this position may have come or gone.
    pub(super) fn recheck_missing(&mut self, key: &DependentKey, position: usize, name: &str, now: Instant) {
        let Some(tracked) = self.dependents.get(key) else { return };
        let Some(reference) = tracked.dependent.references.get(position).filter(|it| it.listed_in.is_some()) else {
            return;
        };
        let was_missing = tracked.missing.iter().any(|missing| missing.reference == reference.id);
        if was_missing || self.source(reference, name).is_none() {
            self.timers.set_no_later(Timer::MissingSources(key.clone()), now + RECHECK_AFTER);
        }
    }

    /// Reports each near miss on a source once, as soon as it concerns any of the source's dependents.
    pub(super) fn report_source_problems(&mut self, id: &SourceId) {
        let Some(known) = self.source_problems.get(id) else { return };
        let dependents = self.dependents_of(id.watch, &id.namespace, &id.name);
        let source = self.source_ref_of(&self.source_key(id.watch, &id.namespace, &id.name));
        let due = known.unreported().filter(|(_, miss)| dependents.iter().any(|key| self.concerns(miss, key)));
        let notice = |miss: &NearMiss| Notice::SourceProblem { source: source.clone(), problem: miss.problem.clone() };
        let (positions, notices): (Vec<_>, Vec<_>) = due.map(|(position, miss)| (position, notice(miss))).unzip();
        self.notices.extend(notices);
        self.source_problems.entry(id.clone()).and_modify(|known| known.reported.extend(positions));
    }

    fn concerns(&self, miss: &NearMiss, key: &DependentKey) -> bool {
        self.dependents.get(key).is_some_and(|tracked| miss.concerns(&tracked.dependent.annotations))
    }

    /// Notes which of a dependent's sources are missing, and reports those that have been for long enough.
    pub(super) fn report_missing_sources(&mut self, key: &DependentKey, now: Instant) {
        let Some(tracked) = self.dependents.get(key) else { return };
        let (mut missing, mut notices) = (Vec::new(), Vec::new());
        for (reference, problem) in self.missing_references(key) {
            let earlier = tracked.missing.iter().find(|it| it.reference == reference.id);
            let mut report_at = earlier.map_or(Some(now + MISSING_FOR), |it| it.report_at);
            if report_at.take_if(|time| *time <= now).is_some() {
                let dependent = tracked.object_ref(&self.watch_plan, key);
                notices.push(Notice::Problem { key: key.clone(), dependent, problem });
            }
            missing.push(Missing { reference: reference.id.clone(), report_at });
        }
        self.notices.append(&mut notices);
        self.timers.set(Timer::MissingSources(key.clone()), missing.iter().filter_map(|it| it.report_at).min());
        if let Some(tracked) = self.dependents.get_mut(key) {
            tracked.missing = missing.into();
        }
    }

    /// Returns the problems of a dependent's sources as the commands show them, without a wait for missing ones.
    pub(super) fn near_misses(&self, key: &DependentKey) -> Vec<Problem> {
        let mut problems: Vec<_> = self.missing_references(key).map(|(_, problem)| problem).collect();
        let matters = |(.., known): &(_, _, &SourceProblems)| known.misses.iter().any(|it| self.concerns(it, key));
        for (reference, id, known) in self.problems_of_sources(key).filter(matters).take(MAX_PROBLEMS) {
            let label = reference.label(&id.name, &key.namespace);
            for miss in known.misses.iter().filter(|miss| self.concerns(miss, key)) {
                let problem = Problem::invalid(format!("on {label}, {}", miss.problem.note));
                // Several references can lead to one source.
                if !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
        }
        problems
    }

    /// The references of a dependent that is served, each with its watch.
    fn watched_references(&self, key: &DependentKey) -> impl Iterator<Item = (usize, &Reference)> {
        let tracked = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace));
        let references = tracked.into_iter().flat_map(|tracked| &tracked.dependent.references);
        references.filter_map(|reference| Some((reference.watch?, reference)))
    }

    fn missing_references(&self, key: &DependentKey) -> impl Iterator<Item = (&Reference, Problem)> {
        let missing = self.watched_references(key).filter_map(|(watch, reference)| {
            let (annotation, store) = (reference.listed_in?, &self.sources.stores[watch]);
            let exists = |name: &str| store.source(&reference.namespace, name).is_some();
            let has_source = match reference.name() {
                Some(name) => exists(name),
                None => store.names_in(&reference.namespace).any(|name| reference.covers(name) && exists(name)),
            };
            let is_missing = store.phase == Phase::Synced && !has_source;
            is_missing.then(|| (reference, Problem::missing(annotation, reference)))
        });
        missing.take(MAX_PROBLEMS)
    }

    fn problems_of_sources(
        &self,
        key: &DependentKey,
    ) -> impl Iterator<Item = (&Reference, &SourceId, &SourceProblems)> {
        let references = self.watched_references(key).filter(|_| !self.source_problems.is_empty());
        references.flat_map(|(watch, reference)| {
            let id = |name: &str| SourceId { watch, namespace: reference.namespace.clone(), name: name.into() };
            // Every name sorts between these two.
            let (first, last) = reference.name().map_or(("", "~"), |name| (name, name));
            let known = self.source_problems.range(id(first)..=id(last));
            known.filter(|(id, _)| reference.covers(&id.name)).map(move |(id, known)| (reference, id, known))
        })
    }
}
