//! The index: all that is known of sources and dependents, and who refers to whom.
//!
//! Updates go in; jobs and notices come out. After every call, each dependent's place in the
//! queue follows from a fresh decision. The caller supplies the time and does the I/O.

mod jobs;
mod tracked;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

pub use self::jobs::{Step, Write};
use self::tracked::Tracked;
use super::{
    decide::decide,
    freshness::{SeenIn, Tick},
    lookup::Lookup,
    queue::Queue,
    store::{KeyState, Phase, Sources, Store},
};
use crate::{
    base::{
        digest::DigestKey,
        object::{Name, Object, ObjectRef, SourceKind, Update, Version},
    },
    bump::model::{
        dependent::{Dependent, DependentKey},
        problem::Problem,
        source::Source,
        watch_plan::{Target, WatchPlan},
    },
};

pub struct Index {
    watch_plan: Arc<WatchPlan>,
    clock: Tick,
    sources: Sources,
    dependents: BTreeMap<DependentKey, Box<Tracked>>,
    lookup: Lookup,
    /// The namespaces that `namespaceSelector` matches, each with the time that it was last seen.
    selected: BTreeMap<Name, Tick>,
    /// When the current list of each watch began.
    lists: BTreeMap<WatchId, Tick>,
    queue: Queue,
    notices: Vec<Notice>,
}

/// A watch, by its position in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchId {
    Sources(usize),
    Dependents(usize),
    Namespaces,
}

/// Something to tell the operator.
#[derive(Debug)]
pub enum Notice {
    Changed { kind: SourceKind, source: ObjectRef, dependents: usize },
    Problem { key: DependentKey, dependent: ObjectRef, problem: Problem },
}

impl Index {
    pub fn new(watch_plan: Arc<WatchPlan>) -> Self {
        Self {
            clock: Tick::default(),
            sources: Sources {
                stores: watch_plan.sources.iter().map(|_| Store::default()).collect(),
                key: KeyState::default(),
            },
            dependents: BTreeMap::new(),
            lookup: Lookup::default(),
            selected: BTreeMap::new(),
            lists: BTreeMap::new(),
            queue: Queue::new(watch_plan.config.rules.iter().map(|rule| rule.per_minute)),
            notices: Vec::new(),
            watch_plan,
        }
    }

    /// Call this before sending a request, to get the [`SeenIn`] of its answer.
    pub fn begin_read(&mut self) -> Tick {
        self.clock.advance()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn update(&mut self, watch: WatchId, update: &Update, now: Instant) {
        if let Update::Listing = update {
            self.lists.insert(watch, self.clock.advance());
        }
        let began = self.lists.get(&watch).copied().unwrap_or_default();
        match watch {
            WatchId::Sources(watch) => self.update_sources(watch, update, began, now),
            WatchId::Dependents(watch) => self.update_dependents(watch, update, began, now),
            WatchId::Namespaces => self.update_namespaces(update, began, now),
        }
    }

    fn update_sources(&mut self, watch: usize, update: &Update, began: Tick, now: Instant) {
        let store = &mut self.sources.stores[watch];
        match update {
            Update::Listed(object) => self.put_source(watch, object, true, SeenIn::Read(began), now),
            Update::Applied(object) => self.put_source(watch, object, true, SeenIn::Watch, now),
            Update::Deleted(object) => self.put_source(watch, object, false, SeenIn::Watch, now),
            Update::Synced(version) => {
                store.finish_list(began, *version);
                self.decide_all(self.lookup.of_feed(watch), now);
            }
            Update::Failed if store.phase == Phase::Loading => {
                store.phase = Phase::Failing;
                self.decide_all(self.lookup.of_feed(watch), now);
            }
            Update::Failed | Update::Listing => {}
        }
    }

    fn put_source(&mut self, watch: usize, object: &Object, exists: bool, seen_in: SeenIn, now: Instant) {
        let (namespace, name, version) = (object.namespace(), object.name(), object.version());
        let (kind, content) = (self.watch_plan.sources[watch].kind, self.watch_plan.sources[watch].content);
        let digest = |store: &Store| store.source(namespace, name).map(|source| source.digest(content, None));
        let twins = || (0..self.watch_plan.sources.len()).filter(|&other| self.watch_plan.sources[other].kind == kind);
        // Watches with different selectors can carry one source. The first of them reports it.
        let reported = twins().any(|other| {
            self.sources.stores[other].get(namespace, name).is_some_and(|cached| cached.changed == version)
        });

        let store = &mut self.sources.stores[watch];
        let before = digest(store);
        let differs = store.put(
            namespace,
            name,
            exists.then(|| Source::new(object, content)),
            version,
            seen_in,
            self.clock.advance(),
        );
        if !differs || store.phase != Phase::Synced {
            return;
        }
        if digest(store) != before && !reported {
            let lookup = twins().flat_map(|watch| self.dependents_of(watch, namespace, name));
            let dependents = lookup.map(|key| &self.dependents[&key].dependent.uid).collect::<BTreeSet<_>>().len();
            let source = ObjectRef::of(kind.kind(), object);
            self.notices.push(Notice::Changed { kind, source, dependents });
        }
        self.decide_all(self.dependents_of(watch, namespace, name), now);
    }

    /// Takes in a live read of one source: the object, or its absence as of the list's version.
    pub fn verified(
        &mut self,
        watch: usize,
        namespace: &str,
        name: &str,
        found: Result<&Object, Version>,
        began: Tick,
        now: Instant,
    ) {
        let seen_in = SeenIn::Read(began);
        match found {
            Ok(object) => self.put_source(watch, object, true, seen_in, now),
            Err(version) => {
                _ = self.sources.stores[watch].put(namespace, name, None, version, seen_in, self.clock.advance());
            }
        }
        self.decide_all(self.dependents_of(watch, namespace, name), now);
    }

    /// Takes in a read of the digest key. `None` is a failure to read it.
    pub fn keyed(&mut self, key: Option<DigestKey>, began: Tick, now: Instant) {
        let state = &mut self.sources.key;
        match key {
            Some(key) if began > state.read => *state = KeyState { phase: Phase::Synced, key: Some(key), read: began },
            None if state.phase == Phase::Loading => state.phase = Phase::Failing,
            _ => return,
        }
        for watch in 0..self.watch_plan.sources.len() {
            if self.watch_plan.sources[watch].kind == SourceKind::Secret {
                self.decide_all(self.lookup.of_feed(watch), now);
            }
        }
    }

    /// The dependents that refer to a source.
    pub fn dependents_of(&self, watch: usize, namespace: &str, name: &str) -> BTreeSet<DependentKey> {
        let covers = |key: &&DependentKey| {
            let mut references = self.dependents.get(key).into_iter().flat_map(|tracked| &tracked.dependent.references);
            references.any(|it| it.watch == Some(watch) && *it.namespace == *namespace && it.covers(name))
        };
        let candidates =
            self.lookup.of(watch, namespace, name).chain(self.lookup.of_sets(watch, namespace).filter(covers));
        candidates.filter(|key| self.is_selected(&key.namespace)).cloned().collect()
    }

    fn update_dependents(&mut self, watch: usize, update: &Update, began: Tick, now: Instant) {
        let watch_plan = self.watch_plan.clone();
        let watch = &watch_plan.dependents[watch];
        for &target in &watch.targets {
            match update {
                Update::Listed(object) => {
                    self.observe(&DependentKey::of(target, object), object, SeenIn::Read(began), now)
                }
                Update::Applied(object) => self.observe(&DependentKey::of(target, object), object, SeenIn::Watch, now),
                Update::Deleted(object) => {
                    self.put_dependent(&DependentKey::of(target, object), None, object.version(), SeenIn::Watch, now);
                }
                Update::Synced(_) => {
                    let unlisted =
                        self.tracked_in(target, watch.scope.as_ref()).filter(|(_, it)| it.freshness.read < began);
                    for key in unlisted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                        self.remove(&key);
                    }
                }
                Update::Failed | Update::Listing => {}
            }
        }
    }

    /// Takes in a view of a dependent.
    pub fn observe(&mut self, key: &DependentKey, object: &Object, seen_in: SeenIn, now: Instant) {
        let dependent = Dependent::new(&self.watch_plan, key, object).ok();
        self.put_dependent(key, dependent, object.version(), seen_in, now);
    }

    /// `None` is an object that has gone, or to which the rule does not apply.
    fn put_dependent(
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
            if let Some(tracked) = self.dependents.get_mut(key) {
                tracked.freshness = freshness;
                // An outdated view can still show a record that a rival has since removed.
                let record = dependent.as_ref().and_then(|dependent| dependent.record.record());
                if record.is_some_and(|record| tracked.history.learn(record, tick)) {
                    self.decide(key, now);
                }
            }
            return;
        }

        let old = self.remove(key);
        let Some(dependent) = dependent.filter(|dependent| !dependent.is_irrelevant()) else { return };
        self.lookup.insert(key, &dependent.references);
        let tracked = match old {
            Some(mut tracked) if tracked.dependent.uid == dependent.uid => {
                tracked.follow(dependent, freshness, seen_in, now);
                tracked
            }
            _ => Box::new(Tracked::new(dependent, freshness, seen_in)),
        };
        self.dependents.insert(key.clone(), tracked);
        self.decide(key, now);
    }

    fn remove(&mut self, key: &DependentKey) -> Option<Box<Tracked>> {
        let tracked = self.dependents.remove(key)?;
        self.lookup.remove(key, &tracked.dependent.references);
        self.queue.place(key, None);
        Some(tracked)
    }

    fn tracked_in(&self, target: Target, namespace: Option<&Name>) -> impl Iterator<Item = (&DependentKey, &Tracked)> {
        let first = DependentKey { target, namespace: namespace.cloned().unwrap_or_default(), name: Name::default() };
        (self.dependents.range(first..).map(|(key, tracked)| (key, &**tracked)))
            .take_while(move |(key, _)| key.target == target && namespace.is_none_or(|it| key.namespace == *it))
    }

    fn update_namespaces(&mut self, update: &Update, began: Tick, now: Instant) {
        let mut flipped: Vec<Name> = Vec::new();
        match update {
            Update::Listed(object) | Update::Applied(object) => {
                if self.selected.insert(object.name().into(), self.clock.advance()).is_none() {
                    flipped.push(object.name().into());
                }
            }
            Update::Deleted(object) => flipped.extend(self.selected.remove_entry(object.name()).map(|(name, _)| name)),
            Update::Synced(_) => {
                flipped.extend(self.selected.extract_if(.., |_, seen| *seen < began).map(|(name, _)| name));
            }
            Update::Failed | Update::Listing => {}
        }
        let watch_plan = self.watch_plan.clone();
        for namespace in &flipped {
            for &target in watch_plan.dependents.iter().flat_map(|watch| &watch.targets) {
                let keys = self.tracked_in(target, Some(namespace)).map(|(key, _)| key.clone()).collect();
                self.decide_all(keys, now);
            }
        }
    }

    pub fn is_selected(&self, namespace: &str) -> bool {
        self.watch_plan.config.namespace_selector.is_none()
            || namespace.is_empty()
            || self.selected.contains_key(namespace)
    }

    /// Reports every standing problem again, for a replica that has just begun to lead.
    pub fn repeat_problems(&mut self, now: Instant) {
        let troubled =
            self.dependents.iter_mut().filter_map(|(key, tracked)| tracked.forget_reports().then(|| key.clone()));
        let keys = troubled.collect();
        self.decide_all(keys, now);
    }

    fn decide_all(&mut self, keys: BTreeSet<DependentKey>, now: Instant) {
        for key in keys {
            self.decide(&key, now);
        }
    }

    fn decide(&mut self, key: &DependentKey, now: Instant) {
        let selected = self.is_selected(&key.namespace);
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        if !selected {
            tracked.rest();
            self.queue.place(key, None);
            return;
        }
        let assessment = decide(&tracked.facts(&self.watch_plan, key, &self.sources, now));
        let (place, problems) = tracked.accept(assessment.into(), now);
        self.queue.place(key, place);
        for problem in problems {
            let dependent = tracked.subject(&self.watch_plan, key);
            self.notices.push(Notice::Problem { key: key.clone(), dependent, problem });
        }
    }
}
