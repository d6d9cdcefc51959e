//! What one watch has seen, and a [`View`] of one cluster through several of them.
//!
//! A shelf holds every object in its scope, not only copies: a filter would hide the foreign
//! objects that must not be overwritten.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    base::object::{Name, Update, Version},
    copy::model::item::{Item, NamespacedName},
};

/// In a [`Scope`], every namespace.
pub const ALL: &str = "*";

/// A set of namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope(BTreeSet<Name>);

impl Scope {
    pub fn all() -> Self {
        Self([ALL.into()].into())
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.0.contains(ALL) || self.0.contains(namespace)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each namespace, or just [`ALL`].
    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        let all = self.0.get(ALL);
        all.into_iter().chain(self.0.iter().filter(move |_| all.is_none()))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0).iter().cloned().collect()
    }
}

impl FromIterator<Name> for Scope {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

#[derive(Default)]
pub struct Shelf {
    items: BTreeMap<NamespacedName, Arc<Item>>,
    /// By the uid of an owner: its copies, and the sources that wait for it.
    claimed: BTreeSet<(Name, NamespacedName)>,
    synced: bool,
    /// During a list: what it, or a write, has shown to exist.
    listed: Option<BTreeSet<NamespacedName>>,
    /// The version of the watch's latest event. An earlier reply is old news.
    watched: Version,
    /// Why the watch is down.
    pub failure: Option<String>,
}

impl Shelf {
    pub fn update(&mut self, update: &Update) {
        match update {
            Update::Listing => (self.listed, self.watched) = (Some(BTreeSet::new()), Version(0)),
            Update::Listed(object) => {
                // A list overrules what came before it, even with a lower version: etcd was restored.
                let place = NamespacedName::of(object);
                if self.listed.as_ref().is_some_and(|listed| !listed.contains(&place)) {
                    self.remove(&place);
                }
                self.put(Item::new(object));
            }
            Update::Applied(object) => _ = self.put(Item::new(object)),
            Update::Deleted(object) => {
                self.remove_if(&NamespacedName::of(object), |item| item.version() <= object.version())
            }
            Update::Synced(_) => {
                let listed = self.listed.take().unwrap_or_default();
                let gone: Vec<_> = self.items.keys().filter(|place| !listed.contains(place)).cloned().collect();
                for place in &gone {
                    self.remove(place);
                }
                self.synced = true;
            }
            Update::Failed => {}
        }
        if let Update::Applied(object) | Update::Deleted(object) = update {
            self.watched = object.version();
        }
    }

    /// Keeps the later of this and what is there.
    pub fn put(&mut self, item: Item) -> Arc<Item> {
        let item = Arc::new(item);
        // It may have been deleted since, and must not come back.
        if item.version() < self.watched {
            return item;
        }
        if let Some(listed) = &mut self.listed {
            listed.insert(item.place.clone());
        }
        if self.get(&item.place).is_none_or(|old| old.version() <= item.version()) {
            self.remove(&item.place);
            self.claimed.extend(claims(&item));
            self.items.insert(item.place.clone(), item.clone());
        }
        item
    }

    pub fn remove_if(&mut self, place: &NamespacedName, is_gone: impl FnOnce(&Item) -> bool) {
        if self.get(place).is_some_and(|item| is_gone(item)) {
            self.remove(place);
        }
    }

    fn remove(&mut self, place: &NamespacedName) {
        for claim in self.items.remove(place).iter().flat_map(|item| claims(item)) {
            self.claimed.remove(&claim);
        }
    }

    /// Whether what it lacks can be taken to be absent.
    pub fn is_current(&self) -> bool {
        self.synced && self.listed.is_none() && self.failure.is_none()
    }

    pub fn get(&self, place: &NamespacedName) -> Option<&Arc<Item>> {
        self.items.get(place)
    }

    /// `namespace` may be [`ALL`].
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Item>> {
        let all = namespace == ALL;
        let items = self.items.range(NamespacedName::new(if all { "" } else { namespace }, "")..);
        items.map(|(_, item)| item).take_while(move |item| all || *item.place.namespace == *namespace)
    }

    fn claimed_by<'a>(&'a self, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Item>> {
        let claims = self.claimed.range((owner.clone(), NamespacedName::default())..);
        claims.take_while(move |(uid, _)| uid == owner).filter_map(|(_, place)| self.get(place))
    }
}

fn claims(item: &Item) -> impl Iterator<Item = (Name, NamespacedName)> {
    let owners = item.mark.iter().map(|mark| mark.origin.uid.clone()).chain(item.awaits().map(Name::from));
    owners.map(|owner| (owner, item.place.clone()))
}

/// The shelves of one kind in one cluster, by the namespace that each covers.
#[derive(Default)]
pub struct View<'a>(pub BTreeMap<Name, &'a Shelf>);

impl<'a> View<'a> {
    /// `None` where that namespace cannot be read just now.
    pub fn shelf(&self, namespace: &str) -> Option<&'a Shelf> {
        self.0.get(ALL).or_else(|| self.0.get(namespace)).copied().filter(|shelf| shelf.is_current())
    }

    pub fn is_current(&self) -> bool {
        self.0.values().all(|shelf| shelf.is_current())
    }

    pub fn copies_of(&self, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Item>> {
        self.claimed_by(owner).filter(|item| item.mark_of(owner).is_some())
    }

    pub fn waiting_for(&self, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Item>> {
        self.claimed_by(owner).filter(|item| item.awaits().any(|uid| *uid == **owner))
    }

    fn claimed_by(&self, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Item>> {
        self.0.values().copied().filter(|shelf| shelf.is_current()).flat_map(move |shelf| shelf.claimed_by(owner))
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
        let mut shelf = Shelf::default();
        shelf.update(&Update::Applied(at("5")));
        shelf.update(&Update::Deleted(at("6")));
        shelf.put(Item::new(&at("5")));
        assert_eq!(shelf.within(ALL).count(), 0);
        shelf.put(Item::new(&at("7")));
        assert_eq!(shelf.within(ALL).count(), 1);
    }
}
