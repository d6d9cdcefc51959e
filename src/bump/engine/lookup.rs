//! The lookup from a source to the dependents that refer to it.
//!
//! With it, a change costs work in proportion to the references to that source, and not to all dependents or to
//! all of their references.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use crate::bump::model::{dependent::DependentKey, reference::Reference};

#[derive(Default)]
pub struct Lookup {
    /// Each reference, after the hash of what it refers to. So the references to one source are next to each other.
    /// A hash takes much less memory than a watch, a namespace and a name.
    edges: BTreeSet<(u64, Referrer)>,
    hasher: RandomState,
}

/// One reference of one dependent.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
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
    pub fn candidates(&self, watch: usize, namespace: &str, name: &str) -> impl Iterator<Item = &Referrer> {
        [Some(name), None].map(|name| self.hash(watch, namespace, name)).into_iter().flat_map(|wanted| {
            let edges = self.edges.range((wanted, Referrer::default())..);
            edges.take_while(move |(hash, _)| *hash == wanted).map(|(_, referrer)| referrer)
        })
    }

    fn edges_of(&self, dependent: &DependentKey, references: &[Reference]) -> Vec<(u64, Referrer)> {
        let dependent = Arc::new(dependent.clone());
        let edges = references.iter().enumerate().filter_map(|(position, reference)| {
            let referrer = Referrer { dependent: dependent.clone(), reference: position };
            Some((self.hash(reference.watch?, &reference.namespace, reference.name()), referrer))
        });
        edges.collect()
    }

    /// `name` is `None` for a pattern or a selector, which may match any name.
    fn hash(&self, watch: usize, namespace: &str, name: Option<&str>) -> u64 {
        self.hasher.hash_one((watch, namespace, name))
    }
}
