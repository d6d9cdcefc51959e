//! How the index takes in the dependents.

use std::time::Instant;

use super::{Event, Index, tracked::Tracked};
use crate::{
    base::object::{Name, Object, Update, Version},
    bump::{
        engine::freshness::SeenIn,
        model::{
            dependent::{Dependent, DependentKey},
            watch_plan::{DependentWatchId, Target, WatchId},
        },
    },
};

impl Index {
    pub(in crate::bump::engine) fn update_dependents(
        &mut self,
        position: DependentWatchId,
        update: &Update,
        now: Instant,
    ) {
        let list_tick = self.begin_update(WatchId::Dependents(position), update);
        let is_first_list = !self.coverage.synced.contains(&WatchId::Dependents(position));
        let watch_plan = self.watch_plan.clone();
        let watch = &watch_plan.dependents[position];
        for &target in &watch.targets {
            let key = |object| DependentKey::of(target, object);
            match update {
                Update::Listed(object) => {
                    let key = key(object);
                    self.update_dependent(&key, object, SeenIn::Reply(list_tick), now);
                    if is_first_list {
                        self.note_last_write(&key, object);
                    }
                }
                Update::Applied(object) => self.update_dependent(&key(object), object, SeenIn::Watch, now),
                Update::Deleted(object) => self.put_dependent(&key(object), None, object.version(), SeenIn::Watch, now),
                // A list reports no deletions, so whatever it lacked has been deleted.
                Update::Synced(_) => {
                    for key in self.keys_in(target, watch.scope.as_ref()) {
                        if self.dependents[&key].freshness.read_tick < list_tick {
                            self.forget(&key, now);
                        }
                    }
                }
                Update::Failed | Update::Listing => {}
            }
        }
        if is_first_list && matches!(update, Update::Synced(_) | Update::Failed) {
            self.end_first_list(position, now);
        }
        self.end_update(WatchId::Dependents(position), update);
    }

    /// Takes in one view of a dependent, under one rule.
    pub fn update_dependent(&mut self, key: &DependentKey, object: &Object, seen_in: SeenIn, now: Instant) {
        let patterns = &mut self.quotas.entry(key.namespace.clone()).or_default().patterns;
        let earlier = self.dependents.get(key).map_or(&[][..], |tracked| &tracked.dependent.references);
        let dependent = Dependent::read(&self.watch_plan, key, object, patterns, earlier).ok();
        self.put_dependent(key, dependent, object.version(), seen_in, now);
    }

    /// Caches a dependent, unless a later view is cached. `None` means that it is deleted, or that the rule does not
    /// apply to it.
    pub(super) fn put_dependent(
        &mut self,
        key: &DependentKey,
        dependent: Option<Dependent>,
        version: Version,
        seen_in: SeenIn,
        now: Instant,
    ) {
        self.cache_dependent(key, dependent, version, seen_in, now);
        self.admit_next_waiting(key, now);
    }

    fn cache_dependent(
        &mut self,
        key: &DependentKey,
        dependent: Option<Dependent>,
        version: Version,
        seen_in: SeenIn,
        now: Instant,
    ) {
        let tick = self.clock.advance();
        let mut freshness = self.dependents.get(key).map(|tracked| tracked.freshness).unwrap_or_default();
        if !freshness.admit(version, seen_in, tick) {
            let Some(tracked) = self.dependents.get_mut(key) else { return };
            tracked.freshness = freshness;
            // An outdated view can still show a record that another writer has since removed.
            let is_complete = |dependent: &&Dependent| !dependent.is_incomplete() && !tracked.dependent.is_incomplete();
            let record = dependent.as_ref().filter(is_complete).and_then(|dependent| dependent.record.record());
            // A forged basis can be the largest number, which then says nothing about order.
            let record = record.filter(|record| record.basis < Version(u64::MAX));
            if record.is_some_and(|record| tracked.history.take_if_newer(record, tick)) {
                self.reassess(key, now);
            }
            return;
        }

        let old = self.remove(key);
        if let (Some(old), Some(new)) = (&old, &dependent)
            && old.dependent.uid == new.uid
            && let Some(problem) = old.lost_opt_in(new, &key.namespace)
        {
            self.events.push(Event::problem(key, old.object_ref(&self.watch_plan, key), problem));
        }
        let Some(dependent) = dependent.filter(|dependent| !dependent.is_irrelevant()) else { return };
        self.lookup.insert(key, &dependent.references);
        // A lower version means that etcd was restored. What is remembered of the dependent then never happened.
        let mut old = old.filter(|old| old.dependent.uid == dependent.uid && old.freshness.version <= version);
        let refused = old.take_if(|old| old.dependent.no_room.is_some());
        let time = self.wall_clock.time_at(now).into();
        let tracked = match old {
            // What is known of an incomplete dependent's record must never become the baseline of a complete one.
            Some(mut tracked) if tracked.dependent.is_incomplete() == dependent.is_incomplete() => {
                tracked.advance(dependent, freshness, seen_in, (now, time));
                tracked
            }
            _ => {
                let mut tracked = Box::new(Tracked::new(dependent, freshness, seen_in, time));
                self.judge_creation(key, &mut tracked);
                tracked
            }
        };
        self.dependents.insert(key.clone(), tracked);
        self.reassess_and_charge(key, refused, now);
    }

    /// The dependents of one rule and kind, in one namespace or with `None` in all.
    pub(super) fn keys_in(&self, target: Target, namespace: Option<&Name>) -> Vec<DependentKey> {
        let first = DependentKey { target, namespace: namespace.cloned().unwrap_or_default(), name: Name::default() };
        let is_within = |key: &&DependentKey| key.target == target && namespace.is_none_or(|it| key.namespace == *it);
        self.dependents.range(first..).map(|(key, _)| key).take_while(is_within).cloned().collect()
    }
}
