//! The change that is being planned, and the states that a member goes through in it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::digest::Digest,
    bump::model::{config_rollout::ConfigRolloutStatus, place::RolloutId},
};

/// The change that is being planned, at the time of the plan.
pub struct Change<'a> {
    pub rollout: RolloutId,
    /// The status's `change_id`.
    pub id: Digest,
    pub status: &'a ConfigRolloutStatus,
    pub soak: Duration,
    /// Whether members must pass the rule's checks. A revert need not.
    pub has_checks: bool,
    pub deadline: Duration,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// It is owed the change, and has no place.
    Waiting(Wait),
    /// It has a place in every rollout that it needs, and its bump is on its way.
    Admitted,
    Rolling,
    Soaking,
    /// It has run with the change for so long that whatever happens to it from now on has other causes.
    Passed,
    /// It was given the change, and cannot prove it.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// It wants a place.
    ForPlace,
    /// It wants one too, but lacks one in another rollout, so nobody waits for it to take this one.
    Elsewhere,
    /// It had a place, and was not written within the deadline. It gets one again only if nobody else wants it.
    Stuck,
    /// Its restart would prove nothing, so it takes no place, and goes last.
    UntilLast,
    /// It needs no turn: a change has broken it, or it has one that is being taken back.
    Urgent,
    /// Something else than the steps holds it, so it is passed over.
    Held,
}

impl State {
    pub fn is_owed(self) -> bool {
        matches!(self, Self::Waiting(_) | Self::Admitted)
    }
}
