//! Works out what a Mirror must store so that it can clean up later: its own finalizer, and the namespaces of other
//! clusters that it has written to.

use std::sync::Arc;

use super::{observed::Observed, plan::Plan, store::View};
use crate::copy::model::{
    cached::CachedObject,
    crds::status::CleanupScope,
    policy::{Phase, Policy},
    scope::{ALL, Scope},
};

pub struct Cleanup {
    /// Whether the Mirror has anything to clean up, or is about to, and so must not be deleted yet.
    pub needs_finalizer: bool,
    pub scope: CleanupScope,
}

/// `stored` is the scope that is in the Mirror's status now.
pub fn assess(policy: &Policy, observed: &Observed<'_>, plan: &Plan, stored: &CleanupScope) -> Cleanup {
    let uid = &policy.owner.uid;
    let copies: Vec<_> = observed.copies_to_await(policy).collect();
    let finalized_sources: Vec<_> = observed.sources.sources_finalized_by(uid).collect();
    let is_idle = plan.actions.is_empty() && copies.is_empty() && finalized_sources.is_empty();
    // A propagation never needs to clean up, because the garbage collector deletes its copies.
    let has_work = !is_idle && !policy.is_propagation();
    let is_terminating = policy.phase == Phase::Terminating;

    let mut scope = CleanupScope::default();
    if policy.from.cluster.is_some() {
        let adds_finalizers = policy.source_finalizer && !is_terminating;
        let desired = if adds_finalizers { policy.from.namespaces.clone() } else { Scope::default() };
        scope.from = next_scope(&stored.from, &desired, has_work, &observed.sources, &finalized_sources);
    }
    if policy.to.cluster.is_some() {
        let desired = if is_terminating { Scope::default() } else { policy.destinations() };
        scope.to = next_scope(&stored.to, &desired, has_work, &observed.copies, &copies);
    }
    Cleanup { needs_finalizer: has_work || scope != CleanupScope::default(), scope }
}

/// A namespace that is no longer desired stays in the scope until a watch shows that it holds nothing of `ours`.
fn next_scope(stored: &Scope, desired: &Scope, has_work: bool, view: &View<'_>, ours: &[&Arc<CachedObject>]) -> Scope {
    let must_stay = |namespace: &str| {
        let is_unreadable = view.store(namespace).is_none();
        let mut with_leftovers = ours.iter().map(|object| &*object.id.namespace).filter(|used| !desired.covers(used));
        desired.covers(namespace) || is_unreadable || with_leftovers.any(|used| namespace == ALL || namespace == used)
    };
    let kept: Scope = stored.iter().filter(|namespace| must_stay(namespace)).cloned().collect();
    if has_work { kept.union(desired) } else { kept }
}
