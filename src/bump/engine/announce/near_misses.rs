//! Warns of the mistakes that a dependent alone does not show: a source that its annotations name and that stays
//! missing, and a near miss on a source that it follows.
//!
//! Both Warnings are given by timers. A standby runs none, so it gives them once it leads.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Agenda, Timer, notice::Notice};
use crate::{
    base::object::{Name, Uid},
    bump::{
        engine::{
            index::{DependentStatus, Index, SourceSeen},
            lookup::Referrer,
            store::{Phase, SourceId},
        },
        model::{
            dependent::DependentKey,
            near_miss::{self, NearMiss},
            problem::{MAX_PROBLEMS, Problem},
            reference::Reference,
            watch_plan::SourceWatchId,
        },
    },
};

/// A release often creates a workload before its sources, so a source is reported only once it has been missing this long.
const MISSING_FOR: Duration = Duration::from_secs(30);
/// An apply reaches a source before its workloads, so they get this long to receive an annotation that it has got.
const MISPLACED_FOR: Duration = Duration::from_secs(30);
/// When sources come and go, a dependent's references are looked at only this often.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct NearMisses {
    on_sources: BTreeMap<SourceId, SourceProblems>,
    /// For each dependent whose annotations name a source that does not exist, its uid and those references.
    missing: BTreeMap<DependentKey, (Uid, Vec<Missing>)>,
}

/// The near misses on one source.
struct SourceProblems {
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
struct Missing {
    reference: Name,
    /// This is `None` once it has been reported.
    report_at: Option<Instant>,
}

impl NearMisses {
    pub(super) fn on_source(&mut self, index: &Index, seen: &SourceSeen, agenda: &mut Agenda, now: Instant) {
        let SourceSeen { id, metadata, .. } = seen;
        let misses = match index.store(id.watch).source(&id.namespace, &id.name) {
            Some(_) => near_miss::on_source(index.watch_plan(), index.watch_plan().sources[id.watch].kind, metadata),
            None => Vec::new(),
        };
        if misses.is_empty() {
            self.on_sources.remove(id);
            agenda.timers.set(Timer::SourceProblems(id.clone()), None);
        } else if self.on_sources.get(id).is_none_or(|known| *known.misses != *misses) {
            let known = SourceProblems { misses: misses.into(), reported: Vec::new() };
            agenda.timers.set(Timer::SourceProblems(id.clone()), Some(known.report_at(now)));
            self.on_sources.insert(id.clone(), known);
        }
    }

    /// Forgets the problems of the sources that a list has shown to be gone.
    pub(super) fn forget_deleted_sources(&mut self, index: &Index) {
        self.on_sources.retain(|id, _| index.store(id.watch).source(&id.namespace, &id.name).is_some());
    }

    /// Sets the timers for whatever there may be to report about a dependent's sources.
    pub(super) fn on_dependent(&mut self, index: &Index, key: &DependentKey, agenda: &mut Agenda, now: Instant) {
        let Some(dependent) = index.status(key) else {
            self.missing.remove(key);
            return agenda.timers.set(Timer::MissingSources(key.clone()), None);
        };
        for (_, id, known) in self.problems_of_sources(dependent) {
            if known.unreported().any(|(_, miss)| concerns(miss, dependent)) {
                agenda.timers.set_no_later(Timer::SourceProblems(id.clone()), known.report_at(now));
            }
        }
        if self.missing.contains_key(key) || missing_references(index, dependent).next().is_some() {
            agenda.timers.set_no_later(Timer::MissingSources(key.clone()), now);
        }
    }

    /// Has the dependents that name a source looked at again, if it may have come or gone.
    pub(super) fn recheck_missing(&self, index: &Index, source: &SourceId, agenda: &mut Agenda, now: Instant) {
        let is_gone = index.store(source.watch).source(&source.namespace, &source.name).is_none();
        if !is_gone && self.missing.is_empty() {
            return;
        }
        for Referrer { dependent: key, reference } in index.references_to(source.watch, &source.namespace, &source.name)
        {
            let reference = index.status(&key).and_then(|it| it.dependent().references.get(reference));
            let Some(reference) = reference.filter(|it| it.listed_in.is_some()) else { continue };
            let mut missing = self.missing.get(&*key).into_iter().flat_map(|(_, missing)| missing);
            if is_gone || missing.any(|missing| missing.reference == reference.id) {
                agenda.timers.set_no_later(Timer::MissingSources(DependentKey::clone(&key)), now + RECHECK_AFTER);
            }
        }
    }

    /// Reports each near miss on a source once, as soon as it concerns any of the source's dependents.
    pub(super) fn report_on_source(&mut self, index: &Index, id: &SourceId, agenda: &mut Agenda) {
        let Some(known) = self.on_sources.get_mut(id) else { return };
        let keys = index.dependents_of(id.watch, &id.namespace, &id.name);
        let matters = |miss| keys.iter().filter_map(|key| index.status(key)).any(|it| concerns(miss, it));
        let source = index.source_ref(&index.source_key(id));
        let notice = |miss: &NearMiss| Notice::SourceProblem { source: source.clone(), problem: miss.problem.clone() };
        let due = known.unreported().filter(|(_, miss)| matters(miss));
        let (positions, notices): (Vec<_>, Vec<_>) = due.map(|(position, miss)| (position, notice(miss))).unzip();
        agenda.notices.extend(notices);
        known.reported.extend(positions);
    }

    /// Notes which of a dependent's sources are missing, and reports those that have been for long enough.
    pub(super) fn report_missing(&mut self, index: &Index, key: &DependentKey, agenda: &mut Agenda, now: Instant) {
        let (earlier, Some(dependent)) = (self.missing.remove(key), index.status(key)) else { return };
        let uid = &dependent.dependent().uid;
        let earlier = earlier.filter(|(earlier_uid, _)| earlier_uid == uid).map(|(_, it)| it).unwrap_or_default();
        let mut missing = Vec::new();
        for (reference, problem) in missing_references(index, dependent) {
            let earlier = earlier.iter().find(|it| it.reference == reference.id);
            let mut report_at = earlier.map_or(Some(now + MISSING_FOR), |it| it.report_at);
            if report_at.take_if(|time| *time <= now).is_some() {
                agenda.notices.push(Notice::Problem { key: key.clone(), dependent: dependent.object_ref(), problem });
            }
            missing.push(Missing { reference: reference.id.clone(), report_at });
        }
        agenda.timers.set(Timer::MissingSources(key.clone()), missing.iter().filter_map(|it| it.report_at).min());
        if !missing.is_empty() {
            self.missing.insert(key.clone(), (uid.clone(), missing));
        }
    }

    /// Returns the problems of a dependent's sources as the commands show them, without a wait for missing ones.
    pub(super) fn of_sources(&self, index: &Index, dependent: DependentStatus<'_>) -> Vec<Problem> {
        let mut problems: Vec<_> = missing_references(index, dependent).map(|(_, problem)| problem).collect();
        let matters = |(.., known): &(_, _, &SourceProblems)| known.misses.iter().any(|it| concerns(it, dependent));
        for (reference, id, known) in self.problems_of_sources(dependent).filter(matters).take(MAX_PROBLEMS) {
            let label = reference.label(&id.name, &dependent.key.namespace);
            for miss in known.misses.iter().filter(|miss| concerns(miss, dependent)) {
                let problem = Problem::invalid(format!("on {label}, {}", miss.problem.note));
                // Several references can lead to one source.
                if !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
        }
        problems
    }

    fn problems_of_sources<'a>(
        &'a self,
        dependent: DependentStatus<'a>,
    ) -> impl Iterator<Item = (&'a Reference, &'a SourceId, &'a SourceProblems)> {
        let references = watched_references(dependent).filter(|_| !self.on_sources.is_empty());
        references.flat_map(|(watch, reference)| {
            let id = |name: &str| SourceId { watch, namespace: reference.namespace.clone(), name: name.into() };
            // Every name sorts between these two.
            let (first, last) = reference.name().map_or(("", "~"), |name| (name, name));
            let known = self.on_sources.range(id(first)..=id(last));
            known.filter(|(id, _)| reference.covers(&id.name)).map(move |(id, known)| (reference, id, known))
        })
    }
}

fn concerns(miss: &NearMiss, dependent: DependentStatus<'_>) -> bool {
    miss.concerns(&dependent.dependent().annotations)
}

fn watched_references(dependent: DependentStatus<'_>) -> impl Iterator<Item = (SourceWatchId, &Reference)> {
    dependent.dependent().references.iter().filter_map(|reference| Some((reference.watch?, reference)))
}

fn missing_references<'a>(
    index: &'a Index,
    dependent: DependentStatus<'a>,
) -> impl Iterator<Item = (&'a Reference, Problem)> {
    let missing = watched_references(dependent).filter_map(|(watch, reference)| {
        let (annotation, store) = (reference.listed_in?, index.store(watch));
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
