//! Follows copies back to their origin, and an origin out to the dependents of all its copies.

use std::{collections::BTreeMap, time::Instant};

use super::{DependentStatus, Event, Index};
use crate::{
    base::{
        copy_link::{CopyNews, MAX_COPY_DEPTH, SourceKey},
        digest::Digest,
    },
    bump::{
        engine::{cause::Change, decide::FindingId, lookup::Referrer, store::Phase},
        model::watch_plan::SourceWatchId,
    },
    rule::Content,
};

/// A dependent of a source or of its copies, with what its references to them add up to.
pub struct OriginDependent<'a> {
    pub status: DependentStatus<'a>,
    /// The keys of the origin that it uses, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    /// Whether it follows a copy that differs from the origin.
    pub is_behind: bool,
    /// The changes of the source and its copies that it is owed, each with its digest.
    pub owed: Vec<(FindingId, Option<Digest>)>,
}

impl OriginDependent<'_> {
    /// Whether it is owed the change, or will be once its copy has caught up.
    pub fn is_waiting(&self) -> bool {
        !self.owed.is_empty() || self.is_behind
    }
}

/// A source or one of its copies.
struct SourceOrCopy {
    source: SourceKey,
    /// The keys of the origin that reach it. `None` means all of them.
    keys: Option<Vec<Digest>>,
    is_behind: bool,
    depth: usize,
}

impl Index {
    /// Takes in what the copier says of its copies.
    pub fn update_copies(&mut self, news: CopyNews, now: Instant) {
        match news {
            CopyNews::Links { owner, links } => {
                let changed = self.origins.set(&owner, links).into_iter().flat_map(|link| [link.origin, link.copy]);
                self.events.extend(changed.map(Event::CopiesChanged));
            }
            CopyNews::IsComplete(is_complete) if is_complete != self.origins.is_complete => {
                self.origins.is_complete = is_complete;
                self.withdraw_clearances(now);
                self.events.push(Event::CoverageChanged);
            }
            CopyNews::IsComplete(_) => {}
        }
    }

    /// The origin of a copy, or the source itself if it is none. Returns `None` while the copier has yet to say.
    pub fn origin_of(&self, source: &SourceKey) -> Option<SourceKey> {
        let mut origin = source;
        for _ in 0..=MAX_COPY_DEPTH {
            match self.origins.origin_of(origin) {
                Some(link) if self.can_see(&link.source) => origin = &link.source,
                None if !self.origins.is_complete && self.present(origin).is_some_and(|it| it.has_copy_mark) => {
                    return None;
                }
                _ => return Some(origin.clone()),
            }
        }
        Some(source.clone())
    }

    /// The present change of a source.
    pub fn change_of(&self, source: &SourceKey) -> Change {
        let origin = self.origin_of(source).unwrap_or_else(|| source.clone());
        Change { version: self.cached(&origin).map(|cached| cached.changed_version).unwrap_or_default(), origin }
    }

    /// The dependents of a source and of its copies. An object is there once for each rule that covers it.
    pub fn dependents_of_origin(&self, origin: &SourceKey) -> impl Iterator<Item = OriginDependent<'_>> + use<'_> {
        let mut users = BTreeMap::new();
        for SourceOrCopy { source, keys: copied, is_behind, .. } in self.source_and_copies(origin) {
            let watches = self.watch_plan.watches_for(&source);
            let referrers = watches.flat_map(|watch| self.references_to(watch, &source.namespace, &source.name));
            for Referrer { dependent: key, reference } in referrers {
                let Some((key, tracked)) = self.dependents.get_key_value(&*key) else { continue };
                let Some(reference) = tracked.dependent.references.get(reference) else { continue };
                let status = DependentStatus::new(self, key, tracked);
                let unused = || OriginDependent { status, keys: Some(Vec::new()), is_behind: false, owed: Vec::new() };
                let user = users.entry(key).or_insert_with(unused);
                let keys =
                    intersection(copied.as_deref(), reference.mounted_keys.as_deref().or(reference.keys.as_deref()));
                user.keys = union(user.keys.take(), keys);
                user.is_behind |= is_behind;
                let finding = (reference.id.clone(), source.name.clone());
                user.owed.extend(tracked.summary.change(&finding).filter(|_| tracked.pending.is_some()).cloned());
            }
        }
        users.into_values()
    }

    /// Whether bumper's watches would show the source. Otherwise its copies cannot be compared with it.
    fn can_see(&self, source: &SourceKey) -> bool {
        let sees_all = |watch: SourceWatchId| self.watch_plan.sources[watch].selector.to_string().is_empty();
        self.watch_plan
            .watches_for(source)
            .any(|watch| sees_all(watch) || self.sources.stores[watch].phase != Phase::Synced)
            || self.present(source).is_some()
    }

    /// Returns a source and all of its copies.
    fn source_and_copies(&self, origin: &SourceKey) -> Vec<SourceOrCopy> {
        let mut pending = vec![SourceOrCopy { source: origin.clone(), keys: None, is_behind: false, depth: 0 }];
        let mut source_and_copies = Vec::new();
        while let Some(parent) = pending.pop() {
            let is_followed = parent.depth < MAX_COPY_DEPTH && self.can_see(&parent.source);
            for copy in self.origins.copies_of(&parent.source).filter(|_| is_followed) {
                let copied = self.origins.origin_of(copy).and_then(|origin| origin.keys.as_deref());
                let data = |source, keys| self.present(source).map(|it| it.digest(Content::Data, keys));
                pending.push(SourceOrCopy {
                    source: copy.clone(),
                    keys: intersection(parent.keys.as_deref(), copied),
                    is_behind: parent.is_behind || data(&parent.source, copied) != data(copy, None),
                    depth: parent.depth + 1,
                });
            }
            source_and_copies.push(parent);
        }
        source_and_copies
    }
}

/// In these sets of keys, `None` stands for all keys.
fn intersection(a: Option<&[Digest]>, b: Option<&[Digest]>) -> Option<Vec<Digest>> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.iter().filter(|key| b.binary_search(key).is_ok()).copied().collect()),
        _ => a.or(b).map(<[Digest]>::to_vec),
    }
}

fn union(a: Option<Vec<Digest>>, b: Option<Vec<Digest>>) -> Option<Vec<Digest>> {
    let mut keys = [a?, b?].concat();
    keys.sort_unstable();
    keys.dedup();
    Some(keys)
}
