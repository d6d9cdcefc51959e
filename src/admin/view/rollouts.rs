//! Finds the ConfigRollout that governs a source, and holds it against what the source holds now.

use std::iter::successors;

use super::{ClusterView, feed::Unread};
use crate::{
    base::{
        copy_link::{MAX_COPY_DEPTH, SourceKey},
        digest::{Digest, DigestKey},
        names::{is_dns_label, is_dns_subdomain},
        object::{Name, SourceKind, Version},
    },
    bump::{
        engine::decide::Finding,
        model::{
            config_rollout::{self, ConfigRolloutStatus, Phase, StoredRollout},
            source::Source,
        },
    },
    copy::model::cached::{CachedObject, NamespacedName},
    k8s::{ApiClient, Error, Query},
    rule::{Content, Rule},
};

/// The latest change for which a staged rollout has begun.
pub struct LastChange<'a> {
    /// The source that has the ConfigRollout. For a copy, that is its origin.
    pub source: &'a SourceKey,
    pub status: &'a ConfigRolloutStatus,
    /// Whether the source is known to have been edited since.
    pub is_outdated: bool,
    /// This is `None` if there is no halt, or if the controller is about to end it.
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy)]
pub enum Halt {
    Stands,
    /// The user cannot tell whether the source has been corrected. It has this version, or 0 if it cannot be read.
    MayStand(Version),
}

impl ClusterView {
    /// Reads the source's own ConfigRollout under a rule, or else its origin's.
    pub fn last_change(&self, rule: &Rule, source: &SourceKey) -> Result<Option<LastChange<'_>>, Unread> {
        // A guessed rule has no `rollout`, but the real one may have.
        if rule.rollout.is_none() && self.evidence.is_none() {
            return Ok(None);
        }
        let mut source = source.clone();
        for _ in 0..=MAX_COPY_DEPTH {
            let feed = self.read(&Query::new(config_rollout::kind(), self.scope_of(&source.namespace)))?;
            let id = NamespacedName::new(&source.namespace, &config_rollout::name(&rule.name, &source));
            if let Some(rollout) = feed.rollouts.get(&id) {
                return Ok(self.change_of(rollout));
            }
            let Some(origin) = self.copied_from(&source) else { break };
            source = origin;
        }
        Ok(None)
    }

    /// Follows the marks back to the first origin. That is the source itself if it is no copy.
    pub fn first_origin(&self, source: &SourceKey) -> SourceKey {
        let lineage = successors(Some(source.clone()), |copy| self.copied_from(copy));
        lineage.take(MAX_COPY_DEPTH + 1).last().unwrap_or_else(|| source.clone())
    }

    fn copied_from(&self, copy: &SourceKey) -> Option<SourceKey> {
        marked_origin(copy.kind, &self.read_source(copy).ok()??.object)
    }

    fn change_of<'a>(&self, StoredRollout { source, spec, status, .. }: &'a StoredRollout) -> Option<LastChange<'a>> {
        let (status, seen) = (status.as_ref()?, self.read_source(source).ok().flatten());
        let present = seen.map(|seen| Present { source, content: &seen.content, key: self.digest_key.as_ref().ok() });
        let request = spec.resume.as_ref();
        let is_resumed = request.is_some_and(|it| it.at != status.resumed_at && it.change == status.change.to_string());
        let halt = match (present.as_ref().and_then(|it| it.keeps_halt_of(status)), seen.map(|it| it.object.version()))
        {
            _ if status.phase != Phase::Halted || is_resumed => None,
            (Some(is_kept), _) => is_kept.then_some(Halt::Stands),
            (None, Some(version)) if version <= status.source_version => Some(Halt::Stands),
            (None, version) => Some(Halt::MayStand(version.unwrap_or_default())),
        };
        let is_outdated = present.and_then(|it| it.is_change_of(status)) == Some(false);
        Some(LastChange { source, status, is_outdated, halt })
    }
}

/// Lists the ConfigRollouts of a namespace, or with `None` of all. It fails with 404 if the CRD is not installed.
pub async fn list(client: &ApiClient, namespace: Option<Name>) -> Result<Vec<StoredRollout>, Error> {
    let mut rollouts = Vec::new();
    let query = Query::new(config_rollout::kind(), namespace);
    client.list(&query, |object| rollouts.extend(StoredRollout::read(&object))).await?;
    Ok(rollouts)
}

/// The source of which this one claims to be a copy. Anyone can forge that claim, so it is only advice.
pub fn marked_origin(kind: SourceKind, copy: &CachedObject) -> Option<SourceKey> {
    let origin = &copy.mark.as_ref()?.provenance.source;
    let is_valid = is_dns_label(&origin.namespace) && is_dns_subdomain(&origin.name);
    is_valid.then(|| SourceKey { kind, namespace: origin.namespace.clone(), name: origin.name.clone() })
}

pub fn source_of(finding: &Finding<'_>) -> SourceKey {
    finding.reference.source_key(&finding.name)
}

/// What a source holds at present. Its methods return `None` for a Secret if the digest key is not known.
pub struct Present<'a> {
    pub source: &'a SourceKey,
    pub content: &'a Source,
    pub key: Option<&'a DigestKey>,
}

impl Present<'_> {
    /// Whether the status is about the present content.
    pub fn is_change_of(&self, status: &ConfigRolloutStatus) -> Option<bool> {
        self.has_digest(None, status.change)
    }

    /// Whether the source still has some content with which a dependent failed. If not, the halt is about to end.
    fn keeps_halt_of(&self, status: &ConfigRolloutStatus) -> Option<bool> {
        let mut causes = status.halted_by.iter().map(|cause| self.has_digest(cause.keys.as_deref(), cause.digest));
        causes.try_fold(false, |any, is_kept| Some(any | is_kept?))
    }

    /// Both values of a rule's `content` are tried, so that no config is needed.
    fn has_digest(&self, keys: Option<&[Digest]>, stored: Digest) -> Option<bool> {
        let plain = [Content::Data, Content::All].map(|content| self.content.digest(content, keys));
        let SourceKey { kind, namespace, name } = self.source;
        let digests = match (kind, self.key) {
            (SourceKind::ConfigMap, _) => plain,
            (SourceKind::Secret, Some(key)) => plain.map(|digest| key.seal(namespace, name, digest)),
            (SourceKind::Secret, None) => return None,
        };
        Some(digests.contains(&stored))
    }
}
