//! How the index takes in what the watches report.

use std::{collections::BTreeSet, time::Instant};

use super::{
    Index, Notice, WatchId,
    tracked::{Context, Tracked},
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::DigestKey,
        object::{Name, Object, ObjectRef, SourceKind, Update, Version},
    },
    bump::{
        engine::{
            freshness::{SeenIn, Tick},
            lookup::Referrer,
            store::{CachedKey, Phase, Store},
        },
        model::{
            dependent::{Dependent, DependentKey},
            source::Source,
            watch_plan::Target,
        },
    },
};

impl Index {
    /// Takes in one update from one watch.
    pub fn update(&mut self, watch: WatchId, update: &Update, now: Instant) {
        if self.is_excluded(watch, update) {
            return;
        }
        if let Update::Listing = update {
            self.list_ticks.insert(watch, self.clock.advance());
        }
        self.purge_reads();
        let list_tick = self.list_ticks.get(&watch).copied().unwrap_or_default();
        match watch {
            WatchId::Sources(watch) => self.update_sources(watch, update, list_tick, now),
            WatchId::Dependents(watch) => self.update_dependents(watch, update, list_tick, now),
            WatchId::Namespaces => self.update_namespaces(update, list_tick, now),
            WatchId::ConfigRollouts(watch) => {
                let scope = self.watch_plan.config_rollouts[watch].clone();
                self.update_config_rollouts(scope.as_ref(), update, list_tick);
            }
        }
        if matches!(update, Update::Synced(_) | Update::Failed) {
            self.request_all_plans();
        }
        if matches!(update, Update::Synced(_)) && self.synced.insert(watch) && watch == WatchId::Namespaces {
            // Only now is it known which namespaces are left out.
            let left_out = self.dependents.keys().filter(|key| !self.is_selected(&key.namespace));
            for key in left_out.cloned().collect::<Vec<_>>() {
                self.reassess(&key, now);
            }
        }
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
        for watch in self.watches_of(SourceKind::Secret) {
            self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
        }
        self.request_all_plans();
    }

    /// Takes in one view of a dependent, under one rule.
    pub fn update_dependent(&mut self, key: &DependentKey, object: &Object, seen_in: SeenIn, now: Instant) {
        let patterns = &mut self.quotas.entry(key.namespace.clone()).or_default().patterns;
        let earlier = self.dependents.get(key).map_or(&[][..], |tracked| &tracked.dependent.references);
        let dependent = Dependent::read(&self.watch_plan, key, object, patterns, earlier).ok();
        self.put_dependent(key, dependent, object.version(), seen_in, now);
    }

    /// Lets the stores drop the tombstones of the sources that no record names.
    fn purge_reads(&mut self) {
        for (watch, store) in self.sources.stores.iter_mut().enumerate().filter(|(_, it)| it.has_unpurged_reads()) {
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

    fn update_sources(&mut self, watch: usize, update: &Update, list_tick: Tick, now: Instant) {
        let store = &mut self.sources.stores[watch];
        match update {
            Update::Listed(object) => self.put_source(watch, object, true, SeenIn::Reply(list_tick), now),
            Update::Applied(object) => self.put_source(watch, object, true, SeenIn::Watch, now),
            Update::Deleted(object) => self.put_source(watch, object, false, SeenIn::Watch, now),
            Update::Synced(version) => {
                store.finish_list(list_tick, *version);
                self.forget_problems_of_deleted_sources();
                self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
            }
            // Dependents stop waiting for this watch, and are served from their other sources.
            Update::Failed if store.phase == Phase::Loading => {
                store.phase = Phase::Failing;
                self.reassess_and_charge_all(self.dependents_of_watch(watch), now);
            }
            Update::Failed | Update::Listing => {}
        }
    }

    /// Caches a source. If it has changed, this decides afresh about each of its dependents.
    pub(super) fn put_source(&mut self, watch: usize, object: &Object, exists: bool, seen_in: SeenIn, now: Instant) {
        let (namespace, name, version) = (object.namespace(), object.name(), object.version());
        let (kind, content) = (self.watch_plan.sources[watch].kind, self.watch_plan.sources[watch].content);
        // Several watches with different selectors can carry one source. Only the first to see a change reports it.
        let has_seen_change =
            |store: &Store| store.get(namespace, name).is_some_and(|it| it.changed_version == version);
        let is_reported = self.watches_of(kind).into_iter().any(|other| has_seen_change(&self.sources.stores[other]));

        let store = &mut self.sources.stores[watch];
        let content_digest = |store: &Store| store.source(namespace, name).map(|source| source.digest(content, None));
        let (old_digest, before) = (content_digest(store), store.source(namespace, name).cloned());
        let needs_keys = self.watch_plan.sources[watch].needs_keys;
        let view = exists.then(|| Source::reduce(object, needs_keys));
        let differs = store.put(namespace, name, view, version, seen_in, self.clock.advance());
        self.note_source_problems(watch, object, now);
        let store = &self.sources.stores[watch];
        if !differs || store.phase != Phase::Synced {
            return;
        }
        if content_digest(store) != old_digest && !is_reported {
            self.log_edit(watch, before.as_ref(), object, now);
            self.report_change(watch, object);
        }
        self.reassess_source(watch, namespace, name, now);
    }

    /// Compares one source again for each reference to it, and moves those dependents to their places in the queue.
    pub(super) fn reassess_source(&mut self, watch: usize, namespace: &str, name: &str, now: Instant) {
        let name = Name::from(name);
        for Referrer { dependent: key, reference } in self.references_to(watch, namespace, &name) {
            self.recheck_missing(&key, reference, &name, now);
            let Some(tracked) = self.dependents.get_mut(&*key) else { continue };
            let context = Context::new(&self.watch_plan, &key, &self.sources, self.wall_clock, now);
            match tracked.reassess_source(context, reference, &name) {
                Some(()) => self.reschedule(&key, now),
                None => self.reassess(&key, now),
            }
        }
        for rule in self.staged_rules() {
            self.request_plan(rule, &self.source_key(watch, namespace, &name));
        }
    }

    pub(super) fn source_key(&self, watch: usize, namespace: &str, name: &str) -> SourceKey {
        SourceKey { kind: self.watch_plan.sources[watch].kind, namespace: namespace.into(), name: name.into() }
    }

    /// Looks up the references to a source of this watch, by its name or by a pattern or a selector.
    pub(super) fn references_to(&self, watch: usize, namespace: &str, name: &str) -> Vec<Referrer> {
        let leads_to_source = |Referrer { dependent, reference }: &Referrer| {
            let reference = self.dependents.get(&**dependent).and_then(|it| it.dependent.references.get(*reference));
            reference.is_some_and(|it| it.watch == Some(watch) && *it.namespace == *namespace && it.covers(name))
        };
        let references = self.lookup.candidates(watch, namespace, name).filter(leads_to_source);
        references.filter(|it| self.is_selected(&it.dependent.namespace)).collect()
    }

    /// The dependents that refer to any source of this watch.
    fn dependents_of_watch(&self, watch: usize) -> Vec<DependentKey> {
        let uses_watch = |tracked: &Tracked| tracked.dependent.references.iter().any(|it| it.watch == Some(watch));
        self.dependents.iter().filter(|(_, tracked)| uses_watch(tracked)).map(|(key, _)| key.clone()).collect()
    }

    /// The dependents that refer to a source of this watch.
    pub fn dependents_of(&self, watch: usize, namespace: &str, name: &str) -> BTreeSet<DependentKey> {
        self.references_to(watch, namespace, name).iter().map(|it| DependentKey::clone(&it.dependent)).collect()
    }

    fn report_change(&mut self, watch: usize, source: &Object) {
        let key = self.source_key(watch, source.namespace(), source.name());
        let (kind, edit) = (key.kind, self.edit_logs.get(&key).and_then(|log| log.last(key.kind)));
        let watches = self.watches_of(kind).into_iter();
        let keys = watches.flat_map(|watch| self.dependents_of(watch, source.namespace(), source.name()));
        // An object that several rules cover counts once.
        let uids: BTreeSet<_> = keys.map(|key| &self.dependents[&key].dependent.uid).collect();
        let (source, dependents) = (ObjectRef::of(kind.kind(), source), uids.len());
        self.notices.push(Notice::SourceChanged { kind, source, dependents, edit });
    }

    /// The positions of the watches that carry sources of this kind.
    pub(super) fn watches_of(&self, kind: SourceKind) -> Vec<usize> {
        let watches = self.watch_plan.sources.iter().enumerate();
        watches.filter(|(_, watch)| watch.kind == kind).map(|(position, _)| position).collect()
    }

    fn update_dependents(&mut self, position: usize, update: &Update, list_tick: Tick, now: Instant) {
        let watch_plan = self.watch_plan.clone();
        let watch = &watch_plan.dependents[position];
        for &target in &watch.targets {
            let key = |object| DependentKey::of(target, object);
            match update {
                Update::Listed(object) => {
                    let key = key(object);
                    self.update_dependent(&key, object, SeenIn::Reply(list_tick), now);
                    if !self.synced.contains(&WatchId::Dependents(position)) {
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
        if matches!(update, Update::Synced(_) | Update::Failed) {
            self.end_list(position, now);
        }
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
        self.hand_on_room(key, now);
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
            let dependent = old.object_ref(&self.watch_plan, key);
            self.notices.push(Notice::Problem { key: key.clone(), dependent, problem });
        }
        let Some(dependent) = dependent.filter(|dependent| !dependent.is_irrelevant()) else { return };
        self.lookup.insert(key, &dependent.references);
        // A lower version means that etcd was restored. What is remembered of the dependent then never happened.
        let mut old = old.filter(|old| old.dependent.uid == dependent.uid && old.freshness.version <= version);
        let refused = old.take_if(|old| old.dependent.no_room.is_some());
        let tracked = match old {
            // What is known of an incomplete dependent's record must never become the baseline of a complete one.
            Some(mut tracked) if tracked.dependent.is_incomplete() == dependent.is_incomplete() => {
                tracked.advance(dependent, freshness, seen_in, now);
                tracked
            }
            _ => {
                let mut tracked = Box::new(Tracked::new(dependent, freshness, seen_in));
                self.judge_creation(key, &mut tracked);
                tracked
            }
        };
        self.dependents.insert(key.clone(), tracked);
        self.reassess_and_charge(key, refused, now);
    }

    /// The dependents of one rule and kind, in one namespace or with `None` in all.
    fn keys_in(&self, target: Target, namespace: Option<&Name>) -> Vec<DependentKey> {
        let first = DependentKey { target, namespace: namespace.cloned().unwrap_or_default(), name: Name::default() };
        let is_within = |key: &&DependentKey| key.target == target && namespace.is_none_or(|it| key.namespace == *it);
        self.dependents.range(first..).map(|(key, _)| key).take_while(is_within).cloned().collect()
    }

    /// The watch of the namespaces has the `namespaceSelector`, so it reports only those that match.
    fn update_namespaces(&mut self, update: &Update, list_tick: Tick, now: Instant) {
        let selected = &mut self.selected_namespaces;
        let entered_or_left: Vec<Name> = match update {
            Update::Listed(object) | Update::Applied(object) => {
                let is_new = selected.insert(object.name().into(), self.clock.advance()).is_none();
                is_new.then(|| object.name().into()).into_iter().collect()
            }
            Update::Deleted(object) => selected.remove_entry(object.name()).into_iter().map(|(name, _)| name).collect(),
            Update::Synced(_) => selected.extract_if(.., |_, seen| *seen < list_tick).map(|(name, _)| name).collect(),
            Update::Failed | Update::Listing => return,
        };
        let targets: BTreeSet<_> = self.watch_plan.dependents.iter().flat_map(|it| &it.targets).copied().collect();
        for namespace in &entered_or_left {
            for &target in &targets {
                self.reassess_and_charge_all(self.keys_in(target, Some(namespace)), now);
            }
        }
    }
}
