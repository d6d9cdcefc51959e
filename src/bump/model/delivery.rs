//! What the record says of the last change that was delivered to a dependent, by a bump or without one.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    health::Readiness,
    place::Place,
    rollback::WayBack,
    write_times::{Moment, Second},
};
use crate::{
    base::{digest::Digest, failure::Failure, pins::Suffix},
    rule::Rule,
};

/// A record names at most this many of the sources that a change was of.
pub const MAX_CAUSES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveredChange {
    pub at: Timestamp,
    /// The first few of the sources that had changed.
    pub by: Box<[String]>,
    /// The first few sources of earlier changes that had failed, and may be what is still wrong.
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    pub after: Box<[String]>,
    /// Without this it has no outcome of its own. 0.1.0 did not write it, and a rollback removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<PodRollout>>,
    /// The dependent's place in each staged rollout that the change belongs to.
    #[serde(default, skip_serializing_if = "<[Place]>::is_empty")]
    pub places: Box<[Place]>,
    /// This is set for a bump that can be rolled back.
    #[serde(default, rename = "wayBack", skip_serializing_if = "Option::is_none")]
    pub way_back: Option<Box<WayBack>>,
}

/// What the dependent was like just before its pods began to be replaced, and what has become of that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodRollout {
    /// The digest of the counter's path.
    pub counter: Digest,
    /// The digest of the pod template that delivers the change, without the counter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Digest>,
    /// A status counts only if it has observed a later generation than this.
    pub generation: i64,
    /// The digest of the field that `health.changed` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Digest>,
    pub was: Readiness,
    /// How many pods a built-in kind was short of. 0.2.0 did not write it, and one available pod is then enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short: Option<u32>,
    /// A pod that has started after this has the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    /// For a change that came without a bump, a digest of its content, by which it is known again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// The revisions that the change consists of. A pinned pod has it if it names them, whenever it has started.
    #[serde(default, skip_serializing_if = "<[Suffix]>::is_empty")]
    pub revisions: Box<[Suffix]>,
    /// This is set only if the status alone would not show the outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It is not done, although a Deployment's status may call it complete.
    Rolling,
    /// It is rolling again, after a failure for which it was not to blame. The status may still report that failure.
    Mended,
    Done,
    Failed(Box<FailedAttempt>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedAttempt {
    #[serde(flatten)]
    pub cause: Failure,
    pub time: Second,
    /// The digest of the pod template with which it failed. Another one is a new attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Digest>,
}

impl DeliveredChange {
    /// Whether it may have been a change of the source with this label. A full list of causes can have left that out.
    pub fn may_be_of(&self, label: &str) -> bool {
        self.by.len() == MAX_CAUSES || self.by.iter().any(|cause| cause == label)
    }

    /// Returns its rollout, unless the rule has moved its counter since. The new place says nothing about the old one.
    pub fn rollout_under(&self, rule: &Rule) -> Option<&PodRollout> {
        self.rollout.as_deref().filter(|rollout| rollout.counter == counter_digest(rule))
    }

    /// The sources that may be to blame if it fails.
    pub fn suspects(&self) -> impl Iterator<Item = &String> {
        self.by.iter().chain(&self.after)
    }

    /// What `after` holds for the next change, which is of these sources.
    pub fn suspects_beside(&self, by: &[String]) -> Box<[String]> {
        let has_failed = matches!(self.verdict(), Some(Verdict::Failed(it)) if it.cause.reason.blames_change());
        self.suspects().filter(|it| has_failed && !by.contains(it)).take(MAX_CAUSES).cloned().collect()
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        self.rollout.as_ref()?.verdict.as_ref()
    }
}

pub(super) fn counter_digest(rule: &Rule) -> Digest {
    Digest::of(rule.counter.fields())
}
