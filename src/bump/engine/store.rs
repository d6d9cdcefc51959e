//! What is known of the sources: one [`Store`] for each watch.

use std::collections::BTreeMap;

use super::freshness::{Freshness, SeenIn, Tick};
use crate::{
    base::{
        digest::DigestKey,
        object::{Name, Version},
    },
    bump::model::source::Source,
};

/// How many departures may pile up before the older ones are forgotten.
const TOMBSTONES: usize = 1024;

pub struct Sources {
    /// In the order of the layout's feeds.
    pub stores: Vec<Store>,
    pub key: KeyState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Loading,
    /// It has never loaded, and the last attempt failed.
    Failing,
    Synced,
}

#[derive(Default)]
pub struct KeyState {
    pub phase: Phase,
    pub key: Option<DigestKey>,
    /// When its latest read began.
    pub read: Tick,
}

#[derive(Default)]
pub struct Store {
    pub phase: Phase,
    namespaces: BTreeMap<Name, BTreeMap<Name, CachedSource>>,
    /// When the latest complete list began.
    listed: Tick,
    /// A name without a slot has been absent since this version.
    horizon: Version,
    departures: usize,
    purged: Tick,
}

/// One name in a store: a source, or the memory that it has gone.
#[derive(Default)]
pub struct CachedSource {
    pub now: Option<Box<Source>>,
    /// A version since which it has been what it is now.
    pub changed: Version,
    pub before: Before,
    pub freshness: Freshness,
}

/// What a source was until `changed`, known only where the watch showed that very change.
#[derive(Default, PartialEq)]
pub enum Before {
    #[default]
    Unknown,
    /// Without a break since this version.
    Absent(Version),
    Was(Box<Source>),
}

impl Store {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&CachedSource> {
        self.namespaces.get(namespace)?.get(name)
    }

    pub fn source(&self, namespace: &str, name: &str) -> Option<&Source> {
        self.get(namespace, name)?.now.as_deref()
    }

    pub fn names_in(&self, namespace: &str) -> impl Iterator<Item = &Name> {
        self.namespaces.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }

    /// The namespace and name of each source that exists.
    pub fn present(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.namespaces.iter().flat_map(|(namespace, sources)| {
            sources.iter().filter(|(_, cached)| cached.now.is_some()).map(move |(name, _)| (namespace, name))
        })
    }

    /// When the latest read that covered this name began.
    pub fn read(&self, namespace: &str, name: &str) -> Tick {
        self.get(namespace, name).map_or(self.listed, |cached| cached.freshness.read.max(self.listed))
    }

    /// Takes in a view of a source, or of its absence. Returns whether it differs from the last.
    pub fn put(
        &mut self,
        namespace: &str,
        name: &str,
        view: Option<Source>,
        version: Version,
        seen_in: SeenIn,
        now: Tick,
    ) -> bool {
        if matches!(seen_in, SeenIn::Read(began) if began < self.listed) {
            return false;
        }
        if view.is_none() {
            self.make_room(version, now);
        }
        let cached = self.namespaces.entry(namespace.into()).or_default().entry(name.into()).or_default();
        let is_new = cached.freshness.stored == Tick::default();
        // A read skips versions, in which the source may have changed and changed back.
        let skips = seen_in != SeenIn::Watch && version != cached.freshness.version;
        if !cached.freshness.admit(version, seen_in, now) {
            return false;
        }
        let differs = cached.now.as_deref() != view.as_ref();
        if differs || is_new || skips {
            let before = std::mem::replace(&mut cached.now, view.map(Box::new));
            let since = std::mem::replace(&mut cached.changed, version).max(self.horizon);
            cached.before = match seen_in {
                SeenIn::Watch => before.map_or(Before::Absent(since), Before::Was),
                SeenIn::Read(_) => Before::Unknown,
            };
        }
        differs
    }

    /// Ends the list that began at `began`. A list sends no deletions, so what it lacked has gone.
    pub fn finish_list(&mut self, began: Tick, version: Version) {
        self.phase = Phase::Synced;
        self.horizon = version;
        self.listed = began;
        self.retain(|cached| cached.freshness.read >= began);
    }

    /// A tombstone only saves a live read, or outlasts one that is under way, so old ones can go.
    fn make_room(&mut self, version: Version, now: Tick) {
        self.departures += 1;
        if self.departures > TOMBSTONES {
            let purged = std::mem::replace(&mut self.purged, now);
            self.departures = 0;
            self.horizon = self.horizon.max(version);
            self.retain(|cached| cached.now.is_some() || cached.freshness.stored > purged);
        }
    }

    fn retain(&mut self, keep: impl Fn(&CachedSource) -> bool) {
        self.namespaces.retain(|_, sources| {
            sources.retain(|_, cached| keep(cached));
            !sources.is_empty()
        });
    }
}
