//! How much of the cluster the index has seen: which lists have arrived, which namespaces it serves or cannot reach, and
//! which versions compare.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{Event, Index};
use crate::{
    base::{
        copy_link::SourceKey,
        object::{Name, SourceKind, Update},
    },
    bump::{
        engine::{freshness::Tick, store::Phase},
        model::watch_plan::{DependentWatchId, WatchId},
    },
    rule::RuleId,
};

#[derive(Default)]
pub(super) struct Coverage {
    /// When the latest list of each watch was sent.
    list_ticks: BTreeMap<WatchId, Tick>,
    /// The watches that have finished a list.
    pub synced: BTreeSet<WatchId>,
    /// The watches of dependents in whose namespace bumper lacks a right.
    unreachable: BTreeSet<DependentWatchId>,
    /// The namespaces that `namespaceSelector` matches, and when each was last seen.
    selected_namespaces: BTreeMap<Name, Tick>,
}

impl Index {
    /// Says whether the API server keeps one watch's dependents in the same store as this kind of source. Only then can
    /// their versions be compared. Call it before those dependents are listed.
    pub fn set_shares_store(&mut self, dependent_watch: DependentWatchId, source_kind: SourceKind, shares_store: bool) {
        for &target in &self.watch_plan.dependents[dependent_watch].targets {
            if shares_store {
                self.sources.stored_apart.remove(&(target, source_kind));
            } else {
                self.sources.stored_apart.insert((target, source_kind));
            }
        }
    }

    /// Says whether one watch of dependents is down, and whether bumper lacks a right in its namespace, as it does once
    /// that has been deleted. That is no outage, or one namespace could hold up a rollout for ever.
    pub fn set_watch_state(&mut self, watch: DependentWatchId, is_down: bool, is_unreachable: bool, now: Instant) {
        self.outages.set_down(watch, is_down && !is_unreachable, now);
        if !is_unreachable {
            self.coverage.unreachable.remove(&watch);
        } else if self.coverage.unreachable.insert(watch) {
            self.events.push(Event::CoverageChanged);
        }
    }

    /// Whether the index knows all of one rule's dependents of a source and of its copies. That takes every first list,
    /// apart from those of unreachable namespaces, and the copier's word.
    pub fn knows_all_dependents(&self, rule: RuleId, source: &SourceKey) -> bool {
        let Coverage { synced, unreachable, .. } = &self.coverage;
        let watches = self.watch_plan.dependents.with_ids();
        let mut of_rule = watches.filter(|(_, watch)| watch.targets.iter().any(|target| target.rule == rule));
        let phase = |watch| self.sources.phase(watch, source.kind);
        (self.watch_plan.config.namespace_selector.is_none() || synced.contains(&WatchId::Namespaces))
            && self.origins.is_complete
            && of_rule.all(|(watch, _)| synced.contains(&WatchId::Dependents(watch)) || unreachable.contains(&watch))
            && self.watch_plan.watches_for(source).all(|watch| phase(watch) == Phase::Synced)
            && self.watch_plan.watches_of(source.kind).all(|watch| phase(watch) != Phase::Loading)
    }

    /// The watch of the namespaces has the `namespaceSelector`, so it reports only those that match.
    pub(in crate::bump::engine) fn update_namespaces(&mut self, update: &Update, now: Instant) {
        let list_tick = self.begin_update(WatchId::Namespaces, update);
        let selected = &mut self.coverage.selected_namespaces;
        let entered_or_left: Vec<Name> = match update {
            Update::Listed(object) | Update::Applied(object) => {
                let is_new = selected.insert(object.name().into(), self.clock.advance()).is_none();
                is_new.then(|| object.name().into()).into_iter().collect()
            }
            Update::Deleted(object) => selected.remove_entry(object.name()).into_iter().map(|(name, _)| name).collect(),
            Update::Synced(_) => selected.extract_if(.., |_, seen| *seen < list_tick).map(|(name, _)| name).collect(),
            Update::Failed | Update::Listing => Vec::new(),
        };
        let targets: BTreeSet<_> = self.watch_plan.dependents.iter().flat_map(|it| &it.targets).copied().collect();
        for namespace in &entered_or_left {
            for &target in &targets {
                self.reassess_and_charge_all(self.keys_in(target, Some(namespace)), now);
            }
        }
        if self.end_update(WatchId::Namespaces, update) {
            // Only now is it known which namespaces are left out.
            let left_out = self.dependents.keys().filter(|key| !self.is_selected(&key.namespace));
            for key in left_out.cloned().collect::<Vec<_>>() {
                self.reassess(&key, now);
            }
        }
    }

    /// Whether `namespaceSelector` lets bumper serve this namespace. It does not apply to cluster-scoped dependents.
    pub(super) fn is_selected(&self, namespace: &str) -> bool {
        let has_selector = self.watch_plan.config.namespace_selector.is_some();
        !has_selector || namespace.is_empty() || self.coverage.selected_namespaces.contains_key(namespace)
    }

    /// Every update begins with this. Returns when the latest list of its watch was sent.
    pub(super) fn begin_update(&mut self, watch: WatchId, update: &Update) -> Tick {
        if let Update::Listing = update {
            self.coverage.list_ticks.insert(watch, self.clock.advance());
        }
        self.purge_reads();
        self.coverage.list_ticks.get(&watch).copied().unwrap_or_default()
    }

    /// Every update ends with this. Returns whether it has finished the first list of its watch.
    pub(super) fn end_update(&mut self, watch: WatchId, update: &Update) -> bool {
        if matches!(update, Update::Synced(_) | Update::Failed) {
            self.events.push(Event::CoverageChanged);
        }
        matches!(update, Update::Synced(_)) && self.coverage.synced.insert(watch)
    }
}
