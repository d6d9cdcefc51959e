//! The lookup from a source to the dependents that refer to it.
//!
//! With it, a change costs work in proportion to the source's dependents, and not to all dependents.

use std::collections::BTreeSet;

use crate::{
    base::object::Name,
    bump::model::{dependent::DependentKey, reference::Reference},
};

/// The edges are sorted by their source, so the dependents of one source are next to each other.
#[derive(Default)]
pub struct Lookup(BTreeSet<Edge>);

/// Says that a dependent refers to a source.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    watch: usize,
    namespace: Name,
    /// This is `None` for a pattern or a selector, which may match any name.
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

    /// The dependents that refer to this source by its name.
    pub fn by_name(&self, watch: usize, namespace: &str, name: &str) -> impl Iterator<Item = &DependentKey> {
        self.dependents(watch, namespace.into(), Some(name.into()))
    }

    /// The dependents that have a pattern or a selector for this namespace. The caller checks whether it matches.
    pub fn by_pattern(&self, watch: usize, namespace: &str) -> impl Iterator<Item = &DependentKey> {
        self.dependents(watch, namespace.into(), None)
    }

    /// The dependents that refer to any source of this watch.
    pub fn by_watch(&self, watch: usize) -> BTreeSet<DependentKey> {
        let edges = self.0.range(Edge { watch, ..Edge::default() }..);
        edges.take_while(|edge| edge.watch == watch).map(|edge| edge.dependent.clone()).collect()
    }

    fn dependents(&self, watch: usize, namespace: Name, name: Option<Name>) -> impl Iterator<Item = &DependentKey> {
        let first =
            Edge { watch, namespace: namespace.clone(), name: name.clone(), dependent: DependentKey::default() };
        let is_same_source =
            move |edge: &&Edge| edge.watch == watch && edge.namespace == namespace && edge.name == name;
        self.0.range(first..).take_while(is_same_source).map(|edge| &edge.dependent)
    }
}

fn edges(dependent: &DependentKey, references: &[Reference]) -> impl Iterator<Item = Edge> {
    references.iter().filter_map(|reference| {
        Some(Edge {
            watch: reference.watch?,
            namespace: reference.namespace.clone(),
            name: reference.name_match.name().cloned(),
            dependent: dependent.clone(),
        })
    })
}
