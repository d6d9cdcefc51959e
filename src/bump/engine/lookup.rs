//! The lookup from a source to the dependents that refer to it.
//!
//! With it, a change costs work in proportion to the references to that source, and not to all dependents or to
//! all of their references.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use crate::bump::model::{dependent::DependentKey, reference::Reference, watch_plan::SourceWatchId};

#[derive(Default)]
pub struct Lookup {
    edges: BTreeSet<Edge>,
    hasher: RandomState,
}

/// One reference, after the hash of what it refers to. So the references to one source are next to each other. A hash
/// takes much less memory than a watch, a namespace and a name.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    hash: u32,
    dependent: Arc<DependentKey>,
    reference: u16,
}

/// One reference of one dependent.
pub struct Referrer {
    pub dependent: Arc<DependentKey>,
    /// The position among the dependent's references.
    pub reference: usize,
}

impl Lookup {
    pub fn insert(&mut self, dependent: &DependentKey, references: &[Reference]) {
        self.edges.extend(self.edges_of(dependent, references));
    }

    pub fn remove(&mut self, dependent: &DependentKey, references: &[Reference]) {
        for edge in self.edges_of(dependent, references) {
            self.edges.remove(&edge);
        }
    }

    /// The references that may lead to this source: those that name it, and the patterns and selectors for its
    /// namespace. The caller checks each of them, as a pattern may not match and two hashes may be equal.
    pub fn candidates(&self, watch: SourceWatchId, namespace: &str, name: &str) -> impl Iterator<Item = Referrer> {
        [Some(name), None].map(|name| self.hash(watch, namespace, name)).into_iter().flat_map(|wanted| {
            let edges = self.edges.range(Edge { hash: wanted, ..Edge::default() }..);
            let matching = edges.take_while(move |edge| edge.hash == wanted);
            matching.map(|edge| Referrer { dependent: edge.dependent.clone(), reference: edge.reference.into() })
        })
    }

    fn edges_of(&self, dependent: &DependentKey, references: &[Reference]) -> Vec<Edge> {
        let dependent = Arc::new(dependent.clone());
        let edges = references.iter().enumerate().filter_map(|(position, reference)| {
            let hash = self.hash(reference.watch?, &reference.namespace, reference.name());
            Some(Edge { hash, dependent: dependent.clone(), reference: position.try_into().ok()? })
        });
        edges.collect()
    }

    /// `name` is `None` for a pattern or a selector, which may match any name.
    fn hash(&self, watch: SourceWatchId, namespace: &str, name: Option<&str>) -> u32 {
        (self.hasher.hash_one((watch, namespace, name)) >> 32) as u32
    }
}
