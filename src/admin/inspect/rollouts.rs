//! Reads what a ConfigRollout says of its source. A command plans nothing, so this is all that it knows of a rollout.

use super::{
    abbreviate,
    commands::{Commands, Operand},
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::{Digest, DigestKey},
        names::{clip, is_dns_label, is_dns_subdomain},
        object::{Name, SourceKind},
    },
    bump::engine::decide::Finding,
    bump::model::{
        config_rollout::{self, ConfigRolloutStatus, Phase, StoredRollout},
        source::Source,
    },
    copy::model::cached::CachedObject,
    k8s::{ApiClient, Error, Query},
    rule::Content,
};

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
    let reference = finding.reference;
    SourceKey { kind: reference.kind, namespace: reference.namespace.clone(), name: finding.name.clone() }
}

/// Names a source as `configmap/shop/app`.
pub fn label(source: &SourceKey) -> String {
    format!("{}/{}/{}", source.kind.lowercase(), source.namespace, source.name)
}

/// Names a source in a command line, as `-n shop configmap/app`.
pub fn arguments(source: &SourceKey) -> String {
    format!("-n {} {}/{}", source.namespace, source.kind.lowercase(), source.name)
}

/// Returns one of bumper's commands for the source.
pub fn command(commands: &Commands, verb: &str, source: &SourceKey) -> String {
    commands.bumper(verb, Operand { kind: &source.kind.kind(), namespace: &source.namespace, name: &source.name })
}

pub fn how_to_end_halt(commands: &Commands, source: &SourceKey) -> String {
    format!(
        "correct or revert {}, or accept the failures with `{}`",
        label(source),
        command(commands, "resume", source)
    )
}

/// Says how far a change has come, as in `step 1 of 3, 1 bumped, 2 waiting, 1 failed: Deployment/web`.
pub fn progress(status: &ConfigRolloutStatus) -> String {
    let counts = &status.counts;
    let mut parts = vec![
        if status.skips_steps { "without steps".into() } else { format!("step {} of {}", status.step, status.steps) },
        format!("{} bumped", counts.bumped),
        format!("{} waiting", counts.waiting),
    ];
    if counts.failed > 0 {
        let names = abbreviate(counts.failed_dependents.iter().map(|name| clip(name, 320)));
        let names = if names.is_empty() { " in other namespaces".into() } else { format!(": {names}") };
        parts.push(format!("{} failed{names}", counts.failed));
    }
    parts.join(", ")
}

/// Returns the status if it shows a halt, and no request to resume is waiting for the controller.
pub fn halt(rollout: &StoredRollout) -> Option<&ConfigRolloutStatus> {
    let status = rollout.status.as_ref().filter(|status| status.phase == Phase::Halted)?;
    let request = rollout.spec.resume.as_ref();
    let is_resumed = request.is_some_and(|it| it.at != status.resumed_at && it.change == status.change.to_string());
    (!is_resumed).then_some(status)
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
    pub fn keeps_halt_of(&self, status: &ConfigRolloutStatus) -> Option<bool> {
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
