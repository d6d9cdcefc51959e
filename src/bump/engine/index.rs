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
    freshness::{Origin, Tick},
    lookup::Users,
    queue::Queue,
    store::{KeyState, Phase, Sources, Store},
};
use crate::{
    base::{
        digest::DigestKey,
        object::{Name, Object, SourceKind, Subject, Update, Version},
    },
    bump::model::{
        dependent::{Dependent, Key, Problem},
        source::Source,
        watch_plan::{Layout, Target},
    },
};

pub struct Index {
    layout: Arc<Layout>,
    clock: Tick,
    sources: Sources,
    dependents: BTreeMap<Key, Box<Tracked>>,
    users: Users,
    /// The namespaces that `namespaceSelector` matches, each with the time that it was last seen.
    selected: BTreeMap<Name, Tick>,
    /// When the current list of each watch began.
    lists: BTreeMap<Feed, Tick>,
    queue: Queue,
    notices: Vec<Notice>,
}

/// A watch, by its position in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Sources(usize),
    Dependents(usize),
    Namespaces,
}

/// Something to tell the operator.
#[derive(Debug)]
pub enum Notice {
    Changed { kind: SourceKind, source: Subject, dependents: usize },
    Problem { key: Key, dependent: Subject, problem: Problem },
}

impl Index {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            clock: Tick::default(),
            sources: Sources {
                stores: layout.sources.iter().map(|_| Store::default()).collect(),
                key: KeyState::default(),
            },
            dependents: BTreeMap::new(),
            users: Users::default(),
            selected: BTreeMap::new(),
            lists: BTreeMap::new(),
            queue: Queue::new(layout.config.rules.iter().map(|rule| rule.per_minute)),
            notices: Vec::new(),
            layout,
        }
    }

    /// Call this before sending a request, to get the [`Origin`] of its answer.
    pub fn begin_read(&mut self) -> Tick {
        self.clock.advance()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn update(&mut self, feed: Feed, update: &Update, now: Instant) {
        if let Update::Listing = update {
            self.lists.insert(feed, self.clock.advance());
        }
        let began = self.lists.get(&feed).copied().unwrap_or_default();
        match feed {
            Feed::Sources(feed) => self.update_sources(feed, update, began, now),
            Feed::Dependents(feed) => self.update_dependents(feed, update, began, now),
            Feed::Namespaces => self.update_namespaces(update, began, now),
        }
    }

    fn update_sources(&mut self, feed: usize, update: &Update, began: Tick, now: Instant) {
        let store = &mut self.sources.stores[feed];
        match update {
            Update::Listed(object) => self.put_source(feed, object, true, Origin::Read(began), now),
            Update::Applied(object) => self.put_source(feed, object, true, Origin::Watch, now),
            Update::Deleted(object) => self.put_source(feed, object, false, Origin::Watch, now),
            Update::Synced(version) => {
                store.finish_list(began, *version);
                self.decide_all(self.users.of_feed(feed), now);
            }
            Update::Failed if store.phase == Phase::Loading => {
                store.phase = Phase::Failing;
                self.decide_all(self.users.of_feed(feed), now);
            }
            Update::Failed | Update::Listing => {}
        }
    }

    fn put_source(&mut self, feed: usize, object: &Object, exists: bool, origin: Origin, now: Instant) {
        let (namespace, name, version) = (object.namespace(), object.name(), object.version());
        let (kind, content) = (self.layout.sources[feed].kind, self.layout.sources[feed].content);
        let digest = |store: &Store| store.source(namespace, name).map(|source| source.digest(content, None));
        let twins = || (0..self.layout.sources.len()).filter(|&other| self.layout.sources[other].kind == kind);
        // Watches with different selectors can carry one source. The first of them reports it.
        let reported = twins()
            .any(|other| self.sources.stores[other].get(namespace, name).is_some_and(|slot| slot.changed == version));

        let store = &mut self.sources.stores[feed];
        let before = digest(store);
        let differs = store.put(
            namespace,
            name,
            exists.then(|| Source::new(object, content)),
            version,
            origin,
            self.clock.advance(),
        );
        if !differs || store.phase != Phase::Synced {
            return;
        }
        if digest(store) != before && !reported {
            let users = twins().flat_map(|feed| self.users_of(feed, namespace, name));
            let dependents = users.map(|key| &self.dependents[&key].dependent.uid).collect::<BTreeSet<_>>().len();
            let source = Subject::of(kind.kind(), object);
            self.notices.push(Notice::Changed { kind, source, dependents });
        }
        self.decide_all(self.users_of(feed, namespace, name), now);
    }

    /// Takes in a live read of one source: the object, or its absence as of the list's version.
    pub fn verified(
        &mut self,
        feed: usize,
        namespace: &str,
        name: &str,
        found: Result<&Object, Version>,
        began: Tick,
        now: Instant,
    ) {
        let origin = Origin::Read(began);
        match found {
            Ok(object) => self.put_source(feed, object, true, origin, now),
            Err(version) => {
                _ = self.sources.stores[feed].put(namespace, name, None, version, origin, self.clock.advance());
            }
        }
        self.decide_all(self.users_of(feed, namespace, name), now);
    }

    /// Takes in a read of the digest key. `None` is a failure to read it.
    pub fn keyed(&mut self, key: Option<DigestKey>, began: Tick, now: Instant) {
        let state = &mut self.sources.key;
        match key {
            Some(key) if began > state.read => *state = KeyState { phase: Phase::Synced, key: Some(key), read: began },
            None if state.phase == Phase::Loading => state.phase = Phase::Failing,
            _ => return,
        }
        for feed in 0..self.layout.sources.len() {
            if self.layout.sources[feed].kind == SourceKind::Secret {
                self.decide_all(self.users.of_feed(feed), now);
            }
        }
    }

    /// The dependents that refer to a source.
    pub fn users_of(&self, feed: usize, namespace: &str, name: &str) -> BTreeSet<Key> {
        let covers = |key: &&Key| {
            let mut references = self.dependents.get(key).into_iter().flat_map(|tracked| &tracked.dependent.references);
            references.any(|it| it.feed == Some(feed) && *it.namespace == *namespace && it.covers(name))
        };
        let candidates = self.users.of(feed, namespace, name).chain(self.users.of_sets(feed, namespace).filter(covers));
        candidates.filter(|key| self.is_selected(&key.namespace)).cloned().collect()
    }

    fn update_dependents(&mut self, feed: usize, update: &Update, began: Tick, now: Instant) {
        let layout = self.layout.clone();
        let feed = &layout.dependents[feed];
        for &target in &feed.targets {
            match update {
                Update::Listed(object) => self.observe(&Key::of(target, object), object, Origin::Read(began), now),
                Update::Applied(object) => self.observe(&Key::of(target, object), object, Origin::Watch, now),
                Update::Deleted(object) => {
                    self.put_dependent(&Key::of(target, object), None, object.version(), Origin::Watch, now);
                }
                Update::Synced(_) => {
                    let unlisted = self.tracked_in(target, feed.scope.as_ref()).filter(|(_, it)| it.stamp.read < began);
                    for key in unlisted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                        self.remove(&key);
                    }
                }
                Update::Failed | Update::Listing => {}
            }
        }
    }

    /// Takes in a view of a dependent.
    pub fn observe(&mut self, key: &Key, object: &Object, origin: Origin, now: Instant) {
        let dependent = Dependent::new(&self.layout, key, object).ok();
        self.put_dependent(key, dependent, object.version(), origin, now);
    }

    /// `None` is an object that has gone, or to which the rule does not apply.
    fn put_dependent(
        &mut self,
        key: &Key,
        dependent: Option<Dependent>,
        version: Version,
        origin: Origin,
        now: Instant,
    ) {
        let tick = self.clock.advance();
        let mut stamp = self.dependents.get(key).map(|tracked| tracked.stamp).unwrap_or_default();
        if !stamp.admit(version, origin, tick) {
            if let Some(tracked) = self.dependents.get_mut(key) {
                tracked.stamp = stamp;
                // An outdated view can still show a record that a rival has since removed.
                let record = dependent.as_ref().and_then(|dependent| dependent.record.record());
                if record.is_some_and(|record| tracked.memory.learn(record, tick)) {
                    self.decide(key, now);
                }
            }
            return;
        }

        let old = self.remove(key);
        let Some(dependent) = dependent.filter(|dependent| !dependent.is_bystander()) else { return };
        self.users.insert(key, &dependent.references);
        let tracked = match old {
            Some(mut tracked) if tracked.dependent.uid == dependent.uid => {
                tracked.follow(dependent, stamp, origin, now);
                tracked
            }
            _ => Box::new(Tracked::new(dependent, stamp, origin)),
        };
        self.dependents.insert(key.clone(), tracked);
        self.decide(key, now);
    }

    fn remove(&mut self, key: &Key) -> Option<Box<Tracked>> {
        let tracked = self.dependents.remove(key)?;
        self.users.remove(key, &tracked.dependent.references);
        self.queue.place(key, None);
        Some(tracked)
    }

    fn tracked_in(&self, target: Target, namespace: Option<&Name>) -> impl Iterator<Item = (&Key, &Tracked)> {
        let first = Key { target, namespace: namespace.cloned().unwrap_or_default(), name: Name::default() };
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
        let layout = self.layout.clone();
        for namespace in &flipped {
            for &target in layout.dependents.iter().flat_map(|feed| &feed.targets) {
                let keys = self.tracked_in(target, Some(namespace)).map(|(key, _)| key.clone()).collect();
                self.decide_all(keys, now);
            }
        }
    }

    pub fn is_selected(&self, namespace: &str) -> bool {
        self.layout.config.namespace_selector.is_none() || namespace.is_empty() || self.selected.contains_key(namespace)
    }

    /// Reports every standing problem again, for a replica that has just begun to lead.
    pub fn repeat_problems(&mut self, now: Instant) {
        let troubled =
            self.dependents.iter_mut().filter_map(|(key, tracked)| tracked.forget_reports().then(|| key.clone()));
        let keys = troubled.collect();
        self.decide_all(keys, now);
    }

    fn decide_all(&mut self, keys: BTreeSet<Key>, now: Instant) {
        for key in keys {
            self.decide(&key, now);
        }
    }

    fn decide(&mut self, key: &Key, now: Instant) {
        let selected = self.is_selected(&key.namespace);
        let Some(tracked) = self.dependents.get_mut(key) else { return };
        if !selected {
            tracked.rest();
            self.queue.place(key, None);
            return;
        }
        let verdict = decide(&tracked.case(&self.layout, key, &self.sources, now));
        let (place, problems) = tracked.accept(verdict.into(), now);
        self.queue.place(key, place);
        for problem in problems {
            let dependent = tracked.subject(&self.layout, key);
            self.notices.push(Notice::Problem { key: key.clone(), dependent, problem });
        }
    }
}
