//! The lookup from a source to the dependents that refer to it.
//!
//! With it, a change costs work in proportion to the references to that source, and not to all dependents or to
//! all of their references.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    base::object::Name,
    bump::model::{dependent::DependentKey, reference::Reference},
};

/// The edges are sorted by their source, so the references to one source are next to each other.
#[derive(Default)]
pub struct Lookup(BTreeSet<Edge>);

/// One reference of one dependent.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Referrer {
    pub dependent: Arc<DependentKey>,
    /// The position among the dependent's references.
    pub reference: usize,
}

/// Says that a reference leads to a source.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    watch: usize,
    namespace: Name,
    /// This is `None` for a pattern or a selector, which may match any name.
    name: Option<Name>,
    referrer: Referrer,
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

    /// The references that name this source.
    pub fn by_name(&self, watch: usize, namespace: &str, name: &str) -> impl Iterator<Item = &Referrer> {
        self.referrers(watch, namespace.into(), Some(name.into()))
    }

    /// The patterns and selectors for this namespace. The caller checks whether they match.
    pub fn by_pattern(&self, watch: usize, namespace: &str) -> impl Iterator<Item = &Referrer> {
        self.referrers(watch, namespace.into(), None)
    }

    /// The dependents that refer to any source of this watch.
    pub fn by_watch(&self, watch: usize) -> BTreeSet<DependentKey> {
        let edges = self.0.range(Edge { watch, ..Edge::default() }..).take_while(|edge| edge.watch == watch);
        let mut dependents = BTreeSet::new();
        // Unlike `collect`, this never holds a dependent once for each of its references.
        dependents.extend(edges.map(|edge| DependentKey::clone(&edge.referrer.dependent)));
        dependents
    }

    fn referrers(&self, watch: usize, namespace: Name, name: Option<Name>) -> impl Iterator<Item = &Referrer> {
        let first = Edge { watch, namespace: namespace.clone(), name: name.clone(), referrer: Referrer::default() };
        let is_same_source =
            move |edge: &&Edge| edge.watch == watch && edge.namespace == namespace && edge.name == name;
        self.0.range(first..).take_while(is_same_source).map(|edge| &edge.referrer)
    }
}

fn edges(dependent: &DependentKey, references: &[Reference]) -> impl Iterator<Item = Edge> {
    let dependent = Arc::new(dependent.clone());
    references.iter().enumerate().filter_map(move |(position, reference)| {
        Some(Edge {
            watch: reference.watch?,
            namespace: reference.namespace.clone(),
            name: reference.name_match.name().cloned(),
            referrer: Referrer { dependent: dependent.clone(), reference: position },
        })
    })
}
