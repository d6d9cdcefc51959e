//! Finds the owners that a changed object concerns, so that no other owner has to plan again.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::object::{Name, Uid},
    copy::model::{
        cached::{CachedObject, NamespacedName, OWNER_LABEL},
        policy::Policy,
        scope::ALL,
    },
};

/// A set of objects on which an owner's plan depends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// The objects in a namespace, which may be [`ALL`].
    Namespace(Name),
    /// The objects in a namespace that consent to being propagated.
    Originals(Name),
    /// The objects that have the mark, the label or the finalizer of the owner with this uid.
    Claimed(Uid),
    /// One object, which is in the way of a copy.
    Object(NamespacedName),
}

impl Interest {
    /// Returns the sets that hold the policy's sources in the namespace that a watch covers, which may be [`ALL`], and
    /// the sources that have its finalizer.
    pub fn in_sources(policy: &Policy, covered: &Name) -> BTreeSet<Self> {
        let within = if policy.is_propagation() { Self::Originals } else { Self::Namespace };
        let namespaces = if **covered == *ALL { policy.from.namespaces.iter().collect() } else { vec![covered] };
        namespaces.into_iter().cloned().map(within).chain([Self::Claimed(policy.owner.uid.clone())]).collect()
    }

    /// Returns the sets that hold an object.
    fn of(object: &CachedObject) -> impl Iterator<Item = Self> {
        let namespace = &object.id.namespace;
        let owners = object.claimants().chain(object.label(OWNER_LABEL).map(Uid::from));
        [Self::Namespace(ALL.into()), Self::Namespace(namespace.clone()), Self::Object(object.id.clone())]
            .into_iter()
            .chain(object.is_original().then(|| Self::Originals(namespace.clone())))
            .chain(owners.map(Self::Claimed))
    }
}

/// The subscribers to each interest. A subscriber is known by a number.
#[derive(Default)]
pub struct Interests {
    subscribers: BTreeMap<Interest, BTreeSet<u64>>,
    by_subscriber: BTreeMap<u64, BTreeSet<Interest>>,
}

impl Interests {
    /// Replaces the interests of one subscriber.
    pub fn set(&mut self, subscriber: u64, interests: BTreeSet<Interest>) {
        let before = self.by_subscriber.remove(&subscriber).unwrap_or_default();
        for lost in before.difference(&interests) {
            let Some(subscribers) = self.subscribers.get_mut(lost) else { continue };
            subscribers.remove(&subscriber);
            if subscribers.is_empty() {
                self.subscribers.remove(lost);
            }
        }
        for gained in interests.difference(&before) {
            self.subscribers.entry(gained.clone()).or_default().insert(subscriber);
        }
        if !interests.is_empty() {
            self.by_subscriber.insert(subscriber, interests);
        }
    }

    /// Yields each subscriber that has an interest in the object, with that interest.
    pub fn matching(&self, object: &CachedObject) -> impl Iterator<Item = (u64, &Interest)> {
        let matches = Interest::of(object).filter_map(|interest| self.subscribers.get_key_value(&interest));
        matches.flat_map(|(interest, subscribers)| subscribers.iter().map(move |subscriber| (*subscriber, interest)))
    }
}
