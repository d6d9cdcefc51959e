//! The changes that a ConfigRollout's status goes through: a new change, a halt, a resume and a new phase.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::standing::Candidate;
use crate::{
    base::{copy_link::SourceKey, digest::Digest, object::Version},
    bump::{
        engine::clock::whole_seconds,
        model::config_rollout::{ConfigRolloutStatus, Counts, FailedContent, MAX_LISTED, Phase, Resume, RolloutSource},
    },
};

const MAX_FOLLOWED: usize = 16;
/// A rollout with more failures than this can only be resumed with `--all`.
const MAX_ACCEPTED: usize = 10_000;

/// What the source holds at present.
pub struct Content<'a> {
    pub version: Version,
    pub exists: bool,
    /// Returns the digest of some of its keys, or with `None` of all.
    pub digest: &'a dyn Fn(Option<&[Digest]>) -> Digest,
}

impl ConfigRolloutStatus {
    /// Begins the rollout of the present content at its first step.
    pub(super) fn begin(
        source: &SourceKey,
        content: &Content<'_>,
        previous: Option<&Self>,
        candidates: &[Candidate],
        now: Timestamp,
    ) -> Self {
        let unfinished = previous.filter(|it| it.phase != Phase::Complete || it.counts.failed > 0);
        let is_cited =
            |change: &Digest| candidates.iter().any(|it| it.place.is_some_and(|place| place.change == *change));
        let earlier_changes =
            unfinished.into_iter().flat_map(|it| [it.change_id()].into_iter().chain(it.follows.iter().copied()));
        let halts = previous.into_iter().flat_map(|it| &it.halted_by);
        let halted_by: Vec<_> = halts.filter(|it| (content.digest)(it.keys.as_deref()) == it.digest).cloned().collect();
        // The failures that earlier changes have tolerated or accepted must not halt this one in its first step.
        let is_accepted = |it: &Candidate| unfinished.is_some_and(|earlier| earlier.accepts(it));
        let is_tolerated = |it: &Candidate| it.place.is_some_and(|place| place.step > 1) && it.health.has_failed();
        let accepted =
            fingerprints(candidates.iter().filter(|it| it.owed.is_none() && (is_accepted(it) || is_tolerated(it))));
        Self {
            phase: Phase::Progressing,
            conditions: previous.map(|it| it.conditions.clone()).unwrap_or_default(),
            source: RolloutSource { kind: source.kind, name: source.name.to_string() },
            change: (content.digest)(None),
            source_version: content.version,
            started_at: whole_seconds(now),
            step: 1,
            steps: 1,
            concerned: 0,
            counts: previous.filter(|_| !halted_by.is_empty()).map_or_else(Counts::default, |it| it.counts.clone()),
            halted_by,
            follows: earlier_changes.take(MAX_FOLLOWED + 1).filter(is_cited).take(MAX_FOLLOWED).collect(),
            accepted,
            resumed_at: previous.map(|it| it.resumed_at.clone()).unwrap_or_default(),
            skips_steps: false,
        }
    }

    /// Halts until the content changes that these dependents have failed with.
    pub(super) fn halt<'a>(&mut self, failed: impl Iterator<Item = &'a Candidate>, content: &Content<'_>) {
        for Candidate { keys, .. } in failed {
            if self.halted_by.len() < MAX_LISTED && self.halted_by.iter().all(|known| known.keys != *keys) {
                self.halted_by.push(FailedContent { keys: keys.clone(), digest: (content.digest)(keys.as_deref()) });
            }
        }
    }

    /// Acts on a request to resume, and accepts these failures. Returns whether the request was for the present change.
    pub(super) fn resume<'a>(&mut self, request: &Resume, failed: impl Iterator<Item = &'a Candidate>) -> bool {
        self.resumed_at.clone_from(&request.at);
        if request.change != self.change.to_string() {
            return false;
        }
        self.halted_by.clear();
        self.skips_steps |= request.all;
        self.accepted = fingerprints(failed);
        true
    }

    pub(super) fn set_phase(&mut self, phase: Phase, source: &SourceKey, now: Timestamp) {
        self.phase = phase;
        let Self { step, steps, counts: Counts { failed, .. }, .. } = &*self;
        let message = match phase {
            Phase::Progressing => format!("The change is in step {step} of {steps}"),
            Phase::Complete => "Every dependent has the change".into(),
            Phase::Halted => format!(
                "The change is halted, with {failed} failed. Edit or revert the source, \
                 or run `bumper resume {}/{} -n {}`",
                source.kind.lowercase(),
                source.name,
                source.namespace,
            ),
        };
        let condition = |of: Phase| {
            let (type_, status) = (format!("{of:?}"), if of == phase { "True" } else { "False" });
            let standing = self.conditions.iter().find(|it| it.type_ == type_ && it.status == status);
            Condition {
                last_transition_time: standing.map_or(Time(whole_seconds(now)), |it| it.last_transition_time.clone()),
                type_,
                status: status.into(),
                reason: format!("{phase:?}"),
                message: message.clone(),
                observed_generation: None,
            }
        };
        self.conditions = [Phase::Complete, Phase::Halted].map(condition).into();
    }
}

fn fingerprints<'a>(failed: impl Iterator<Item = &'a Candidate>) -> Vec<String> {
    let mut fingerprints: Vec<_> = failed.take(MAX_ACCEPTED).map(Candidate::fingerprint).collect();
    fingerprints.sort_unstable();
    fingerprints
}
