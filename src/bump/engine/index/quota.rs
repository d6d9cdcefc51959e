//! Keeps each namespace within its share of memory.
//!
//! A dependent for which its namespace has no room is reduced to its identity and a `LimitExceeded` problem. Nothing is
//! written to it, so its record still shows what it is owed. Once there is room it is read again, and served.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{Event, Index, tracked::Tracked};
use crate::bump::{
    engine::{
        footprint::footprint,
        freshness::{SeenIn, Tick},
    },
    model::{
        dependent::DependentKey,
        pattern::Patterns,
        room::{MAX_BYTES_TO_ADMIT, MAX_BYTES_TO_KEEP, NoRoom},
    },
};

/// What the dependents of one namespace use, under all rules together.
#[derive(Default)]
pub struct Quota {
    pub patterns: Patterns,
    /// For each dependent, the bytes that it is charged, or why it is not served.
    charges: BTreeMap<DependentKey, Result<usize, NoRoom>>,
    used_bytes: usize,
    /// The dependents that are not served, in the order in which they are let in: the smallest first.
    waiting: BTreeSet<(NoRoom, DependentKey)>,
    /// The one of them that is being read again. They go one at a time, so that room for one costs only one read.
    invited: Option<DependentKey>,
}

impl Quota {
    /// Charges a dependent what it needs now, in place of what it was charged before.
    fn charge(&mut self, key: &DependentKey, needs: Result<usize, NoRoom>) -> Result<(), NoRoom> {
        let was_served = matches!(self.charges.get(key), Some(Ok(_)));
        let limit = if was_served { MAX_BYTES_TO_KEEP } else { MAX_BYTES_TO_ADMIT };
        self.release(key);
        let charge = match needs {
            Ok(bytes) if self.used_bytes + bytes > limit => Err(NoRoom::ForBytes(bytes)),
            other => other,
        };
        match charge {
            Ok(bytes) => self.used_bytes += bytes,
            Err(no_room) => _ = self.waiting.insert((no_room, key.clone())),
        }
        self.charges.insert(key.clone(), charge);
        charge.map(drop)
    }

    fn release(&mut self, key: &DependentKey) {
        match self.charges.remove(key) {
            Some(Ok(bytes)) => self.used_bytes -= bytes,
            Some(Err(no_room)) => _ = self.waiting.remove(&(no_room, key.clone())),
            None => {}
        }
        self.invited.take_if(|invited| invited == key);
    }

    /// Picks a waiting dependent for which there is room now.
    fn invite(&mut self) -> Option<DependentKey> {
        if self.invited.is_some() {
            return None;
        }
        let first = if self.patterns.has_room() { NoRoom::ForPatterns } else { NoRoom::ForBytes(0) };
        let (no_room, key) = self.waiting.range((first, DependentKey::default())..).next()?;
        if matches!(no_room, NoRoom::ForBytes(bytes) if self.used_bytes + bytes > MAX_BYTES_TO_ADMIT) {
            return None;
        }
        self.invited = Some(key.clone());
        self.invited.clone()
    }
}

impl Index {
    /// Decides afresh about a dependent, and charges its namespace for it. The decision comes first, because adopting
    /// the members of a pattern or a selector takes memory too.
    ///
    /// `refused` is the dependent's earlier entry, if there was no room for it then. That remembers what was reported.
    pub(super) fn reassess_and_charge(&mut self, key: &DependentKey, refused: Option<Box<Tracked>>, now: Instant) {
        let earlier_events = self.events.len();
        self.reassess(key, now);
        let Some(tracked) = self.dependents.get(key) else { return };
        let needs = match tracked.dependent.no_room {
            Some(no_room) => Err(no_room),
            None => Ok(footprint(&tracked.dependent, &tracked.history.baseline)),
        };
        let Err(no_room) = self.quotas.entry(key.namespace.clone()).or_default().charge(key, needs) else { return };

        // Its only problem is now that there is no room for it.
        self.events.extract_if(earlier_events.., |event| matches!(event, Event::Problem(..))).for_each(drop);
        let Some(tracked) = self.remove(key) else { return };
        let (mut dependent, freshness) = (tracked.dependent, tracked.freshness);
        dependent.refuse(no_room);
        let (seen_in, time) = (SeenIn::Reply(Tick::default()), self.wall_clock.time_at(now).into());
        let tracked = match refused {
            Some(mut refused) => {
                refused.advance(dependent, freshness, seen_in, (now, time));
                refused
            }
            None => Box::new(Tracked::new(dependent, freshness, seen_in, time)),
        };
        self.dependents.insert(key.clone(), tracked);
        self.reassess(key, now);
    }

    /// Does the same for dependents that have not changed themselves, but may now adopt sources.
    pub(super) fn reassess_and_charge_all(&mut self, keys: impl IntoIterator<Item = DependentKey>, now: Instant) {
        for key in keys {
            if self.dependents.get(&key).is_some_and(|tracked| tracked.dependent.no_room.is_some()) {
                self.reassess(&key, now);
            } else {
                self.reassess_and_charge(&key, None, now);
                self.admit_next_waiting(&key, now);
            }
        }
    }

    /// Frees whatever a dependent no longer uses, and has a waiting one read again if it now fits.
    pub(super) fn admit_next_waiting(&mut self, key: &DependentKey, now: Instant) {
        self.update_pod_reader(key, now);
        let Some(quota) = self.quotas.get_mut(&key.namespace) else { return };
        if !self.dependents.contains_key(key) {
            quota.release(key);
        }
        quota.patterns.drop_unused();
        if quota.charges.is_empty() {
            self.quotas.remove(&key.namespace);
        } else if let Some(invited) = quota.invite()
            && let Some(tracked) = self.dependents.get_mut(&invited)
        {
            tracked.dependent.must_be_read = true;
            self.reassess(&invited, now);
        }
    }

    /// Forgets a dependent that has been deleted.
    pub(super) fn forget(&mut self, key: &DependentKey, now: Instant) {
        self.remove(key);
        self.admit_next_waiting(key, now);
    }
}
