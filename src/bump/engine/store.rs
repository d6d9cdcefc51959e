//! The cache of the sources. Each watch has a [`Store`], which keeps digests and never content.

use std::collections::{BTreeMap, BTreeSet};

use super::freshness::{Freshness, SeenIn, Tick};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::DigestKey,
        object::{Name, SourceKind, Version},
        table::Table,
    },
    bump::model::{
        keys::KeyLists,
        source::Source,
        watch_plan::{SourceWatchId, Target},
        write_times::Second,
    },
    rule::{Content, RuleId},
};

/// After this many deletions, a store forgets the older ones.
const MAX_TOMBSTONES: usize = 1024;

/// A source remembers this many of its earlier states, for dependents whose watch lags behind its own.
const MAX_EARLIER_STATES: usize = 3;

/// One source, as one watch sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceId {
    /// The position of the watch among the watch plan's sources.
    pub watch: SourceWatchId,
    pub namespace: Name,
    pub name: Name,
}

pub struct Sources {
    /// There is one store for each of the watch plan's sources, in the same order.
    pub stores: Table<SourceWatchId, Store>,
    pub digest_key: CachedKey,
    /// The dependents and the kinds of source that the API server keeps in different stores.
    pub stored_apart: BTreeSet<(Target, SourceKind)>,
    /// Under a rule with `pin`, the sources whose change is halted and the copies that are behind, each with its origin.
    pub frozen: BTreeMap<(RuleId, SourceKey), SourceKey>,
}

/// Whether a cache has been filled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Loading,
    /// It has never been filled, and the last attempt failed.
    Failing,
    Synced,
}

#[derive(Default)]
pub struct CachedKey {
    pub phase: Phase,
    pub key: Option<DigestKey>,
    /// When the latest request for the key was sent.
    pub read_tick: Tick,
}

#[derive(Default)]
pub struct Store {
    /// The most that any rule counts as a change of these sources.
    content: Content,
    pub phase: Phase,
    namespaces: BTreeMap<Name, BTreeMap<Name, Box<CachedSource>>>,
    key_lists: KeyLists,
    /// When the latest list was sent that has run to its end.
    list_tick: Tick,
    /// A source of which the store knows nothing has been absent since this version.
    absent_since: Version,
    deletions_since_purge: usize,
    purge_tick: Tick,
    /// After a purge, the tombstones of live reads that were stored up to this tick may go, unless a record needs them.
    unpurged_reads: Option<Tick>,
}

/// A source, or a tombstone that remembers its deletion.
#[derive(Default)]
pub struct CachedSource {
    /// This is `None` in a tombstone.
    pub current: Option<Source>,
    /// The source has not changed since this version.
    pub changed_version: Version,
    /// The source has not changed since this time.
    pub changed_at: Second,
    pub previous: Previous,
    pub freshness: Freshness,
}

/// What a source was before its last change. That is known only if the change came through the watch.
#[derive(Default)]
pub enum Previous {
    #[default]
    Unknown,
    /// The source did not exist at any time from this version on.
    AbsentSince(Version),
    Content(Box<PreviousContent>),
}

pub struct PreviousContent {
    pub source: Source,
    /// The source had this content from this version on.
    since: Version,
    previous: Previous,
}

/// What a source was at some earlier version.
pub enum EarlierState<'a> {
    Unknown,
    Absent,
    Content(&'a Source),
}

impl Previous {
    /// Forgets all but this many states.
    fn truncate(&mut self, states: usize) {
        match (states.checked_sub(1), self) {
            (Some(rest), Self::Content(content)) => content.previous.truncate(rest),
            (None, previous) => *previous = Self::Unknown,
            _ => {}
        }
    }
}

impl CachedSource {
    /// What the source was at a version before its last change.
    pub fn state_at(&self, version: Version) -> EarlierState<'_> {
        let mut previous = &self.previous;
        loop {
            match previous {
                Previous::Unknown => return EarlierState::Unknown,
                Previous::AbsentSince(_) => return EarlierState::Absent,
                Previous::Content(content) if content.since <= version => {
                    return EarlierState::Content(&content.source);
                }
                Previous::Content(content) => previous = &content.previous,
            }
        }
    }

    /// The earliest time at which its last change can have been made, and whether no later write hides that change's version.
    pub fn changed_from(&self, content: Content) -> (Second, bool) {
        let listed = self.current.as_ref().filter(|_| matches!(self.previous, Previous::Unknown));
        listed.map_or((self.changed_at, true), |Source { write_times, .. }| {
            (write_times.of_content(content).min(self.changed_at), write_times.of_content(content) == write_times.any)
        })
    }

    /// Whether it is a tombstone that was stored at this tick or earlier.
    fn is_tombstone_from(&self, tick: Tick) -> bool {
        self.current.is_none() && self.freshness.stored_tick <= tick
    }
}

impl Sources {
    /// Whether the sources of one watch can be compared with records. Secrets need the digest key too.
    pub fn phase(&self, watch: SourceWatchId, kind: SourceKind) -> Phase {
        match kind {
            SourceKind::ConfigMap => self.stores[watch].phase,
            SourceKind::Secret => self.stores[watch].phase.min(self.digest_key.phase),
        }
    }
}

impl Store {
    pub fn new(content: Content) -> Self {
        Self { content, ..Self::default() }
    }

    pub fn is_synced(&self) -> bool {
        self.phase == Phase::Synced
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&CachedSource> {
        self.namespaces.get(namespace)?.get(name).map(Box::as_ref)
    }

    /// Returns the source if it exists.
    pub fn source(&self, namespace: &str, name: &str) -> Option<&Source> {
        self.get(namespace, name)?.current.as_ref()
    }

    /// The names of the sources and the tombstones in one namespace.
    pub fn names_in(&self, namespace: &str) -> impl Iterator<Item = &Name> {
        self.namespaces.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }

    /// The namespace and name of each source that exists.
    pub fn existing(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.namespaces.iter().flat_map(|(namespace, sources)| {
            sources.iter().filter(|(_, cached)| cached.current.is_some()).map(move |(name, _)| (namespace, name))
        })
    }

    /// When the latest request was sent whose reply covered this name.
    pub fn read_tick(&self, namespace: &str, name: &str) -> Tick {
        self.get(namespace, name).map_or(self.list_tick, |cached| cached.freshness.read_tick.max(self.list_tick))
    }

    /// Caches a view of a source, or with `None` its absence. Returns whether that differs from what was cached.
    pub fn put(
        &mut self,
        namespace: &str,
        name: &str,
        mut view: Option<Source>,
        version: Version,
        seen_in: SeenIn,
        (now, time): (Tick, Second),
    ) -> bool {
        if matches!(seen_in, SeenIn::Reply(sent_tick) if sent_tick < self.list_tick) {
            return false;
        }
        match &mut view {
            Some(source) => self.key_lists.share(&mut source.keys),
            None => self.count_deletion(version, now),
        }
        let cached = self.namespaces.entry(namespace.into()).or_default().entry(name.into()).or_default();
        let is_new = cached.freshness.stored_tick == Tick::default();
        // Unlike a watch, a read skips versions. The source may have changed and changed back in between.
        let skips_versions = seen_in != SeenIn::Watch && version != cached.freshness.version;
        if !cached.freshness.admit(version, seen_in, now) {
            return false;
        }
        let differs = match (&cached.current, &view) {
            (Some(old), Some(new)) => !old.is_same_as(new, self.content),
            (old, new) => old.is_some() != new.is_some(),
        };
        let timing =
            |view: &Option<Source>| view.as_ref().map(|it| (it.is_paused, it.pace.clone())).unwrap_or_default();
        let timing_differs = timing(&cached.current) != timing(&view);
        let replaced = std::mem::replace(&mut cached.current, view);
        if differs || is_new || skips_versions {
            // The API server's own time of the write is better than ours, but the removal of a key leaves none.
            let written = |source: &Option<Source>| source.as_ref().map(|it| it.write_times.of_content(self.content));
            let is_of_this_write =
                |at: &Second| (*at > Second::default() && Some(*at) > written(&replaced)) || *at >= time.minus(1);
            let exact = written(&cached.current).filter(|at| seen_in == SeenIn::Watch && is_of_this_write(at));
            cached.changed_at = exact.unwrap_or(time);
            let (since, previous) = (cached.changed_version, std::mem::take(&mut cached.previous));
            cached.previous = match (seen_in, replaced) {
                (SeenIn::Watch, Some(source)) => {
                    Previous::Content(Box::new(PreviousContent { source, since, previous }))
                }
                (SeenIn::Watch, None) => Previous::AbsentSince(since.max(self.absent_since)),
                (SeenIn::Reply(_), _) => Previous::Unknown,
            };
            cached.previous.truncate(MAX_EARLIER_STATES);
            cached.changed_version = version;
        }
        differs || timing_differs
    }

    /// Ends the list that was sent at `sent_tick`. A list reports no deletions, so whatever it lacked has been deleted.
    pub fn finish_list(&mut self, sent_tick: Tick, version: Version) {
        self.phase = Phase::Synced;
        self.absent_since = version;
        self.list_tick = sent_tick;
        self.retain(|cached| cached.freshness.read_tick >= sent_tick);
    }

    /// Whether [`Self::purge_reads`] has work to do.
    pub fn has_unpurged_reads(&self) -> bool {
        self.unpurged_reads.is_some()
    }

    /// Drops the old tombstones of live reads, apart from those whose namespace and name are `needed`.
    ///
    /// A dependent needs all of its reads at once. If they were dropped as fast as they are made, it would never settle.
    pub fn purge_reads(&mut self, needed: &BTreeSet<(Name, Name)>) {
        let Some(old) = self.unpurged_reads.take() else { return };
        self.namespaces.retain(|namespace, sources| {
            sources.retain(|name, cached| {
                !cached.is_tombstone_from(old) || needed.contains(&(namespace.clone(), name.clone()))
            });
            !sources.is_empty()
        });
    }

    /// Drops the old tombstones once there are many. That is safe, because a tombstone only saves a live read, or keeps
    /// the late reply to one from bringing the source back. Those of live reads are left to [`Self::purge_reads`].
    fn count_deletion(&mut self, version: Version, now: Tick) {
        self.deletions_since_purge += 1;
        if self.deletions_since_purge > MAX_TOMBSTONES {
            let previous_purge = std::mem::replace(&mut self.purge_tick, now);
            self.deletions_since_purge = 0;
            self.absent_since = self.absent_since.max(version);
            let list_tick = self.list_tick;
            self.retain(|cached| !cached.is_tombstone_from(previous_purge) || cached.freshness.read_tick > list_tick);
            self.unpurged_reads = Some(previous_purge);
        }
    }

    fn retain(&mut self, keep: impl Fn(&CachedSource) -> bool) {
        self.namespaces.retain(|_, sources| {
            sources.retain(|_, cached| keep(cached));
            !sources.is_empty()
        });
    }
}
