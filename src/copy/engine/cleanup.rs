//! What a Mirror must remember in order to clean up after itself.

use std::sync::Arc;

use super::{
    plan::{Observed, Plan},
    store::View,
};
use crate::copy::model::{
    cached::CachedObject,
    crds::status::CleanupScope,
    policy::{Phase, Policy},
    scope::{ALL, Scope},
};

pub struct Cleanup {
    /// Whether it has, or is about to have, anything to clean up.
    pub finalizer: bool,
    pub cleanup_scope: CleanupScope,
}

pub fn assess(policy: &Policy, observed: &Observed<'_>, plan: &Plan, before: &CleanupScope) -> Cleanup {
    let uid = &policy.owner.uid;
    let (copies, guarded): (Vec<_>, Vec<_>) =
        (observed.copies.copies_of(uid).collect(), observed.sources.sources_finalized_by(uid).collect());
    let idle = plan.actions.is_empty() && copies.is_empty() && guarded.is_empty();
    let engaged = !idle && !policy.is_propagation();

    let active = |scope: Scope, needed: bool| {
        if needed && policy.phase != Phase::Terminating { scope } else { Scope::default() }
    };
    let mut cleanup_scope = CleanupScope::default();
    if policy.from.cluster.is_some() {
        let wanted = active(policy.from.namespaces.clone(), policy.source_finalizer);
        cleanup_scope.from = next(&before.from, &wanted, engaged, &observed.sources, &guarded);
    }
    if policy.to.cluster.is_some() {
        cleanup_scope.to = next(&before.to, &active(policy.destinations(), true), engaged, &observed.copies, &copies);
    }
    Cleanup { finalizer: engaged || cleanup_scope != CleanupScope::default(), cleanup_scope }
}

/// A namespace that is no longer wanted stays until it has been seen to hold nothing of ours.
fn next(before: &Scope, wanted: &Scope, engaged: bool, view: &View<'_>, ours: &[&Arc<CachedObject>]) -> Scope {
    let has_leftovers = |part: &str| {
        let namespaces = ours.iter().map(|object| &*object.id.namespace);
        namespaces.filter(|namespace| !wanted.covers(namespace)).any(|namespace| part == ALL || part == namespace)
    };
    let stays = before.iter().filter(|part| wanted.covers(part) || view.store(part).is_none() || has_leftovers(part));
    let stays: Scope = stays.cloned().collect();
    if engaged { stays.union(wanted) } else { stays }
}
