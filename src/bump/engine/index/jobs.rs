//! The index's side of a write: hand out a job, say what it takes, and take in the outcome.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::Index;
use crate::{
    base::object::{Object, ObjectRef, SourceKind},
    bump::{
        engine::{
            decide::{Assessment, Decision, LiveRead, decide},
            freshness::{SeenIn, Tick},
            patch::Patch,
            queue::{Job, Lane},
        },
        model::{
            dependent,
            dependent::{Dependent, DependentKey},
            record::StoredRecord,
            reference::Reference,
            source::MuteAnnotations,
        },
    },
};

/// What a job takes, as things stand.
pub enum Step {
    Done,
    Verify(LiveRead),
    Write(Write),
}

pub struct Write {
    pub dependent: ObjectRef,
    pub patch: Patch,
    /// When the first of the changes that it delivers was seen.
    pub seen: Option<Instant>,
}

/// One dependent, as metrics and reports see it.
pub struct Standing<'a> {
    pub key: &'a DependentKey,
    pub dependent: &'a Dependent,
    pub pending_since: Option<Instant>,
    pub missing: usize,
}

impl Index {
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    pub fn claim(&mut self, now: Instant) -> Option<Job> {
        self.queue.claim(now)
    }

    pub fn charge(&mut self, job: &Job, now: Instant) -> Duration {
        self.queue.charge(job.key.target.rule, now)
    }

    pub fn release(&mut self, job: &Job, now: Instant) {
        self.queue.release(&job.key);
        self.decide(&job.key, now);
    }

    pub fn assessment(&self, key: &DependentKey, now: Instant) -> Option<Assessment<'_>> {
        let tracked = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace))?;
        Some(decide(&tracked.facts(&self.watch_plan, key, &self.sources, now)))
    }

    pub fn dependent(&self, key: &DependentKey) -> Option<&Dependent> {
        Some(&self.dependents.get(key)?.dependent)
    }

    pub fn dependents(&self) -> impl Iterator<Item = (&DependentKey, &Dependent)> {
        self.dependents.iter().map(|(key, tracked)| (key, &tracked.dependent))
    }

    /// Of one of a reference's sources, if it exists.
    pub fn mute_annotations(&self, reference: &Reference, name: &str) -> Option<MuteAnnotations> {
        Some(self.sources.stores[reference.watch?].source(&reference.namespace, name)?.mute_annotations)
    }

    pub fn subject(&self, key: &DependentKey) -> Option<ObjectRef> {
        Some(self.dependents.get(key)?.subject(&self.watch_plan, key))
    }

    /// Decides again, so that a write always rests on the latest that is known.
    pub fn step(&self, job: &Job, now: Instant, time: Timestamp) -> Step {
        let key = &job.key;
        let Some((tracked, assessment)) = self.dependents.get(key).zip(self.assessment(key, now)) else {
            return Step::Done;
        };
        match &assessment.decision {
            Decision::Verify(doubts) => return doubts.first().cloned().map_or(Step::Done, Step::Verify),
            // A bump that came up during another job has yet to wait out its quiet and its pace.
            Decision::Bump if job.lane == Lane::Bump => {}
            Decision::Record if !tracked.is_contested(now) => {}
            _ => return Step::Done,
        }
        Step::Write(Write {
            dependent: tracked.subject(&self.watch_plan, key),
            patch: Patch::new(self.watch_plan.rule(key.target), &tracked.dependent, &key.namespace, &assessment, time),
            seen: tracked.pending.map(|pending| pending.first),
        })
    }

    /// Whether this doubt still stands in the way of the job.
    pub fn doubts(&self, job: &Job, doubt: &LiveRead, now: Instant) -> bool {
        matches!(self.assessment(&job.key, now), Some(Assessment { decision: Decision::Verify(doubts), .. }) if doubts.contains(doubt))
    }

    /// Takes in the reply to a write. It may be metadata alone, so the rest stays as it was.
    pub fn written(&mut self, key: &DependentKey, write: &Write, reply: &Object, began: Tick, now: Instant) {
        let Some(tracked) = self.dependents.get(key).filter(|it| *it.dependent.uid == *reply.uid()) else { return };
        let rule = self.watch_plan.rule(key.target);
        let counter = dependent::counter(rule, reply);
        let dependent = Dependent {
            resource_version: reply.resource_version().into(),
            counter: if write.patch.is_bump() { counter } else { tracked.dependent.counter },
            record: StoredRecord::read(reply.annotations().get(&rule.record_key), reply.uid()),
            ..tracked.dependent.clone()
        };
        // Where the watch was faster than the reply, its view is the fuller one.
        if reply.resource_version() != &*tracked.dependent.resource_version {
            self.put_dependent(key, Some(dependent), reply.version(), SeenIn::Read(began), now);
        }
        // Should a webhook have dropped the record, the bump must still not be repeated.
        if let Some(tracked) =
            self.dependents.get_mut(key).filter(|_| write.patch.is_bump() && counter == write.patch.record.count)
        {
            tracked.history.learn(&write.patch.record, self.clock.advance());
        }
    }

    /// Goes on as if a write had been made, so that a dry run reports each change once.
    pub fn pretend(&mut self, key: &DependentKey, write: &Write) {
        if let Some(tracked) = self.dependents.get_mut(key) {
            tracked.pretend(&write.patch, self.clock.advance());
        }
    }

    /// Whether a write whose reply never came is on the dependent after all.
    pub fn has_landed(&self, key: &DependentKey, write: &Write) -> bool {
        let (ours, known) = (&write.patch.record, self.dependents.get(key).map(|tracked| &tracked.history.known));
        known.is_some_and(|known| (known.basis, known.count, &known.last) == (ours.basis, ours.count, &ours.last))
    }

    /// A request sent at `began` found no such dependent.
    pub fn not_found(&mut self, key: &DependentKey, began: Tick) {
        if self.dependents.get(key).is_some_and(|tracked| tracked.freshness.stored < began) {
            self.remove(key);
        }
    }

    pub fn standings(&self) -> impl Iterator<Item = Standing<'_>> {
        let served = self
            .dependents
            .iter()
            .filter(|(key, it)| self.is_selected(&key.namespace) && !it.dependent.references.is_empty());
        served.map(|(key, tracked)| Standing {
            key,
            dependent: &tracked.dependent,
            pending_since: tracked.pending.map(|pending| pending.first),
            missing: tracked.missing,
        })
    }

    pub fn count_sources(&self, kind: SourceKind) -> usize {
        let watches = self.watch_plan.sources.iter().zip(&self.sources.stores);
        let stores: Vec<_> = watches.filter(|(watch, _)| watch.kind == kind).map(|(_, store)| store).collect();
        let distinct = |at: usize| {
            let earlier = &stores[..at];
            stores[at]
                .present()
                .filter(|(ns, name)| earlier.iter().all(|store| store.source(ns, name).is_none()))
                .count()
        };
        (0..stores.len()).map(distinct).sum()
    }
}
