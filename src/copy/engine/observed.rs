//! The state of the clusters as a planner sees it, and which of its objects are a policy's sources and copies.

use std::sync::Arc;

use super::store::View;
use crate::copy::model::{
    cached::{CachedObject, NamespacedName},
    policy::{Namespaces, Policy},
    scope::ALL,
};

/// The observed state of the clusters. A plan depends only on this and on the policy.
#[derive(Default)]
pub struct Observed<'a> {
    pub sources: View<'a>,
    pub copies: View<'a>,
    /// The namespaces of the destination cluster. The view is empty if they are not needed, or may not be read.
    pub namespaces: View<'a>,
    /// The namespaces of the local cluster. Only a Mirror reads them.
    pub local_namespaces: View<'a>,
    /// The objects among which `to.owner` is looked up.
    pub owner_objects: View<'a>,
    /// The namespace that bumper runs in. No Secret is copied into it or out of it.
    pub controller_namespace: &'a str,
}

impl<'a> Observed<'a> {
    /// Yields the sources that the policy selects, among those that can be read. It looks at as few others as it can.
    pub fn selected_sources(&self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        self.possible_sources(policy).filter(|source| policy.selects(source, self.controller_namespace))
    }

    /// Yields every readable object that the policy may ask for, and some that it does not.
    pub fn possible_sources(&self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        let readable =
            policy.from.namespaces.iter().filter_map(|namespace| Some((namespace, self.sources.store(namespace)?)));
        readable.flat_map(|(namespace, store)| -> Box<dyn Iterator<Item = _>> {
            match &policy.from.names {
                None if policy.is_propagation() => Box::new(store.originals(namespace)),
                Some(names) if **namespace != *ALL => {
                    Box::new(names.iter().filter_map(|name| store.get(&NamespacedName::new(namespace, name))))
                }
                _ => Box::new(store.within(namespace)),
            }
        })
    }

    /// Yields the objects with the owner's mark that a deletion has to wait for.
    ///
    /// A stray is removed like any other copy, but nothing waits for its finalizers. A propagation has never written
    /// outside its own namespace, so whatever has its mark there is not its copy.
    pub fn copies_to_await(&self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        self.copies.copies_of(&policy.owner.uid).filter(|copy| {
            if policy.is_propagation() {
                copy.id.namespace == policy.owner.namespace
            } else {
                !(copy.deleting && self.is_stray(policy, copy))
            }
        })
    }

    /// Whether a marked object is outside the places that the policy writes to. It may be left from an earlier spec,
    /// but anyone could also have forged it.
    pub fn is_stray(&self, policy: &Policy, copy: &CachedObject) -> bool {
        let namespace = &copy.id.namespace;
        match &policy.to.namespaces {
            _ if policy.to.excluded.covers(namespace) => true,
            Namespaces::Selected(selector) => self.namespaces.store(ALL).is_some_and(|store| {
                let found = store.get(&NamespacedName::new("", namespace));
                !found.is_some_and(|object| selector.matches(|key| object.label(key)))
            }),
            Namespaces::Matched(list) => !list.covers(namespace),
            Namespaces::Same
                if copy.mark.as_ref().is_some_and(|mark| mark.provenance.source.namespace != *namespace) =>
            {
                true
            }
            // In another cluster, only the namespaces that the Mirror has written to are watched.
            _ if policy.to.cluster.is_some() => false,
            Namespaces::Same => !policy.from.namespaces.covers(namespace),
            Namespaces::Named(scope) => !scope.covers(namespace),
        }
    }
}
