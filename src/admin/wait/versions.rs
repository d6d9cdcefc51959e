//! Compares a record with its sources by their versions, where digests cannot be compared.
//!
//! The same version proves that a source is unchanged. Another version proves nothing, because a write that leaves the
//! content alone does not reach the record.

use std::collections::BTreeMap;

use super::{verdict::Doubt, view::Reader};
use crate::{
    base::{
        names::{is_dns_label, is_dns_subdomain},
        object::{Name, SourceKind, Version},
    },
    bump::{
        engine::index::WatchId,
        model::{record::Entry, reference::Reference},
    },
    copy::model::cached::NamespacedName,
    k8s::Query,
};

/// One entry of a record, with the sources that it is about.
pub struct Recorded {
    pub kind: SourceKind,
    pub namespace: Name,
    /// The version of each source, or `None` for one that was absent.
    pub versions: BTreeMap<Name, Option<Version>>,
}

impl Recorded {
    /// Reads the entry under an id such as `secret/db#Zk3xQ0aB`. Returns `None` if bumper cannot have written it.
    pub fn read(id: &str, entry: &Entry, dependent_namespace: &str) -> Option<Self> {
        let (kind, rest) = id.rsplit_once('#')?.0.split_once('/')?;
        let kind = SourceKind::ALL.into_iter().find(|own| own.lowercase() == kind)?;
        let foreign = rest.split_once('/').filter(|(namespace, _)| is_dns_label(namespace));
        let (namespace, name) = foreign.unwrap_or((dependent_namespace, rest));
        let members = entry.members.iter().map(|(name, seen)| (name.clone(), Some(seen.at)));
        let named = is_dns_subdomain(name).then(|| (name.into(), entry.seen.map(|seen| seen.at)));
        Some(Self { kind, namespace: namespace.into(), versions: members.chain(named).collect() })
    }

    /// Returns a doubt for each source that may have changed. `reference` is the entry's, if the rule has it. It shows
    /// which new sources match a pattern.
    pub fn doubts(mut self, reader: &mut Reader<'_>, reference: Option<&Reference>) -> Vec<Doubt> {
        let planned = reference.and_then(|reference| reader.view.query(WatchId::Sources(reference.watch?)));
        let mut own_namespace = reader.view.queries.iter().map(|(_, query)| query).filter(|query| self.is_in(query));
        let Some(query) = planned.or_else(|| own_namespace.next()) else {
            let why = format!("it follows a {} in the namespace {}", self.kind.name(), self.namespace);
            return vec![Doubt { why, instance: 0 }];
        };
        let Some(feed) = reader.read(query) else {
            return vec![Doubt { why: format!("you may not list {query}"), instance: 0 }];
        };
        if let Some(reference) = reference.filter(|reference| reference.name().is_none()) {
            for id in feed.sources.keys().filter(|id| id.namespace == self.namespace && reference.covers(&id.name)) {
                self.versions.entry(id.name.clone()).or_default();
            }
        }
        let doubts = self.versions.iter().filter_map(|(name, recorded)| {
            let current = feed.sources.get(&NamespacedName::new(&self.namespace, name)).map(|source| source.version());
            (current != *recorded).then(|| Doubt {
                why: format!(
                    "{}/{name} has been written to, and you cannot compare its content",
                    self.kind.lowercase()
                ),
                instance: current.unwrap_or_default().0,
            })
        });
        doubts.collect()
    }

    fn is_in(&self, query: &Query) -> bool {
        query.kind == self.kind.kind() && query.namespace.as_ref().is_none_or(|it| *it == self.namespace)
    }
}
