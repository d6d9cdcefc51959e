//! How the index takes in the sources and the digest key.

use std::{collections::BTreeSet, time::Instant};

use super::{Context, Event, Index, SourceSeen, tracked::Tracked};
use crate::{
    base::{
        digest::DigestKey,
        object::{Name, Object, SourceKind, Update},
        pins::is_revision,
    },
    bump::{
        engine::{
            freshness::{SeenIn, Tick},
            lookup::Referrer,
            store::{CachedKey, Phase, SourceId, Store},
        },
        model::{
            dependent::DependentKey,
            hold::Clearance,
            source::Source,
            watch_plan::{SourceWatchId, WatchId},
        },
    },
};

impl Index {
    pub(in crate::bump::engine) fn update_sources(&mut self, watch: SourceWatchId, update: &Update, now: Instant) {
        let list_tick = self.begin_update(WatchId::Sources(watch), update);
        let store = &mut self.sources.stores[watch];
        match update {
            Update::Listed(object) | Update::Applied(object) | Update::Deleted(object)
                if is_revision(object) && store.get(object.namespace(), object.name()).is_none() => {}
            Update::Listed(object) => self.put_source(watch, object, true, SeenIn::Reply(list_tick), now),
            Update::Applied(object) => self.put_source(watch, object, true, SeenIn::Watch, now),
            Update::Deleted(object) => self.put_source(watch, object, false, SeenIn::Watch, now),
            Update::Synced(version) => {
                store.finish_list(list_tick, *version);
                self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
            }
            // Dependents stop waiting for this watch, and are served from their other sources.
            Update::Failed if store.phase == Phase::Loading => {
                store.phase = Phase::Failing;
                self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
            }
            Update::Failed | Update::Listing => {}
        }
        self.end_update(WatchId::Sources(watch), update);
    }

    /// Takes in the digest key, from a request that was sent at `sent_tick`. `None` means that it could not be read.
    pub fn update_digest_key(&mut self, key: Option<DigestKey>, sent_tick: Tick, now: Instant) {
        let cached = &mut self.sources.digest_key;
        match key {
            Some(_) if sent_tick > cached.read_tick => {
                let is_same = cached.key.as_ref().map(DigestKey::id) == key.as_ref().map(DigestKey::id);
                *cached = CachedKey { phase: Phase::Synced, key, read_tick: sent_tick };
                // Any record can ask for this read, so it must not cost a decision about every dependent.
                if is_same {
                    let waiting = self.dependents.iter().filter(|(_, tracked)| tracked.summary.must_read_key);
                    return self.reassess_and_charge_all(waiting.map(|(key, _)| key.clone()).collect::<Vec<_>>(), now);
                }
            }
            None if cached.phase == Phase::Loading => cached.phase = Phase::Failing,
            _ => return,
        }
        for watch in self.watch_plan.clone().watches_of(SourceKind::Secret) {
            self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
        }
        self.events.push(Event::CoverageChanged);
    }

    /// Caches a source. If it has changed, this decides afresh about each of its dependents.
    pub(super) fn put_source(
        &mut self,
        watch: SourceWatchId,
        object: &Object,
        exists: bool,
        seen_in: SeenIn,
        now: Instant,
    ) {
        let (namespace, name, version) = (object.namespace(), object.name(), object.version());
        let source_watch = &self.watch_plan.sources[watch];
        let has_seen_change =
            |other| self.store(other).get(namespace, name).is_some_and(|cached| cached.changed_version == version);
        let is_known_change = self.watch_plan.watches_of(source_watch.kind).any(has_seen_change);

        let moment = (self.clock.advance(), self.wall_clock.time_at(now).into());
        let store = &mut self.sources.stores[watch];
        let before = store.source(namespace, name).cloned();
        let view = (exists && !is_revision(object)).then(|| Source::reduce(object, source_watch.needs_keys));
        let differs = store.put(namespace, name, view, version, seen_in, moment);
        // A workload's record follows the version of each Secret, as that is all that its team can compare.
        let notes_versions = source_watch.kind == SourceKind::Secret && self.watch_plan.has_workloads();
        let has_changed = (differs || notes_versions) && store.phase == Phase::Synced;
        if store.get(namespace, name).is_none_or(|cached| cached.freshness.version == version) {
            let digest = |source: Option<&Source>| source.map(|source| source.digest(source_watch.content, None));
            let has_other_content = || digest(store.source(namespace, name)) != digest(before.as_ref());
            self.events.push(Event::SourceSeen(Box::new(SourceSeen {
                id: SourceId { watch, namespace: namespace.into(), name: name.into() },
                metadata: Object([("metadata", object.0["metadata"].clone())].into_iter().collect()),
                is_edited: has_changed && !is_known_change && has_other_content(),
                before,
            })));
        }
        if has_changed {
            self.reassess_source(watch, namespace, name, now);
        }
    }

    /// Compares one source again for each reference to it, and moves those dependents to their places in the queue.
    pub(super) fn reassess_source(&mut self, watch: SourceWatchId, namespace: &str, name: &str, now: Instant) {
        let name = Name::from(name);
        for Referrer { dependent: key, reference } in self.references_to(watch, namespace, &name) {
            let Some(tracked) = self.dependents.get_mut(&*key) else { continue };
            let context =
                Context::new(&self.watch_plan, &key, &self.sources, &self.pods, &self.outages, self.wall_clock, now);
            // The change may be the fix for a halt of another source.
            if tracked.cleared.clearance == Clearance::Halted {
                self.events.push(Event::DependentChanged(DependentKey::clone(&key)));
            }
            match tracked.reassess_source(context, reference, &name) {
                Some(()) => self.reschedule(&key, now),
                None => self.reassess(&key, now),
            }
        }
        self.events.push(Event::SourceCompared(SourceId { watch, namespace: namespace.into(), name }));
    }

    /// Lets the stores drop the tombstones of the sources that no record names.
    pub(super) fn purge_reads(&mut self) {
        for watch in self.sources.stores.ids_where(Store::has_unpurged_reads).collect::<Vec<_>>() {
            let store = &mut self.sources.stores[watch];
            let mut needed = BTreeSet::new();
            for tracked in self.dependents.values() {
                for reference in tracked.dependent.references.iter().filter(|it| it.watch == Some(watch)) {
                    let Some(entry) = tracked.history.baseline.refs.get(&reference.id) else { continue };
                    let recorded = entry
                        .seen
                        .and(reference.name())
                        .map(Name::from)
                        .into_iter()
                        .chain(entry.members.keys().cloned());
                    let absent = recorded.filter(|name| store.source(&reference.namespace, name).is_none());
                    needed.extend(absent.map(|name| (reference.namespace.clone(), name.clone())));
                }
            }
            store.purge_reads(&needed);
        }
    }

    /// The dependents that refer to any source of this watch.
    fn dependents_of_watch(&self, watch: SourceWatchId) -> Vec<DependentKey> {
        let uses_watch = |tracked: &Tracked| tracked.dependent.references.iter().any(|it| it.watch == Some(watch));
        self.dependents.iter().filter(|(_, tracked)| uses_watch(tracked)).map(|(key, _)| key.clone()).collect()
    }
}
