//! From a source to its dependents, so that a change costs work in proportion to them.

use std::collections::BTreeSet;

use crate::{
    base::object::Name,
    bump::model::{dependent::Key, reference::Reference},
};

#[derive(Default)]
pub struct Users(BTreeSet<Edge>);

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    feed: usize,
    namespace: Name,
    /// `None` for a pattern or a selector.
    name: Option<Name>,
    user: Key,
}

impl Users {
    pub fn insert(&mut self, user: &Key, references: &[Reference]) {
        self.0.extend(edges(user, references));
    }

    pub fn remove(&mut self, user: &Key, references: &[Reference]) {
        for edge in edges(user, references) {
            self.0.remove(&edge);
        }
    }

    /// Those that refer to this source by name.
    pub fn of(&self, feed: usize, namespace: &str, name: &str) -> impl Iterator<Item = &Key> {
        self.at(feed, namespace.into(), Some(name.into()))
    }

    /// Those with a pattern or a selector in this namespace.
    pub fn of_sets(&self, feed: usize, namespace: &str) -> impl Iterator<Item = &Key> {
        self.at(feed, namespace.into(), None)
    }

    pub fn of_feed(&self, feed: usize) -> BTreeSet<Key> {
        let edges = self.0.range(Edge { feed, ..Edge::default() }..);
        edges.take_while(|edge| edge.feed == feed).map(|edge| edge.user.clone()).collect()
    }

    fn at(&self, feed: usize, namespace: Name, name: Option<Name>) -> impl Iterator<Item = &Key> {
        let first = Edge { feed, namespace: namespace.clone(), name: name.clone(), user: Key::default() };
        (self.0.range(first..))
            .take_while(move |edge| edge.feed == feed && edge.namespace == namespace && edge.name == name)
            .map(|edge| &edge.user)
    }
}

fn edges(user: &Key, references: &[Reference]) -> impl Iterator<Item = Edge> {
    references.iter().filter_map(|reference| {
        let name = reference.pick.name().cloned();
        Some(Edge { feed: reference.feed?, namespace: reference.namespace.clone(), name, user: user.clone() })
    })
}
