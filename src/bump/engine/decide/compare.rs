//! Compares the sources of one reference with that reference's entry in the record.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use super::Facts;
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind, Version},
    },
    bump::{
        engine::{
            finding::{Finding, MAX_DEPARTED, NoBumpReason, SourceState, member},
            store::{CachedSource, Previous, Store},
        },
        model::{
            problem::Problem,
            record::{Entry, Record, VersionedDigest},
            reference::{MAX_SOURCES, Narrowing, Reference},
            source::Source,
            watch_plan::SourceWatchId,
            write_times::{Moment, Second},
        },
    },
    rule::{Content, OnDelete},
};

/// One reference, with the store that caches its sources.
pub struct Comparison<'f, 'a> {
    pub(super) facts: &'f Facts<'a>,
    pub(super) reference: &'a Reference,
    store: &'a Store,
}

impl<'f, 'a> Comparison<'f, 'a> {
    pub fn new(facts: &'f Facts<'a>, reference: &'a Reference, watch: SourceWatchId) -> Self {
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
        *source_count += match reference.name() {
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
            let forget = to_forget.contains(&name);
            findings.push(self.finding(entry, name, forget));
        }
        for finding in findings[first..].iter().filter(|finding| matches!(finding.state, SourceState::RecordOnly(_))) {
            finding.write_to(Arc::make_mut(baseline));
        }
        Ok(())
    }

    /// Compares one source with what the record says of it. `forget` is whether the record must drop it if it is deleted.
    pub fn finding(&self, entry: &Entry, name: Name, forget: bool) -> Finding<'a> {
        let reference = self.reference;
        let mounted_keys = reference.mounted_keys.as_deref();
        let mounted = mounted_keys
            .and_then(|keys| self.digest_of(&name, self.source(&name)?, self.facts.rule.content, Some(keys)));
        let current = self.current_digest(&name);
        let is_paused = self.source(&name).is_some_and(|source| source.is_paused);
        let recorded = entry
            .mounted
            .filter(|_| mounted_keys.is_some())
            .or(entry.get(member(reference, &name)).map(|it| it.digest));
        let (cached, now) = (self.cached(&name), Second::from(self.facts.now));
        let changed = Moment {
            time: cached.map_or(now, |cached| cached.changed_at),
            version: cached
                .filter(|_| self.has_ordered_versions())
                .map(|cached| cached.changed_version)
                .unwrap_or_default(),
        };
        let (time, has_version) = cached.map_or((now, false), |cached| cached.changed_from(self.facts.rule.content));
        let changed_from = Moment { time, version: if has_version { changed.version } else { Version(0) } };
        let (pin, state) = (self.pin(&name), SourceState::Unchanged);
        let mut finding =
            Finding { reference, name, current, mounted, recorded, changed, changed_from, is_paused, pin, state };
        finding.state = self.state_of(entry, &finding, forget);
        finding
    }

    fn state_of(&self, entry: &Entry, finding: &Finding<'_>, forget: bool) -> SourceState {
        let Finding { name, current, mounted, .. } = finding;
        let recorded = entry.get(finding.member());
        if recorded.map(|it| it.digest) == current.map(|it| it.digest) {
            // The mounted digest and the list of keys are corrected while it is known what they must be.
            let is_as_recent = recorded.zip(*current).is_some_and(|(recorded, current)| current.at >= recorded.at);
            let is_incomplete =
                (entry.mounted != *mounted || entry.keys != self.reference.listed_keys()) && is_as_recent;
            // A team cannot compare the digest of a Secret, so its version has to tell them that nothing is owed.
            let needs_version = self.reference.kind == SourceKind::Secret
                && self.facts.rule.workload.is_some()
                && recorded.zip(*current).is_some_and(|(recorded, current)| current.at > recorded.at);
            return self.state_of_revert(finding).unwrap_or(if is_incomplete || needs_version {
                SourceState::RecordOnly(NoBumpReason::SameContent)
            } else {
                SourceState::Unchanged
            });
        }

        let cached = self.cached(name);
        let has_later_version = recorded.zip(cached).is_some_and(|(it, cached)| cached.freshness.version > it.at);

        // With `onDelete: ignore`, the last digest stays in the record, so the source can come back unchanged.
        let is_ignored_deletion = current.is_none() && self.facts.rule.on_delete == OnDelete::Ignore;
        if is_ignored_deletion && !forget {
            return if has_later_version && self.changed_before_reference(name, entry) {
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
        } else if recorded.is_some_and(|recorded| self.has_digest_under_other_settings(name, entry, recorded.digest)) {
            NoBumpReason::SameContent
        } else if mounted.is_some() && *mounted == entry.mounted {
            return self.state_of_revert(finding).unwrap_or(SourceState::RecordOnly(NoBumpReason::NotMounted));
        } else if let Some(state) = self.state_by_pin(finding) {
            return state;
        } else if recorded.is_none() && self.pods_waited_for(name) {
            NoBumpReason::PodsWaitedForIt
        } else if self.changed_before_reference(name, entry) {
            NoBumpReason::ChangedBeforeReference
        } else if self.is_muted(name) {
            NoBumpReason::Muted
        } else {
            return self.state_of_change(finding);
        };
        SourceState::RecordOnly(reason)
    }

    fn has_digest_under_other_settings(&self, name: &str, entry: &Entry, recorded: Digest) -> bool {
        let Some(source) = self.source(name) else { return false };
        let listed = entry.keys.as_ref().map(|keys| (self.facts.rule.content, Some(&*keys.names)));
        let mut settings = self.reference.other_settings(self.facts.rule.content).into_iter().chain(listed);
        settings.any(|(content, keys)| self.digest_of(name, source, content, keys) == Some(recorded))
    }

    /// Whether the source's `resourceVersion` can be compared with the dependent's.
    pub(super) fn has_ordered_versions(&self) -> bool {
        let Facts { ordered_versions, sources, target, .. } = self.facts;
        *ordered_versions && !sources.stored_apart.contains(&(*target, self.reference.kind))
    }

    /// Whether the source provably last changed before the dependent had this version.
    pub(super) fn changed_before(&self, name: &str, version: Version) -> bool {
        // After an etcd restore, the record can name a version that the cluster has not reached. Such a version proves
        // nothing about order.
        let is_comparable = self.has_ordered_versions() && version <= self.facts.dependent.version();
        is_comparable && self.cached(name).is_some_and(|cached| cached.changed_version < version)
    }

    /// Whether this is the source's first arrival since the dependent's pods began to wait for it.
    fn pods_waited_for(&self, name: &str) -> bool {
        let Some(CachedSource { previous: Previous::AbsentSince(absent_since), .. }) = self.cached(name) else {
            return false;
        };
        // A source that was written after its creation may have only gained its labels. Pods could start with it before.
        let is_new = self.source(name).is_some_and(|source| source.write_times.any == source.write_times.created);
        self.has_ordered_versions()
            && (is_new || self.reference.narrowing != Some(Narrowing::Selector))
            && self.reference.is_written_as(name)
            && self.facts.history.pods_wait_for(&self.reference.id, *absent_since)
    }

    /// A deleted source is judged by the annotations that it had last.
    pub(super) fn is_muted(&self, name: &str) -> bool {
        let source = match self.cached(name).map(|cached| (&cached.current, &cached.previous)) {
            Some((Some(source), _)) => source,
            Some((None, Previous::Content(previous))) => &previous.source,
            _ => return false,
        };
        self.reference.mutes(source.mute_annotations)
    }

    fn matching_names(&self) -> BTreeSet<Name> {
        let reference = self.reference;
        match reference.name() {
            Some(name) => [name.into()].into(),
            None => self.store.names_in(&reference.namespace).filter(|name| reference.covers(name)).cloned().collect(),
        }
    }

    /// The deleted members of an entry, apart from the [`MAX_DEPARTED`] that changed last.
    fn departed_past_the_limit<'e>(&self, entry: &'e Entry) -> BTreeSet<&'e Name> {
        let mut departed: Vec<_> = entry.members.iter().filter(|(name, _)| self.source(name).is_none()).collect();
        departed.sort_by_key(|(_, recorded)| Reverse(recorded.at));
        departed.into_iter().skip(MAX_DEPARTED).map(|(name, _)| name).collect()
    }

    pub(super) fn cached(&self, name: &str) -> Option<&'a CachedSource> {
        self.store.get(&self.reference.namespace, name)
    }

    pub(super) fn source(&self, name: &str) -> Option<&'a Source> {
        self.store.source(&self.reference.namespace, name)
    }

    pub(super) fn current_digest(&self, name: &str) -> Option<VersionedDigest> {
        let cached = self.cached(name)?;
        self.digest(name, cached.current.as_ref()?, cached.freshness.version)
    }

    /// The digest of the keys that the reference uses, as a record stores it.
    pub(super) fn digest(&self, name: &str, source: &Source, at: Version) -> Option<VersionedDigest> {
        let digest = self.digest_of(name, source, self.facts.rule.content, self.reference.keys.as_deref())?;
        Some(VersionedDigest { digest, at })
    }

    /// Returns `None` for a Secret while there is no digest key.
    fn digest_of(&self, name: &str, source: &Source, content: Content, keys: Option<&[Digest]>) -> Option<Digest> {
        let plain = source.digest(content, keys);
        match self.reference.kind {
            SourceKind::ConfigMap => Some(plain),
            SourceKind::Secret => {
                Some(self.facts.sources.digest_key.key.as_ref()?.seal(&self.reference.namespace, name, plain))
            }
        }
    }
}
