//! Adds the ConfigRollouts to a snapshot, and finds the one that governs a source.

use std::{collections::BTreeSet, iter::successors};

use super::Snapshot;
use crate::{
    admin::inspect::{
        rollouts::{self, Present, source_of},
        scopes,
    },
    base::{
        copy_link::{MAX_COPY_DEPTH, SourceKey},
        object::Name,
    },
    bump::model::config_rollout::{self, StoredRollout},
    k8s::Error,
};

impl Snapshot<'_> {
    /// Reads the ConfigRollouts that may hold the bumps that are owed.
    pub async fn read_rollouts(&mut self) {
        let staged =
            self.engine.index().statuses().filter(|status| status.dependent().is_staged || self.session.is_assumed());
        let assessments = staged.filter_map(|status| self.assessment(status.key));
        let sources = assessments.flat_map(|it| it.changes().map(source_of).collect::<Vec<_>>()).collect();
        self.read_rollouts_of(&sources).await;
    }

    /// Reads the ConfigRollouts in the namespaces of these sources, and of the origins that their marks name.
    pub async fn read_rollouts_of(&mut self, sources: &BTreeSet<SourceKey>) {
        let lineages = sources.iter().flat_map(|source| self.lineage(source));
        for scope in scopes::covering(lineages.map(|source| source.namespace.clone())) {
            let listed = rollouts::list(&self.session.client, scope.clone()).await;
            let with_id = |it: StoredRollout| (config_rollout::id(&it.spec.rule, &it.source), it);
            self.rollouts.insert(scope, listed.map(|listed| listed.into_iter().map(with_id).collect()));
        }
    }

    /// Returns the source, the origin that its mark names, and so on.
    pub fn lineage<'s>(&'s self, source: &'s SourceKey) -> impl Iterator<Item = &'s SourceKey> {
        successors(Some(source), |copy| self.origins.get(*copy)).take(MAX_COPY_DEPTH + 1)
    }

    /// Returns the source's own ConfigRollout, or else its origin's. The error names a namespace that could not be read.
    pub fn rollout(&self, rule: &str, source: &SourceKey) -> Result<Option<&StoredRollout>, (Name, &Error)> {
        for source in self.lineage(source) {
            let listed = self.rollouts.get(&Some(source.namespace.clone())).or_else(|| self.rollouts.get(&None));
            let listed = listed.map(Result::as_ref).transpose().map_err(|error| (source.namespace.clone(), error))?;
            if let Some(rollout) = listed.and_then(|listed| listed.get(&config_rollout::id(rule, source))) {
                return Ok(Some(rollout));
            }
        }
        Ok(None)
    }

    /// Returns `None` if the source was not listed.
    pub fn present<'s>(&'s self, source: &'s SourceKey) -> Option<Present<'s>> {
        Some(Present { source, content: self.engine.index().present(source)?, key: self.key.as_ref() })
    }
}
