//! What this process remembers of a dependent, beyond what the object itself says.
//!
//! Losing it is safe: without memory, bumper is unsure, and when unsure it bumps.

use std::sync::Arc;

use super::freshness::{SeenIn, Tick};
use crate::{
    base::object::{Name, Version},
    bump::model::{dependent::Dependent, record::Record},
};

#[derive(Clone, Debug)]
pub struct History {
    /// The newest record seen on the dependent, and all that it has been found to have since.
    /// It outlives a rival's rewinding of the annotation.
    pub known: Arc<Record>,
    /// When that record was first seen. A read that began later is no older than the record.
    pub known_since: Tick,
    /// A version at or before which someone else changed the pod template.
    pub restarted: Version,
    /// The references without which its pods cannot start, each with the version that brought it.
    pub awaited: Vec<(Name, Version)>,
    /// Whether the dependent is being decided on in the very event that gave it its state.
    pub live: bool,
}

impl History {
    pub fn new(dependent: &Dependent, seen_in: SeenIn, now: Tick) -> Self {
        let stored = dependent.record.record().cloned();
        let live = seen_in == SeenIn::Watch;
        let created = live && dependent.unobserved && stored.is_none();
        Self {
            known: stored.unwrap_or_else(|| Arc::new(Record::empty(dependent.uid.clone()))),
            known_since: now,
            restarted: Version(0),
            awaited: required(dependent).filter(|_| created).map(|id| (id.clone(), dependent.version())).collect(),
            live,
        }
    }

    /// Whether its pods have been waiting for a source that has been absent since `version`.
    pub fn awaits(&self, reference: &Name, version: Version) -> bool {
        self.awaited.iter().any(|(id, from)| id == reference && version <= *from)
    }

    /// Takes in a record of this dependent. Returns whether it was newer than the known one.
    pub fn learn(&mut self, record: &Arc<Record>, now: Tick) -> bool {
        // Past a forged basis that cannot grow, not even our own writes would count.
        let stuck = record.basis == Version(u64::MAX) && *record != self.known;
        let newer = record.uid == self.known.uid && (record.basis > self.known.basis || stuck);
        if newer {
            self.known = record.clone();
            self.known_since = now;
        }
        newer
    }

    /// Follows the dependent from one state to the next.
    pub fn follow(&mut self, old: &Dependent, new: &Dependent, seen_in: SeenIn) {
        self.live = seen_in == SeenIn::Watch;
        self.awaited.retain(|(id, _)| required(new).any(|other| other == id));
        if !new.template.zip(old.template).is_some_and(|(new, old)| new.restarts(old)) {
            return;
        }
        // A read says only that the template changed at some time after the old state.
        self.restarted = if self.live { new.version() } else { old.version() };
        if self.live {
            let added = required(new).filter(|id| old.references.iter().all(|other| other.id != **id));
            self.awaited.extend(added.map(|id| (id.clone(), new.version())));
        }
    }
}

fn required(dependent: &Dependent) -> impl Iterator<Item = &Name> {
    dependent.references.iter().filter(|reference| reference.required).map(|reference| &reference.id)
}
