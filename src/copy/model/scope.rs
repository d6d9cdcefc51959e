//! The namespaces that a policy or a watch covers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::{namespace_pattern::NamespacePattern, object::Name};

/// Stands for every namespace in a [`Scope`].
pub const ALL: &str = "*";

/// A set of namespaces, which may contain [`ALL`].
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

    /// Yields each namespace, or only [`ALL`] if the scope contains it.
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

/// Names of namespaces, together with patterns of such names.
#[derive(Debug, Default)]
pub struct NamesAndPatterns {
    pub names: Scope,
    pub patterns: Vec<NamespacePattern>,
}

impl NamesAndPatterns {
    pub fn parse(entries: Vec<Name>) -> Result<Self, String> {
        let (patterns, names): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.contains('*'));
        let patterns = patterns.iter().map(|pattern| pattern.parse()).collect::<Result<_, _>>()?;
        Ok(Self { names: Scope::from_iter(names), patterns })
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.names.covers(namespace) || self.patterns.iter().any(|pattern| pattern.matches(namespace))
    }

    /// Returns the name or the pattern that covers the namespace.
    pub fn entry_for(&self, namespace: &str) -> Option<String> {
        let pattern = || self.patterns.iter().find(|pattern| pattern.matches(namespace)).map(ToString::to_string);
        self.names.covers(namespace).then(|| namespace.to_owned()).or_else(pattern)
    }
}
