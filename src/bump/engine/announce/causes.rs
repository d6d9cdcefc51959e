//! Says what a bump is for: which sources have changed, in which keys, and by whose hand.

use std::collections::BTreeMap;

use super::edit_log::EditLog;
use crate::{
    base::{
        copy_link::SourceKey,
        edit::Edit,
        object::{Name, Version},
    },
    bump::{
        engine::{
            cause::Cause,
            decide::Assessment,
            index::{Index, SourceSeen},
        },
        model::{mount, outcome::Outcome},
    },
};

/// What the announcer remembers of changes is tidied when this many more have come than were kept the last time.
pub const TIDY_SLACK: usize = 256;

/// Who has changed what, for the sources whose changes may still be spreading.
#[derive(Default)]
pub struct EditLogs {
    by_source: BTreeMap<SourceKey, EditLog>,
    /// How many logs were kept when they were last tidied.
    kept: usize,
}

impl EditLogs {
    pub fn add(&mut self, index: &Index, SourceSeen { id, metadata, before, .. }: &SourceSeen) {
        let source = index.source_key(id);
        if self.by_source.len() > 2 * self.kept + TIDY_SLACK {
            self.by_source.retain(|source, _| is_spreading(index, source));
            self.kept = self.by_source.len();
        }
        match index.store(id.watch).source(&id.namespace, &id.name) {
            Some(after) => self.by_source.entry(source).or_default().add(before.as_ref(), after, metadata),
            None => _ = self.by_source.remove(&source),
        }
    }

    pub fn last(&self, source: &SourceKey) -> Option<Edit> {
        self.by_source.get(source)?.last(source.kind)
    }

    /// Describes all the edits of a source after a version.
    pub fn since(&self, source: &SourceKey, version: Version) -> Option<Edit> {
        self.by_source.get(source)?.since(version, None, source.kind)
    }

    /// The causes of the bump of a dependent in this namespace.
    pub fn causes(&self, index: &Index, namespace: &str, assessment: &Assessment<'_>) -> Vec<Cause> {
        let mut causes = BTreeMap::new();
        for finding in assessment.changes() {
            let reference = finding.reference;
            let source = reference.source_key(&finding.name);
            let had = finding.version_in(&assessment.baseline).unwrap_or_default();
            // Where several references lead to one source, the keys of one do not describe them all.
            let keys = reference.mounted_keys.as_deref().or(reference.keys.as_deref());
            let keys = keys.filter(|_| !causes.contains_key(&source));
            // Whoever reads the dependent's Events may have no right to a source in another namespace.
            let log = self.by_source.get(&source).filter(|_| namespace.is_empty() || *source.namespace == *namespace);
            let cause = Cause {
                label: reference.label(&finding.name, namespace),
                edit: log.and_then(|log| log.since(had, keys, source.kind)),
                change: Some(index.change_of(&source)),
                had,
            };
            causes.insert(source, cause);
        }
        let rotation = |class: &Name| Cause { label: mount::label(class), edit: None, change: None, had: Version(0) };
        causes.into_values().chain(assessment.summary.rotated().map(rotation)).collect()
    }
}

/// Whether any dependent of a source, or of its copies, still waits for a change or is rolling with one.
pub fn is_spreading(index: &Index, source: &SourceKey) -> bool {
    index
        .dependents_of_origin(source, index.wall_clock().instant())
        .any(|user| user.is_waiting() || user.status.outcome() == Some(Outcome::Rolling))
}
