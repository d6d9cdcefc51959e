//! What this process remembers of a dependent, beyond what the object itself says.
//!
//! It is safe to lose this in a restart. Without it bumper is less sure of what the pods have, and when unsure it bumps.

use std::sync::Arc;

use super::freshness::{SeenIn, Tick};
use crate::{
    base::object::{Name, Version},
    bump::model::{dependent::Dependent, record::Record},
};

#[derive(Clone, Debug)]
pub struct History {
    /// The newest record that was seen on the dependent, with whatever has been found since to need no bump.
    /// If another writer removes or rewinds the annotation, it is restored from this.
    pub baseline: Arc<Record>,
    /// When that record was first seen. A source that is read later cannot be older than the record says.
    pub record_seen_at: Tick,
    /// Someone else changed the pod template at this version of the dependent or later, which restarted the pods.
    pub restarted_at: Version,
    /// The references without which the pods cannot start, each with the version of the dependent that added it.
    awaited: Vec<(Name, Version)>,
    /// Whether the dependent's state came from the watch event that is being handled right now. Its version then says
    /// exactly when a new reference was added.
    pub is_fresh_event: bool,
}

impl History {
    pub fn new(dependent: &Dependent, seen_in: SeenIn, now: Tick) -> Self {
        let stored = dependent.record.record().cloned();
        let is_fresh_event = seen_in == SeenIn::Watch;
        let was_just_created = is_fresh_event && dependent.unobserved && stored.is_none();
        let awaited = required_references(dependent).filter(|_| was_just_created);
        Self {
            baseline: stored.unwrap_or_else(|| Arc::new(Record::empty(dependent.uid.clone()))),
            record_seen_at: now,
            restarted_at: Version(0),
            awaited: awaited.map(|id| (id.clone(), dependent.version())).collect(),
            is_fresh_event,
        }
    }

    /// Whether the pods began to wait for this reference's source while it was absent, as it was from `absent_since` on.
    pub fn pods_wait_for(&self, reference: &Name, absent_since: Version) -> bool {
        self.awaited.iter().any(|(id, added_at)| id == reference && absent_since <= *added_at)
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
            self.record_seen_at = now;
        }
        is_newer
    }

    /// Notes what has happened to the pod template between two states of the dependent.
    pub fn advance(&mut self, old: &Dependent, new: &Dependent, seen_in: SeenIn) {
        self.is_fresh_event = seen_in == SeenIn::Watch;
        self.awaited.retain(|(id, _)| required_references(new).any(|required| required == id));
        let pods_restart = new.template.zip(old.template).is_some_and(|(new, old)| new.restarts(old));
        if !pods_restart {
            return;
        }
        if self.is_fresh_event {
            self.restarted_at = new.version();
            let added = required_references(new).filter(|id| old.references.iter().all(|known| known.id != **id));
            self.awaited.extend(added.map(|id| (id.clone(), new.version())));
        } else {
            // A read shows only that the template changed at some time after the old state.
            self.restarted_at = old.version();
        }
    }
}

fn required_references(dependent: &Dependent) -> impl Iterator<Item = &Name> {
    dependent.references.iter().filter(|reference| reference.required).map(|reference| &reference.id)
}
