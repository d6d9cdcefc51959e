//! What this process remembers of a dependent, beyond what the object itself says.
//!
//! A restart loses this. Without what it knew of the pods' restarts, bumper may bump once more than was needed. Without
//! a baseline that was not yet saved, it adopts the sources again, which is why that baseline is saved before a bump waits.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{
    departures::Departures,
    freshness::{SeenIn, Tick},
    pin_memory::PinMemory,
    releases::Releases,
    verdict::Judge,
};
use crate::{
    base::{
        digest::Digest,
        object::{Name, Version},
    },
    bump::model::{
        dependent::Dependent,
        outcome::Outcome,
        problem::Reason,
        record::Record,
        write_times::{Moment, Second},
    },
};

#[derive(Clone, Debug)]
pub struct History {
    /// The newest record that was seen on the dependent, with whatever has been found since to need no bump.
    /// If another writer removes or rewinds the annotation, it is restored from this.
    pub baseline: Arc<Record>,
    /// When that record was first seen. A source that is read later cannot be older than the record says.
    pub record_tick: Tick,
    pub releases: Releases,
    pub departures: Departures,
    /// This is set for a dependent with `pinning`.
    pub pins: Option<Box<PinMemory>>,
    /// This is set if the record has a change that can be judged.
    pub followed: Option<Box<Followed>>,
    /// The references without which the pods cannot start, each with the version of the dependent that added it.
    awaited: Vec<(Name, Version)>,
    /// Whether the dependent's state came from the watch event that is being handled right now. Its version then says
    /// exactly when a new reference was added. The first decision after the event clears this.
    pub is_handling_watch_event: bool,
    /// This is set if the dependent was created while no replica may have been watching.
    pub unwatched_creation: Option<UnwatchedCreation>,
}

#[derive(Clone, Copy, Debug)]
pub struct UnwatchedCreation {
    pub created: Second,
    /// The version at which the dependent was first seen. It may be well past that of its creation.
    pub first_version: Version,
    /// Whether the references that it had then have been adopted.
    pub is_adopted: bool,
    /// Whether it followed CSI volumes when a list first showed it, and the record has yet to note those.
    pub has_unnoted_mounts: bool,
}

/// What this process has seen and said of one change.
#[derive(Clone, Debug)]
pub struct Followed {
    /// The record's count, and the time and the content of the delivery. Together they tell it from any other.
    pub id: (i64, Timestamp, Option<Digest>),
    pub judge: Judge,
    /// Whether the counter had been taken back before this process saw the bump.
    pub was_taken_back: bool,
    /// The reason of the last Warning about it.
    pub warned: Option<Reason>,
}

impl History {
    pub fn new(dependent: &Dependent, seen_in: SeenIn, now: Tick, time: Second) -> Self {
        let stored = dependent.record.record().cloned();
        let is_handling_watch_event = seen_in == SeenIn::Watch;
        let no_controller_has_acted = dependent.health.observed_generation.is_none();
        let was_just_created = is_handling_watch_event && no_controller_has_acted && stored.is_none();
        let awaited = required_references(dependent).filter(|_| was_just_created);
        let created = was_just_created.then(|| Moment { time, version: dependent.version() });
        Self {
            baseline: stored.unwrap_or_else(|| Arc::new(Record::empty(dependent.uid.clone()))),
            record_tick: now,
            releases: Releases::new(dependent),
            departures: Departures::default(),
            pins: dependent.pinning.as_ref().map(|_| Box::new(PinMemory::new(dependent, created))),
            followed: None,
            awaited: awaited.map(|id| (id.clone(), dependent.version())).collect(),
            is_handling_watch_event,
            unwatched_creation: None,
        }
    }

    pub fn judge(&self) -> Option<&Judge> {
        self.followed.as_ref().map(|followed| &followed.judge)
    }

    /// Whether the last change has reached every pod, if there has been one.
    pub fn is_settled(&self) -> bool {
        self.judge().is_none_or(|judge| judge.outcome == Outcome::Done)
    }

    /// How many pods the dependent is short of, apart from those that an unfinished change has cost it.
    pub fn missing_pods(&self, dependent: &Dependent) -> u32 {
        let unfinished = self.baseline.delivery().filter(|_| !self.is_settled()).and_then(|it| it.rollout.as_ref());
        dependent.health.missing_pods().min(unfinished.and_then(|rollout| rollout.short).unwrap_or(u32::MAX))
    }

    /// Whether the pods began to wait for this reference's source while it was absent, as it was from `absent_since` on.
    pub fn pods_wait_for(&self, reference: &Name, absent_since: Version) -> bool {
        self.awaited.iter().any(|(id, added_version)| id == reference && absent_since <= *added_version)
    }

    /// Forgets that the pods wait for the sources that this record shows to have arrived.
    pub fn forget_arrived(&mut self, record: &Record) {
        let has_arrived = |id: &Name| record.refs.get(id).is_some_and(|it| it.seen.is_some() || !it.members.is_empty());
        self.awaited.retain(|(id, _)| !has_arrived(id));
    }

    /// Makes a record of this dependent the baseline if it is newer. Returns whether it was.
    pub fn take_if_newer(&mut self, record: &Arc<Record>, now: Tick) -> bool {
        // A forged basis can be the largest number. No later record could exceed it, not even one of ours.
        let is_at_maximum = record.basis == Version(u64::MAX) && *record != self.baseline;
        let is_newer = record.uid == self.baseline.uid && (record.basis > self.baseline.basis || is_at_maximum);
        if is_newer {
            self.baseline = record.clone();
            self.record_tick = now;
        }
        is_newer
    }

    /// Notes what has happened to the pod template between two states of the dependent.
    pub fn advance(&mut self, old: &Dependent, new: &Dependent, seen_in: SeenIn, time: Second) {
        self.is_handling_watch_event = seen_in == SeenIn::Watch;
        self.awaited.retain(|(id, _)| required_references(new).any(|required| required == id));
        let mut release = None;
        if let Some((from, to)) = old.template.zip(new.template).filter(|(from, to)| to.restarts(*from)) {
            // A read shows only that the template changed at some time after the old state.
            let since = if self.is_handling_watch_event { new.version() } else { old.version() };
            self.releases.begin(from.digest, to.digest, since);
            release = Some(Moment { time, version: since });
            if self.is_handling_watch_event {
                let added = required_references(new).filter(|id| old.references.iter().all(|known| known.id != **id));
                self.awaited.extend(added.map(|id| (id.clone(), new.version())));
            }
        }
        if !self.is_handling_watch_event && new.health.generation > old.health.generation.saturating_add(1) {
            self.releases.skip();
        }
        self.releases.observe(new);
        self.pins = new.pinning.as_ref().map(|_| self.pins.take().unwrap_or_default());
        if let Some(memory) = &mut self.pins {
            memory.advance(old, new, release, time);
        }
    }
}

fn required_references(dependent: &Dependent) -> impl Iterator<Item = &Name> {
    dependent.references.iter().filter(|reference| reference.required).map(|reference| &reference.id)
}
