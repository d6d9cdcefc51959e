//! A [`Store`] caches the objects of one watch, and a [`View`] joins several stores of one cluster.
//!
//! A store holds every object in its scope, and not only the copies. A filter would hide other people's objects, which
//! must not be overwritten.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    base::object::{Name, Uid, Update, Version},
    copy::model::{
        cached::{CachedObject, NamespacedName},
        scope::ALL,
    },
};

/// An object that weighs more than this counts against the allowance of its namespace.
const HEAVY: usize = 4 << 10;
/// The weight of the heavy objects that a store keeps whole for one namespace. Further ones are abridged.
pub const ALLOWANCE: usize = 8 << 20;

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<NamespacedName, Arc<CachedObject>>,
    /// An index from the uid of an owner to its copies, and to the sources that have its finalizer.
    claimed: BTreeSet<(Uid, NamespacedName)>,
    /// An index of the objects that consent to being propagated.
    originals: BTreeSet<NamespacedName>,
    /// How much of its allowance each namespace has used.
    weights: BTreeMap<Name, usize>,
    synced: bool,
    /// While a list is in progress, the objects that it or one of our writes has shown to exist.
    listed: Option<BTreeSet<NamespacedName>>,
    /// The version of the watch's latest event. The reply to a write is out of date if it is older than this.
    watched: Version,
    /// Why the watch is down, if it is.
    pub failure: Option<String>,
}

impl Store {
    pub fn update(&mut self, update: &Update) {
        match update {
            Update::Listing => (self.listed, self.watched) = (Some(BTreeSet::new()), Version(0)),
            Update::Listed(object) => {
                // A listed object replaces the cached one even if its version is lower, as it is after an etcd restore.
                let id = NamespacedName::of(object);
                if self.listed.as_ref().is_some_and(|listed| !listed.contains(&id)) {
                    self.remove(&id);
                }
                self.put(CachedObject::new(object));
            }
            Update::Applied(object) => _ = self.put(CachedObject::new(object)),
            Update::Deleted(object) => {
                self.remove_if(&NamespacedName::of(object), |cached| cached.version() <= object.version());
            }
            Update::Synced(_) => {
                let listed = self.listed.take().unwrap_or_default();
                let gone: Vec<_> = self.objects.keys().filter(|id| !listed.contains(id)).cloned().collect();
                for id in &gone {
                    self.remove(id);
                }
                self.synced = true;
            }
            Update::Failed => {}
        }
        if let Update::Applied(object) | Update::Deleted(object) = update {
            self.watched = object.version();
        }
    }

    /// Caches the object, unless the store already has a later version of it.
    pub fn put(&mut self, object: CachedObject) -> Arc<CachedObject> {
        // The watch is past this version. It may have seen the object deleted, and the object must not come back.
        if object.version() < self.watched {
            return Arc::new(object);
        }
        if let Some(listed) = &mut self.listed {
            listed.insert(object.id.clone());
        }
        if self.get(&object.id).is_some_and(|old| old.version() > object.version()) {
            return Arc::new(object);
        }
        self.remove(&object.id);
        let object = Arc::new(self.fit(object));
        self.claimed.extend(claims(&object));
        if object.is_original() {
            self.originals.insert(object.id.clone());
        }
        self.objects.insert(object.id.clone(), object.clone());
        object
    }

    /// Charges the object to the allowance of its namespace, or abridges it if too little is left.
    fn fit(&mut self, object: CachedObject) -> CachedObject {
        let Some(weight) = charge(&object) else { return object };
        let used = self.weights.get(&object.id.namespace).copied().unwrap_or_default() + weight;
        if used > ALLOWANCE {
            return object.abridged();
        }
        self.weights.insert(object.id.namespace.clone(), used);
        object
    }

    pub fn remove_if(&mut self, id: &NamespacedName, is_gone: impl FnOnce(&CachedObject) -> bool) {
        if self.get(id).is_some_and(|object| is_gone(object)) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: &NamespacedName) {
        let Some(object) = self.objects.remove(id) else { return };
        for claim in claims(&object) {
            self.claimed.remove(&claim);
        }
        self.originals.remove(id);
        if let Some(weight) = charge(&object)
            && let Some(used) = self.weights.remove(&id.namespace).filter(|used| *used > weight)
        {
            self.weights.insert(id.namespace.clone(), used - weight);
        }
    }

    /// Whether the store is complete and up to date, so that an object which it lacks does not exist.
    pub fn is_current(&self) -> bool {
        self.synced && self.listed.is_none() && self.failure.is_none()
    }

    pub fn get(&self, id: &NamespacedName) -> Option<&Arc<CachedObject>> {
        self.objects.get(id)
    }

    /// Yields the objects in a namespace, which may be [`ALL`].
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        let all = namespace == ALL;
        let objects = self.objects.range(NamespacedName::new(if all { "" } else { namespace }, "")..);
        objects.map(|(_, object)| object).take_while(move |object| all || *object.id.namespace == *namespace)
    }

    /// Yields the objects in a namespace that consent to being propagated.
    pub fn originals<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        let ids = self.originals.range(NamespacedName::new(namespace, "")..);
        ids.take_while(move |id| *id.namespace == *namespace).filter_map(|id| self.get(id))
    }

    fn claimed_by<'a>(&'a self, owner: &'a Uid) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        let claims = self.claimed.range((owner.clone(), NamespacedName::default())..);
        claims.take_while(move |(uid, _)| uid == owner).filter_map(|(_, id)| self.get(id))
    }
}

/// Returns the entries that an object has in the index of owners.
fn claims(object: &CachedObject) -> impl Iterator<Item = (Uid, NamespacedName)> {
    object.claimants().map(|owner| (owner, object.id.clone()))
}

/// Returns what an object takes from the allowance of its namespace, if anything.
fn charge(object: &CachedObject) -> Option<usize> {
    Some(object.weight()).filter(|weight| *weight > HEAVY && !object.is_abridged)
}

/// The stores of one kind in one cluster, by the namespace that each covers.
#[derive(Default)]
pub struct View<'a>(pub BTreeMap<Name, &'a Store>);

impl<'a> View<'a> {
    /// Returns the store that covers a namespace, or `None` if the namespace cannot be read at the moment.
    pub fn store(&self, namespace: &str) -> Option<&'a Store> {
        self.0.get(ALL).or_else(|| self.0.get(namespace)).copied().filter(|store| store.is_current())
    }

    pub fn is_current(&self) -> bool {
        self.0.values().all(|store| store.is_current())
    }

    pub fn copies_of(&self, owner: &'a Uid) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        self.claimed_by(owner).filter(|object| object.mark_of(owner).is_some())
    }

    pub fn sources_finalized_by(&self, owner: &'a Uid) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        self.claimed_by(owner).filter(|object| object.finalizing_mirrors().any(|uid| *uid == **owner))
    }

    fn claimed_by(&self, owner: &'a Uid) -> impl Iterator<Item = &'a Arc<CachedObject>> {
        self.0.values().copied().filter(|store| store.is_current()).flat_map(move |store| store.claimed_by(owner))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::object::Object;

    #[test]
    fn a_reply_that_comes_after_the_deletion_brings_nothing_back() {
        let at = |version: &str| Object(json!({"metadata": {"name": "a", "resourceVersion": version}}));
        let mut store = Store::default();
        store.update(&Update::Applied(at("5")));
        store.update(&Update::Deleted(at("6")));
        store.put(CachedObject::new(&at("5")));
        assert_eq!(store.within(ALL).count(), 0);
        store.put(CachedObject::new(&at("7")));
        assert_eq!(store.within(ALL).count(), 1);
    }
}
