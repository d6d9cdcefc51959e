//! The outcome of the last change that was delivered to a dependent: whether its pods have come to run with it.

use super::{health::Unobserved, undo::UndoneBy};
use crate::base::failure::FailureReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The change is on its way to the pods.
    Rolling,
    Done,
    Failed(FailureReason),
    /// It has failed, and bumper has restored the earlier pod template.
    RolledBack,
    /// Someone took the counter back, so some pods may still have the old content.
    Undone(UndoneBy),
    Unobserved(Unobserved),
}

impl Outcome {
    pub const NAMES: [&str; 6] = ["rolling", "done", "failed", "rolled back", "undone", "unobserved"];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rolling => "rolling",
            Self::Done => "done",
            Self::Failed(_) => "failed",
            Self::RolledBack => "rolled back",
            Self::Undone(_) => "undone",
            Self::Unobserved(_) => "unobserved",
        }
    }

    /// Says why a dependent that has not failed may still lack the change, and what its owner can do.
    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Rolling | Self::Done | Self::Failed(_) | Self::RolledBack => return None,
            Self::Undone(by) => by.reason(),
            Self::Unobserved(Unobserved::NoHealthRule) => {
                "the rule has no `health` that says when this kind is healthy"
            }
            Self::Unobserved(Unobserved::NoReplicas) => "it has no replicas",
            Self::Unobserved(Unobserved::Paused) => {
                "it has `spec.paused`, so its pods restart only after `kubectl rollout resume`"
            }
            Self::Unobserved(Unobserved::Partitioned) => "its `partition` keeps old pods from being replaced",
            Self::Unobserved(Unobserved::OnDelete) => {
                "its update strategy is OnDelete, so a pod gets the change only when it is deleted; delete the pods, or \
                 use the RollingUpdate strategy"
            }
        })
    }
}
