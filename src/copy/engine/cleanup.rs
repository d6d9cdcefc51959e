//! What a Mirror must remember in order to clean up after itself.

use std::sync::Arc;

use super::{
    plan::{Plan, World},
    status::Reach,
    store::{ALL, Scope, View},
};
use crate::copy::model::{
    item::Item,
    policy::{Phase, Policy},
};

pub struct Needs {
    /// Whether it has, or is about to have, anything to clean up.
    pub finalizer: bool,
    pub reach: Reach,
}

pub fn needs(policy: &Policy, world: &World<'_>, plan: &Plan, before: &Reach) -> Needs {
    let uid = &policy.owner.uid;
    let (copies, guarded): (Vec<_>, Vec<_>) =
        (world.copies.copies_of(uid).collect(), world.sources.waiting_for(uid).collect());
    let idle = plan.actions.is_empty() && copies.is_empty() && guarded.is_empty();
    let engaged = !idle && !policy.is_pull();

    let active =
        |scope: Scope, needed: bool| if needed && policy.phase != Phase::Ending { scope } else { Scope::default() };
    let mut reach = Reach::default();
    if policy.from.cluster.is_some() {
        let wanted = active(policy.from.namespaces.clone(), policy.source_finalizer);
        reach.from = next(&before.from, &wanted, engaged, &world.sources, &guarded);
    }
    if policy.to.cluster.is_some() {
        reach.to = next(&before.to, &active(policy.destinations(), true), engaged, &world.copies, &copies);
    }
    Needs { finalizer: engaged || reach != Reach::default(), reach }
}

/// A namespace that is no longer wanted stays until it has been seen to hold nothing of ours.
fn next(before: &Scope, wanted: &Scope, engaged: bool, view: &View<'_>, ours: &[&Arc<Item>]) -> Scope {
    let has_leftovers = |part: &str| {
        let namespaces = ours.iter().map(|item| &*item.place.namespace);
        namespaces.filter(|namespace| !wanted.covers(namespace)).any(|namespace| part == ALL || part == namespace)
    };
    let stays = before.iter().filter(|part| wanted.covers(part) || view.shelf(part).is_none() || has_leftovers(part));
    let stays: Scope = stays.cloned().collect();
    if engaged { stays.union(wanted) } else { stays }
}

impl Reach {
    pub fn union(&self, other: &Self) -> Self {
        Self { from: self.from.union(&other.from), to: self.to.union(&other.to) }
    }
}
