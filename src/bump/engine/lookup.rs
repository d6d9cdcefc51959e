//! From a source to its dependents, so that a change costs work in proportion to them.

use std::collections::BTreeSet;

use crate::{
    base::object::Name,
    bump::model::{dependent::DependentKey, reference::Reference},
};

#[derive(Default)]
pub struct Lookup(BTreeSet<Edge>);

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    watch: usize,
    namespace: Name,
    /// `None` for a pattern or a selector.
    name: Option<Name>,
    dependent: DependentKey,
}

impl Lookup {
    pub fn insert(&mut self, dependent: &DependentKey, references: &[Reference]) {
        self.0.extend(edges(dependent, references));
    }

    pub fn remove(&mut self, dependent: &DependentKey, references: &[Reference]) {
        for edge in edges(dependent, references) {
            self.0.remove(&edge);
        }
    }

    /// Those that refer to this source by name.
    pub fn of(&self, watch: usize, namespace: &str, name: &str) -> impl Iterator<Item = &DependentKey> {
        self.at(watch, namespace.into(), Some(name.into()))
    }

    /// Those with a pattern or a selector in this namespace.
    pub fn of_sets(&self, watch: usize, namespace: &str) -> impl Iterator<Item = &DependentKey> {
        self.at(watch, namespace.into(), None)
    }

    pub fn of_feed(&self, watch: usize) -> BTreeSet<DependentKey> {
        let edges = self.0.range(Edge { watch, ..Edge::default() }..);
        edges.take_while(|edge| edge.watch == watch).map(|edge| edge.dependent.clone()).collect()
    }

    fn at(&self, watch: usize, namespace: Name, name: Option<Name>) -> impl Iterator<Item = &DependentKey> {
        let first =
            Edge { watch, namespace: namespace.clone(), name: name.clone(), dependent: DependentKey::default() };
        (self.0.range(first..))
            .take_while(move |edge| edge.watch == watch && edge.namespace == namespace && edge.name == name)
            .map(|edge| &edge.dependent)
    }
}

fn edges(dependent: &DependentKey, references: &[Reference]) -> impl Iterator<Item = Edge> {
    references.iter().filter_map(|reference| {
        let name = reference.name_match.name().cloned();
        Some(Edge {
            watch: reference.watch?,
            namespace: reference.namespace.clone(),
            name,
            dependent: dependent.clone(),
        })
    })
}
