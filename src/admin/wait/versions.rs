//! Compares a [`Recorded`] entry with the versions that the watches show.

use super::{verdict::Doubt, view::Reader};
use crate::{
    admin::inspect::recorded::Recorded,
    bump::model::{reference::Reference, watch_plan::WatchId},
    copy::model::cached::NamespacedName,
    k8s::Query,
};

impl Recorded {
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
