//! What the index is told about the cluster, beyond the objects: what it must leave alone, what it cannot reach, and
//! which versions compare.

use super::{Index, WatchId};
use crate::base::object::{SourceKind, Update};

impl Index {
    /// Whether `excludeNamespaces` leaves this update out. The API server can apply its names, but not its patterns.
    pub(super) fn is_excluded(&self, watch: WatchId, update: &Update) -> bool {
        let (Update::Listed(object) | Update::Applied(object) | Update::Deleted(object)) = update else { return false };
        match watch {
            WatchId::Dependents(_) => self.watch_plan.config.exclusion_of(object.namespace()).is_some(),
            WatchId::Sources(_) | WatchId::ConfigRollouts(_) => self.watch_plan.ignores_sources_in(object.namespace()),
            WatchId::Namespaces => false,
        }
    }

    /// Says whether the API server keeps one watch's dependents in the same store as this kind of source. Only then can
    /// their versions be compared. Call it before those dependents are listed.
    pub fn set_shares_store(&mut self, dependent_watch: usize, source_kind: SourceKind, shares_store: bool) {
        for &target in &self.watch_plan.dependents[dependent_watch].targets {
            if shares_store {
                self.sources.stored_apart.remove(&(target, source_kind));
            } else {
                self.sources.stored_apart.insert((target, source_kind));
            }
        }
    }

    /// Says whether the namespace of one watch of dependents is unreachable, as it is once it has been deleted.
    pub fn set_unreachable(&mut self, dependent_watch: usize, is_unreachable: bool) {
        if !is_unreachable {
            self.unreachable.remove(&dependent_watch);
        } else if self.unreachable.insert(dependent_watch) {
            self.request_all_plans();
        }
    }

    /// Whether the first list of one watch of dependents is still to come. None is expected of an unreachable namespace.
    pub(super) fn awaits_list(&self, dependent_watch: usize) -> bool {
        !self.synced.contains(&WatchId::Dependents(dependent_watch)) && !self.unreachable.contains(&dependent_watch)
    }
}
