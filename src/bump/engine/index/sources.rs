//! What can be read of the sources.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::Index;
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        object::{ObjectRef, SourceKind},
        pins::Suffix,
    },
    bump::{
        engine::{
            lookup::Referrer,
            store::{CachedSource, Previous, SourceId, Store},
        },
        model::{dependent::DependentKey, reference::Reference, source::Source, watch_plan::SourceWatchId},
    },
    rule::{Content, RuleId, rollout::RolloutRule},
};

impl Index {
    /// What one watch has shown.
    pub fn store(&self, watch: SourceWatchId) -> &Store {
        &self.sources.stores[watch]
    }

    /// The most recent view of a source that any watch has.
    pub fn cached(&self, source: &SourceKey) -> Option<&CachedSource> {
        let watches = self.watch_plan.watches_for(source);
        let views = watches.filter_map(|watch| self.store(watch).get(&source.namespace, &source.name));
        views.max_by_key(|cached| (cached.current.is_some(), cached.freshness.version))
    }

    pub fn present(&self, source: &SourceKey) -> Option<&Source> {
        self.cached(source)?.current.as_ref()
    }

    /// A rule's `rollout`, as it applies to the changes of one source.
    pub fn steps_for(&self, rule: RuleId, source: &SourceKey) -> Option<Cow<'_, RolloutRule>> {
        let pace = self.present(source).and_then(|source| source.pace.as_deref());
        Some(self.watch_plan.config.rules[rule].rollout.as_ref()?.at_pace(pace))
    }

    /// Returns one of a reference's sources, if it exists.
    pub fn source(&self, reference: &Reference, name: &str) -> Option<&Source> {
        self.store(reference.watch?).source(&reference.namespace, name)
    }

    pub fn source_key(&self, SourceId { watch, namespace, name }: &SourceId) -> SourceKey {
        SourceKey { kind: self.watch_plan.sources[*watch].kind, namespace: namespace.clone(), name: name.clone() }
    }

    /// Identifies a source for an Event, also one that is gone.
    pub fn source_ref(&self, source: &SourceKey) -> ObjectRef {
        let uid = self.present(source).map(Source::uid).unwrap_or_default();
        ObjectRef { kind: source.kind.kind(), namespace: source.namespace.clone(), name: source.name.clone(), uid }
    }

    /// The digest of some keys of a source, in a form that may be stored.
    pub fn digest_of(&self, source: &SourceKey, content: Content, keys: Option<&[Digest]>) -> Digest {
        self.sealed(source, self.present(source).map_or_else(|| Digest::of(["absent"]), |it| it.digest(content, keys)))
    }

    /// The same for all that a source held before its last edit, if that came through the watch.
    pub fn digest_before_edit(&self, source: &SourceKey, content: Content) -> Option<Digest> {
        let Previous::Content(previous) = &self.cached(source)?.previous else { return None };
        Some(self.sealed(source, previous.source.digest(content, None)))
    }

    /// The revisions of what a ConfigMap holds, and of what it held before its last edit. A Secret has none.
    pub fn revisions_of(&self, source: &SourceKey) -> [Option<Suffix>; 2] {
        let present = self.present(source).map(|it| it.digest(Content::Data, None));
        let digests = [present, self.digest_before_edit(source, Content::Data)];
        digests.map(|data| Some(Suffix::of(&source.name, data.filter(|_| source.kind == SourceKind::ConfigMap)?)))
    }

    fn sealed(&self, source: &SourceKey, plain: Digest) -> Digest {
        match (source.kind, &self.sources.digest_key.key) {
            (SourceKind::ConfigMap, _) => plain,
            (SourceKind::Secret, Some(key)) => key.seal(&source.namespace, &source.name, plain),
            (SourceKind::Secret, None) => Digest::of(["unknown"]),
        }
    }

    /// Counts the sources of one kind. A source that several watches carry counts once.
    pub fn count_sources(&self, kind: SourceKind) -> usize {
        let stores: Vec<_> = self.watch_plan.watches_of(kind).map(|watch| self.store(watch)).collect();
        let counts = stores.iter().enumerate().map(|(position, store)| {
            let is_in_earlier_store =
                |namespace, name| stores[..position].iter().any(|earlier| earlier.source(namespace, name).is_some());
            store.existing().filter(|(namespace, name)| !is_in_earlier_store(namespace, name)).count()
        });
        counts.sum()
    }

    /// The dependents that refer to a source of this watch.
    pub fn dependents_of(&self, watch: SourceWatchId, namespace: &str, name: &str) -> BTreeSet<DependentKey> {
        self.references_to(watch, namespace, name).iter().map(|it| DependentKey::clone(&it.dependent)).collect()
    }

    /// Looks up the references to a source of this watch, by its name or by a pattern or a selector.
    pub(in crate::bump::engine) fn references_to(
        &self,
        watch: SourceWatchId,
        namespace: &str,
        name: &str,
    ) -> Vec<Referrer> {
        let leads_to_source = |Referrer { dependent, reference }: &Referrer| {
            let reference = self.dependents.get(&**dependent).and_then(|it| it.dependent.references.get(*reference));
            reference.is_some_and(|it| it.watch == Some(watch) && *it.namespace == *namespace && it.covers(name))
        };
        let references = self.lookup.candidates(watch, namespace, name).filter(leads_to_source);
        references.filter(|it| self.is_selected(&it.dependent.namespace)).collect()
    }
}
