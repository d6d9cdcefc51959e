//! What the record says of a dependent's part in a staged rollout.

use serde::{Deserialize, Serialize};

use super::write_times::Second;
use crate::base::digest::Digest;

/// Names the staged rollout of one source under one rule, whatever its present change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RolloutId(pub Digest);

/// A dependent's place in a staged rollout.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Identifies the rule and the source.
    pub rollout: RolloutId,
    /// Identifies the change: it is a digest of the ConfigRollout's `status.change` and `status.sourceVersion`.
    pub change: Digest,
    pub step: usize,
    #[serde(rename = "as")]
    pub role: Role,
    /// Under a rule with checks, the last time at which it had no content that is still to be judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Second>,
}

/// What a dependent was like when it got its place, and so what its outcome says about the change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Healthy,
    /// It was taken over from the previous change, with which it had failed or was still rolling.
    Inherited,
    /// It was unhealthy for another cause.
    Unhealthy,
    Unobserved,
    /// It has passed with the change, and whatever happens to it from then on has other causes.
    Passed,
}

impl Role {
    /// Whether its failure counts against the change.
    pub fn can_halt(self) -> bool {
        matches!(self, Self::Healthy | Self::Inherited)
    }
}
