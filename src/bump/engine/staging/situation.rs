//! What goes into the plan of a rollout, and what comes out of it.

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::{digest::Digest, edit::Edit, news::Mention, object::Version, pins::Suffix},
    bump::engine::index::OriginDependent,
    rule::{Rule, rollout::RolloutRule},
};

/// All that a plan depends on.
pub struct Situation<'a> {
    pub rule: &'a Rule,
    pub steps: &'a RolloutRule,
    pub content: Content<'a>,
    pub users: &'a [OriginDependent<'a>],
    pub now: Timestamp,
}

/// What the source holds at present.
pub struct Content<'a> {
    pub version: Version,
    pub changed_at: Timestamp,
    /// A source that has become a copy has no rollout of its own any longer, and counts as gone.
    pub is_origin: bool,
    pub exists: bool,
    /// Returns the digest of some of its keys, or with `None` of all.
    pub digest: &'a dyn Fn(Option<&[Digest]>) -> Digest,
    /// The digest of what it held before its last edit, if this process has seen that.
    pub before: Option<Digest>,
    /// For a ConfigMap, the revisions of its present content and of the one before.
    pub revision: Option<Suffix>,
    pub revision_before: Option<Suffix>,
    /// Describes its edits after a version, or with `None` its last edit.
    pub edit_since: &'a dyn Fn(Option<Version>) -> Option<Edit>,
}

/// What came of a plan.
#[derive(Default)]
pub struct Plan {
    pub events: Vec<RolloutEvent>,
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutEvent {
    /// The dependents that the change has harmed come with the worst first.
    Halted {
        step: usize,
        failed: Vec<Mention>,
    },
    HaltedByHand,
    AwaitsApproval {
        step: usize,
    },
    Approved,
    Resumed {
        skips_steps: bool,
    },
    /// A halt has ended, as what had failed runs with the change.
    Recovered,
    Completed {
        reached: Vec<Mention>,
        verified: usize,
    },
}
