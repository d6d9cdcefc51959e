//! Compares the sources of one reference with that reference's entry in the record.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use super::Facts;
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind, Version},
    },
    bump::{
        engine::store::{CachedSource, Previous, Store},
        model::{
            problem::Problem,
            record::{Entry, Record, VersionedDigest},
            reference::{MAX_SOURCES, Reference},
            source::Source,
        },
    },
    rule::OnDelete,
};

/// How many deleted members of a pattern or selector a record remembers, in case they come back.
pub const MAX_DEPARTED: usize = 32;

/// What the comparison found for one source of one reference.
pub struct Finding<'a> {
    pub reference: &'a Reference,
    pub name: Name,
    /// The digest of what the source holds now. It is `None` if the source is absent or cannot be read.
    pub current: Option<VersionedDigest>,
    pub state: SourceState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceState {
    /// The source cannot be read, which is not the same as its being absent.
    Unknown,
    /// The source holds what the record says, or it is deleted and the rule ignores that.
    Unchanged,
    /// The source differs from the record, but another replica may have written the record from a newer view than ours.
    Unverified,
    /// The source differs from the record, but that needs no bump. The record is brought up to date.
    RecordOnly(NoBumpReason),
    /// The source has changed, and a bump is owed for it.
    Changed,
}

/// Why a source that differs from the record needs no bump.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoBumpReason {
    /// The source changed before the dependent began to refer to it.
    ChangedBeforeReference,
    /// Someone else changed the pod template after the source changed, so the new pods have the new content.
    ChangedBeforeRestart,
    /// The pods could not start without this source, so they start with its first content.
    PodsWaitedForIt,
    /// An annotation on the source says that its changes cause no bump.
    Muted,
    /// The source is deleted, and the record has no room to remember it.
    Forgotten,
}

impl<'a> Finding<'a> {
    pub(super) fn unknown(reference: &'a Reference) -> Self {
        Self { reference, name: reference.name_match.text().into(), current: None, state: SourceState::Unknown }
    }

    pub(super) fn is_missing(&self) -> bool {
        self.current.is_none() && self.state != SourceState::Unknown && self.member().is_none()
    }

    /// Enters the source's current digest in a record.
    pub fn write_to(&self, record: &mut Record) {
        if let Some(entry) = record.refs.get_mut(&self.reference.id) {
            entry.set(self.member(), self.current);
        }
    }

    /// The digest that a record holds for this source.
    pub(super) fn recorded_in(&self, record: &Record) -> Option<Digest> {
        Some(record.refs.get(&self.reference.id)?.get(self.member())?.digest)
    }

    /// Whether the source is a deleted member of an entry that may now remember more of those than [`MAX_DEPARTED`].
    pub fn may_be_forgotten(&self, baseline: &Record) -> bool {
        let entry = baseline.refs.get(&self.reference.id);
        self.current.is_none() && entry.is_some_and(|entry| entry.members.len() > MAX_DEPARTED)
    }

    fn member(&self) -> Option<&Name> {
        member(self.reference, &self.name)
    }
}

/// A source of a pattern or a selector is one of its entry's members. The source of a reference by name is not.
fn member<'n>(reference: &Reference, name: &'n Name) -> Option<&'n Name> {
    reference.name_match.name().is_none().then_some(name)
}

/// One reference, with the store that caches its sources.
pub struct Comparison<'f, 'a> {
    facts: &'f Facts<'a>,
    reference: &'a Reference,
    store: &'a Store,
}

impl<'f, 'a> Comparison<'f, 'a> {
    pub fn new(facts: &'f Facts<'a>, reference: &'a Reference, watch: usize) -> Self {
        Self { facts, reference, store: &facts.sources.stores[watch] }
    }

    /// Adds a finding for each source, and enters in the baseline whatever needs no bump. `source_count` counts
    /// the sources of all the dependent's references.
    pub fn run(
        &self,
        baseline: &mut Arc<Record>,
        findings: &mut Vec<Finding<'a>>,
        source_count: &mut usize,
    ) -> Result<(), Problem> {
        let reference = self.reference;
        let mut names = self.matching_names();
        *source_count += match reference.name_match.name() {
            Some(_) => 1,
            None => names.iter().filter(|name| self.source(name).is_some()).count(),
        };
        if *source_count > MAX_SOURCES {
            return Err(Problem::too_many_sources());
        }

        if !baseline.refs.contains_key(&reference.id) {
            Arc::make_mut(baseline).refs.insert(reference.id.clone(), self.adopt(&names));
        }
        let entry = &baseline.refs[&reference.id];
        names.extend(entry.members.keys().cloned());
        let to_forget = self.departed_past_the_limit(entry);

        let first = findings.len();
        for name in names {
            let current = self.current_digest(&name);
            let state = self.compare(entry, &name, current, to_forget.contains(&name));
            findings.push(Finding { reference, name, current, state });
        }
        for finding in findings[first..].iter().filter(|finding| matches!(finding.state, SourceState::RecordOnly(_))) {
            finding.write_to(Arc::make_mut(baseline));
        }
        Ok(())
    }

    /// Returns the source's digest and state. Unlike [`Self::run`], it checks no limit.
    pub fn of_one_source(&self, entry: &Entry, name: &Name) -> (Option<VersionedDigest>, SourceState) {
        let current = self.current_digest(name);
        (current, self.compare(entry, name, current, false))
    }

    /// Compares one source with what the record says of it. `forget` is whether the record must drop it if it is deleted.
    fn compare(&self, entry: &Entry, name: &Name, current: Option<VersionedDigest>, forget: bool) -> SourceState {
        let recorded = entry.get(member(self.reference, name));
        if recorded.map(|it| it.digest) == current.map(|it| it.digest) {
            return SourceState::Unchanged;
        }

        let cached = self.cached(name);
        let has_later_version = recorded.zip(cached).is_some_and(|(it, cached)| cached.freshness.version > it.at);

        // With `onDelete: ignore`, the last digest stays in the record, so the source can come back unchanged.
        let is_ignored_deletion = current.is_none() && self.facts.rule.on_delete == OnDelete::Ignore;
        if is_ignored_deletion && !forget {
            return if has_later_version && self.changed_before(name, entry.since) {
                SourceState::RecordOnly(NoBumpReason::ChangedBeforeReference)
            } else {
                SourceState::Unchanged
            };
        }

        // A difference counts only with proof that our view is not older than the record.
        let was_read_since = self.store.read_tick(&self.reference.namespace, name) > self.facts.history.record_tick;
        if !has_later_version && !was_read_since {
            return SourceState::Unverified;
        }

        let reason = if is_ignored_deletion {
            NoBumpReason::Forgotten
        } else if recorded.is_none() && self.pods_waited_for(name) {
            NoBumpReason::PodsWaitedForIt
        } else if self.changed_before(name, entry.since) {
            NoBumpReason::ChangedBeforeReference
        } else if self.changed_before(name, self.facts.history.restart_version) {
            NoBumpReason::ChangedBeforeRestart
        } else if self.is_muted(name) {
            NoBumpReason::Muted
        } else {
            return SourceState::Changed;
        };
        SourceState::RecordOnly(reason)
    }

    /// Whether the source provably last changed before the dependent had this version.
    fn changed_before(&self, name: &str, version: Version) -> bool {
        // After an etcd restore, the record can name a version that the cluster has not reached. Such a version proves
        // nothing about order.
        let is_comparable = self.facts.ordered_versions && version <= self.facts.dependent.version();
        is_comparable && self.cached(name).is_some_and(|cached| cached.changed_version < version)
    }

    /// Whether this is the source's first arrival since the dependent's pods began to wait for it.
    fn pods_waited_for(&self, name: &str) -> bool {
        let Some(CachedSource { previous: Previous::AbsentSince(absent_since), .. }) = self.cached(name) else {
            return false;
        };
        self.facts.ordered_versions
            && self.reference.name_match.is_written_as(name)
            && self.facts.history.pods_wait_for(&self.reference.id, *absent_since)
    }

    /// A deleted source is judged by the annotations that it had last.
    fn is_muted(&self, name: &str) -> bool {
        match self.cached(name).map(|cached| (&cached.current, &cached.previous)) {
            Some((Some(source), _) | (None, Previous::Content(source))) => {
                self.reference.mutes(source.mute_annotations)
            }
            _ => false,
        }
    }

    /// Makes the entry for a new reference, from what its sources held when the dependent began to refer to them.
    fn adopt(&self, names: &BTreeSet<Name>) -> Entry {
        let since = self.facts.dependent.version();
        let knows_when =
            self.facts.ordered_versions && self.facts.history.is_handling_watch_event && since > Version(0);
        let mut entry = Entry { since, ..Entry::default() };
        for name in names {
            let Some(cached) = self.cached(name) else { continue };
            // The watch of the sources can be ahead of the watch of the dependents. The cache then already has a change
            // that came after the reference, and that must still be delivered.
            let changed_since = knows_when && cached.changed_version > since;
            let digest = match &cached.previous {
                Previous::AbsentSince(_) if changed_since => None,
                // The old content's version is not kept. Any earlier version makes the cached change count as later.
                Previous::Content(source) if changed_since => {
                    self.digest(name, source, Version(cached.changed_version.0 - 1))
                }
                _ => self.current_digest(name),
            };
            entry.set(member(self.reference, name), digest);
        }
        entry
    }

    fn matching_names(&self) -> BTreeSet<Name> {
        let reference = self.reference;
        match reference.name_match.name() {
            Some(name) => [name.clone()].into(),
            None => self.store.names_in(&reference.namespace).filter(|name| reference.covers(name)).cloned().collect(),
        }
    }

    /// The deleted members of an entry, apart from the [`MAX_DEPARTED`] that changed last.
    fn departed_past_the_limit<'e>(&self, entry: &'e Entry) -> BTreeSet<&'e Name> {
        let mut departed: Vec<_> = entry.members.iter().filter(|(name, _)| self.source(name).is_none()).collect();
        departed.sort_by_key(|(_, recorded)| Reverse(recorded.at));
        departed.into_iter().skip(MAX_DEPARTED).map(|(name, _)| name).collect()
    }

    fn cached(&self, name: &str) -> Option<&'a CachedSource> {
        self.store.get(&self.reference.namespace, name)
    }

    fn source(&self, name: &str) -> Option<&'a Source> {
        self.store.source(&self.reference.namespace, name)
    }

    fn current_digest(&self, name: &str) -> Option<VersionedDigest> {
        let cached = self.cached(name)?;
        self.digest(name, cached.current.as_ref()?, cached.freshness.version)
    }

    /// The digest of the keys that the reference uses, as a record stores it.
    fn digest(&self, name: &str, source: &Source, at: Version) -> Option<VersionedDigest> {
        let plain = source.digest(self.facts.rule.content, self.reference.keys.as_deref());
        let digest = match self.reference.kind {
            SourceKind::ConfigMap => plain,
            SourceKind::Secret => {
                self.facts.sources.digest_key.key.as_ref()?.seal(&self.reference.namespace, name, plain)
            }
        };
        Some(VersionedDigest { digest, at })
    }
}
