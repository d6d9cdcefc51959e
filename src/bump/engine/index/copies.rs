//! Follows copies back to their origin, and an origin out to the dependents of all its copies.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;

use super::{DependentStatus, Event, Index, LinkChange, outcomes::lack_of};
use crate::{
    base::{
        copy_link::{CopyNews, MAX_COPY_DEPTH, SourceKey},
        digest::Digest,
        failure::Failure,
        object::SourceKind,
        pins::Suffix,
    },
    bump::{
        engine::{cause::Change, finding, lookup::Referrer, store::Phase},
        model::{
            delivery::PodRollout, outcome::Outcome, rollback::RolledBack, watch_plan::SourceWatchId,
            write_times::Moment,
        },
    },
    rule::Content,
};

/// A dependent of a source or of its copies, with what its references to them add up to.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about a dependent")]
pub struct OriginDependent<'a> {
    pub status: DependentStatus<'a>,
    /// The keys of the origin that it uses, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    /// When the source or the copy that it follows was last changed.
    pub changed: Moment,
    /// Whether it follows a copy that differs from the origin.
    pub is_behind: bool,
    /// Says which key of the source its pods cannot start without, if one does not exist.
    pub lacks: Option<String>,
    /// This is set if the last change that it got was of this source, and came without a bump.
    pub carried: Option<&'a PodRollout>,
    /// The revision of the source that its pod template names.
    pub pinned_to: Option<Suffix>,
    /// Whether an undo has brought back that pin, which names other content than the source holds.
    pub is_pin_undone: bool,
    /// This is set if it has failed with the source's present content, and was rolled back.
    pub rolled_back: Option<&'a RolledBack>,
    /// If it is owed a bump for the source, when its sources will have been quiet for long enough.
    pub quiet_at: Option<Timestamp>,
    /// Whether a pause or `holdWhile` holds its bump, under any rule with `rollout`.
    pub is_held: bool,
    pub is_outside_window: bool,
    /// Whether its bump waits for nothing but its turn in the queue.
    pub is_queued: bool,
    /// For how long in all its watch has been down.
    pub unseen_for: Duration,
}

impl<'a> OriginDependent<'a> {
    fn new(status: DependentStatus<'a>, now: Instant, time_of_day: Timestamp) -> Self {
        let under_rules = status.under_staged_rules().filter(|it| it.key == status.key || it.pending().is_some());
        let is_closed = |it: &DependentStatus<'_>| {
            !it.is_harmed() && it.dependent().windows.as_ref().is_some_and(|it| it.next_opening(time_of_day).is_some())
        };
        let (mut is_held, mut is_outside_window) = (false, false);
        for it in under_rules {
            is_held |= it.dependent().hold.is_some() || it.has_paused_source();
            is_outside_window |= is_closed(&it);
        }
        Self {
            status,
            keys: Some(Vec::new()),
            changed: Moment::default(),
            is_behind: false,
            lacks: None,
            carried: None,
            pinned_to: None,
            is_pin_undone: false,
            unseen_for: status.unseen_for(now),
            rolled_back: None,
            quiet_at: None,
            is_held,
            is_outside_window,
            is_queued: !status.is_retrying() && status.gate(now).waits_only_for_its_turn(),
        }
    }

    /// Its outcome, for which the rollback of another source's change does not count.
    pub fn outcome(&self) -> Option<Outcome> {
        self.rolled_back.map(|_| Outcome::RolledBack).or(self.status.judged_outcome())
    }

    pub fn failure(&self) -> Option<&'a Failure> {
        let judged = || self.status.failure().filter(|_| matches!(self.outcome(), Some(Outcome::Failed(_))));
        self.rolled_back.map(|rolled_back| &rolled_back.cause).or_else(judged)
    }

    /// The count of the bump that its outcome is about.
    pub fn count(&self) -> i64 {
        self.rolled_back.map_or(self.status.record().count, |rolled_back| rolled_back.count)
    }

    /// Whether it is owed the change, or will be once its copy has caught up.
    pub fn is_waiting(&self) -> bool {
        self.quiet_at.is_some() || self.is_behind
    }
}

/// A source or one of its copies.
pub(super) struct SourceOrCopy {
    pub source: SourceKey,
    /// The keys of the origin that reach it. `None` means all of them.
    keys: Option<Vec<Digest>>,
    pub is_behind: bool,
    depth: usize,
}

impl Index {
    /// Takes in what the copier says of its copies.
    pub fn update_copies(&mut self, news: CopyNews, now: Instant) {
        match news {
            CopyNews::Links { owner, links } => {
                // A link that has only got other keys comes twice: as it was, and as it is.
                let mut changed = BTreeMap::new();
                for link in self.origins.set(&owner, links) {
                    changed.entry((link.copy, link.origin)).and_modify(|is_twice| *is_twice = true).or_insert(false);
                }
                let change = |((copy, origin), has_other_keys)| Box::new(LinkChange { copy, origin, has_other_keys });
                self.events.extend(changed.into_iter().map(change).map(Event::LinkChanged));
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
    pub fn dependents_of_origin(
        &self,
        origin: &SourceKey,
        now: Instant,
    ) -> impl Iterator<Item = OriginDependent<'_>> + use<'_> {
        let mut users = BTreeMap::new();
        for SourceOrCopy { source, keys: copied, is_behind, .. } in self.source_and_copies(origin) {
            let cached = self.cached(&source);
            let watches = self.watch_plan.watches_for(&source);
            let referrers = watches.flat_map(|watch| self.references_to(watch, &source.namespace, &source.name));
            for Referrer { dependent: key, reference } in referrers {
                let Some((key, tracked)) = self.dependents.get_key_value(&*key) else { continue };
                let Some(reference) = tracked.dependent.references.get(reference) else { continue };
                let status = DependentStatus::new(self, key, tracked);
                let user =
                    users.entry(key).or_insert_with(|| OriginDependent::new(status, now, self.wall_clock.time_at(now)));
                let keys =
                    intersection(copied.as_deref(), reference.mounted_keys.as_deref().or(reference.keys.as_deref()));
                user.keys = union(user.keys.take(), keys);
                user.is_behind |= is_behind;
                let changed = cached
                    .map(|it| Moment { time: it.changed_from(status.rule().content).0, version: it.changed_version });
                user.changed = user.changed.max(changed.unwrap_or_default());
                let id = (reference.id.clone(), source.name.clone());
                let is_owed = tracked.summary.change(&id).is_some();
                user.is_held |= tracked.summary.leaves_out(&id);
                let pins = tracked.dependent.pins().filter(|_| source.kind == SourceKind::ConfigMap);
                user.pinned_to = user.pinned_to.or(pins.and_then(|pins| pins.get(&source.name)));
                let present = || Some(Suffix::of(&source.name, self.present(&source)?.digest(Content::Data, None)));
                user.is_pin_undone |= user.pinned_to.is_some() && status.is_taken_back() && user.pinned_to != present();
                let rolled_back = status.record().rolled_back.as_deref();
                user.rolled_back =
                    user.rolled_back.or(rolled_back.filter(|it| it.sources.contains_key(&finding::key(&id.0, &id.1))));
                if let Some(pending) = tracked.pending.filter(|_| is_owed) {
                    user.quiet_at = Some(self.wall_clock.time_at(pending.quiet_at(&tracked.dependent)));
                    user.lacks = user
                        .lacks
                        .take()
                        .or_else(|| lack_of(&tracked.dependent, &key.namespace, reference, &self.sources));
                }
                let carried = status
                    .record()
                    .carried
                    .as_deref()
                    .filter(|it| it.may_be_of(&reference.label(&source.name, &key.namespace)));
                user.carried = user.carried.or(carried.and_then(|it| it.rollout.as_deref()));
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
    pub(super) fn source_and_copies(&self, origin: &SourceKey) -> Vec<SourceOrCopy> {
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
